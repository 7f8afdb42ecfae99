"""Why Windows would not load a native module."""

import re
from typing import Literal

from msgspec import Struct

# "off-path": Windows finds it, but TensorFlow's own check looks only on PATH.
Trouble = Literal["missing", "off-path", "wrong-machine", "damaged", "lacks-functions", "outdated"]


def is_msvc_runtime(name: str) -> bool:
    return bool(re.fullmatch(r"(msvcp|vcruntime|concrt|vcomp)140(_\w+)?\.dll", name))


class DllCopy(Struct, frozen=True):
    path: str
    # "x64", "x86" or "ARM64"; empty for a file that is no DLL.
    machine: str = ""
    version: str = ""


class DllFault(Struct, frozen=True, kw_only=True):
    # In lower case.
    name: str
    trouble: Trouble
    # The files that lead from the failing module to this one.
    needed_by: tuple[str, ...] = ()
    # The copy that Windows takes, and the others on this machine.
    winner: DllCopy | None = None
    others: tuple[DllCopy, ...] = ()
    # One of the others that has none of these troubles.
    sound: DllCopy | None = None
    functions: tuple[str, ...] = ()
    least_version: str = ""
    # Python loads it before any hook could put another copy in its place.
    loaded_at_start: bool = False


class DllFacts(Struct, frozen=True):
    # The module that would not load, and the loader's error number or NTSTATUS, unsigned.
    module: str = ""
    error: int = 0
    machine: str = "x64"
    system_folder: str = ""
    searched: tuple[str, ...] = ()
    # What TensorFlow's own check looks for before it loads anything.
    demanded: tuple[str, ...] = ()
    faults: tuple[DllFault, ...] = ()
