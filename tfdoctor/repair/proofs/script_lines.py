"""What the user's script says around a line at which the witness saw it."""

import ast
import contextlib
import re
from pathlib import Path

from tfdoctor.errors import DoctorError
from tfdoctor.text import read_text


def has_imports_after(file: str, line: int) -> bool:
    return any(isinstance(node, ast.Import | ast.ImportFrom) and node.lineno > line for node in _parsed(file).body)


def is_last_statement(file: str, line: int) -> bool:
    """In no loop, and with nothing after it."""
    body = _parsed(file).body
    while body and isinstance(body[-1], ast.If | ast.With):
        body = body[-1].body
    return bool(body) and isinstance(body[-1], ast.Expr) and body[-1].lineno == line


def never_binds(file: str, name: str) -> bool:
    """Whether no line of a script or a notebook could give the name a value. False if that is not known."""
    binding = rf"{name}\b[\w ,*)\]]*(:.*|[-+*/|&])?=(?!=)|(def|class|import|as|global|for|with) [^:=\n]*\b{name}\b"
    with contextlib.suppress(DoctorError):
        return not re.search(rf"{binding}|\b(exec|globals|locals|setattr)\(|%store", read_text(Path(file)))
    return False


def sets_attribute(file: str, name: str) -> bool:
    with contextlib.suppress(DoctorError):
        return bool(re.search(rf"self\.{re.escape(name)} ?=(?!=)", read_text(Path(file))))
    return False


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
