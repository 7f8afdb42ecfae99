"""General signs: one package asks another for something that it lacks. Each function is a `Sign.sees` or a remedy."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tfdoctor.finding import Change, Fix
from tfdoctor.logs.failure import OWN, PYTHON
from tfdoctor.rules.rule import Values
from tfdoctor.rules.shared import remedies
from tfdoctor.rules.shared.blame import Fault, is_of_a_release, libraries_in
from tfdoctor.rules.shared.case import Case
from tfdoctor.snapshot.code import FRAMEWORKS
from tfdoctor.snapshot.names import satisfies

if TYPE_CHECKING:
    from tfdoctor.knowledge.name_changes import History

_NAMES = ("module", "name", "attribute")
_PRIVATE = ("tensorflow.python.", "tensorflow.core.", "keras.src.", "tf_keras.src.")
# By Python. Builds from conda and NVIDIA go further back than PyPI's, and are allowed for.
_OLDEST_TENSORFLOW = {"3.10": "2.7", "3.8": "1.15", "3.7": "1.12"}
_IF_NEVER_RAN = (
    "If the code has never run, check the name's spelling, and that the right package is imported and no file of yours "
    "has its name. A package may also leave a name out when something that it needs is not installed."
)
_IF_UNSUPPORTED = "The library may also have a fault, or have been given an object that it does not support."


def wanted(case: Case) -> str:
    """The missing name, dotted as people write it. Empty unless a module lacks it."""
    from tfdoctor.knowledge import name_changes

    missing = case.missing
    if missing.kind not in _NAMES or missing.package in ("", OWN):
        return ""
    return name_changes.public_name(missing.name if missing.kind == "module" else f"{missing.owner}.{missing.name}")


def lacker(case: Case) -> str:
    """The package that is installed, but lacks the name. Python's own modules count as one package."""
    from tfdoctor.knowledge import imports

    if not wanted(case) or misspelled(case):
        return ""
    if imports.is_standard(case.missing.package):
        return PYTHON
    return "" if case.missing.whole_package else case.missing.package


def misspelled(case: Case) -> Values | None:
    """No release has the name, and one differs from it only in capitals or, for a module, in a last s."""
    from tfdoctor.knowledge import api_names, name_changes

    if case.snapshot or not case.is_of_own_code:
        return None
    if (case.missing.kind, case.missing.name) == ("name", "tf") and case.missing.owner in ("", "tensorflow"):
        return {"right": "`import tensorflow as tf`", "wrong": "`from tensorflow import tf`"}
    if case.missing.package not in FRAMEWORKS:
        return None
    module, _, name = wanted(case).rpartition(".")
    siblings = api_names.members(module)
    if name in siblings or name_changes.history(wanted(case)):
        return None
    is_module = case.missing.kind == "module"
    alike = (each for each in siblings if (each == f"{name}s" if is_module else each.lower() == name.lower()))
    return next(({"right": f"{module}.{right}", "wrong": wanted(case)} for right in alike), None)


def history(case: Case) -> "History | None":
    from tfdoctor.knowledge import name_changes

    known = name_changes.history(name) if (name := wanted(case)) else None
    is_of_framework = case.missing.package in FRAMEWORKS and not case.snapshot
    if not known or not is_of_framework:
        return known
    known = name_changes.as_seen_from(known, case.python) if case.python else known
    # The module that lacks the name is there, so the installed release is not older than that module.
    holder = name_changes.history(name.rpartition(".")[0]) if case.missing.kind != "module" else None
    if holder and known.added and holder.added == known.added and not known.removed:
        return None
    oldest = _oldest_possible(case, name)
    is_there = known.added and oldest and satisfies(oldest, f">={known.added}")
    return replace(known, added="") if is_there and not known.removed else known


def _oldest_possible(case: Case, name: str) -> str:
    """The oldest release of the name's package that fits the log's paths. The installed one cannot be older."""
    if name.startswith("keras."):
        return "2.0" if case.python and satisfies(case.python, ">=3.7") else ""
    floors = (floor for python, floor in _OLDEST_TENSORFLOW.items() if satisfies(case.python or "2", f">={python}"))
    paths = (case.missing.name, case.missing.owner, *(frame.file for frame in case.failure.frames))
    is_split = any("tensorflow_core" in path for path in paths)
    return max(next(floors, ""), "1.15" if is_split else "")


def is_private(case: Case) -> bool:
    return f"{wanted(case)}.".startswith(_PRIVATE) or "._" in wanted(case)


def is_in_every_release(case: Case) -> bool:
    known = history(case)
    return known is not None and not known.added and not known.removed


def private_name(case: Case) -> Values | None:
    """A paste without frames does not say whether TensorFlow itself asked, or a package that was made for another."""
    is_so = not case.failure.frames and case.missing.kind == "name" and wanted(case).startswith(_PRIVATE[:2])
    # The table of names says more.
    is_so = is_so and (not history(case) or is_in_every_release(case))
    return {"wanted": wanted(case), "subject": "tensorflow"} if is_so else None


def absent_file(case: Case) -> Values | None:
    """A file that is sought inside an installed package is not one of the program's."""
    found = re.search(r"No such file or directory: '([^']*-packages[\\/]+(\w+)[\\/][^']*)'", case.failure.message[:600])
    return {"file": found[1], "package": case.distribution(found[2])} if found else None


def own_name(case: Case) -> Values | None:
    """A package cannot import a name of its own, so its files come from different releases."""
    missing, package = case.missing, lacker(case)
    if missing.kind == "symbol" and missing.package == "tensorflow" and "tensorflow" in missing.name:
        return {"package": "TensorFlow", "wanted": "a function in its own libraries", "subject": "tensorflow"}
    # Every release has it, whoever asks. TensorFlow deletes `python` from its own attributes on purpose.
    is_top = missing.owner in ("tensorflow", "tensorflow_core")
    is_basic = is_top and (missing.kind, missing.name) != ("attribute", "python")
    is_implied = is_basic and ".keras." not in wanted(case) and is_in_every_release(case)
    is_own = case.asker == package and (missing.kind != "attribute" or not _is_relayed(case))
    if not package or not (is_implied or is_own):
        return None
    return {"package": case.label(package), "wanted": wanted(case), "subject": case.distribution(package)}


def _is_relayed(case: Case) -> bool:
    """A package may look a name up for its caller, as a loader of saved models does."""
    frame = case.failure.raised_at
    return frame is not None and "getattr(" in frame.source


def reinstalled(case: Case) -> Iterator[Fix]:
    name = case.distribution(case.missing.package)
    if case.snapshot and (installed := case.installed(case.missing.package)):
        yield remedies.reinstall(case.snapshot, installed)
    elif case.missing.package != "tensorflow":
        summary = f"Restart Python if {name} was changed while it ran. Otherwise uninstall {name} and install it again"
        yield Fix("manual", summary, change=Change(reinstall=(name,)))


def out_of_step(case: Case) -> Values | None:
    """A package asks another for a name."""
    package = lacker(case)
    if not package or not case.asker or case.asker == package:
        return None
    return _pair(case, package)


def addon_out_of_step(case: Case) -> Values | None:
    is_addon = case.asker.startswith(("tensorflow_", "tf_")) and case.asker not in FRAMEWORKS
    return out_of_step(case) if is_addon and lacker(case) in FRAMEWORKS else None


def keras_out_of_step(case: Case) -> Values | None:
    is_between = case.asker in FRAMEWORKS and lacker(case) in FRAMEWORKS
    return out_of_step(case) if is_between and not own_name(case) else None


def keras_argument(case: Case) -> Values | None:
    """Keras passes TensorFlow an argument that it does not take, and that is not one of the user's."""
    frame, missing = case.failure.raised_at, case.missing
    if missing.kind != "argument" or not frame or frame.package not in FRAMEWORKS:
        return None
    is_internal = "_backend.py" in frame.file or missing.name.startswith(("experimental_", "_"))
    if is_internal and "keras" in case.failure.packages and missing.name not in case.code:
        return {"wanted": f"the argument {missing.name} of {missing.owner}()", "subject": "keras"}
    return None


def tensorflow_older_than_python(case: Case) -> Values | None:
    known = history(case)
    is_gone = case.asker in FRAMEWORKS and lacker(case) == PYTHON and known and known.removed
    return {"wanted": wanted(case), "removed": known.removed} if is_gone and known else None


def code_out_of_step(case: Case) -> Values | None:
    """The user's code asks a library other than TensorFlow for a name, and it does not look like a slip."""
    from tfdoctor.project.code.local import own_module

    package = lacker(case)
    if package in ("", *FRAMEWORKS) or not case.is_of_own_code or not case.blame.points_to_packages:
        return None
    if case.snapshot and not case.installed(package) and own_module(case.snapshot.code, package):
        return None
    return _pair(case, package) if package != PYTHON or history(case) else None


def interface_out_of_step(case: Case) -> Values | None:
    """A library fails at an argument or an attribute of an object, whose package the message does not name."""
    libraries, missing = libraries_in(case.failure), case.missing
    if case.blame.fault is not Fault.MISMATCH or missing.package or (case.blame.advice and not case.snapshot):
        return None
    if set(libraries) <= set(FRAMEWORKS):
        verdict = f"The code, Keras and TensorFlow are from releases that do not fit together: {case.failure.headline}"
        return {"verdict": verdict, "subject": "keras"}
    if len(libraries) == 1 and is_of_a_release(case.failure):
        # The table of messages knows the cause, and it is no second library.
        return None
    # Of TensorFlow and a library beside it, the library is the one to move.
    mover = next((name for name in libraries if name not in FRAMEWORKS), libraries[0])
    other = next((case.label(name) for name in libraries if name != mover), "a library that it uses")
    verdict = f"{case.label(mover)} and {other} are probably releases that do not fit together: {case.failure.headline}"
    return {"verdict": verdict, "subject": case.distribution(mover)} | (
        {} if case.snapshot else {"or": _IF_UNSUPPORTED}
    )


def _pair(case: Case, package: str) -> Values:
    from tfdoctor.knowledge import name_changes

    asker, other, known = case.label(case.asker), case.label(package), history(case)
    first = asker if case.asker else "Your code"
    product = "Python" if package == PYTHON else "Keras" if name_changes.is_keras(wanted(case)) else other.split()[0]
    moved = case.asker or package
    if known and known.removed:
        verdict = f"{first} is too old for {other}: it uses {wanted(case)}, which {product} {known.removed} removed"
    elif (known and known.added) or package in name_changes.ONLY_GROW:
        since = f", which came with {product} {known.added}" if known else ""
        moved = package
        verdict = f"{other} is too old for {asker}: it lacks {wanted(case)}{since}"
    elif not case.asker and not case.snapshot:
        # Nothing shows that any release has the name.
        verdict = f"{first} was probably made for another release of {other}: this one has no {wanted(case)}"
        return {"verdict": verdict, "subject": case.distribution(moved), "or": _IF_NEVER_RAN}
    else:
        verdict = f"{first} was made for another release of {other}: it uses {wanted(case)}, which is not there"
    return {"verdict": verdict, "subject": "python" if moved == PYTHON else case.distribution(moved)}


def realigned(case: Case) -> Iterator[Fix]:
    """The fixes that the tables give. TensorFlow itself is not moved here."""
    from tfdoctor import knowledge
    from tfdoctor.knowledge import name_changes

    package, known = lacker(case), history(case)
    can_move = package not in ("", PYTHON, *FRAMEWORKS)
    if can_move and known and known.added:
        requirement = f"{case.distribution(package)}>={known.added}"
        yield case.install(f"Install {requirement}", requirement)
    elif package in name_changes.ONLY_GROW and not known:
        yield case.upgrade(package)
    elif case.asker and case.asker not in FRAMEWORKS:
        name = case.distribution(case.asker)
        suited = knowledge.companion_requirement(name, case.tensorflow)
        if suited and not (known and known.removed and _is_no_newer(case, suited, known.removed)):
            yield case.install(f"Install {name}{suited}, which was made for this TensorFlow", name + suited)
        elif known and known.removed:
            yield case.upgrade(case.asker)
            if package == "tensorflow" and not name_changes.is_keras(wanted(case)) and not case.snapshot:
                yield Fix("manual", f"If it has no newer release, use a TensorFlow older than {known.removed}")
    if can_move and known and known.removed:
        requirements = known.requirements(case.distribution(package))
        yield case.install(f"Install {' and '.join(requirements)}", *requirements)


def _is_no_newer(case: Case, suited: str, removed: str) -> bool:
    """A package that is too old is not helped by the release for an older TensorFlow, which a log may name too."""
    installed = case.installed(case.asker)
    is_stale = not wanted(case).startswith("keras.") and satisfies(case.tensorflow, f"<{removed}")
    return is_stale or bool(installed and satisfies(installed.version, suited))
