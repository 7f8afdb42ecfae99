"""Ask the index about a package's releases: which is the newest, and when one came out."""

from collections.abc import Callable
from datetime import date, timedelta

from msgspec.structs import replace

from tfdoctor import knowledge
from tfdoctor.collect.records import recorded
from tfdoctor.finding import Change, Sought
from tfdoctor.installers.tools import Refused, Tools
from tfdoctor.knowledge import imports
from tfdoctor.knowledge.popular import is_well_known
from tfdoctor.project.code.local import own_copy, own_module
from tfdoctor.project.urls import shareable
from tfdoctor.repair.evidence import with_packages_found
from tfdoctor.repair.listings import Listings, Release
from tfdoctor.repair.origins import refuse_stranger
from tfdoctor.repair.solve import WHEELS_ONLY, is_open_ended
from tfdoctor.snapshot.code import Code
from tfdoctor.snapshot.names import TENSORFLOWS, as_version, leading_name, series
from tfdoctor.snapshot.snapshot import Snapshot

# Gives the requirements for the release that has something.
Seek = Callable[[Snapshot, Sought], tuple[str, ...]]


def made_exact(snapshot: Snapshot, change: Change, tools: Tools, seek: Seek) -> Change:
    """The same change, with what it leaves to the index looked up."""
    _refuse_strangers(snapshot, change, tools)
    sought = [change.seek.distribution] if change.seek else []
    if change.seek:
        change = replace(change, require=(*change.require, *seek(snapshot, change.seek)), seek=None)
    change = _looked_up(snapshot, with_packages_found(snapshot, change, tools), tools)
    going_back = [
        *(change.renew if change.as_of else ()),
        *(leading_name(text) for text in change.require if "<" in text),
        *sought,
    ]
    packages = snapshot.packages
    going_back += [
        other for name in going_back if (dist := packages.get(name)) for other in packages.dependencies(dist)
    ]
    # An old release of a compiled package seldom builds today, and takes minutes to say so.
    compiled = (name for name in going_back if name not in snapshot.packages.core and is_compiled(snapshot, name))
    loose = filter(is_open_ended, change.require)
    added = (name for name in map(leading_name, loose) if not (packages.get(name) or snapshot.asked.get(name)))
    return replace(change, wheels_only=(*compiled, *(name for name in added if _has_compiled_wheels(tools, name))))


def _has_compiled_wheels(tools: Tools, name: str) -> bool:
    """Then the newest release with a wheel for this Python is taken, and not a later one that must be compiled."""
    release = None if name in WHEELS_ONLY else newest(tools, name)
    return release is not None and not any(wheel.endswith("-none-any.whl") for wheel in release.wheels)


def _refuse_strangers(snapshot: Snapshot, change: Change, tools: Tools) -> None:
    """Nothing is asked of an index, or even looked at there, that the project has itself or takes from elsewhere."""
    code = snapshot.code or Code()
    sought = [*change.renew, *([change.seek.distribution] if change.seek else ())]
    for name in (*sought, *map(leading_name, change.require)):
        need, dist = snapshot.asked.get(name), snapshot.packages.get(name)
        if need and name in sought:
            refuse_stranger(tools, need)
            if need.source:
                raise Refused(f"{need.place} takes {name} from {shareable(need.source)}, and not from an index")
        if dist and dist.direct and not (need and need.source) and not is_well_known(name):
            raise Refused(f"{name} was installed from a folder or URL, so the index's {name} may be another package")
        if dist or need:
            continue
        if path := own_copy(code, imports.module_of(name)) if is_well_known(name) else own_module(code, name):
            raise Refused(f"{name} is the project's own, at {path}, so it is not asked of an index")


def is_compiled(snapshot: Snapshot, name: str) -> bool:
    dist = snapshot.packages.get(name)
    return dist is not None and any(path.endswith((".so", ".pyd")) for path, _, _ in recorded(dist))


def _looked_up(snapshot: Snapshot, change: Change, tools: Tools) -> Change:
    if not change.as_of_release and not change.as_of:
        return change
    first = next((name for name in change.renew if name in snapshot.packages.live), "")
    # A mirror may give dates for some releases only. With a limit, uv leaves out those that have none.
    is_undated = first and (latest := newest(tools, first)) and not latest.uploaded
    if is_undated and not Listings(tools).newest(first, f"--exclude-newer={date.today()}"):
        return _without_dates(snapshot, change, tools)
    if not change.as_of_release:
        return change
    dist = snapshot.packages.live[change.as_of_release]
    day = knowledge.release_date(dist.version) if dist.name in TENSORFLOWS else None
    if not day and (release := newest(tools, f"{dist.name}=={as_version(dist.version).public}", wheels_only=False)):
        day = release.uploaded
    if not day:
        raise Refused(f"the index does not say when {dist.label} came out")
    return replace(change, as_of=str(date.fromisoformat(day) + timedelta(days=1)))


def _without_dates(snapshot: Snapshot, change: Change, tools: Tools) -> Change:
    """One step back stands in for a date: to the major version before, or else to the series before."""
    if len(change.renew) > 1:
        raise Refused("the index gives no upload dates")
    name = change.renew[0]
    version = snapshot.packages.live[name].version
    for older in (f"{name}<{as_version(version).major}", f"{name}<{series(version)}"):
        if newest(tools, older, is_compiled(snapshot, name)):
            return replace(change, require=(older,), renew=(), as_of="", as_of_release="")
    raise Refused(f"the index gives no upload dates, and has no older {name}")


def newest(tools: Tools, requirement: str, wheels_only: bool = True) -> Release | None:
    """The newest release that meets the requirement and suits the target."""
    return Listings(tools).newest(requirement, *["--only-binary=:all:"] * wheels_only)
