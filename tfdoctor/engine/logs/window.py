"""A stretch of a log in two forms: as written, and squeezed down to the characters that phrases compare."""

import re
import string
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate

_SIGNIFICANT = (string.ascii_letters + string.digits + "[]~").encode()
_INSIGNIFICANT = bytes(set(range(256)) - set(_SIGNIFICANT))
_LOWER = bytes(range(256)).lower()
_BLOCK = 256
_BREAK = re.compile(rb"[\n\r\v]")
# TensorFlow's own prefix, up to the source file and line.
_LOG_PREFIX = re.compile(r"^.{0,200}\.(?:cc|h):\d+\] ")
_BEFORE, _AFTER = 400, 220


def squeeze(text: bytes) -> bytes:
    return text.translate(_LOWER, _INSIGNIFICANT)


class Window:
    def __init__(self, text: bytes, first_line: int) -> None:
        self.text, self.squeezed, self._first_line = text, squeeze(text), first_line

    @cached_property
    def _block_starts(self) -> list[int]:
        blocks = (self.text[start : start + _BLOCK] for start in range(0, len(self.text), _BLOCK))
        return [0, *accumulate(len(block.translate(None, _INSIGNIFICANT)) for block in blocks)]

    def offset(self, index: int) -> int:
        """Where a character of the squeezed form stands in the text."""
        block = bisect_right(self._block_starts, index) - 1
        offset, wanted = block * _BLOCK, index - self._block_starts[block] + 1
        while wanted:
            step = self.text[offset : offset + wanted]
            offset, wanted = offset + wanted, wanted - len(squeeze(step))
        return offset - 1

    def line(self, offset: int) -> int:
        return self._first_line + self.text.count(b"\n", 0, offset)

    def quote(self, start: int, end: int) -> str:
        """The line around a match, cut to a length that can be read."""
        before = _BREAK.split(self.text[max(start - _BEFORE, 0) : start])[-1].decode(errors="replace")
        before = _LOG_PREFIX.sub("", before)
        match = self.text[start:end].decode(errors="replace")
        after = _BREAK.split(self.text[end : end + _AFTER], 1)[0].decode(errors="replace")
        room = max(160 - len(match), 40)
        before = before if len(before) <= 110 else "…" + before[-110:]
        after = after if len(after) <= room else after[:room].rpartition(" ")[0] + " …"
        return " ".join((before + match + after).split())
