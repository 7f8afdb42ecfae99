"""Loaded into a confined run of a Streamlit server. It uploads a picture, types a text and presses each button once."""

import io
import os
import re
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

_LEADS_AWAY = re.compile(r"(?i)clear|reset|stop|delete|remove|log ?out|back|home|train|webcam|camera")
_PICTURES = ("png", "jpg", "jpeg")


class Filler:
    """A finder that finds nothing. Streamlit is whole by the time that its command line is imported."""

    def __init__(self, picture):
        # type: (str) -> None
        self._picture, self._pressed, self._is_done = picture, set(), False  # type: str, set[str], bool

    def find_spec(self, name, path=None, target=None):
        # type: (str, object, object) -> None
        if name not in ("streamlit.web.cli", "streamlit.cli") or self._is_done:
            return
        self._is_done, streamlit = True, sys.modules["streamlit"]
        fillers = dict.fromkeys(("file_uploader", "camera_input"), self._uploaded)  # type: dict[str, Any]
        fillers.update(dict.fromkeys(("button", "form_submit_button"), self._press))
        fillers.update(dict.fromkeys(("text_input", "text_area", "chat_input"), lambda usual, *_, **__: usual or "1"))
        fillers["error"] = _printed
        container = type(streamlit.sidebar)
        for widget, fill in fillers.items():
            if hasattr(container, widget):
                setattr(container, widget, _filled(getattr(container, widget), fill))
                setattr(streamlit, widget, getattr(streamlit._main, widget))

    def _uploaded(self, usual, label="", type=None, accept_multiple_files=False, *_, **__):
        # type: (object, str, Any, object, object, object) -> object
        allowed = [ending for ending in _PICTURES if not type or ending in str(type).lower()]
        if not allowed:
            return usual
        with open(self._picture, "rb") as file:
            upload = _Upload(file.read())
        name = os.path.basename(self._picture).replace("png", allowed[0])
        vars(upload).update(name=name, type="image/png", size=len(upload.getvalue()), id=1, file_id="1")
        return [upload] if accept_multiple_files else upload

    def _press(self, usual, label="", *_, **__):
        # type: (object, str, object, object) -> bool
        """A button that stayed down could make the script start again for ever."""
        is_new = label not in self._pressed
        self._pressed.add(label)
        return is_new and not _LEADS_AWAY.search(str(label))


class _Upload(io.BytesIO):
    pass


def _filled(widget, fill):
    # type: (Any, Any) -> Any
    def filled(container, *arguments, **named):  # type: ignore[no-untyped-def]
        return fill(widget(container, *arguments, **named), *arguments, **named)

    return filled


def _printed(usual, body="", *_, **__):
    # type: (object, object, object, object) -> object
    """An error that the script has caught would show only in the browser."""
    sys.stderr.write("Error: %s\n" % (body,))
    return usual
