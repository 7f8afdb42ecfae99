"""Add what the user's command showed to a diagnosis. What it was seen to do overrules what its code seemed to need."""

import os

from msgspec.structs import replace

from tfdoctor.engine.folding import fold
from tfdoctor.engine.judge import judge, weighed
from tfdoctor.engine.settings import Settings
from tfdoctor.finding import Area, Diagnosis, Finding, Fix, Place, Status, ranked
from tfdoctor.logs.stages import failure_of, stage_log
from tfdoctor.project.misplaced import whereabouts
from tfdoctor.project.root import project_root
from tfdoctor.redact import without_secrets
from tfdoctor.rules import RULES
from tfdoctor.rules.code import command
from tfdoctor.rules.code.mistakes import NAN_LOSS
from tfdoctor.rules.machine.shadows import SHADOWED_MODULE
from tfdoctor.rules.packages import any_package
from tfdoctor.rules.rule import Family
from tfdoctor.rules.shared.blame import blame_of, file_of
from tfdoctor.snapshot.job import AT_ITS_EXIT, Job
from tfdoctor.snapshot.snapshot import Snapshot
from tfdoctor.snapshot.stage import Stage
from tfdoctor.working_folder import working_folder

_NAME = "Command"
_WHEN_SHORT = " in a run with the training cut short"
_NOT_TRIED = " were not tried, and were judged only by the names in the code"


def with_job(snapshot: Snapshot, diagnosis: Diagnosis, settings: Settings) -> Diagnosis:
    job, findings = snapshot.job, list(diagnosis.findings)
    if job is None:
        return replace(diagnosis, areas=(*diagnosis.areas, Area(_NAME, "skipped", _why_not_run(snapshot))))
    if job.stage.broke:
        findings = _with_cause(snapshot, job.stage, findings)
    elif job.passed and snapshot.code and not snapshot.code.paths:
        findings = [_overruled(snapshot, job, finding) for finding in findings]
    if not job.stage.broke:
        findings += [replace(nan, line=None) for nan in fold(weighed(stage_log(job.stage), [NAN_LOSS]), [NAN_LOSS])]
    findings += [command.passed_over(job.passed_over)] if job.passed_over else []
    findings += [command.survived(job.survived)] if job.survived else []
    findings += [command.refused(job.replies)] if job.passed and any(one.status >= 500 for one in job.replies) else []
    if job.undefined:
        findings.append(command.undefined(*job.undefined))
    elif job.short and job.short.stage.broke:
        findings.append(command.failed_when_short(job.short.stage))
    stage = {"name": job.stage.name, "outcome": job.stage.outcome}
    ran = {"words": snapshot.command, "exit_status": job.stage.exit_status, "interrupted": job.interrupted}
    areas = [area for area in diagnosis.areas if not job.passed or _still_holds(area, findings)]
    status: Status = "ok" if job.passed and not job.undefined else "unknown" if job.is_undecided else "error"
    undecided = [why_undecided(job)] if job.is_undecided else []
    if snapshot.lacks_required_gpu and job.used_gpu is None:
        undecided.append("the command did not show whether it used the GPU")
    return replace(
        diagnosis,
        findings=ranked(findings, settings.ignore),
        areas=(*areas, Area(_NAME, status, how_it_went(job))),
        undecided=(*diagnosis.undecided, *undecided),
        proof_is_undecided=job.is_undecided,
        conclusion="",
        data={
            **diagnosis.data,
            "stages": [*diagnosis.data["stages"], stage],
            "command": {**ran, "seen": job.seen, "cell": job.cell or None},
        },
    )


def how_it_went(job: Job) -> str:
    """What was seen and no more, as words that can follow "the command"."""
    seconds, at = f"{job.stage.seconds:.0f} s", f" at {job.where}" if job.where else ""
    if job.stage.broke and job.replies:
        route = job.replies[0].route
        return f"started its server, which failed on {f'a made-up {route}' if route else 'made-up input'}"
    if job.stage.broke and job.answer >= 500:
        return f"answered GET / with status {job.answer} after {seconds}"
    if job.stage.broke:
        how = "printed an error and hung for" if job.seen == "waiting" else "failed after"
        how = "caught an error that stopped its work, within" if job.seen == "caught" else how
        return f"{how} {seconds}" + f" in cell {job.cell}" * bool(job.cell) + _WHEN_SHORT * job.is_short
    rest = f"the rest of cell {job.cell} and of the notebook" if job.cell else "the rest of the script"
    rest = f"{_how_far(job.short)}{_WHEN_SHORT}" if job.short else f"{rest} was not reached"
    left_out = f", with {len(job.passed_over)} of its lines skipped" * bool(job.passed_over)
    return {
        "ended": f"ran to its {'last cell' if job.cell else 'end'} in {seconds}{left_out}",
        "training": f"trained for {seconds}{left_out}; {rest}",
        "computing": f"computed for {seconds}{left_out}, but printed no training step; {rest}",
        "asking": f"trained, and then asked for input after {seconds}{left_out}; {rest}",
        "showing": f"ran to its last statement, and was showing a figure there after {seconds}",
        "window": f"was showing its window after {seconds}; its buttons{_NOT_TRIED}",
        "serving": f"was serving on {job.where} after {seconds}{_what_was_tried(job)}",
        "preparing": f"was busy after {seconds}{at}, but was not yet seen using TensorFlow",
        "importing": f"was still importing after {seconds}{at}",
        "building": f"was still building its graph after {seconds}{at}",
        "waiting": f"was neither computing nor serving after {seconds}" + f"; it waits{at}" * bool(at),
        "vanished": f"started {job.where}, which ended without a result",
        "elsewhere": f"ran in another Python, {job.where}",
        "unseen": "started no Python that could be watched",
    }[job.seen]


def _how_far(short: Job) -> str:
    if short.ran_to_its_end:
        return f"it ran to its {'last cell' if short.cell else 'end'}"
    place = f"cell {short.cell}" if short.cell else short.where.partition(",")[0]
    why = "it asked for input" if short.seen == "asking" else "it failed" if short.stage.broke else "its time ran out"
    return f"{why} at {place}" if place else f"{why} before the end"


def _what_was_tried(job: Job) -> str:
    made_up = "".join(f", and a made-up {reply.route} with {reply.status}" for reply in job.replies)
    tried = (
        f", and answered GET / with status {job.answer}{made_up}; its other routes" if job.answer else "; its routes"
    )
    if job.ran_its_page:
        tried = ", and ran its script once; its buttons and inputs"
    if job.ran_its_page and job.replies:
        how = "which failed" if job.replies[0].error else "with no error"
        return f", and ran its script once as it is and once with made-up input, {how}; its other choices{_NOT_TRIED}"
    return tried + _NOT_TRIED


def why_undecided(job: Job) -> str:
    if job.where == AT_ITS_EXIT:
        return (
            "the command ran its last line, and then Python did not exit. More time will not help. Look for work that "
            "is still going on in the background, such as a tf.data iterator that reads ahead."
        )
    advice = {
        "vanished": "A signal ended it, as when memory runs out. Run it with `tfdoctor run` to learn more.",
        "elsewhere": "That proves nothing about this environment. Make the command use `python`, or name the other "
        "environment with --python.",
        "unseen": "That proves nothing about this environment. Name a command that runs `python` on this machine.",
    }
    return f"the command {how_it_went(job)}. {advice.get(job.seen, 'If it only needs more time, raise --timeout.')}"


def _why_not_run(snapshot: Snapshot) -> str:
    return "not run, since TensorFlow does not import" if snapshot.failure else "not run; it runs with --apply"


def _still_holds(area: Area, findings: list[Finding]) -> bool:
    return area.status not in ("error", "warning") or any(finding.alarming for finding in findings)


def _overruled(snapshot: Snapshot, job: Job, finding: Finding) -> Finding:
    of_the_code = {stage.name for stage in snapshot.code_stages}
    if not (finding.alarming and finding.places and set(finding.explains) <= of_the_code):
        return finding
    if not job.hid_nothing and finding.explains:
        return replace(finding, severity="warning", detail="The command was interrupted, and may need this later.")
    return replace(finding, severity="info", detail="The command ran without it.")


def _with_cause(snapshot: Snapshot, stage: Stage, findings: list[Finding]) -> list[Finding]:
    """The command's failure, below the finding that explains it. That one gets the general fixes after its own."""
    symptom, general = command.failed(stage), any_package.fixes_for(snapshot, stage)
    judged = judge(stage_log(stage), snapshot)
    roots = [finding for finding in findings if finding.alarming and not finding.caused_by]
    known = next((root for root in roots if _is_about(snapshot, root, symptom, stage, judged)), None)
    cause = known or (judged if judged and judged.severity != "info" else None)
    if cause is None:
        blame = blame_of(snapshot, stage)
        advice = _where_the_file_is(stage) or blame.advice
        detail = f"{blame.reason} {advice}" if advice else ""
        return [*findings, replace(symptom, fixes=tuple(general), detail=without_secrets(detail))]
    if RULES[cause.rule].family not in (Family.PACKAGE, Family.CODE, Family.INSTALL, Family.PYTHON):
        general = []
    fixes = _in_order([*cause.fixes, *(judged.fixes if known and judged else ()), *general])
    cause = replace(cause, severity="error", fixes=fixes, line=None, explains=(*cause.explains, stage.name))
    cause = replace(cause, places=cause.places or symptom.places)
    others = [finding for finding in findings if finding.id != cause.id]
    placed = [cause if finding is known else finding for finding in findings] if known else [*others, cause]
    return [*placed, replace(symptom, caused_by=cause.id)]


def _where_the_file_is(stage: Stage) -> str:
    failure = failure_of(stage)
    if not (failure and (path := file_of(failure))):
        return ""
    # A notebook runs in its own folder.
    place = failure.own_frame.place if failure.own_frame else None
    here = (working_folder() / place.file).parent if place and place.cell else working_folder()
    return whereabouts(path, project_root(working_folder()), here)


def _is_about(snapshot: Snapshot, root: Finding, symptom: Finding, stage: Stage, judged: Finding | None) -> bool:
    """Whether a check has found the same problem already: by its id, its line, or its error."""
    lines = set(map(_line_of, symptom.places))
    if (judged and judged.id == root.id) or lines.intersection(map(_line_of, root.places)):
        return True
    failure = failure_of(stage)
    if failure and SHADOWED_MODULE.made(root) and any(one.file.startswith(root.evidence[:1]) for one in failure.frames):
        return True
    explained = (failure_of(other) for other in snapshot.all_stages if other.broke and other.name in root.explains)
    return failure is not None and any(other and other.headline == failure.headline for other in explained)


def _line_of(place: Place) -> tuple[str, int, int]:
    return os.path.basename(place.file), place.cell, place.cell_line or place.line


def _in_order(fixes: list[Fix]) -> tuple[Fix, ...]:
    """Each once, and every safe one before any that needs the user."""
    unique = {repr(fix.change or fix.commands): fix for fix in reversed(fixes)}
    kept = [fix for fix in fixes if unique[repr(fix.change or fix.commands)] is fix]
    return tuple(sorted(kept, key=lambda fix: ("safe", "unsafe", "manual").index(fix.safety)))
