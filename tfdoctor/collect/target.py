"""Choose the interpreter to examine."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from tfdoctor.collect.kernel import kernel_python
from tfdoctor.errors import DoctorError

# This file is in an environment for as long as `--new-env` builds it.
UNFINISHED_BUILD = ".tfdoctor/new-env/unfinished"
_INTERPRETERS = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")
_RECEIPTS = ("pipx_metadata.json", "uv-receipt.toml", ".install_state_v1", ".install_state_v2", "tfdoctor-only")
_TOOL_CACHE = re.compile(r"/(archive-v\d+|pipx(/\.?[Cc]ache)?)$")


def find_python(given: str | None, any_will_do: bool = False) -> str:
    """An absolute path with its links kept: following them would leave the virtual environment.

    With `any_will_do`, as for building a new environment, one that came with the clone is passed over.
    """
    if given is not None:
        return _named(given)
    # A kernel inherits the variables of whatever environment Jupyter was started in.
    if python := kernel_python():
        return os.path.abspath(python)
    conda = os.environ.get("CONDA_PREFIX")
    if (active := os.environ.get("VIRTUAL_ENV")) and not interpreter_in(Path(active)):
        raise DoctorError(
            f"VIRTUAL_ENV names {active}, which has no Python. It may have been moved or deleted. "
            "Activate an environment again, or name one with --python PATH."
        )
    for prefix in (active, None if conda and is_conda_base(conda) else conda):
        if prefix and (python := interpreter_in(Path(prefix))) and not _is_tool_environment(Path(prefix)):
            return python
    for local in _of_the_project():
        if (python := interpreter_in(local)) and not (
            _is_tool_environment(local) or (local / UNFINISHED_BUILD).exists()
        ):
            if not _came_with_the_clone(local):
                return python
            if not any_will_do:
                raise DoctorError(
                    f"{local} is tracked by git, so its Python may be somebody else's program. It was not run. "
                    f"If you trust it, add --python {local}. Otherwise name another environment with --python."
                )
    if not _is_tool_environment(Path(sys.prefix)):
        return sys.executable
    for folder in os.get_exec_path():
        python = shutil.which("python", path=folder) or shutil.which("python3", path=folder)
        if python and not _is_tool_environment(Path(folder).parent):
            return os.path.abspath(python)
    raise DoctorError("No Python environment is active and none is on PATH. Name one with --python PATH.")


def interpreter_in(prefix: Path) -> str | None:
    return next((os.path.abspath(prefix / name) for name in _INTERPRETERS if os.path.lexists(prefix / name)), None)


def is_conda_base(prefix: str) -> bool:
    return os.path.isdir(os.path.join(prefix, "conda-meta")) and (
        os.path.isdir(os.path.join(prefix, "condabin")) or prefix == os.environ.get("MAMBA_ROOT_PREFIX")
    )


def _named(given: str) -> str:
    path = Path(os.path.expanduser(given))
    if given and path.is_dir():
        if python := interpreter_in(path):
            return python
        if not os.access(path, os.R_OK | os.X_OK):
            raise DoctorError(f"{given} cannot be read: permission denied.")
        raise DoctorError(f"{given} is not a Python environment: it has no bin/python or Scripts\\python.exe.")
    if path.is_symlink() and not path.exists():
        if not (path.absolute().parent.parent / "pyvenv.cfg").is_file():
            raise DoctorError(f"{given} links to {os.path.realpath(path)}, which is gone.")
        return os.path.abspath(path)
    if found := (str(path) if path.is_file() else shutil.which(given)):
        return os.path.abspath(found)
    raise DoctorError(f"--python {given}: there is no such interpreter or folder.")


def _of_the_project() -> Iterator[Path]:
    yield Path(".venv")
    # This loads slowly, and most checks name their Python or have one active.
    from tfdoctor.project.manager import environments_of, project_manager

    with contextlib.suppress(DoctorError, OSError):
        manager = project_manager()
        yield from environments_of(manager) if manager else ()


def _came_with_the_clone(prefix: Path) -> bool:
    """Whether git tracks the folder itself as a link, or anything in it that Python would run."""
    # A repository's own settings can name a program for git to run, and a container's user may not own the clone.
    settings = ("-c", "core.fsmonitor=", "-c", "safe.directory=*")
    wanted = (prefix.name, f":(exclude){prefix.name}/.git*")
    git = shutil.which("git")
    if git is None or not any((folder / ".git").exists() for folder in prefix.absolute().parents):
        return False
    return bool(
        subprocess.run([git, *settings, "ls-files", "--", *wanted], cwd=prefix.parent, capture_output=True).stdout
    )


def _is_tool_environment(prefix: Path) -> bool:
    """pipx, `uv tool` and pre-commit leave a receipt; uvx and `pipx run` build theirs inside their caches.

    Being in a cache is not enough: tox, nox and Poetry keep the user's own environments in one.
    """
    if any((prefix / receipt).exists() for receipt in _RECEIPTS):
        return True
    folder = prefix.resolve().parent
    return bool(_TOOL_CACHE.search(folder.as_posix())) and any(
        (cache / "CACHEDIR.TAG").exists() for cache in (folder, folder.parent)
    )
