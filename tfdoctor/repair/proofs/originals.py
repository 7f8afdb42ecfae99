"""Two ways to learn what the files were before a run: by watching the job's writes, or by copying the project."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from typing import Protocol

from tfdoctor.errors import DoctorError
from tfdoctor.journal.checkpoint import Entry, Tree, entry_at, is_bytecode, scan
from tfdoctor.repair.proofs import confinement, write_watch
from tfdoctor.repair.proofs.copies import MOST_COPIED, Copies, NoRoom
from tfdoctor.repair.proofs.extent import Extent, is_personal
from tfdoctor.repair.proofs.leftovers import Leftovers
from tfdoctor.repair.proofs.other_writers import busy_job_in
from tfdoctor.repair.proofs.run_files import Before, RunFiles
from tfdoctor.repair.proofs.short_run import ShortRun
from tfdoctor.sizes import MIB, format_size

COPY_VARIABLE = "TFDOCTOR_COPY_PROJECT"
_WAYS_OUT = (
    "Make room, set XDG_STATE_HOME to a folder on a larger disk, or add --unsafe to run without that protection."
)
_WORTH_TELLING = 200 * MIB


class Originals(Protocol):
    def noting(self, run: RunFiles, extent: Extent) -> contextlib.AbstractContextManager[Callable[[], None] | None]:
        """Around one run. It may give a function that the job's first process must call before it starts."""


def originals(copies: Copies, unsafe: bool, tell: Callable[[str], None], progress: Callable[[str], None]) -> Originals:
    if os.environ.get(COPY_VARIABLE) != "1" and write_watch.is_available():
        return Watched(copies, unsafe)
    return _Copied(copies, unsafe, tell, progress)


class Watched:
    """Copies a file just before the job changes it, so it knows the job's changes from everyone else's."""

    def __init__(self, copies: Copies, unsafe: bool) -> None:
        self._copies, self._unsafe = copies, unsafe
        self._seen, self._refused = set[str](), list[str]()
        self.leftovers = Leftovers()

    @contextlib.contextmanager
    def noting(self, run: RunFiles, extent: Extent) -> Iterator[Callable[[], None]]:
        self._seen, self._refused = set(), []
        self.leftovers.begin_a_run()

        def may_go_on(kind: write_watch.Kind, named: list[str]) -> write_watch.Answer:
            # A first import of TensorFlow writes thousands of these, and waits for each answer.
            if all(is_bytecode(path) and ".pyc" in os.path.basename(path) for path in named):
                return True
            paths = _resolved(kind, named)
            if self.leftovers.is_made_again(kind, paths[-1]):
                return "done"
            self.leftovers.note(paths[-1], extent)
            return self._may_go_on(run, extent, kind, named, paths)

        with write_watch.watching(may_go_on) as enter:
            yield enter
        if self._refused:
            raise DoctorError(
                f"The command was about to change {self._refused[0]}, and no copy of it could be kept in "
                f"{self._copies.folder.parent}. So that change was refused. {_WAYS_OUT}"
            )

    def confining(
        self, run: RunFiles, extent: Extent, short: ShortRun, may_listen: bool = False
    ) -> contextlib.AbstractContextManager[Callable[[], None]]:
        """In place of `noting`, for a short run. Whatever is allowed to it is put back, also with --unsafe."""
        strict, everything = Watched(self._copies, unsafe=False), Extent(extent.project, (os.sep,), short.scratch)
        self.leftovers.begin_a_run()

        def may_go_on(kind: write_watch.Kind, named: list[str]) -> write_watch.Answer:
            paths = _resolved(kind, named)
            if paths and self.leftovers.is_made_again(kind, paths[-1]):
                return "done"
            if short.allows(kind, paths, extent) and (
                kind == "connect" or strict._may_go_on(run, everything, kind, named, paths)
            ):
                return True
            short.note_a_refusal()
            return False

        return write_watch.watching(may_go_on, (confinement.FOR_A_SERVER if may_listen else confinement.CALLS).values())

    def _may_go_on(
        self, run: RunFiles, extent: Extent, kind: write_watch.Kind, named: list[str], paths: list[str]
    ) -> bool:
        """`paths` are the `named` ones, resolved."""
        # A link in the project makes what lies behind it part of the project.
        inside = [
            extent.holds(real) or extent.holds(os.path.normpath(path)) for path, real in zip(named, paths, strict=True)
        ]
        try:
            if kind == "write" and (entry := entry_at(paths[0])):
                self._copies.before_write(paths[0], entry)
            wanted = [
                (path, is_inside)
                for path, is_inside in zip(paths, inside, strict=True)
                if not extent.ignores(path) and (is_inside or is_personal(path))
            ]
            is_folder_moved = kind == "move" and wanted and not os.path.islink(paths[0]) and os.path.isdir(paths[0])
            below = [path.removeprefix(paths[0]) for path in scan(paths[:1])] if is_folder_moved else [""]
            for path, is_inside in wanted:
                self._note(run, [path + rest for rest in below], is_inside, kind)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (NoRoom, OSError) as error:
            # The job has our rights, so it will not get at a path that we cannot look at.
            if not (self._unsafe or (isinstance(error, OSError) and not os.path.lexists(paths[-1]))):
                self._refused.append(paths[-1])
                return False
        return True

    def _note(self, run: RunFiles, paths: list[str], is_inside: bool, kind: write_watch.Kind) -> None:
        found: dict[str, Entry | None] = {}
        for path in (path for path in paths if path not in self._seen):
            entry = entry_at(path)
            if entry and entry.kind == "file":
                try:
                    entry = (self._copies.copy if kind == "write" else self._copies.link)(path, entry)
                except (NoRoom, OSError):
                    if is_inside and not self._unsafe:
                        raise
            # A socket or a named pipe has no entry.
            if entry or (is_inside and not os.path.lexists(path)):
                found[path] = entry
            self._seen.add(path)
        if found:
            run.note(Before.of(found, is_put_back=is_inside))


def _resolved(kind: write_watch.Kind, named: list[str]) -> list[str]:
    """A call that makes, removes or moves a name does not follow a link of that name."""
    if kind in ("write", "connect"):
        return [os.path.realpath(path) for path in named]
    parts = (os.path.split(path.rstrip(os.sep) or os.sep) for path in named)
    return [os.path.normpath(os.path.join(os.path.realpath(folder), name)) for folder, name in parts]


class _Copied:
    """Copies the project before the first run, and before each later one only what has changed."""

    def __init__(
        self, copies: Copies, unsafe: bool, tell: Callable[[str], None], progress: Callable[[str], None]
    ) -> None:
        self._copies, self._unsafe, self._tell, self._progress = copies, unsafe, tell, progress
        self._is_shared: bool | None = None

    @contextlib.contextmanager
    def noting(self, run: RunFiles, extent: Extent) -> Iterator[None]:
        if self._is_shared is None:
            self._is_shared = self._has_another_job(extent)
        self._progress("listing the project's files")
        tree = self._copied(run.listing(extent))
        run.note(Before(dict(tree), is_put_back=not self._is_shared, listed=extent))
        yield

    def _has_another_job(self, extent: Extent) -> bool:
        if (pid := busy_job_in(extent.project)) is None:
            return False
        problem = f"Process {pid} is running in {extent.project}, and on this system tfdoctor cannot tell its files "
        problem += "from the command's"
        if not self._unsafe:
            raise DoctorError(
                f"{problem}. So the command was not run. Wait for that job, or add --unsafe: nothing is then put back "
                "after a run, and what a run replaces is kept aside."
            )
        self._tell(f"{problem}. Nothing will be put back after a run.")
        return True

    def _copied(self, tree: Tree) -> Tree:
        files = {path: entry for path, entry in tree.items() if entry.kind == "file"}
        known = {path: copied for path, entry in files.items() if (copied := self._copies.known(path, entry))}
        lacking = sorted(files.keys() - known.keys(), key=lambda path: files[path].size)
        size, room, done, shown = sum(files[path].size for path in lacking), self._copies.room, 0, 0.0
        if size > room:
            problem = (
                f"To protect the project's files from the command, {format_size(size)} must be copied to "
                f"{self._copies.folder.parent}. There is room for {format_size(room)}; "
                f"the limit is {format_size(MOST_COPIED)}."
            )
            if not self._unsafe:
                raise DoctorError(f"{problem} So the command was not run. {_WAYS_OUT}")
            self._tell(f"{problem} The largest files are not protected.")
        elif size > _WORTH_TELLING:
            self._tell(f"Copying the project's {len(lacking):,} files ({format_size(size)}) once, to protect them")
        for path in lacking:
            if (done := done + files[path].size) > room:
                break
            if time.monotonic() - shown > 0.1:
                self._progress(f"copying the project's files, {format_size(done)} of {format_size(size)}")
                shown = time.monotonic()
            # A file that is gone, or that may not be read, is not the job's to change either.
            with contextlib.suppress(FileNotFoundError, PermissionError):
                known[path] = self._copies.copy(path, files[path])
        return tree | known
