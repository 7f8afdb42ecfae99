"""What a well-known error means. messages.toml is the table."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

from msgspec import Struct, convert

from tfdoctor.knowledge import shapes, table
from tfdoctor.templates import filled


class Topic(Enum):
    """In the order in which their rows are tried."""

    # The network or the machine.
    OUTSIDE = "outside"
    # Code or a model meets a TensorFlow or Keras of another age.
    RELEASE = "release"
    # Saved weights against the code. Another release may be why they differ.
    WEIGHTS = "weights"
    FILES = "files"
    # A call that every release refuses.
    MISTAKE = "mistake"
    # How the program calls TensorFlow or another library. Another release may have allowed it.
    USAGE = "usage"
    # The shapes and values that the program passes.
    DATA = "data"
    # What one of TensorFlow's classes of error means by itself.
    STATUS = "status"
    # One of Python's own errors that nearly always comes from the program's data, unless a library raised it.
    VALUE = "value"
    # One of Python's own errors that says only what a value was. The frames must tell whose fault that is.
    SYMPTOM = "symptom"


class Row(Struct, frozen=True, forbid_unknown_fields=True):
    topic: Topic
    says: str
    patterns: tuple[str, ...]
    # Empty for a row that only sorts the error.
    advice: str = ""
    # A pattern that the traceback's functions or source lines must show too. Such rows are tried first.
    at: str = ""
    # It covers a whole family, so it comes after all other rows, and needs the error's class.
    broad: bool = False
    # Code that was written for Python 2 often fails so on Python 3.
    python_2: bool = False
    # The setting or the release by which `fix` may get round it.
    cure: Literal["", "no windows", "soft placement", "one thread", "lenient numpy", "lenient matplotlib"] = ""
    # The shapes in the message may tell more than the row's own advice does.
    compare: Literal["", "input", "labels", "reshape", "batch"] = ""


class Step(Struct, frozen=True, forbid_unknown_fields=True):
    """A part of TensorFlow's or Keras's work. Where a message says little, the step that it stopped says more."""

    # A pattern for a frame's function and line.
    at: str
    during: str
    advice: str
    # Many other steps lead to it, so it counts only where nothing more is known.
    broad: bool = False


class Meaning(Struct, frozen=True):
    """A row, in words that hold the message's own values."""

    row: Row
    says: str
    advice: str
    # The file or folder that the message is about.
    path: str = ""

    @property
    def topic(self) -> Topic:
        return self.row.topic

    @property
    def is_particular(self) -> bool:
        """The row knows this very message, and not only its family or its symptom."""
        return not self.row.broad and self.topic not in (Topic.VALUE, Topic.SYMPTOM)


_VALUES = {
    "": r"[\w./:<>-]*[\w>]",
    "number": r"-?\d+",
    "shape": r"[(\[][\w?, -]*[)\]]",
    "path": r"[^\s;,(){]*[\w/\\]",
}
_VALUE = re.compile(r"\{([a-z_]+)(?::(\w+))?\}")
_QUOTES = re.compile(r"""\b[ub](?=['"])|\\?['"`‘’“”]|\*\*""")
STATUSES = ("InvalidArgumentError", "NotFoundError", "FailedPreconditionError", "OutOfRangeError", "DataLossError")
_QUOTED_ERROR = re.compile(r"([A-Z][A-Za-z]{1,40} ?Error)(?:: |:-| - )")
_CLASS = re.compile(
    r"(?i)\b(?:(?:invalid ?argument|notfound|out ?of ?range|data ?loss) ?error"
    r"|failed ?precondition|invalid[ _]argument(?=:))"
)
_NAMES_A_NODE = re.compile("Caused by op|Original stack trace for")
# The report of a failed operation has these, whatever its class is.
_OF_AN_OPERATION = re.compile(
    r"\[\[(?:\{\{)?[Nn]ode\b|Detected at node|Graph execution error|derived errors ignored|Function call stack:"
    r"|_traceback = \S*extract_stack|Errors may have originated|IteratorGetNext.*error"
)
_SMALL_WORDS = frozenset(("a", "an", "the", "is", "are", "was", "be", "been", "of", "to", "for", "in", "with", "any"))
_LONGEST, _LONGEST_FOR_BROAD = 800, 400


@lru_cache(maxsize=128)
def meaning_of(exception: str, message: str, code: str = "") -> Meaning | None:
    """`code` is the functions and source lines of the traceback."""
    bare = _NAMES_A_NODE.sub("Detected at node", _QUOTES.sub("", message[:_LONGEST]))
    if not exception and (quoted := _QUOTED_ERROR.search(bare)):
        exception, bare = quoted[1].replace(" ", ""), bare[quoted.end() :]
    exception = exception or _class_in(bare)
    # A terminal may have cut a line in the middle of a word.
    texts = dict.fromkeys(f"{exception}: {text}" for text in (" ".join(bare.split()), bare.replace("\n", "").strip()))
    for row, values in _fitting(tuple(texts), bool(exception)):
        if not row.at or re.search(row.at, code):
            if "path" in values:
                values["path"] = _whole_path(values["path"], message)
            particular = shapes.advice(row.compare, values) if row.compare else ""
            return Meaning(
                row, filled(row.says, values), particular or filled(row.advice, values), values.get("path", "")
            )
    return None


def _whole_path(piece: str, message: str) -> str:
    """A pattern stops at a space or a bracket, and the quotes show where the path really ends."""
    quoted = (found[2] for found in re.finditer(r"""(?<!\w)[ub]?(['"])([^'"\n]+)\1""", message[:_LONGEST]))
    return next((text for text in quoted if text.startswith(piece) or text.endswith(piece)), piece)


def step_of(frames: Sequence[str]) -> Step | None:
    """The first that one of these frames shows."""
    steps = convert(table("messages")["step"], list[Step])
    shown = (step for frame in frames for step in steps if re.match(step.at, frame))
    return min(shown, key=lambda step: step.broad, default=None)


def _class_in(text: str) -> str:
    """One of TensorFlow's classes, as a sentence names it, or else their base class."""
    named = _CLASS.search(text)
    if named:
        return next(each for each in STATUSES if each.lower().startswith(re.sub("[ _]", "", named[0]).lower()))
    # An input pipeline logs these as it ends.
    is_routine = re.search("(?i)out.of.range|cancelled", text)
    return "OpError" if _OF_AN_OPERATION.search(text) and not is_routine else ""


def _fitting(texts: tuple[str, ...], has_class: bool) -> Iterator[tuple[Row, dict[str, str]]]:
    yield from _matching([row for row in rows() if not row.broad], texts)
    if re.search(r"(?i)error|exception", texts[0]):
        yield from ((row, {}) for row in _retold(texts[0]))
    if has_class:
        yield from _matching([row for row in rows() if row.broad], [text[:_LONGEST_FOR_BROAD] for text in texts])


def _matching(candidates: list[Row], texts: Sequence[str]) -> Iterator[tuple[Row, dict[str, str]]]:
    lowered = "\n".join(texts).lower()
    for row in candidates:
        # Compiling every pattern would take longer than all the rest of `explain`.
        for pattern in (pattern for pattern in row.patterns if needed_words(pattern) in lowered):
            if found := next(filter(None, map(compiled(pattern).search, texts)), None):
                yield row, {name: value for name, value in found.groupdict().items() if value}


def _retold(text: str) -> Iterator[Row]:
    """People retype a message with other small words, endings and punctuation."""
    stems = f" {_stems(text)} "
    for row in (row for row in rows() if not row.broad):
        plain = (_stems(pattern) for pattern in row.patterns if needed_words(pattern) == pattern.lower())
        if any(words.count(" ") >= 2 and f" {words} " in stems for words in plain):
            yield row


def _stems(text: str) -> str:
    words = (word for word in re.findall(r"[a-z]+", text.lower()) if word not in _SMALL_WORDS)
    return " ".join(re.sub(r"(?:ing|ed|es|s|e)$", "", word) for word in words)


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(_VALUE.sub(lambda part: f"(?P<{part[1]}>{_VALUES[part[2] or '']})", pattern), re.IGNORECASE)


_NOT_PLAIN = re.compile(r"\\.|\[(?:\\.|[^\]])*\]|\{[a-z][^}]*\}")
_GROUP = re.compile(r"\([^()]*\)")
_BREAK = re.compile(r".?(?:[?*]|\{[^}]*\})|[.^$+]")


@cache
def needed_words(pattern: str) -> str:
    """The longest plain text that every match of the pattern holds, in lower case."""
    text = _NOT_PLAIN.sub(".", pattern)
    while "(" in text:
        text = _GROUP.sub(".", text)
    return "" if "|" in text else max(_BREAK.split(text), key=len).lower()


@cache
def rows() -> list[Row]:
    listed = table("messages")
    found = [convert({"topic": topic.value, **row}, Row) for topic in Topic for row in listed[topic.value]]
    return sorted(found, key=lambda row: not row.at)


@cache
def model_attributes() -> frozenset[str]:
    """Those that any release of Keras gives a model or a layer, without the private ones."""
    text = Path(__file__).with_name("model_attributes.txt").read_text(encoding="utf-8")
    return frozenset(text.partition("\n")[2].split())
