"""Everything that is known of the project, and of the machine that it is to run on."""

import ctypes.util
import re
import sys
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from tfdoctor.installers.python_2 import PYTHON_2
from tfdoctor.knowledge import dating, imports
from tfdoctor.knowledge.popular import is_well_known
from tfdoctor.project.code.local import own_copy
from tfdoctor.project.code.pickles import scikit_learn_of
from tfdoctor.project.declared import filled, left_out
from tfdoctor.project.dependencies import descriptions, needs_in, project_declarations
from tfdoctor.project.formats.readme import pins_of
from tfdoctor.project.guesses import listed_for
from tfdoctor.project.history import last_commit
from tfdoctor.project.locations import file_name
from tfdoctor.project.mentions import pythons_named, tensorflows_named, tensorflows_printed
from tfdoctor.repair.proofs.programs import is_notebook
from tfdoctor.rules.gpu.fit import wants_gpu
from tfdoctor.snapshot.code import FRAMEWORKS, Code, SavedModel, Use
from tfdoctor.snapshot.environment import Need
from tfdoctor.snapshot.names import as_version, satisfies, series
from tfdoctor.snapshot.needs import Needs, key_of, settled
from tfdoctor.snapshot.snapshot import Snapshot
from tfdoctor.text import read_text
from tfdoctor.working_folder import working_folder

_PYTHONS_3 = [f"3.{minor}" for minor in range(13, 5, -1)]
_HEADLESS = {name: f"{name}-headless" for name in ("opencv-python", "opencv-contrib-python")}
_NAMES_A_PACKAGE = re.compile(r"(?m)^\[(project|tool\.poetry|metadata)\]")
_OPTIONAL = "it is optional, and the code does not import it"
_NO_GPU = "this machine has no NVIDIA card; --require-gpu keeps it"


class Project:
    def __init__(self, snapshot: Snapshot, code: Code) -> None:
        self.snapshot, self.code = snapshot, code
        self.declarations = project_declarations(code)
        self._folders = list(dict.fromkeys((*map(Path, code.folders), working_folder())))
        self.date = next(filter(None, map(last_commit, self._folders)), None)
        lines = (line for found in self.declarations if found.kind == "main" for line in found.pythons)
        self.pythons = [*lines, *(_python_of(model) for model in code.models if model.pythons and not model.optional)]
        files = (need for found in self.declarations if found.kind == "main" for need in found.needs)
        self.pythons += filter(None, map(_python_of_wheel, files))
        here = working_folder()
        printed = list(tensorflows_printed([here / name for name in code.named if is_notebook(name)], here))
        described = descriptions(code)
        self.mentions = printed or list(tensorflows_named(described, here))
        self.named_pythons = pythons_named(described, here)
        self._wants: dict[str, Needs] = {}
        self._supplied: dict[str, Need] = {}
        self.is_python_2 = False

    def turn_to_python_2(self, line: Need | None) -> None:
        """`line` says why, unless the project's files do."""
        self.is_python_2 = True
        self.pythons += [line] if line else []

    @property
    def declares_python_2(self) -> bool:
        """A notebook's kernel does not count: it is often only the one that its author had."""
        lines = (line for line in self.pythons if not line.file.endswith(".ipynb"))
        return any(
            _allows_series(line, PYTHON_2) and not any(_allows_series(line, one) for one in _PYTHONS_3)
            for line in lines
        )

    @property
    def problems(self) -> list[str]:
        return list(dict.fromkeys(problem for found in self.declarations for problem in found.problems))

    @cached_property
    def limits_of_pickles(self) -> list[str]:
        """scikit-learn does not promise that another series can use what it has pickled."""
        stamp = scikit_learn_of(self.code)
        return [f"scikit-learn=={stamp}.*"] if stamp else []

    @cached_property
    def pins_of_readme(self) -> dict[str, str]:
        return {name: pin for found in self.declarations for name, pin in pins_of(found).items()}

    @cached_property
    def package_folder(self) -> Path | None:
        """Where the project's own package is, if its authors install it or have their editor put it on the path."""
        for folder in self._folders:
            manifests = (path for path in (folder / "pyproject.toml", folder / "setup.cfg") if path.is_file())
            if (folder / "setup.py").is_file() or any(_NAMES_A_PACKAGE.search(read_text(path)) for path in manifests):
                return (
                    folder / "src"
                    if (folder / "src").is_dir() and not (folder / "src/__init__.py").exists()
                    else folder
                )
        beside = list(map(Path, self.code.script_folders))
        unfound = [name for name in self.code.own if beside and not any(_holds(folder, name) for folder in beside)]
        return next((top for top in self._folders if any(_holds(top, name) for name in unfound)), None)

    @property
    def likely_python(self) -> str:
        """For reading markers before the Python is chosen."""
        if self.is_python_2:
            return PYTHON_2
        own = {self.snapshot.interpreter.series} - {PYTHON_2}
        return min((*own, *_PYTHONS_3), key=lambda one: len(self.objections_to(one)))

    def objections_to(self, python: str) -> list[Need]:
        """The lines that ask for another Python. A patch release that one names stands for its series."""
        return [line for line in self.pythons if not _allows_series(line, python)]

    def markers(self, python: str) -> dict[str, str]:
        return {**self.snapshot.interpreter.markers, "python_version": python, "python_full_version": f"{python}.99"}

    def wants(self, python: str) -> Needs:
        """What the files ask for, and what the code imports besides."""
        if python not in self._wants:
            needs = self._without_stale_keras(list(needs_in(self.declarations, self.markers(python))))
            self._add_imported(needs, python)
            self._wants[python] = self._suited_to_machine(needs)
        return self._wants[python]

    def unknown_imports(self, python: str) -> list[Use]:
        """The first import of each module for which neither the project's files nor the table name a package."""
        needs, found = self.wants(python), dict[str, Use]()
        for use in self.code.imports:
            is_known = imports.distributions(use.name, python) or imports.is_known(use.package)
            is_known = is_known or imports.is_python_2(use.name) or use.package in FRAMEWORKS
            if not use.optional and not is_known and not listed_for(use.name, needs):
                found.setdefault(use.package, use)
        return list(found.values())

    def supply(self, use: Use, requirement: str, why_not: str = "") -> None:
        """Note which package gives an unknown import, or why none is taken."""
        blank = _line_of(use)
        self._supplied[use.package] = filled(blank, requirement) if requirement else left_out(blank, why_not)
        self._wants.clear()

    def _without_stale_keras(self, lines: list[Need]) -> Needs:
        """A lock that was made long after the code may hold a Keras that the code cannot use."""
        needs = settled(lines)
        keras = needs.version_of("keras")
        if not (keras and keras.is_locked and keras.is_on_index):
            return needs
        # A name of TensorFlow's own may be in code that never runs, so only the proof may overrule a lock for that.
        lacks = ((setup.keras, dating.lacking(self.code, setup)) for setup in dating.setups(standalone=True))
        lacked = [(one, [use for use in uses if use.package == "keras" and not use.optional]) for one, uses in lacks]
        of_lock = [uses for version, uses in lacked if version == series(keras.named_version)]
        if not of_lock or not all(of_lock) or all(uses for _, uses in lacked):
            return needs
        stale = [one for one in lines if one.is_locked and one.is_on_index and key_of(one.name) in FRAMEWORKS]
        needs, use = settled(line for line in lines if line not in stale), min(of_lock, key=len)[0]
        needs.treated += [
            left_out(line, f"{use.place} uses {use.name}, which the locked releases lack") for line in stale
        ]
        return needs

    def _add_imported(self, needs: Needs, python: str) -> None:
        imported = [need] if (need := needs.get("tensorflow")) else []
        for use in self.code.imports:
            names = imports.distributions(use.name, python)
            if use.optional or use.package == "tensorflow" or (imports.is_standard(use.package) and not names):
                continue
            if need := listed_for(use.name, needs, python):
                imported.append(need)
            elif names:
                blank = _line_of(use)
                hint = needs.hints.get(names[0])
                if path := own_copy(self.code, use.package):
                    self._supplied.setdefault(use.package, left_out(blank, f"it is the project's own, at {path}"))
                else:
                    imported.append(filled(blank, hint.requirement if hint else names[0]))
        imported += [needs.get(need.name) or need for need in self._supplied.values() if need.requirement]
        for need in imported:
            if (name := key_of(need.name)) not in needs.packages:
                needs.packages[name] = need
                needs.limits.pop(name, None)
                needs.treated += [need] if needs.optional.pop(name, None) and need.note else []
        followed = {found.file for found in self.declarations if found.kind != "other"}
        unused = (need for need in needs.optional.values() if need.file in followed)
        needs.treated = [need for need in needs.treated if need.role != "hint" or need.name not in needs.packages]
        needs.treated += [left_out(need, need.note or need.lacks or _OPTIONAL) for need in unused]
        needs.treated += [left_out(need, need.lacks) for need in needs.limits.values() if need.lacks]
        needs.treated += [need for need in self._supplied.values() if not need.requirement]

    def _suited_to_machine(self, needs: Needs) -> Needs:
        for name, need in list(needs.packages.items()):
            if name.startswith("nvidia-") and "-cu" in name and not wants_gpu(self.snapshot):
                needs.limits[name] = needs.packages.pop(name)
                needs.treated.append(left_out(need, _NO_GPU))
            elif name in _HEADLESS and need.is_on_index and self._lacks_graphics:
                requirement = _HEADLESS[name] + str(need.specifier)
                headless = filled(needs.packages.pop(name), requirement, "this machine has no libGL")
                needs.packages.setdefault(headless.name, replace(headless, hashes=()))
                needs.treated.append(headless)
        return needs

    @cached_property
    def _lacks_graphics(self) -> bool:
        return sys.platform == "linux" and not ctypes.util.find_library("GL")


class TensorFlowAlone(Project):
    """With no code and no command, the folder's files say nothing but which TensorFlow is wanted."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot, Code())
        self.declarations, self.date, self.pythons, self.package_folder = [], None, [], None
        self.named_pythons = {}


def _line_of(use: Use) -> Need:
    """A command, a pickle or a call of Keras's may need a package that no line imports."""
    place = use.place
    written = f"import {use.package}" if place.line or place.cell else f"it needs {use.package}"
    written = f"{use.value}(), which needs {use.package}" if use.value else written
    return Need("", "", place.file, place.line, written, cell=place.cell, cell_line=place.cell_line)


def _holds(folder: Path, module: str) -> bool:
    return (folder / f"{module}.py").is_file() or any((folder / module).glob("*.py"))


def _python_of(model: SavedModel) -> Need:
    first, *_, last = sorted((*model.pythons, model.pythons[0]), key=as_version)
    written = f"{model.any_python}, for the code of its Lambda layers"
    return Need("python", f"python>={first},<={last}.99", model.file, 0, written)


def _python_of_wheel(need: Need) -> Need | None:
    """A private wheel that was compiled for one Python can be had for no other."""
    tag = re.search(r"-cp3(\d+)-cp3\w+-[^-]+\.whl$", file_name(need.source))
    if not tag or need.role != "required" or ";" in need.requirement or is_well_known(need.name):
        return None
    return Need("python", f"python==3.{tag[1]}.*", need.file, need.line, f"Python 3.{tag[1]}, for {need.name}'s wheel")


def _allows_series(line: Need, python: str) -> bool:
    return any(satisfies(f"{python}.{patch}", line.specifier) for patch in range(30))
