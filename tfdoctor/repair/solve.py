"""One run of uv's resolver, for a fix in place and for a new environment alike."""

import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path

from msgspec import Struct

from tfdoctor.installers.tools import Refused
from tfdoctor.knowledge import dating
from tfdoctor.repair.listings import Listings
from tfdoctor.repair.origins import Origins, SourceMissing, write_stub
from tfdoctor.repair.python_2_needs import Python2Needs
from tfdoctor.snapshot.environment import Distribution
from tfdoctor.snapshot.names import (
    TENSORFLOWS,
    as_version,
    is_requirement,
    leading_name,
    normalised,
    parse_requirement,
    series,
)
from tfdoctor.snapshot.needs import Needs

# Building these from source takes a compiler and an hour, so a release with no wheel is no candidate.
WHEELS_ONLY = (*TENSORFLOWS, "numpy", "scipy", "pandas", "h5py", "grpcio", "jaxlib", "ml-dtypes", "protobuf", "optree")
# Compiling any of these takes long and mostly fails, so a release of the past is taken only as a wheel.
COMPILED = """
    av blis cffi contourpy cryptography cymem cython gensim kiwisolver levenshtein lightgbm llvmlite lxml matplotlib
    murmurhash numba numexpr onnx opencv-contrib-python opencv-contrib-python-headless opencv-python
    opencv-python-headless pillow preshed pyarrow pygame pyqt5 pywavelets pyzmq safetensors scikit-image scikit-learn
    sentencepiece shapely spacy statsmodels tables tensorflow-addons tensorflow-text thinc tokenizers torch xgboost
""".split()  # noqa: SIM905
# How much later the next dates are, where no set of releases fits the first.
LATER = [timedelta(days=days) for days in (180, 540, 1460)]


class Stubs:
    """A folder of empty wheels that stand for installed packages while resolving. They are never installed.

    uv offers that folder to the builds of source packages too. So each stub has a local version of its own, which
    meets the same requirements as the real one, and which builds are told not to take.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.versions, self.real = folder, dict[str, str](), dict[str, str]()
        folder.mkdir()

    def add(self, dist: Distribution) -> None:
        version = as_version(dist.version)
        self.real[dist.name] = str(version)
        self.versions[dist.name] = str(version) if version.local else f"{version}+installed"
        write_stub(self.folder, dist.name, self.versions[dist.name], dist.requires)


class Request(Struct, frozen=True, kw_only=True):
    wanted: Sequence[str]
    constraints: Sequence[str] = ()
    # All that the project asks for. Its sources and hashes hold even where its versions are given up.
    needs: Needs
    markers: Mapping[str, str]
    wheels_only: Iterable[str] = ()
    preferred: Mapping[str, str] = {}
    stubs: Stubs | None = None


class Solved(Struct, frozen=True):
    # The version of each package needed, or `@ URL` for one that has a source of its own.
    versions: dict[str, str]
    # Source packages that were not built, so that what they need is not among the versions.
    unread: tuple[str, ...] = ()


def solve(request: Request, listings: Listings) -> Solved:
    """`listings` gives the Python and the dates. Raises Refused."""
    tools, stubs = listings.tools, request.stubs
    stubbed, real = (stubs.versions, stubs.real) if stubs else ({}, {})
    preferences = [f"{name}=={stubbed.get(name) or as_version(version)}" for name, version in request.preferred.items()]
    wheels_only = {*WHEELS_ONLY, *request.wheels_only, *tools.unbuildable}
    with tempfile.TemporaryDirectory(dir=tools.scratch) as scratch:
        folder = Path(scratch)
        origins = Origins(listings, request.markers, wheels_only, folder)
        origins.follow(request.needs, request.wanted, request.constraints, stubbed)
        not_stubs = _written(folder / "build.txt", (f"{name}!={version}" for name, version in stubbed.items()))
        # uv ties a package to an index only if it is asked for by name, so one that turns up is then named too.
        unnamed = set(tools.sources.tied) - set(map(leading_name, origins.wanted))
        is_python_2 = tools.is_python_2(listings.python)
        further = Python2Needs(listings, request.markers, wheels_only, stubs.folder if stubs else None)
        while True:
            # uv prefers the versions that it finds in the output file.
            pins = _written(folder / "pins.txt", preferences)
            words = [
                *tools.listed([*origins.wanted, *further.required], folder),
                *("--quiet", "--no-header", "--no-annotate", *["--no-deps"] * is_python_2),
                f"--only-binary={','.join(sorted({*wheels_only, *origins.unchecked}))}",
                f"--constraint={_written(folder / 'constraints.txt', [*origins.limits, *further.limits]).as_uri()}",
                f"--override={_written(folder / 'overrides.txt', origins.overrides).as_uri()}",
                *(f"--build-constraint={not_stubs.as_uri()}", f"--output-file={pins}", *listings.flags),
            ]
            try:
                tools.uv_pip("compile", *words, more_wheels=stubs.folder if stubs else None, python=listings.python)
            except Refused as refusal:
                met = unnamed & refusal.read.mentioned
                if not met and not origins.learn_from(refusal.read):
                    raise
            else:
                found = _versions(pins.read_text(encoding="utf-8"))
                kept = {name: real[name] for name, version in found.items() if version == stubbed.get(name)}
                met = unnamed & (found.keys() - kept.keys())
                if not met and (not is_python_2 or further.are_met(origins.as_named(found), origins.wanted)):
                    return Solved(*origins.result(found | kept))
            origins.wanted += sorted(met)
            unnamed -= met


def is_open_ended(requirement: str) -> bool:
    """It sets no upper limit, so a date must say which release is meant. NVIDIA's wheels go by TensorFlow."""
    terms = parse_requirement(requirement).specifier
    return all(term.operator in (">", ">=") for term in terms) and not requirement.startswith("nvidia-")


def keras_limit(tensorflow: str) -> list[str]:
    """Before 2.6 TensorFlow does not name its Keras, and a later one does not import beside it."""
    newest = [as_version(one) for one in dating.OLD_KERAS.get(series(tensorflow), ())[:1]]
    return [f"keras<{one.major}.{one.minor + 1}" for one in newest]


def is_absence(refusal: Refused) -> bool:
    """Whether a package that is asked for by name is nowhere to be had, whatever the date, Python and TensorFlow."""
    is_unknown = refusal.read.is_unknown and refusal.read.name not in (*TENSORFLOWS, "tf-keras")
    return is_unknown or isinstance(refusal, SourceMissing)


def _versions(pins: str) -> dict[str, str]:
    found = re.findall(r"(?m)^([\w.-]+)(?:==([^\s;]+)| (@ \S+))", pins)
    return {normalised(name): version or url for name, version, url in found}


def _written(path: Path, lines: Iterable[str]) -> Path:
    path.write_text("".join(f"{line}\n" for line in lines if "://" in line or is_requirement(line)), encoding="utf-8")
    return path
