"""Several phrases may match in one line of a log, and each quotes the stretch around itself."""

from collections.abc import Iterable

# Two quotes that share less than this may be different lines with a common start.
_SHORTEST_OVERLAP = 40


def merged(quotes: Iterable[str]) -> tuple[str, ...]:
    """In their order, with those that overlap made into one."""
    kept: list[str] = []
    for quote in quotes:
        for index, earlier in enumerate(kept):
            if whole := _joined(earlier, quote) or _joined(quote, earlier):
                kept[index] = whole
                break
        else:
            kept.append(quote)
    return tuple(kept)


def _joined(first: str, second: str) -> str:
    """Empty unless the second starts within the first."""
    if second.strip("… ") in first:
        return first
    head, tail = first.removesuffix(" …"), second.removeprefix("…")
    start = head.find(tail[:_SHORTEST_OVERLAP])
    return head[:start] + tail if start >= 0 and tail.startswith(head[start:]) else ""
