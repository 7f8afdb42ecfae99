import sys

import click

from tfdoctor.cli import common
from tfdoctor.collect.target import find_python
from tfdoctor.finding import Area, Diagnosis
from tfdoctor.repair.undo import undo
from tfdoctor.report import terminal


@click.command()
@common.python_option
def command(python: str | None) -> None:
    """Take back the last `fix --apply`, exactly and offline.

    \b
    Examples:
      tfdoctor undo
      tfdoctor undo --python ~/thesis/.venv
    """
    target = find_python(python)
    done = undo(target)
    areas = tuple(Area("Undone", "ok", summary) for summary in reversed(done or ()))
    conclusion = "There is no fix to undo." if done is None else "Every file is as it was before that fix."
    terminal.show(Diagnosis(about=(target,), areas=areas, conclusion=conclusion), sys.stdout)
