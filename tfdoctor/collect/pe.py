"""Read a Windows binary's tables. The file is mapped, so a gigabyte costs no more than a kilobyte."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pefile
from msgspec import Struct

_MACHINES = {0x8664: "x64", 0x14C: "x86", 0xAA64: "ARM64"}
_EXPORTS, _IMPORTS, _RESOURCES = range(3)
# pefile cuts imported names short, so both sides are compared by their start.
_NAME_LENGTH = 500
_SMALL = 16 << 20


class Binary(Struct, frozen=True):
    machine: str = ""
    version: str = ""
    # Function names by DLL name, in lower case. Delay-loaded DLLs cannot stop an import, and are left out.
    imports: dict[str, frozenset[str]] = {}


def read_binary(path: str) -> Binary:
    """Without a machine when the file is no Windows binary, or is cut short."""
    with _opened(path) as image:
        if image is None or any(
            section.PointerToRawData + section.SizeOfRawData > len(image.__data__) for section in image.sections
        ):
            return Binary()
        image.parse_data_directories([_IMPORTS, _RESOURCES] if len(image.__data__) < _SMALL else [_IMPORTS])
        imports: dict[str, frozenset[str]] = {}
        for entry in getattr(image, "DIRECTORY_ENTRY_IMPORT", ()):
            name = _text(entry.dll).lower()
            imports[name] = imports.get(name, frozenset()) | {_text(one.name) for one in entry.imports if one.name}
        version = ""
        for fixed in getattr(image, "VS_FIXEDFILEINFO", ()):
            version = f"{fixed.FileVersionMS >> 16}.{fixed.FileVersionMS & 0xFFFF}.{fixed.FileVersionLS >> 16}"
        machine = image.FILE_HEADER.Machine
        return Binary(_MACHINES.get(machine, f"machine {machine:#x}"), version, imports)


def read_exports(path: str) -> frozenset[str]:
    with _opened(path) as image:
        table = image.OPTIONAL_HEADER.DATA_DIRECTORY[_EXPORTS].VirtualAddress if image else 0
        if not table:
            return frozenset()
        # pefile's own parser gives up after 8192 names, and TensorFlow exports several times that.
        count, names = image.get_dword_at_rva(table + 24), image.get_dword_at_rva(table + 32)
        places = (image.get_dword_at_rva(names + 4 * index) for index in range(min(count or 0, 0xFFFF)))
        return frozenset(_text(image.get_string_at_rva(place, _NAME_LENGTH) or b"") for place in places)


def _text(name: bytes) -> str:
    return name[:_NAME_LENGTH].decode(errors="replace")


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    try:
        image = pefile.PE(path, fast_load=True)
    # pefile wraps an unreadable file's OSError in a bare Exception.
    except Exception:
        yield None
    else:
        with image:
            yield image
