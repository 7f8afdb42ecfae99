"""Date code by what it uses: the TensorFlow and Keras releases that fit it, and the lines that rule out the others."""

import re
from collections.abc import Iterator
from functools import cache

from msgspec import Struct

from tfdoctor.knowledge import api_names
from tfdoctor.knowledge.api_names import LAST_KERAS_2, Setup
from tfdoctor.snapshot.code import Code, SavedModel, Use
from tfdoctor.snapshot.names import as_version, satisfies

# Standalone Keras before 2.6 has no TensorFlow of its own. Source: its release notes, and TensorFlow's names that its
# backend uses: to 2.2 they are TensorFlow 1's, 2.3 supports 1.14 to 2.1, and 2.4 forwards to tf.keras from 2.2 on.
# Before 1.1, Keras runs on Theano, which it brings itself.
OLD_KERAS = {
    "0.12": ("1.2", "1.1", "1.0", "0.3"),
    **dict.fromkeys(("1.0", "1.1"), ("2.0", "1.2")),
    **dict.fromkeys(("1.2", "1.3", "1.4"), ("2.1", "2.0", "1.2")),
    **dict.fromkeys(("1.5", "1.6"), ("2.1", "2.0")),
    **dict.fromkeys(("1.7", "1.8", "1.9", "1.10", "1.11", "1.12", "1.13"), ("2.2", "2.1", "2.0")),
    **dict.fromkeys(("1.14", "1.15"), ("2.3", "2.2", "2.1", "2.0")),
    **dict.fromkeys(("2.0", "2.1"), ("2.3",)),
    "2.2": ("2.4", "2.3"),
    **dict.fromkeys(("2.3", "2.4", "2.5"), ("2.4",)),
}
# The oldest Keras that each TensorFlow accepts. Source: the wheels' Requires-Dist.
_KERAS_3_FLOOR = {"2.16": "3.0", "2.17": "3.2", "2.18": "3.5", "2.19": "3.5", "2.20": "3.10", "2.21": "3.12"}
_FIRST_WITH_TF_KERAS = "2.14"
# Early tutorials import these, and each fails on TensorFlow 0.12.1.
_BEFORE_ANY_WHEEL = (
    r"tensorflow\.(models\.rnn\.(rnn|rnn_cell|seq2seq|linear)|(nn|python\.ops)\.rnn_cell\.linear|g3doc"
    r"|python\.(ops\.constant_op|platform\.default))\b"
)


class Fit(Struct, frozen=True):
    # Those that suit the code best, newest first. `keras` is empty before TensorFlow 2.6 if the code never imports it.
    setups: tuple[Setup, ...]
    # What the first of them still lacks: nothing, unless no release has all that the code needs.
    unmet: tuple[Use, ...]
    # What rules out the releases that are newer than the first, the most telling first.
    evidence: tuple[Use, ...]
    # Whether the code says `import keras`.
    standalone: bool

    @property
    def tensorflows(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(setup.tensorflow for setup in self.setups))


def fit(code: Code) -> Fit:
    """What the program needs weighs most, then its saved models, then its tests and side scripts."""
    standalone = imports_keras(code)
    candidates = list(setups(standalone))
    lacks = {setup: lacking(code, setup) for setup in candidates}

    def cost(setup: Setup) -> tuple[int, int, int]:
        needed = sum(not use.optional for use in lacks[setup])
        unsuited = sum(not _loads_as_it_did(model, setup, standalone) for model in code.models)
        return needed, unsuited, len(lacks[setup]) - needed

    least = min(map(cost, candidates))
    best = [setup for setup in candidates if cost(setup) == least]
    # Where Keras 3 fits, the same TensorFlow with tf-keras is no other choice.
    plain = {setup.tensorflow for setup in best if not setup.legacy}
    best = [setup for setup in best if not (setup.legacy and setup.tensorflow in plain)]
    nearest_first = reversed(candidates[: candidates.index(best[0])])
    never_met = set(lacks[best[0]])
    evidence = dict.fromkeys(use for setup in nearest_first for use in lacks[setup] if use not in never_met)
    # A name may be missing from a few releases and then come back, as keras.utils.to_categorical did.
    gone_for_good = [use for use in evidence if use in lacks[candidates[0]]]
    unmet = tuple(use for use in lacks[best[0]] if not use.optional)
    return Fit(tuple(best), unmet, tuple(sorted(gone_for_good or evidence, key=lambda use: use.optional)), standalone)


def keras_for(code: Code, tensorflow: str) -> str:
    """The series of standalone Keras that suits the code best beside this TensorFlow; empty for an unlisted one."""
    candidates = [setup for setup in setups(standalone=True) if setup.tensorflow == tensorflow]
    return min(candidates, key=lambda setup: len(lacking(code, setup))).keras if candidates else ""


def imports_keras(code: Code) -> bool:
    """By the program itself; or by a side script, if the program has no Keras of its own."""
    needed = [use for use in code.uses if not use.optional and "keras" in use.name]
    return any(use.package == "keras" for use in needed or code.uses)


def lacking(code: Code, setup: Setup) -> list[Use]:
    """The uses that are known to fail with these releases."""
    standalone = imports_keras(code)
    return [use for use in code.uses if accepts(use, setup, standalone) is False]


def accepts(use: Use, setup: Setup, standalone: bool) -> bool | None:
    """None where it is not known. `standalone` says which Keras a call on a model goes to."""
    if use.package == "tf_keras":
        return as_version(setup.tensorflow) >= as_version(_FIRST_WITH_TF_KERAS) if use.kind == "import" else None
    if use.kind == "usage":
        keras = setup.keras_in_use(goes_to_standalone(use, standalone))
        return _within(keras, use.value) if keras else None
    return api_names.has(use.name, setup) if use.package in ("tensorflow", "keras") else None


def is_before_any_wheel(name: str) -> bool:
    return bool(re.match(_BEFORE_ANY_WHEEL, name))


def goes_to_standalone(use: Use, standalone: bool) -> bool:
    return use.package == "keras" or (standalone and use.package != "tensorflow")


def loads(model: SavedModel, setup: Setup, standalone: bool) -> bool:
    """False where the model is known not to load."""
    keras = setup.keras_in_use(standalone)
    if model.tensorflow:
        return model.tensorflow.startswith("1.") or _within(setup.tensorflow, ">=2")
    if not keras or not model.keras:
        return True
    if model.keras.startswith("3."):
        return keras.startswith("3.")
    if keras.startswith("3."):
        return not model.keras_2_only
    if _within(keras, "<2") and standalone:
        return _within(model.keras, "<2")
    if _within(keras, "<1.4"):
        # There is no tf.keras yet.
        return False
    # The .keras archive came with Keras 2.12.
    return model.kind != "keras" or _within(keras, ">=2.12")


def _loads_as_it_did(model: SavedModel, setup: Setup, standalone: bool) -> bool:
    """Keras 3 refuses Keras 2's files in too many ways to list, and a server may load one only at its first request."""
    is_of_keras_2 = model.keras.startswith(("1.", "2.")) or (model.kind == "saved-model" and bool(model.keras_2_only))
    if model.kind in ("frozen-graph", "checkpoint") and model.tensorflow.startswith("1."):
        return setup.tensorflow.startswith("1.")
    keras = setup.keras_in_use(standalone)
    if standalone and model.keras.startswith("1.") and keras:
        return _within(keras, "<2")
    return loads(model, setup, standalone) and not (is_of_keras_2 and keras.startswith("3."))


@cache
def _within(release: str, specifier: str) -> bool:
    return satisfies(release, specifier)


def setups(standalone: bool) -> Iterator[Setup]:
    """Every pair of releases that works together, newest first."""
    keras_3 = [series for series in reversed(api_names.listed("keras")) if series.startswith("3.")]
    for tensorflow in reversed(api_names.listed("tensorflow")):
        if tensorflow in OLD_KERAS:
            yield from (Setup(tensorflow, keras) for keras in (OLD_KERAS[tensorflow] if standalone else [""]))
        elif as_version(tensorflow) <= as_version(LAST_KERAS_2):
            yield Setup(tensorflow, tensorflow)
        else:
            floor = _KERAS_3_FLOOR.get(tensorflow) or list(_KERAS_3_FLOOR.values())[-1]
            yield from (Setup(tensorflow, keras) for keras in keras_3 if _within(keras, f">={floor}"))
            yield Setup(tensorflow, keras_3[0], legacy=True)
