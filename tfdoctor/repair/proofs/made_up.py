"""Made-up input for the part of a server that uses its model. Only a confined run is given any."""

import contextlib
import json
import re
import shutil
import struct
import zlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

from msgspec import Struct

from tfdoctor.collect.child import LAUNCHER
from tfdoctor.errors import DoctorError
from tfdoctor.project.code.routes import Route
from tfdoctor.text import read_text

PICTURE_NAME = "tfdoctor"
_SIDE, _BOUNDARY = 256, "tfdoctor-boundary"
# It passes for a text, an integer and a float.
_VALUE = "1"
_TAKES_INPUT = re.compile(
    r"\.(?:file_uploader|camera_input|button|form_submit_button|text_(?:input|area)|chat_input)\("
)


class Request(Struct, frozen=True):
    address: str
    method: str = "GET"
    body: bytes | None = None
    headers: dict[str, str] = {}


def request_for(route: Route) -> Request:
    query, form, document = (dict.fromkeys(route.named(part), _VALUE) for part in ("query", "form", "json"))
    address = f"{route.address}?{urlencode(query)}".rstrip("?")
    if route.method == "GET":
        return Request(address)
    if files := route.named("files"):
        body, kind = _multipart(list(form), files), f"multipart/form-data; boundary={_BOUNDARY}"
    elif document:
        body, kind = json.dumps(document).encode(), "application/json"
    else:
        body, kind = urlencode(form).encode(), "application/x-www-form-urlencoded"
    return Request(address, "POST", body, {"Content-Type": kind})


def has_inputs(pages: Sequence[str]) -> bool:
    """Whether one of these Streamlit scripts has a widget that probe/fill_page.py fills in."""
    with contextlib.suppress(DoctorError):
        return any(_TAKES_INPUT.search(read_text(Path(page))) for page in pages)
    return False


def offer_to_a_page(work: Path) -> None:
    """The witness finds the probe and its picture in this folder."""
    shutil.copy(LAUNCHER.with_name("fill_page.py"), work)
    (work / f"{PICTURE_NAME}.png").write_bytes(_picture())


def _multipart(texts: list[str], files: list[str]) -> bytes:
    of_a_picture = f'; filename="{PICTURE_NAME}.png"\r\nContent-Type: image/png'
    parts = [(name, "", _VALUE.encode()) for name in texts] + [(name, of_a_picture, _picture()) for name in files]
    head = f'--{_BOUNDARY}\r\nContent-Disposition: form-data; name="{{}}"{{}}\r\n\r\n'
    framed = (head.format(name, more).encode() + content for name, more, content in parts)
    return b"\r\n".join([*framed, f"--{_BOUNDARY}--\r\n".encode()])


@cache
def _picture() -> bytes:
    """A PNG of one smooth run of colours."""
    rows = (bytes([0, *(value for x in range(_SIDE) for value in (x, y, 128))]) for y in range(_SIDE))
    head = struct.pack(">2I5B", _SIDE, _SIDE, 8, 2, 0, 0, 0)
    chunks = (b"IHDR" + head, b"IDAT" + zlib.compress(b"".join(rows)), b"IEND")
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
