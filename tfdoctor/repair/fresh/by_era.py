"""The strategy for a new environment: the best-ranked TensorFlow, and where the program fails there, another era."""

from copy import copy
from itertools import groupby

from tfdoctor.errors import DoctorError
from tfdoctor.finding import Diagnosis
from tfdoctor.installers.python_2 import PYTHON_2
from tfdoctor.installers.pythons import NOWHERE
from tfdoctor.installers.tools import Refused
from tfdoctor.project.guesses import listed_for
from tfdoctor.repair.fresh import eras, old_code
from tfdoctor.repair.fresh.builder import Builder
from tfdoctor.repair.fresh.choose import Choice, NoChoice
from tfdoctor.repair.fresh.claim import Claim
from tfdoctor.repair.fresh.options import ranked_options
from tfdoctor.repair.proofs.runs import Runs
from tfdoctor.repair.search.comparison import is_better_environment
from tfdoctor.repair.search.loop import Strategy, Trail
from tfdoctor.repair.search.state import State
from tfdoctor.snapshot.environment import Need
from tfdoctor.snapshot.names import series

MOST_BUILDS = 3
# Groups of equally good releases that may fail to resolve before the search ends.
_MOST_DEAD_ENDS = 3


class ByEra(Strategy[Choice]):
    def __init__(self, builder: Builder) -> None:
        fixer, project = builder.fixer, builder.project
        self._builder, self._fixer, self._project, self._builds = builder, fixer, project, 0
        if not fixer.tensorflow:
            old_code.refuse_before_any_wheel(project.code)
        self._options, self._dead_ends = ranked_options(project, project.wants(project.likely_python)), 0
        line = old_code.python_2_line(project.code)
        if line and not project.objections_to(PYTHON_2) and (why := self._turn_to_python_2(line)):
            raise DoctorError(f"{line.place} needs {line.written}, and {why}. Convert the code to Python 3 with 2to3.")
        if project.declares_python_2 and not project.is_python_2:
            self._turn_to_python_2(None)
        if not project.is_python_2 and (line := old_code.line_frozen_on_python_2(project)):
            self._turn_to_python_2(line)
        if not self._options:
            raise DoctorError(f"No release of TensorFlow is known that meets --tensorflow {fixer.tensorflow}.")

    def preview(self) -> Diagnosis:
        return self._builder.preview(self._next_choice())

    def build(self, claim: Claim, runs: Runs | None) -> State:
        return self._builder.build(self, claim, runs)

    def propose(self, trail: Trail[Choice]) -> Choice | None:
        # An environment replaces the one before, and so cannot build on it.
        if trail.on_trial or self._builds == MOST_BUILDS:
            return None
        self._builds += 1
        return self._next_choice()

    def learn(self, trail: Trail[Choice], proposal: Choice, after: State) -> None:
        best = trail.best if trail.kept else None
        is_better = is_better_environment(best, after)
        # If Python 2 has not helped after an error of the program's own, nothing will.
        if self._builds == MOST_BUILDS or (best and best.outcome.is_final and not is_better):
            self._options = []
        elif self._turns_to_python_2_after(after):
            return
        elif (after.outcome.is_final and is_better) or self._lacks_a_source(proposal, after):
            self._options = []
        else:
            named = [series(line.named_version) for line in self._project.mentions]
            self._options = eras.after_failure(self._options, proposal.option, after, self._fixer.lessons, named)

    def learn_refusal(self, trail: Trail[Choice], proposal: Choice, refusal: Refused) -> None:
        self._options = eras.after_failure(self._options, proposal.option, None, self._fixer.lessons)

    def keeps(self, trail: Trail[Choice]) -> bool:
        return is_better_environment(trail.best if trail.kept else None, trail.now)

    def _lacks_a_source(self, choice: Choice, failed: State) -> bool:
        """Whether the program stops at a package whose own address gave nothing, which no other TensorFlow changes."""
        missing = failed.outcome.failure.missing if failed.outcome.failure else None
        if not (missing and missing.whole_package and failed.outcome.trains):
            return False
        line = listed_for(missing.name, self._project.wants(choice.python))
        return line is not None and not line.is_on_index and line.name not in choice.wants.packages

    def _next_choice(self) -> Choice | None:
        while self._options and self._dead_ends < _MOST_DEAD_ENDS:
            equals = list(next(groupby(self._options, key=lambda option: option.rank))[1])
            try:
                return self._builder.chooser.choose(equals)
            except NoChoice as failure:
                reason = str(failure) or f"It needs Python {' or '.join(equals[0].pythons)}. {NOWHERE}"
                self._builder.tried.append((f"TensorFlow {equals[0].version}", f"it could not be installed: {reason}"))
                # A release that lacks what the code uses is no way out of a missing Python or an index's gap.
                lacked = equals[0].rank.names_lacked
                self._options = [one for one in self._options[len(equals) :] if one.rank.names_lacked <= lacked]
                self._dead_ends += 1
        return None

    def _turn_to_python_2(self, line: Need | None) -> str:
        """Returns why that cannot be done, or nothing."""
        trial = copy(self._project)
        trial.is_python_2 = True
        if not (options := ranked_options(trial, trial.wants(PYTHON_2))):
            which = f"--tensorflow {self._fixer.tensorflow}" if self._fixer.tensorflow else "TensorFlow"
            return f"{which} has no wheel for that Python on this platform"
        if not self._builder.pythons.sources(PYTHON_2):
            return "this machine has none, and no conda or micromamba to get one"
        self._project.turn_to_python_2(line)
        self._options, self._dead_ends = options, 0
        return ""

    def _turns_to_python_2_after(self, failed: State) -> bool:
        project = self._project
        if project.is_python_2 or project.objections_to(PYTHON_2):
            return False
        line = old_code.python_2_line_after(failed, project.date)
        return line is not None and not self._turn_to_python_2(line)
