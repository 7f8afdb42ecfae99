"""Whether an unpacked release of a package has a module, a name, a class's member or a function's argument."""

import ast
import contextlib
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfdoctor.collect.child import Child
from tfdoctor.collect.experiments import CPU_ONLY
from tfdoctor.finding import Sought
from tfdoctor.repair.proofs.script_lines import never_binds

_LONGEST_IMPORT = 60.0
_MOST_BASES = 20
_MAKES_NAMES = re.compile(rb"import \*|(?m:^def __getattr__)|sys\.modules|__dict__")
# Whether it has the name; or the absent modules with which it would.
Answer = bool | list[str]
Definition = ast.ClassDef | ast.FunctionDef


def answers(folder: Path, wanted: Sequence[Sought], python: str | None) -> dict[Sought, Answer]:
    """Without a Python to import it with, none of its code runs."""
    names = [str(sought) for sought in wanted if sought.kind == "name" and not _module_files(folder, str(sought))]
    imported: dict[str, Answer] = {}
    if names and python:
        request = {"folder": str(folder), "names": names}
        with Child(python, "lookup", request, variables=CPU_ONLY, timeout=_LONGEST_IMPORT) as child:
            child.wait()
            imported = child.results().get("lookup") or {}
    # Where it may not run, or does not import beside the packages that are installed now, only its text can tell.
    return {one: has(folder, one) if imported.get(str(one)) is None else imported[str(one)] for one in wanted}


def has(folder: Path, sought: Sought) -> bool:
    """By its files alone."""
    if sought.kind in ("member", "argument"):
        return _is_defined(folder, sought)
    if _module_files(folder, str(sought)):
        return True
    if sought.kind == "module":
        return False
    if not (files := _module_files(folder, sought.owner)):
        # Its owner is no module, but may be a class or an object in one.
        outer, _, name = sought.owner.rpartition(".")
        return (
            bool(outer)
            and has(folder, Sought(sought.distribution, "name", outer, name))
            and mentions(folder, str(sought))
        )
    word = re.compile(rb"\b%b\b" % re.escape(sought.name).encode())
    sources = [
        path.read_bytes()
        for file in files
        for path in (file.glob("*.*") if file.is_dir() else [file])
        if path.is_file()
    ]
    is_gathered = any(b"import *" in source for source in sources) and mentions(folder, str(sought))
    return is_gathered or (any(map(word.search, sources)) and not _is_only_a_word_in(files, sources, sought.name))


def _is_only_a_word_in(files: list[Path], sources: list[bytes], name: str) -> bool:
    """A module of one file may have it in a comment, or as a function's variable."""
    is_plain = [file.suffix for file in files] == [".py"] and not _MAKES_NAMES.search(b"".join(sources))
    return is_plain and never_binds(str(files[0]), name)


def mentions(folder: Path, dotted: str) -> bool:
    """Whether a dotted name is a module of the release, or a word in the files of its top-level package."""
    if _module_files(folder, dotted):
        return True
    word = re.compile(rb"\b%b\b" % re.escape(dotted.rpartition(".")[2]).encode())
    tops = _module_files(folder, dotted.partition(".")[0])
    files = (path for top in tops for path in (top.rglob("*") if top.is_dir() else [top]))
    return any(path.suffix in (".py", ".pyi", ".so", ".pyd") and word.search(path.read_bytes()) for path in files)


def _module_files(folder: Path, module: str) -> list[Path]:
    *packages, name = module.split(".")
    parent = folder.joinpath(*packages)
    found = [path for path in parent.glob(f"{name}.*") if path.suffix in (".py", ".so", ".pyd")]
    # The listing has the exact letter case.
    return [*(path for path in parent.glob("*") if path.name == name and path.is_dir()), *found]


def _is_defined(folder: Path, sought: Sought) -> bool:
    owner, _, method = sought.owner.partition(".")
    sources = [path.read_bytes() for path in folder.rglob("*.py") if "tests" not in path.relative_to(folder).parts]
    nodes = [node for definition in _with_bases(sources, owner) for node in ast.walk(definition)]
    if sought.kind == "member":
        return any(sought.name == _name_set_by(node) for node in nodes)
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef) and node.name == (method or owner)]
    return any(sought.name in {arg.arg for arg in (*one.args.args, *one.args.kwonlyargs)} for one in functions)


def _name_set_by(node: ast.AST) -> str:
    if isinstance(node, ast.FunctionDef):
        return node.name
    if isinstance(node, ast.Attribute | ast.Name) and isinstance(node.ctx, ast.Store):
        return node.attr if isinstance(node, ast.Attribute) else node.id
    return ""


def _with_bases(sources: list[bytes], name: str) -> Iterator[Definition]:
    names = [name]
    for wanted in names:
        for definition in _definitions(sources, wanted):
            yield definition
            written = map(ast.unparse, getattr(definition, "bases", ()))
            bases = [text.partition("[")[0].rpartition(".")[2] for text in written]
            names += [base for base in bases if base not in names and len(names) < _MOST_BASES]


def _definitions(sources: list[bytes], name: str) -> Iterator[Definition]:
    headings = (b"class %b" % name.encode(), b"def %b(" % name.encode())
    for source in (source for source in sources if any(heading in source for heading in headings)):
        nodes: list[ast.AST] = []
        with contextlib.suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            nodes = list(ast.walk(ast.parse(source)))
        yield from (node for node in nodes if isinstance(node, Definition) and node.name == name)
