"""Distribution names and versions that every layer must agree on."""

import re
from collections.abc import Mapping
from functools import cache

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

# Each of these writes the `tensorflow` folder, or is a shim for one that does.
TENSORFLOWS = (
    *("tensorflow", "tensorflow-cpu", "tensorflow-gpu", "tensorflow-intel", "tensorflow-macos", "tensorflow-rocm"),
    *("tensorflow-cpu-aws", "tensorflow-aarch64", "intel-tensorflow", "nvidia-tensorflow", "tensorflow-directml"),
    *("tf-nightly", "tf-nightly-cpu", "tf-nightly-gpu", "tf-nightly-intel", "tf-nightly-macos"),
)

# Each nightly build writes the same folder as its release.
NIGHTLY_BUILDS = {"keras-nightly": "keras", "tb-nightly": "tensorboard", "tf-estimator-nightly": "tensorflow-estimator"}

ADDONS = (
    *("tf-keras", "tensorflow-text", "tensorflow-probability", "tensorflow-io", "tensorflow-addons"),
    *("tensorflow-hub", "tensorflow-estimator", "tensorflow-decision-forests", "tensorflow-datasets"),
    *("tensorflow-model-optimization", "tensorflow-recommenders"),
)

parse_requirement = cache(Requirement)


def normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


@cache
def as_version(text: str) -> Version:
    """Old packages carry versions that today's grammar rejects; their leading numbers still order them."""
    try:
        return Version(text)
    except InvalidVersion:
        numbers = re.match(r"\d+(\.\d+)*", text)
        return Version(numbers[0] if numbers else "0")


def satisfies(version: str, specifier: str | SpecifierSet) -> bool:
    allowed = SpecifierSet(specifier) if isinstance(specifier, str) else specifier
    return allowed.contains(as_version(version), prereleases=True)


def series(version: str) -> str:
    return f"{as_version(version).major}.{as_version(version).minor}"


def is_requirement(text: str) -> bool:
    try:
        return bool(parse_requirement(text))
    except ValueError:
        return False


def leading_name(text: str) -> str:
    return normalised(re.split(r"[^\w.-]", text.strip(), maxsplit=1)[0])


def overlap(*requirements: str) -> bool:
    """If any version meets them all, then so does one that they name, one just after that, or the next series."""
    specifiers = [parse_requirement(text).specifier for text in requirements]
    named = [term.version.removesuffix(".*") for specifier in specifiers for term in specifier]
    releases = [as_version(version).release for version in named]
    following = [".".join(map(str, (*numbers[:-1], numbers[-1] + 1))) for numbers in releases]
    trials = ["0", *named, *following, *(".".join(map(str, (*numbers, 0, 0, 1))) for numbers in releases)]
    return any(all(satisfies(version, specifier) for specifier in specifiers) for version in trials)


def readable(declared: str) -> str:
    """A requirement from a package's metadata. One with a version that only an old pip reads keeps its name."""
    # Such as pandas's `pytz (>=2011k)`.
    return declared if is_requirement(declared) else re.sub(r"^([^;<>=!~(]+)[^;]*", r"\1", declared)


def active(requirement: str, markers: Mapping[str, str], extra: str = "") -> str | None:
    """The requirement without its marker, or None when it does not apply or cannot be parsed."""
    try:
        parsed = parse_requirement(requirement)
        if parsed.marker and not parsed.marker.evaluate({**markers, "extra": extra}):
            return None
    except (InvalidRequirement, InvalidVersion, UndefinedComparison, UndefinedEnvironmentName):
        return None
    extras = f"[{','.join(sorted(parsed.extras))}]" if parsed.extras else ""
    return f"{parsed.name}{extras}{parsed.specifier}"
