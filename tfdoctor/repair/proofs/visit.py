"""A server does its work only for a visitor, so it gets one. Only ports that the job itself has opened are asked."""

import contextlib
import http.client
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import psutil

from tfdoctor.project.code.routes import Route
from tfdoctor.repair.proofs.family import Family
from tfdoctor.repair.proofs.made_up import Request, request_for
from tfdoctor.repair.proofs.witness import Witness
from tfdoctor.sizes import KIB
from tfdoctor.snapshot.environment import Interpreter
from tfdoctor.snapshot.job import Reply
from tfdoctor.text import decoded

# What became of a Streamlit script. Empty where the job is no Streamlit server.
Page = Literal["", "unanswered", "ran", "failed"]
# Streamlit runs the script for its health check, and not for `/`. Since Streamlit 1.18, and before it.
_ADDRESSES = ("/_stcore/script-health-check", "/script-health-check")
_ANSWERS: dict[bytes, Page] = {b"ok": "ran", b"error": "failed"}
_THIS_MACHINE = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_LONGEST_PAGE, _START_KEPT = 1024 * KIB, 2 * KIB
_BETWEEN_LISTINGS = 2.0


def streamlit_variables(interpreter: Interpreter) -> dict[str, str]:
    if not any(Path(folder, "streamlit").is_dir() for folder in interpreter.path):
        return {}
    # Otherwise it asks for an e-mail address, opens a browser, and draws tracebacks in boxes.
    quiet = {"STREAMLIT_SERVER_HEADLESS": "true", "STREAMLIT_LOGGER_ENABLE_RICH": "false"}
    return {"STREAMLIT_SERVER_SCRIPT_HEALTH_CHECK_ENABLED": "true", **quiet}


class Visit:
    def __init__(self, family: Family, witness: Witness, routes: Sequence[Route]) -> None:
        """Each of `routes` gets a made-up request, which only a confined run may be given."""
        self._family, self._witness, self._routes = family, witness, routes
        self.replies: list[Reply] = []
        self.page: Page = ""
        # The port that has answered `GET /`, and the status of its answer.
        self.port, self.status = 0, 0
        self._asked: set[int] = set()
        self._listed_at = float("-inf")
        self._thread: threading.Thread | None = None

    @property
    def is_kept_waiting(self) -> bool:
        """Whether `GET /` was sent, and has been neither answered nor refused."""
        return bool(self._asked and not self.status and self._thread and self._thread.is_alive())

    def go_on(self) -> None:
        """Asks as soon as the job listens, and does not wait for the answer."""
        if self.status or self.page in ("ran", "failed") or (self._thread and self._thread.is_alive()):
            return
        if any(map(_is_streamlit, self._family.alive())):
            self.page = "unanswered"
            self._thread = threading.Thread(target=self._ask_streamlit, args=(self._family.ports(),), daemon=True)
        elif ports := self._new_http_ports():
            self._thread = threading.Thread(target=self._ask_for_the_root, args=(ports,), daemon=True)
        else:
            return
        self._thread.start()

    def _new_http_ports(self) -> list[tuple[str, int]]:
        """A job that waits for a simulator or a worker on its own socket would take the request for that."""
        servers = {python.pid for python in self._witness.pythons() if python.speaks_http and not python.is_a_kernel}
        # Listing a process's sockets is slow on some systems.
        if not servers or time.monotonic() - self._listed_at < _BETWEEN_LISTINGS:
            return []
        self._listed_at = time.monotonic()
        ports = {port: host for host, port in self._family.ports(of=servers) if port not in self._asked}
        return [(host, port) for port, host in ports.items()]

    def _ask_for_the_root(self, ports: Sequence[tuple[str, int]]) -> None:
        for host, port in ports:
            self._asked.add(port)
            for status, _ in _answer(host, port, Request("/")):
                for route in self._routes:
                    answers = _answer(host, port, request_for(route))
                    self.replies += [Reply(str(route), one, "".join(decoded([text]))) for one, text in answers]
                self.port, self.status = port, status
                return

    def _ask_streamlit(self, ports: Sequence[tuple[str, int]]) -> None:
        answers = (answer for pair in ports for address in _ADDRESSES for answer in _answer(*pair, Request(address)))
        self.page = next((_ANSWERS[text] for _, text in answers if text in _ANSWERS), "unanswered")
        if self.page == "unanswered" and ports:
            self.page = next((python.page for python in self._witness.pythons() if python.page), self.page)


def _answer(host: str, port: int, request: Request) -> Iterator[tuple[int, bytes]]:
    """Its status and its first bytes, if there is one. No proxy is used, and no redirect is followed."""
    connection = http.client.HTTPConnection(_THIS_MACHINE.get(host, host), port)
    try:
        with contextlib.closing(connection):
            connection.request(request.method, request.address, request.body, request.headers)
            response = connection.getresponse()
            # A page is read whole, since a server may print an error when its visitor hangs up.
            answer = response.status, response.read(min(response.length or 10, _LONGEST_PAGE))[:_START_KEPT]
    except (OSError, http.client.HTTPException):
        return
    yield answer


def _is_streamlit(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error, OSError):
        words = process.cmdline()
        return "run" in words and any(Path(word).stem == "streamlit" for word in words[: words.index("run")])
    return False
