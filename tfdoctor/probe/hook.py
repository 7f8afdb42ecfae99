"""Written by `tfdoctor fix`; `tfdoctor undo` removes it. Its settings are in the JSON file beside it.

It does nothing until TensorFlow is imported, and then sets variables and loads libraries that TensorFlow cannot find.
If the settings say so, it also has Matplotlib draw into files where there is no display, and lets Python 2
import from a folder with no __init__.py.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

_loaded = []  # type: list[object]


class _OnImport:
    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, object) -> Any
        self.find_module(name)
        toolkit = name.partition("matplotlib.backends.backend_")[2]
        if toolkit.startswith(("tk", "qt", "gtk", "wx")) and toolkit.endswith("agg") and _must_draw_into_files():
            from importlib.util import spec_from_file_location

            # The code has named a backend with windows, as in `matplotlib.use("TkAgg")`.
            return spec_from_file_location(name, os.path.join(path[0], "backend_agg.py"))
        return None

    def find_module(self, name, path=None):
        # type: (str, object) -> None
        if name in ("tensorflow", "keras", "tf_keras") and not _loaded:
            activate()
        if name == "matplotlib" and _must_draw_into_files():
            os.environ.setdefault("MPLBACKEND", "Agg")


def _must_draw_into_files():
    # type: () -> bool
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return not has_display and "TFDOCTOR_NO_WINDOWS" in _read()["variables"]


class _ChannelsFirst:
    """Does what keras.json would do. Every Keras has read that file by the time that it imports its convolutions."""

    def find_spec(self, name, path=None, target=None):
        # type: (str, object, object) -> None
        keras, _, layers = name.partition(".layers.")
        backend = sys.modules.get(keras + ".backend")
        if layers == "convolutional" and "keras" in keras and backend:
            if hasattr(backend, "set_image_data_format"):
                backend.set_image_data_format("channels_first")
            elif hasattr(backend, "set_image_dim_ordering"):
                backend.set_image_dim_ordering("th")

    find_module = find_spec


class _SoftPlacement:
    """Lets the CPU stand in for a GPU in every session, as TensorFlow 2 does outside of sessions."""

    _module = ""

    def find_spec(self, name, path=None, target=None):
        # type: (str, object, object) -> None
        module = sys.modules.get(self._module)  # type: Any
        if name.endswith(".python.client.session"):
            self._module = name
        elif hasattr(module, "BaseSession"):
            self._module, start = "", module.BaseSession.__init__

            def start_softly(session, target="", graph=None, config=None):  # type: ignore[no-untyped-def]
                # From TensorFlow 1.14, a session with no settings takes those of tf.config.
                usual = getattr(module.context.context(), "config", None) if hasattr(module, "context") else None
                config = config or usual or module.config_pb2.ConfigProto()
                config.allow_soft_placement = True
                start(session, target, graph, config)

            module.BaseSession.__init__ = start_softly

    find_module = find_spec


class _PlainFolders:
    """Python 2 then imports from a folder that has no __init__.py, as Python 3 does. Anything else comes first."""

    def __init__(self):
        # type: () -> None
        self._folders = {}  # type: dict[str, str]

    def find_module(self, name, path=None):
        # type: (str, list[str] | None) -> object
        parent, _, last = name.rpartition(".")
        if parent and parent not in self._folders:
            return None
        for folder in (os.path.join(os.path.abspath(one), last) for one in path or sys.path[:1]):
            if os.path.isdir(folder) and not _is_importable(last, path):
                self._folders[name] = folder
                return self
        return None

    def load_module(self, name):
        # type: (str) -> object
        module = sys.modules.setdefault(name, type(sys)(name))
        module.__path__ = [self._folders[name]]
        return module


def _is_importable(name, path):
    # type: (str, list[str] | None) -> bool
    import pkgutil

    finders = (pkgutil.get_importer(one) for one in path or sys.path)  # type: Any
    return name in sys.builtin_module_names or any(one and one.find_module(name) for one in finders)


def _give_old_keras(home):
    # type: (str) -> None
    """Keras 0 and 1 ignore KERAS_HOME, and write settings to ~/.keras that today's Keras misreads or refuses."""
    usual = os.path.expanduser

    def expanduser(path):
        # type: (str) -> str
        caller = sys._getframe(1).f_globals
        is_old_keras = caller.get("__name__") == "keras.backend" and "image_data_format" not in caller
        return home if is_old_keras and path == "~" else usual(path)

    os.path.expanduser = expanduser  # type: ignore[assignment]


def _serve_in_one_thread():
    # type: () -> None
    """TensorFlow 1 gives each thread a graph of its own. Flask's reloader would serve from a second thread too."""
    try:
        serving = __import__("werkzeug.serving").serving
    except ImportError:
        return
    usual = serving.run_simple

    def run_simple(host, port, application, **options):  # type: ignore[no-untyped-def]
        return usual(host, port, application, **dict(options, threaded=False, use_reloader=False))

    serving.run_simple = run_simple


def _beside(folder, path):
    # type: (str, str) -> str
    return os.path.normpath(os.path.join(folder, path if isinstance(path, str) else path.encode("utf-8")))


def _read():
    # type: () -> dict[str, Any]
    import json

    with open(os.path.splitext(__file__)[0] + ".json", "rb") as file:
        return dict(json.load(file))


def activate():
    # type: () -> None
    import ctypes

    _loaded.append(None)
    settings = _read()
    here = os.path.dirname(os.path.abspath(__file__))
    root = settings["cuda_root"] and _beside(here, settings["cuda_root"])
    if os.path.isdir(root):
        # It comes first, so that the user's own flag wins.
        flag = "--xla_gpu_cuda_data_dir=" + ("'%s'" % root if " " in root else root)
        os.environ["XLA_FLAGS"] = (flag + " " + os.environ.get("XLA_FLAGS", "")).strip()
    for name, value in settings["variables"].items():
        # Without tf-keras, which a manager's sync may have removed, this variable breaks Keras altogether.
        if name == "TF_USE_LEGACY_KERAS" and not any(os.path.isdir(os.path.join(one, "tf_keras")) for one in sys.path):
            continue
        value = value if isinstance(value, str) else value.encode("utf-8")
        if name == "TFDOCTOR_OLD_KERAS_HOME":
            _give_old_keras(value)
        if name == "TFDOCTOR_CHANNELS_FIRST":
            sys.meta_path.insert(0, _ChannelsFirst())
        if name == "TFDOCTOR_SOFT_PLACEMENT":
            sys.meta_path.insert(0, _SoftPlacement())
        if name == "TFDOCTOR_ONE_THREAD":
            _serve_in_one_thread()
        earlier = os.environ.get(name, "")
        # XLA's flags add up, and the last of a name wins.
        os.environ[name] = (earlier + " " + value).strip() if name == "XLA_FLAGS" else value
    for folder in filter(os.path.isdir, [_beside(here, path) for path in settings["path"]]):
        os.environ["PATH"] = folder + os.pathsep + os.environ.get("PATH", "")
        if hasattr(os, "add_dll_directory"):
            _loaded.append(os.add_dll_directory(folder))
    # Twice, because a library may need one that comes later. One that is gone is left for TensorFlow to report.
    for library in settings["preload"] * 2:
        try:
            _loaded.append(ctypes.CDLL(_beside(here, library)))
        except OSError:
            continue


sys.meta_path.insert(0, _OnImport())
if sys.version_info[0] == 2 and "TFDOCTOR_PLAIN_FOLDERS" in _read()["variables"]:
    sys.meta_path.append(_PlainFolders())  # type: ignore[arg-type]
