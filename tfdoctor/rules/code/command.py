"""The user's own command, when it is the proof of a fix."""

from tfdoctor.finding import Finding, Place
from tfdoctor.logs.stages import failure_of
from tfdoctor.rules.rule import Rule
from tfdoctor.snapshot.job import Reply
from tfdoctor.snapshot.stage import Stage, describe_exit

_LINES_SHOWN = 6


def failed(stage: Stage) -> Finding:
    from tfdoctor.redact import without_secrets

    failure = failure_of(stage)
    if failure is None:
        last_lines = [line.strip()[:300] for line in stage.stderr.splitlines() if line.strip()][-_LINES_SHOWN:]
        summary = (
            f"The command ends with {describe_exit(stage.exit_status)}" if stage.exit_status else "The command fails"
        )
        evidence = tuple(map(without_secrets, reversed(last_lines)))
        return COMMAND_FAILED.finding("error", summary, evidence=evidence, explains=(stage.name,))
    frames = [frame for frame in dict.fromkeys((failure.own_frame, failure.raised_at)) if frame]
    own = failure.own_frame
    return COMMAND_FAILED.finding(
        "error",
        f"The command fails with {without_secrets(failure.headline)}",
        evidence=tuple(without_secrets(f"{frame.place}: {frame.source}".rstrip(": ")) for frame in frames),
        places=(own.place,) if own and own.line and not own.file.startswith("<") else (),
        explains=(stage.name,),
    )


def failed_when_short(stage: Stage) -> Finding:
    """It raises no alarm, since the short run itself may be the cause."""
    found = failed(stage)
    detail = (
        "That run had a poor model, no network and no right to change files outside the project, which may be the "
        "cause. Look at this line before you start a long training."
    )
    summary = f"With its training cut short: {found.summary}"
    return INCOMPLETE.finding("info", summary, subject="short-run", detail=detail, evidence=found.evidence)


def refused(replies: tuple[Reply, ...]) -> Finding:
    """It raises no alarm, since the made-up input may be the cause."""
    from tfdoctor.redact import without_secrets

    detail = (
        "The input was a plain picture for each file and 1 for each other field, and the server had no network. "
        "That may be the cause. Send it real input before you rely on it."
    )
    said = (
        f"{one.route or 'Its page'}: {one.error or ' '.join(one.text.split())[:200]}"
        for one in replies
        if one.status >= 500
    )
    summary, evidence = "The server fails on made-up input", tuple(map(without_secrets, said))
    return INCOMPLETE.finding("info", summary, subject="request", detail=detail, evidence=evidence)


def undefined(name: str, place: Place) -> Finding:
    detail = "The run was stopped before that line. No package defines the name, so correct the line before you train."
    summary = f"The command will fail later, since nothing defines {name}"
    evidence = (f"{place}: {name}",)
    return COMMAND_FAILED.finding("error", summary, subject="later", detail=detail, evidence=evidence, places=(place,))


def passed_over(lines: tuple[str, ...]) -> Finding:
    summary = "Some of the notebook's lines are for a hosted machine such as Colab, and were not run"
    detail = "Remove or replace them before you run the notebook yourself."
    return INCOMPLETE.finding("info", summary, subject="passed-over", detail=detail, evidence=lines)


def survived(failures: tuple[str, ...]) -> Finding:
    return INCOMPLETE.finding(
        "info", "A part of the command failed, and the command went on", subject="worker", evidence=failures
    )


COMMAND_FAILED: Rule = Rule(
    id="code-command-failed",
    title="The command that tests the fix still fails",
    meaning="`tfdoctor fix --apply -- COMMAND` ran the command, and it failed.",
    why="It is usually the symptom of another finding. If it is the only finding, no change of packages helped, so "
    "the cause is probably the program's own error, such as a missing data file or a wrong shape.",
    cure="Fix the finding above it. If there is none, start with the line of the program that the finding names.",
    avoid="Reinstalling packages does not correct a program's own error.",
    vague=True,
    settled_by="tfdoctor fix --apply -- COMMAND",
)

INCOMPLETE: Rule = Rule(
    id="code-command-incomplete",
    title="A part of the command was skipped or failed, and the verdict does not rest on it",
    meaning="Some lines of a notebook were skipped, a worker or a shell line failed, or the code after the training "
    "failed in a run with the training cut short. Or a server failed on made-up input.",
    why="Such a line is for Colab or Kaggle, or the command went on without that part. A short training can itself be "
    "the cause of a later failure, and so can made-up input.",
    cure="Read the lines that the finding names, and decide whether your result needs them.",
    avoid="Changing packages does not help, unless the error names one.",
    vague=True,
    settled_by="tfdoctor fix --apply -- COMMAND",
)
