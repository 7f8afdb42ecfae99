"""Tell the project's own modules from installed ones, without importing either."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from tfdoctor.errors import DoctorError
from tfdoctor.knowledge import imports
from tfdoctor.project.code.files import project_files
from tfdoctor.project.root import project_root
from tfdoctor.snapshot.code import FRAMEWORKS, Code
from tfdoctor.snapshot.names import normalised
from tfdoctor.text import read_text
from tfdoctor.working_folder import working_folder

_BUILT_SUFFIXES = (".so", ".pyd", ".pyx", ".pyc")


def own_module(code: Code | None, name: str) -> str:
    """Where the project has a module or a folder of code by this name, at any depth. Empty if nowhere."""
    places = list(_places(code.folders).get(normalised(name), ())) if code else []
    if code and places and _may_be_published(name) and all(map(_is_plain_folder, places)):
        # An exercise on captchas may lie in captcha/, and take from the package of that name what the folder lacks.
        is_taken_from = any(use.name.startswith(f"{name}.") and not use.optional for use in code.imports)
        return own_copy(code, name) if is_taken_from else str(places[0])
    return next(map(str, places), "")


def _may_be_published(name: str) -> bool:
    from tfdoctor.knowledge.popular import is_well_known

    return not imports.is_generic(name) and is_well_known(normalised(name))


def _is_plain_folder(path: Path) -> bool:
    return path.is_dir() and not (path / "__init__.py").exists()


def own_copy(code: Code, module: str) -> str:
    """For a published name, such as datasets: where the project has one with all that the code takes from it."""
    taken = [use.name.split(".") for use in code.uses if use.package == module and "." in use.name and not use.optional]
    places = _places(code.folders).get(normalised(module), ()) if taken else ()
    return next((str(one) for one in places if all(LocalModules().supplies(str(one.parent), x) for x in taken)), "")


@cache
def _places(roots: tuple[str, ...]) -> dict[str, dict[Path, None]]:
    found: dict[str, dict[Path, None]] = {}
    for root in map(Path, roots or (project_root(working_folder()),)):
        with contextlib.suppress(DoctorError):
            for file in (file for file in project_files(root) if file.suffix == ".py"):
                for path in (file, *file.parents[: len(file.parts) - len(root.parts) - 1]):
                    found.setdefault(normalised(path.name.removesuffix(".py")), {})[path] = None
        for package in _packages_beside(root):
            found.setdefault(normalised(package.name), {})[package] = None
    return found


def _packages_beside(root: Path) -> list[Path]:
    """One repository may hold copies of several others, each with its own setup.py."""
    if os.path.lexists(root / ".git") or not os.path.lexists(root.parent / ".git"):
        return []
    return [file.parent for setup in root.parent.glob("*/setup.py") for file in setup.parent.glob("*/__init__.py")]


class LocalModules:
    def __init__(self) -> None:
        self._entries = cache(_entries)
        self._search_path = cache(self._folders_for)
        self.find = cache(self._find)
        # Where else in the project each module's name is found, for code that changes sys.path in unknown ways.
        self._elsewhere: dict[str, str] = {}
        self._added: dict[str, None] = {}
        self.roots: dict[str, None] = {}
        # The top-level names that have led to the project's own files.
        self.own: set[str] = set()

    def add_root(self, path: Path) -> None:
        self.roots[str(project_root(path if path.is_dir() else path.parent))] = None

    def add_to_path(self, folders: Iterable[str]) -> None:
        if new := [folder for folder in folders if folder not in self._added]:
            self._added |= dict.fromkeys(new)
            self.find.cache_clear()

    def add_files(self, files: Iterable[Path]) -> None:
        for file in files:
            folder, name = os.path.split(file)
            if name.endswith(".py"):
                self._elsewhere.setdefault(name[:-3], folder)
                self._elsewhere.setdefault(os.path.basename(folder), os.path.dirname(folder))

    def _find(self, folder: str, module: str) -> tuple[str, ...] | None:
        """The files that importing `module` from a file in `folder` runs. None if it is not the project's own."""
        parts = [part for part in module.split(".") if part]
        if level := len(module) - len(module.lstrip(".")):
            package = os.path.normpath(os.path.join(folder, *[os.pardir] * (level - 1)))
            return tuple(self._files(package, parts or ["__init__"]))
        near, far = self._search_path(folder)
        is_published = imports.is_known(parts[0])
        added = () if imports.is_standard(parts[0]) else self._added
        beside = [one for one in self._beside() if not is_published or self.supplies(one, parts)]
        anywhere = () if is_published else (*far, self._elsewhere.get(parts[0], folder))
        # In tools/, `tools.text` is its text.py, even if it has no __init__.py and a tools.py too.
        is_inside = parts[1:] and os.path.basename(folder) == parts[0] and self._has(folder, parts[1])
        candidates = (*([os.path.dirname(folder)] if is_inside else []), *near, *added, *beside, *anywhere)
        found = [tuple(self._files(one, parts)) for one in candidates if self._has(one, parts[0])]
        # A folder of outputs named `wandb` or `tensorflow` does not hide the package.
        files = next(filter(None, found), None)
        if files is None and found and not (is_published or (parts[1:] and _may_be_published(parts[0]))):
            files = ()
        self.own.update(parts[:1] if files else ())
        return files

    def _beside(self) -> list[str]:
        return [os.path.join(root, name) for root in self.roots for name in ("src", "lib")]

    def supplies(self, folder: str, parts: list[str]) -> bool:
        """Whether a folder has what the code takes from a module that is also a published one's name."""
        if parts[0] in FRAMEWORKS or imports.is_standard(parts[0]) or "__init__.py" in self._entries(folder):
            return False
        files = list(self._files(folder, parts))
        if not files or len(files) == len(parts):
            return bool(files)
        with contextlib.suppress(DoctorError):
            text = read_text(Path(files[-1])) if os.path.isfile(files[-1]) else ""
            # Its own `from datasets import load_dataset` is no sign that it has that name.
            text = re.sub(rf"(?m)^\s*from {parts[0]} import .*", "", text)
            return parts[-1] == "*" or bool(re.search(rf"\b{re.escape(parts[len(files)])}\b", text))
        return False

    def _folders_for(self, folder: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Where Python looks first, and where it looks if the code is started or installed in some other usual way."""
        path = Path(folder)
        top = next((one for one in (path, *path.parents) if "__init__.py" not in self._entries(str(one))), path)
        roots = [root for root in self.roots if path.is_relative_to(root)]
        above = [str(one) for one in (path, *path.parents) if any(one.is_relative_to(root) for root in roots)]
        return (str(top), *roots), (*above, *map(os.path.dirname, roots))

    def _has(self, folder: str, name: str) -> bool:
        entries = self._entries(folder)
        is_folder = name in entries and os.path.isdir(os.path.join(folder, name))
        return is_folder or f"{name}.py" in entries or f"{name}.built" in entries

    def _files(self, folder: str, parts: list[str]) -> Iterator[str]:
        for part in parts:
            entries, inner = self._entries(folder), os.path.join(folder, part)
            if part in entries and "__init__.py" in self._entries(inner):
                yield os.path.join(inner, "__init__.py")
            elif f"{part}.py" in entries:
                yield f"{inner}.py"
                return
            elif part not in entries:
                return
            folder = inner


def _entries(folder: str) -> frozenset[str]:
    """A compiled module, whatever its tags, is listed as NAME.built."""
    try:
        names = os.listdir(folder)
    except OSError:
        return frozenset()
    return frozenset(f"{name.partition('.')[0]}.built" if name.endswith(_BUILT_SUFFIXES) else name for name in names)
