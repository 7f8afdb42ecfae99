"""What runs leave outside the project: how the user is told of it, and how long it stays."""

import contextlib
import os
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from tfdoctor.repair.proofs.run_files import RunFiles
from tfdoctor.sizes import GIB, MIB

DAYS_KEPT, MOST_OUTPUT = 30, 10 * GIB
_MOST_NAMED = 3


def what_is_kept(runs: Sequence[RunFiles]) -> list[str]:
    """Sentences that name the files and their folder."""
    sentences = []
    if outputs := [run.output for run in runs if run.output.exists()]:
        where = outputs[0] if len(outputs) == 1 else outputs[0].parent.with_name("run-*") / "output"
        sentences.append(
            f"What unfinished runs wrote ({_listed(_names(runs, outputs))}) was taken back, and is in {where}"
        )
    for run in runs:
        if run.replaced.exists():
            names = _listed(_names([run], [run.replaced]))
            sentences.append(f"The earlier content of {names} is kept for {DAYS_KEPT} days in {run.replaced}")
    if lost := [path for run in runs for path in run.unprotected]:
        sentences.append(f"There was no room for a copy of {_listed(lost)}, and the command's change to it stays")
    return sentences


def prune(folder: Path) -> None:
    """Remove what is too old. Past the limit on size, remove the large files of the oldest output too."""
    settled = [fix for fix in folder.glob("*/*/") if fix.is_dir() and not (fix / "copies").exists()]
    total = 0
    with contextlib.suppress(OSError):
        for fix in sorted(settled, key=os.path.getmtime, reverse=True):
            if time.time() - os.path.getmtime(fix) > DAYS_KEPT * 86400:
                for output in (*map(Path.resolve, fix.glob("run-*/output")), fix):
                    shutil.rmtree(output, ignore_errors=True)
            for file in (file for output in fix.glob("run-*/output") for file in _files(output)):
                size = file.lstat().st_size
                total += size
                # A small file may be one that the user saved during the run.
                if total > MOST_OUTPUT and size >= MIB:
                    file.unlink()


def _files(folder: Path) -> list[Path]:
    return [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]


def _names(runs: Sequence[RunFiles], folders: Sequence[Path]) -> list[str]:
    """A file from outside the project is kept below its whole path, and is named by that."""
    changed = {path for run in runs for path in run.changes}
    below = {str(file.relative_to(folder)) for folder in folders for file in _files(folder)}
    names = (os.sep + name if os.sep + name in changed else name for name in below)
    return sorted(names, key=lambda name: (name.count(os.sep), name))


def _listed(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")
