"""Choose TensorFlow, Python and the rest together, giving up as few of the project's pins as will do."""

from datetime import date

from msgspec import Struct
from msgspec.structs import replace

from tfdoctor.errors import DoctorError
from tfdoctor.installers.pythons import Pythons
from tfdoctor.installers.tools import Refused
from tfdoctor.repair.concessions import Concessions, Refusals, conceding, loosening
from tfdoctor.repair.fresh.gpu import tensorflow_requirement
from tfdoctor.repair.fresh.options import Option
from tfdoctor.repair.fresh.packages import PackageSet, PackageSets, wheels_from
from tfdoctor.repair.fresh.project import Project
from tfdoctor.repair.solve import is_absence
from tfdoctor.snapshot.environment import Need
from tfdoctor.snapshot.names import leading_name
from tfdoctor.snapshot.needs import Needs

MOST_PACKAGES, MOST_ABSENT = 2_000, 40


class Choice(Struct, frozen=True):
    option: Option
    python: str
    # TensorFlow's requirement, exact.
    tensorflow: str
    solution: PackageSet
    wants: Needs


class NoChoice(Refused):
    """None of these releases can be installed here."""


class Chooser:
    def __init__(self, project: Project, package_sets: PackageSets, pythons: Pythons) -> None:
        self._project, self._package_sets, self._pythons = project, package_sets, pythons
        # Lines that no choice can follow.
        self._absent: dict[str, Need] = {}
        self._told: set[str] = set()

    def choose(self, options: list[Option]) -> Choice:
        """`options` are equally good but for their dates, and the first is preferred."""
        self._package_sets.find_imports()
        if (count := len(self._project.wants(self._project.likely_python).packages)) > MOST_PACKAGES:
            raise DoctorError(f"The project's files ask for {count:,} packages, and the limit is {MOST_PACKAGES:,}.")

        def attempt(concessions: Concessions, refusals: Refusals, found: Choice | None) -> Choice | None:
            return self._search([found.option] if found else options, concessions, refusals)

        if isinstance(result := loosening(attempt, self._absent, self._note), Choice):
            return result
        raise NoChoice(str(result[0][1]) if result else "")

    def _note(self, name: str, need: Need, refusal: Refused) -> None:
        result = "may have to be taken in another version" if need.requirement else "is left out"
        if (news := f"{need.written} ({need.place}) {result}") not in self._told:
            self._told.add(news)
            self._package_sets.tell(f"{news}: {need.note}")
        if need.requirement or not is_absence(refusal):
            return
        self._absent[name] = need
        if len(self._absent) > MOST_ABSENT:
            raise DoctorError(
                f"More than {MOST_ABSENT} of the project's packages cannot be installed, such as "
                f"{', '.join(list(self._absent)[:3])}. Check that {need.file} is a list of packages, and that the "
                "index which has them is named."
            )

    def pythons_for(self, option: Option) -> list[str]:
        """The one that the project names, then those on the machine, the nearest to the project's time first."""
        day = self._package_sets.time_of(option) or date.today()

        def rank(python: str) -> tuple[int, bool, bool, bool, bool, int]:
            age = (day - wheels_from(python)).days
            is_missing = python not in self._pythons.installed
            objections, is_unnamed = self._project.objections_to(python), python not in self._project.named_pythons
            # Few tools still support 3.6, and a Python in its first half year lacks many wheels.
            return len(objections), is_missing, is_unnamed, python == "3.6", age < 180, abs(age)

        return sorted(filter(self._pythons.sources, option.pythons), key=rank)

    def _search(self, options: list[Option], concessions: Concessions, refusals: Refusals) -> Choice | None:
        hopeless: set[str] = set()
        for option in options:
            best: tuple[int, Choice] | None = None
            for python in (python for python in self.pythons_for(option) if python not in hopeless):
                try:
                    choice = self._resolved(option, python, concessions)
                except Refused as refusal:
                    lines = conceding(self._project.wants(python).followed, concessions)
                    lines.pop("tensorflow", None)
                    refusals.append((lines, refusal))
                    if is_absence(refusal) and not best:
                        del refusals[:-1]
                        return None
                    named = (*refusal.read.involved, refusal.read.name)
                    if not any(name.startswith(("tensorflow", "tf-keras")) for name in named):
                        hopeless.add(python)
                    continue
                pins = [
                    line.requirement for line in choice.wants.packages.values() if line.is_exact and line.is_on_index
                ]
                pins = [pin for pin in pins if not pin.lower().startswith(("tensorflow", "tf"))]
                drawbacks = self._package_sets.source_packages(python, pins) if pins else 0
                drawbacks += not choice.solution.suits_code
                best = (drawbacks, choice) if best is None or drawbacks < best[0] else best
                if not drawbacks or (self._project.pythons and not self._project.objections_to(python)):
                    break
            if best:
                return best[1]
        return None

    def _resolved(self, option: Option, python: str, concessions: Concessions) -> Choice:
        whole = self._project.wants(python)
        wants = replace(
            whole,
            packages=conceding(whole.packages, concessions),
            limits=conceding(whole.limits, concessions),
            treated=[*whole.treated, *concessions.values()],
        )
        tensorflow = tensorflow_requirement(self._project, wants, option)
        try:
            return Choice(
                option, python, tensorflow, self._package_sets.solve(option, python, tensorflow, wants), wants
            )
        except Refused as refusal:
            is_absent = (refusal.read.reason, refusal.read.name) == ("no-release", leading_name(tensorflow))
            if not is_absent or (earlier := self._package_sets.as_listed(option, python, tensorflow)) is None:
                raise
        return self._resolved(earlier, python, concessions)
