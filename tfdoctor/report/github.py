"""GitHub Actions workflow commands: one annotation a root cause."""

from tfdoctor.finding import Diagnosis
from tfdoctor.report.escape import visible

_LEVELS = {"error": "error", "warning": "warning", "info": "notice"}


def render(diagnosis: Diagnosis) -> str:
    lines = []
    for finding in diagnosis.findings:
        if finding.caused_by:
            continue
        level = "notice" if finding.ignored else "error" if diagnosis.fails_on(finding) else _LEVELS[finding.severity]
        message = [("Ignored: " if finding.ignored else "") + finding.summary, *finding.evidence]
        if finding.fix:
            message += [f"Fix ({finding.fix.safety}): {finding.fix.summary}", *finding.fix.commands]
        lines.append(_command(level, f"tfdoctor {finding.id}", message))
    lines += [_command("error", "tfdoctor undecided", [reason]) for reason in diagnosis.undecided]
    return "\n".join(lines or [_command("notice", "tfdoctor", [" | ".join(diagnosis.about), diagnosis.conclusion])])


def _command(level: str, title: str, message: list[str]) -> str:
    title = _data(title).replace(":", "%3A").replace(",", "%2C")
    return f"::{level} title={title}::" + "%0A".join(map(_data, message))


def _data(text: str) -> str:
    return visible(text).replace("%", "%25")
