"""Code that uses a name which the installed TensorFlow or Keras does not have, by the table of their names."""

from collections.abc import Iterator

from tfdoctor.finding import Fix
from tfdoctor.rules.code.model_files import inside_loader
from tfdoctor.rules.rule import Sign, Values
from tfdoctor.rules.shared import missing_parts
from tfdoctor.rules.shared.blame import checks_a_version
from tfdoctor.rules.shared.case import Case
from tfdoctor.snapshot.code import FRAMEWORKS
from tfdoctor.snapshot.names import satisfies


def _asked(case: Case) -> tuple[str, bool]:
    """The name, and whether it is one of Keras's. Empty if TensorFlow or Keras itself asks."""
    from tfdoctor.knowledge import name_changes

    name = (
        missing_parts.wanted(case) if missing_parts.lacker(case) in FRAMEWORKS and case.asker not in FRAMEWORKS else ""
    )
    return name, name_changes.is_keras(name) or name.startswith("tensorflow.python.keras")


def of_tensorflow_1(case: Case) -> Values | None:
    (name, _), known = _asked(case), missing_parts.history(case)
    # Only TensorFlow 1 has a contrib that can lack something.
    has_contrib = case.missing.owner.startswith("tensorflow.contrib") and case.missing.kind != "module"
    return {"wanted": name} if name and known and known.removed == "2.0" and not has_contrib else None


def dropped_by_keras_3(case: Case) -> Values | None:
    (name, is_keras), known = _asked(case), missing_parts.history(case)
    return {"wanted": name} if name and is_keras and known and known.removed == "3.0" else None


def moved_in_keras(case: Case) -> Values | None:
    """Any other name of Keras's that some release had, or that is private. The rest are slips of the pen."""
    (name, is_keras), known = _asked(case), missing_parts.history(case)
    is_likely = known or case.asker or case.missing.kind == "module" or missing_parts.is_private(case)
    return {"wanted": name} if name and is_keras and is_likely and not _too_new(case) else None


def _removed(case: Case) -> Values | None:
    (name, is_keras), known = _asked(case), missing_parts.history(case)
    if not name or is_keras or not known or known.removed in ("", "2.0"):
        return None
    return {"wanted": name, "removed": known.removed}


def _private(case: Case) -> Values | None:
    name, is_keras = _asked(case)
    is_likely = not is_keras and (missing_parts.is_private(case) or case.missing.kind == "module")
    known = missing_parts.history(case)
    is_dated = known is not None and bool(known.added or known.removed)
    return {"wanted": name} if name and not case.asker and is_likely and not is_dated else None


def _too_new(case: Case) -> Values | None:
    (name, is_keras), known = _asked(case), missing_parts.history(case)
    if not name or not known or not known.added or known.removed:
        return None
    product = "Keras" if name.startswith("keras.") or (is_keras and known.added.startswith("3")) else "TensorFlow"
    if product == "TensorFlow" and case.tensorflow and satisfies(case.tensorflow, f">={known.added}"):
        return None
    return {"wanted": name, "product": product, "added": known.added}


def _other_tensorflow(case: Case) -> Iterator[Fix]:
    values = case.values
    if not case.snapshot:
        wanted = (
            f"a TensorFlow older than {values['removed']}"
            if "removed" in values
            else f"{values['product']} {values['added']} or later"
        )
        yield Fix("manual", f"Install {wanted}, best the release that the project names. `tfdoctor fix PATH` finds one")
    elif values.get("product") != "Keras":
        limit = f"<{values['removed']}" if "removed" in values else f">={values['added']}"
        requirement = case.distribution("tensorflow") + limit
        yield case.install(f"Change TensorFlow to {requirement}", requirement, safety="unsafe")


def predates(case: Case) -> Values | None:
    """Only Python 3.7 and older can have a TensorFlow from before the table's first."""
    from tfdoctor.knowledge import name_changes

    missing = case.missing
    added = name_changes.first_tensorflow(missing.name) if missing.owner == "tensorflow" else ""
    may_be_old = satisfies(case.python, "<3.8") if case.python else case.tensorflow or case.asker == "object_detection"
    if not added or not may_be_old:
        return None
    return {"name": missing.name, "added": added} if satisfies(case.tensorflow or "1.0", f"<{added}") else None


OLDER_THAN_THE_TABLE = Sign(
    sees=predates,
    says="TensorFlow is probably too old[ for {asker}]: tf.{name} came with {added}",
    remedy=lambda case: [Fix("manual", "Install the TensorFlow that the project names. For code of that time, 1.15")],
)

SIGNS: tuple[Sign, ...] = (
    OLDER_THAN_THE_TABLE,
    Sign(
        sees=lambda case: checks_a_version(case.failure) and {"line": case.failure.frames[-1].source},
        says="The code checks a version, and refuses the one that is installed: {line}",
        general=True,
    ),
    Sign(
        phrases=(
            "Expected int32, got list containing Tensors",
            "Input split_dim of Split Op has type float32",
            "Only call {|sparse_}{softmax|sigmoid}_cross_entropy_with_logits with named arguments",
            "split() got an unexpected keyword argument {split_dim|num_split}",
            "Tensors in list passed to values of {Concat|ConcatV2} Op have types [int32, {float32|<NOT CONVERTIBLE}",
            "{zeros|ones}_initializer() {takes at least 1|missing 1 required positional} argument",
        ),
        says="The code was written for another TensorFlow: release 1.0 changed this call's arguments",
    ),
    Sign(
        phrases=(
            "Attempt to {reuse|have a second} RNNCell",
            "Trying to share variable...multi_rnn_cell",
            "Dimensions must be equal...multi_rnn_cell/cell_0",
        ),
        says="The code uses one RNN cell for several layers, as TensorFlow 1.0 allowed and later releases do not",
        remedy=lambda case: [Fix("manual", "Make a new cell for each layer, in place of `[cell] * layers`")],
    ),
    Sign(
        phrases=("KeyError: __flags", "AttributeError: {_parse_flags|__flags}$"),
        says="The code uses the private parts of tf.flags, which TensorFlow 1.5 replaced",
        remedy=lambda case: [Fix("manual", "Use `FLAGS.flag_values_dict()`, and remove `FLAGS._parse_flags()`")],
    ),
    Sign(
        phrases=("Tensor object cannot be interpreted as an integer",),
        sees=lambda case: case.failure.exception == "TypeError" and not case.snapshot,
        says="A tensor of a graph is used as a value. The code may be for TensorFlow 2, where tensors have values",
        remedy=lambda case: [Fix("manual", "Under TensorFlow 1, upgrade. Under 2, keep this line out of tf.function")],
        general=True,
    ),
    Sign(
        phrases=("KeyError: {val_|}{acc|accuracy|mean_absolute_error|mae}$",),
        says="The history has no such key. Keras 2.3 renamed `acc` to `accuracy`, and keeps the names given to compile",
        detail="Keys that start with `val_` exist only if `fit` got validation data.",
        remedy=lambda case: [Fix("manual", "Print `history.history.keys()`, and use those names")],
        general=True,
    ),
    Sign(
        phrases=("NoneType object has no attribute {is_keras_tensor|image_data_format|get_source_inputs|get_file}$",),
        says="keras-applications is called directly, and since 1.0.5 it works only through keras.applications",
        remedy=lambda case: [Fix("manual", "Import the model from keras.applications")],
    ),
    Sign(
        phrases=("{name=decay|lr} is deprecated in the new Keras optimizer",),
        says="{who} passes {name} to an optimizer, which Keras dropped in 2.11; optimizers.legacy still takes it",
    ),
    Sign(
        phrases=(
            "{unexpected keyword argument|Keyword argument not understood:|Unrecognized keyword arguments:} "
            "{name=nb_epoch|samples_per_epoch|nb_val_samples|border_mode|subsample|W_regularizer|dim_ordering|init}$",
            "Keyword argument not understood: {name=input|output}$",
        ),
        sees=lambda case: (case.is_about_tensorflow or case.shows(("not understood",))) and not inside_loader(case),
        says="{who} was written for Keras 1: it passes the argument {name}",
    ),
    Sign(
        sees=_removed,
        says="{who} uses {wanted}, which TensorFlow {removed} removed",
        general=True,
        remedy=_other_tensorflow,
    ),
    Sign(
        sees=lambda case: case.missing.owner.startswith("tensorflow.contrib") and {"name": missing_parts.wanted(case)},
        says="{who} uses {name}, which another release of TensorFlow 1 has",
        general=True,
    ),
    Sign(
        sees=_private,
        says="The code imports {wanted}, a private part that this release of TensorFlow does not have",
        general=True,
    ),
    Sign(
        sees=_too_new,
        says="The installed {product} is too old[ for {asker}]: {wanted} came with {product} {added}",
        general=True,
        remedy=_other_tensorflow,
    ),
)
