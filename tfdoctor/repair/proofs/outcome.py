"""What the proofs in one environment come to: whose fault a failure is, and how far the program got."""

import re
from typing import Literal, NamedTuple

from msgspec import Struct

from tfdoctor.finding import Diagnosis, Finding
from tfdoctor.knowledge import imports
from tfdoctor.logs.failure import OWN, Failure
from tfdoctor.logs.stages import failure_of
from tfdoctor.project.code.local import own_module
from tfdoctor.rules.code.files import PYTHON_2
from tfdoctor.rules.code.imports import NOT_INSTALLED, OF_NO_KNOWN_PACKAGE
from tfdoctor.rules.machine.shadows import SHADOWED_MODULE
from tfdoctor.rules.shared.blame import blame_of
from tfdoctor.snapshot.job import Job
from tfdoctor.snapshot.snapshot import Snapshot
from tfdoctor.snapshot.stage import COMMAND, FIT, Stage

Verdict = Literal["passed", "environment", "program", "needs user", "undecided"]
_NO_CUDNN_KERNEL = r"No OpKernel was registered to support Op 'Cudnn|No registered 'Cudnn\w+' OpKernel"


class Reach(NamedTuple):
    """How far a command got before it failed."""

    # How many of its scripts ended well.
    scripts: int
    # The file, function and line of the user's frames, outermost first.
    lines: tuple[tuple[str, str, int], ...]


class Outcome(Struct, frozen=True):
    verdict: Verdict
    # TensorFlow itself works here.
    trains: bool
    # The proof that did not pass, how it failed, and the finding that accounts for that.
    stage: Stage | None = None
    failure: Failure | None = None
    blame: Finding | None = None

    @property
    def is_of_use(self) -> bool:
        """Whether an environment with this outcome is worth keeping."""
        return self.trains or self.verdict == "undecided"

    @property
    def is_final(self) -> bool:
        """Whether another environment could do no better."""
        return self.is_of_use and self.verdict != "environment"

    def __str__(self) -> str:
        if self.verdict == "passed":
            return "the proof passes"
        what = "it proved nothing at" if self.verdict == "undecided" else "it failed at"
        return "; ".join(
            [*([f"{what} {self.stage.title}"] if self.stage else []), *([self.blame.summary] if self.blame else [])]
        )


def outcome_of(snapshot: Snapshot, diagnosis: Diagnosis) -> Outcome:
    """The command is the proof that counts. Without one it is the code, and without code the self-test."""
    job = snapshot.job
    of_the_program = [job.stage] if job else [] if snapshot.command else list(snapshot.code_stages)
    stage = next((one for one in of_the_program or snapshot.all_stages if one.outcome != "passed"), None)
    passed = stage is None if of_the_program else not snapshot.command and diagnosis.exit_status == 0
    failure = failure_of(stage) if stage and stage.broke else None
    roots = diagnosis.roots
    if snapshot.lacks_required_gpu:
        return Outcome("needs user" if roots else "undecided", trains=True, blame=next(iter(roots), None))
    if passed:
        return Outcome("passed", trains=True)
    blame = next((root for root in roots if stage and stage.name in root.explains), roots[0] if roots else None)
    verdict: Verdict = "environment"
    if diagnosis.exit_status == 2 or (stage and stage.outcome == "hung"):
        verdict = "undecided"
    elif any(map(_needs_the_user, roots)) or _needs_a_card(snapshot, failure) or _lacks_its_own(snapshot, failure):
        verdict = "needs user"
    elif stage and stage.name == COMMAND and blame_of(snapshot, stage).is_final:
        verdict = "program"
    return Outcome(verdict, snapshot.passed(FIT), stage, failure, blame)


def reach_of(job: Job) -> Reach:
    frames = failure.frames if (failure := failure_of(job.stage)) else ()
    return Reach(job.finished, tuple((one.file, one.function, one.line) for one in frames if one.package == OWN))


def _needs_the_user(root: Finding) -> bool:
    is_held_back = root.subject in (OF_NO_KNOWN_PACKAGE, "source") or (
        root.fix is not None and root.fix.safety == "unsafe"
    )
    return PYTHON_2.made(root) or SHADOWED_MODULE.made(root) or (NOT_INSTALLED.made(root) and is_held_back)


def _lacks_its_own(snapshot: Snapshot, failure: Failure | None) -> bool:
    """The project has the module, in a folder where Python does not look."""
    missing = failure.missing if failure and failure.raiser == OWN else None
    if not (missing and missing.whole_package) or imports.is_known(missing.name):
        return False
    return bool(own_module(snapshot.code, missing.name))


def _needs_a_card(snapshot: Snapshot, failure: Failure | None) -> bool:
    """No TensorFlow runs cuDNN's operations on a CPU. With a card, another release may find it."""
    return snapshot.has_no_card and failure is not None and bool(re.search(_NO_CUDNN_KERNEL, failure.message))
