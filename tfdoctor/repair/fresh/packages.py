"""Resolve the whole set for one TensorFlow and one Python, as of the project's time."""

import contextlib
import re
import sys
from collections.abc import Iterator, Sequence
from datetime import date, timedelta

from msgspec import Struct
from msgspec.structs import replace

from tfdoctor import knowledge
from tfdoctor.installers.python_2 import PYTHON_2
from tfdoctor.installers.pythons import Pythons
from tfdoctor.installers.tools import Refused, Tools
from tfdoctor.knowledge import name_changes
from tfdoctor.knowledge.limits import SETUPTOOLS_PKG_RESOURCES, TORNADO_OLD_PYZMQ, limits_for
from tfdoctor.project.translation import wheel_suits
from tfdoctor.repair.evidence import package_for
from tfdoctor.repair.fresh.options import Option, tensorflow_pin
from tfdoctor.repair.fresh.project import Project
from tfdoctor.repair.listings import Listings
from tfdoctor.repair.origins import SourceMissing, write_stub
from tfdoctor.repair.solve import COMPILED, LATER, Request, Solved, is_absence, is_open_ended, keras_limit, solve
from tfdoctor.snapshot.code import Code
from tfdoctor.snapshot.names import NIGHTLY_BUILDS, as_version, leading_name, overlap, satisfies, series
from tfdoctor.snapshot.needs import Needs

_BUILD_TOOLS = ("setuptools", "wheel", "pip")
# TensorBoard takes any release of these, and Flask only those of its own time.
_OF_FLASK = ("werkzeug", "markupsafe")
# Before this, setuptools could not serve as the backend that uv builds with.
_FIRST_BUILD_TOOLS = date(2020, 1, 1)
# Packages that are much younger than a TensorFlow tend to need a younger one.
_LIFE_OF_A_SERIES = timedelta(days=540)
# After this, new releases that do not run on Python 2 often fail to say so.
_LAST_DAY_OF_PYTHON_2 = date(2020, 2, 1)
_FIRST_KERAS = date(2015, 12, 2)


def wheels_from(python: str) -> date:
    """About when the usual packages first had wheels for it. From 3.9 on, a Python comes out every October."""
    if python == PYTHON_2:
        return date(2017, 1, 1)
    minor = as_version(python).minor
    return {6: date(2017, 3, 1), 7: date(2018, 9, 10), 8: date(2020, 1, 15)}.get(minor) or date(2012 + minor, 1, 15)


class PackageSet(Struct, frozen=True):
    versions: dict[str, str]
    # None where today's releases were taken, and then `undated` may say why.
    as_of: date | None
    undated: str
    # For the install too, so that source packages are built with the tools of their time.
    flags: tuple[str, ...]
    # Source packages that were not built, so that what they need is not among the versions.
    unread: tuple[str, ...] = ()
    # False where a library's release is known to lack a name that the code uses.
    suits_code: bool = True


class PackageSets:
    def __init__(self, project: Project, tools: Tools, pythons: Pythons) -> None:
        self._project, self._tools, self._pythons = project, tools, pythons
        self._cores: dict[tuple[str, str], list[str] | None] = {}
        self._revived: dict[tuple[date, str], dict[str, str]] = {}
        self._has_looked = False

    def find_imports(self) -> None:
        """Settle, once, which package gives each import that the project's files and the table do not explain."""
        project, python = self._project, self._project.likely_python
        for use in () if self._has_looked else project.unknown_imports(python):
            try:
                listings = self._listings(python)
                project.supply(
                    use, package_for(use.package, project.code, project.wants(python), project.date, listings)
                )
            except Refused as refusal:
                project.supply(use, "", str(refusal))
        self._has_looked = True

    def tell(self, news: str) -> None:
        self._tools.tell(news)

    def solve(self, option: Option, python: str, tensorflow: str, wants: Needs) -> PackageSet:
        """Raises Refused. `tensorflow` is its requirement."""
        # The code may use a name that a library dropped. The project's own version of that library overrules this.
        hints = (*name_changes.limits(self._project.code), *self._project.limits_of_pickles)
        hinted = [text for text in hints if _agrees(text, wants)]
        if hinted:
            try:
                return self._solved(option, python, tensorflow, wants, hinted)
            except Refused as refusal:
                if is_absence(refusal):
                    raise
        return replace(self._solved(option, python, tensorflow, wants, []), suits_code=not hinted)

    def _solved(self, option: Option, python: str, tensorflow: str, wants: Needs, hinted: list[str]) -> PackageSet:
        wanted = [tensorflow, *(line.requirement for name, line in wants.packages.items() if name != "tensorflow")]
        wanted += ["tf-keras"] * option.legacy
        limits = [*(line.requirement for line in wants.limits.values()), *_limits(option, wants), *hinted]
        # Keras 3 does not promise to read the files of its later releases.
        stamps = (model.keras for model in self._project.code.models if not model.optional)
        limits += [f"keras>={stamp}" for stamp in stamps if stamp.startswith("3.") and not wants.version_of("keras")]

        def attempt(as_of: date | None, undated: str = "") -> PackageSet:
            flags = self._date_flags(option, python, tensorflow, wants, as_of) if as_of else []
            asked, held, solved = wanted, limits, self._run(python, wanted, limits, flags)
            floors = self._floors(python, wanted, limits, flags, solved)
            for more, fewer in (*self._as_in_readme(wants), *floors, *_undeclared(solved.versions, self._project.code)):
                with contextlib.suppress(Refused):
                    solved = self._run(python, [*asked, *more], [*held, *fewer], flags)
                    asked, held = [*asked, *more], [*held, *fewer]
            return PackageSet(solved.versions, as_of, undated, tuple(flags), solved.unread)

        day = self.time_of(option, python)
        if day is None:
            return attempt(None)
        if self._core(option, python, tensorflow) is None:
            return attempt(None, "the index does not give upload dates")
        # uv cannot tell which of the later releases have dropped Python 2.
        last = _LAST_DAY_OF_PYTHON_2 if python == PYTHON_2 else None
        try:
            return attempt(day)
        except Refused as refusal:
            if is_absence(refusal) or day == last:
                raise
        newest = attempt(
            last, "" if last else f"no set of releases from around {day} fits, or some have no upload date"
        )
        for later in (day + step for step in LATER if day + step < (last or date.today())):
            try:
                return attempt(later)
            except Refused:
                continue
        return newest

    def _as_in_readme(self, wants: Needs) -> Iterator[tuple[list[str], list[str]]]:
        """A README is often out of date, so each of its versions is taken only if it fits."""
        for name, pin in self._project.pins_of_readme.items():
            if name in wants.packages and not wants.version_of(name):
                yield [], [pin]

    def _floors(
        self, python: str, wanted: list[str], limits: list[str], flags: list[str], solved: Solved
    ) -> Iterator[tuple[list[str], list[str]]]:
        """To keep a newer NumPy, uv may take a release of ten years ago, which only fits since it declares nothing."""
        limited = set(map(leading_name, limits))
        loose = [leading_name(text) for text in wanted if is_open_ended(text) and leading_name(text) not in limited]
        chosen = {name: version for name, version in solved.versions.items() if name in loose and version[0] != "@"}
        for name, newest in self._listings(python, flags).far_behind(chosen).items():
            others = [text for text in wanted if leading_name(text) != name]
            # One that another package needs is held back by that, which would be the next to go back years.
            with contextlib.suppress(Refused):
                if name not in self._run(python, others, limits, flags).versions:
                    yield [], [f"{name}>={series(newest)}"]

    def as_listed(self, option: Option, python: str, tensorflow: str) -> Option | None:
        """An earlier release of the same series, for an index that lags behind the table. A pin still holds."""
        pin = tensorflow_pin(self._project, self._project.wants(python))
        allowed = [str(pin.specifier)] if pin and pin.specifier and not option.rank.against_pin else []
        terms = ",".join((f"=={series(option.version)}.*", f"<{option.version}", *allowed))
        release = self._listings(python).newest(leading_name(tensorflow) + terms, "--only-binary=:all:")
        return replace(option, wheel=replace(option.wheel, version=release.version)) if release else None

    def time_of(self, option: Option, python: str = "3.6") -> date | None:
        """The last commit's date, within the life of this TensorFlow. The newest TensorFlow's life has no end."""
        row, last_commit = knowledge.release(option.version) or knowledge.releases()[0], self._project.date
        began = date.fromisoformat(row.dates[row.versions[0]])
        released = option.released or began
        if last_commit is None:
            day = released + timedelta(days=90)
        else:
            # A TensorFlow 1 may stand in for those before it, so it has no beginning.
            is_first = satisfies(row.series, "<2")
            day = min(last_commit if is_first else max(last_commit, began), began + _LIFE_OF_A_SERIES)
        day = max(min(day, _LAST_DAY_OF_PYTHON_2) if python == PYTHON_2 else day, wheels_from(python))
        return day if day < date.today() and (last_commit or row != knowledge.releases()[-1]) else None

    def source_packages(self, python: str, pins: Sequence[str]) -> int:
        """How many of them have no wheel for this Python."""
        releases, markers = self._listings(python).releases(pins).values(), self._project.markers(python)
        return sum(not any(wheel_suits(wheel, markers) for wheel in release.wheels) for release in releases)

    def _core(self, option: Option, python: str, tensorflow: str) -> list[str] | None:
        """TensorFlow's own dependencies, or None if they cannot be had by date."""
        if (tensorflow, python) not in self._cores:
            day = self._core_date(option, python)
            flags = [f"--exclude-newer={day}"]
            flags += [f"--exclude-newer-package={name}={max(day, _FIRST_BUILD_TOOLS)}" for name in _BUILD_TOOLS]
            try:
                self._cores[tensorflow, python] = list(self._run(python, [tensorflow], [], flags).versions)
            except Refused:
                self._cores[tensorflow, python] = None
        return self._cores[tensorflow, python]

    def _core_date(self, option: Option, python: str) -> date:
        # A release's wheels for other platforms may follow some days later.
        released = (option.released or date.today()) + timedelta(days=14)
        return max(released, self.time_of(option, python) or released)

    def _date_flags(self, option: Option, python: str, tensorflow: str, wants: Needs, day: date) -> list[str]:
        """TensorFlow's last patch release may be years younger than the project, and so may what it needs."""
        core_day = max(day, self._core_date(option, python))
        core = [name for name in (*(self._core(option, python, tensorflow) or ()), "tf-keras") if name not in _OF_FLASK]
        dates = dict.fromkeys(core, str(core_day)) | dict.fromkeys(_BUILD_TOOLS, str(max(core_day, _FIRST_BUILD_TOOLS)))
        if option.keras and satisfies(option.version, ">=2,<2.6"):
            dates["keras"] = str(core_day)
        elif option.keras and self._project.date and day == wheels_from(python) and satisfies(option.keras[0], "<2"):
            # Keras needs no wheel, so it can be as old as the project.
            dates["keras"] = str(min(day, max(self._project.date, _FIRST_KERAS)))
        if "wrapt" in dates and satisfies(python, ">=3.12"):
            # There, TensorFlow cannot save a model with the releases of wrapt from 1.15 to at least 2.1.
            dates["wrapt"] = "false"
        if (day, python) not in self._revived:
            loose = [name for name, line in wants.packages.items() if line.is_on_index and not line.specifier]
            loose = [name for name in loose if name not in (*dates, "tensorflow")]
            self._revived[day, python] = self._listings(python).revived(loose, day)
        dates |= self._revived[day, python]
        dates |= {name: "false" for name, line in wants.followed.items() if line.is_exact}
        return [f"--exclude-newer={day}", *(f"--exclude-newer-package={name}={end}" for name, end in dates.items())]

    def _listings(self, python: str, flags: Sequence[str] = ()) -> Listings:
        """A Python that is yet to be downloaded is only described."""
        if python == PYTHON_2:
            return Listings(
                self._tools, flags, self._pythons.spare_python_2 if self._tools.may_run_packages else python
            )
        if installed := self._pythons.installed.get(python):
            return Listings(self._tools, flags, installed)
        return Listings(self._tools, [*flags, f"--python-version={python}.99"], sys.executable)

    def _run(self, python: str, wanted: list[str], limits: list[str], flags: list[str]) -> Solved:
        # Add-ons require the name `tensorflow`, and would drag it in over tensorflow-cpu.
        name, version = leading_name(wanted[0]), wanted[0].rpartition("==")[2]
        stub = [f"tensorflow @ {write_stub(self._tools.scratch, 'tensorflow', version)}"] * (name != "tensorflow")
        # An old add-on may ask for another flavour, which would be installed over this one.
        omitted = {"tensorflow", "tensorflow-cpu", "tensorflow-gpu"} - {name}
        while True:
            request = Request(
                wanted=[*wanted, *stub],
                constraints=limits,
                needs=self._project.wants(python),
                markers=self._project.markers(python),
                wheels_only=COMPILED,
            )
            try:
                solved = solve(request, self._listings(python, flags))
            except SourceMissing as missing:
                if (need := missing.need).name in (*map(leading_name, wanted), *omitted):
                    raise
                # Its line has been left out, and what requires it is installed without it.
                omitted.add(need.name)
                stub.append(f"{need.name} @ {write_stub(self._tools.scratch, need.name, need.named_version)}")
            except Refused as refusal:
                if not self._tools.learn_from(refusal):
                    raise
            else:
                omitted.update(_overwritten(solved.versions, wanted))
                return Solved(
                    {each: one for each, one in solved.versions.items() if each not in omitted}, solved.unread
                )


def _limits(option: Option, wants: Needs) -> Iterator[str]:
    """What this TensorFlow needs and does not declare. The project's own version of a package overrules it."""
    limits = [*limits_for(option.version), SETUPTOOLS_PKG_RESOURCES.requirement]
    for name in {*wants.packages, "tf-keras", "tensorflow-estimator"}:
        if made_for_it := knowledge.companion_requirement(name, option.version):
            limits.append(name + made_for_it)
    yield from (text for text in limits if _agrees(text, wants))
    if not option.keras:
        # Another package may bring Keras.
        yield from (text for text in keras_limit(option.version) if _agrees(text, wants))
        return
    newest = as_version(option.keras[-1])
    keras = f"keras>={option.keras[0]},<{newest.major}.{newest.minor + 1}"
    # The project's Keras went with its TensorFlow, so it does not count once that has been given up.
    if option.rank.against_pin or _agrees(keras, wants):
        yield keras


def _undeclared(versions: dict[str, str], code: Code) -> Iterator[tuple[list[str], list[str]]]:
    """The further packages and limits that this set needs, and that none of its packages declares."""
    # An old Keras first needs h5py to save the model, when the training is over.
    is_old = any(satisfies(versions.get(name, "9"), old) for name, old in (("keras", "<2.2"), ("tensorflow", "<1.12")))
    uses_keras = any("keras" in use.name.split(".") and not use.optional for use in code.uses)
    if is_old and uses_keras and "h5py" not in versions:
        yield ["h5py"], []
    # Every release imports SciPy, and the old ones do not declare it.
    if "scipy" not in versions and not versions.keys().isdisjoint(("scikit-learn", "scikit-image")):
        yield ["scipy"], []
    # uv may not see pyzmq 17, and then takes 16 for the whole of 2018.
    pyzmq, tornado = versions.get("pyzmq"), versions.get("tornado")
    if pyzmq and tornado and satisfies(pyzmq, "<17") and not TORNADO_OLD_PYZMQ.allows(tornado):
        yield [], [TORNADO_OLD_PYZMQ.requirement]


def _overwritten(versions: dict[str, str], wanted: list[str]) -> Iterator[str]:
    """Of a nightly build and its release, the one to do without. TensorFlow's own stays, unless the other is pinned."""
    named = set(map(leading_name, wanted))
    for nightly, release in NIGHTLY_BUILDS.items():
        if {nightly, release} <= versions.keys():
            is_pinned = any(re.match(rf"(?i){release}[<=>~]", text) for text in wanted)
            # Only TensorFlow 2.5 brings keras-nightly, which the project may then have frozen.
            is_brought = nightly not in named or (release == "keras" and "==2.5." in wanted[0])
            yield release if is_brought and not is_pinned else nightly


def _agrees(limit: str, wants: Needs) -> bool:
    if (listed := wants.packages.get(leading_name(limit))) and listed.source and not listed.specifier:
        # The project names the very code, whatever version that has.
        return False
    line = wants.version_of(leading_name(limit))
    return line is None or overlap(limit, line.requirement)
