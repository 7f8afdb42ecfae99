"""One failure, in the same form whether the self-test, the user's command or a pasted log showed it."""

import re
from typing import Literal

from msgspec import Struct

from tfdoctor.finding import Place

# In place of a package's name: the user's own code, and Python's standard library.
OWN = "<own>"
PYTHON = "<python>"

Platform = Literal["linux", "windows", "macos", ""]
Lack = Literal["module", "name", "attribute", "argument", "symbol", "library"]
# Why an installer gave up on a requirement. With "dependencies", no release of it has needs that can be met.
Reason = Literal[
    "no-wheel", "no-release", "python", "conflict", "dependencies", "build", "network", "locked", "other",
    "disk", "source", "damaged",
]  # fmt: skip


class Frame(Struct, frozen=True):
    file: str
    line: int = 0
    function: str = ""
    source: str = ""
    # The name that it is imported by, such as `cv2` or `google.protobuf`; or OWN, or PYTHON.
    package: str = OWN

    @property
    def place(self) -> Place:
        """A notebook's frame has its cell in the name of its file."""
        cell = re.fullmatch(r"(.*), cell (\d+)", self.file)
        return Place(cell[1], cell=int(cell[2]), cell_line=self.line) if cell else Place(self.file, self.line)


class Missing(Struct, frozen=True):
    """Something that was asked for and is not there."""

    kind: Lack
    # A module's whole dotted name; otherwise the bare name.
    name: str
    # The module, class, function or file that lacks it.
    owner: str = ""
    # The package that should have had it, as in `Frame.package`. Empty where the message does not tell.
    package: str = ""

    @property
    def whole_package(self) -> bool:
        """The package itself is not installed."""
        return self.kind == "module" and self.name == self.package


class Refusal(Struct, frozen=True, kw_only=True):
    """What an installer could not install, and why."""

    installer: Literal["pip", "uv", "poetry", "conda"]
    reason: Reason
    # As the installer printed it, and its normalised name. Both are empty where it named none.
    requirement: str = ""
    name: str = ""
    # The package or the file that asked for it.
    wanted_by: str = ""
    # The versions that this Python and platform could have had.
    offered: tuple[str, ...] = ()
    # In a conflict, what each side requires.
    demands: tuple[str, ...] = ()
    # Every package in uv's reasoning, and the Pythons for which it found wheels of this one.
    involved: tuple[str, ...] = ()
    pythons: tuple[str, ...] = ()
    # It was asked for by name, and no index has any release of it.
    is_unknown: bool = False
    # The release is on the index, and does not suit this machine, this Python or this date.
    is_listed: bool = False
    # Every word that may be a package's name, normalised; and those of them that follow the report of a wrong hash.
    mentioned: frozenset[str] = frozenset()
    mismatched: frozenset[str] = frozenset()
    # The packages that uv would have had to build, and the requirements that it met on its way.
    unbuilt: frozenset[str] = frozenset()
    depended_on: tuple[str, ...] = ()
    # The release whose own list of requirements cannot be read.
    invalid: str = ""


class Failure(Struct, frozen=True, kw_only=True):
    """An exception, a crash, an installer's refusal or a failed build of TensorFlow.

    Of a chain of exceptions, the fields describe the one that tells the cause, and not the wrappers around it.
    """

    kind: Literal["exception", "crash", "install", "build"] = "exception"
    # The class without its module, such as `ImportError`. For a crash, the words that report it.
    exception: str = ""
    message: str = ""
    # The class that IPython's first line names, in a traceback that was pasted without its end.
    announced: str = ""
    # Every exception of the chain as `Class: first line`, first cause first.
    chain: tuple[str, ...] = ()
    # Outermost first.
    frames: tuple[Frame, ...] = ()
    # In a paste without frames, this may be the line that failed.
    line_above: str = ""
    # For a crash with a native stack: the innermost file that is neither the system's nor Python's.
    library: str = ""
    missing: Missing | None = None
    refusal: Refusal | None = None
    # False where the program is known to have gone on: another thread's error, or one that Python ignored.
    fatal: bool = True

    # What the paths reveal. `python` is a series such as `3.11`.
    platform: Platform = ""
    python: str = ""

    # Where it is: the index of its run, a notebook's cell counted from 1, and the line of the log.
    run: int = 0
    cell: int | None = None
    line: int | None = None
    # Its place in `Log.text`, and that of the telling exception.
    start: int = 0
    end: int = 0
    at: int = 0

    @property
    def headline(self) -> str:
        # NLTK draws a line of stars above its message.
        first = re.sub(r"\A(\*{9,}|={9,}|-{9,})\s+", "", self.message).partition("\n")[0]
        if not first and self.frames and self.frames[-1].source.startswith("assert "):
            first = self.frames[-1].source
        text = (
            f"{self.exception}: {first}"
            if self.kind == "exception" and first and self.exception
            else first or self.exception
        )
        return text if len(text) <= 240 else text[:240].rpartition(" ")[0] + " …"

    @property
    def is_cut(self) -> bool:
        """A paste that ends before the traceback says what the error is."""
        is_wrapper = self.exception == "ImportError" and self.message in ("", "Traceback")
        return self.kind == "exception" and bool(self.frames) and (not self.exception or is_wrapper)

    @property
    def packages(self) -> tuple[str, ...]:
        """Whose code was running, innermost first, each once. OWN may be among them."""
        return tuple(dict.fromkeys(frame.package for frame in reversed(self._acting)))

    @property
    def raiser(self) -> str:
        """The package whose code raised it, or asked for what is missing. Empty without frames."""
        return next(iter(self.packages), "")

    @property
    def caller(self) -> str:
        """The package that called the raiser."""
        return next(iter(self.packages[1:]), "")

    @property
    def raised_at(self) -> Frame | None:
        return self._acting[-1] if self._acting else None

    @property
    def own_frame(self) -> Frame | None:
        """The last line of the user's own code that ran."""
        return next((frame for frame in reversed(self.frames) if frame.package == OWN), None)

    @property
    def importing(self) -> str:
        """The package that the program was importing when it failed; empty if it was past its imports."""
        for frame in self.frames:
            is_module = frame.function == "<module>" or (not frame.function and frame.file.endswith("__init__.py"))
            if is_module and frame.package not in (OWN, PYTHON, *_RUNNERS) and "__main__" not in frame.file:
                return frame.package
        return ""

    @property
    def _acting(self) -> list[Frame]:
        """The frames without those that only pass a call or a look-up on."""
        frames = [frame for frame in self.frames if frame.package not in (PYTHON, *_RUNNERS)]
        frames = [frame for frame in frames if frame.function not in ("reraise", "raise_from")]
        # Keras maps its own functions over nested values with optree, and hides their frames.
        frames = [frame for frame in frames if (frame.package, frame.function) != ("optree", "tree_map")]
        while self.missing and frames and _only_relays(frames[-1], self.missing):
            frames.pop()
        return _without_starters(frames)


def _without_starters(frames: list[Frame]) -> list[Frame]:
    """A library that only called the user's function, as absl calls main, asked nothing of the one that failed."""
    last = max((place for place, frame in enumerate(frames) if frame.package == OWN), default=None)
    if last is None or last == len(frames) - 1 or frames[last].function in ("", "<module>"):
        return frames
    kept = (frame for frame in frames[:last] if frame.package in (OWN, "tensorflow", "keras", "tf_keras"))
    return [*kept, *frames[last:]]


# Packages that start other people's code.
_RUNNERS = (
    "IPython",
    "ipykernel",
    "ipykernel_launcher",
    "_pytest",
    "pluggy",
    "debugpy",
    "PyInstaller",
    "spyder_kernels",
)
_RELAYS = ("lazy_loader.py", "module_wrapper.py", "deprecation_wrapper.py", "deprecation.py", "traceback_utils.py")


def _only_relays(frame: Frame, missing: Missing) -> bool:
    if frame.function in ("__getattr__", "__getattribute__") or frame.file.endswith(_RELAYS):
        return frame.package != OWN
    # The self-test records no functions, and a module's `__getattr__` is in its `__init__.py`.
    in_owner = frame.file.replace("\\", "/").endswith(f"/{missing.owner.replace('.', '/')}/__init__.py")
    return missing.kind == "attribute" and not frame.function and in_owner
