"""Keras 2, Keras 3 and their settings."""

from tfdoctor.rules import clues
from tfdoctor.rules.rule import CHECK, Rule, Sign

_NO_KERAS = ("Keras cannot be imported. Check that it is installed",)

RULES = (
    Rule(
        id="package-keras3",
        title="The code was written for Keras 2, and Keras 3 is installed",
        meaning="From TensorFlow 2.16, `tf.keras` is Keras 3, which dropped parts of the old interface.",
        why="An unpinned install moved to Keras 3, and the script or a library it uses has not.",
        cure="Install the `tf-keras` of TensorFlow's minor version and set `TF_USE_LEGACY_KERAS=1` before the import, "
        "or port the code. Under TensorFlow 2.15 or earlier, install the Keras of the same minor version.",
        avoid="Downgrading `keras` alone under TensorFlow 2.16 or later breaks TensorFlow's own requirement.",
        signs=(
            Sign(
                phrases=("Keras 3, but this is not yet supported in Transformers",),
                says="Transformers needs Keras 2 (the tf-keras package), and Keras 3 is installed",
            ),
            Sign(
                phrases=(
                    "{is not supported in|not available with|is not available in|not compatible with} Keras 3",
                    "{module|from} keras._tf_keras.keras...has no attribute",
                    "cannot import name...from {keras._tf_keras|keras.api.}",
                    "A KerasTensor cannot be used as input to a TensorFlow function",
                    "Only instances of keras.Layer can be added to a Sequential model...{hub|KerasLayer|probability}",
                    "Argument(s) not recognized: {lr|decay}",
                ),
            ),
            Sign(
                phrases=("No module named tf_keras$",),
                says="tf-keras, the Keras 2 that this code needs beside Keras 3, is not installed",
            ),
        ),
        causes=("package-legacy-keras-missing", "package-import-failure", "code-keras-import-moved"),
        follow_ons=(*_NO_KERAS, "Failed to import transformers"),
        settled_by=CHECK,
    ),
    Rule(
        id="package-legacy-keras-missing",
        title="TF_USE_LEGACY_KERAS is set, but tf-keras is not installed",
        meaning="The variable sends `tf.keras` to the tf-keras package, which is absent.",
        why="It was set in a shell profile or an image for another project.",
        cure="Install the `tf-keras` of TensorFlow's minor version, or unset the variable.",
        avoid="Reinstalling `keras` does nothing. An unpinned `tf-keras` can replace TensorFlow.",
        signs=(Sign(phrases=("TF_USE_LEGACY_KERAS set to True, but you do not have the tf_keras",)),),
        causes=("package-import-failure",),
        follow_ons=_NO_KERAS,
        settled_by=CHECK,
    ),
    Rule(
        id="package-keras-backend",
        title="Keras is set to use a backend other than TensorFlow",
        meaning="Keras 3 imports the backend that KERAS_BACKEND or `~/.keras/keras.json` names, even as `tf.keras`.",
        why="The setting is per user, so another project's choice applies to every environment.",
        cure="Set `KERAS_BACKEND=tensorflow`, or correct `backend` in keras.json.",
        avoid="Installing the other backend silences the error, and leaves Keras running on it.",
        signs=(
            Sign(
                phrases=("No module named {backend=torch|jax|openvino}$",),
                needs=(("keras/src/backend/{torch|jax|openvino|__init__}", "keras/backend/{torch|jax}"),),
                says="KERAS_BACKEND or keras.json selects {backend}, which is not installed",
            ),
            Sign(phrases=("Unable to import backend",), needs=(clues.TENSORFLOW,)),
        ),
        causes=("package-import-failure",),
        follow_ons=_NO_KERAS,
        settled_by=CHECK,
    ),
    Rule(
        id="package-keras-version-skew",
        title="Keras and TensorFlow are from different releases",
        meaning="Keras 2 is built for the TensorFlow of the same minor version, and reaches into its internals.",
        why="TensorFlow 2.6.0 and 2.6.1 let pip choose Keras 2.7 or later; a separate Keras install does the same. "
        "Keras 3.16 cannot save with NumPy 1.x, which TensorFlow 2.16 and 2.17 require.",
        cure="Install the Keras whose minor version matches TensorFlow's; for TensorFlow 2.16 and 2.17, `keras<3.16`.",
        avoid="Restarting the session gives the same error.",
        signs=(
            Sign(
                phrases=("NoneType copy mode not allowed",),
                needs=(("keras/src",),),
                says="This Keras needs NumPy 2 to save a model, and NumPy 1.x is installed",
            ),
            Sign(phrases=("Another metric with the same name already exists", "Cannot register 2 metrics with the")),
            Sign(
                phrases=(
                    "cannot import name dtensor from tensorflow.compat.v2.experimental",
                    "module tensorflow.{_api.v2.|}compat.v2.__internal__ has no attribute",
                    "module tensorflow.compat.v2 has no attribute __internal__",
                    "Keras requires TensorFlow 2.2 or higher",
                ),
            ),
        ),
        causes=("package-import-failure", "package-pin-conflict"),
        follow_ons=clues.ABORTED,
        settled_by=CHECK,
    ),
)
