"""Build and prove a new environment, for when the old one cannot or must not be changed."""

from pathlib import Path

from msgspec.structs import replace

from tfdoctor.engine.job import how_it_went
from tfdoctor.errors import DoctorError
from tfdoctor.finding import Diagnosis
from tfdoctor.installers.pythons import Pythons
from tfdoctor.installers.tools import Refused, Tools, conda_name
from tfdoctor.knowledge import platforms
from tfdoctor.repair.fix import Fixer, settled
from tfdoctor.repair.fix_report import how_to_open
from tfdoctor.repair.fresh.builder import Builder
from tfdoctor.repair.fresh.by_era import ByEra
from tfdoctor.repair.fresh.claim import claimed, refuse_unless_free
from tfdoctor.repair.fresh.job_code import code_of_the_job
from tfdoctor.repair.fresh.newest import Newest
from tfdoctor.repair.fresh.project import Project, TensorFlowAlone
from tfdoctor.repair.proofs.runs import Runs
from tfdoctor.repair.saving.save import previewed_in_new
from tfdoctor.repair.search.state import State
from tfdoctor.rules import RULES
from tfdoctor.rules.install.wanted import tensorflow_to_install
from tfdoctor.rules.rule import Family
from tfdoctor.rules.shared.remedies import command, fix_command, undo_command
from tfdoctor.snapshot.names import TENSORFLOWS, as_version, parse_requirement, series
from tfdoctor.snapshot.snapshot import Snapshot

_MOST_NAMED = 8


def preview(fixer: Fixer, prefix: Path, newest: bool) -> Diagnosis:
    """What `build` would choose for the project, and why. Nothing is installed or run."""
    refuse_unless_free(prefix)
    snapshot = fixer.survey()
    if _needs_baseline_build(snapshot):
        raise DoctorError("This CPU has no AVX, so --apply installs conda-forge's TensorFlow. It has no preview.")
    diagnosis = _strategy(fixer, snapshot, newest).preview()
    if fixer.save:
        diagnosis = previewed_in_new(fixer.with_own_needs(snapshot), diagnosis)
    next_command = fix_command(snapshot, *fixer.flags, *["--newest"] * newest, new_env=str(prefix))
    return replace(diagnosis, about=(str(prefix),), conclusion="Nothing was built.", next_command=next_command)


def build(fixer: Fixer, prefix: Path, newest: bool) -> Diagnosis:
    """With code or a command, the project's whole environment. With neither, TensorFlow alone."""
    with fixer.protecting_files() as runs, claimed(prefix) as claim:
        snapshot = fixer.survey()
        if _needs_baseline_build(snapshot):
            state = _without_avx(fixer, snapshot, prefix, runs)
        else:
            state = _strategy(fixer, snapshot, newest).build(claim, runs)
        state = fixer.saved(state, runs, is_new=True) if fixer.save else state
        diagnosis, undo = settled(runs, state), "delete its folder"
        if claim.has_edited_files:
            undo = f"run `{undo_command(state.snapshot)}`, which restores your edited files, and then {undo}"
    return replace(
        diagnosis,
        script=(
            "# To use the new environment, activate it:",
            _activation(snapshot, prefix),
            *how_to_open(state.snapshot),
        ),
        conclusion=f"{_result(fixer, snapshot, state)} To undo this, {undo}.",
    )


def _strategy(fixer: Fixer, snapshot: Snapshot, newest: bool) -> ByEra:
    if not (fixer.paths or fixer.command):
        fixer = replace(fixer, tensorflow=_wanted_tensorflow(snapshot))
        return ByEra(Builder(fixer, TensorFlowAlone(fixer.survey())))
    project = Project(snapshot, code_of_the_job(snapshot))
    return Newest(fixer, project) if newest else ByEra(Builder(fixer, project))


def _result(fixer: Fixer, old: Snapshot, new: State) -> str:
    verdict, job = new.outcome.verdict, new.snapshot.job
    if verdict == "undecided":
        return "The new environment is kept, but it is not proven to work."
    if not (fixer.paths or fixer.command):
        is_without_gpu = any(RULES[root.rule].family is Family.GPU for root in new.diagnosis.roots)
        where = " on the CPU, but not on the GPU" * is_without_gpu
        return f"The new environment trains{where}; the old one is unchanged. {_left_to_install(old)}".strip()
    if new.snapshot.lacks_required_gpu:
        return "In the new environment your command ran, but not on the GPU."
    if verdict != "passed" or (job and job.undefined):
        return "TensorFlow trains in the new environment, but your program still fails there."
    if job and (job.interrupted or job.cell):
        return f"In the new environment, your command {how_it_went(job)}."
    return f"Your {'command runs' if fixer.command else 'code finds all that it imports'} in the new environment."


def _needs_baseline_build(snapshot: Snapshot) -> bool:
    return snapshot.cpu.lacks("avx") and snapshot.interpreter.platform == "linux"


def _without_avx(fixer: Fixer, snapshot: Snapshot, prefix: Path, runs: Runs | None) -> State:
    """No wheel runs on this CPU, so there is nothing to choose between."""
    specifier = parse_requirement(_wanted_tensorflow(snapshot)).specifier
    wheels = platforms.wheels(platforms.platform_of(snapshot.interpreter), "tensorflow", specifier)
    version = f"{series(wheels[-1].version)}.*" if fixer.tensorflow and wheels else "*"
    fixer.tell("Installing conda-forge's TensorFlow that needs no AVX; its version may differ from the wheel's")
    pythons = Pythons(snapshot, Tools(snapshot, fixer.tell), fixer.tell)
    # Left alone, the solver may pick a build for x86-64-v3.
    baseline = {"CONDA_OVERRIDE_ARCHSPEC": "x86_64_v2"}
    try:
        python = pythons.create_with_conda(prefix, f"tensorflow={version}=cpu*", variables=baseline)
    except Refused as refusal:
        raise DoctorError(f"{prefix} could not be created: {refusal}") from None
    state = replace(fixer, python=python, named=True, tensorflow=None).attempt(runs)
    if not state.outcome.is_of_use:
        raise DoctorError(f"TensorFlow did not train in {prefix}, so it was removed. {_why_not(state.diagnosis)}")
    return state


def _wanted_tensorflow(snapshot: Snapshot) -> str:
    if snapshot.wanted_tensorflow or (installed := snapshot.tensorflow) is None:
        return tensorflow_to_install(snapshot)
    return f"{installed.name}=={as_version(installed.version).public}"


def _left_to_install(snapshot: Snapshot) -> str:
    needs = [need for need in snapshot.needs if need.name not in TENSORFLOWS and not need.is_locked]
    names = list(dict.fromkeys(need.name for need in needs))
    if not names:
        return "It holds TensorFlow alone."
    listed = ", ".join(names[:_MOST_NAMED]) + (f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else "")
    return (
        f"It holds TensorFlow alone, and {needs[0].file} also lists {listed}. "
        "With a PATH or a command, --new-env installs all that the project needs."
    )


def _why_not(diagnosis: Diagnosis) -> str:
    reasons = [attempt["reason"] for attempt in diagnosis.data.get("attempts", ()) if attempt["reason"]]
    return ". ".join([*(root.summary for root in diagnosis.roots[:1]), *reasons[-1:], *diagnosis.undecided])


def _activation(snapshot: Snapshot, prefix: Path) -> str:
    if (prefix / "conda-meta").is_dir():
        return command(snapshot, conda_name(), "activate", str(prefix))
    shell = snapshot.host.shell
    script = {"powershell": "Activate.ps1", "cmd": "activate.bat", "fish": "activate.fish", "csh": "activate.csh"}.get(
        shell, "activate"
    )
    path = str(prefix / ("Scripts" if snapshot.interpreter.is_windows else "bin") / script)
    return command(snapshot, path) if shell in ("powershell", "cmd") else command(snapshot, "source", path)
