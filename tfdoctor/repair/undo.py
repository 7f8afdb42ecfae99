from pathlib import Path

from tfdoctor.collect.interpreter import read_interpreter
from tfdoctor.collect.state import state_folders
from tfdoctor.errors import DoctorError
from tfdoctor.repair import guard


def undo(python: str) -> list[str] | None:
    """Take back the last fix. Returns what it had done, or None when there is no fix to take back."""
    interpreter = read_interpreter(python)[0]
    recorded = [
        (fix.started_ns, state) for state in state_folders(interpreter) for fix in guard.journal_in(state).fixes[-1:]
    ]
    if not recorded:
        # A fix that was killed before its first change leaves only its own folder, which releasing the lock clears.
        for state in filter(Path.is_dir, state_folders(interpreter)):
            with guard.locked(state):
                pass
        return None
    with guard.locked(max(recorded)[1]) as journal:
        fix = journal.fixes[-1]
        if fix.is_open:
            guard.refuse_while_installer_runs(interpreter)
        guard.refuse_while_in_use(interpreter)
        if overlaps := fix.overlaps():
            listed = "".join(f"\n  {path}" for path in overlaps[:5])
            raise DoctorError(
                f"Nothing was undone: {len(overlaps)} of the files that the fix changed have changed again since, "
                f"and undoing would lose that. Take the later change back first.{listed}"
            )
        done = [step.record.summary for step in fix.steps if step.folder.suffix in (".changing", ".applied")]
        fix.revert()
        return done
