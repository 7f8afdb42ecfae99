"""The outputs of a Jupyter notebook. Its code and prose may quote errors that never happened."""

import re

import msgspec

_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"(?:cells|metadata|nbformat|nbformat_minor)"\s*:')

Text = str | list[str]


class _Data(msgspec.Struct, rename={"text": "text/plain"}):
    text: Text = ""


class _Output(msgspec.Struct):
    text: Text = ""
    data: _Data | None = None
    traceback: list[str] = []
    ename: str = ""
    evalue: str = ""


class _Cell(msgspec.Struct):
    outputs: list[_Output] = []


class _Notebook(msgspec.Struct):
    cells: list[_Cell]


def may_be_notebook(start: bytes) -> bool:
    return bool(_START.match(start))


def outputs(document: bytes) -> bytes | None:
    """None if this is no notebook after all, or only part of one."""
    try:
        notebook = msgspec.json.decode(document[document.index(b"{") :], type=_Notebook)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    texts = (_text(output) for cell in notebook.cells for output in cell.outputs)
    return "".join(text.removesuffix("\n") + "\n" for text in texts if text).encode()


def _text(output: _Output) -> str:
    if output.ename:
        return "\n".join(output.traceback) or f"{output.ename}: {output.evalue}"
    return "".join(output.data.text if output.data else output.text)
