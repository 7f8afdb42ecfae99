"""The TensorFlow and Keras releases to try, best first."""

import re
from datetime import date
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from tfdoctor import knowledge
from tfdoctor.installers.python_2 import PYTHON_2
from tfdoctor.installers.pythons import OLDEST
from tfdoctor.knowledge import api_names, dating, platforms
from tfdoctor.knowledge.api_names import LAST_KERAS_2, Setup
from tfdoctor.knowledge.platforms import Wheel
from tfdoctor.repair.fresh.project import Project
from tfdoctor.rules.gpu.fit import misfit
from tfdoctor.snapshot.environment import Need
from tfdoctor.snapshot.names import as_version, overlap, satisfies, series
from tfdoctor.snapshot.needs import Needs

# The first release on the package index. It stands in for older pins.
OLDEST_RELEASE = "0.12"
_FOR_TENSORFLOW_2 = ("tensorflow-addons", "tf-keras", "tensorflow-recommenders", "tensorflow-decision-forests")


class Rank(Struct, frozen=True, order=True):
    """What speaks against a release, in falling order of weight."""

    # 1 for another release of the pinned series, and 2 for another series.
    against_pin: int
    against_other_pins: int
    names_lacked: int
    against_addons: int
    fits_less: bool
    against_card: tuple[bool, bool, int]
    against_python: int


class Option(Struct, frozen=True):
    wheel: Wheel
    # The series of Keras that suit the code, ascending. Empty where TensorFlow brings its own.
    keras: tuple[str, ...]
    # tf.keras is sent to tf-keras by TF_USE_LEGACY_KERAS.
    legacy: bool
    rank: Rank

    @property
    def version(self) -> str:
        return self.wheel.version

    @property
    def pythons(self) -> list[str]:
        return list(self.wheel.pythons)

    @property
    def released(self) -> date | None:
        return _released(self.version)

    @property
    def era(self) -> tuple[int, bool]:
        """Code that fails with one release of an era seldom runs with another."""
        return _era_of(self.version), self.legacy


@cache
def _era_of(version: str) -> int:
    return sum(satisfies(version, f">={first}") for first in ("1.0", "1.15", "2.0", "2.4", "2.11", "2.16"))


def authors_release(project: Project, option: Option) -> Need | None:
    """The line in which the authors speak for this release. Lines of several eras speak for none."""
    eras = {_era_of(line.named_version) for line in project.mentions}
    return project.mentions[0] if eras == {_era_of(option.version)} else None


def tensorflow_pin(project: Project, wants: Needs) -> Need | None:
    need = project.snapshot.wanted_tensorflow
    if need and not need.file:
        return need
    return wants.packages.get("tensorflow")


def ranked_options(project: Project, wants: Needs) -> list[Option]:
    pin, fit = tensorflow_pin(project, wants), dating.fit(project.code)
    specifier = _usable_specifier(pin)
    standalone = fit.standalone or "keras" in wants.packages
    wheels = _wheels_by_series(project, pin, specifier)
    best: dict[tuple[Wheel, bool], tuple[Rank, list[str]]] = {}
    # A pinned release may have no wheel for a Python that can be used. Its series is then the next best.
    pinned = {
        series(version) for row in knowledge.releases() for version in row.versions if satisfies(version, specifier)
    }
    for setup in dating.setups(standalone):
        lacked = sum(not use.optional for use in dating.lacking(project.code, setup))
        # A Keras that the files list and the code never imports says nothing about the fit.
        plain = setup if fit.standalone or satisfies(setup.tensorflow, ">=2.6") else Setup(setup.tensorflow)
        if wheel := wheels.get(setup.tensorflow):
            version = wheel.version
            rank = Rank(
                0 if satisfies(version, specifier) else 1 if setup.tensorflow in pinned else 2,
                sum(_against(wants.version_of(name), setup, version) for name in {*wants.packages, "keras"}),
                lacked,
                len(ended_addons(wants, version)),
                plain not in fit.setups,
                misfit(project.snapshot, version),
                min(_against_python(project, wants, python) for python in wheel.pythons),
            )
            known = best.setdefault((wheel, setup.legacy), (rank, []))
            if rank < known[0]:
                known = best[wheel, setup.legacy] = (rank, [])
            if rank == known[0] and setup.keras and standalone:
                known[1].insert(0, setup.keras)
    options = [Option(wheel, tuple(keras), legacy, rank) for (wheel, legacy), (rank, keras) in best.items()]
    if pin and not pin.file:
        options = [option for option in options if not option.rank.against_pin]
    return sorted(options, key=lambda option: (option.rank, _distance(option, project)))


def _usable_specifier(pin: Need | None) -> str:
    """Nightly builds and release candidates leave the index or have no table, so their series stands in."""
    if pin is None or pin.name.startswith("tf-nightly"):
        return ""
    terms = pin.specifier
    exact = next(
        (as_version(term.version) for term in terms if term.operator == "==" and "*" not in term.version), None
    )
    if exact and (exact.is_prerelease or exact.local):
        return f"=={exact.base_version}"
    if exact and pin.file and (row := knowledge.release(str(exact))) and exact < as_version(row.versions[0]):
        # 1.13 and 2.16 began with their first patch.
        return f"=={row.series}.*"
    return f"=={OLDEST_RELEASE}.*" if pin.file and not overlap(f"x{terms}", f"x>={OLDEST_RELEASE}") else str(terms)


def _wheels_by_series(project: Project, pin: Need | None, specifier: str) -> dict[str, Wheel]:
    """Of each series that can be dated, the newest wheel that the pin allows, or else its newest.

    Only the Pythons that may be used are left on a wheel. A pin that is newer than all of those goes with the last.
    """
    platform, dated = platforms.platform_of(project.snapshot.interpreter), list(api_names.listed("tensorflow"))
    # tensorflow-gpu is chosen by the machine and not by the pin.
    names = ["tensorflow-aarch64", "tensorflow-macos", "tensorflow", *([pin.name] if pin else [])]
    listed = {w.version: w for name in names if name != "tensorflow-gpu" for w in platforms.wheels(platform, name)}
    usable = f"=={PYTHON_2}" if project.is_python_2 else f">={OLDEST}"
    narrowed = (replace(w, pythons=tuple(one for one in w.pythons if satisfies(one, usable))) for w in listed.values())
    wheels = sorted((wheel for wheel in narrowed if wheel.pythons), key=lambda wheel: as_version(wheel.version))
    named = re.fullmatch(r"==([\d.*]+)", specifier)
    if named and wheels and not any(satisfies(version, specifier) for version in listed):
        # The table does not have every release.
        version = named[1].replace("*", "0")
        before = [wheel for wheel in wheels if as_version(wheel.version) < as_version(version)] or wheels[:1]
        wheels.insert(0, replace(before[-1], version=version))
    newest, allowed = dict[str, Wheel](), dict[str, Wheel]()
    for wheel in wheels:
        own = series(wheel.version)
        newest[own] = wheel
        if satisfies(wheel.version, specifier):
            allowed[own if own in dated else dated[0 if satisfies(own, f"<{dated[0]}") else -1]] = wheel
    return {own: allowed.get(own) or newest[own] for own in dated if own in allowed or own in newest}


def _released(version: str) -> date | None:
    day = knowledge.release_date(version)
    return date.fromisoformat(day) if day else None


def _against(line: Need | None, setup: Setup, version: str) -> bool:
    """Whether the pin of Keras or of an add-on is for another TensorFlow."""
    if line is None:
        return False
    specifier = line.specifier
    if line.name == "keras":
        return bool(setup.keras) and not any(satisfies(f"{setup.keras}.{patch}", specifier) for patch in range(10))
    pinned = next((term.version for term in specifier if term.operator in ("==", "~=")), None)
    made_for = knowledge.tensorflow_for_companion(line.name, pinned) if pinned else None
    return made_for is not None and not satisfies(version, made_for)


def _against_python(project: Project, wants: Needs, python: str) -> int:
    """A notebook that was copied keeps its first author's kernel, so a pin of NumPy tells the project's time better."""
    numpy = wants.version_of("numpy")
    is_dated = numpy is not None and numpy.is_exact and not numpy.file.endswith(".ipynb")
    return sum(not (is_dated and line.file.endswith(".ipynb")) for line in project.objections_to(python))


def ended_addons(wants: Needs, version: str) -> list[str]:
    return [name for name in wants.packages if _lacks_release(name, version)]


def _lacks_release(name: str, version: str) -> bool:
    """Whether the add-on ended before this TensorFlow, or was never made for it."""
    if name in _FOR_TENSORFLOW_2 and satisfies(version, "<2"):
        return True
    had_one = knowledge.companion_requirement(name, LAST_KERAS_2)
    return bool(had_one) and satisfies(version, ">=2.16") and not knowledge.companion_requirement(name, version)


def _distance(option: Option, project: Project) -> tuple[bool, bool, bool, bool, int]:
    """The series that a notebook has printed comes first, and then the era that the authors name. Then the newest
    series that they could have had, on the Python that they name, then older ones, and then the oldest later one.
    """
    row = knowledge.release(option.version)
    began = _released(row.versions[0]) if row else None
    is_later, version = (began or date.min) > (project.date or date.max), as_version(option.version)
    # By number, since 1.15 came out after 2.0.
    number = version.major * 1000 + version.minor
    named = authors_release(project, option)
    has_run = bool(named and named.cell and series(named.named_version) == series(option.version))
    lacks_their_python = project.named_pythons.keys().isdisjoint(option.pythons)
    return not has_run, not named, is_later, lacks_their_python, number if is_later else -number
