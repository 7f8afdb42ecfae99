"""Whether the index's package is the one that an import means. Its wheel is unpacked and read, and never run."""

import tempfile
from datetime import date
from pathlib import Path

from msgspec.structs import replace

from tfdoctor.finding import Change, Sought
from tfdoctor.installers.tools import Refused, Tools
from tfdoctor.knowledge.popular import is_well_known
from tfdoctor.project.code.local import own_module
from tfdoctor.project.guesses import likely_packages
from tfdoctor.repair import release_contents
from tfdoctor.repair.listings import Listings
from tfdoctor.snapshot.code import Code
from tfdoctor.snapshot.needs import Needs
from tfdoctor.snapshot.snapshot import Snapshot

_WHEELS = "--only-binary=:all:"


def with_packages_found(snapshot: Snapshot, change: Change, tools: Tools) -> Change:
    day = date.fromisoformat(snapshot.project_date) if snapshot.project_date else None
    found = [
        package_for(module, snapshot.code or Code(), snapshot.asked, day, Listings(tools)) for module in change.find
    ]
    return replace(change, require=(*change.require, *found), find=())


def package_for(module: str, code: Code, needs: Needs, day: date | None, listings: Listings) -> str:
    """The requirement that gives the module. `day` is that of the project. Raises Refused with the reason."""
    if path := own_module(code, module):
        raise Refused(f"it is the project's own, at {path}")
    taken, reasons, unread = _names_taken(module, code), [], list[str]()
    for name in likely_packages(module, needs):
        listed = needs.get(name)
        need = listed or needs.hints.get(name)
        requirement = need.requirement if need else name
        if listed and not listed.is_on_index:
            reasons.append(f"{listed.place} takes {name} from a source of its own")
            break
        newest = listings.newest(requirement, _WHEELS) or (None if listed else listings.newest(name, _WHEELS))
        dated = listings.newest(requirement, f"--exclude-newer={day}") if day and newest and newest.uploaded else newest
        if newest is None:
            reasons.append(f"the index has no wheel of {name} to look at")
            unread += [requirement] if name in needs.packages or (need and is_well_known(name)) else []
        elif dated is None and not listed and not _is_older(name, day, listings):
            reasons.append(f"the index's {name} was first published after the project")
        else:
            versions = dict.fromkeys(release.version for release in (dated, newest) if release and release.wheels)
            lacks = ""
            for version in versions:
                if not (lacks := _lacking(f"{name}=={version}", module, taken, listings)):
                    return requirement
            reasons.append(f"the index's {name} has no {lacks}")
    if unread:
        # The project requires it anyway, or names it and it is widely used.
        return unread[0]
    raise Refused("; ".join(reasons) or f"no package is known to supply {module}")


def _is_older(name: str, day: date | None, listings: Listings) -> bool:
    """Its releases of that time may be for older Pythons alone."""
    try:
        return bool(listings.releases([name], f"--exclude-newer={day}"))
    except Refused as refusal:
        return refusal.read.reason != "no-release" or refusal.read.is_unknown


def _lacking(pin: str, module: str, taken: list[str], listings: Listings) -> str:
    """The first thing that the code takes and this release lacks."""
    tools = listings.tools
    with tempfile.TemporaryDirectory(dir=tools.scratch) as folder:
        try:
            words = ("--quiet", "--no-deps", _WHEELS, f"--target={folder}", *listings.flags, pin)
            tools.uv_pip("install", *words, python=listings.python)
        except Refused:
            return "wheel for this Python"
        if not release_contents.has(Path(folder), Sought(pin, "module", "", module)):
            return f"module {module}"
        return next((name for name in taken if not release_contents.mentions(Path(folder), name)), "")


def _names_taken(module: str, code: Code) -> list[str]:
    """Dotted names: what the code imports from the module, and what it reads from it."""
    uses = [use for use in code.uses if use.package == module and not use.optional]
    taken = [use.name.removesuffix(".*") for use in uses if use.kind == "import"]
    taken += [".".join(use.name.split(".")[:2]) for use in uses if use.kind == "name"]
    return [name for name in dict.fromkeys(taken) if name != module and ".__" not in name]
