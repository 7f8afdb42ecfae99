"""The TensorFlows and Pythons that a project's authors name or have printed. They are evidence, and no requirements."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from tfdoctor import knowledge
from tfdoctor.errors import DoctorError
from tfdoctor.logs.notebook import cells
from tfdoctor.project.declared import relative
from tfdoctor.project.notebook import NOTEBOOK_LIMIT
from tfdoctor.snapshot.environment import Need
from tfdoctor.text import read_text

# A lower limit says nothing about what the authors ran.
_NO_LOWER_LIMIT = r"(?![ *`)]{0,4}(?:\+|\(?(?:or|and) (?:above|later|newer|higher|greater|up)))"
_RELEASE = re.compile(
    r"(?i)\btensorflow(?:[-_ ][cg]pu)?(?P<between>[ \t:=(|*`_]{0,8})(?:version[ :]{0,3}|[vr])?"
    r"(?P<version>[0-2]\.\d{1,2}(?:\.\d{1,2})?)(?!\.?\d)" + _NO_LOWER_LIMIT
)
# An image, a command or a patch release. A bare "Python 3.6" is too often a lower limit.
_PYTHON = re.compile(
    r"(?i)(?:^FROM (?:\S+/)?python:|\bcreate .{0,80}\bpython ?==? ?|\bpython(?=3\.\d+ -m venv)"
    r"|\bpython[ :=v(`*]{1,5}(?=3\.\d+\.[1-9]\d?(?!\d)" + _NO_LOWER_LIMIT + r"))(3\.\d{1,2})"
)
_ASKS = re.compile(r"\b(\w+)\.(?:__version__|(?:version\.)?VERSION)\b")
_PRINTED = re.compile(
    r"(?m)^([\w ]{0,40}?)[ :='v]{0,5}([0-2]\.\d{1,2}\.\d{1,2})(?:[-.]?(?:rc|dev|alpha|beta)\w*)?'? *$"
)


def tensorflows_printed(notebooks: list[Path], base: Path) -> Iterator[Need]:
    """What `tf.__version__` gave when the notebook was last run."""
    for path in notebooks:
        with contextlib.suppress(DoctorError):
            for number, cell in enumerate(cells(read_text(path, NOTEBOOK_LIMIT).encode()) or (), 1):
                asked = set(_ASKS.findall(cell.code))
                for label, version in _PRINTED.findall("".join(cell.printed())) if asked & {"tf", "tensorflow"} else ():
                    is_tensorflow = len(asked) == 1 or re.search(r"(?i)tensorflow|\btf\b", label)
                    if is_tensorflow and "keras" not in label.lower() and knowledge.release(version):
                        written = f"TensorFlow {version} in its saved output"
                        yield Need(
                            "tensorflow",
                            f"tensorflow=={version}",
                            relative(path, base),
                            0,
                            written,
                            cell=number,
                            cell_line=1,
                        )


def tensorflows_named(files: list[Path], base: Path) -> Iterator[Need]:
    for file, number, line in _lines(files, base):
        for version in (found["version"] for found in _RELEASE.finditer(line) if _is_one_release(found)):
            yield Need("tensorflow", f"tensorflow=={version}", file, number, f"TensorFlow {version}")


def pythons_named(files: list[Path], base: Path) -> dict[str, Need]:
    """By their series."""
    named = ((file, number, one) for file, number, line in _lines(files, base) for one in _PYTHON.findall(line))
    return {one: Need("python", f"python=={one}.*", file, number, f"Python {one}") for file, number, one in named}


def _lines(files: list[Path], base: Path) -> Iterator[tuple[str, int, str]]:
    for path in files:
        with contextlib.suppress(DoctorError):
            yield from ((relative(path, base), *line) for line in enumerate(read_text(path).splitlines(), 1))


def _is_one_release(found: re.Match[str]) -> bool:
    """In a sentence, "TensorFlow 2.0" most often means any TensorFlow 2."""
    is_a_major = found["version"] in ("1.0", "2.0") and "==" not in found["between"]
    return not is_a_major and knowledge.release(found["version"]) is not None
