"""Calls that only some releases of Keras or TensorFlow accept, though every name in them exists."""

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import PurePath

from tfdoctor.project.code.paths import path_argument

# Stands for a model, whose class the source does not tell.
MODEL = "model"

_BEFORE_KERAS_3 = "<3"
# Standalone Keras translated the arguments of Keras 1 until 2.3.
_KERAS_1 = "<2.4"
# Keras 1 ended with 1.2, and the tf.keras of TensorFlow 1 has TensorFlow's number.
_AFTER_KERAS_1 = ">=1.3"
BEFORE_TENSORFLOW_1 = "<1"
_CROSS_ENTROPY = re.compile(r"tensorflow\.nn\.(sparse_softmax|softmax|sigmoid)_cross_entropy_with_logits")
_OPTIMIZER = r".*\.optimizers\.(?!legacy|schedules)\w+"
# The callee, its keyword arguments, and the releases that accept them.
_ARGUMENTS = [
    (re.compile(callee), set(keywords.split()), releases)
    for callee, keywords, releases in (
        (_OPTIMIZER, "lr", _BEFORE_KERAS_3),
        # Keras 2.11 refuses it. Keras 3 ignores it, and so trains otherwise.
        (_OPTIMIZER, "decay", "<2.11"),
        (r".*\.ModelCheckpoint", "period", _BEFORE_KERAS_3),
        (r".*\.TensorBoard", "write_grads batch_size embeddings_layer_names", _BEFORE_KERAS_3),
        (r".*\.layers\.(\w+\.)*(LSTM|GRU|SimpleRNN|Dense|Conv[123]D)", "batch_input_shape time_major", _BEFORE_KERAS_3),
        (r".*\.BatchNormalization", "fused", _BEFORE_KERAS_3),
        (r".*keras\.layers\..*", "border_mode init W_regularizer b_regularizer nb_filter subsample", _KERAS_1),
        (r".*keras\.(\w+\.)*Model", "input output", _KERAS_1),
        (rf"{MODEL}\.(fit|evaluate|predict)", "workers use_multiprocessing max_queue_size", _BEFORE_KERAS_3),
        (rf"{MODEL}\.(fit|evaluate)", "show_accuracy", "<2"),
        (rf"{MODEL}\.fit(_generator)?", "nb_epoch samples_per_epoch nb_val_samples", _KERAS_1),
        (rf"{MODEL}\.fit_generator", "epochs steps_per_epoch validation_steps", _AFTER_KERAS_1),
    )
]
_METHODS = {
    **dict.fromkeys(("fit_generator", "evaluate_generator", "predict_generator"), _BEFORE_KERAS_3),
    "predict_classes": "<2.6",
}
# TensorFlow 1.5 replaced its own flags with absl's.
_OF_THE_FLAGS = {"_parse_flags": "<1.5", "flag_values_dict": ">=1.5"}
METHODS = {*_METHODS, "fit", "evaluate", "predict", "save", "save_weights"}
_KEYWORDS = {keyword for _, keywords, _ in _ARGUMENTS for keyword in keywords}
# The endings that Keras 3 demands of a file's name.
_FILE_ENDINGS = {
    "load_model": (".keras", ".h5", ".hdf5"),
    "ModelCheckpoint": (".keras", ".h5"),
    "save_weights": (".weights.h5", ".weights.json"),
}


def dated_usages(callee: str, call: ast.Call) -> Iterator[tuple[str, str]]:
    """Each usage as it is shown, with a specifier for the releases of Keras that accept it."""
    function = callee.rpartition(".")[2]
    for keyword in call.keywords:
        if keyword.arg in _KEYWORDS:
            for pattern, keywords, releases in _ARGUMENTS:
                if keyword.arg in keywords and pattern.fullmatch(callee):
                    yield f"{callee}({keyword.arg}=...)", releases
    if _has_order_of_tensorflow_0(callee, call):
        yield f"{callee}() with its arguments in the order of TensorFlow 0", BEFORE_TENSORFLOW_1
    elif callee == "tensorflow.concat" and _has_its_values_first(call):
        yield f"{callee}() with its values first", ">=1"
    elif function in _OF_THE_FLAGS and callee.endswith(f".flags.FLAGS.{function}"):
        yield f"{callee}()", _OF_THE_FLAGS[function]
    elif function in _METHODS:
        yield f"{callee}()", _METHODS[function]
    elif callee == "keras.layers.merge":
        # From Keras 2.2 the name is only a module.
        yield f"{callee}()", "<2.2"
    elif ".optimizers.legacy." in callee:
        # Keras 3 keeps these names only to refuse them.
        yield f"{callee}()", _BEFORE_KERAS_3
    elif (endings := _endings(callee, call)) and (file := file_argument(call)) and not file.endswith(endings):
        yield f"{callee}() with a name that does not end in {endings[0]}", _BEFORE_KERAS_3


def accuracy_key(node: ast.Subscript) -> str:
    """For `fitted.history["val_acc"]` it is "acc"."""
    is_history = getattr(node.value, "attr", "") == "history" and type(node.ctx) is ast.Load
    key = str(node.slice.value).removeprefix("val_") if is_history and isinstance(node.slice, ast.Constant) else ""
    return key if key in ("acc", "accuracy") else ""


def metric_names(metrics: ast.expr) -> list[str]:
    """An empty name stands for a metric whose name is not written out."""
    listed = metrics.elts if isinstance(metrics, ast.List | ast.Tuple) else [metrics]
    return [str(one.value) if isinstance(one, ast.Constant) else "" for one in listed]


def dated_accuracy(key: str, imported: Iterable[str]) -> Iterator[tuple[str, str]]:
    """The metric "accuracy" was recorded as "acc" until Keras 2.3, and in tf.keras until TensorFlow 2."""
    packages = {name.partition(".")[0] for name in imported} & {"keras", "tensorflow"}
    # With both, the file does not tell which of them trains.
    if len(packages) == 1:
        keras, release = ("keras", "2.3") if "keras" in packages else ("tensorflow.keras", "2")
        yield f'{keras}.callbacks.History.history["{key}"]', ("<" if key == "acc" else ">=") + release


def releases_that_accept(definition: str, name: str) -> str:
    """A specifier, for a member of a Keras class or an argument of `Class.method`. Empty where it is not known."""
    owner, _, method = definition.partition(".")
    callee = f"keras.layers.{owner}" if method == "__init__" else f"{MODEL}.{method}"
    dated = (releases for pattern, keywords, releases in _ARGUMENTS if name in keywords and pattern.fullmatch(callee))
    return next(dated, "") if method else _METHODS.get(name, "")


def _endings(callee: str, call: ast.Call) -> tuple[str, ...]:
    function = callee.rpartition(".")[2]
    if callee == f"{MODEL}.save":
        # Pictures, arrays and other libraries' models are saved too, and their files have endings of their own.
        is_folder = "model" in ast.unparse(call.func).lower() and not PurePath(file_argument(call)).suffix
        return (".keras",) if is_folder else ()
    if function == "ModelCheckpoint" and "save_weights_only=True" in map(ast.unparse, call.keywords):
        return _FILE_ENDINGS["save_weights"]
    return _FILE_ENDINGS.get(function, ())


def _has_order_of_tensorflow_0(callee: str, call: ast.Call) -> bool:
    """Until 1.0 the axis came first, and logits and labels needed no keywords."""
    if callee in ("tensorflow.concat", "tensorflow.split"):
        return bool(call.args) and isinstance(call.args[0], ast.Constant) and type(call.args[0].value) is int
    if callee in ("tensorflow.nn.sampled_softmax_loss", "tensorflow.nn.nce_loss"):
        # The labels came after the inputs, and only the names of the variables tell which is which.
        return ["label" in ast.unparse(one).lower() for one in call.args[2:4]] == [False, True]
    return bool(_CROSS_ENTROPY.fullmatch(callee)) and len(call.args) >= 2 and not call.keywords


def _has_its_values_first(concat: ast.Call) -> bool:
    first, second = (*concat.args, None, None)[:2]
    return isinstance(first, ast.List) or (isinstance(second, ast.Constant) and type(second.value) is int)


def file_argument(call: ast.Call) -> str:
    """The file that a call names, if it is written out."""
    argument = path_argument(call)
    return argument.value if isinstance(argument, ast.Constant) and isinstance(argument.value, str) else ""
