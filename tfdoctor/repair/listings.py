"""What the index lists for a package. Nothing is built for it."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from pathlib import Path

from msgspec import Struct

from tfdoctor.installers.tools import Refused, Tools
from tfdoctor.project.locations import file_name
from tfdoctor.snapshot.names import as_version, leading_name
from tfdoctor.text import parse_toml

_DORMANT, _SOON, _FAR_BEHIND = timedelta(days=3 * 365), timedelta(days=365), timedelta(days=2 * 365)


class Release(Struct, frozen=True):
    version: str
    # Empty where the index gives no upload dates.
    uploaded: str
    wheels: tuple[str, ...]
    source_hash: str
    wheel_hashes: tuple[str, ...]
    # Of the largest wheel; 0 where the index does not say.
    size: int


class Listings(Struct, frozen=True):
    tools: Tools
    # For uv: a date, or the description of a Python.
    flags: Sequence[str] = ()
    python: str | None = None

    def releases(self, requirements: Iterable[str], *flags: str) -> dict[str, Release]:
        """The newest release that meets each requirement and suits the Python. Raises Refused if one has none."""
        with tempfile.TemporaryDirectory(dir=self.tools.scratch) as folder:
            files = self.tools.listed(list(requirements), Path(folder))
            lock = self.tools.uv_listing(*files, *self.flags, *flags, python=self.python)
        found = {}
        for package in parse_toml(lock, "uv's answer").get("packages", ()):
            source, wheels = package.get("sdist", {}), package.get("wheels", ())
            days = [str(file["upload-time"])[:10] for file in (source, *wheels) if "upload-time" in file]
            names = tuple(file.get("name") or file_name(file.get("url") or file["path"]) for file in wheels)
            digest, *others = (f"sha256:{file.get('hashes', {}).get('sha256', '')}" for file in (source, *wheels))
            size = max((file.get("size", 0) for file in wheels), default=0)
            found[package["name"]] = Release(
                package["version"], min(days, default=""), names, digest, tuple(others), size
            )
        return found

    def newest(self, requirement: str, *flags: str) -> Release | None:
        try:
            return self.releases([requirement], *flags).get(leading_name(requirement))
        except Refused:
            return None

    def ever_had(self, requirement: str) -> bool:
        """Whether any release meets it, for any platform or Python."""
        try:
            return bool(self.releases([requirement]))
        except Refused as refusal:
            return refusal.read.is_listed

    def far_behind(self, versions: Mapping[str, str]) -> dict[str, str]:
        """The newest release of each package whose version here is years older than that."""
        try:
            newest = self.releases(versions) if versions else {}
            pins = [f"{name}=={versions[name]}" for name, one in newest.items() if one.version != versions[name]]
            behind = self.releases(pins) if pins else {}
        except Refused:
            return {}
        days = ((name, one.uploaded, newest[name].uploaded) for name, one in behind.items())
        return {
            name: newest[name].version
            for name, then, now in days
            if then and now and date.fromisoformat(now) - date.fromisoformat(then) > _FAR_BEHIND
        }

    def revived(self, names: Sequence[str], day: date) -> dict[str, str]:
        """Later dates for names that had lain idle for years, and got a new major version soon after `day`.

        Such a name has often changed hands, as prophet did, and code of that time means the new owner's package.
        """
        try:
            dated = self.releases(names, f"--exclude-newer={day}") if names else {}
        except Refused:
            alone = ((name, self.newest(name, f"--exclude-newer={day}")) for name in names)
            dated = {name: release for name, release in alone if release}
        later = {}
        for name, release in dated.items():
            version = as_version(release.version)
            first = self.newest(f"{name}=={version.base_version}") if version.is_postrelease else release
            if first and first.uploaded and date.fromisoformat(first.uploaded) < day - _DORMANT:
                successor = self.newest(f"{name}>={version.major + 1}", f"--exclude-newer={day + _SOON}")
                if successor and successor.uploaded:
                    later[name] = str(date.fromisoformat(successor.uploaded) + timedelta(days=1))
        return later
