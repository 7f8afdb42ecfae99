"""Remember a tree so that any change to it can be taken back, with no installer and no network.

Files are kept as hard links, since installers replace files and do not edit them. The few that some installers do
edit are copied.
"""

import contextlib
import hashlib
import os
import shutil
import stat
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tfdoctor.collect.state import STATE_FOLDER
from tfdoctor.errors import DoctorError
from tfdoctor.sizes import MIB

_LARGEST_SCRIPT = MIB
_LARGEST_HASHED = 8 * MIB
# Beside a root's own files: our journal, and a conda base's package cache and other environments.
_SKIPPED = (STATE_FOLDER, "pkgs", "envs", "conda-bld", ".git")


class Entry(Struct, frozen=True, array_like=True):
    kind: Literal["file", "folder", "link"]
    mode: int = 0
    size: int = 0
    mtime_ns: int = 0
    inode: int = 0
    # A link's target; for a file, its backup's name before the change and its SHA-256 after.
    note: str = ""

    def same_as(self, other: "Entry | None") -> bool:
        if other is None or self.kind != other.kind:
            return False
        if self.kind == "link":
            return self.note == other.note
        return (self.mode, self.size, self.mtime_ns, self.inode) == (
            other.mode,
            other.size,
            other.mtime_ns,
            other.inode,
        )


Tree = dict[str, Entry]
# Each changed path, before and after; None where it did not exist.
Changes = dict[str, tuple[Entry | None, Entry | None]]


def entry_at(path: str) -> Entry | None:
    try:
        found = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    mode = stat.S_IMODE(found.st_mode)
    if stat.S_ISLNK(found.st_mode):
        return Entry("link", note=os.readlink(path))
    if stat.S_ISDIR(found.st_mode):
        return Entry("folder", mode)
    return Entry("file", mode, found.st_size, found.st_mtime_ns, found.st_ino) if stat.S_ISREG(found.st_mode) else None


def scan(roots: Iterable[str]) -> Tree:
    tree = {}
    queue = [(root, True) for root in roots]
    while queue:
        path, is_root = queue.pop()
        if path not in tree and (entry := entry_at(path)):
            tree[path] = entry
            if entry.kind == "folder":
                queue += [
                    (os.path.join(path, name), False) for name in os.listdir(path) if not (is_root and name in _SKIPPED)
                ]
    return tree


def save(roots: list[str], backups: Path) -> Tree:
    backups.mkdir()
    tree = scan(roots)
    for number, (path, entry) in enumerate(tree.items()):
        if entry.kind != "file":
            continue
        backup = os.path.join(backups, str(number))
        tree[path] = replace(entry, note=str(number))
        if path not in roots and not _is_edited_in_place(path, entry):
            with contextlib.suppress(OSError):
                os.link(path, backup)
                continue
        shutil.copy2(path, backup)
    return tree


def _is_edited_in_place(path: str, entry: Entry) -> bool:
    folder = os.path.basename(os.path.dirname(path))
    return (
        path.endswith(".pth")
        or folder == "conda-meta"
        or (folder in ("bin", "Scripts") and entry.size < _LARGEST_SCRIPT)
    )


def differences(before: Tree, roots: list[str]) -> Changes:
    after = scan(roots)
    pairs = {path: (before.get(path), after.get(path)) for path in {*before, *after}}
    return {path: (old, new) for path, (old, new) in pairs.items() if old is None or not old.same_as(new)}


def with_digests(changes: Changes) -> Changes:
    return {
        path: (old, replace(new, note=_digest(path, new)) if new and new.kind == "file" else new)
        for path, (old, new) in changes.items()
    }


def _digest(path: str, entry: Entry) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest() if entry.size <= _LARGEST_HASHED else ""


def is_untouched(path: str, expected: Entry | None) -> bool:
    """Whether a path is as a change left it. Copying an environment alters times, so content has the last word."""
    found = entry_at(path)
    if found is None or expected is None or found.kind != expected.kind:
        return found is None and expected is None
    if found.kind != "file":
        return found.note == expected.note
    return found.size == expected.size and (
        found.mtime_ns == expected.mtime_ns or _digest(path, found) == expected.note
    )


def is_bytecode(path: str) -> bool:
    return "__pycache__" in path.split(os.sep)[-2:]


def restore(changes: Changes, backups: Path, since_ns: int) -> None:
    """Put back what was there before. It takes no free space, and can be repeated after a crash."""
    ordered = sorted(changes.items(), key=lambda item: len(item[0]))
    for path in _new_bytecode(changes, since_ns):
        os.unlink(path)
        with contextlib.suppress(OSError):
            os.rmdir(os.path.dirname(path))
    for path, (old, new) in reversed(ordered):
        found = entry_at(path) if new and has_real_parents(path, changes) else None
        if found and (old is None or old.kind != found.kind):
            _remove(path, found)
    for path, (old, _) in ordered:
        if old:
            _put_back(path, old, backups)
    for path, (old, _) in reversed(ordered):
        if old and old.kind == "folder":
            os.chmod(path, old.mode)


def has_real_parents(path: str, changes: Container[str]) -> bool:
    """A path must not be reached through a link that has taken a changed folder's place."""
    parent = os.path.dirname(path)
    return parent not in changes or (not os.path.islink(parent) and has_real_parents(parent, changes))


def _new_bytecode(changes: Changes, since_ns: int) -> Iterator[str]:
    """What Python has compiled from the changed files since the change."""
    for folder in {os.path.dirname(path) for path in changes if path.endswith(".py")}:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            for found in list(os.scandir(os.path.join(folder, "__pycache__"))):
                source = os.path.join(folder, found.name.partition(".")[0] + ".py")
                if source in changes and found.stat().st_mtime_ns >= since_ns:
                    yield found.path


def _remove(path: str, found: Entry) -> None:
    if found.kind != "folder":
        _make_replaceable(path)
        os.unlink(path)
    # A folder that still has something in it holds files of someone else's.
    elif not os.listdir(path):
        os.rmdir(path)


def _make_replaceable(path: str) -> None:
    if os.name == "nt" and os.path.exists(path):
        os.chmod(path, stat.S_IWRITE)


def _put_back(path: str, old: Entry, backups: Path) -> None:
    if old.kind == "folder":
        os.makedirs(path, exist_ok=True)
        return
    os.makedirs(os.path.dirname(path), exist_ok=True)
    if old.kind == "link":
        if not old.same_as(entry_at(path)):
            Path(path).unlink(missing_ok=True)
            os.symlink(old.note, path)
        return
    backup = backups / old.note
    # Without a backup, an earlier run has moved it back already.
    if backup.exists():
        if os.path.isdir(path) and not os.path.islink(path):
            raise DoctorError(
                f"{path} was a file, and is now a folder with other files in it. Move it away, and undo again."
            )
        _make_replaceable(path)
        if os.path.islink(path):
            os.unlink(path)
        shutil.move(backup, path)
    os.chmod(path, old.mode)


def prune(changes: Mapping[str, tuple[Entry | None, Entry | None]], backups: Path) -> None:
    needed = {old.note for old, _ in changes.values() if old and old.kind == "file"}
    for name in set(os.listdir(backups)) - needed:
        # Windows cannot unlink a name of a file that is in use; the spare link does no harm.
        with contextlib.suppress(OSError):
            os.unlink(os.path.join(backups, name))
