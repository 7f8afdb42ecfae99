"""Loaded into every Python that the user's command starts. It notes what that Python ran, and how it ended.

It starts no thread and imports no module that a script could shadow. Python 2.7 must be able to load it too.
"""

import atexit
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType, TracebackType  # noqa: F401
    from typing import Any  # noqa: F401

_HERE = os.path.dirname(os.path.abspath(__file__))
_NOTES = os.path.join(os.path.dirname(_HERE), "notes")
_PARENT = "TFDOCTOR_JOB_PYTHON"
_FRAMEWORKS = ("tensorflow", "keras", "tf_keras")
_HTTP_SERVERS = ["http.server", "BaseHTTPServer", "uvicorn", "gunicorn", "hypercorn", "daphne", "waitress", "cheroot"]
_HTTP_SERVERS += ["sanic", "tornado.httpserver", "aiohttp.web", "gevent.pywsgi", "eventlet.wsgi", "twisted.web.server"]
# Streamlit 0 ran its script from these. Until 0.85 it did so as it started, and had no address that tells the result.
_OLD_STREAMLIT = ("streamlit.ScriptRunner", "streamlit.script_runner")
# Far above the descriptors that a job expects to get, and below macOS's limit.
_HIGH_DESCRIPTOR = 200
# Python 2 has no name for it.
_RTLD_NOLOAD = 4


class _Witness:
    """A finder that finds nothing. Being asked tells it what the job imports."""

    is_tfdoctor_witness = True

    def __init__(self):
        # type: () -> None
        self.pid, self.file, self.has_script = 0, "", False
        self.asked = {}  # type: dict[str, tuple[str, int, str]]
        self.begin(os.environ.get(_PARENT, ""), forked=False)
        os.environ[_PARENT] = str(self.pid)

    def begin(self, parent, forked):
        # type: (str, bool) -> None
        self.pid = os.getpid()
        self.file = os.path.join(_NOTES, "%d-%d" % (time.time() * 1e6, self.pid))
        self.note(pid=self.pid, parent=int(parent or 0), forked=forked, prefix=sys.prefix, python=sys.executable or "")

    def note(self, **facts):
        # type: (object) -> None
        if os.getpid() != self.pid:
            self.begin(str(self.pid), forked=True)
        try:
            with open(self.file, "ab") as file:
                file.write(repr(facts).encode("ascii", "backslashreplace") + b"\n")
        except EnvironmentError:
            pass

    def note_script(self):
        # type: () -> None
        """Python sets its arguments late, and for `-m` it finds the file later still."""
        words = [str(word) for word in getattr(sys, "argv", ())]
        if words and words[0] != "-m":
            self.has_script = True
            script = "" if words[0] in ("", "-", "-c") else os.path.abspath(words[0])
            self.note(script=script, arguments=words[1:], script_is_missing=bool(script and not os.path.exists(script)))

    def find_spec(self, name, path=None, target=None):
        # type: (str, object, object) -> None
        if not self.has_script:
            self.note_script()
        if name in _FRAMEWORKS:
            self.note(asked_for_tensorflow=True)
        if name in _HTTP_SERVERS:
            self.note(speaks_http=True)
        for runner in filter(None, map(sys.modules.get, _OLD_STREAMLIT)) if name.startswith("streamlit") else ():
            vars(runner).setdefault("exec", self.run_page)
        frame = sys._getframe(1)
        while frame.f_back and "importlib" in frame.f_code.co_filename:
            frame = frame.f_back
        if "-packages" not in frame.f_code.co_filename:
            self.asked[name] = (frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)

    def find_module(self, name, path=None):
        # type: (str, object) -> None
        self.find_spec(name)

    def run_page(self, code, names):
        # type: (Any, dict[str, Any]) -> None
        """Stands in for `exec` where an old Streamlit runs its script, which may show an error only in the browser."""
        page = "ran"
        try:
            eval(code, names)
        except Exception as error:
            # Streamlit's own ways to stop a script are no errors.
            if type(error).__name__ not in ("StopException", "RerunException"):
                page = "failed"
                sys.stderr.write(_described(error, getattr(sys.exc_info()[2], "tb_next", None)))
            raise
        finally:
            self.note(page=page)

    def end(self):
        # type: () -> None
        if not self.has_script:
            self.note_script()
        error, trace = getattr(sys, "last_value", None), getattr(sys, "last_traceback", None)
        # pytest and IPython also set these, for errors that they have caught.
        is_uncaught = isinstance(error, SyntaxError) if trace is None else _is_outermost(trace.tb_frame)
        if error is not None and is_uncaught and not isinstance(error, KeyboardInterrupt):
            self.note(status=1, error=_described(error, trace))
        missed = [(name, at[0], at[1], at[2]) for name, at in list(self.asked.items()) if name not in sys.modules]
        self.note(ended=time.time(), used_gpu=_holds_a_gpu(), missed_imports=missed)


def _holds_a_gpu():
    # type: () -> bool
    """TensorFlow takes a card's primary context before it computes there. Asking loads and starts nothing."""
    ctypes = sys.modules.get("ctypes")
    if ctypes is None or not hasattr(ctypes, "CDLL"):
        return False
    try:
        if sys.platform == "win32":
            is_loaded = ctypes.windll.kernel32.GetModuleHandleW(b"nvcuda.dll".decode())
            cuda = is_loaded and ctypes.CDLL("nvcuda.dll")
        else:
            cuda = ctypes.CDLL("libcuda.so.1", mode=_RTLD_NOLOAD)
        count, flags, active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
        if not cuda or cuda.cuDeviceGetCount(ctypes.byref(count)):
            return False
        for device in range(count.value):
            if not cuda.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(active)) and active.value:
                return True
    except (EnvironmentError, AttributeError):
        pass
    return False


def _is_outermost(frame):
    # type: (FrameType) -> bool
    return frame.f_back is None and frame.f_code.co_name in ("<module>", "_run_module_as_main")


class _Text(list):  # type: ignore[type-arg]
    write = list.append

    def flush(self):
        # type: () -> None
        pass


def _described(error, trace):
    # type: (BaseException, TracebackType | None) -> str
    """The traceback as Python prints it."""
    kept, text = sys.stderr, _Text()
    sys.stderr = text
    try:
        sys.__excepthook__(type(error), error, trace)
    finally:
        sys.stderr = kept
    return "".join(text)[-50000:]


class _Leaving:
    """Lives as long as one SystemExit does. If no Python code runs when that is dropped, nobody has caught it."""

    def __init__(self, witness, code):
        # type: (_Witness, object) -> None
        self.witness, self.code, self.handling = witness, code, sys.exc_info()

    def __del__(self, running=sys._getframe):  # type: ignore[no-untyped-def]
        if running().f_back is None and _is_main_thread():
            self.note()

    def note(self):
        # type: () -> None
        is_number = self.code is None or isinstance(self.code, int)
        _, error, trace = self.handling
        said = _described(error, trace) if isinstance(error, ImportError) else "" if is_number else str(self.code)
        self.witness.note(status=int(self.code or 0) if is_number else 1, error=said)  # type: ignore[call-overload]


def _is_main_thread():
    # type: () -> bool
    return bool(_thread.get_ident() == _MAIN_THREAD)


class _Exit:
    """Stands in for a function that ends the process. Like a built-in one, it never becomes a method."""

    def __init__(self, witness, original, at_once=False):
        # type: (_Witness, Any, bool) -> None
        self._witness, self.__wrapped__, self._at_once, self.__doc__ = witness, original, at_once, original.__doc__

    def __call__(self, *arguments, **named):  # type: ignore[no-untyped-def]
        leaving = _Leaving(self._witness, next(iter(arguments + tuple(named.values())), None))
        if self._at_once:
            leaving.note()
            self._witness.note(ended=time.time(), used_gpu=_holds_a_gpu())
        self.__wrapped__(*arguments, **named)

    def __getattr__(self, name):
        # type: (str) -> object
        return getattr(self.__wrapped__, name)

    def __repr__(self):
        # type: () -> str
        return repr(self.__wrapped__)

    def __reduce__(self):
        # type: () -> str
        return str(self.__wrapped__.__name__)


def _watch_exits(witness):
    # type: (_Witness) -> None
    for module, name in ((sys, "exit"), (os, "_exit")):
        stand_in = _Exit(witness, getattr(module, name), at_once=module is os)
        stand_in.__module__ = module.__name__
        setattr(module, name, stand_in)
    # The class of `exit` and `quit`, which Python makes after it has read the .pth files.
    quitter = getattr(sys.modules.get("_sitebuiltins"), "Quitter", None)
    if quitter:
        original = quitter.__call__
        quitter.__call__ = lambda self, code=None: _Exit(witness, original.__get__(self))(code)


def _offer_stack(witness):
    # type: (_Witness) -> None
    """Lets tfdoctor see where the process crashed, or where it is at the time limit."""
    import faulthandler

    file = os.open(witness.file + ".stack", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    if sys.platform == "win32":
        seconds = float(os.environ.get("TFDOCTOR_JOB_LIMIT", 0)) - time.time()
        if seconds > 0:
            faulthandler.dump_traceback_later(min(seconds, 1e6), file=file)
    else:
        import _signal  # type: ignore[import-not-found]
        import fcntl

        low, file = file, fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, _HIGH_DESCRIPTOR)
        os.close(low)
        # A process that does not expect this signal ignores it.
        faulthandler.register(_signal.SIGURG, file=file)
    faulthandler.enable(file=file)


def _hide():
    # type: () -> None
    """Take this folder off the paths. Child processes still inherit it."""
    inherited = os.environ.get("PYTHONPATH", "")
    entries = inherited.split(os.pathsep)
    # With no PYTHONPATH of the user's, a script's `$PYTHONPATH:lib` would have had an empty entry: the working folder.
    stood_for = [""] if _HERE in entries and len(entries) > 1 and os.path.basename(_HERE) == "alone" else []
    if _HERE in sys.path:
        place = sys.path.index(_HERE)
        sys.path[place : place + 1] = [os.getcwd() for _ in stood_for]
    if _HERE in entries:
        place = entries.index(_HERE)
        entries[place : place + 1] = stood_for
        if entries:
            os.environ["PYTHONPATH"] = os.pathsep.join(entries)
        else:
            del os.environ["PYTHONPATH"]
        os.putenv("PYTHONPATH", inherited)


def _leave_no_bytecode_in_the_project():
    # type: () -> None
    """It is not taken back with the rest of a run's files. Python 2 has no such loader."""
    loader = getattr(sys.modules.get("_frozen_importlib_external"), "SourceFileLoader", None)
    if loader is None:
        return
    original, homes = loader.set_data, tuple(os.path.join(home, "") for home in (sys.prefix, sys.base_prefix))

    def set_data(self, path, data, **named):  # type: ignore[no-untyped-def]
        if "__pycache__" not in str(path) or str(path).startswith(homes) or "-packages" in str(path):
            original(self, path, data, **named)

    loader.set_data = set_data


def _shorten_training(folder):
    # type: (str) -> None
    """Only a short run has these files."""
    if os.path.exists(os.path.join(folder, "short_training.py")):
        # A window would wait for somebody to close it.
        os.environ.setdefault("MPLBACKEND", "Agg")
        loops = _loaded(folder, "short_loops")["Loops"](os.path.join(folder, "shortened"))
        sys.meta_path.insert(1, _loaded(folder, "short_training")["Shortener"](loops))


def _fill_page(folder):
    # type: (str) -> None
    """Only a confined run of Streamlit has these files."""
    if os.path.exists(os.path.join(folder, "fill_page.py")):
        sys.meta_path.insert(1, _loaded(folder, "fill_page")["Filler"](os.path.join(folder, "tfdoctor.png")))


def _loaded(folder, name):
    # type: (str, str) -> dict[str, Any]
    names = {"__name__": "_tfdoctor_" + name}  # type: dict[str, Any]
    with open(os.path.join(folder, name + ".py"), "rb") as file:
        # By this name, a traceback's reader does not take its frames for the user's.
        exec(compile(file.read(), "<frozen tfdoctor>", "exec"), names)
    return names


def _start():
    # type: () -> None
    if any(hasattr(finder, "is_tfdoctor_witness") for finder in sys.meta_path):
        return
    _hide()
    witness = _Witness()
    witness.note_script()
    # The first to be registered runs last.
    atexit.register(witness.end)
    _watch_exits(witness)
    try:
        _offer_stack(witness)
    except (ImportError, EnvironmentError):
        witness.note(has_no_stack=True)
    sys.meta_path.insert(0, witness)
    _leave_no_bytecode_in_the_project()
    _shorten_training(os.path.dirname(_HERE))
    _fill_page(os.path.dirname(_HERE))


_thread = __import__("_thread" if sys.version_info[0] > 2 else "thread")
_MAIN_THREAD = _thread.get_ident()
_start()
if __name__ == "sitecustomize":
    # Python 2 empties a module that nothing refers to.
    _itself = sys.modules.pop(__name__)
    # The user's own. Python ignores the error if there is none.
    __import__("sitecustomize")
