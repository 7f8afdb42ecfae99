"""A file that the program does not find, and that the project has under another path."""

import os
import re
from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import Path

from tfdoctor.project.code.files import folders_in
from tfdoctor.project.declared import relative

_MOST_FOLDERS = 5_000


def whereabouts(path: str, root: Path, here: Path) -> str:
    """Where it is and what to do, for a program that was started in `here`. Empty unless one place fits best."""
    parts = [part for part in re.split(r"[\\/]+", path) if part not in ("", os.curdir)]
    if not parts or os.path.exists(here / path):
        return ""
    ranked = sorted(((_shared_end(parts, one.relative_to(root)), one) for one in _named(parts[-1], root)), reverse=True)
    if not ranked or (ranked[1:] and ranked[1][0] == ranked[0][0]):
        return ""
    shared, found = ranked[0]
    has = f"The project has {relative(found, here)}"
    if shared < len(parts) or os.path.isabs(path):
        return f"{has}. If that is the one, correct the path in the code."
    start = found.parents[shared - 1]
    if list(found.parts[-shared:]) != parts:
        return (
            f"{has}. Upper and lower case differ, which this file system does not ignore. Correct the path in the code."
        )
    if os.sep == "/" and "\\" in path:
        return f"{has}. Only Windows takes a backslash for a separator, so write / in the code."
    return f"{has}, so start the program from the folder {relative(start, here)}."


def _named(name: str, root: Path) -> Iterator[Path]:
    for folder, names in islice(folders_in(root), _MOST_FOLDERS):
        yield from (Path(folder, one) for one in names if one.casefold() == name.casefold())


def _shared_end(parts: list[str], found: Path) -> int:
    pairs = zip(reversed(parts), reversed(found.parts), strict=False)
    return len(list(takewhile(lambda pair: pair[0].casefold() == pair[1].casefold(), pairs)))
