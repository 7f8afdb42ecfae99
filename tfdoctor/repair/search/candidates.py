"""Which plan to try next for a finding, and the list of what became of each."""

import copy
from collections.abc import Iterator
from enum import Enum, auto
from typing import Literal

from msgspec import Struct

from tfdoctor.finding import Finding, Fix
from tfdoctor.installers.tools import Refused, Tools
from tfdoctor.repair.moved import Moved
from tfdoctor.repair.plan import Plan, make_plan
from tfdoctor.repair.search.lessons import Lessons
from tfdoctor.repair.search.seeking import Seeker
from tfdoctor.snapshot.names import leading_name
from tfdoctor.snapshot.snapshot import Snapshot

Fate = Literal["kept", "rolled back", "not possible", "needs --unsafe"]


class Allowed(Enum):
    SAFE = auto()
    # Also a safe fix whose versions turn out to break a requirement, or to go back a major version.
    ANY_VERSION = auto()
    UNSAFE = auto()


class Attempt(Struct):
    finding: str
    fix: Fix
    outcome: Fate
    reason: str = ""
    moved: tuple[Moved, ...] = ()


class Candidates:
    """Hands out each fix of a finding once, in order. One that proves riskier than it looked waits until the end."""

    def __init__(self, tools: Tools, allowed: Allowed, attempts: list[Attempt], lessons: Lessons) -> None:
        self._tools, self._allowed, self._attempts = tools, allowed, attempts
        self._lessons, self._seeker = lessons, Seeker(tools, lessons)
        self._offered_fixes: set[object] = set()
        # Plans that only gave another error. Once the others have had their turn, the search goes on from these.
        self.postponed: list[tuple[Finding, Plan]] = []
        self._tried_plans: set[object] = set()
        # For each finding, the first such fix: as its rule gave it, and as planned.
        self._waiting: dict[str, tuple[Fix, Plan]] = {}

    def next_plan(self, snapshot: Snapshot, finding: Finding) -> Plan | None:
        while fix := next(self._untried(finding), None):
            if fix.safety == "unsafe" and self._allowed is not Allowed.UNSAFE:
                # The rule ranks this above the rest, so the user decides before anything else is tried.
                if self._allowed is Allowed.ANY_VERSION and (plan := self._waiting_plan(snapshot, finding)):
                    return plan
                waiting = self._waiting.pop(finding.id, None)
                self._note(Attempt(finding.id, waiting[1].fix if waiting else fix, "needs --unsafe"))
                return None
            waiting = self._waiting.get(finding.id)
            if waiting and waiting[1].moves_pin and fix.change and fix.change.reinstall:
                # Where the pinned version is at fault, installing the same versions again is no milder cure.
                break
            self._offered_fixes.add(self._key(finding, fix))
            if plan := self._plan(snapshot, finding, fix):
                if plan.fix.safety == fix.safety:
                    return plan
                self._waiting.setdefault(finding.id, (fix, plan))
        return self._waiting_plan(snapshot, finding)

    def branch(self) -> "Candidates":
        """For the state after a step. What is tried there may be tried again once that step is rolled back."""
        other = copy.copy(self)
        other._offered_fixes, other._tried_plans = set(self._offered_fixes), set(self._tried_plans)
        other._waiting, other.postponed = dict(self._waiting), []
        return other

    def mark_tried(self, plan: Plan) -> None:
        self._tried_plans.add(plan.key)

    def has_more(self, finding: Finding) -> bool:
        return any(fix.safety == "safe" or self._allowed is Allowed.UNSAFE for fix in self._untried(finding))

    def could_not_install(self, plan: Plan, refusal: Refused) -> None:
        """A dependency that does not build is next taken as a wheel. Otherwise another series is sought."""
        named = {*map(leading_name, plan.change.require), *plan.change.renew}
        if refusal.read.name not in named and self._tools.learn_from(refusal):
            return
        for move in plan.moves:
            if move.new and move.new == self._seeker.found.get(move.name):
                self._lessons.could_not_install(move.name, move.new)

    def _untried(self, finding: Finding) -> Iterator[Fix]:
        return (fix for fix in finding.fixes if fix.change and self._key(finding, fix) not in self._offered_fixes)

    def _key(self, finding: Finding, fix: Fix) -> object:
        sought = fix.change and fix.change.seek
        failed = sought and len(self._lessons.uninstallable.get(sought.distribution, ()))
        return finding.id, repr(fix.change), failed, len(self._tools.unbuildable)

    def _waiting_plan(self, snapshot: Snapshot, finding: Finding) -> Plan | None:
        if finding.id not in self._waiting:
            return None
        fix, as_planned = self._waiting.pop(finding.id)
        if self._allowed is not Allowed.SAFE:
            # The environment may have changed since it was planned.
            return self._plan(snapshot, finding, fix)
        self._note(Attempt(finding.id, as_planned.fix, "needs --unsafe"))
        return None

    def _plan(self, snapshot: Snapshot, finding: Finding, fix: Fix) -> Plan | None:
        try:
            plan = make_plan(snapshot, fix, self._tools, self._seeker.requirements)
        except Refused as refusal:
            advice = ", so it needs --new-env" * bool(refusal.read.pythons)
            self._note(Attempt(finding.id, fix, "not possible", f"{refusal}{advice}"))
            if (sought := fix.change and fix.change.seek) and (found := self._seeker.found.get(sought.distribution)):
                self._lessons.could_not_install(sought.distribution, found)
            return None
        if plan.key in self._tried_plans:
            return None
        is_a_guess = bool(snapshot.code or snapshot.command) and snapshot.failure is None
        if is_a_guess and (reason := self._seeker.objection(snapshot, plan.moves)):
            self._note(Attempt(finding.id, fix, "not possible", reason))
            return None
        return plan

    def _note(self, attempt: Attempt) -> None:
        if attempt not in self._attempts:
            self._attempts.append(attempt)
