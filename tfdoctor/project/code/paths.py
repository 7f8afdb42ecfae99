"""The path that an expression spells, as far as the file's own text tells."""

import ast
from collections.abc import Mapping

# What each variable was last set to. An attribute is listed with a dot before its name. None is a value not known.
Assigned = Mapping[str, ast.expr | None]

# Each gives the path that its parts spell, be they one or several.
_OF_PATHS = ("join", "joinpath", "Path", "str", "abspath", "normpath", "realpath", "fspath", "resolve", "absolute")
_DEEPEST = 8


def key_of(node: ast.expr) -> str:
    return node.id if isinstance(node, ast.Name) else f".{node.attr}" if isinstance(node, ast.Attribute) else ""


def parameters_of(arguments: ast.arguments) -> dict[str, ast.expr | None]:
    """Each with its default."""
    placed = [*arguments.posonlyargs, *arguments.args]
    defaults = [*[None] * (len(placed) - len(arguments.defaults)), *arguments.defaults, *arguments.kw_defaults]
    return {one.arg: default for one, default in zip([*placed, *arguments.kwonlyargs], defaults, strict=True)}


def path_argument(call: ast.Call) -> ast.expr | None:
    return next(iter(call.args or [keyword.value for keyword in call.keywords if keyword.arg == "filepath"]), None)


def path_given_to(call: ast.Call, assigned: Assigned) -> str:
    """A start that is not known, such as the script's folder, is left out. Empty if any other part is not known."""
    parts = _parts(path_argument(call), assigned, set())
    if parts[0] is None:
        parts = ["./", *parts[next((at for at, part in enumerate(parts) if part and part != "/"), 0) :]]
    return "" if None in parts else "".join(filter(None, parts))


def _parts(node: ast.expr | None, assigned: Assigned, followed: set[str]) -> list[str | None]:
    """Each variable is followed once, so the work grows no faster than the code."""
    pieces: list[ast.expr] = []
    between: list[str | None] = []
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return [node.value]
    if node and (key := key_of(node)) and key not in followed and len(followed) < _DEEPEST:
        followed.add(key)
        return _parts(assigned.get(key), assigned, followed)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Div):
        pieces, between = [node.left, node.right], ["/"] * isinstance(node.op, ast.Div)
    elif isinstance(node, ast.JoinedStr):
        pieces = [one.value if isinstance(one, ast.FormattedValue) else one for one in node.values]
    elif isinstance(node, ast.Call) and key_of(node.func).lstrip(".") in _OF_PATHS:
        owner = [node.func.value] if isinstance(node.func, ast.Attribute) else []
        is_method = not node.args or key_of(node.func) == ".joinpath"
        pieces, between = [*owner * is_method, *node.args], ["/"]
    found = [part for piece in pieces for part in (*between, *_parts(piece, assigned, followed))]
    return found[len(between) :] or [None]
