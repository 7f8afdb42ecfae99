"""Which Pythons of a run died, and whether the job died with them."""

import os
import re
import time
from collections.abc import Collection, Sequence
from typing import Literal

from msgspec import Struct

from tfdoctor.logs.log import read_text
from tfdoctor.repair.proofs.script_lines import gives_up_without
from tfdoctor.repair.proofs.witness import Witnessed

_CRASH = re.compile(r"Fatal Python error|Windows fatal exception")
# A job that goes on for this long after a worker's death did not depend on it.
_WENT_ON_SECONDS = 5.0


class Death(Struct, frozen=True):
    title: str
    # Its traceback, where the witness has it.
    text: str
    status: int | None
    fate: Literal["fatal", "survived", "unknown"]

    def __str__(self) -> str:
        failure = read_text(self.text).last_failure
        return f"{self.title}: {failure.headline}" if failure else ""


def deaths_among(pythons: Sequence[Witnessed], alive: Collection[int], output: str) -> list[Death]:
    """In the order in which the processes began, except that a kernel comes before what started it."""
    ends = [(python, _cause(python, alive, output)) for python in pythons]
    well = [python for python, cause in ends if cause is None and (python.ended or python.pid in alive)]
    # A kernel that is slow to shut down is killed by what started it.
    sound = {python.pid for python in well}
    well += [
        one for one, cause in ends if cause is None and one.is_a_kernel and one.parent in sound and one not in well
    ]
    deaths = []
    # What started a kernel can only say that the kernel died. The kernel's own traceback says why.
    messengers = {python.parent for python, _ in ends if python.is_a_kernel and "Traceback" in python.error}
    for python, cause in sorted(ends, key=lambda end: end[0].pid in messengers):
        title = "A worker" if python.is_a_copy else os.path.basename(python.script) or "python -c"
        if cause is not None:
            fate: Literal["fatal", "survived"] = "survived" if _is_survived(python, cause, well) else "fatal"
            status = 2 if python.script_is_missing else python.status if python.ended else None
            # The failure of a one-liner is the answer to a question.
            if fate == "fatal" or python.script or python.is_a_copy:
                deaths.append(Death(title, cause, status, fate))
        elif python not in well and python.is_a_job and not python.parent and not _jobs_after(python, well):
            deaths.append(Death(title, "", None, "unknown"))
    return deaths


def _cause(python: Witnessed, alive: Collection[int], output: str) -> str | None:
    """None if it is not known to have failed."""
    if not python.ended and not python.status:
        crash = _CRASH.search(python.dump) if python.pid not in alive else None
        return python.dump[crash.start() :] if crash else None
    if python.script_is_missing:
        return ""
    if python.status and python.is_a_copy and not python.error:
        # multiprocessing prints the traceback itself.
        printed = re.search(r"(?ms)^Process \S+:\n(Traceback .*?^\w[^\n]*\n)", output)
        return printed[1] if printed else ""
    if absent := re.fullmatch(r".*: No module named (\w+)", python.error):
        return f"Traceback (most recent call last):\nModuleNotFoundError: No module named '{absent[1]}'\n"
    if python.status or python.error:
        return python.error
    for module, file, line, function in python.missed_imports:
        if gives_up_without(file, line):
            return (
                f'Traceback (most recent call last):\n  File "{file}", line {line}, in {function}\n'
                f"    import {module}\nModuleNotFoundError: No module named '{module}'\n"
            )
    return None


def _is_survived(dead: Witnessed, cause: str, well: Sequence[Witnessed]) -> bool:
    later, has_traceback = _jobs_after(dead, well), "Traceback" in cause or bool(_CRASH.search(cause))
    is_repeated = any(
        (other.parent, other.script, other.arguments, other.forked)
        == (dead.parent, dead.script, dead.arguments, dead.forked)
        and other.notes > dead.notes
        and (dead.script or dead.is_a_copy)
        for other in well
    )
    # A one-liner, or an exit status alone, is how a script asks a question.
    is_question = not dead.script_is_missing and (not has_traceback or not (dead.script or dead.is_a_copy))
    if is_repeated or (is_question and later):
        return True
    if not dead.parent:
        return bool(later) and not dead.is_a_job
    if not has_traceback and not dead.is_a_job:
        return True
    carried_on = [other for other in later if other.asked_for_tensorflow]
    if any((other.ended or time.time()) - _last_sign(dead) > _WENT_ON_SECONDS for other in carried_on):
        return True
    # A job that ends together with its worker had most likely given the work to it.
    failure = read_text(cause).last_failure
    is_of_the_environment = failure is None or failure.kind == "crash" or failure.missing is not None
    return bool(carried_on) and not is_of_the_environment and not (dead.is_a_job and dead.asked_for_tensorflow)


def _jobs_after(dead: Witnessed, well: Sequence[Witnessed]) -> list[Witnessed]:
    return [other for other in well if other.is_a_job and (not other.ended or other.ended >= _last_sign(dead))]


def _last_sign(python: Witnessed) -> float:
    return python.ended or python.notes.stat().st_mtime
