"""The target that is a new environment: each step builds one, and fixes it in place as far as that goes."""

import os
import sys
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tfdoctor.collect.distributions import read_distributions
from tfdoctor.collect.interpreter import read_interpreter
from tfdoctor.collect.state import placed_cuda, read_hook
from tfdoctor.errors import DoctorError
from tfdoctor.finding import Area, Diagnosis, Finding, Hook
from tfdoctor.installers.pins import pin_of
from tfdoctor.installers.pythons import Pythons
from tfdoctor.installers.tools import Refused, Tools
from tfdoctor.repair.execute import write_hook
from tfdoctor.repair.fix import Fixer
from tfdoctor.repair.fresh import drawing, explained, gpu, old_code
from tfdoctor.repair.fresh.choose import Choice, Chooser
from tfdoctor.repair.fresh.claim import Claim
from tfdoctor.repair.fresh.lock_file import write_lock
from tfdoctor.repair.fresh.packages import PackageSets
from tfdoctor.repair.fresh.project import Project
from tfdoctor.repair.proofs.runs import Runs
from tfdoctor.repair.search.loop import Strategy, Target, search
from tfdoctor.repair.search.state import State
from tfdoctor.rules.code.releases import LEGACY
from tfdoctor.snapshot.names import TENSORFLOWS, leading_name


class Built(Struct, frozen=True):
    choice: Choice
    python: str
    state: State


class Builder(Target[Choice]):
    _claim: Claim
    _runs: Runs | None

    def __init__(self, fixer: Fixer, project: Project, package_sets: type[PackageSets] = PackageSets) -> None:
        self.fixer, self.project = fixer, project
        self._tools = Tools(project.snapshot, fixer.tell)
        self.pythons = Pythons(project.snapshot, self._tools, fixer.tell)
        self._package_sets = package_sets(project, self._tools, self.pythons)
        self.chooser = Chooser(project, self._package_sets, self.pythons)
        # What was tried, and how far it got.
        self.tried: list[tuple[str, str]] = []
        # The one that is in the folder now. The best is parked while another is there.
        self._present: Built | None = None
        self.best: Built | None = None
        self._best_has_edits = False

    def preview(self, choice: Choice | None) -> Diagnosis:
        if choice is None:
            raise self._nothing_works()
        return self._described(Diagnosis(), choice, choice.solution.versions)

    def build(self, strategy: Strategy[Choice], claim: Claim, runs: Runs | None) -> State:
        """Leaves the best environment in the folder."""
        self._claim, self._runs, self._tools.may_run_packages = claim, runs, True
        search(State(self.project.snapshot, Diagnosis()), strategy, self)
        if (best := self.best) is None:
            raise self._nothing_works()
        if self._present is not best:
            claim.unpark()
            # Parking took back a fix that had edited the user's files.
            best = self._proven(best.choice, best.python) if self._best_has_edits else best
        return self._recorded(best, claim.prefix)

    def realise(self, proposal: Choice, before: State) -> State:
        if self._present:
            self.fixer.tell(f"{explained.title(self._present.choice)}: {self._present.state.outcome}")
            self._best_has_edits, self._present = self._claim.has_edited_files, None
            self._claim.park()
        try:
            self._present = built = self._built(proposal)
        except Refused as refusal:
            self.tried.append((explained.title(proposal), f"it could not be installed: {refusal}"))
            raise
        self.tried.append((explained.title(built.choice), str(built.state.outcome)))
        return built.state

    def keep(self) -> None:
        self.best = self._present

    def go_back(self, reason: str) -> None:
        self.fixer.tell(": ".join(self.tried[-1]))
        self._present = None
        self._claim.clear()

    def _built(self, choice: Choice) -> Built:
        claim = self._claim
        choice, python = self._installed(choice, claim)
        site = Path(read_interpreter(python)[0].scheme["purelib"])
        variables = old_code.keras_variables(self.project.code, choice.solution.versions, claim.prefix)
        variables |= {LEGACY: "1"} if choice.option.legacy else {}
        variables |= old_code.matplotlib_variables(choice.solution.versions, sys.platform)
        variables |= old_code.placement_variables(self.project.code, self.project.snapshot)
        hook = Hook(variables=variables, path=drawing.supply_graphviz(self.project.code, site, self._tools))
        if hook != Hook():
            write_hook(site, Hook(), hook)
        if folder := self.project.package_folder:
            # What `pip install -e .` would do, without running the project's setup.py or writing beside it.
            (site / "project-folder.pth").write_text(_path_line(folder))
        gpu.equip(self.project.snapshot, python, self.fixer.tell)
        return self._proven(choice, python)

    def _proven(self, choice: Choice, python: str) -> Built:
        fixer = replace(self.fixer, python=python, named=True, tensorflow=choice.tensorflow, disposable=True)
        return Built(choice, python, fixer.attempt(self._runs))

    def _installed(self, choice: Choice, claim: Claim) -> tuple[Choice, str]:
        """Whether a source package builds is known only now. If one does not, the choice is made again without it."""
        while True:
            python = self.pythons.create(choice.python, claim.prefix)
            versions = choice.solution.versions
            self.fixer.tell(f"Installing {len(versions)} packages for {explained.title(choice)}")
            pins = [pin_of(name, version) for name, version in versions.items()]
            try:
                self._tools.uv_pip("install", "--no-deps", *choice.solution.flags, *pins, python=python)
            except Refused as refusal:
                if not self._tools.learn_from(refusal):
                    raise
                self.fixer.tell("A package could not be built from its source, so its wheels are looked for")
                claim.clear()
                choice = self.chooser.choose([choice.option])
            else:
                self.pythons.add_pip(python)
                return choice, python

    def _recorded(self, built: Built, prefix: Path) -> State:
        interpreter = built.state.snapshot.interpreter
        urls = {name: version for name, version in built.choice.solution.versions.items() if version.startswith("@")}
        versions = {
            dist.name: urls.get(dist.name, dist.version)
            for dist in read_distributions(interpreter)[0]
            if Path(dist.location).is_relative_to(prefix.resolve()) and dist.name != "pip"
        }
        variables = dict(read_hook(interpreter).variables)
        if folder := self.project.package_folder:
            variables["PYTHONPATH"] = str(folder)
        lock = write_lock(prefix, interpreter.version, versions, variables, self._tools.index, placed_cuda(interpreter))
        diagnosis = self._described(built.state.diagnosis, built.choice, versions)
        diagnosis = replace(
            diagnosis,
            areas=(*diagnosis.areas, Area("Lock file", "ok", str(lock))),
            data={**diagnosis.data, "environment": {**diagnosis.data["environment"], "lock_file": str(lock)}},
        )
        if len(self.tried) > 1 and any(map(_wants_another_tensorflow, diagnosis.roots)):
            # The search has done that already.
            diagnosis = replace(diagnosis, next_command="")
        return replace(built.state, diagnosis=diagnosis)

    def _described(self, diagnosis: Diagnosis, choice: Choice, versions: dict[str, str]) -> Diagnosis:
        diagnosis = explained.with_choice(diagnosis, self.project, choice, self.pythons, versions)
        others = [Area("Tried", "skipped", f"{what}: {result}") for what, result in dict.fromkeys(self.tried)]
        tried = [{"what": what, "result": result} for what, result in self.tried]
        is_only_try = [what for what, _ in self.tried] == [explained.title(choice)]
        return replace(
            diagnosis,
            areas=(*diagnosis.areas, *(() if is_only_try else others)),
            data={**diagnosis.data, "environment": {**diagnosis.data["environment"], "tried": tried}},
        )

    def _nothing_works(self) -> DoctorError:
        listed = "".join(f"\n  {what}: {result}" for what, result in self.tried)
        return DoctorError(f"No environment was found in which this project works, so none was left. Tried:{listed}")


def _wants_another_tensorflow(root: Finding) -> bool:
    required = root.fix.change.require if root.fix and root.fix.change else ()
    return any(leading_name(text) in TENSORFLOWS for text in required)


def _path_line(folder: Path) -> str:
    """Python reads a .pth file in the locale's encoding, and does not start if that fails."""
    plain = str(folder)
    decoded = f"getattr(os, 'fsdecode', str)({os.fsencode(plain)!r})"
    return f"{plain}\n" if plain.isascii() else f"import os, sys; sys.path.append({decoded})\n"
