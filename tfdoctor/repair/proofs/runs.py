"""The runs of one fix in one project: each starts from the user's files, and at most one leaves its results."""

import contextlib
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from tfdoctor.collect.state import RunRecord, runs_folder, unsettled_runs
from tfdoctor.errors import DoctorError
from tfdoctor.journal import guard
from tfdoctor.journal.files import write
from tfdoctor.logs.stages import failure_of
from tfdoctor.project.code.routes import Route, routes_to_a_model
from tfdoctor.project.declared import relative
from tfdoctor.repair.proofs.command import run_job
from tfdoctor.repair.proofs.copies import Copies
from tfdoctor.repair.proofs.extent import Extent, extent_of, project_folder
from tfdoctor.repair.proofs.family import end_marked, ending_with_tfdoctor
from tfdoctor.repair.proofs.kept_aside import prune, what_is_kept
from tfdoctor.repair.proofs.made_up import has_inputs, offer_to_a_page
from tfdoctor.repair.proofs.originals import Watched, originals
from tfdoctor.repair.proofs.outcome import reach_of
from tfdoctor.repair.proofs.programs import is_notebook, scripts_in, words_in
from tfdoctor.repair.proofs.replies import with_filled_page, with_replies
from tfdoctor.repair.proofs.run_files import RunFiles
from tfdoctor.repair.proofs.short_run import ShortRun
from tfdoctor.repair.proofs.undefined import first_undefined
from tfdoctor.repair.proofs.witness import Witness
from tfdoctor.snapshot.environment import Interpreter
from tfdoctor.snapshot.job import Job
from tfdoctor.working_folder import working_folder

Noting = Callable[[RunFiles, Extent], contextlib.AbstractContextManager[Callable[[], None] | None]]


class Runs:
    """Use `runs_in_project`."""

    def __init__(
        self, folder: Path, unsafe: bool, tell: Callable[[str], None], progress: Callable[[str], None]
    ) -> None:
        self._folder, self._project, self._tell, self._progress = folder, project_folder(), tell, progress
        self._copies = Copies(folder / "copies")
        self._originals = originals(self._copies, unsafe, tell, progress)
        self.files: list[RunFiles] = []
        # The run whose results are in the project now.
        self._standing: RunFiles | None = None
        # The last short run that showed a fault, and each full run that failed.
        self._late_failure: Job | None = None
        self._full_failures: list[Job] = []

    def run(self, words: Sequence[str], interpreter: Interpreter, timeout: float) -> Job:
        """A job that is still training at the time limit runs once more, with its training cut short."""
        # A slower run would otherwise pass, just by not getting as far as the last failure.
        needed = (2 * job.stage.seconds for job in self._full_failures if not job.interrupted)
        timeout = max(timeout, min(max(needed, default=0), 2 * timeout))
        # Once the failure lies after the training, the short run is the quick way to it.
        short, is_fault = self._short_run(words, interpreter, timeout) if self._late_failure else (None, False)
        if short and is_fault:
            return short
        files = self._next_files()
        job = self._run(words, interpreter, timeout, files, self._originals.noting)
        if job.ran_to_its_end:
            files.end_well()
            return job
        self._take_back(files)
        self._full_failures += [job] * job.stage.broke
        if job.passed and job.can_be_cut_short:
            if not short:
                short, is_fault = self._short_run(words, interpreter, timeout)
            job = short if short and is_fault else replace(job, short=short)
        if job.passed and job.seen == "serving":
            job = self._with_made_up_input(job, words, interpreter, timeout)
        if job.seen in ("training", "computing") and not job.hid_nothing:
            running = [relative(Path(script), working_folder()) for script in job.scripts]
            scripts = words[:1] if is_notebook(words[0]) else running
            job = replace(job, undefined=next(filter(None, map(first_undefined, scripts)), None))
        return job

    def _short_run(self, words: Sequence[str], interpreter: Interpreter, timeout: float) -> tuple[Job | None, bool]:
        """The run, and whether it shows a fault. None where it cannot be confined, or does not get to its training."""
        if not isinstance(self._originals, Watched):
            return None, False
        self._tell("Running the command with its training cut short, to try the code after it")
        with self._confined(self._originals, "-cut-short") as (files, short):
            confining = partial(self._originals.confining, short=short)
            job = self._run(words, interpreter, timeout, files, confining, is_short=True)
        if not short.has_trained:
            self._tell("That run shows nothing. Its training could not be cut short, or it needs the network first")
            return None, False
        job = replace(job, is_short=True)
        if is_fault := self._has_failed_before(job) or short.shows_a_fault(job):
            self._late_failure = job
        return job, is_fault

    def _with_made_up_input(self, served: Job, words: Sequence[str], interpreter: Interpreter, timeout: float) -> Job:
        """A server's first page seldom uses its model."""
        if not isinstance(self._originals, Watched):
            return served
        is_a_page = served.ran_its_page and has_inputs(scripts_in(words))
        routes = routes_to_a_model(Path(self._project), served.scripts) if served.answer else []
        if not (routes or is_a_page):
            return served
        what = ", ".join(map(str, routes)) or "its page"
        self._tell(f"Starting the server again with no network, to give made-up input to {what}")
        with self._confined(self._originals, "-made-up-input") as (files, short):
            if is_a_page:
                offer_to_a_page(files.work)
            confining = partial(self._originals.confining, short=short, may_listen=True)
            asked = self._run(words, interpreter, timeout, files, confining, routes)
        job = with_filled_page(served, asked) if is_a_page else with_replies(served, asked, routes)
        if not job.replies:
            self._tell("That run shows nothing. The server did not answer there, or it needs the network first")
        return job

    @contextlib.contextmanager
    def _confined(self, watched: Watched, ending: str) -> Iterator[tuple[RunFiles, ShortRun]]:
        """For a run of which nothing stays in the project, even if it ends well."""
        files = self._next_files(ending)
        short = ShortRun(files.work, watched.leftovers)
        yield files, short
        self._take_back(files)
        files.discard(short.temporary_paths)

    def _has_failed_before(self, short: Job) -> bool:
        if not short.stage.broke:
            return False
        kind = (failure := failure_of(short.stage)) and failure.exception
        # After a full run, another kind of error may come of the confinement. After a short one, it is no cure.
        alike = (job for job in self._full_failures if (old := failure_of(job.stage)) and old.exception == kind)
        return reach_of(short) in map(reach_of, filter(None, (*alike, self._late_failure)))

    def _next_files(self, ending: str = "") -> RunFiles:
        self._take_back(self._standing)
        files = self._standing = RunFiles(self._folder / f"run-{len(self.files) + 1}{ending}", self._project)
        files.begin()
        self.files.append(files)
        return files

    def _run(
        self,
        words: Sequence[str],
        interpreter: Interpreter,
        timeout: float,
        files: RunFiles,
        noting: Noting,
        routes: Sequence[Route] = (),
        is_short: bool = False,
    ) -> Job:
        witness = Witness(files.work)
        start_up_file = witness.start_up_file(interpreter)
        record = RunRecord(self._project, os.path.realpath(interpreter.prefix), str(start_up_file or ""))
        write(files.work / "run.json", record)
        # A notebook runs in its own folder.
        beside = [os.path.dirname(os.path.abspath(word)) for word in words if is_notebook(word)]
        try:
            with (
                ending_with_tfdoctor(str(files.work), files.heartbeat),
                noting(files, extent_of([*words_in(words), *beside], interpreter)) as enter,
                witness.loaded_by(start_up_file),
            ):
                job = run_job(
                    words, interpreter, timeout, witness, enter, self._pulse(files), self._tell, routes, is_short
                )
        except BaseException:
            self._take_back(files)
            raise
        return job.numbered(len(self.files))

    def settle(self, final: Job | None) -> None:
        """Leave the results of this run in the project, if it ended well, and those of no other."""
        wanted = self.files[final.number - 1] if final and final.ran_to_its_end else None
        if wanted is not self._standing:
            self._take_back(self._standing)
            if wanted:
                wanted.bring_back()
        self.close()

    def close(self) -> None:
        if self._standing and not self._standing.heartbeat.exists():
            self._standing.keep()
            self._standing = None
        if not self._standing:
            _tidy(self._folder)

    def _take_back(self, files: RunFiles | None) -> None:
        if files:
            self._progress("putting the project's files back")
            files.take_back()
            for path in files.changes:
                self._copies.forget(path)
            self._standing = None

    def _pulse(self, files: RunFiles) -> Callable[[str], None]:
        def progress(news: str) -> None:
            with contextlib.suppress(OSError):
                os.utime(files.heartbeat)
            self._progress(news)

        return progress


@contextlib.contextmanager
def runs_in_project(unsafe: bool, tell: Callable[[str], None], progress: Callable[[str], None]) -> Iterator[Runs]:
    """Only one fix at a time runs commands in a project: two would take each other's output for the user's."""
    with contextlib.ExitStack() as stack:
        try:
            home = _home_of(project_folder(), unsafe)
            stack.enter_context(guard.locked(home))
            folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d-%H%M-"), dir=home))
        except DoctorError:
            raise DoctorError("Another tfdoctor is running a command in this project. Wait for it to finish.") from None
        except OSError as error:
            raise DoctorError(
                f"The command was not run, because the project's files cannot be protected: {error}. Set "
                "XDG_STATE_HOME to a folder that you may write to, or add --unsafe to use a temporary folder."
            ) from None
        for sentence in _finished(home):
            tell(sentence)
        prune(runs_folder())
        runs = Runs(folder, unsafe, tell, progress)
        try:
            yield runs
        except BaseException:
            runs.close()
            for sentence in what_is_kept(runs.files):
                tell(sentence)
            raise
        runs.close()


def finish_abandoned(prefix: str | None) -> list[str]:
    """Settle the runs that a killed fix left in this project or with this environment. Returns what was done."""
    wanted = (os.path.realpath(prefix) if prefix else None, project_folder())
    homes = {run.parents[1] for run, record in unsettled_runs() if {record.prefix, record.project} & set(wanted)}
    sentences = []
    for home in sorted(homes):
        with guard.locked(home):
            sentences += _finished(home)
    return sentences


def _finished(home: Path) -> list[str]:
    """The caller holds the project's lock, so no run here is alive."""
    sentences = []
    unsettled = [(run, record) for run, record in unsettled_runs() if run.parents[1] == home]
    for run, record in unsettled:
        files = RunFiles(run, record.project)
        if end_marked(str(files.work)):
            os.utime(files.heartbeat)
        if record.start_up_file:
            Path(record.start_up_file).unlink(missing_ok=True)
        if files.heartbeat.exists():
            files.take_back(after_a_kill=True)
            sentences.append(f"A run of the command was cut off, and its changes in {record.project} were undone")
        else:
            files.keep()
        sentences += what_is_kept([files])
    for work in [*home.glob("*/copies"), *home.glob("*/run-*/work")]:
        _tidy(work.parent if work.name == "copies" else work.parents[1])
    return sentences


def _home_of(project: str, unsafe: bool) -> Path:
    name = f"{Path(project).name[:40].lstrip('.')}-{hashlib.sha256(os.fsencode(project)).hexdigest()[:8]}"
    try:
        runs_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        if not unsafe:
            raise
        return Path(tempfile.mkdtemp(prefix="tfdoctor-runs-"), name)
    return runs_folder() / name


def _tidy(folder: Path) -> None:
    """Leave only what is kept aside."""
    for work in (*folder.glob("run-*/work"), folder / "copies"):
        shutil.rmtree(work, ignore_errors=True)
    for empty in (*folder.glob("run-*"), folder):
        with contextlib.suppress(OSError):
            empty.rmdir()
