"""The project's files, each read once, and what each one mentions."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from tfdoctor.errors import DoctorError
from tfdoctor.finding import Place
from tfdoctor.knowledge import imports
from tfdoctor.project.code import guards, late_imports, python_2
from tfdoctor.project.code.expressions import Aliases, Mention
from tfdoctor.project.code.files import MOST_FILES
from tfdoctor.project.code.local import LocalModules
from tfdoctor.project.code.scanner import Scanner
from tfdoctor.project.code.search_path import added_folders
from tfdoctor.project.code.source import Source, read_source
from tfdoctor.snapshot.code import FRAMEWORKS, Unread
from tfdoctor.snapshot.names import normalised
from tfdoctor.working_folder import working_folder

# Aliases are followed through this many imports in a row, which keeps the stack shallow.
_DEEPEST = 12


class Step(NamedTuple):
    """A mention, without the syntax tree behind it. A `file` step is an import of one of the project's files."""

    kind: Literal["import", "name", "usage", "variable", "late", "model", "file"]
    name: str
    place: Place
    module: str
    value: str
    # A run of the file may not get to it; or gets to it only if the file is the script.
    uncertain: bool
    script_only: bool
    # The function or class that must be used for it to matter.
    owner: str


@dataclass
class Module:
    steps: list[Step] = field(default_factory=list)
    aliases: Aliases = field(default_factory=dict)
    # The words that each of its functions and classes refers to.
    words: dict[str, set[str]] = field(default_factory=dict)
    unread: list[Unread] = field(default_factory=list)
    # Why it could not be read at all.
    error: DoctorError | None = None


def shown(path: str) -> str:
    """Relative where it is below the working folder, as editors and GitHub want it."""
    return path.removeprefix(os.path.join(working_folder(), ""))


class Modules:
    def __init__(self) -> None:
        self.local = LocalModules()
        self.read: dict[str, Module] = {}
        self.patched: set[str] = set()
        self.functions: set[str] = set()
        self._depth = 0

    def get(self, path: str) -> Module:
        if path not in self.read:
            if len(self.read) >= MOST_FILES:
                raise DoctorError(f"The code has more than {MOST_FILES:,} files, which is the limit.")
            module = self.read[path] = Module()
            try:
                source = read_source(Path(path), shown(path))
            except DoctorError as error:
                module.error = error
                module.unread = [Unread(Place(shown(path)), str(error).removeprefix(f"{path} ").rstrip("."))]
            else:
                self._scan(path, source, module)
        return self.read[path]

    def _scan(self, path: str, source: Source, module: Module) -> None:
        folder = os.path.dirname(path)
        scanner = Scanner(lambda name: self._aliases(folder, name))
        module.unread = source.unread
        if source.moves_path:
            self.local.add_to_path(added_folders(source, path))
        self._depth += 1
        try:
            scanner.scan(source.blocks)
        except RecursionError:
            module.unread.append(Unread(Place(shown(path)), "it is nested too deeply to read"))
        finally:
            self._depth -= 1
        module.aliases = scanner.aliases
        self.patched |= scanner.mentions.patched
        self.functions |= scanner.functions
        module.words = scanner.mentions.words
        module.steps = self._steps(folder, source, scanner.mentions.found)

    def _aliases(self, folder: str, name: str) -> Aliases | None:
        files = self.local.find(folder, name)
        if files is None:
            return None
        return self.get(files[-1]).aliases if files and self._depth < _DEEPEST else {}

    def _steps(self, folder: str, source: Source, mentions: list[Mention]) -> list[Step]:
        called: set[str] = set()
        old_builtins = {mention.name for mention in mentions if mention.name.startswith(python_2.BUILTIN_MODULE)}
        text = "\n".join(block.text for block in source.blocks) if old_builtins else ""
        own = {name for name in old_builtins if python_2.binds(text, name.rpartition(".")[2])}
        if old_builtins or any(mention.kind == "import" and mention.context.in_function for mention in mentions):
            called = guards.always_called([statement for block in source.blocks for statement in block.body])
        steps: list[Step] = []
        seen = set()
        for kind, name, line, context, module, value in mentions:
            if (key := (kind, name, context[2:])) in seen or (kind == "name" and name in own):
                continue
            seen.add(key)
            place, owner = context.block.place(line), context.owner if context.in_function else ""
            files = self.local.find(folder, name) if kind == "import" else None
            if files is None and context.guarded and kind not in ("variable", "model"):
                continue
            is_like_import = kind == "import" or name in old_builtins
            if files is None and (not is_like_import or name.partition(".")[0] in FRAMEWORKS):
                uncertain = (context.conditional and kind == "import") or (context.guarded and kind == "model")
                steps.append(Step(kind, name, place, module, value, uncertain, context.under_main_test, owner))
                continue
            # People put an import in a function or under an `if` so that the rest works without it.
            uncertain = context.conditional or (context.in_function and owner not in called)
            script_only = context.under_main_test or context.in_function
            if files is None:
                # This whole file may be imported late too.
                if not value and (package := name.partition(".")[0]) in late_imports.EVERYDAY:
                    steps.append(Step("late", package, place, package, "", False, context.under_main_test, owner))
                uncertain = uncertain or _may_appear(name, source)
                steps.append(Step(kind, name, place, module, value, uncertain, script_only, ""))
            else:
                how = "guarded" if context.guarded else ""
                steps += [Step("file", file, place, "", how, uncertain, script_only, "") for file in files]
        return steps


def _may_appear(name: str, source: Source) -> bool:
    """Whether the file, or the service that it was written for, supplies a module as it runs."""
    package = name.partition(".")[0]
    provided = {normalised(word) for word in source.provides}
    if normalised(package) in provided or not provided.isdisjoint(imports.distributions(name)):
        return True
    return imports.is_hosted(name) or (source.moves_path and not imports.is_known(package))
