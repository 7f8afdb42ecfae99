"""Which files in a folder are the project's own code and models."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from tfdoctor.errors import DoctorError

MOST_FILES = 50_000
MOST_ENTRIES = 1_000_000
CODE_SUFFIXES = (".py", ".pyw", ".ipynb")
MODEL_SUFFIXES = (".keras", ".h5", ".hdf5")
SAVED_MODEL = "saved_model.pb"

# A folder is taken for data once this many entries in a row in it hold no code.
_DATA_ENTRIES = 5_000
_NOT_OWN = re.compile(
    r"\..*|__pycache__|__MACOSX|__pypackages__|node_modules|(site|dist)-packages|.*\.(egg|egg-info|dist-info)"
    r"|_?vendor(ed|s)?|(third|3rd)[-_]?party|extern(als?)?|bazel-.*",
    re.IGNORECASE,
)
_GENERATED = ("build", "dist", "wandb", "mlruns")
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
_SIDE_FOLDER = re.compile(
    r"(unit_?)?test(s|ing)?|docs?|examples?|samples?|tutorials?|benchmarks?|old|legacy|deprecated|archived?",
    re.IGNORECASE,
)
_SIDE_FILE = re.compile(r"(setup|conftest|noxfile|test_.*|.*_test)\.py")


def is_side_file(relative: Path) -> bool:
    """Tests, documentation and the like, which need things that the program itself does not."""
    return bool(_SIDE_FILE.fullmatch(relative.name)) or any(map(_SIDE_FOLDER.fullmatch, relative.parts[:-1]))


def project_files(root: Path) -> list[Path]:
    """Code and model files, the shallowest first."""
    found = list(islice(_Walk(root).files(), MOST_FILES + 1))
    if len(found) > MOST_FILES:
        raise DoctorError(
            f"{root} holds more than {MOST_FILES:,} scripts, notebooks and models, which is the limit. "
            "Name the scripts that you run, or a smaller folder."
        )
    return [Path(file) for file in sorted(found, key=lambda file: (file.count(os.sep), file))]


def folders_in(root: Path) -> Iterator[tuple[str, list[str]]]:
    """Each of the project's own folders, data too, with the names in it."""
    for folder, inner, files in os.walk(root):
        names = [*inner, *files]
        if folder != str(root) and _is_foreign(folder, set(names)):
            inner.clear()
        else:
            inner[:] = sorted(name for name in inner if not _NOT_OWN.fullmatch(name))
            yield folder, names


class _Walk:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._entries = 0

    def files(self) -> Iterator[str]:
        # Each folder comes with the outermost folder above it that has no code of its own.
        waiting = [(str(self._root), "")]
        barren: dict[str, int] = {}
        while waiting:
            folder, branch = waiting.pop()
            if barren.get(branch, 0) > _DATA_ENTRIES:
                continue
            entries = self._listing(folder)
            is_root = folder == str(self._root)
            if not is_root and _is_foreign(folder, {entry.name for entry in entries}):
                continue
            wanted = [entry.path for entry in entries if _is_wanted(entry)]
            yield from wanted
            if is_root or any(file.endswith(CODE_SUFFIXES) for file in wanted):
                barren[branch], branch = 0, ""
            else:
                branch = branch or folder
                barren[branch] = barren.get(branch, 0) + len(entries)
            # A link may lead out of the project, or in a circle.
            inner = [e.path for e in entries if e.is_dir(follow_symlinks=False) and not _NOT_OWN.fullmatch(e.name)]
            waiting += [(path, branch) for path in sorted(inner, reverse=True)]

    def _listing(self, folder: str) -> list[os.DirEntry[str]]:
        is_root = folder == str(self._root)
        try:
            with os.scandir(folder) as listing:
                entries = list(islice(listing, _DATA_ENTRIES + 1))
                if is_root or any(entry.name.endswith(CODE_SUFFIXES) for entry in entries):
                    entries += islice(listing, MOST_ENTRIES)
        except OSError as error:
            if is_root:
                raise DoctorError(f"{folder} cannot be read: {error.strerror}") from None
            return []
        self._entries += len(entries)
        if self._entries > MOST_ENTRIES:
            raise DoctorError(
                f"{self._root} holds more than {MOST_ENTRIES:,} files and folders, which is the limit. "
                "Name the scripts that you run, or a smaller folder."
            )
        return entries


def _is_wanted(entry: os.DirEntry[str]) -> bool:
    name = entry.name
    has_suffix = name.endswith(CODE_SUFFIXES + MODEL_SUFFIXES) or name == SAVED_MODEL
    return has_suffix and not name.startswith(".") and os.path.isfile(entry)


def _is_foreign(folder: str, names: set[str]) -> bool:
    if names & _ENVIRONMENT_MARKS:
        return True
    if os.path.basename(folder) in _GENERATED and "__init__.py" not in names:
        return True
    # An old virtualenv has no pyvenv.cfg, and `pip install --target` leaves only its records.
    is_virtualenv = any(name in names and Path(folder, name, "activate").exists() for name in ("bin", "Scripts"))
    return is_virtualenv or any(name.endswith(".dist-info") for name in names)
