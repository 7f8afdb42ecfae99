"""The report of a fix: what was changed, what was tried in vain, and what is left."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from msgspec.structs import asdict, replace

from tfdoctor.collect.kernel import kernel
from tfdoctor.engine.job import how_it_went
from tfdoctor.finding import Area, Diagnosis, Finding, ranked
from tfdoctor.repair.proofs.programs import KERNEL, is_notebook
from tfdoctor.repair.search.candidates import Attempt
from tfdoctor.repair.search.state import State
from tfdoctor.rules.code.command import COMMAND_FAILED
from tfdoctor.rules.install.reproducibility import relapses
from tfdoctor.rules.shared.remedies import command, undo_command
from tfdoctor.snapshot.snapshot import Snapshot


def report_of(before: Snapshot, after: State, attempts: Sequence[Attempt], ignore: Collection[str]) -> Diagnosis:
    diagnosis = after.diagnosis
    findings = [
        _with_advice_left(found, attempts) if found in diagnosis.roots else found for found in diagnosis.findings
    ]
    diagnosis = replace(diagnosis, findings=ranked([*findings, *relapses(before, after.snapshot)], ignore))
    changed = any(attempt.outcome == "kept" for attempt in attempts)
    listed = [
        {
            "finding": attempt.finding,
            "summary": attempt.fix.summary,
            "commands": attempt.fix.commands,
            "outcome": attempt.outcome,
            "reason": attempt.reason,
            "moved": [asdict(moved) for moved in attempt.moved],
        }
        for attempt in attempts
    ]
    if not changed:
        sentences = ["The environment is as it was.", verdict_on_command(after)]
    elif after.snapshot.lacks_required_gpu or (diagnosis.roots and not _are_beside_the_proof(after)):
        sentences = ["Partly fixed.", verdict_on_command(after)]
    elif diagnosis.undecided:
        sentences = ["The changes helped, but they are not proven to be enough.", verdict_on_command(after)]
    else:
        sentences = [f"Fixed: {_proof(after.snapshot)}."]
    sentences += ["Restart the kernel, so that it loads the changed packages."] * (changed and kernel() is not None)
    return replace(
        diagnosis,
        areas=(*diagnosis.areas, *_attempt_lines(attempts, is_fixed=not diagnosis.roots)),
        script=("# To undo the changes:", undo_command(after.snapshot), *how_to_open(after.snapshot))
        if changed
        else (),
        conclusion=" ".join(filter(None, sentences)),
        data={**diagnosis.data, "attempts": listed, "changed": changed},
    )


def _are_beside_the_proof(state: State) -> bool:
    has_passed = state.snapshot.job is not None and state.outcome.verdict == "passed"
    return has_passed and all(root.severity == "warning" and not root.places for root in state.diagnosis.roots)


def how_to_open(snapshot: Snapshot) -> tuple[str, ...]:
    """Lines for a shell. Registering a kernel writes outside the environment, so it is left to the user."""
    if not (snapshot.code and any(map(is_notebook, snapshot.code.named)) and snapshot.packages.get(KERNEL)):
        return ()
    python, prefix = snapshot.interpreter.executable, Path(snapshot.interpreter.prefix)
    name = re.sub(r"[^a-z0-9]+", "-", f"{prefix.parent.name} {prefix.name}".lower()).strip("-") or "tensorflow"
    return (
        "# In VS Code, choose Select Kernel, then Python Environments, then this one.",
        f"# For Jupyter, run this once, and choose {name} under Kernel, Change Kernel:",
        command(snapshot, python, "-m", KERNEL, "install", "--user", "--name", name),
    )


def verdict_on_command(state: State) -> str:
    job = state.snapshot.job
    if job is None or job.is_undecided:
        return ""
    if state.snapshot.lacks_required_gpu:
        return "The command ran, but not on the GPU."
    if job.undefined:
        return f"The command starts, but it will fail at {job.undefined[1]}."
    if job.passed:
        return f"The command {how_it_went(job)}." if job.interrupted or job.cell else "The command runs."
    is_unexplained = any(map(COMMAND_FAILED.made, state.diagnosis.roots))
    return "No package change helped, so this may be the program's own error." * is_unexplained


def _proof(snapshot: Snapshot) -> str:
    if snapshot.job and (snapshot.job.interrupted or snapshot.job.cell):
        return f"the command {how_it_went(snapshot.job)}"
    if snapshot.job:
        return "the command ran to its end"
    return "a training step ran" + ", and the code's imports and names are there" * bool(snapshot.code)


def _with_advice_left(finding: Finding, attempts: Sequence[Attempt]) -> Finding:
    """Its safe fixes have all been tried, so only an unsafe or a manual one is still advice."""
    held_back = [one.fix for one in attempts if one.outcome == "needs --unsafe" and one.finding == finding.id]
    return replace(finding, fixes=tuple(held_back[-1:] or (fix for fix in finding.fixes if not fix.change)))


def _attempt_lines(attempts: Sequence[Attempt], is_fixed: bool) -> Iterator[Area]:
    for attempt in attempts:
        if attempt.outcome == "kept":
            yield Area("Changed", "ok", attempt.fix.summary)
            # The summary is the plan's, and shows only its first moves.
            if any((moved.new or moved.name) not in attempt.fix.summary for moved in attempt.moved):
                yield Area("Moved", "ok", ", ".join(map(str, attempt.moved)))
        elif attempt.outcome == "rolled back" or (attempt.outcome == "not possible" and not is_fixed):
            yield Area("Tried", "skipped", f"{attempt.fix.summary}; {attempt.outcome}: {attempt.reason}")
        elif not is_fixed:
            yield Area("Held back", "skipped", f"{attempt.fix.summary}; it needs --unsafe")
