"""A second run, with the training cut short, to reach the code that the time limit hid.

Its model is worthless, so nothing that it makes may leave the machine or outlast the run.
"""

import os
import re
import shutil
import tempfile
from pathlib import Path

from tfdoctor.collect.child import BYTECODE_FOLDER, LAUNCHER
from tfdoctor.journal.checkpoint import is_bytecode, is_within
from tfdoctor.logs.failure import OWN, Failure
from tfdoctor.logs.stages import failure_of
from tfdoctor.repair.proofs.extent import NO_FILES, Extent
from tfdoctor.repair.proofs.leftovers import Leftovers, is_among
from tfdoctor.repair.proofs.script_lines import sets_attribute
from tfdoctor.repair.proofs.undefined import is_never_defined
from tfdoctor.repair.proofs.write_watch import Kind
from tfdoctor.rules.shared.blame import OF_SYNTAX, blame, cure_of, is_of_a_release
from tfdoctor.snapshot.code import FRAMEWORKS
from tfdoctor.snapshot.job import Job

# A short training leaves files unwritten, names unset, lists empty and scores low.
_NEVER_OF_THE_TRAINING = ("AttributeError", "TypeError", "ValueError", "KeyError")
# An old Matplotlib fails if it cannot write its list of fonts, and Theano if it cannot write what it has compiled.
_CACHES = re.compile(r"(?i)matplotlib/fontlist[^/]*$|/\.theano/compiledir")
# It checks the type of an argument in this way.
_OF_SCIKIT_LEARN = re.compile(r"parameter of \S+ must be an (object implementing|instance of)")
# A placeholder that no better score has replaced, a selection that is empty, or a file that was not saved.
_OF_A_POOR_MODEL = re.compile(
    r"(?i)object (is not|has no len)|operand type|not supported between|empty|\b0\b|\bnan\b|not found|no such|exist"
)
_LOADS = re.compile(r"\b(load\w*|restore)\(")
_QUOTED = re.compile(r"""(['"])(\w[\w ./-]{2,80})\1""")


class ShortRun:
    def __init__(self, work: Path, leftovers: Leftovers) -> None:
        """The witness finds the probes in `work`, and they leave a mark there when a training starts."""
        for probe in ("short_loops.py", "short_training.py"):
            shutil.copy(LAUNCHER.with_name(probe), work)
        self._mark, self._leftovers = work / "shortened", leftovers
        self.scratch = (*NO_FILES, *(os.path.realpath(path) for path in (work, BYTECODE_FOLDER.get()) if path))
        self._made: set[str] = set()
        # Something was refused to it after its training had begun.
        self._was_held_back = False

    @property
    def has_trained(self) -> bool:
        return self._mark.exists()

    @property
    def temporary_paths(self) -> list[str]:
        """The files and folders that it has made under a random name in the temporary folder."""
        start = os.path.join(os.path.realpath(tempfile.gettempdir()), "")
        return [path for path in self._made if path.startswith((f"{start}tmp", f"{start}__autograph"))]

    def allows(self, kind: Kind, paths: list[str], extent: Extent) -> bool:
        """Outside the project it may change only what this fix's runs have made, and reach only its own sockets."""
        if kind == "connect":
            return not os.path.lexists(paths[0]) or is_among(paths[0], self._made)
        if kind == "away" or any(".git" in path.split(os.sep) for path in paths):
            return False
        for path in paths:
            is_put_back = extent.holds(path) and not extent.ignores(path)
            if is_put_back or is_bytecode(path) or is_within(path, self.scratch) or is_among(path, self._made):
                continue
            if self._leftovers.has(path) or _CACHES.search(path):
                continue
            if not os.path.lexists(path):
                self._made.add(path)
            # Making a folder that exists must fail in the way that programs expect.
            elif kind == "move" or not os.path.isdir(path):
                return False
        return True

    def note_a_refusal(self) -> None:
        self._was_held_back = self._was_held_back or self.has_trained

    def shows_a_fault(self, job: Job) -> bool:
        """For a run that has trained: whether it failed in a way that a full training would have led to as well."""
        failure = failure_of(job.stage) if job.stage.broke else None
        if failure is None or failure.own_frame is None:
            return False
        if self._was_held_back:
            return _no_refusal_can_cause(failure)
        is_mistyped = failure.raiser == OWN and failure.exception in OF_SYNTAX
        if is_mistyped or cure_of(failure) == "soft placement" or _OF_SCIKIT_LEARN.search(failure.message):
            return True
        if failure.raiser == OWN and failure.exception == "NameError":
            return is_never_defined(failure)
        found = blame(failure)
        if found.points_to_packages:
            return failure.exception in (*_NEVER_OF_THE_TRAINING, "ImportError", "ModuleNotFoundError")
        if failure.exception not in _NEVER_OF_THE_TRAINING or "NoneType" in failure.message:
            return False
        if missing := failure.missing:
            # A round of the loop that was left out may have set an attribute of the program's own object.
            read = re.search(rf"self\.{re.escape(missing.name)}\b(?! ?=[^=])", failure.own_frame.source)
            is_own = missing.kind == "attribute" and read is not None
            return not (found.is_final or (is_own and sets_attribute(failure.own_frame.place.file, missing.name)))
        if _has_nothing_to_do_with_the_weights(failure):
            return True
        # The error is about a word that the line spells out, such as a key or an option. A file may be a later epoch's.
        words = (word for _, word in _QUOTED.findall(failure.own_frame.source) if not re.search("[./]", word))
        return any(re.search(rf"""['"]{re.escape(word)}['"]""", failure.headline) for word in words)


def _no_refusal_can_cause(failure: Failure) -> bool:
    """A refused download or write may leave a file or a module missing. It does not change a library's interface."""
    if failure.exception not in _NEVER_OF_THE_TRAINING or failure.importing or _is_loading(failure):
        return False
    return (bool(failure.missing) or is_of_a_release(failure)) and blame(failure).points_to_packages


def _is_loading(failure: Failure) -> bool:
    return failure.own_frame is not None and bool(_LOADS.search(failure.own_frame.source))


def _has_nothing_to_do_with_the_weights(failure: Failure) -> bool:
    """A value of the wrong type, or one that TensorFlow or Keras refuses outside the training that was shortened."""
    is_shortened = any(frame.file == "<frozen tfdoctor>" for frame in failure.frames)
    if is_shortened or _is_loading(failure) or _OF_A_POOR_MODEL.search(failure.headline):
        return False
    return failure.exception == "TypeError" or not set(failure.packages).isdisjoint(FRAMEWORKS)
