"""Code that needs Python 2, an old Keras or Matplotlib, or a TensorFlow from before the first wheel."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from pathlib import Path

from tfdoctor.errors import DoctorError
from tfdoctor.finding import CHANNELS_FIRST, NO_WINDOWS, SOFT_PLACEMENT, Place
from tfdoctor.installers import python_2
from tfdoctor.knowledge import dating, imports
from tfdoctor.logs.failure import OWN
from tfdoctor.project.code.local import own_module
from tfdoctor.repair.fresh.project import Project
from tfdoctor.repair.search.state import State
from tfdoctor.rules.code.files import PYTHON_2
from tfdoctor.rules.code.imports import STANDARD
from tfdoctor.rules.shared.blame import python_2_allows
from tfdoctor.snapshot.code import Code, Use
from tfdoctor.snapshot.environment import Need
from tfdoctor.snapshot.names import TENSORFLOWS, satisfies
from tfdoctor.snapshot.snapshot import Snapshot
from tfdoctor.text import read_text

NO_SECURITY_FIXES = (
    "Python 2.7 has had no security fixes since 2020: give it no untrusted data, and serve nothing with it"
)
# probe/hook.py reads this.
OLD_KERAS_HOME = "TFDOCTOR_OLD_KERAS_HOME"
_END_OF_PYTHON_2 = date(2020, 1, 1)
# What Python 3 makes of lazy ranges, true division, bytes, and imports from the module's own folder.
_ERRORS_OF_PYTHON_2_CODE = ("TypeError", "UnicodeDecodeError", "ImportError", "ModuleNotFoundError")
# Text that came as bytes, in any other error.
_BYTES = r"""(?<![\w'"])b['"]"""
# Pins with no marker, of releases that refuse Python 3.
_ONLY_ON_PYTHON_2 = r"functools32==[\w.]+|futures==3\.[2-9][\d.]*"
# The code has moved on since: an f-string, an annotation or a coroutine.
_PYTHON_3 = r"""(?m)[\s(=]f\\?["']|^\s*def .*\) *->|^\s*async def"""


def python_2_line(code: Code) -> Need | None:
    """The first thing in the program that Python 3 cannot run."""
    return next((_line(place, why) for place, why in _signs(code)), None)


def _signs(code: Code) -> Iterator[tuple[Place, str]]:
    # Where only a folder is given, the files that count are those from which the program needs something.
    needed = set() if code.named else {use.place.file for use in code.uses if not use.optional}
    for one in code.unread:
        if one.is_python_2 and (not one.optional or one.place.file in needed):
            yield one.place, "its syntax"
    for use in code.imports:
        if not use.optional and imports.is_python_2(use.name):
            yield use.place, use.name if imports.is_standard(use.name) else use.package
    yield from ((use.place, use.name.partition(".")[2]) for use in code.python_2_builtins if not use.optional)


def line_frozen_on_python_2(project: Project) -> Need | None:
    """Such code often starts on Python 3, and fails only in what a run does not reach, as a server's other routes."""
    if project.objections_to(python_2.PYTHON_2) or (project.date and project.date >= _END_OF_PYTHON_2):
        return None
    needs = (need for found in project.declarations if found.kind == "main" for need in found.needs)
    backport = next((need for need in needs if re.fullmatch(_ONLY_ON_PYTHON_2, need.requirement)), None)
    if backport is None or re.search(_PYTHON_3, _text_of(use for use in project.code.uses if not use.optional)):
        return None
    return _line(Place(backport.file, backport.line), f"{backport.name}, which Python 3 cannot install")


def python_2_line_after(failed: State, last_commit: date | None) -> Need | None:
    """For a run on Python 3 that ended as Python 2 code does, though reading the code gave no sign of that."""
    failure = failed.outcome.failure
    if failure is None or not (own := [frame for frame in failure.frames if frame.package == OWN]):
        return None
    is_old = last_commit is not None and last_commit < _END_OF_PYTHON_2
    is_of_no_package = failed.outcome.is_final or any(root.subject == STANDARD for root in failed.diagnosis.roots)
    is_of_no_package = is_of_no_package or (failure.raiser == OWN and python_2_allows(failure))
    is_typical = failure.headline.startswith(_ERRORS_OF_PYTHON_2_CODE) and is_of_no_package
    got_bytes = failure.raiser == OWN and re.search(_BYTES, failure.headline)
    is_likely = is_old and (is_typical or got_bytes) and not _lacks_a_package(failed)
    if is_likely or any(map(PYTHON_2.made, failed.diagnosis.roots)):
        return _line(Place(own[-1].file, own[-1].line), f"the {failure.headline.partition(':')[0]} on Python 3")
    return None


def _lacks_a_package(failed: State) -> bool:
    """Python 2 would lack it too. A module of the project's own may be found there, beside the file that imports it."""
    failure, code = failed.outcome.failure, failed.snapshot.code
    if not (failure and failure.missing):
        return False
    name = failure.missing.name
    is_unknown = failure.missing.whole_package and not (imports.is_standard(name) or imports.is_python_2(name))
    return is_unknown and not own_module(code, failure.missing.package)


def _line(place: Place, why: str) -> Need:
    return Need("python", "python==2.7.*", place.file, place.line, f"Python 2.7, by {why}")


def refuse_before_any_wheel(code: Code) -> None:
    for use in code.uses:
        if not use.optional and dating.is_before_any_wheel(use.name):
            raise DoctorError(
                f"{use.place} uses {use.name}, which was removed before TensorFlow 0.12. That is the oldest release "
                "on the package index, so no environment can be built for this code. Change that line, and try again."
            )


def keras_variables(code: Code, versions: Mapping[str, str], prefix: Path) -> dict[str, str]:
    """An old Keras gets settings of its own, and so the backend and the order of axes that its authors had."""
    keras, variables = versions.get("keras", ""), {}
    # The search may yet go back from Keras 2 to Keras 1.
    if keras and satisfies(keras, "<2.4"):
        variables[OLD_KERAS_HOME] = str(prefix.absolute())
    imported = {use.package for use in code.imports if not use.optional}
    is_for_theano = "theano" in imported and "tensorflow" not in imported and not code.variable("KERAS_BACKEND")
    if keras and satisfies(keras, "<2.4") and is_for_theano:
        variables["KERAS_BACKEND"] = "theano"
    return variables | ({CHANNELS_FIRST: "1"} if _expects_channels_first(code) else {})


def _expects_channels_first(code: Code) -> bool:
    """Its author's keras.json said so. A server may build its model only for a request, where no run would see it."""
    text = _text_of(use for use in code.uses if "keras" in use.name and use.place.file.endswith(".py"))
    shapes = re.findall(r"(?m)^[^#\n]*Conv\w*2D\(.*\binput_shape ?= ?[(\[](\w+), ?\w+, ?(\w+)[)\]]", text)
    is_first = [
        first == "3" and bool(re.fullmatch(r"\d{2,}|\w*(width|height|cols|rows|size)", last)) for first, last in shapes
    ]
    return bool(shapes) and all(is_first) and not re.search("data_format|dim_ordering", text)


def placement_variables(code: Code, machine: Snapshot) -> dict[str, str]:
    """A session refuses a GPU that is not there, and the code may first ask for one after hours of training."""
    names = {use.name.rpartition(".")[2] for use in code.uses if use.package == "tensorflow"}
    may_refuse = "device" in names and any(name.endswith("Session") for name in names)
    if not (may_refuse and machine.is_for_the_cpu):
        return {}
    is_asked = re.search(r"(?i)[/:]gpu:", _text_of(use for use in code.uses if not use.optional))
    return {SOFT_PLACEMENT: "1"} if is_asked else {}


def _text_of(uses: Iterable[Use]) -> str:
    """That of the files in which they are."""
    return "\n".join(read_text(file) for file in {Path(use.place.file) for use in uses} if file.is_file())


def matplotlib_variables(versions: Mapping[str, str], platform: str) -> dict[str, str]:
    """Before 3.0 it fails at its first figure where there is no display, which is often after all the training."""
    if "matplotlib" in versions:
        is_old = satisfies(versions["matplotlib"], "<3")
    else:
        # The search may yet add one of this TensorFlow's time.
        is_old = any(satisfies(versions[name], "<2") for name in TENSORFLOWS if name in versions)
    return {NO_WINDOWS: "1"} if is_old and platform == "linux" else {}
