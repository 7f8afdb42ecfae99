"""Which TensorFlow and Keras releases have a name. api_names.txt is the table, and says how it is laid out."""

import re
from functools import cache
from pathlib import Path

from msgspec import Struct

from tfdoctor.snapshot.names import as_version, series

# tf-keras is Keras 2 as it stood here.
LAST_KERAS_2 = "2.15"
_FROM_KERAS = (
    r"tensorflow(?:\.compat\.v[12])?\.keras\b(?P<inner>.*)"
    r"|tensorflow(?:\.compat\.v2)?(?P<shortcut>\.(?:losses|metrics|optimizers|initializers)\b.*)"
    r"|tensorflow\.compat\.v1\.(?:layers|nn\.rnn_cell)\..+"
)


class Setup(Struct, frozen=True):
    """Series, such as 2.15. From TensorFlow 2.6, `keras` is also what tf.keras is made of."""

    tensorflow: str
    keras: str = ""
    # tf.keras is sent to tf-keras by TF_USE_LEGACY_KERAS.
    legacy: bool = False

    @property
    def tf_keras(self) -> str:
        """The series of Keras that tf.keras behaves as."""
        if as_version(self.tensorflow) <= as_version(LAST_KERAS_2):
            return self.tensorflow
        return LAST_KERAS_2 if self.legacy else self.keras

    def keras_in_use(self, standalone: bool) -> str:
        """The series that `import keras` gives, or else that of tf.keras."""
        return self.keras if standalone else self.tf_keras


def listed(product: str) -> dict[str, str]:
    """The series of "tensorflow" or "keras" that the table has, ascending, each with the release that was read."""
    return {key[1]: release for key, (_, release) in _columns().items() if key[0] == product}


def is_from_keras(name: str) -> bool:
    """Whether a `tensorflow.` name is one that Keras supplies."""
    return bool(re.fullmatch(_FROM_KERAS, name))


def has(name: str, setup: Setup) -> bool | None:
    """None where the table cannot tell: it lacks the release, or no release has the name."""
    if name.partition(".")[0] == "keras":
        return _has(name, "keras", setup.keras)
    part = re.fullmatch(_FROM_KERAS, name)
    if not part or as_version(setup.tensorflow) <= as_version(LAST_KERAS_2):
        return _has(name, "tensorflow", setup.tensorflow)
    if setup.legacy:
        return _has(name, "tensorflow", LAST_KERAS_2)
    inner = part["shortcut"] or part["inner"]
    return False if inner is None else _has(f"tensorflow.keras{inner}", "keras", setup.keras) if inner else True


def lists(name: str, setup: Setup) -> bool:
    """Whether the releases have this very name, and not merely the thing that it is below."""
    module, _, last = name.rpartition(".")
    return last in members(module) and has(name, setup) is True


def is_in_no_release(module: str, name: str) -> bool:
    """False where the table cannot tell: for a private name, or a module that it does not list."""
    return bool(members(module)) and name not in members(module) and not name.startswith("_")


def tells_releases_apart(name: str) -> bool:
    """Whether some release has the name and another does not. Of a misspelled name, that is not so."""
    setups = [Setup(one, one) for one in listed("tensorflow")] + [Setup("2.16", one) for one in listed("keras")]
    return {True, False} <= {has(name, setup) for setup in setups}


def _has(name: str, product: str, release: str) -> bool | None:
    column = _columns().get((product, release))
    if column is None:
        return None
    mask, is_whole = _mask(name)
    if not mask >> column[0] & 1:
        return False
    return True if is_whole else None


@cache
def _mask(name: str) -> tuple[int, bool]:
    """The releases that have as much of the name as is listed, and whether that is all that could be listed."""
    module, *parts = name.split(".")
    mask = -1
    for part in parts:
        masks = members(module)
        if part not in masks:
            return mask, not masks
        mask &= masks[part]
        module += f".{part}"
    return mask, True


@cache
def members(module: str) -> dict[str, int]:
    """The names in a module in any release, each with its mask of releases."""
    groups = (group.split(":") for group in _rows().get(module, "").split())
    return {name: int(mask, 16) for mask, names in groups for name in names.split(",")}


@cache
def _lines() -> list[str]:
    text = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8")
    return [line for line in text.splitlines() if not line.startswith("#")]


@cache
def _rows() -> dict[str, str]:
    return dict(line.split(" ", 1) for line in _lines()[1:])


@cache
def _columns() -> dict[tuple[str, str], tuple[int, str]]:
    releases = (release.split("-") for release in _lines()[0].split())
    return {(product, series(version)): (bit, version) for bit, (product, version) in enumerate(releases)}
