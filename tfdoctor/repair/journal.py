"""The record of each fix, from which `undo` works. docs/fixing.md describes the format.

A folder's suffix is its state, so every change of state is one rename, which needs no free space.
"""

import csv
import json
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from tfdoctor.errors import DoctorError
from tfdoctor.repair import checkpoint
from tfdoctor.repair.checkpoint import Changes, Entry, Tree
from tfdoctor.snapshot.names import normalised

JOURNAL_VERSION = 1
FIXES_KEPT = 5

T = TypeVar("T")


class Header(Struct):
    journal_version: int
    started_ns: int


class StepRecord(Struct):
    summary: str
    started_ns: int
    roots: list[str]
    # The packages that the step meant to change; None when conda chooses them.
    packages: list[str] | None
    before: Tree = {}
    changes: Changes = {}


class Step:
    """One change with its checkpoint: saving, then changing, then applied."""

    def __init__(self, folder: Path, base: Path) -> None:
        self.folder, self._base = folder, base

    @property
    def record(self) -> StepRecord:
        name = "changes.json" if self.folder.suffix == ".applied" else "before.json"
        stored = _load(self.folder / name, StepRecord)
        return _with_paths(stored, lambda path: os.path.normpath(os.path.join(self._base, path)))

    def begin(self, summary: str, roots: list[str], packages: list[str] | None) -> None:
        self.folder.mkdir()
        before = checkpoint.save(roots, self.folder / "files")
        self._store("before.json", StepRecord(summary, time.time_ns(), roots, packages, before))
        self.folder = _enter(self.folder, "changing")

    def seal(self) -> None:
        """Note what changed, and drop the backups of everything else."""
        record = self.record
        record.changes = checkpoint.with_digests(checkpoint.differences(record.before, record.roots))
        record.before = {}
        self._store("changes.json", record)
        self.folder = _enter(self.folder, "applied")
        checkpoint.prune(record.changes, self.folder / "files")
        (self.folder / "before.json").unlink()

    def revert(self) -> None:
        if self.folder.suffix in (".changing", ".applied"):
            record = self.record
            changes = record.changes
            if self.folder.suffix == ".changing":
                changes = checkpoint.differences(record.before, record.roots)
                spared = set(self._installed_since(record, changes))
                changes = {path: change for path, change in changes.items() if path not in spared}
            checkpoint.restore(changes, self.folder / "files", record.started_ns)
        _discard(self.folder)

    def _installed_since(self, record: StepRecord, changes: Changes) -> Iterator[str]:
        """After a crash, the files of packages that the step never meant to change: the user's own doing."""
        for path, (old, new) in changes.items() if record.packages is not None else ():
            owner = re.fullmatch(r"(.+)[\\/]([^\\/-]+)-[^\\/]+\.dist-info[\\/]RECORD", path)
            if not owner or owner[2].startswith("~") or normalised(owner[2]) in (record.packages or ()):
                continue
            for listing in filter(
                None, (self.folder / "files" / old.note if old else None, Path(path) if new else None)
            ):
                with listing.open(encoding="utf-8", errors="replace") as file:
                    for row in filter(None, csv.reader(file)):
                        owned = os.path.normpath(os.path.join(owner[1], row[0]))
                        while owned in changes or is_below(owned, owner[1]):
                            yield owned
                            owned = os.path.dirname(owned)

    def _store(self, name: str, record: StepRecord) -> None:
        # Relative paths, so that undo in a copy of the environment never reaches into the original.
        inside = os.path.join(self._base, "")
        _write(
            self.folder / name,
            _with_paths(record, lambda path: "." if path == str(self._base) else path.removeprefix(inside)),
        )


class FixRecord:
    """One `fix --apply`: open while it runs or is being undone, then done."""

    def __init__(self, folder: Path, base: Path) -> None:
        self.folder, self._base = folder, base

    @property
    def is_open(self) -> bool:
        return self.folder.suffix == ".open"

    @property
    def started_ns(self) -> int:
        header = _load(self.folder / "journal.json", Header)
        if header.journal_version > JOURNAL_VERSION:
            raise DoctorError(f"{self.folder} was written by a newer tfdoctor. Upgrade tfdoctor to undo it.")
        return header.started_ns

    @property
    def steps(self) -> list[Step]:
        return [Step(folder, self._base) for folder in sorted(self.folder.glob("step-*"))]

    def begin_step(self, summary: str, roots: list[str], packages: list[str] | None) -> Step:
        number = max((int(step.folder.stem[5:]) for step in self.steps), default=0) + 1
        step = Step(self.folder / f"step-{number:03}.saving", self._base)
        step.begin(summary, roots, packages)
        return step

    def close(self) -> None:
        if not any(step.folder.suffix == ".applied" for step in self.steps):
            _discard(self.folder)
            return
        self.folder = _enter(self.folder, "done")
        for old in sorted(self.folder.parent.glob("*.done"))[:-FIXES_KEPT]:
            _discard(old)

    def overlaps(self) -> list[str]:
        """Paths that the fix changed and that have changed again since, which undo would destroy."""
        if any(step.folder.suffix == ".changing" for step in self.steps):
            return []
        known: dict[str, list[Entry | None]] = {}
        for step in self.steps:
            for path, (old, new) in step.record.changes.items() if step.folder.suffix == ".applied" else ():
                # An undo that was cut off leaves each path at any of its earlier states.
                known[path] = [*known.get(path, ()), old, None, new] if self.is_open else [new]
        return sorted(
            path
            for path, states in known.items()
            if not checkpoint.is_bytecode(path)
            and checkpoint.has_real_parents(path, known)
            and not any(checkpoint.is_untouched(path, state) for state in states)
        )

    def revert(self) -> None:
        self.folder = _enter(self.folder, "open")
        for step in reversed(self.steps):
            step.revert()
        _discard(self.folder)


class Journal:
    def __init__(self, state: Path, base: Path) -> None:
        self._folder, self._base = state / "fixes", base

    @property
    def fixes(self) -> list[FixRecord]:
        folders = (*self._folder.glob("*.done"), *self._folder.glob("*.open"))
        return [FixRecord(folder, self._base) for folder in sorted(folders)]

    def begin(self) -> FixRecord:
        self.tidy()
        number = max((int(fix.folder.stem) for fix in self.fixes), default=0) + 1
        folder = self._folder / f"{number:06}.new"
        folder.mkdir(parents=True)
        _write(folder / "journal.json", Header(JOURNAL_VERSION, time.time_ns()))
        return FixRecord(_enter(folder, "open"), self._base)

    def tidy(self) -> None:
        for folder in (*self._folder.glob("*.new"), *self._folder.glob("*.trash")):
            shutil.rmtree(folder, ignore_errors=True)
        if self._folder.is_dir() and not os.listdir(self._folder):
            self._folder.rmdir()


def is_below(path: str, folder: str) -> bool:
    return path.startswith(os.path.join(folder, ""))


def _with_paths(record: StepRecord, convert: Callable[[str], str]) -> StepRecord:
    return StepRecord(
        record.summary,
        record.started_ns,
        [convert(root) for root in record.roots],
        record.packages,
        {convert(path): entry for path, entry in record.before.items()},
        {convert(path): change for path, change in record.changes.items()},
    )


def _enter(folder: Path, state: str) -> Path:
    return folder if folder.suffix == f".{state}" else folder.rename(folder.with_suffix(f".{state}"))


def _discard(folder: Path) -> None:
    shutil.rmtree(_enter(folder, "trash"), ignore_errors=True)


def _write(path: Path, value: Struct) -> None:
    with path.open("w", encoding="ascii") as file:
        # The standard encoder, because it can carry a file name that is not valid Unicode.
        file.write(json.dumps(msgspec.to_builtins(value)))
        file.flush()
        os.fsync(file.fileno())


def _load(path: Path, kind: type[T]) -> T:
    try:
        return msgspec.convert(json.loads(path.read_bytes()), kind)
    except (ValueError, FileNotFoundError) as error:
        raise DoctorError(f"The journal {path} is damaged, so nothing was changed: {error}") from None
