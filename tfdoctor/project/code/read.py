"""Read the code at some paths into `Code`: what it imports and uses, in the order in which a run would."""

import contextlib
import gc
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from tfdoctor.errors import DoctorError
from tfdoctor.project.code import late_imports, usages
from tfdoctor.project.code.files import CODE_SUFFIXES, project_files
from tfdoctor.project.code.models import as_loaded_by, is_model, read_model
from tfdoctor.project.code.modules import Modules, Step, shown
from tfdoctor.project.code.program_parts import Extent, called_names, imported_files, scripts_in
from tfdoctor.snapshot.code import FRAMEWORKS, Code, SavedModel, Use
from tfdoctor.working_folder import working_folder

_MOST_FOUND_MODELS = 20


def read_code(paths: Sequence[str | os.PathLike[str]]) -> Code:
    """Each path is a script, a notebook, a saved model or a folder. Any other raises DoctorError."""
    reader = _Reader()
    for path in paths:
        reader.add(os.fspath(path))
    # Syntax trees are millions of objects without cycles. Collecting among them grows faster than the code does.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return replace(reader.finish(), paths=tuple(map(os.fspath, paths)))
    finally:
        if was_collecting:
            gc.enable()


class _Reader:
    def __init__(self) -> None:
        self._modules = Modules()
        self._named: list[str] = []
        self._folders: list[tuple[Path, list[Path]]] = []
        self._models: dict[str, SavedModel] = {}
        self._reached: dict[str, Extent] = {}
        # Each step, how much of its file is needed, and the script that led to it.
        self._steps: list[tuple[Step, Extent, str]] = []

    def add(self, given: str) -> None:
        path = Path(os.path.normpath(working_folder() / os.path.expanduser(given)))
        if given and not os.path.exists(path) and os.path.exists(f"{path}.index"):
            path = Path(f"{path}.index")
        if not given or not os.path.exists(path):
            raise DoctorError(f"{given or 'PATH'}: there is no such file or folder.")
        if not path.is_dir() and not path.is_file():
            raise DoctorError(f"{given} is not a file or a folder.")
        if is_model(path):
            self._add_model(path, optional=False)
            return
        self._modules.local.add_root(path)
        if path.is_dir():
            self._add_folder(given, path)
        elif path.suffix.lower() in (*CODE_SUFFIXES, ""):
            self._named.append(str(path))
        else:
            raise DoctorError(f"{given} is not a Python script, a notebook, a saved model or a folder.")

    def _add_folder(self, given: str, path: Path) -> None:
        if (path / "pyvenv.cfg").exists() and not any(path.glob("*.py")):
            raise DoctorError(f"{given} is an environment, not code. To examine it, give it as --python {given}.")
        files = project_files(path)
        if not files:
            raise DoctorError(f"{given} holds no Python script, notebook or saved model.")
        code = [file for file in files if file.suffix in CODE_SUFFIXES]
        self._modules.local.add_files(code)
        self._folders.append((path, code))
        for file in [file for file in files if file.suffix not in CODE_SUFFIXES][:_MOST_FOUND_MODELS]:
            # Many an .h5 file is data.
            with contextlib.suppress(DoctorError):
                self._add_model(file, optional=True)

    def _add_model(self, path: Path, optional: bool) -> None:
        model = read_model(path, shown(str(path)), optional)
        if not optional or (model.file not in self._models and (model.keras or model.tensorflow)):
            self._models[model.file] = model

    def finish(self) -> Code:
        for file in self._named:
            if error := self._modules.get(file).error:
                raise error
            self._run(file, Extent.ALL)
        essential = {file for file, need in self._reached.items() if need is Extent.ALL}
        for folder, files in self._folders:
            for path in files:
                self._modules.get(str(path))
            for file, need in scripts_in(folder, files, self._modules.read):
                self._run(file, need)
        uses = self._uses()
        read = self._modules.read
        unread = [
            replace(one, optional=file not in essential) for file, module in read.items() for one in module.unread
        ]
        return Code(
            named=tuple(map(shown, self._named)),
            folders=tuple(self._modules.local.roots),
            script_folders=tuple(dict.fromkeys(map(os.path.dirname, self._scripts_outside_packages()))),
            own=tuple(sorted(self._modules.local.own)),
            files_read=sum(not module.unread or bool(module.steps) for module in read.values()),
            uses=uses,
            models=tuple(as_loaded_by(uses, model) for model in self._models.values()),
            unread=tuple(unread),
        )

    def _scripts_outside_packages(self) -> list[str]:
        """A module of a package is run with -m, and its folder is then not searched."""
        return [file for file in self._named if not Path(file).with_name("__init__.py").exists()]

    def _run(self, script: str, need: Extent) -> None:
        """Follow a script's imports depth first, as Python does."""
        self._reached[script] = max(need, self._reached.get(script, need))
        stack: list[tuple[Iterator[Step], Extent]] = [(iter(self._modules.get(script).steps), need)]
        label = shown(script)
        while stack:
            steps, need = stack[-1]
            step = next(steps, None)
            if step is None:
                stack.pop()
                continue
            if step.script_only and len(stack) > 1:
                need = min(need, Extent.NAMES if step.kind in ("import", "file") else Extent.NOTHING)
            if step.kind != "file":
                self._steps.append((step, need, label))
                continue
            need = Extent.NOTHING if step.value else min(need, Extent.NAMES) if step.uncertain else need
            if need > self._reached.get(step.name, -1):
                self._reached[step.name] = need
                stack.append((iter(self._modules.get(step.name).steps), need))

    def _uses(self) -> tuple[Use, ...]:
        uses: dict[tuple[str, str], Use] = {}
        needed = {file: self._modules.read[file] for file, need in self._reached.items() if need}
        scripts = (needed.keys() - imported_files(needed)) | set(self._named)
        called = called_names(needed.values(), [needed[file] for file in scripts])
        uses_keras = any("keras" in step.name for step, _, _ in self._steps if step.kind in ("import", "name"))
        for step, need, script in self._steps:
            key = (step.kind, step.name)
            if (key in uses and not uses[key].optional) or self._is_supplied(step, uses_keras):
                continue
            is_package = step.kind in ("import", "name") and step.name.partition(".")[0] not in FRAMEWORKS
            # A variable counts only where the program itself sets it.
            is_package |= step.kind == "variable"
            optional = step.uncertain or step.owner not in called or need < (Extent.ALL if is_package else Extent.NAMES)
            if step.kind == "model":
                self._add_loaded_model(step, optional)
            elif step.kind != "file" and (key not in uses or not optional):
                uses.pop(key, None)
                uses[key] = Use(
                    kind=step.kind,
                    name=step.name,
                    place=step.place,
                    module=step.module,
                    value=step.value,
                    optional=optional,
                    script=script,
                )
        return tuple(uses.values())

    def _is_supplied(self, step: Step, uses_keras: bool) -> bool:
        """Whether the project itself defines what the step uses."""
        if step.kind == "usage" and step.name.startswith(f"{usages.MODEL}."):
            method = step.name.partition(".")[2].partition("(")[0]
            return not uses_keras or method in self._modules.functions
        if step.kind == "late" and step.value in late_imports.OF_THEANO:
            return step.value in self._modules.functions
        if step.kind not in ("name", "import") or not self._modules.patched:
            return False
        parts = step.name.split(".")
        return any(".".join(parts[:length]) in self._modules.patched for length in range(1, len(parts) + 1))

    def _add_loaded_model(self, step: Step, optional: bool) -> None:
        beside = os.path.dirname(step.place.file)
        for folder in ("", beside, os.path.dirname(beside)):
            path = Path(os.path.normpath(working_folder() / folder / step.name))
            with contextlib.suppress(DoctorError, OSError, ValueError):
                if path.is_file():
                    self._add_model(path, optional)
                    return
