"""What the user's script says around a line at which the witness saw it."""

import ast
import contextlib
from pathlib import Path

from tfdoctor.errors import DoctorError
from tfdoctor.project.code.source import read_source


def has_imports_after(file: str, line: int) -> bool:
    return any(isinstance(node, ast.Import | ast.ImportFrom) and node.lineno > line for node in _parsed(file).body)


def is_last_statement(file: str, line: int) -> bool:
    """In no loop, and with nothing after it."""
    body = _parsed(file).body
    while body and isinstance(body[-1], ast.If | ast.With):
        body = body[-1].body
    return bool(body) and isinstance(body[-1], ast.Expr) and body[-1].lineno == line


def runs_a_window(file: str, line: int) -> bool:
    """Whether the line is the main loop of Qt, Tk or wx, which ends when the user closes the window."""
    calls = (node for node in ast.walk(_parsed(file)) if isinstance(node, ast.Call) and node.lineno == line)
    # With an argument, `exec` is more often a database's.
    methods = {getattr(call.func, "attr", "") for call in calls if not call.args}
    return not methods.isdisjoint(("exec", "exec_", "mainloop", "MainLoop"))


def never_binds(file: str, name: str) -> bool:
    """Whether no line of a script or a notebook could give this global a value. False if that is not known."""
    if not (waiting := _statements(file)):
        return False
    everything = [node for statement in waiting for node in ast.walk(statement)]
    if any(name in node.names if isinstance(node, ast.Global) else _is_a_trick(node) for node in everything):
        return False
    while waiting:
        node = waiting.pop()
        if bound_by(node) == name:
            return False
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            waiting += ast.iter_child_nodes(node)
    return True


def bound_by(node: ast.AST) -> str:
    """The name that an assignment's target, an import or a definition gives a value. Otherwise empty."""
    if isinstance(node, ast.Name):
        return node.id if isinstance(node.ctx, ast.Store) else ""
    return str(getattr(node, "asname", None) or getattr(node, "name", None) or "").partition(".")[0]


def sets_attribute(file: str, name: str) -> bool:
    nodes = (node for statement in _statements(file) for node in ast.walk(statement))
    return any(isinstance(one, ast.Attribute) and one.attr == name and isinstance(one.ctx, ast.Store) for one in nodes)


def _is_a_trick(node: ast.AST) -> bool:
    """One that sets variables without naming them."""
    return isinstance(node, ast.Name) and node.id in ("exec", "globals", "locals", "vars", "setattr")


def _statements(file: str) -> list[ast.AST]:
    """Those of a script or a notebook, in Python 2 or 3."""
    with contextlib.suppress(DoctorError):
        return [statement for block in read_source(Path(file), file).blocks for statement in block.body]
    return []


def gives_up_without(file: str, line: int) -> bool:
    """Whether the program ends at once if the import at this line fails. The witness cannot see these two ways."""
    tree = _parsed(file, if_it_has=(b"SystemExit", b"def main"))
    mains = [node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name == "main"]
    is_in_main = any(main.lineno <= line <= (main.end_lineno or 0) for main in mains)
    attempts = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Try) and node.handlers and node.lineno <= line < node.handlers[0].lineno
    ]
    if not attempts:
        return False
    innermost = max(attempts, key=lambda node: node.lineno)
    # An import that is not the attempt's own may have failed inside a library, and been survived there.
    if not any(isinstance(node, ast.Import | ast.ImportFrom) and node.lineno == line for node in innermost.body):
        return False
    ends = [handler.body[-1] for handler in innermost.handlers]
    return all(
        (isinstance(end, ast.Raise) and "SystemExit" in ast.unparse(end))
        or (isinstance(end, ast.Return) and is_in_main)
        for end in ends
    )


def _parsed(file: str, if_it_has: tuple[bytes, ...] = (b"import",)) -> ast.Module:
    """Empty for a file with none of these words, since a library's file may be long."""
    try:
        source = Path(file).read_bytes()
        return ast.parse(source if any(word in source for word in if_it_has) else b"")
    except (OSError, SyntaxError, ValueError):
        return ast.Module([], [])
