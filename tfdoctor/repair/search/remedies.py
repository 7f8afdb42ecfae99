"""The strategy within one environment: the top cause's fixes, the smallest first."""

from msgspec import Struct
from msgspec.structs import replace

from tfdoctor.finding import Diagnosis, Finding
from tfdoctor.installers.tools import Refused, Tools
from tfdoctor.repair.moved import Moved
from tfdoctor.repair.plan import Plan
from tfdoctor.repair.search.candidates import Allowed, Attempt, Candidates
from tfdoctor.repair.search.comparison import has_a_lead, is_better, objection, waits_for_user
from tfdoctor.repair.search.lessons import Lessons
from tfdoctor.repair.search.loop import Strategy, Trail
from tfdoctor.repair.search.other_eras import other_eras
from tfdoctor.repair.search.state import State
from tfdoctor.rules import RULES
from tfdoctor.rules.rule import Family
from tfdoctor.snapshot.job import Job
from tfdoctor.snapshot.stage import COMMAND

# Counted from the last step that was proven to help; and in all.
MOST_ATTEMPTS, MOST_ATTEMPTS_IN_ALL = 12, 40
# With the user's command, each changed version may give another error without getting any further.
_MOST_UNPROVEN_MOVES = 3
_MOST_HANGS = 2


class UndoneByCommand(Refused):
    """The command itself puts the packages back, so no further step could last."""


class Remedy(Struct):
    finding: Finding
    plan: Plan
    attempt: Attempt
    # Other plans for this finding have not had their turn.
    others_wait: bool
    # What may be tried after it.
    following: Candidates | None = None


class Remedies(Strategy[Remedy]):
    def __init__(self, start: State, tools: Tools, allowed: Allowed, lessons: Lessons) -> None:
        self.attempts = list[Attempt]()
        self._lessons, self._first = lessons, Candidates(tools, allowed, self.attempts, lessons)
        self._made, self._made_when_kept, self._is_unsafe = 0, 0, allowed is Allowed.UNSAFE
        # The runs that proved nothing, each after a step that was rolled back for that reason.
        self.undecided: list[Job] = []
        self.is_undone_by_command = False
        lessons.learn(start.snapshot)

    def preview(self, state: State) -> tuple[Diagnosis, list[Attempt]]:
        """The diagnosis with each root cause's fix made exact, and those fixes as steps."""
        diagnosis, findings, planned = state.diagnosis, [], []
        for finding in diagnosis.findings:
            plan = self._first.next_plan(state.snapshot, finding) if finding in diagnosis.roots else None
            if plan:
                moves = (Moved(one.name, one.old.version if one.old else None, one.new) for one in plan.moves)
                planned.append(Attempt(finding.id, plan.fix, "kept", moved=tuple(moves)))
            findings.append(replace(finding, fixes=(plan.fix,)) if plan else finding)
        return replace(diagnosis, findings=tuple(findings)), planned

    def propose(self, trail: Trail[Remedy]) -> Remedy | None:
        if self._is_in_vain(trail) or (chosen := self._choose(trail)) is None:
            return None
        finding, plan, others_wait = chosen
        self._made += 1
        self._candidates(trail).mark_tried(plan)
        self.attempts.append(attempt := Attempt(finding.id, plan.fix, "kept"))
        return Remedy(finding, plan, attempt, others_wait)

    def learn(self, trail: Trail[Remedy], proposal: Remedy, after: State) -> None:
        before, job = trail.now, after.snapshot.job
        if reason := objection(proposal.finding, proposal.plan, before, after):
            self.undecided += [job] if job and job.is_undecided else []
            raise Refused(reason)
        if proposal.others_wait and before.command_fails and not is_better(before, after) and not has_a_lead(after):
            self._candidates(trail).postponed.append((proposal.finding, proposal.plan))
            raise Refused("it only gave another error, so the other fixes are tried first")
        self._lessons.learn(after.snapshot)
        proposal.following = self._candidates(trail).branch()

    def learn_refusal(self, trail: Trail[Remedy], proposal: Remedy, refusal: Refused) -> None:
        self.is_undone_by_command |= isinstance(refusal, UndoneByCommand)
        if not proposal.attempt.moved:
            self._candidates(trail).could_not_install(proposal.plan, refusal)

    def keeps(self, trail: Trail[Remedy]) -> bool:
        if has_helped := is_better(trail.best, trail.now):
            self._made_when_kept = self._made
        return has_helped

    def may_end_at(self, trail: Trail[Remedy]) -> bool:
        return waits_for_user(trail.best, trail.now)

    def _candidates(self, trail: Trail[Remedy]) -> Candidates:
        steps = trail.on_trial or trail.kept
        return (steps[-1][0].following if steps else None) or self._first

    def _is_in_vain(self, trail: Trail[Remedy]) -> bool:
        job = trail.now.snapshot.job
        replacing = sum(any(moved.old for moved in step.attempt.moved) for step, _ in trail.on_trial)
        return (
            self._made >= min(self._made_when_kept + MOST_ATTEMPTS, MOST_ATTEMPTS_IN_ALL)
            # Other versions may cure a hang, but each try costs the whole time limit.
            or len(self.undecided) >= _MOST_HANGS
            or any(run.seen != "waiting" for run in self.undecided)
            or self.is_undone_by_command
            or (job is not None and (not job.is_of_the_target or replacing >= _MOST_UNPROVEN_MOVES))
        )

    def _choose(self, trail: Trail[Remedy]) -> tuple[Finding, Plan, bool] | None:
        state, candidates = trail.now, self._candidates(trail)
        roots = (root for root in state.diagnosis.roots if is_worth_a_step(root, state, trail.best))
        for root in sorted(roots, key=lambda root: _can_wait(root, state)):
            while plan := candidates.next_plan(state.snapshot, root):
                if not _only_leads_back(plan, trail.best):
                    return root, plan, candidates.has_more(root)
        if candidates.postponed:
            return (*candidates.postponed.pop(0), False)
        # It is a guess, and so is never advised: only --apply --unsafe tries it.
        if self._is_unsafe and state.outcome.blame and not trail.on_trial:
            root = replace(state.outcome.blame, fixes=tuple(other_eras(state)))
            if plan := candidates.next_plan(state.snapshot, root):
                return root, plan, candidates.has_more(root)
        return None


def is_worth_a_step(root: Finding, state: State, best: State) -> bool:
    job = state.snapshot.job
    is_beside_the_proof = job and job.passed and root.severity == "warning" and not root.places
    if is_beside_the_proof or (_can_wait(root, state) and _cannot_help_the_command(root, state)):
        return RULES[root.rule].family is Family.GPU
    # Fixing something unrelated must not pass for the proof of a step that did nothing for the command.
    is_on_trial = state is not best and best.command_fails
    return not is_on_trial or root.id not in best.root_ids or COMMAND in root.explains


def _can_wait(root: Finding, state: State) -> bool:
    """While the command fails, what stops it comes first."""
    return state.command_fails and not {COMMAND, *state.broken_in_tensorflow} & set(root.explains)


def _cannot_help_the_command(root: Finding, state: State) -> bool:
    """Its error is the program's own, or it lacks a whole package that this finding is not about."""
    missing = state.outcome.failure and state.outcome.failure.missing
    if missing and missing.whole_package:
        return not any(missing.package in stage for stage in root.explains)
    return state.outcome.verdict == "program"


def _only_leads_back(plan: Plan, best: State) -> bool:
    """To the versions from before the steps that are on trial, which are known to fail."""
    before = {name: dist.version for name, dist in best.snapshot.packages.live.items()}
    reverses = (move.old and move.old.version != move.new == before.get(move.name) for move in plan.moves)
    return bool(plan.moves) and all(reverses)
