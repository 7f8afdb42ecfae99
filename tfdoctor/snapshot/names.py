"""Distribution names and versions that every layer must agree on."""

import re
from functools import cache

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

# Each of these writes the `tensorflow` folder, or is a shim for one that does.
TENSORFLOWS = (
    *("tensorflow", "tensorflow-cpu", "tensorflow-gpu", "tensorflow-intel", "tensorflow-macos", "tensorflow-rocm"),
    *("tensorflow-cpu-aws", "tensorflow-aarch64", "intel-tensorflow", "nvidia-tensorflow", "tensorflow-directml"),
    *("tf-nightly", "tf-nightly-cpu", "tf-nightly-gpu", "tf-nightly-intel", "tf-nightly-macos"),
)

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
