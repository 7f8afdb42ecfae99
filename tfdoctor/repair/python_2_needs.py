"""What the releases that uv has chosen for Python 2.7 need in turn. uv would read that as Python 3 does."""

import re
import zipfile
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tfdoctor.installers.pins import pin_of
from tfdoctor.installers.tools import Refused
from tfdoctor.logs.failure import Refusal
from tfdoctor.project.urls import as_path
from tfdoctor.repair.listings import Listings
from tfdoctor.snapshot.names import active, is_requirement, leading_name, overlap, parse_requirement, readable

_MOST_ROUNDS = 40
_MOST_STEPS_BACK = 5
_AT_ONCE = 4
# What a setup.py of that time imports without declaring it. What an old NumPy has built runs with a later one.
_FOR_BUILDING = {"numpy": "1.13.3", "cython": "0.29.37"}
_LACKS = r"(?i)No module named {0}\b|error: '?{0}/\w+\.h"


class Python2Needs:
    """uv is run without dependencies, again and again, until its answer holds all that the answer needs."""

    def __init__(
        self, listings: Listings, markers: Mapping[str, str], wheels_only: Collection[str], stubs: Path | None
    ) -> None:
        self._tools, self._python = listings.tools, listings.python
        self._markers, self._wheels_only, self._stubs = markers, wheels_only, stubs
        # For uv's next run: more requirements, and limits that keep out the releases which pip could not get.
        self.required: list[str] = []
        self.limits: list[str] = []
        self._rounds, self._steps_back = 0, Counter[str]()

    def are_met(self, found: Mapping[str, str], wanted: Sequence[str]) -> bool:
        """Raises Refused. Reading a release may run its setup.py, so without leave to do that none is read."""
        if not self._tools.may_run_packages:
            return True
        self._rounds += 1
        if self._rounds > _MOST_ROUNDS:
            raise Refused("no set of versions for Python 2.7 was found")
        asked = [text for text in (*wanted, *self.required) if " @ " not in text and is_requirement(text)]
        required, limits = set[str](), len(self.limits)
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            wheels = {name: pool.submit(self._wheel, name, version, found) for name, version in found.items()}
        for name, version in found.items():
            own = [text for text in asked if leading_name(text) == name]
            try:
                declared = _requirements(wheels[name].result())
            except Refused as refusal:
                self._step_back(name, version, own, refusal)
                continue
            extras = {"", *(extra for text in own for extra in parse_requirement(text).extras)}
            required.update(filter(None, (active(text, self._markers, extra) for text in declared for extra in extras)))
        before, self.required = self.required, sorted(required)
        return self.required == before and len(self.limits) == limits

    def _step_back(self, name: str, version: str, asked: Sequence[str], refusal: Refused) -> None:
        self._steps_back[name] += 1
        older = f"{name}<{version}"
        if version.startswith("@") or self._steps_back[name] > _MOST_STEPS_BACK or not overlap(older, *asked):
            pin = name if version.startswith("@") else pin_of(name, version)
            read = Refusal(installer="pip", reason="python", name=name, involved=(name,))
            raise Refused(f"{pin} cannot be installed on Python 2.7: {refusal}", read=read)
        self.limits.append(older)

    def _wheel(self, name: str, version: str, found: Mapping[str, str]) -> Path:
        if version.startswith("@ file:") and version.endswith(".whl"):
            return Path(as_path(version[2:]))
        if self._stubs and (stub := next(self._stubs.glob(f"{name.replace('-', '_')}-{version}-*"), None)):
            return stub
        only = [f"--only-binary={name}"] * (name in self._wheels_only)
        needs: list[str] = []
        while True:
            try:
                return self._tools.pip_wheel(pin_of(name, version), *only, python=self._python, build_needs=needs)
            except Refused as refusal:
                lacked = [one for one in _FOR_BUILDING if re.search(_LACKS.format(one), refusal.output)]
                more = {f"{one}<={found.get(one, _FOR_BUILDING[one])}" for one in lacked}
                if more <= set(needs):
                    raise
                needs = sorted({*needs, *more})


def _requirements(wheel: Path) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)]
        headers = "".join(archive.read(name).decode(errors="replace").partition("\n\n")[0] for name in names)
    return [readable(text.strip()) for text in re.findall(r"(?m)^Requires-Dist: *(.+)", headers)]
