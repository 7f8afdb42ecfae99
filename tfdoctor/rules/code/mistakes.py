"""Errors in the user's code that look like a broken install."""

from collections.abc import Iterator

from tfdoctor.finding import Change, Fix, Hook
from tfdoctor.knowledge.api_names import LAST_KERAS_2, Setup
from tfdoctor.rules.code import api_changes, examples, model_files, tensorflow_1_code
from tfdoctor.rules.rule import Guarded, Rule, Sign, Until, Values, told
from tfdoctor.rules.shared import missing_parts
from tfdoctor.rules.shared.case import Case
from tfdoctor.snapshot.code import FRAMEWORKS

_ITERATORS = "{name=make_initializable_iterator|make_one_shot_iterator}"
_MOVED_IN_KERAS = (
    "{np_utils|generic_utils|conv_utils|layer_utils|multi_gpu_model|to_categorical|plot_model|get_custom_objects|Adam|"
    "SGD|RMSprop|img_to_array|load_img|pad_sequences|ImageDataGenerator|BatchNormalization|Merge|Sequence|get_file}"
)


def _moved(values: Values) -> str:
    name = values.get("wanted") or values["module"].rstrip(".")
    return f"{values['who']} was written for another Keras: it uses {name}, which the installed one has moved or lacks"


def _of_a_part(case: Case) -> Values | None:
    """TensorFlow's private Keras as a whole has not moved. Only a very old release lacks it."""
    wanted = missing_parts.wanted(case)
    # The phrases cannot tell the package keras_preprocessing from the module keras.preprocessing.
    if case.missing.whole_package:
        return None
    return {"wanted": wanted} if case.asker not in FRAMEWORKS and wanted != "tensorflow.python.keras" else None


def _new_place(case: Case) -> Iterator[Fix]:
    from tfdoctor.knowledge import name_changes

    known, wanted = missing_parts.history(case), missing_parts.wanted(case)
    if (
        not case.snapshot
        and not case.asker
        and (home := name_changes.other_home(wanted, Setup(LAST_KERAS_2, LAST_KERAS_2)))
    ):
        yield Fix("manual", f"Write {home} in its place, and take the rest of Keras from the same package")
    if known and known.removed and not case.snapshot:
        first = f"Upgrade {case.label(case.asker)}" if case.asker else "Use the name's public path, if it still has one"
        since = f"from {known.added} on and " if known.added else ""
        yield Fix(
            "manual", f"{first}. Or use a Keras {since}older than {known.removed}, and a TensorFlow of the same age"
        )
    elif wanted.startswith("tensorflow.python.keras.") and not case.snapshot:
        yield Fix(
            "manual",
            "Install the TensorFlow that the importing code was written for. It may be newer or older than this one, "
            "since these private modules came and went with many releases. In your own code, use the public path",
        )


def _through_tf_keras(case: Case) -> Iterator[Fix]:
    yield Fix(
        "safe" if case.snapshot else "manual",
        "Set SM_FRAMEWORK=tf.keras before the import",
        change=Change(hook=Hook(variables={"SM_FRAMEWORK": "tf.keras"})),
    )


def _mixed(says: str, advice: str, *phrases: str) -> Sign:
    return Sign(phrases=phrases, says=says, unless=("torch.Tensor",), remedy=lambda case: [Fix("manual", advice)])


NO_GRADIENT = Rule(
    id="code-no-gradient",
    title="No gradient reaches the model's variables",
    meaning="The loss does not depend on the variables by any path that can be differentiated.",
    why="argmax, rounding, a cast to integers or a conversion to NumPy cuts the path. So does running the model "
    "outside the tape, or calling `fit` without labels.",
    cure="Compute the loss from logits or probabilities, inside the tape, and keep argmax for metrics. "
    "`tfdoctor model` shows which variables are cut off.",
    avoid="Casting after argmax only turns the error into a silent None. Reinstalling changes nothing.",
    signs=(
        Sign(
            phrases=("gradient registry has no entry for: {op:word}",),
            sees=lambda case: case.values["op"].startswith("shap_"),
            says="shap's DeepExplainer has no gradient for one of this TensorFlow's operations: {op}",
            detail="The model is not at fault.",
            remedy=lambda case: [
                Fix("manual", "Upgrade shap, or restart Python and use its GradientExplainer or KernelExplainer")
            ],
        ),
        Sign(
            phrases=(
                "gradient registry has no entry for: {op:word}",
                "No gradient defined for operation...op type: {op:word}",
                "No gradient defined for operation",
                "No gradients provided for any variable",
                "has None for gradient",
            ),
            says="No gradient reaches the model's variables[: {op} has none]",
        ),
        Sign(
            phrases=("Gradients do not exist for variables",),
            says="Some of the model's variables get no gradient, so they never train",
            # BERT's pooler takes no part in most tasks.
            unless=(
                "Gradients do not exist for variables [...pooler/dense/kernel:0...pooler/dense/bias:0]",
                "Gradients do not exist for variables [pooled_dense/kernel:0, pooled_dense/bias:0]",
            ),
            severity="warning",
            until=Until.NEVER,
        ),
    ),
    examples=examples.GRADIENT_PATHS,
)

GRADIENTS_IN_EAGER = Rule(
    id="code-gradients-in-eager",
    title="tf.gradients was called outside a graph",
    meaning="`tf.gradients` and `K.gradients` walk a graph, and TensorFlow 2 builds none by default.",
    why="The code was written for TensorFlow 1. In a graph, `tf.gradients(ys, xs)` returns a list with one tensor "
    "for each x: the derivative of the sum of all ys, shaped like that x.",
    cure="Record the computation with `tf.GradientTape`, with the model's call inside the `with` block.",
    avoid="A tape around the gradient call alone has recorded nothing, and returns None.",
    signs=(Sign(phrases=("tf.gradients is not supported when eager execution is enabled",)),),
    examples=examples.GRADIENT_CALLS,
)

DATASET_ITERATOR = Rule(
    id="code-dataset-iterator",
    title="The code uses TensorFlow 1's dataset iterators",
    meaning="Datasets in TensorFlow 2 are plain iterables, and have no `make_*_iterator` methods.",
    why="The methods belonged to sessions and graphs.",
    cure="Loop over the dataset. In graph code, call `tf.compat.v1.data.make_initializable_iterator(dataset)`.",
    avoid="`iter(dataset)` fails in a graph, and the compat call fails in eager mode: use the one for your mode.",
    signs=(
        Sign(
            phrases=(
                "has no attribute " + _ITERATORS,
                _ITERATORS + " is not supported {when eager execution|in eager mode}",
            ),
            says="{name} is TensorFlow 1's way to read a dataset; loop over the dataset instead",
        ),
        Sign(phrases=("Dataset object has no attribute {output_shapes|output_types}",)),
    ),
    examples=examples.ITERATORS,
)

TF1_API = Rule(
    id="code-tf1-api",
    title="The code was written for TensorFlow 1",
    meaning="It uses a name that TensorFlow 2 moved or removed. The install is not damaged.",
    why="Sessions, placeholders and many top-level names moved to `tf.compat.v1`; `tf.contrib` was removed.",
    cure="Use the new name, or `import tensorflow.compat.v1 as tf` with `tf.disable_v2_behavior()`. Code that "
    "needs contrib runs only on TensorFlow 1.15, with Python 3.7 or older.",
    avoid="TensorFlow 1 has no wheel for a current Python, and tf-nightly does not bring the names back.",
    signs=tensorflow_1_code.SIGNS,
    examples=examples.TF1_CALLS,
)

EAGER_GRAPH_MIX = Rule(
    id="code-eager-graph-mix",
    title="The code mixes eager execution with graph mode",
    meaning="A value from one mode was used in the other: a symbolic tensor has no value yet, and an eager one "
    "belongs to no graph.",
    why="`disable_eager_execution()`, an Estimator or `tf.function` applies to only part of the program.",
    cure="Keep to one mode. Build datasets and models inside the function or graph that uses them.",
    avoid="`disable_eager_execution()` is not a general fix. It causes most of these errors.",
    signs=(
        _mixed(
            "The code combines tensors of two different graphs",
            "Build the model, its inputs and its optimizer in one graph, and an Estimator's datasets inside its input "
            "function. In a notebook, restart the kernel. For TensorFlow 1 code, use TensorFlow 1",
            "must be from the same graph as",
        ),
        _mixed(
            "The code asks for the value of a tensor in a graph, where it has none yet",
            "In a loss, a layer, `tf.function` or `Dataset.map`, use TensorFlow's own functions or `tf.py_function`, "
            "or compile with `run_eagerly=True`. Under TensorFlow 1, use `sess.run`, or upgrade to 2",
            "numpy() is only available when eager execution is enabled",
            "{Tensor|SymbolicTensor|KerasTensor} object has no attribute numpy$",
        ),
        _mixed(
            "The code uses a tensor of a graph in Python's own `if`, `for` or `and`",
            "Use `tf.cond`, `tf.where` or `tf.map_fn`, and `is None` to test for None. If you changed nothing, use "
            "the TensorFlow and Keras that the project names",
            "Tensor objects are only iterable when eager execution is enabled",
            "OperatorNotAllowedInGraphError",
            "Using a {|symbolic }tf.Tensor as a Python bool is not allowed",
        ),
        _mixed(
            "A loss or a layer uses one of the model's symbolic tensors, which TensorFlow 2 does not allow",
            "Add that loss with `add_loss`, or pass the tensor in as an input. Or call "
            "`tf.compat.v1.disable_eager_execution()` first, or use the TensorFlow that the project names",
            "Inputs to eager execution function cannot be Keras symbolic tensors",
            "Cannot convert a symbolic Keras input/output to a numpy array",
        ),
        _mixed(
            "A tensor that was made inside one `tf.function` is used outside it",
            "Return it from the function, and do not keep it in an attribute, a list or a global. Make weights in "
            "`build`. If you changed nothing, use the TensorFlow that the project names",
            "is out of scope and cannot be used here",
            "An op outside of the function building code is being passed",
            "cannot be accessed here: it is defined in another function or code block",
        ),
        _mixed(
            "Eager execution is switched on after TensorFlow has already been used",
            "Put the call right after `import tensorflow`. In a notebook, restart the kernel first",
            "enable_eager_execution must be called at program startup",
        ),
        _mixed(
            "The code loops over a dataset, which needs eager execution, and that is off",
            "Under TensorFlow 1, upgrade or call `tf.enable_eager_execution()` first. Under 2, remove "
            "`disable_eager_execution()` and any `with` block of a graph or a session",
            "is only supported inside of tf.function",
            "only supports Python-style iteration in eager mode or within tf.function",
        ),
        Sign(
            phrases=(
                "Attempting to capture an EagerTensor without building a function",
                "in graph mode is not supported when the",
            ),
        ),
    ),
)

KERAS_IMPORT_MOVED = Rule(
    id="code-keras-import-moved",
    title="The code imports a private Keras module that has moved",
    meaning="Paths such as `keras.engine` were never public, and are gone from Keras 2.13 on.",
    why="The script, or a library that it uses, was written for an older Keras.",
    cure="Upgrade the library that does the import, or use the public path, such as `keras.layers.Layer`.",
    avoid="`keras.src` is just as private, and a stranger's fork is code that nobody has checked.",
    signs=(
        Sign(
            sees=lambda case: case.failure.importing == "segmentation_models" and missing_parts.lacker(case) == "keras",
            says="segmentation-models uses parts of the keras package that are gone; its tf.keras mode does not",
            remedy=_through_tf_keras,
        ),
        Sign(
            phrases=(
                "No module named {module=keras.engine|keras.legacy|keras.src.engine|keras.wrappers|keras.layers.|"
                "keras.utils.|keras.backend.|keras.preprocessing.|keras.saving.|keras.optimizer|keras.objectives|"
                "keras.applications.|tensorflow.python.keras.|tensorflow.keras.engine|tensorflow.keras.wrappers|"
                "tensorflow.keras.layers.|keras.__internal__}",
                "cannot import name...from {module=keras.engine|tensorflow.python.keras}",
                "cannot import name " + _MOVED_IN_KERAS + " from {module=keras.}",
            ),
            sees=_of_a_part,
            says=_moved,
            remedy=_new_place,
        ),
        told(
            "{who} was written for Keras 2.3 or older, which had a tensorflow_backend module",
            "Use `keras.backend` or `tf.compat.v1.keras.backend`, or Keras 2.3 with a TensorFlow of its time",
            "No module named tensorflow_backend",
        ),
        Sign(sees=api_changes.moved_in_keras, says=_moved, general=True, remedy=_new_place),
        Sign(
            phrases=("Sequential object has no attribute {name=predict_classes|predict_proba}",),
            says="{who} calls {name}, which Keras 2.6 removed",
            detail="`predict` gives the probabilities.",
            remedy=lambda case: [
                Fix("manual", "Write `model.predict(x).argmax(-1)`, or `> 0.5` for one output. Or use TensorFlow 2.5")
            ],
        ),
    ),
)

MODEL_FORMAT = Rule(
    id="code-model-format",
    title="The saved model is in a format that this Keras cannot read",
    meaning="A model may load only in the Keras that saved it. For example, Keras 3 does not load SavedModel folders, "
    "and Keras 2 does not understand files saved by Keras 3.",
    why="The model was saved under one major version and loaded under the other. A wrong path gives the same message.",
    cure="Load it with the Keras major version that saved it. For inference, Keras 3 reads a SavedModel through "
    "`keras.layers.TFSMLayer`.",
    avoid="Renaming the file to `.keras` does not convert it.",
    signs=model_files.FORMAT_SIGNS,
)

GENERATOR_SIGNATURE = Rule(
    id="code-generator-signature",
    title="A generator yields something other than what from_generator was told",
    meaning="Each element must have the declared structure, types and shapes, and a batch needs equal shapes.",
    why="The signature is checked only as elements are drawn, so the error comes from deep inside the runtime.",
    cure="Declare `output_signature` to match, with None for a length that varies, and batch with `padded_batch`.",
    avoid="The long native traceback does not mean that the install is broken.",
    signs=(
        Sign(
            phrases=(
                "generator yielded an element {of shape|of type|that could not be converted|that did not match}",
                "generator yielded an element of TensorSpec",
            ),
        ),
        Sign(
            phrases=("Cannot batch tensors with different shapes", "Cannot add tensor to the batch: number of"),
            needs=(("generator",),),
            says="The dataset's elements differ in shape, so they cannot be batched as they are",
        ),
    ),
    examples=examples.GENERATORS,
)

NAN_LOSS = Rule(
    id="code-nan-loss",
    title="The loss or a tensor became NaN",
    meaning="One NaN spreads through the gradients to every weight, and the model learns nothing after it.",
    why="The cause is usually in the data: missing values, a division by a deviation of zero, labels out of range, or "
    "an empty batch. Other causes are log(0) and a learning rate that is too high.",
    cure="Check the inputs and labels first. `tf.debugging.enable_check_numerics()` stops at the first operation "
    "that makes a NaN or an infinity.",
    avoid="A lower learning rate cannot fix bad data, and removing the check only hides the NaN.",
    signs=(
        Sign(
            phrases=(
                # A table of results has spaces alone between the two.
                Guarded("loss{| is| was| became|: tf.Tensor(|: [} nan$", r"(?i)(?!loss\s{2,}nan)"),
                "Model diverged with loss",
                "Tensor had {NaN|Inf|Inf and NaN} values",
                "Detected Infinity or NaN in",
                "{NanLossDuringTrainingError|NaN loss during training|Nan in summary histogram}",
                "Invalid loss, terminating training",
                "LossTensor is inf or nan",
            ),
            unless=("torch/{nn|autograd}",),
            until=Until.TRAINS,
        ),
    ),
    examples=examples.NANS,
)
