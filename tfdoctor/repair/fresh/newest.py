"""`--newest`: the newest TensorFlow, Python and packages on which the proof still passes, whatever the project pins."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

from msgspec.structs import replace

from tfdoctor.finding import Area, Diagnosis
from tfdoctor.installers.tools import Refused
from tfdoctor.knowledge import api_names, name_changes
from tfdoctor.project.guesses import listed_for
from tfdoctor.repair.concessions import unpinned
from tfdoctor.repair.fix import Fixer
from tfdoctor.repair.fresh import eras
from tfdoctor.repair.fresh.builder import Builder
from tfdoctor.repair.fresh.by_era import ByEra
from tfdoctor.repair.fresh.choose import Choice, NoChoice
from tfdoctor.repair.fresh.claim import Claim
from tfdoctor.repair.fresh.obstacles import newly_ignored, obstacles
from tfdoctor.repair.fresh.options import Option, ranked_options
from tfdoctor.repair.fresh.packages import PackageSets
from tfdoctor.repair.fresh.project import Project
from tfdoctor.repair.proofs.outcome import reach_of
from tfdoctor.repair.proofs.runs import Runs
from tfdoctor.repair.search.lessons import missed_in
from tfdoctor.repair.search.loop import Trail
from tfdoctor.repair.search.state import State
from tfdoctor.rules.code.releases import LEGACY
from tfdoctor.rules.code.wording import spelled
from tfdoctor.snapshot.code import Code
from tfdoctor.snapshot.names import as_version, series
from tfdoctor.snapshot.needs import Needs
from tfdoctor.snapshot.snapshot import Snapshot

MOST_BUILDS = 5
_MOST_LISTED = 20


class _Unpinned(Project):
    """The project's packages and sources, without its versions, its Python and its date."""

    def __init__(self, snapshot: Snapshot, code: Code) -> None:
        super().__init__(snapshot, code)
        self.date, self.named_pythons = None, {}
        self.pythons = [line for line in self.pythons if line.file in {one.file for one in code.models}]

    def wants(self, python: str) -> Needs:
        needs = super().wants(python)
        listed = (listed_for(use.name, needs) for use in self.code.imports if not use.optional)
        stale = set(name_changes.CAME_WITH_TENSORFLOW) - {need.name for need in listed if need}
        packages = {name: unpinned(need) for name, need in needs.packages.items() if name not in stale}
        return replace(needs, packages=packages, limits={})


class _Undated(PackageSets):
    def time_of(self, option: Option, python: str = "3.6") -> date | None:
        return None


class Newest(ByEra):
    """It tries the newest first, and then halves the gap between what passes and what does not."""

    def __init__(self, fixer: Fixer, project: Project) -> None:
        wants = project.wants(project.likely_python)
        self._pinned = next(iter(ranked_options(project, wants)), None) if wants.version_of("tensorflow") else None
        loose = _Unpinned(project.snapshot, project.code)
        super().__init__(Builder(replace(fixer, ignores_pins=True), loose, _Undated))
        # tf-keras would only postpone the move to Keras 3.
        self._every = sorted((one for one in self._options if not one.legacy), key=lambda one: as_version(one.version))
        least = min(map(self._objections, self._every))
        fitting = [one for one in reversed(self._every) if self._objections(one) == least]
        floor = as_version(series(self._pinned.version) if self._pinned else "0")
        self._options = [one for one in fitting if as_version(one.version) >= floor] or fitting
        self._failures: dict[str, str] = {}
        self._place = 0

    def _objections(self, option: Option) -> tuple[int, int]:
        """Only what the program itself meets. Whether its saved models load is for the proof to show."""
        ignored = [use for use in newly_ignored(self._project.code, option, self._pinned) if not use.optional]
        return option.rank.names_lacked + len(ignored), option.rank.against_addons

    def _next_choice(self) -> Choice | None:
        return next(filter(None, map(self._choice_of, self._options)), None)

    def preview(self) -> Diagnosis:
        downloads = Area("To build", "skipped", self._downloads())
        diagnosis = self._with_obstacles(super().preview(), self._options[0])
        return replace(diagnosis, areas=(*diagnosis.areas, downloads))

    def build(self, claim: Claim, runs: Runs | None) -> State:
        self._fixer.tell(self._downloads())
        state, best = super().build(claim, runs), self._builder.best
        reached = best.choice.option if best and state.outcome.verdict == "passed" else None
        diagnosis = self._with_obstacles(state.diagnosis, reached)
        if reached and LEGACY in state.snapshot.hook.variables:
            text = f"the proof failed with it, and passes with tf-keras and {LEGACY}=1, which give Keras 2"
            diagnosis = replace(diagnosis, areas=(*diagnosis.areas, Area("For Keras 3", "skipped", text)))
        return replace(state, diagnosis=diagnosis)

    def _downloads(self) -> str:
        newest, oldest = self._options[0].version, self._options[-1].version
        if newest == oldest:
            return f"TensorFlow {newest} may be downloaded, at 200 to 700 MB"
        most = min(MOST_BUILDS, len(self._options))
        return f"Up to {most} releases of TensorFlow from {oldest} to {newest} may be downloaded, at 200 to 700 MB each"

    def propose(self, trail: Trail[Choice]) -> Choice | None:
        while self._options and self._builds < MOST_BUILDS and not trail.on_trial:
            self._place = self._next_place(has_passed=bool(trail.kept))
            if choice := self._choice_of(self._options[self._place]):
                self._builds += 1
                return choice
            del self._options[self._place]
        return None

    def _next_place(self, has_passed: bool) -> int:
        """Among the releases that are left, newest first."""
        if not self._builds:
            return 0
        if not has_passed and self._builds == MOST_BUILDS - 1:
            return len(self._options) - 1
        return place_to_try([option.era for option in self._options], MOST_BUILDS - self._builds)

    def learn(self, trail: Trail[Choice], proposal: Choice, after: State) -> None:
        if after.outcome.verdict == "passed":
            self._options = self._options[: self._place]
            return
        self._failures[series(proposal.option.version)] = _with_its_place(after)
        if _ends_the_search(trail, after):
            self._options = []
        else:
            self._options = self._without_the_same_lack(self._options[self._place + 1 :], proposal.option, after)

    def _without_the_same_lack(self, options: list[Option], failed: Option, state: State) -> list[Option]:
        """The run may have missed a name that no reader of code sees, and that the table knows."""
        sought = next((one for one, _ in missed_in(state.snapshot) if one.kind in ("name", "module")), None)
        name = name_changes.public_name(str(sought or ""))
        if not name.startswith(("tensorflow.", "keras.")) or api_names.has(name, eras.setup_of(failed)) is not False:
            return options
        lacking = [one for one in options if api_names.has(name, eras.setup_of(one)) is False]
        self._failures |= {series(one.version): f"it lacks {spelled(name)}, which the run needs" for one in lacking}
        return [one for one in options if one not in lacking]

    def learn_refusal(self, trail: Trail[Choice], proposal: Choice, refusal: Refused) -> None:
        del self._options[self._place]

    def keeps(self, trail: Trail[Choice]) -> bool:
        return trail.now.outcome.verdict == "passed" or _ends_the_search(trail, trail.now)

    def _choice_of(self, option: Option) -> Choice | None:
        try:
            return self._builder.chooser.choose([option])
        except NoChoice as failure:
            self._failures[series(option.version)] = (
                f"it could not be installed: {failure or 'no Python for it was found'}"
            )
            return None

    def _with_obstacles(self, diagnosis: Diagnosis, reached: Option | None) -> Diagnosis:
        # The project's date plays no part here.
        dated = ("Versions", "Date")
        diagnosis = replace(diagnosis, areas=tuple(area for area in diagnosis.areas if area.name not in dated))
        if reached is None:
            return diagnosis
        later = [one for one in self._every if as_version(series(one.version)) > as_version(series(reached.version))]
        listed, aside, areas = [], [], list(diagnosis.areas)
        if later:
            listed = list(obstacles(self._project, later[0], self._pinned, optional=False)) or self._seen(later)
            aside = list(obstacles(self._project, later[0], self._pinned, optional=True))
            texts = [*listed, *(f"{text} (the proof may not reach this)" for text in aside)]
            more = len(texts) - _MOST_LISTED
            texts = [*texts[:_MOST_LISTED], *[f"and {more} more, which --format json lists"] * (more > 0)]
            areas += [Area(f"For {series(later[0].version)}", "skipped", text) for text in texts]
        data = {"next_tensorflow": later[0].version if later else None, "obstacles": listed, "in_other_code": aside}
        return replace(diagnosis, areas=tuple(areas), data={**diagnosis.data, "newest": data})

    def _seen(self, later: list[Option]) -> list[str]:
        """The failure of the next release, or else of the nearest one that was tried."""
        own, *others = (series(one.version) for one in later)
        if own in self._failures:
            return [self._failures[own]]
        nearest = [f"with {one}, {self._failures[one]}" for one in others if one in self._failures][:1]
        return [f"it was not tried, since {MOST_BUILDS} builds are the limit", *nearest]


def _with_its_place(state: State) -> str:
    """The failure, after the innermost line of the user's own that led to it."""
    job = state.snapshot.job
    places = [f"{Path(file).name}:{line}: " for file, _, line in (reach_of(job).lines[-1:] if job else ())]
    return "".join([*places, str(state.outcome)])


def _ends_the_search(trail: Trail[Choice], state: State) -> bool:
    """An older release does not help with a missing file, or with a package that only the user can vouch for."""
    return not trail.kept and (state.outcome.is_final or state.outcome.verdict == "needs user")


def place_to_try(of_eras: Sequence[object], builds: int) -> int:
    """Among releases of these eras, newest first, with so many builds left.

    Programs mostly break where an era ends. So the last release of an era is taken in place of the middle one, if the
    other builds can then still settle both sides. Where there are too many releases, the oldest stay unsettled.
    """
    count, settled = len(of_eras), 2 ** (builds - 1) - 1
    middle = min(count // 2, settled)
    places = range(max(count - 1 - settled, 1), min(settled, count - 1) + 1)
    ends = [place for place in places if of_eras[place] != of_eras[place - 1]]
    return min(ends, key=lambda place: abs(place - middle), default=middle)
