"""What a fix's runs have made outside the project. It stays there, since it is often a download."""

import os
import tempfile
from pathlib import Path

from tfdoctor.journal.checkpoint import is_within
from tfdoctor.repair.proofs.extent import Extent, is_personal
from tfdoctor.repair.proofs.write_watch import Kind


class Leftovers:
    def __init__(self) -> None:
        self._temporary = os.path.realpath(tempfile.gettempdir())
        # The outermost new paths of the earlier runs, and those of this one.
        self._earlier, self._new = set[str](), set[str]()
        self._made_again = set[str]()

    def begin_a_run(self) -> None:
        self._earlier |= set(filter(os.path.lexists, self._new))
        self._new, self._made_again = set(), set()

    def note(self, path: str, extent: Extent) -> None:
        """Before the job changes the path."""
        if extent.holds(path) or extent.ignores(path) or os.path.lexists(path) or is_among(path, self._new):
            return
        if is_personal(path) or is_within(path, ("/tmp", self._temporary)):
            self._new.add(path)

    def has(self, path: str) -> bool:
        return is_among(path, self._earlier)

    def is_made_again(self, kind: Kind, path: str) -> bool:
        """Whether this is a run's first try at a folder that an earlier run left, which would fail only for that."""
        if kind != "folder" or path in self._made_again or not self.has(path):
            return False
        self._made_again.add(path)
        return os.path.isdir(path)


def is_among(path: str, outermost: set[str]) -> bool:
    return path in outermost or not outermost.isdisjoint(map(str, Path(path).parents))
