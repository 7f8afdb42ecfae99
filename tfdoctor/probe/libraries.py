"""Load each CUDA library as TensorFlow would, without importing TensorFlow."""

import ctypes
import functools
import os
import sys
from typing import Any, Dict, List

from .channel import Channel


def main(channel: Channel) -> None:
    hook: Any = sys.modules.get("_tfdoctor_hook")
    if hook:
        hook.activate()
    loaded: Dict[str, Any] = {}

    def load(name: str, file: str) -> str:
        loaded[name] = _open(file, channel.request["folders"])
        return _path_of(loaded[name])

    for name, file in channel.request["libraries"]:
        channel.stage(name, functools.partial(load, name, file))
    if "cudnn" in loaded:
        # Last, because a cuDNN that lacks its sub-libraries aborts the process.
        channel.stage("cudnn-version", functools.partial(_cudnn_version, loaded["cudnn"]))


def _open(file: str, folders: List[str]) -> Any:
    if sys.platform == "win32":
        # TensorFlow uses the standard search, with PATH; from Python 3.8 ctypes does so only when told.
        options: Dict[str, Any] = {"winmode": 0} if tuple(sys.version_info) >= (3, 8) else {}
        return ctypes.CDLL(file, **options)
    try:
        return ctypes.CDLL(file, mode=os.RTLD_NOLOAD)
    except OSError:
        paths = (os.path.join(folder, file) for folder in folders)
        return ctypes.CDLL(next(filter(os.path.exists, paths), file))


def _path_of(library: Any) -> str:
    handle = ctypes.c_void_p(library._handle)
    if sys.platform == "win32":
        buffer = ctypes.create_unicode_buffer(32768)
        ctypes.windll.kernel32.GetModuleFileNameW(handle, buffer, len(buffer))
        return buffer.value
    # dlinfo's request 2 gives the link map, whose second field is the path.
    link_map = ctypes.POINTER(ctypes.c_char_p)()
    ctypes.CDLL("libdl.so.2").dlinfo(handle, 2, ctypes.byref(link_map))
    return os.path.normpath(os.fsdecode(link_map[1]))


def _cudnn_version(library: Any) -> str:
    library.cudnnGetVersion.restype = ctypes.c_size_t
    number = library.cudnnGetVersion()
    major, rest = divmod(number, 10000 if number >= 90000 else 1000)
    return "{}.{}.{}".format(major, *divmod(rest, 100))
