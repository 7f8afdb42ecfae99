"""What a step really did to the installed versions, held against its plan."""

from pathlib import Path

from msgspec import Struct

from tfdoctor.collect.distributions import read_distributions
from tfdoctor.repair.plan import Move, Plan, risks
from tfdoctor.snapshot.environment import Interpreter
from tfdoctor.snapshot.names import TENSORFLOWS, as_version, series
from tfdoctor.snapshot.packages import Packages
from tfdoctor.snapshot.snapshot import Snapshot

_NAMED_FIRST = (*TENSORFLOWS, "keras", "tf-keras", "numpy")


class Moved(Struct, frozen=True):
    """A version is None where the package is absent."""

    name: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        if self.old and self.new:
            return f"{self.name} {self.old} → {self.new}"
        return f"{self.name} {self.new} added" if self.new else f"{self.name} {self.old} removed"


class Installed:
    """The environment's packages as they are on disk now, with those of conda's that are not Python's."""

    def __init__(self, interpreter: Interpreter) -> None:
        self.packages = Packages(read_distributions(interpreter)[0])
        known = {dist.conda.name for dist in self.packages.live.values() if dist.conda}
        records = (path.stem.rsplit("-", 2) for path in Path(interpreter.prefix, "conda-meta").glob("*-*-*.json"))
        self.versions = {name: version for name, version, _ in records if name not in known}
        self.versions |= {name: dist.version for name, dist in self.packages.live.items()}

    def moved_since(self, before: "Installed") -> tuple[Moved, ...]:
        names = sorted({*before.versions, *self.versions}, key=lambda name: (_rank(name), name))
        pairs = (Moved(name, before.versions.get(name), self.versions.get(name)) for name in names)
        return tuple(pair for pair in pairs if pair.old != pair.new)


def _rank(name: str) -> int:
    return _NAMED_FIRST.index(name) if name in _NAMED_FIRST else len(_NAMED_FIRST)


def beyond_plan(snapshot: Snapshot, plan: Plan, before: Installed, after: Installed) -> str:
    """How the result differs from the plan, or exceeds its safety; or nothing."""
    planned = {move.name for move in plan.moves}
    unplanned = [moved for moved in after.moved_since(before) if moved.name not in planned]
    for moved in unplanned:
        if moved.name in TENSORFLOWS or (moved.name == "python" and series(moved.old or "") != series(moved.new or "")):
            return f"the installer changed more than was planned: {moved}"
    for move in plan.moves:
        if not _was_made(move, after.packages):
            return (
                f"the installer reported success, but {move.name} is {after.versions.get(move.name, 'not installed')}"
            )
    # conda solves for itself. pip and uv get exact pins, so with them any other change is the user's.
    if plan.fix.safety != "safe" or not plan.scope.by_conda:
        return ""
    extra = tuple(Move(moved.name, before.packages.get(moved.name), moved.new) for moved in unplanned)
    removed = [f"removes {move.name}" for move in extra if move.old and move.new is None]
    return next((f"conda's solution is not safe, as it {risk}" for risk in (*removed, *risks(snapshot, extra))), "")


def _was_made(move: Move, packages: Packages) -> bool:
    found = packages.get(move.name)
    if move.new is None:
        # A copy further down the path may show once this one is gone.
        return found is None or move.old is None or found.metadata != move.old.metadata
    if found is None:
        return False
    if move.new.startswith("@"):
        return found.direct
    # conda's channels do not carry every patch release. TensorFlow is held to its own, unless the plan changes it.
    is_held = move.name in TENSORFLOWS and move.old is not None and move.old.version == move.new
    if move.by_conda and not is_held:
        return series(found.version) == series(move.new)
    # A file may be named 3.3.0 and hold 3.3.
    return as_version(as_version(found.version).public) == as_version(as_version(move.new).public)
