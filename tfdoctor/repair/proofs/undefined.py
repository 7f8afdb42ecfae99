"""A name that the part of a job which was never reached is sure to stumble over."""

import ast
import builtins
import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from tfdoctor.errors import DoctorError
from tfdoctor.finding import Place
from tfdoctor.logs.failure import OWN, Failure
from tfdoctor.project.code import python_2
from tfdoctor.project.code.source import read_source
from tfdoctor.project.notebook import NOTEBOOK_LIMIT
from tfdoctor.repair.proofs.script_lines import bound_by, never_binds
from tfdoctor.text import read_text

_GIVEN = {*dir(builtins), *python_2.BUILTINS, "display", "get_ipython", "In", "Out", "exit", "quit", "WindowsError"}
# These set names that the file does not show, or may end it early.
_UNFORESEEABLE = r"import +\*|%(run|pylab|store|load|capture|bash|script|cython|R)\b|execfile|builtin|\b(exit|quit)\("
# The part of each kind of statement that is sure to be evaluated.
_EVALUATED = {ast.Expr: "value", ast.Assign: "value", ast.For: "iter", ast.If: "test", ast.While: "test"}
_MAY_NOT_RUN = (ast.Lambda, ast.IfExp, ast.BoolOp, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def first_undefined(file: str) -> tuple[str, Place] | None:
    """Only the file's outermost statements count, since each of them runs."""
    with contextlib.suppress(DoctorError):
        source, text = read_source(Path(file), file), read_text(Path(file), NOTEBOOK_LIMIT)
        if source.unread or re.search(_UNFORESEEABLE, text):
            return None
        statements = [(block, statement) for block in source.blocks for statement in block.body]
        known = _GIVEN | {bound_by(node) for _, statement in statements for node in ast.walk(statement)}
        for block, statement in statements:
            for name in _read_by(statement):
                if name.id not in known and not name.id.startswith("_"):
                    # A line for IPython, as `name = !ls`, is not in the syntax tree.
                    is_set = re.search(rf"{name.id}(, *\w+)* *= *[!%]|%\w+ [^=\n]{{0,80}}{name.id}[\w, ]*=", text)
                    return (name.id, block.place(name.lineno)) if not is_set and never_binds(file, name.id) else None
    return None


def is_never_defined(failure: Failure) -> bool:
    """Whether it is about a name that no other way through the program could have set."""
    own, unset = failure.own_frame, re.match(r"(?:global )?name '(\w+)' is not defined", failure.message)
    return bool(own and unset and failure.raiser == OWN and never_binds(own.place.file, unset[1]))


def _read_by(statement: ast.stmt) -> Iterator[ast.Name]:
    waiting = [getattr(statement, part)] if (part := _EVALUATED.get(type(statement))) else []
    while waiting:
        if isinstance(node := waiting.pop(), ast.Name):
            yield node
        elif not isinstance(node, _MAY_NOT_RUN):
            waiting += ast.iter_child_nodes(node)
