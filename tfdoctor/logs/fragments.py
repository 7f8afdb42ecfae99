"""Errors that were pasted without their class or their end, or that were only logged."""

import re
from collections.abc import Callable

from tfdoctor.logs.failure import Failure
from tfdoctor.logs.frames import frames_in
from tfdoctor.logs.missing import missing_in
from tfdoctor.logs.tracebacks import LONGEST_MESSAGE

CLASSES = {"module": "ImportError", "name": "ImportError", "attribute": "AttributeError", "argument": "TypeError"}
# Python's own wordings, each of which belongs to one class.
_OF_PYTHON = re.compile(
    r"(?P<NameError>\bname \W?\w+\W? is not defined)|(?P<AttributeError>\bobject has no attribute)"
    r"|(?P<TypeError>\w\(\) (?:takes|missing|got multiple) |\bobject is not (?:callable|subscriptable|iterable))"
)
_RAISE = re.compile(r"""raise (?:[\w.]+\.)?(\w+)\(\s*[fr]?['"](.{12,})""")
# A line in which native code, a compiler, a shell or a program reports an error.
_REPORT = re.compile(
    r"(?:^|: )[EF] \S+:\d+\] |^[EF]\d{4} |OP_REQUIRES failed|(?i:\berror:|\bfatal\b)|cannot find -l"
    r"|\(0\) \w+(?: \w+)?: "
)
_IN_A_FRAME = re.compile(r"[ -]*>? *\d+(?: |$)|\s*(?:File\b|[~/]\S*$|[A-Z]:\\\S*$|```|\^+$|\.\.\.$)")
_A_RESULT = re.compile(r"(?im)(?:loss|acc(?:uracy)?|score)\W{1,4}\d+\.\d|exit code 0$")
# The last line of a run that went on after what it had printed, or of a check that passed.
_ENDED_WELL = re.compile(
    r"(?i)^\W*(?:\w+ ){0,2}(?:done|finished|completed?|saved|passed|success\b|successfully|accuracy|epoch \d|step \d)"
    r"(?!.*(?:error|not))|[:.\[(] ?(?:OK|passed|satisfied)\W*$"
)
# Each has the error's class, or TensorFlow's status, and then its message.
_LOGGED = (
    # TensorFlow 1 logs the error of an input thread when it happens, and raises it only when the session closes.
    re.compile(r"Error reported to Coordinator: <(?:class|type) '[\w.]*\.(?!Cancelled|OutOfRange)(\w+)'>, (.*)"),
    re.compile(
        r"(?i)op_kernel\.cc:\d+\] (?:OP_REQUIRES failed at \S+ : )?"
        r"(not.found|invalid.argument|data.loss|permission.denied): (.+)"
    ),
    # Only a notebook or a debugger shows it.
    re.compile(r"(?m)^(?:Exception has occurred: )?(SystemExit)(?:: |$)(.*)"),
)
_OF_A_KERNEL = re.compile(r"op_kernel\.cc:\d+\] (?:OP_REQUIRES failed at \S+ : )?(.+)")
_JUST_BEFORE = re.compile(r"(?m)^ERROR: (.+)\nTraceback .*\s*\Z")
# TensorFlow ends the report of a failed operation with the stack that built it, and many pastes hold only that.
_OPERATION = re.compile(r"(?:Caused by op|Original stack trace for|Detected at node) .*|_traceback = \S*extract_stack")
_HEADER_CLASS = re.compile(r"\b(\w+Error) +Traceback \(most recent")
_HARMLESS = re.compile(
    r"(?i)warn|info(?!rmation|:? container|:? usage)|skipp|optional(?! arg)|(?<!errors )ignor|fall(?:ing)? ?back|disabl"
)
_FEW_LINES, _LAST_LINES = 3, 15


def is_harmless(line: str) -> bool:
    return bool(_HARMLESS.search(line))


def shows_success(text: str) -> bool:
    """Whether a result was printed, or word that something went well."""
    return bool(_A_RESULT.search(text) or re.search(r"(?i)\bsuccess|\bloaded\b|\d ?[mu]?s/step", text))


def message_alone(text: str) -> Failure | None:
    """A few pasted lines whose wording tells the exception's class."""
    lines = text.splitlines(keepends=True)
    if len(lines) > _FEW_LINES or _HARMLESS.search(text):
        return None
    for line in lines:
        missing, worded = missing_in(line), _OF_PYTHON.search(line)
        if exception := (missing and CLASSES.get(missing.kind)) or (worded and worded.lastgroup):
            at, message = text.index(line), re.sub(rf"^\W*{exception}\W+", "", line.strip())
            return Failure(exception=exception, message=message, missing=missing, start=at, end=at + len(line), at=at)
    return None


def unnamed(text: str, meaning: Callable[[str], object]) -> Failure | None:
    """The last lines, from the last one that reports an error, taken for a message whose class is not known."""
    if found := _logged(text) or _of_an_operation(text) or _cut_short(text, meaning):
        return found
    lines = text[-LONGEST_MESSAGE:].strip().split("\n")[-_LAST_LINES:]
    reports = [index for index, line in enumerate(lines) if _REPORT.search(line) and not _HARMLESS.search(line)]
    first = min([*reports[-1:], max(len(lines) - _FEW_LINES, 0)])
    quoted = lines[first : first + _FEW_LINES]
    if _ENDED_WELL.search(quoted[-1]) or _A_RESULT.search("\n".join(lines[first + 1 :])):
        return None
    # Other output may come before the message.
    known = meaning("\n".join(quoted))
    while known and quoted[1:] and meaning("\n".join(quoted[1:])) == known and not _is_warning(quoted[0]):
        first, quoted = first + 1, quoted[1:]
    message = "\n".join(quoted)
    if not message or _HARMLESS.search(message):
        return None
    at = len(text.rstrip()) - len("\n".join(lines[first:]))
    return Failure(message=message, start=at, end=min(at + len(message) + 1, len(text)), at=at)


def _is_warning(line: str) -> bool:
    """Its text may go on in the next lines."""
    return "warn" in line.lower()


def _logged(text: str) -> Failure | None:
    start = max(len(text) - 10 * LONGEST_MESSAGE, 0)
    found = next(filter(None, (pattern.search(text, start) for pattern in _LOGGED)), None)
    if not found or _A_RESULT.search(text, found.end()):
        return None
    words = re.split("[ _]", found[1])
    exception = "".join(map(str.title, words)) + "Error" if words[1:] else found[1]
    return Failure(exception=exception, message=found[2], start=found.start(), end=found.end(), at=found.start())


def _of_an_operation(text: str) -> Failure | None:
    """Its frames did not run into the error, so they are left out. The message may be in the lines above."""
    offset = max(len(text) - 10 * LONGEST_MESSAGE, 0)
    found = _OPERATION.search(text, offset)
    if not found or _A_RESULT.search(text, found.end()):
        return None
    above = text[offset : found.start()].split("\n")[-_FEW_LINES:]
    said = [line for line in above if line.strip() and not _IN_A_FRAME.match(line) and not _HARMLESS.search(line)]
    message = "\n".join((*said, found[0].strip()))
    return Failure(message=message, start=found.start(), end=len(text), at=found.start())


def _cut_short(text: str, meaning: Callable[[str], object]) -> Failure | None:
    """A traceback that ends in a frame. If that line raises, it holds the start of the message."""
    offset = max(len(text) - 10 * LONGEST_MESSAGE, 0)
    found = list(frames_in(text[offset:]))
    if not found:
        return None
    start, end, last = found[-1]
    # What follows the last frame is its source, or the start of one more frame, and nothing else.
    rest = [line for line in text[offset + end :].split("\n")[1:] if line.strip()]
    if "warn" in last.source or any(line.strip() != last.source and not _IN_A_FRAME.match(line) for line in rest):
        return None
    raised, announced = _RAISE.match(last.source), _HEADER_CLASS.findall(text, offset)
    # A kernel logs its error before Python raises it.
    before = text[offset : offset + found[0][0]]
    logged = _OF_A_KERNEL.findall(before) or _JUST_BEFORE.findall(before)
    # A short quote may start with the message, as a report's title does.
    if not logged and before.count("\n") <= _FEW_LINES and not _HARMLESS.search(before):
        title = before.partition("\n")[0].strip()
        is_message = meaning(title) or missing_in(title) or re.search(r"\wError\b|Exception\b", title)
        logged = [title] if is_message and "Traceback" not in title else []
    return Failure(
        announced=announced[-1] if announced else "",
        exception=raised[1] if raised else "",
        message=raised[2].rstrip("'\"), +") if raised else logged[-1] if logged else "",
        frames=tuple(frame for _, _, frame in found),
        start=offset + found[0][0],
        end=len(text),
        at=offset + start,
    )
