"""The routes of a Flask or FastAPI server that lead to its model, and the fields that each reads from a request."""

import ast
import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tfdoctor.errors import DoctorError
from tfdoctor.project.code.files import is_side_file, project_files
from tfdoctor.project.code.source import SCRIPT_LIMIT, read_source
from tfdoctor.text import read_text

MOST_ROUTES, _MOST_FILES = 6, 200
# Where in a request a field goes.
Part = Literal["files", "form", "query", "json"]
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_HAS_ROUTES = re.compile(r"(?m)^\s*@\w+\.(?:route|post|get)\(")
_OF_A_MODEL = re.compile(r"(?i)predict|model|classif|infer|detect|recogni|respon[ds]e?\w*\(")
_FLASKS_PARTS: dict[str, Part] = {
    "files": "files", "form": "form", "values": "query", "args": "query", "json": "json", "get_json": "json",
}  # fmt: skip


class Route(Struct, frozen=True):
    method: Literal["GET", "POST"]
    address: str
    function: str
    fields: tuple[tuple[Part, str], ...]

    def __str__(self) -> str:
        return f"{self.method} {self.address}"

    def named(self, part: Part) -> list[str]:
        return [name for where, name in self.fields if where == part]


def routes_to_a_model(root: Path, running: Sequence[str]) -> list[Route]:
    """Those of the `running` scripts come first, since a project may hold several servers."""
    files = list(map(Path, running))
    with contextlib.suppress(DoctorError):
        files += [one for one in project_files(root) if one.suffix == ".py" and not is_side_file(one.relative_to(root))]
    found: dict[str, Route] = {}
    for file in list(dict.fromkeys(files))[:_MOST_FILES]:
        with contextlib.suppress(DoctorError):
            if _HAS_ROUTES.search(read_text(file, SCRIPT_LIMIT)):
                for route in _routes_in([one for block in read_source(file, file.name).blocks for one in block.body]):
                    found.setdefault(str(route), route)
    return list(found.values())[:MOST_ROUTES]


def _routes_in(statements: list[ast.stmt]) -> Iterator[Route]:
    nodes = [node for statement in statements for node in ast.walk(statement)]
    classes = {node.name: node for node in nodes if isinstance(node, ast.ClassDef)}
    prefixes = {
        ast.unparse(node.targets[0]): _text(word.value)
        for node in nodes
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call)
        for word in node.value.keywords
        if word.arg in ("url_prefix", "prefix")
    }
    for function in (node for node in nodes if isinstance(node, _Function)):
        for call in (one for one in function.decorator_list if isinstance(one, ast.Call) and one.args):
            owner, _, verb = ast.unparse(call.func).rpartition(".")
            address = prefixes.get(owner, "").rstrip("/") + _text(call.args[0])
            # An address with a variable in it names something that exists, which cannot be made up.
            if verb not in ("route", "post", "get") or not re.fullmatch(r"/[\w./-]*", address, re.ASCII):
                continue
            fields = tuple(dict.fromkeys((*_parameters(function, classes), *_read_from_the_request(function))))
            is_post = verb == "post" or any("POST" in ast.unparse(word).upper() for word in call.keywords)
            has_upload = any(part == "files" for part, _ in fields)
            if fields and (has_upload or any(map(_OF_A_MODEL.search, (address, *map(ast.unparse, function.body))))):
                yield Route("POST" if is_post else "GET", address, function.name, fields)


def _parameters(function: _Function, classes: dict[str, ast.ClassDef]) -> Iterator[tuple[Part, str]]:
    """FastAPI fills them in from the request."""
    names, defaults = function.args.args, function.args.defaults
    for parameter, default in zip(names, [*[None] * (len(names) - len(defaults)), *defaults], strict=True):
        declared = " ".join(ast.unparse(one) for one in (parameter.annotation, default) if one)
        if re.search(r"UploadFile|\bFile\(", declared):
            yield "files", parameter.arg
        elif re.search(r"\bForm\(", declared):
            yield "form", parameter.arg
        elif declared in classes:
            members = (one for one in classes[declared].body if isinstance(one, ast.AnnAssign) and not one.value)
            yield from (("json", ast.unparse(member.target)) for member in members)
        elif declared in ("str", "int", "float"):
            yield "query", parameter.arg


def _read_from_the_request(function: _Function) -> Iterator[tuple[Part, str]]:
    """As in `request.files["image"]`, or in `data.get("text")` after `data = request.get_json()`."""
    nodes = list(ast.walk(function))
    assigned = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
    for node in nodes:
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
            holder, key = node.value, node.slice
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.args:
            if node.func.attr not in ("get", "getlist"):
                continue
            holder, key = node.func.value, node.args[0]
        else:
            continue
        found = re.fullmatch(
            r"(?:flask\.)?request\.(\w+)(?:\([^()]*\))?", ast.unparse(assigned.get(ast.unparse(holder), holder))
        )
        if found and found[1] in _FLASKS_PARTS and re.fullmatch(r"[\w \[\].-]+", name := _text(key)):
            yield _FLASKS_PARTS[found[1]], name


def _text(node: ast.expr) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
