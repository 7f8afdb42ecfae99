"""The one comparison: whether a state is better than another, after a step or in another environment."""

import re
from typing import Literal

from tfdoctor.engine.job import how_it_went
from tfdoctor.finding import Finding
from tfdoctor.logs.stages import failure_of
from tfdoctor.repair.plan import Plan
from tfdoctor.repair.proofs.outcome import reach_of
from tfdoctor.repair.search.state import State
from tfdoctor.rules import RULES
from tfdoctor.rules.shared.blame import blame_of
from tfdoctor.snapshot.job import Job
from tfdoctor.snapshot.stage import COMMAND, FIT, Stage

# Where the command's failure is now. "aside" is another failure at the same line, or at one that cannot be compared.
Way = Literal["unknown", "still", "on", "aside", "back"]


def way(earlier: Job | None, later: Job | None) -> Way:
    if earlier is None or later is None or later.is_undecided:
        return "unknown"
    if earlier.is_undecided or earlier.passed or later.passed:
        return "back" if later.stage.broke else "still" if earlier.passed else "on"
    was, now = reach_of(earlier), reach_of(later)
    if was.scripts != now.scripts:
        return "on" if now.scripts > was.scripts else "back"
    if later.seen == "caught" != earlier.seen and not now.lines:
        # It now gets to an end of its own making, which has no line to compare.
        return "on"
    for old, new in zip(was.lines, now.lines, strict=False):
        if old != new:
            return "aside" if old[:2] != new[:2] else "on" if new > old else "back"
    return "still" if _essence(earlier.stage) == _essence(later.stage) else "aside"


def is_better(before: State, after: State) -> bool:
    """Whether what lies between the two is proven to have helped."""
    if after.has_undecided_tests and not before.has_undecided_tests:
        return False
    broken_before = {stage.name for stage in before.snapshot.gpu_stages if stage.broke}
    if any(stage.broke and stage.name not in broken_before for stage in after.snapshot.gpu_stages):
        return False
    went = way(before.snapshot.job, after.snapshot.job)
    if went in ("on", "back"):
        return went == "on"
    if before.command_fails:
        # While the command gets no further, only a repair of TensorFlow itself counts.
        is_mended = bool(before.broken_in_tensorflow & after.passed) or _gained_a_gpu(before, after)
        return is_mended or (went == "aside" and _reached_its_own_error(before, after))
    if _passes_more(before, after):
        return True
    return after.root_ids < before.root_ids and not after.snapshot.failure


def is_better_environment(best: State | None, after: State) -> bool:
    """An end that no other environment could improve on counts too, unless the command got less far."""
    if best is None or not after.outcome.is_of_use:
        return after.outcome.is_of_use
    is_settled = after.outcome.is_final and not best.outcome.is_final
    return is_better(best, after) or (is_settled and way(best.snapshot.job, after.snapshot.job) != "back")


def objection(finding: Finding, plan: Plan, before: State, after: State) -> str:
    """Why a step cannot stand, or nothing."""
    for stage in after.snapshot.all_stages:
        if stage.outcome != "passed" and stage.name in before.passed:
            return f"{stage.title} worked before, and now: {stage.headline}"
    old, new = before.snapshot.job, after.snapshot.job
    if old and new and new.is_undecided and not old.is_undecided:
        return f"the command then {how_it_went(new)}"
    if old and new and new.stage.broke and not old.stage.broke:
        return f"the command ran before, and now: {_headline(new.stage)}"
    still_there = any(other.id == finding.id and other.alarming for other in after.diagnosis.findings)
    if still_there and not (_passes_more(before, after) or _fails_otherwise(finding, before, after)):
        return "the problem is still there"
    return new_conflict(before, after) if plan.fix.safety == "safe" else ""


def new_conflict(before: State, after: State) -> str:
    known = {(conflict.declarer.name, conflict.name) for conflict in before.snapshot.packages.conflicts}
    for conflict in after.snapshot.packages.conflicts:
        if (conflict.declarer.name, conflict.name) not in known and before.snapshot.packages.provider(conflict.name):
            return f"it broke a requirement: {conflict}"
    return ""


def has_a_lead(state: State) -> bool:
    """Whether the command's failure says what to do next, as opposed to being one more error."""
    outcome = state.outcome
    is_known = outcome.blame is not None and not RULES[outcome.blame.rule].vague
    return is_known or outcome.verdict != "environment" or bool(outcome.failure and outcome.failure.missing)


def waits_for_user(before: State, after: State) -> bool:
    """Whether all that is newly in the way has a known cause, which only the user may remove."""
    roots = after.diagnosis.roots
    got_worse = after.diagnosis.exit_status > before.diagnosis.exit_status
    needs_user = [root for root in roots if root.fix and root.fix.safety != "safe" and not RULES[root.rule].vague]
    blocking = [
        root for root in roots if root.id not in before.root_ids or set(root.explains) & set(after.snapshot.failed)
    ]
    return not (got_worse or before.command_fails) and bool(needs_user) and all(one in needs_user for one in blocking)


def _passes_more(before: State, after: State) -> bool:
    # Releases of TensorFlow differ in which stages its self-test has.
    incidental = {stage.name for stage in after.snapshot.stages} if _is_sound(before) else set()
    return bool(after.passed - before.passed - incidental) and before.passed - incidental <= after.passed


def _is_sound(state: State) -> bool:
    return state.snapshot.passed(FIT) and all(stage.outcome == "passed" for stage in state.snapshot.stages)


def _gained_a_gpu(before: State, after: State) -> bool:
    return bool(after.snapshot.gpus_listed) and not before.snapshot.gpus_listed


def _reached_its_own_error(before: State, after: State) -> bool:
    old, new = before.snapshot.job, after.snapshot.job
    if not old or not new:
        return False
    return blame_of(before.snapshot, old.stage).points_to_packages and blame_of(after.snapshot, new.stage).is_final


def _fails_otherwise(finding: Finding, before: State, after: State) -> bool:
    """One finding can stand for several failures of the user's program in turn."""
    if COMMAND in finding.explains:
        return way(before.snapshot.job, after.snapshot.job) not in ("still", "unknown")
    was = {stage.name: _essence(stage) for stage in before.snapshot.code_stages if stage.name in finding.explains}
    return any(stage.name in was and _essence(stage) != was[stage.name] for stage in after.snapshot.code_stages)


def _headline(stage: Stage) -> str:
    failure = failure_of(stage)
    return failure.headline if failure else stage.headline


def _essence(stage: Stage) -> tuple[str, str]:
    """What stays the same from one run of a failure to the next: no path, number or address."""
    failure = failure_of(stage)
    return re.sub(r"\S*[/\\]\S*|0x\w+|\d+", "", _headline(stage)), failure.raiser if failure else ""
