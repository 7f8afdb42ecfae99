"""Fixes for any package, with no rule: the failure says who asked whom for what, and dates say what once fitted."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from tfdoctor import knowledge
from tfdoctor.finding import CHANNELS_FIRST, NO_WINDOWS, ONE_THREAD, PLAIN_FOLDERS, SOFT_PLACEMENT, Change, Fix, Hook
from tfdoctor.knowledge import dating, imports
from tfdoctor.knowledge.api_names import LAST_KERAS_2, Setup
from tfdoctor.logs.failure import OWN
from tfdoctor.logs.stages import failure_of, stage_log
from tfdoctor.rules.code.releases import has_keras_3, installed_setup, keras_3_stamp, ways_to
from tfdoctor.rules.code.wanted_packages import installs
from tfdoctor.rules.packages.suspects import KERASES, Parties, suspects_of
from tfdoctor.rules.shared.blame import Fault, calls_load_model, cure_of
from tfdoctor.rules.shared.remedies import install, pip_command, reinstall, renew
from tfdoctor.snapshot.names import TENSORFLOWS, as_version, parse_requirement, satisfies, series
from tfdoctor.snapshot.snapshot import Snapshot
from tfdoctor.snapshot.stage import COMMAND, Stage

_TOO_SMALL = r"(?i)negative (?:dimension|value)|would be negative"
_IMAGES = r"[\[(](?:\?|None|\d+), ?(\d+), ?(\d+), ?\d+[\])]"
# A layer that was built for such images has taken their width for the number of channels.
_OTHER_CHANNELS = r"input channels does not match corresponding dimension of filter, (\d+) != (\d+)"


def fixes_for(snapshot: Snapshot, stage: Stage) -> list[Fix]:
    """The one order of the general remedies, which docs/search.md lists. None for a program's own error."""
    if snapshot.tensorflow is None:
        return []
    if nightly := _without_nightly(snapshot):
        return [nightly]
    by_failure = _by_failure(snapshot, stage)
    if stage.name == COMMAND or (stage.module and (by_failure or imports.is_standard(stage.module))):
        # TensorFlow itself works, so its dependencies are not in question.
        return by_failure
    if not (suspects := suspects_of(snapshot, stage)):
        return []
    fixes = [*_for_tensorflow(snapshot, stage, suspects), *(fix for fix in by_failure if fix.safety == "safe")]
    if snapshot.healed_without(suspects[0]):
        removal = (pip_command(snapshot, "uninstall", suspects[0]),)
        fixes.append(Fix("unsafe", f"Uninstall {suspects[0]}", removal, Change(uninstall=(suspects[0],))))
    return fixes


def _without_nightly(snapshot: Snapshot) -> Fix | None:
    """A package and its nightly build write one folder, and no version imports among the other's files."""
    packages = snapshot.packages
    for name in (stage.package for stage in snapshot.package_stages if stage.broke and stage.package):
        if (dist := packages.get(name)) and packages.get(other := f"{name}-nightly") and other not in packages.core:
            commands = (pip_command(snapshot, "uninstall", other), *reinstall(snapshot, dist).commands)
            summary = f"Remove {other}, whose files are mixed with those of {dist.label}"
            return Fix("unsafe", summary, commands, Change(uninstall=(other,), reinstall=(name,)))
    return None


def _for_tensorflow(snapshot: Snapshot, stage: Stage, suspects: list[str]) -> Iterator[Fix]:
    """TensorFlow's release date is known, so these need no search. They serve a crash too, which names nothing."""
    packages, tensorflow = snapshot.packages, snapshot.tensorflow or snapshot.packages.tensorflows[0]
    unmet = [
        c.name + c.specifier for c in packages.conflicts if c.declarer.name in TENSORFLOWS and c.name not in TENSORFLOWS
    ]
    if unmet:
        yield install(snapshot, "Meet TensorFlow's declared requirements", *unmet)
    yield reinstall(snapshot, packages.live[suspects[0]])
    dated = _dated_version(tensorflow.version)
    date, occasion = knowledge.release_date(dated), f"when {tensorflow.name} {dated} came out"
    for name in [name for name in suspects if name not in TENSORFLOWS][:2]:
        if date:
            yield renew(snapshot, f"Move {name} to its release of {date}, {occasion}", [name], date)
        yield renew(snapshot, f"Upgrade {name}", [name])
    if date and "numpy" in packages.core and set(suspects) <= set(TENSORFLOWS):
        # A NumPy that is too new fails in TensorFlow's own frames, more often than any other dependency does.
        yield renew(snapshot, f"Move numpy to its release of {date}, {occasion}", ["numpy"], date)
    if date:
        everything = sorted(packages.core - {*TENSORFLOWS, "pip"})
        yield renew(snapshot, f"Move all of TensorFlow's dependencies to their releases of {date}", everything, date)
    if suspects[0] not in TENSORFLOWS and stage in snapshot.stages:
        yield reinstall(snapshot, packages.tensorflows[-1])


def _dated_version(version: str) -> str:
    """A patch or candidate that the table lacks comes from its series' branch, so the last one listed stands in."""
    row = knowledge.release(version)
    if row is None or knowledge.release_date(version):
        return version
    return max(row.dates, key=as_version, default=version)


def _by_failure(snapshot: Snapshot, stage: Stage) -> list[Fix]:
    """The smallest first, and the unsafe last."""
    failure, trace = failure_of(stage), snapshot.traces.get(stage.name)
    if failure is None or trace is None:
        return []
    said = stage_log(stage).text[failure.start : failure.end]
    fixes = [*installs(snapshot, failure, trace, said), *_Fixes(snapshot, stage, failure, trace).fixes()]
    return sorted(fixes, key=lambda fix: (fix.safety != "safe", _moves_a_pin(snapshot, fix)))


def _moves_a_pin(snapshot: Snapshot, fix: Fix) -> bool:
    change = fix.change or Change()
    moved = {*change.renew, *(parse_requirement(text).name for text in change.require)}
    moved |= {change.seek.distribution} if change.seek else set()
    return any(
        need.name in moved
        and "==" in need.requirement
        and (dist := snapshot.packages.get(need.name))
        and satisfies(dist.version, parse_requirement(need.requirement).specifier)
        for need in snapshot.needs
    )


class _Fixes(Parties):
    def fixes(self) -> Iterator[Fix]:
        missing = self.failure.missing
        yield from self._plain_folders()
        if missing and missing.whole_package and missing.package not in self.trace.owners:
            # Nothing but an install brings it, unless a newer caller no longer asks for it.
            yield from self._callers_forward() if self.failure.raiser != OWN else ()
            return
        if re.match("bad marshal data|unknown opcode", self.failure.message) and not self.failure.importing:
            # Only the Python that compiled a saved Lambda layer can run it.
            return
        if "matplotlib" in self.failure.packages and cure_of(self.failure) == "no windows":
            summary = "Let Matplotlib draw into files while there is no display, whatever backend the code names"
            yield Fix("safe", summary, change=Change(hook=Hook(variables={NO_WINDOWS: "1"})))
            return
        if cure_of(self.failure) == "lenient matplotlib":
            summary = "Install Matplotlib 3.4, the last that takes a float for the size of a grid"
            yield install(self.snapshot, summary, "matplotlib>=3.4,<3.5")
            return
        yield from self._as_the_model_was_saved()
        yield from self._channels_first()
        yield from self._soft_placement()
        yield from self._one_thread()
        yield from self._lenient_numpy()
        yield from self._older_kernel()
        if not self.is_suspect():
            yield from self._keras_2()
            return
        yield from self._declared()
        yield from self._headless()
        yield from self._callers_forward()
        yield from self._keras_2()
        yield from self._callee()
        yield from self._callers_back()
        yield from self._step_back()
        yield from self._tensorflow_back()

    def _as_the_model_was_saved(self) -> Iterator[Fix]:
        """Each release of Keras 3 writes settings that the one before does not know."""
        keras, stamp = self.snapshot.packages.get("keras"), keras_3_stamp(self.snapshot)
        may_be_keras = "keras" in self.failure.packages or not self.failure.frames
        if keras and stamp and may_be_keras and satisfies(keras.version, f">=3,<{stamp}"):
            summary = f"Install the Keras that saved the model, {stamp}"
            yield install(self.snapshot, summary, f"keras>={stamp},=={series(stamp)}.*")
        is_loading = calls_load_model(self.failure) and not self.blame.is_final
        if keras and not stamp and may_be_keras and is_loading and satisfies(keras.version, ">=3"):
            yield renew(self.snapshot, "Upgrade keras, since a later release may have saved the model", ["keras"])

    def _plain_folders(self) -> Iterator[Fix]:
        """An empty __init__.py is easily lost when a project is uploaded, and Python 2 cannot do without it."""
        missing, code = self.failure.missing, self.snapshot.code
        is_lacking = missing and missing.kind == "module" and self.snapshot.interpreter.series == "2.7"
        if missing and is_lacking and code and missing.name.partition(".")[0] in code.own:
            summary = "Let Python 2 import from a folder that has no __init__.py, as Python 3 does"
            yield Fix("safe", summary, change=Change(hook=Hook(variables={PLAIN_FOLDERS: "1"})))

    def _channels_first(self) -> Iterator[Fix]:
        """The author's keras.json may have said so, and such a file is never part of a project."""
        failure = self.failure
        is_in_keras = any("keras" in frame.file for frame in failure.frames)
        shape = re.search(_TOO_SMALL, failure.message) and re.search(_IMAGES, failure.message)
        shape = shape or re.search(_OTHER_CHANNELS, failure.message)
        # Nobody's images are three pixels high and much wider.
        if is_in_keras and shape and int(shape[1]) <= 3 and int(shape[2]) >= 10:
            summary = 'Put the channels first, as "image_data_format": "channels_first" in keras.json does'
            yield Fix("safe", summary, change=Change(hook=Hook(variables={CHANNELS_FIRST: "1"})))

    def _soft_placement(self) -> Iterator[Fix]:
        wants_a_gpu = cure_of(self.failure) == "soft placement" and "gpu:" in self.failure.message.lower()
        if self.snapshot.is_for_the_cpu and wants_a_gpu:
            summary = "Let the CPU stand in for the GPU that the code asks for, as allow_soft_placement=True does"
            yield Fix("safe", summary, change=Change(hook=Hook(variables={SOFT_PLACEMENT: "1"})))

    def _one_thread(self) -> Iterator[Fix]:
        """Flask answered in its main thread until 1.0."""
        job = self.snapshot.job
        if job and job.answer and self.snapshot.packages.get("flask") and cure_of(self.failure) == "one thread":
            summary = "Let Flask answer in the thread that loaded the model, as threaded=False with no reloader does"
            yield Fix("safe", summary, change=Change(hook=Hook(variables={ONE_THREAD: "1"})))

    def _lenient_numpy(self) -> Iterator[Fix]:
        """TensorFlow 1.4 asks for a later NumPy, and Python 3.7 has no wheel of this one."""
        snapshot, numpy = self.snapshot, self.snapshot.packages.get("numpy")
        is_old = satisfies(snapshot.packages.tensorflows[0].version, "<1.4") and satisfies(
            snapshot.interpreter.series, "<3.7"
        )
        if is_old and numpy and satisfies(numpy.version, ">=1.12") and cure_of(self.failure) == "lenient numpy":
            summary = "Install NumPy 1.11, the last that takes a float or an array of one number as an index"
            yield install(snapshot, summary, "numpy>=1.11,<1.12")

    def _older_kernel(self) -> Iterator[Fix]:
        """Until IPython 7, a cell could import from `__future__` in any line."""
        job = self.snapshot.job
        if job and job.cell and "from __future__ imports must" in self.failure.message:
            summary = "Install IPython 6, which allows an import from __future__ in the middle of a cell"
            yield install(self.snapshot, summary, "ipython<7", "ipykernel<6")

    def _declared(self) -> Iterator[Fix]:
        involved = {*self.trace.owners.values(), self.callee}
        conflicts = [c for c in self.snapshot.packages.conflicts if c.name not in TENSORFLOWS]
        for declarer in dict.fromkeys(c.declarer for c in conflicts if c.declarer.name in involved):
            unmet = [c.name + c.specifier for c in conflicts if c.declarer == declarer]
            yield install(self.snapshot, f"Meet the requirements that {declarer.name} declares", *unmet)

    def _headless(self) -> Iterator[Fix]:
        """OpenCV's usual build needs a desktop's libraries, which servers and containers lack."""
        missing, name = self.failure.missing, self.trace.owners.get("cv2", "")
        if missing and missing.kind == "library" and self.failure.raiser == "cv2" and not name.endswith("headless"):
            version = self.snapshot.packages.live[name].version
            summary = f"Replace {name} by its headless build, which needs no screen"
            yield install(self.snapshot, summary, f"{name}-headless<={version}", safety="unsafe", uninstall=(name,))

    def _callers_forward(self) -> Iterator[Fix]:
        for name in self.callers:
            version = self.snapshot.packages.live[name].version
            if major := as_version(version).major:
                summary = f"Upgrade {name} within its major version"
                yield install(self.snapshot, summary, f"{name}>{as_version(version).public},<{major + 1}")
            yield install(self.snapshot, f"Upgrade {name}", f"{name}>{as_version(version).public}")

    def _callee(self) -> Iterator[Fix]:
        snapshot, name, missing = self.snapshot, self.callee, self.failure.missing
        if not self.can_move(name):
            return
        if missing and (sought := self.sought()):
            summary = f"Install the newest {name} that has {sought}"
            yield Fix("safe", summary, change=Change(seek=sought))
        if self.asker:
            yield self._as_of_release(name, self.asker)
        yield from self._as_of_project(name)
        if self.asker and not (missing and self.sought()):
            yield renew(snapshot, f"Upgrade {name}", [name])
        if self.failure.raiser in self.trace.owners and self.trace.owners[self.failure.raiser] == name and missing:
            # It lacks a part of itself.
            yield reinstall(snapshot, snapshot.packages.live[name])

    def _callers_back(self) -> Iterator[Fix]:
        """For a caller that is too new, where the callee cannot follow it."""
        packages, tensorflow = self.snapshot.packages, self.snapshot.packages.tensorflows[0].name
        for name in self.callers:
            # With no callee, it is the program itself that the package does not suit.
            yield from () if self.callee else self._as_of_project(name)
            for other in dict.fromkeys(filter(None, (self.callee, tensorflow))):
                yield self._as_of_release(name, other)
        for name in self.callers[:1]:
            if needed := [other for other in packages.dependencies(packages.live[name]) if self.can_move(other)]:
                summary = f"Install the dependencies that were current when {packages.live[name].label} came out"
                yield Fix("safe", summary, change=Change(renew=tuple(needed), as_of_release=name))

    def _step_back(self) -> Iterator[Fix]:
        """Where no name can be sought and no date has helped, the last breaking release is the likeliest cause."""
        name = self.callee or self.asker
        if self.can_move(name) and not self.sought():
            version = as_version(self.snapshot.packages.live[name].version)
            # What a library refuses, it has often only warned of until a series or two earlier.
            minors = (f"{version.major}.{minor}" for minor in (version.minor, version.minor - 1) if minor > 0)
            for limit in filter(None, (*minors, version.major)):
                yield install(self.snapshot, f"Install {name}<{limit}", f"{name}<{limit}")

    def _as_of_project(self, name: str) -> Iterator[Fix]:
        if day := self.snapshot.project_date:
            yield renew(
                self.snapshot, f"Move {name} to its release of {day}, when the code was last changed", [name], day
            )

    def _as_of_release(self, name: str, other: str) -> Fix:
        summary = f"Install the {name} that was current when {self.snapshot.packages.live[other].label} came out"
        return Fix("safe", summary, change=Change(renew=(name,), as_of_release=other))

    def _keras_2(self) -> Iterator[Fix]:
        """Keras 3 refuses Keras 2's code and model files in too many ways to list, so the proof decides."""
        snapshot, failure, setup = self.snapshot, self.failure, installed_setup(self.snapshot)
        if setup is None or not has_keras_3(setup) or self.blame.is_final or failure.kind != "exception":
            return
        # A class that refuses an argument leaves no frame, so only the calling line shows whose it is.
        lines = [frame.source for frame in failure.frames[-1:] if failure.missing]
        mentioned = " ".join([failure.message, *(frame.package for frame in failure.frames), self.callee, *lines])
        if "keras" not in mentioned.lower() or keras_3_stamp(self.snapshot):
            return
        standalone = bool(snapshot.code and dating.imports_keras(snapshot.code))
        setups = [] if standalone or setup.legacy else [replace(setup, legacy=True)]
        # Another TensorFlow is too large a step to advise on a guess.
        is_certain = self.blame.fault is Fault.ENVIRONMENT
        if is_certain or standalone:
            setups.append(Setup(LAST_KERAS_2, LAST_KERAS_2))
        ways = ways_to(snapshot, setups, standalone)
        yield from (fix for fix in ways if fix.change or is_certain)

    def _tensorflow_back(self) -> Iterator[Fix]:
        snapshot, tensorflow = self.snapshot, self.snapshot.packages.tensorflows[0]
        if self.callee not in (*TENSORFLOWS, *KERASES) or self.failure.missing is None:
            return
        released = knowledge.release_date(tensorflow.version) or ""
        if self.asker and self.asker not in (*TENSORFLOWS, *KERASES):
            yield replace(self._as_of_release(tensorflow.name, self.asker), safety="unsafe")
        elif "" < snapshot.project_date < released:
            yield from (replace(fix, safety="unsafe") for fix in self._as_of_project(tensorflow.name))
