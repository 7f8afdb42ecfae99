"""Run the user's command as a proof: in the target environment, for a limited time, keeping its output."""

import collections
import contextlib
import os
import re
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from tfdoctor.collect.child import bytecode_variables
from tfdoctor.errors import DoctorError
from tfdoctor.logs.clean import clean
from tfdoctor.project.code.routes import Route
from tfdoctor.project.manager import variables_for
from tfdoctor.redact import without_secrets
from tfdoctor.repair.proofs.family import Family, adopting_orphans
from tfdoctor.repair.proofs.judging import Sighting, judged, only_serves, used_gpu
from tfdoctor.repair.proofs.programs import Launch, launch_of
from tfdoctor.repair.proofs.visit import Visit, streamlit_variables
from tfdoctor.repair.proofs.witness import JOB_MARK, Witness
from tfdoctor.sizes import KIB
from tfdoctor.snapshot.environment import Interpreter
from tfdoctor.snapshot.job import Job
from tfdoctor.text import decoded

_START_KEPT, _END_KEPT = 32 * KIB, 128 * KIB
_BETWEEN_REPORTS, _BETWEEN_SAMPLES = 30.0, 0.5
# A job computes if it used this share of one core in its last seconds. Waiting and polling use far less.
_BUSY_SHARE, _LAST_SECONDS = 0.05, 10.0
# How long a process in the background gets to show that it is a Python.
_TIME_TO_START = 2.0
# A server may print its traceback after it has answered.
_BETWEEN_LOOKS = 2.0
_LONGEST_STEP, _MORE_STACKS, _MOST_TURNS = 200, 12, 3
_ON_ITS_WAY = ("preparing", "importing", "building")
_TRAINING = re.compile(
    rb"(?i)loss(?:_\w{1,12})?\W{1,4}(?:\d|nan)|\d ?[mu]?s/step|\b(?:step|epoch|iter\w*) +\d+\W+\w+ ?[=:] ?-?\d+\.\d"
    rb"|\b(?:step|epoch|iter\w*) +\d+\W+(?:\w+ )?accuracy\W{1,3}\d|\b(?:cost|loss) (?:after|at) (?:step|epoch|iter)"
)


def run_job(
    words: Sequence[str],
    interpreter: Interpreter,
    timeout: float,
    witness: Witness,
    enter: Callable[[], None] | None,
    progress: Callable[[str], None],
    tell: Callable[[str], None],
    routes: Sequence[Route] = (),
    is_short: bool = False,
) -> Job:
    """`progress` gets the command's latest line many times a second, and `tell` now and then."""
    variables = {**witness.variables(timeout), **streamlit_variables(interpreter)}
    # `uv run` would put back what a step has changed.
    variables |= {"UV_NO_SYNC": "1", **variables_for(interpreter.prefix, interpreter.executable)}
    launch = launch_of(words, Path(variables[JOB_MARK]), _activated(interpreter)["PATH"])
    family = Family(variables[JOB_MARK])
    with adopting_orphans():
        leader = _started(launch.words, interpreter, variables, enter)
        try:
            visit = Visit(family, witness, routes)
            watch = _Watch(leader, family, witness, launch, visit)
            for turn in range(1, _MOST_TURNS + 1):
                cell = launch.cell
                sighting = watch.until_the_end(turn * timeout, progress, tell)
                for _ in range(_MORE_STACKS):
                    if not _may_show_more(sighting, interpreter):
                        break
                    sighting = watch.until_the_end(0, progress, tell)
                if is_short and sighting.was_cut_off and launch.cell > cell:
                    # A notebook often has several models, and each needs its data again.
                    continue
                if turn > 1 or not _is_on_its_way(sighting, interpreter):
                    break
                # Otherwise the whole fix would have to be repeated with a longer limit.
                tell("The command is busy and has not begun its work yet, so it gets as much time again")
            # A line that the interrupt ends has not failed.
            failed_lines, replies = launch.failed_lines(), tuple(visit.replies)
        finally:
            family.stop(leader)
    job = judged(sighting, interpreter)
    # A Python notes this as it ends, which may be after the interrupt.
    job = replace(job, used_gpu=used_gpu([python for python in witness.pythons() if python.is_in(interpreter)]))
    if cell := launch.cell:
        is_in_cell = job.interrupted and job.seen != "serving"
        job = replace(job, cell=cell, finished=cell, where=f"cell {cell}" if is_in_cell else job.where)
    return replace(job, passed_over=launch.passed_over, survived=(*failed_lines, *job.survived), replies=replies)


def _may_show_more(sighting: Sighting, interpreter: Interpreter) -> bool:
    """A silent loop spends part of its time outside the calls that show what it does."""
    if not (sighting.was_cut_off and sighting.is_busy):
        return False
    job = judged(sighting, interpreter)
    return job.seen in ("preparing", "computing") and not job.can_be_cut_short


def _is_on_its_way(sighting: Sighting, interpreter: Interpreter) -> bool:
    return sighting.was_cut_off and sighting.is_busy and judged(sighting, interpreter).seen in _ON_ITS_WAY


class _Watch:
    def __init__(
        self, leader: "subprocess.Popen[bytes]", family: Family, witness: Witness, launch: Launch, visit: Visit
    ) -> None:
        self._leader, self._family, self._witness, self._launch = leader, family, witness, launch
        self._began, self._output, self._visit = time.monotonic(), _Output(leader), visit
        self._left_at: float | None = None
        self._looked_at: float | None = None
        # The time, and the processor's seconds used by then.
        self._samples = collections.deque([(self._began, 0.0)], maxlen=int(_LAST_SECONDS / _BETWEEN_SAMPLES) + 1)

    def until_the_end(self, timeout: float, progress: Callable[[str], None], tell: Callable[[str], None]) -> Sighting:
        reported = time.monotonic()
        while (goes_on := self._goes_on()) and (now := time.monotonic()) - self._began < timeout:
            what = f"cell {cell}" if (cell := self._launch.cell) else "the command"
            status = f"running {what}, {now - self._began:.0f} s: {self._output.last_line}"
            progress(status)
            if now - reported > _BETWEEN_REPORTS:
                tell(f"Still {status}")
                reported = now
            if now - self._samples[-1][0] > _BETWEEN_SAMPLES:
                self._samples.append((now, self._family.processor_seconds()))
                if self._is_visit_over(now):
                    break
            if self._leader.returncode is not None:
                time.sleep(0.1)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._leader.wait(0.1)
        return self._sighting(goes_on)

    def _is_visit_over(self, now: float) -> bool:
        """Whether a server has answered, and more time would show nothing more."""
        self._visit.go_on()
        if not self._visit.status or self._output.trained_at > self._began:
            return self._visit.page in ("ran", "failed")
        self._looked_at = self._looked_at or now
        if now - self._looked_at < _BETWEEN_LOOKS:
            return False
        self._looked_at = now
        return only_serves(self._sighting(was_cut_off=True), self._family.innermost())

    def _goes_on(self) -> bool:
        """A script may start the job in the background, and end."""
        if (status := self._leader.poll()) is None:
            return True
        self._left_at = self._left_at or time.monotonic()
        alive = {member.pid for member in self._family.alive(search=True)}
        if status != 0 or not alive:
            return False
        pythons = self._witness.pythons()
        jobs = [python for python in pythons if python.is_a_job]
        is_starting = alive - {python.pid for python in pythons} and time.monotonic() - self._left_at < _TIME_TO_START
        return not jobs or bool(is_starting) or any(python.pid in alive for python in jobs)

    def _sighting(self, was_cut_off: bool) -> Sighting:
        """Taken before the interrupt: what a job prints or raises after that is no failure."""
        now = time.monotonic()
        window = min(_LAST_SECONDS, (now - self._began) / 3)
        since, used = next((one for one in reversed(self._samples) if now - one[0] >= window), self._samples[0])
        is_busy = self._family.processor_seconds() - used > _BUSY_SHARE * (now - since)
        if was_cut_off:
            self._witness.ask_for_stacks({member.pid for member in self._family.alive()})
        # In this order, a Python that ends meanwhile is not taken for one that vanished.
        alive = {member.pid for member in self._family.alive(search=True)}
        reachable = [self._visit.port] if self._visit.status else [port for _, port in self._family.ports()]
        return Sighting(
            seconds=now - self._began,
            exit_status=self._leader.returncode,
            was_cut_off=was_cut_off,
            output=self._output.text(wait=not was_cut_off),
            pythons=self._witness.pythons(),
            alive=alive,
            is_busy=is_busy or now - self._output.trained_at < window,
            has_trained=self._output.trained_at > self._began,
            ports=reachable or self._family.ports_in_own_networks(),
            page=self._visit.page,
            answer=self._visit.status,
            keeps_visitor_waiting=self._visit.is_kept_waiting,
            is_out_of_reach=not reachable,
        )


class _Output:
    """The start and the end of what a process prints, however much that is."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self._start, self._end = b"", b""
        # When it last printed a training step.
        self.trained_at = float("-inf")
        self._reader = threading.Thread(target=self._read, args=(process,), daemon=True)
        self._reader.start()

    def _read(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdout
        unmatched = b""
        with process.stdout as stream:
            while piece := os.read(stream.fileno(), 64 * KIB):
                room = _START_KEPT - len(self._start)
                self._start, self._end = self._start + piece[:room], (self._end + piece[room:])[-_END_KEPT:]
                # `print` writes each of its arguments alone, so one step may arrive in several pieces.
                *steps, unmatched = _TRAINING.split(unmatched[-_LONGEST_STEP:] + piece)
                if steps:
                    self.trained_at = time.monotonic()

    @property
    def last_line(self) -> str:
        lines = (
            clean("".join(decoded([(self._start + self._end)[-KIB:]])).encode(errors="replace"))
            .decode(errors="replace")
            .strip()
            .splitlines()
        )
        return without_secrets("".join(filter(str.isprintable, lines[-1])))[:100] if lines else ""

    def text(self, wait: bool) -> str:
        # A worker that outlives the command keeps the pipe open.
        self._reader.join(1.0 if wait else 0)
        return "".join(decoded([self._start, b"\n" * (len(self._end) == _END_KEPT), self._end]))


def _started(
    words: Sequence[str], interpreter: Interpreter, variables: dict[str, str], enter: Callable[[], None] | None
) -> "subprocess.Popen[bytes]":
    """In a process group of its own, so that the interrupt reaches its workers and nothing else."""

    def prepare() -> None:
        # A shell starts background jobs with Ctrl-C ignored, and that is inherited.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        if enter:
            enter()

    own = _activated(interpreter)
    program = _program(words[0], interpreter, own["PATH"])
    # On Windows a pipe has the old code page, in which Keras cannot print its progress bar.
    encoding = {"PYTHONIOENCODING": "utf-8"} if interpreter.is_windows else {}
    try:
        return subprocess.Popen(
            [program, *words[1:]],
            env={**encoding, **os.environ, **own, "PYTHONUNBUFFERED": "1", **bytecode_variables(), **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            preexec_fn=None if os.name == "nt" else prepare,
        )
    except OSError as error:
        hint = f" For a script, write: -- python {words[0]}" if words[0].endswith(".py") else ""
        raise DoctorError(f"The command {words[0]} cannot be run: {error.strerror}.{hint}") from None


def _activated(interpreter: Interpreter) -> dict[str, str]:
    folders = [os.path.dirname(interpreter.executable), interpreter.scheme["scripts"]]
    folders += [os.path.join(interpreter.prefix, "Library", "bin")] if interpreter.is_windows else []
    folders += [interpreter.user_scheme["scripts"]] if interpreter.user_scheme else []
    name = {"venv": "VIRTUAL_ENV", "conda": "CONDA_PREFIX", "conda-base": "CONDA_PREFIX"}.get(interpreter.kind)
    path = os.pathsep.join([*dict.fromkeys(folders), *os.get_exec_path()])
    return {"PATH": path, **({name: interpreter.prefix} if name else {})}


def _program(word: str, interpreter: Interpreter, path: str) -> str:
    if re.fullmatch(r"(?i)(python3?|py)(\.exe)?", word):
        return interpreter.executable
    found = shutil.which(word, path=path) or word
    is_python = re.fullmatch(r"(?i)python[\d.]*(\.exe|\.bat|\.cmd)?", Path(found).name) and os.path.exists(found)
    if is_python and not os.path.samefile(os.path.dirname(found) or os.curdir, os.path.dirname(interpreter.executable)):
        raise DoctorError(
            f"The command runs {found}, but the environment to fix is that of {interpreter.executable}. "
            "Write `python` in the command, or name the other environment with --python."
        )
    return found
