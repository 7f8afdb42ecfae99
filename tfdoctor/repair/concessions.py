"""Give up as few of the project's pins as a resolution needs, in place and in a new environment alike."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import TypeVar

from msgspec.structs import replace

from tfdoctor.installers.tools import Refused
from tfdoctor.project.declared import left_out
from tfdoctor.repair.origins import SourceMissing
from tfdoctor.repair.solve import is_absence
from tfdoctor.snapshot.environment import Need
from tfdoctor.snapshot.names import parse_requirement

MOST_CONCESSIONS = 100
# Each package whose line is not followed, and the line that stands in for it.
Concessions = Mapping[str, Need]
# Each resolution that failed: the lines that may be given up, and the refusal.
Refusals = list[tuple[Mapping[str, Need], Refused]]
Result = TypeVar("Result")


def loosening(
    attempt: Callable[[Concessions, Refusals, Result | None], Result | None],
    settled: Concessions,
    noted: Callable[[str, Need, Refused], None] = lambda *_: None,
) -> Result | Refusals:
    """The result with the fewest concessions beyond `settled`, or else the last refusals.

    `attempt` adds to the refusals where it has no result. It is given the result that it is to improve on, if any.
    """
    concessions = dict(settled)
    while (result := attempt(concessions, refusals := Refusals(), None)) is None:
        if (conceded := _conceded(refusals)) is None or len(concessions) >= MOST_CONCESSIONS:
            return refusals
        # The latest goes last, also where it loosens a line for the second time.
        concessions.pop(conceded[0], None)
        concessions[conceded[0]] = conceded[1]
        noted(*conceded)
    # A pin that was blamed early may hold once a later one has gone.
    for name in [name for name in concessions if name not in settled][:-1]:
        fewer = {other: line for other, line in concessions.items() if other != name}
        if (better := attempt(fewer, [], result)) is not None:
            result, concessions = better, fewer
    return result


def conceding(lines: Mapping[str, Need], concessions: Concessions) -> dict[str, Need]:
    return {name: line for name in lines if (line := concessions.get(name, lines[name])).requirement}


def unpinned(need: Need) -> Need:
    """A line of the project's files without its version, unless a source or a hash says which file is meant."""
    if not need.file or not need.is_on_index or need.hashes:
        return need
    # Its last release only says that it was retired.
    return _bare(replace(need, name="tensorflow") if need.name == "tensorflow-gpu" else need)


def _bare(need: Need) -> Need:
    extras = ",".join(sorted(parse_requirement(need.requirement).extras))
    return replace(need, requirement=need.name + f"[{extras}]" * bool(extras))


def _conceded(refusals: Refusals) -> tuple[str, Need, Refused] | None:
    """The line that most refusals blame, loosened by one step: first its version goes, then the package."""
    blamed: list[tuple[str, Need, Refused]] = []
    for lines, refusal in refusals:
        if isinstance(refusal, SourceMissing) and (name := refusal.need.name) in lines:
            return name, left_out(lines[name], refusal.why), refusal
        named = [(name, lines[name], refusal) for name in refusal.read.involved if name in lines]
        named += [(name, line, refusal) for name, line in lines.items() if line.is_unnamed and _is_about(line, refusal)]
        # A line with no version cannot be in conflict with one that has.
        blamed += [each for each in named if each[1].specifier] or named
    if not blamed:
        return None
    counts = Counter(name for name, _, _ in blamed)
    name, line, refusal = max(blamed, key=lambda each: (bool(each[1].specifier), counts[each[0]]))
    if not line.specifier or not line.is_on_index or is_absence(refusal):
        return name, left_out(line, str(refusal)), refusal
    return name, replace(_bare(line), note=str(refusal)), refusal


def _is_about(line: Need, refusal: Refused) -> bool:
    return re.sub(r".*://([^/]*@)?|[@#?].*", "", line.source) in refusal.output
