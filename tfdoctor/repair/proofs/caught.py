"""Errors that a program catches and prints, and then does not get over."""

import collections
import itertools
import re

from tfdoctor.logs.fragments import CLASSES, is_harmless, shows_success
from tfdoctor.logs.log import read_text
from tfdoctor.logs.missing import missing_in
from tfdoctor.rules.shared.blame import is_plain

_OF_A_MODEL = re.compile(r"Unrecognized keyword arguments|Error when deserializing|File format not supported")
# The program's own words before the message. Libraries print harmless errors with only their class.
_REPORT = re.compile(
    r"(?i)\b(?:error|exception|fail(?:ed|ure)?|could not|unable to)\b[^'\n]{0,120}?[:-] +(?=\S)(?=(.+))"
)
# A program does without these.
_OPTIONAL = re.compile(r"(?i)gpu|memory.growth|\btrying\b|\bretry|\binstead\b")
# With a number after it, "Error" is a score.
_GIVES_UP = re.compile(
    r"(?i)^\W*(?:(?:an? )?(?:unexpected )?(?:error|exception)\b(?! ?\w*\W*\d)(?!s| rate)\W+\w"
    r"|(?:could ?n.?o?t|can ?n?.?o?t|unable to|failed to) "
    r"(?:open|load|read|find|grab|access|capture|receive|start|continue|proceed)\b)"
    r"|(?:file|model|folder|directory|data ?set|camera|\.\w{2,5})\W* (?:is |was )?(?:not found|does not exist)"
    r"|VIDEOIO.*can't open camera"
)
_MAY_FOLLOW = re.compile(r"(?i)^\W*(?:please|make sure|exiting|quitting|ensure)\b|^\W*$|^\[ ?(?:WARN|ERROR):\d")
_HEADER = "Traceback (most recent call last):"
_LONGEST_LINE, _LAST_LINES = 2000, 10
# TensorFlow logs an exception of a generator or a py_func that feeds it, whatever the program then does about it.
_OF_THE_INPUT = re.compile(
    rf"op_kernel\.cc:\d+\] [\w ]+: (?P<error>\w+Error: .*)\n{re.escape(_HEADER)}\n(?P<frames>(?:(?: .*)?\n)*)"
)


def caught_error(output: str) -> str:
    """As a traceback. It is about a library's interface, and it comes back, or nothing succeeds after it."""
    if not (re.search("no attribute|keyword argument|cannot import", output) or _OF_A_MODEL.search(output)):
        return ""
    lines = [line[:_LONGEST_LINE] for line in output.splitlines()]
    printed = {one.headline for one in read_text(output).failures if one.own_frame and one.fatal}
    places = collections.defaultdict(list)
    for place, line in enumerate(lines):
        reports = list(_REPORT.finditer(line))
        said = [line.partition(": ")[2]] if line in printed else [report[1] for report in reversed(reports)]
        error = next(filter(None, map(_with_class, said)), "")
        # A model's settings, which the message may quote, have names such as 'optional'.
        words = re.sub(r"'\w+'", "", line) if error else ""
        if error and not (is_harmless(words) or _OPTIONAL.search(words)):
            places[error].append(place)
    for error, (*earlier, last) in places.items():
        after = "\n".join(lines[last + 1 :])
        # One error may be printed twice in a row: in the program's words, and at the end of its traceback.
        comes_back = len(earlier) > (error in printed)
        if comes_back or not (shows_success(after) or _OPTIONAL.search(after)):
            return _traceback(error, lines[: last + 1]) if error in printed else as_traceback(error)
    return ""


def gave_up(output: str) -> str:
    """As a traceback, for a run that has shown no result: its input's error, or the first of its last complaints."""
    if shows_success(re.sub(r"(?im)^.*\bloaded\b.*$", "", output)):
        return ""
    if logged := _OF_THE_INPUT.search(output):
        return "\n".join([_HEADER, *filter(None, logged["frames"].splitlines()), logged["error"], ""])
    ending = list(itertools.takewhile(_is_of_a_complaint, reversed(output.splitlines())))
    said = next((line for line in reversed(ending) if _GIVES_UP.search(line[:_LONGEST_LINE])), "")
    if not said or _OPTIONAL.search(said):
        return ""
    # A traceback that the program has printed just before says more than its own words do.
    log = read_text(output)
    if (cause := log.last_failure) and cause.own_frame and log.text.count("\n", cause.at) < _LAST_LINES:
        return log.text[cause.start :]
    return as_traceback(f"Exception: {said.strip()[:_LONGEST_LINE]}")


def as_traceback(error: str) -> str:
    return f"{_HEADER}\n{error}\n"


def _is_of_a_complaint(line: str) -> bool:
    start = line[:_LONGEST_LINE]
    return bool(_MAY_FOLLOW.search(start) or (_GIVES_UP.search(start) and not is_harmless(start)))


def _with_class(message: str) -> str:
    missing = missing_in(message)
    if missing and missing.kind != "module" and (exception := CLASSES.get(missing.kind)) and not is_plain(missing):
        return f"{exception}: {message.removeprefix(f'{exception}: ')}"
    return f"ValueError: {message}" if _OF_A_MODEL.match(message) else ""


def _traceback(error: str, lines: list[str]) -> str:
    before = "\n".join(lines).rpartition(error)[0]
    return f"{_HEADER}{before.rpartition(_HEADER)[2]}{error}\n"
