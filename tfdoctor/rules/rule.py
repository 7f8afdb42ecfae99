"""The record of one root cause, and of the ways in which a log shows it.

A phrase is a message as a program prints it. Only its letters, digits, square brackets and tildes count, in either
case, so neither wrapping nor quoting can break it. Within a phrase:

    {a|b|}        one of these, or nothing
    {name=a|b}    the same, remembered as `name`
    {name:kind}   a value: a number, version, word, library, path, shape or text
    ...           a short stretch of anything
    $             at the end: the last word ends here
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec import Struct

from tfdoctor.finding import Severity


class Guarded(NamedTuple):
    """A phrase that counts only if a regular expression matches the text as written, from where the phrase starts."""

    text: str
    guard: str


Phrase = str | Guarded
# A fact about the log, which any one of these phrases shows.
Clue = tuple[Phrase, ...]
Values = Mapping[str, str]
# A function of the remembered values, or a template in which `[ {name}]` is left out when the log gives no name.
Wording = str | Callable[[Values], str]


class Sign(Struct, frozen=True, kw_only=True):
    """One way in which a log shows a rule."""

    phrases: Clue
    # The summary; the rule's title if empty. A function that returns nothing rejects the match.
    says: Wording = ""
    detail: Wording = ""
    severity: Severity = "error"
    needs: tuple[Clue, ...] = ()
    unless: Clue = ()
    # Further phrases, read only for their values.
    reads: Clue = ()
    # The message has other causes too, so it gives way to any that the log shows outright.
    weak: bool = False
    # Rules that would print the very same message.
    rivals: tuple[str, ...] = ()


class Example(Struct, frozen=True, kw_only=True):
    """Code to run after `import tensorflow as tf`, with part of what it prints or raises."""

    title: str
    wrong: str
    wrong_gives: str
    right: str
    right_gives: str


class Rule(Struct, frozen=True, kw_only=True):
    """One root cause: what `tfdoctor rule` says of it, and how `tfdoctor explain` knows it."""

    id: str
    title: str
    meaning: str
    why: str
    cure: str
    avoid: str = ""
    # The first that fits the log is used.
    signs: tuple[Sign, ...] = ()
    # Rules that are only symptoms when this one is found too.
    causes: tuple[str, ...] = ()
    # Later errors that this one brings about, and that have no rule of their own.
    follow_ons: Clue = ()
    # The command that confirms it on the machine itself.
    settled_by: str = ""
    examples: tuple[Example, ...] = ()

    @property
    def family(self) -> str:
        return self.id.partition("-")[0]


CHECK = "tfdoctor check"
CHECK_GPU = "tfdoctor check --require-gpu"
