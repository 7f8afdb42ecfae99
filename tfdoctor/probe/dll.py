"""Repeat a failed import on Windows, and tell what the loader had before it at each native module."""

import ctypes
import importlib
import importlib.machinery
import os
import sys
from typing import Any, Dict, List, Optional, Set

from .channel import Channel

_ALTERED_SEARCH_PATH = 0x8
_DEFAULT_DIRS_AND_OWN = 0x1100
_DEFAULT_DIRS = 0x1000
_NO_ERROR_DIALOGS = 0x8003
_MOST_MODULES = 4096
# From 3.8, PATH and the working folder no longer count for a module's DLLs.
_SAFE_SEARCH = tuple(sys.version_info) >= (3, 8)


def main(channel: Channel) -> None:
    loader = _Loader(channel)
    if "ask" in channel.request:
        channel.stage("ask", lambda: [name for name in channel.request["ask"] if not loader.error_loading(name)])
        return
    loader.tell(
        safe_search=_SAFE_SEARCH,
        program=loader.file_of(None),
        system=loader.system_folder(),
        prefixes=[sys.prefix, sys.base_prefix],
    )
    loader.watch()
    try:
        for name in ["tensorflow", *filter(None, map(_module_name, channel.request["files"]))]:
            importlib.import_module(name)
    except BaseException as error:
        path = _failed_module(error)
        if path:
            channel.send(failed=path, error=loader.errors.get(path, 0))
            return
    loader.tell()


class _Loader:
    def __init__(self, channel: Channel) -> None:
        self.errors: Dict[str, int] = {}
        self._channel = channel
        self._told: Set[Optional[int]] = set()
        self._added: List[Any] = []
        self._windows: Any = ctypes
        self._kernel = self._windows.WinDLL("kernel32", use_last_error=True)
        self._kernel.SetErrorMode(_NO_ERROR_DIALOGS)
        self._kernel.LoadLibraryExW.restype = ctypes.c_void_p

    def watch(self) -> None:
        extensions: Any = importlib.machinery.ExtensionFileLoader
        system: Any = os
        create, add = extensions.create_module, getattr(os, "add_dll_directory", None)

        def create_module(loader: Any, spec: Any) -> Any:
            # Said beforehand, as loading may end the process.
            self.tell(loading=spec.origin)
            try:
                return create(loader, spec)
            except ImportError:
                # Asked at once: TensorFlow's own diagnosis changes what the loader would answer.
                if spec.origin not in self.errors:
                    self.errors[spec.origin] = self.error_loading(spec.origin)
                raise

        extensions.create_module = create_module
        if add:

            def add_dll_directory(path: str) -> Any:
                self._added.append(add(path))
                return self._added[-1]

            system.add_dll_directory = add_dll_directory

    def tell(self, **event: Any) -> None:
        handles, size = (ctypes.c_void_p * _MOST_MODULES)(), ctypes.c_ulong()
        self._kernel.K32EnumProcessModules(ctypes.c_void_p(-1), handles, ctypes.sizeof(handles), ctypes.byref(size))
        loaded = set(handles[: size.value // ctypes.sizeof(ctypes.c_void_p)])
        news: Dict[str, Any] = {
            "loaded": [self.file_of(handle) for handle in loaded - self._told],
            # A folder that was taken away again has no path.
            "added": [os.fspath(folder.path) for folder in self._added if folder.path],
            "path": os.environ.get("PATH", "").split(os.pathsep),
        }
        self._told = loaded
        self._channel.send(**news, **event)

    def error_loading(self, name: str) -> int:
        """The loader's own number, which unlike its message is the same in every language."""
        safe = _DEFAULT_DIRS_AND_OWN if os.path.isabs(name) else _DEFAULT_DIRS
        legacy = _ALTERED_SEARCH_PATH if os.path.isabs(name) else 0
        if self._kernel.LoadLibraryExW(name, None, safe if _SAFE_SEARCH else legacy):
            return 0
        return int(self._windows.get_last_error()) & 0xFFFFFFFF

    def file_of(self, handle: Optional[int]) -> str:
        buffer = ctypes.create_unicode_buffer(32768)
        self._kernel.GetModuleFileNameW(ctypes.c_void_p(handle), buffer, len(buffer))
        return buffer.value

    def system_folder(self) -> str:
        buffer = ctypes.create_unicode_buffer(32768)
        self._kernel.GetSystemDirectoryW(buffer, len(buffer))
        return buffer.value


def _module_name(file: str) -> Optional[str]:
    """Only an installed package's: the user's own code is never run."""
    _, installed, inner = file.replace("\\", "/").rpartition("/site-packages/")
    parts = [part for part in os.path.splitext(inner)[0].split("/") if part != "__init__"]
    return ".".join(parts) if installed and all(part.isidentifier() for part in parts) else None


def _failed_module(error: Optional[BaseException]) -> Optional[str]:
    """Packages wrap the loader's error in their own; an optional module that failed and was skipped is not in it."""
    found = None
    for _ in range(10):
        if isinstance(error, ImportError) and str(error).startswith("DLL load failed") and error.path:
            found = error.path
        error = error and (error.__cause__ or error.__context__)
    return found
