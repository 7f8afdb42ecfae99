from collections.abc import Iterable


class DoctorError(Exception):
    """tfdoctor could not do its job. The message names the cause; the command line exits 2."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence offering the known words nearest to a mistyped one, or nothing."""
    from difflib import get_close_matches

    choices = list(known)
    near = get_close_matches(word, choices, n=3, cutoff=0.7) or [choice for choice in choices if word in choice][:3]
    return f" Did you mean {' or '.join(near)}?" if near else ""
