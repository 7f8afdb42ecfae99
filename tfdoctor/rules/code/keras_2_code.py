"""Code that was written for Keras 2: how it fails under Keras 3, and how it gets its Keras back."""

import re
from collections.abc import Iterator

from tfdoctor.finding import Change, Fix, Hook
from tfdoctor.rules.code import api_changes
from tfdoctor.rules.code.releases import LEGACY, keras_2_for_tf_keras, keras_3_stamp
from tfdoctor.rules.rule import Clue, Sign, told
from tfdoctor.rules.shared.case import Case
from tfdoctor.snapshot.names import satisfies, series
from tfdoctor.snapshot.snapshot import Snapshot

NO_TF_KERAS: Clue = ("No module named tf_keras$",)
_STANDALONE = r"(?m)^\s*(?:import|from) keras\b|(?<![\w.])keras\.\w+\."
_THROUGH_TENSORFLOW = r"\b(?:tf|tensorflow)\.keras\b|from tensorflow import keras"
_OLDER = "tensorflow<2.16"


def uses_legacy_keras(snapshot: Snapshot) -> bool:
    return snapshot.variable(LEGACY) in ("1", "true", "True")


def _imports_keras_itself(case: Case) -> bool:
    if case.snapshot and case.snapshot.code and not case.asker.startswith("tensorflow_"):
        from tfdoctor.knowledge import dating

        if dating.imports_keras(case.snapshot.code):
            return True
    if case.snapshot and uses_legacy_keras(case.snapshot) and case.installed("tf_keras"):
        # tf.keras is Keras 2 already, so Keras 3 was reached by its own name.
        return True
    owner = case.missing.name if case.missing.kind == "module" else case.missing.owner
    if owner.startswith(("keras._tf_keras", "tensorflow.")):
        return False
    is_asked_directly = owner.partition(".")[0] == "keras"
    return is_asked_directly or bool(
        re.search(_STANDALONE, case.code) and not re.search(_THROUGH_TENSORFLOW, case.code)
    )


def _tf_keras(case: Case) -> str:
    is_known = case.tensorflow and satisfies(case.tensorflow, ">=2.14")
    return f"tf-keras=={series(case.tensorflow)}.*" if is_known else ""


def tf_keras_alone(case: Case) -> Iterator[Fix]:
    if requirement := _tf_keras(case):
        yield case.install("Install the tf-keras made for this TensorFlow", requirement)


def keras_2(case: Case) -> Iterator[Fix]:
    if case.tensorflow and satisfies(case.tensorflow, "<2.16"):
        requirement = f"keras=={series(case.tensorflow)}.*"
        yield case.install(f"Install {requirement}, the Keras of this TensorFlow", requirement)
        return
    if case.snapshot and keras_3_stamp(case.snapshot):
        return
    is_standalone = _imports_keras_itself(case)
    if case.snapshot and case.tensorflow and not is_standalone:
        yield keras_2_for_tf_keras(case.snapshot, series(case.tensorflow))
    elif not is_standalone:
        requirement = _tf_keras(case)
        yield Fix(
            "manual",
            f"Install {requirement or 'the tf-keras of the same minor version as TensorFlow'} and set {LEGACY}=1 "
            "before the import, or port the code. The variable changes only tf.keras, and not `import keras`",
            change=Change(require=(requirement or "tf-keras",), hook=Hook(variables={LEGACY: "1"})),
        )
    if case.snapshot:
        older = _OLDER.replace("tensorflow", case.distribution("tensorflow"))
        yield case.install("Go back to TensorFlow 2.15, whose Keras is Keras 2", older, "keras<3", safety="unsafe")
    elif is_standalone:
        yield Fix(
            "manual",
            "The code imports keras by its own name, which no variable redirects. Install the tf-keras of "
            "TensorFlow's minor version and import tf_keras instead, or port the code, or use TensorFlow 2.15 on "
            "Python 3.11 or older",
            change=Change(require=(_OLDER,)),
        )


def _dropped(*phrases: str, says: str = "", needs: tuple[Clue, ...] = (), unless: Clue = ()) -> Sign:
    return Sign(phrases=phrases, says=says, needs=needs, unless=unless, remedy=keras_2)


SIGNS = (
    Sign(
        phrases=("Keras 3, but this is not yet supported in Transformers",),
        says="Transformers needs Keras 2 (the tf-keras package), and Keras 3 is installed",
        sees=lambda case: {"subject": "tf-keras"},
        remedy=tf_keras_alone,
    ),
    Sign(
        phrases=(*NO_TF_KERAS, "this requires tf-keras package"),
        says="{who} needs Keras 2 from the tf-keras package, which is not installed",
        sees=lambda case: {"subject": "tf-keras"},
        remedy=tf_keras_alone,
    ),
    Sign(
        sees=api_changes.dropped_by_keras_3,
        says="{who} uses {wanted}, which is part of Keras 2, and Keras 3 is installed",
        remedy=keras_2,
    ),
    _dropped(
        "Only instances of keras.Layer can be added to a Sequential model...{layer=tensorflow_hub|KerasLayer|"
        "tensorflow_probability|tensorflow_addons|tf_keras}",
        "Exception encountered when calling layer...(type {layer=KerasLayer})...KerasTensor",
        says="A Keras 2 layer ({layer}) was given to a Keras 3 model",
    ),
    _dropped(
        "Data of type class keras.src.backend.common.keras_tensor.KerasTensor is not allowed",
        "Could not interpret optimizer identifier: {keras.src.optimizers|tf_keras.src}...object",
        "to_quantize can only either be a {tf.|}keras Sequential or Functional model",
        "prune_low_magnitude can only prune an object of the following types",
        says="A library that is built on Keras 2 was given an object of Keras 3, or the other way round",
    ),
    _dropped(
        "{filepath provided|filename} must end in {suffix=.weights.h5|.keras}",
        says="Keras 3 wants this file's name to end in {suffix}; the code was written for Keras 2",
    ),
    _dropped(
        "Argument(s) not recognized: {name=lr|decay}",
        "Unrecognized keyword arguments passed to {Embedding|LSTM|GRU|SimpleRNN|Dense|Conv2D|Conv1D|"
        "BatchNormalization}: {name=batch_input_shape|input_length|weights|renorm}",
        "{Trainer.fit|Trainer.predict|Trainer.evaluate}() got an unexpected keyword argument "
        "{name=workers|use_multiprocessing|max_queue_size}",
        "Checkpoint.__init__() got an unexpected keyword argument {name=period}",
        "The {name=save_format} argument is deprecated in Keras 3",
        says="{who} passes the argument {name}, which Keras 2 took and Keras 3 does not",
    ),
    _dropped(
        "{Sequential|Functional|Model} object has no attribute {name=fit_generator|predict_generator|"
        "evaluate_generator}$",
        # An early Keras lacks these too, and calls its class Model.
        "{Sequential|Functional} object has no attribute {name=_get_save_spec|_set_inputs|"
        "_is_graph_network|_is_compiled|output_names|reset_states}$",
        "{Adam|SGD|RMSprop} object has no attribute {name=lr|_decayed_lr}$",
        "{Mean|Accuracy|Precision|Recall|AUC} object has no attribute {name=reset_states}",
        "{DirectoryIterator|DataFrameIterator|NumpyArrayIterator} object has no attribute {name=next}$",
        "KerasTensor object has no attribute {name=get_shape|set_shape}",
        "{Conv2D|Dense|InputLayer} object has no attribute {name=output_shape|input_shape}",
        says="{who} uses {name}, which Keras 2 had and Keras 3 does not",
    ),
    _dropped(
        "LLVM ERROR: Failed to infer result type(s)",
        "ReadVariableOp...error: missing attribute value",
        says="The TFLite converter of TensorFlow 2.16 fails on a Keras 3 model; it works with Keras 2",
    ),
    _dropped(
        "{is not supported in|not available with|is not available in|not compatible with} Keras 3",
        "A KerasTensor cannot be used as input to a TensorFlow function",
        "{Tried to convert...to a tensor and failed. Error:|} A KerasTensor is symbolic",
        "Only input tensors may be passed as positional arguments",
        "The layer...has never been called and thus has no defined {input|output}",
        "tuple object has no attribute as_list$",
        "add_weight() got multiple values for argument shape",
        says="{who} was written for Keras 2, and Keras 3 is installed",
        # Keras 2's wording.
        unless=("thus has no defined {input|output} shape",),
    ),
    told(
        "{who} was written for Keras 2, and Keras 3 refuses it: {error}",
        f"Install the tf-keras of TensorFlow's minor version and set {LEGACY}=1, or use TensorFlow 2.15, or port the "
        "line",
        "Received: reduction=auto$",
        "Argument name must be a string and cannot contain character",
        "by_name only supports loading legacy",
        "it should have as many entries as the model has outputs",
        "You cannot build it with input_shape",
        "Cannot convert ({None|(None}...to a shape",
        "output_signature must contain objects that are subclass of tf.TypeSpec but found class list",
        "add_loss() can only be called from inside build() or call()",
        "was expecting {model|root|optimizer} to be a trackable object...{keras.src|Functional name}",
    ),
    told(
        "Sequential was given something that is not a layer of its own Keras, such as a Keras 2 layer under Keras 3",
        f"For a layer of TensorFlow Hub or another add-on, install tf-keras and set {LEGACY}=1. Otherwise pass an "
        "instance, as in `Flatten()`",
        "Only instances of keras.Layer can be added to a Sequential model",
    ),
    told(
        "Keras 3 cannot work out the shape that a Lambda layer gives, which Keras 2 could",
        "Give the layer `output_shape=`. For a saved model, load it with Keras 2, or build it in code and load its "
        "weights",
        "could not automatically infer the shape of the Lambda's output",
    ),
)
