"""Whose fault a failure is. `explain`, `check` and `fix` all ask here, and every verdict needs evidence."""

import re
from collections.abc import Iterator
from enum import Enum
from itertools import takewhile

from msgspec import Struct

from tfdoctor.knowledge.messages import STATUSES, Meaning, Topic, meaning_of, model_attributes, step_of
from tfdoctor.logs.failure import OWN, Failure, Frame, Missing
from tfdoctor.snapshot.code import FRAMEWORKS
from tfdoctor.snapshot.job import Trace
from tfdoctor.snapshot.snapshot import Snapshot
from tfdoctor.snapshot.stage import Stage


class Fault(Enum):
    # Something is not installed, does not import, or says that it needs another version.
    ENVIRONMENT = "environment"
    # A library fails in the way that one does beside another of the wrong age.
    MISMATCH = "mismatch"
    # The network or the machine's resources, which no package changes.
    OUTSIDE = "outside"
    PROGRAM = "program"
    UNDECIDED = "undecided"


class Blame(Struct, frozen=True):
    fault: Fault
    # The evidence, as a sentence.
    reason: str
    # What to do, where the message is a well-known one.
    advice: str = ""
    # The advice fits a whole family of errors, so a rule that knows more about this one comes first.
    is_general: bool = False

    @property
    def is_final(self) -> bool:
        """No other versions can help, so a search ends here."""
        return self.fault in (Fault.PROGRAM, Fault.OUTSIDE)

    @property
    def points_to_packages(self) -> bool:
        return self.fault in (Fault.ENVIRONMENT, Fault.MISMATCH)


_IF_IT_RAN = "If the same code and data run on another machine, install the versions that it has."
_IF_UNCHANGED = "If you changed nothing in the project, install the versions that it names, or those of its date."
_IF_A_SLIP = (
    "The line that failed is one of {0}'s own. If your data is in order, this release of {0} has a fault or does not "
    "suit the code: install the one that the project names, or else a newer one."
)
_UNDECIDED = Blame(
    Fault.UNDECIDED, f"A mistake in the program gives such an error, and so can another version. {_IF_UNCHANGED}"
)
_AS_NAMED = "use the release that the project names"

# Sound libraries raise these on account of the install, and not of what they were given.
_OF_THE_INSTALL = (
    *("ImportError", "ModuleNotFoundError", "SystemError", "InternalError", "AlreadyExistsError", "XlaRuntimeError"),
    *("VersionError", "VersionConflict", "ContextualVersionConflict", "DistributionNotFound", "PackageNotFoundError"),
)
# TensorFlow raises these for a few of a program's mistakes too.
_OF_BOTH = ("InternalError", "AlreadyExistsError")
# The install is also behind these of TensorFlow's, unless the message is about the program's files or data.
_OF_THE_RUNTIME = ("UnknownError", "NotFoundError", "UnimplementedError", "AbortedError", "DataLossError")
# No input makes a sound library's own code do this.
OF_SYNTAX = ("SyntaxError", "IndentationError", "TabError")
_OF_BROKEN_CODE = ("NameError", "UnboundLocalError", *OF_SYNTAX)
_OF_AN_INTERFACE = ("AttributeError", "TypeError", "NotImplementedError")
_SAY_ENOUGH = ("OSError", "IOError", "FileNotFoundError", "PermissionError", "MemoryError", "ResourceExhaustedError")
_KERAS_CLASSES = r"Model|Sequential|Functional|Node|\w*(?:Layer|Tensor|Optimizer|Variable|Dataset)|Adam|SGD|RMSprop"
_PLAIN_TYPES = "NoneType str bytes int float bool list tuple dict set function method generator ndarray"

_VERSIONS = (
    r"(?i)pip3? install|(?:not|n't) installed|please (?:install|upgrade|update|downgrade)|binary incompat"
    r"|\b(?:requires?|need) \S+ ?[>=<]=? ?\d+\.|(?:newer|older|unsupported|incompatible|wrong|this|minimum) version"
    r"|requires .{0,40}version|version mismatch|(?:been|was|is) removed|no longer (?:supported|available)|is deprecated"
    r"|(?<![\w/])(?:cuda|cudnn|cublas|cusolver|cufft|nccl)(?:_status|_error| )|\.(?:so|dll|dylib)\b|\bTPU\b"
    r"|already (?:been )?registered"
)
SIGNATURE = r"positional argument|multiple values for|keyword argument|takes (?:no|at \w+|exactly)|values to unpack"
SIGNATURE += r"|'module' object is not callable"
# What a program's own line raises because it was written for another Python, Keras or NumPy.
_OF_AN_ERA = (
    r"name '(?:xrange|unicode|raw_input|basestring|reload|long|unichr|execfile|reduce)'|Missing parentheses in call"
    r"|attribute '(?:iteritems|iterkeys|itervalues|has_key|decode|next)'|'dict_\w+' object|bytes-like object"
    r"|^KeyError: '(?:val_)?(?:acc|accuracy|lr|mean_\w+_error|mae|mse)'|^TypeError: .*\b(?:Keras)?Tensor\b"
    # Python's own library and compiled ones, such as NumPy and OpenCV, raise these without a frame of theirs.
    r"|'(?:type|ABCMeta)' object is not subscriptable|for \|: '(?:type|types\.)|generator raised"
    r"|Population must be a sequence|mutable default|can't set attribute|has no setter|name 'FileNotFoundError'"
    r"|Python integer -?\d+ out of bounds|Unable to avoid copy|only 0-dimensional arrays|arrays to stack must be"
    r"|numpy boolean (?:subtract|negative)|boolean index did not match|invalid index to scalar variable|^error: OpenCV"
    # An older IPython allows it.
    r"|from __future__ imports must"
)
_OF_ITS_NEEDS = r"(?i)version|tensorflow|\btf\b|keras|python|gpu|cuda"
# A sentence in which a message tells its reader what to do, other than to read or to report.
_ADVISED = (
    r"[.!?,;] ((?:Try|Please|Use|Consider|Make sure|Ensure|Set|Pass|Call|You (?:should|must|need to|can)|To fix this)"
    r"(?! (?:file|report|see|refer|read|open|contact|visit|note|again|let|feel|share|post)\b)"
    r",? .{8,240}?)(?:\.(?: |$)|$)"
)
# A saved model holds another release's arguments and shapes, so what goes wrong in loading it is not the program's.
LOADERS = ("load_model", "model_from_json", "model_from_yaml", "load_model_from_hdf5", "load_partial", "load_internal")
_REBUILDING = r"from_config|deserialize|model_from_(?:json|yaml)"
_LOADING = rf"load_model|(?:load|set)_weights|{_REBUILDING}"


def blame(failure: Failure, trace: Trace | None = None, under_keras_3: bool = False) -> Blame:
    """`trace` is what the installed files add, where the environment is at hand."""
    if failure.kind in ("install", "build"):
        return Blame(Fault.ENVIRONMENT, "An installer or a build stopped.")
    if failure.kind == "crash" or failure.exception == "KeyboardInterrupt":
        return Blame(Fault.UNDECIDED, "It ended with no error that says why.")
    found = next(_verdicts(failure, trace, under_keras_3))
    is_vague = found is _UNDECIDED or (found.fault is Fault.UNDECIDED and found.is_general)
    if is_vague and (advised := re.search(_ADVISED, " ".join(failure.message[:1000].split()))):
        return Blame(found.fault, "The error gives its own advice.", f"It says: {advised[1]}. {_IF_UNCHANGED}", True)
    return found


def blame_of(snapshot: Snapshot, stage: Stage) -> Blame:
    """For a broken step of the self-test, an import of the code, or the user's command."""
    from tfdoctor.logs.stages import failure_of

    failure = failure_of(stage)
    if failure is None:
        if re.search(r"(?m)^[Uu]sage:|: can't open file '", stage.stderr):
            return Blame(Fault.PROGRAM, "The command was given the wrong arguments.")
        return Blame(Fault.UNDECIDED, "It ended with no error that says why.")
    found = blame(failure, snapshot.traces.get(stage.name), has_keras_3(snapshot))
    is_outside = found.fault is Fault.OUTSIDE and not found.is_general
    if (stage.module or stage.package) and not (found.points_to_packages or is_outside):
        return Blame(Fault.ENVIRONMENT, "A package fails while it is imported.")
    return found


def has_keras_3(snapshot: Snapshot) -> bool:
    keras = snapshot.packages.get("keras")
    return keras is not None and keras.version.startswith("3")


def checks_a_version(failure: Failure) -> bool:
    frame = failure.raised_at
    is_asserted = frame is not None and frame.package == OWN and failure.exception == "AssertionError"
    return bool(frame and is_asserted and re.search("(?i)version", frame.source))


def python_2_allows(failure: Failure) -> bool:
    return bool((known := _meaning(failure)) and known.row.python_2)


def cure_of(failure: Failure) -> str:
    return known.row.cure if (known := _meaning(failure)) else ""


def is_of_a_release(failure: Failure) -> bool:
    """Its message is known to mean that the code meets a library of another age."""
    return bool((known := _meaning(failure)) and known.topic is Topic.RELEASE)


def file_of(failure: Failure) -> str:
    """The path that the message names, where it is about the program's files."""
    return known.path if (known := _meaning(failure)) and known.topic is Topic.FILES else ""


def _meaning(failure: Failure) -> Meaning | None:
    return meaning_of(failure.exception or _status_of(failure), failure.message, _code_of(failure))


def loads_a_model(frame: Frame) -> bool:
    is_loader = frame.function in LOADERS or frame.file.replace("\\", "/").endswith("/saved_model/load.py")
    return is_loader and frame.package != OWN


def calls_load_model(failure: Failure) -> bool:
    """Keras hides its own frames, and then only the calling line tells."""
    return failure.own_frame is not None and "load_model(" in failure.own_frame.source


def libraries_in(failure: Failure) -> list[str]:
    """Those whose code was running, innermost first. TensorFlow and Keras count as one."""
    names = (name for name in failure.packages if name != OWN)
    return list({name in FRAMEWORKS or name: name for name in reversed(list(names))}.values())[::-1]


def _verdicts(failure: Failure, trace: Trace | None, under_keras_3: bool) -> Iterator[Blame]:
    """The strongest evidence first."""
    missing, message = failure.missing, failure.message[:400]
    said = f"{failure.exception}: {' '.join(message.split())}"
    known = _meaning(failure)
    topic = known.topic if known else None
    if missing and missing.package:
        yield _lack(failure, missing, trace)
    if known and topic is Topic.OUTSIDE:
        yield _told(Fault.OUTSIDE, known)
    if failure.importing:
        yield Blame(Fault.ENVIRONMENT, "A package fails while it is imported.")
    if failure.exception == "ImportError" and failure.raiser in (OWN, "") and missing and missing.kind == "name":
        yield _of_an_unnamed_module(missing)
    if failure.exception in _OF_THE_INSTALL and not (known and known.is_particular and failure.exception in _OF_BOTH):
        yield Blame(Fault.ENVIRONMENT, f"A correct install does not raise {failure.exception}.")
    if known and topic is Topic.RELEASE:
        yield _told(Fault.MISMATCH, known)
    if known and topic in (Topic.FILES, Topic.MISTAKE):
        yield _of_the_program(failure, known)
    if failure.exception != "KeyError" and re.search(_VERSIONS, message) and not (known and known.is_particular):
        yield Blame(Fault.ENVIRONMENT, "The message itself speaks of a version or of something to install.")
    if trace and (trace.defined_in or trace.returned_by):
        yield Blame(Fault.MISMATCH, f"The code expects another version of {trace.defined_in or trace.returned_by}.")
    is_loading = failure.raiser not in (OWN, "") and bool(re.search(_LOADING, _code_of(failure)))
    is_loading = is_loading or any(map(loads_a_model, failure.frames))
    if known and topic in (Topic.WEIGHTS, Topic.USAGE, Topic.STATUS) and not (is_loading and known.row.broad):
        is_own_value = failure.raiser == OWN and missing is not None and is_plain(missing)
        yield _told(Fault.PROGRAM if is_own_value else Fault.UNDECIDED, known)
    # A path that is None fails before the file is opened.
    has_no_path = topic is Topic.VALUE and "NoneType" in message and not re.search(_REBUILDING, _code_of(failure))
    if is_loading and not has_no_path:
        yield Blame(Fault.UNDECIDED, "The model's file may come from another version.")
    is_of_data = topic is Topic.DATA and not missing and not re.search(f"{SIGNATURE}|{_OF_AN_ERA}", said)
    if known and is_of_data and (known.advice or failure.raiser != OWN):
        # Keras 3 refuses some shapes that Keras 2 took.
        yield _told(Fault.UNDECIDED if under_keras_3 and "keras" in failure.packages else Fault.PROGRAM, known)
    if known and topic is Topic.VALUE and failure.raiser in (OWN, ""):
        yield _told(Fault.PROGRAM, known)
    found = next(_by_the_frames(failure, said), _UNDECIDED)
    is_told = topic in (Topic.DATA, Topic.VALUE, Topic.SYMPTOM) and not found.points_to_packages
    is_told = is_told and (found.is_general or not found.advice)
    # The usual meaning of one of Python's errors is less sure where a library's own line ran into it.
    is_pythons = topic is Topic.SYMPTOM and failure.exception != "ValueError"
    frame = failure.raised_at if is_pythons and failure.raiser != OWN else None
    is_slip = frame is not None and bool(frame.source) and not re.match(r"raise |assert |['\"%]", frame.source)
    last = _IF_A_SLIP.format(failure.raiser) if is_slip and found.fault is Fault.UNDECIDED else ""
    found = _told(found.fault, known, last) if known and known.advice and is_told else found
    is_vague = found is _UNDECIDED or (topic is Topic.SYMPTOM and is_told and found.fault is Fault.UNDECIDED)
    yield _at_its_step(failure, found) if is_vague else found


def _at_its_step(failure: Failure, found: Blame) -> Blame:
    inner = takewhile(lambda frame: frame.package != OWN, reversed(failure.frames))
    step = step_of([f"{frame.function} {frame.source}" for frame in inner if frame.package in FRAMEWORKS])
    if step is None or (step.broad and found.advice):
        return found
    if not found.advice:
        return Blame(found.fault, f"The error came while {step.during}.", f"{step.advice} {_IF_UNCHANGED}", True)
    reason = f"{found.reason.rstrip('.')}. It came while {step.during}."
    return Blame(found.fault, reason, f"{step.advice} {found.advice}", found.is_general)


def _status_of(failure: Failure) -> str:
    """Only a few classes mean something without a message."""
    return failure.announced if failure.announced in (*STATUSES, *_SAY_ENOUGH) else ""


def _code_of(failure: Failure) -> str:
    return "\n".join(f"{frame.function} {frame.source}" for frame in failure.frames) or failure.line_above


def _by_the_frames(failure: Failure, said: str) -> Iterator[Blame]:
    missing = failure.missing
    if failure.raiser == OWN or not failure.raiser:
        yield from _in_own_code(failure, said)
    if failure.raiser != OWN:
        yield from _in_a_library(failure, said)
    if missing and missing.kind == "argument":
        advice = "If it is a library's, the code was most likely written for another release of that library."
        yield Blame(Fault.UNDECIDED, f"{missing.owner}() has no argument {missing.name}.", advice)
    if missing and missing.kind == "attribute" and not (missing.package or is_plain(missing)):
        yield from _of_an_object(missing)


def _of_an_unnamed_module(missing: Missing) -> Blame:
    advice = (
        f"Most often it is a library of another release than the code was written for: {_AS_NAMED}. If the last frame "
        "is in that library itself, install it afresh. Otherwise one of your files has the module's name, or two of "
        "them import each other."
    )
    return Blame(Fault.UNDECIDED, f"A module lacks {missing.name}, and the message does not say which.", advice, True)


def _of_an_object(missing: Missing) -> Iterator[Blame]:
    """Projects often call their own class Model, or derive one from Keras's."""
    name, owner = missing.name, missing.owner
    if owner in ("", "module"):
        yield _of_an_unnamed_module(missing)
    own = "check its spelling and indentation, and that the code which sets it runs first with these options"
    if name.startswith("_") or name in model_attributes():
        advice = f"If it comes from a base class in Keras or another library, {_AS_NAMED}. Otherwise {own}."
        yield Blame(Fault.UNDECIDED, f"An object of the class {owner} has no {name}.", advice, is_general=True)
    if owner in ("Model", "Sequential", "Functional"):
        advice = f"If the program's own code should set it, {own}. Otherwise the variable holds the wrong object."
        yield Blame(Fault.UNDECIDED, f"The program uses {name}, which no release of Keras gives a model.", advice)
    advice = f"If {owner} is the project's own class, the fault is there: {own}. If it is a library's, {_AS_NAMED}."
    yield Blame(Fault.UNDECIDED, f"The code uses {name}, which its {owner} object lacks.", advice, is_general=True)


def _told(fault: Fault, known: Meaning, last: str = "") -> Blame:
    """The versions are named last, where they may be the cause after all."""
    is_open = known.topic in (Topic.USAGE, Topic.STATUS, Topic.SYMPTOM)
    last = last or (_IF_IT_RAN if known.topic in (Topic.DATA, Topic.VALUE) else _IF_UNCHANGED if is_open else "")
    return Blame(fault, f"{known.says}.", known.advice and f"{known.advice} {last}".strip(), known.row.broad)


def _of_the_program(failure: Failure, known: Meaning) -> Blame:
    if failure.exception == "FileNotFoundError" and failure.frames and failure.frames[-1].function == "_execute_child":
        advice = "Install that program, and add its folder to PATH."
        return Blame(Fault.OUTSIDE, "The code starts another program, which cannot be found.", advice)
    return _told(Fault.PROGRAM, known)


def _lack(failure: Failure, missing: Missing, trace: Trace | None) -> Blame:
    from tfdoctor.knowledge import imports, name_changes

    is_known = imports.is_known(missing.package.partition(".")[0]) or bool(trace and missing.package in trace.owners)
    if missing.package == OWN or (trace and not is_known and not missing.whole_package):
        return Blame(Fault.PROGRAM, f"{missing.owner} is one of the program's own modules.")
    if missing.kind == "module" or failure.raiser not in (OWN, ""):
        return Blame(Fault.ENVIRONMENT, f"{missing.name} is asked for, and is not installed.")
    if name_changes.history(name_changes.public_name(f"{missing.owner}.{missing.name}")):
        return Blame(Fault.ENVIRONMENT, f"Other releases of {missing.package} have {missing.name}.")
    if "partially initialized" in failure.message and not is_known:
        return Blame(Fault.PROGRAM, "Two of the program's own modules import each other.")
    # The tables list what these have dropped.
    is_listed = missing.package in (*FRAMEWORKS, "numpy")
    if is_known and not is_listed and "Did you mean" not in failure.message:
        return Blame(Fault.MISMATCH, f"The installed {missing.package} lacks {missing.name}.")
    return Blame(Fault.UNDECIDED, f"Either {missing.name} is misspelled, or only another version has it.")


def _in_own_code(failure: Failure, said: str) -> Iterator[Blame]:
    """A paste of the last line alone has no frames. Then only the kind of error can tell."""
    missing = failure.missing
    if said.startswith("KeyError: b'"):
        advice = "Call `.decode()` on it, or run the code with the Python 2 that it was written for."
        yield Blame(Fault.UNDECIDED, "A key is bytes where the code expects text, as Python 2 allowed.", advice)
    if re.search(_OF_AN_ERA, said):
        yield _UNDECIDED
    if failure.exception == "UnboundLocalError" and not failure.frames:
        yield _UNDECIDED
    if failure.exception == "SyntaxError" and not failure.frames:
        yield Blame(Fault.UNDECIDED, "The line may be mistyped, or written for another version of Python.")
    if checks_a_version(failure):
        yield Blame(Fault.MISMATCH, "The program checks a version, and refuses the one that is installed.")
    line = failure.raised_at.source if failure.raised_at else ""
    if line.startswith(("raise", "assert")) and re.search(_OF_ITS_NEEDS, f"{line} {said}"):
        yield Blame(Fault.UNDECIDED, "The program itself refuses something about its environment.")
    if failure.exception == "NameError":
        advice = "Look for a missing import or a spelling mistake. In a notebook, run the earlier cells first."
        advice += "" if failure.frames else " If the last frame is a library's, install another release of it."
        yield Blame(Fault.PROGRAM, "The program uses a name that it has not defined.", advice)
    if failure.exception in (*_OF_BROKEN_CODE, "ZeroDivisionError"):
        yield Blame(Fault.PROGRAM, f"No version of a package changes a {failure.exception} in the program's own code.")
    if not failure.raiser:
        return
    is_of_a_call = not is_plain(missing) if missing else bool(re.search(SIGNATURE, said))
    if not is_of_a_call:
        yield Blame(Fault.PROGRAM, "The program's own line raised it, and no library's code was running.")


def _in_a_library(failure: Failure, said: str) -> Iterator[Blame]:
    libraries, frame = libraries_in(failure), failure.raised_at
    # A traceback that ends in Python's own files, as AutoGraph's copy of a function does, ends in the user's code.
    if failure.exception in _OF_BROKEN_CODE and frame:
        if frame is not failure.frames[-1]:
            yield Blame(Fault.PROGRAM, f"The {failure.exception} is in a function that the program passed in.")
        yield Blame(Fault.ENVIRONMENT, f"A sound release of a library does not raise {failure.exception}.")
    if failure.exception in _OF_THE_RUNTIME and not re.search(r"\w+Error\b|checkpoint|does not exist", failure.message):
        yield Blame(Fault.ENVIRONMENT, f"TensorFlow's runtime raised {failure.exception}, and not about the data.")
    if is_of_keras(failure.missing):
        yield Blame(Fault.MISMATCH, "No program misspells a private attribute of one of Keras's own classes.")
    # TensorFlow and Keras raise these for a program's mistakes all the time.
    is_beyond_tensorflow = not set(libraries) <= set(FRAMEWORKS)
    is_of_a_value = "NoneType" in said
    if is_beyond_tensorflow and failure.exception in _OF_AN_INTERFACE and not is_of_a_value:
        if len(libraries) > 1:
            yield Blame(Fault.MISMATCH, f"One library raised {failure.exception} when another called it.")
        if (failure.missing and not is_plain(failure.missing)) or re.search(SIGNATURE, said):
            yield Blame(Fault.MISMATCH, "A library uses something that another does not have.")


def is_of_keras(missing: Missing | None) -> bool:
    """A private attribute that an object of TensorFlow's or Keras's lacks."""
    is_private = missing is not None and missing.kind == "attribute" and re.match(r"_[a-z]", missing.name)
    return bool(missing and is_private and re.fullmatch(_KERAS_CLASSES, missing.owner))


def is_plain(missing: Missing) -> bool:
    """An attribute that one of Python's own types lacks means a wrong value, and not a wrong version."""
    return missing.kind == "attribute" and missing.owner.rpartition(".")[2] in _PLAIN_TYPES.split()
