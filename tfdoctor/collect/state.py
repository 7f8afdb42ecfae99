"""Where tfdoctor keeps its journal and its hook, and what they say."""

import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from tfdoctor.finding import Hook
from tfdoctor.snapshot.environment import Distribution, Interpreter

STATE_FOLDER = ".tfdoctor"
HOOK_NAME = "_tfdoctor_hook"


def state_folders(interpreter: Interpreter) -> list[Path]:
    """In the prefix, and in the user base for `--user` installs, which several Pythons share."""
    folders = [Path(interpreter.prefix, STATE_FOLDER)]
    if interpreter.user_scheme:
        folders.append(Path(interpreter.user_scheme["data"], STATE_FOLDER, f"python{interpreter.series}"))
    return folders


def has_unfinished_fix(interpreter: Interpreter) -> bool:
    return any(any(folder.glob("fixes/*.open")) for folder in state_folders(interpreter))


def is_user_install(interpreter: Interpreter, distributions: Iterable[Distribution]) -> bool:
    site = interpreter.user_scheme.get("purelib")
    return bool(site) and any(dist.location == os.path.realpath(site or "") for dist in distributions)


def read_hook(interpreter: Interpreter) -> Hook:
    for folder in interpreter.path:
        try:
            return msgspec.json.decode(Path(folder, f"{HOOK_NAME}.json").read_bytes(), type=Hook)
        except (OSError, msgspec.DecodeError):
            continue
    return Hook()
