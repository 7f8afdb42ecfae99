"""Saved models and operations that this TensorFlow, or its lite runtime, cannot take."""

from tfdoctor.finding import Fix
from tfdoctor.rules.rule import Rule, Sign, Values, cut_in, told
from tfdoctor.rules.shared.blame import LOADERS, calls_load_model, loads_a_model
from tfdoctor.rules.shared.case import Case

OF_KERAS_3 = "keras-3"
_UNLOADABLE = "The saved model cannot be loaded by this TensorFlow and Keras"
_AS_SAVED = "Load it with the TensorFlow and Keras that saved it. `tfdoctor check FILE` says which those are"
_ON_ANY_DEVICE = (
    "Remove that `tf.device`, or let the CPU stand in: `tf.ConfigProto(allow_soft_placement=True)` for a session, or "
    "`tf.config.set_soft_device_placement(True)` in TensorFlow 2"
)
_FIND_THE_GPU = "If the machine has a GPU, `tfdoctor check --require-gpu` says why TensorFlow does not use it"
_NO_SUCH_FILE = (
    "{No such file|No file or directory found|File not found|does not exist at|cannot find the|Permission denied}",
    "{Is a directory|filepath=None}",
)


def inside_loader(case: Case) -> Values | None:
    """Any failure while a model's file is read, other than that there is no such file."""
    failure = case.failure
    is_loading = any(map(loads_a_model, failure.frames))
    is_called = calls_load_model(failure) and bool(case.asker)
    is_of_file = failure.exception not in ("KeyboardInterrupt", "FileNotFoundError", "MemoryError", "ImportError")
    is_so = (is_loading or is_called) and is_of_file and not failure.importing and not case.shows(_NO_SUCH_FILE)
    return _unloadable(case) if is_so else None


def _unloadable(case: Case) -> Values | None:
    """No release reads a file that is missing or cut short."""
    blame = case.blame
    if not case.failure.exception or (blame.is_final and blame.advice):
        return None
    what = blame.reason.rstrip(".") if blame.advice and not case.failure.missing else _UNLOADABLE
    return {"what": what, "error": case.failure.headline}


def _as_advised(case: Case) -> list[Fix]:
    return [Fix("manual", case.blame.advice if case.values["what"] != _UNLOADABLE else _AS_SAVED)]


FORMAT_SIGNS: tuple[Sign, ...] = (
    Sign(
        phrases=("Keras 3 only supports V3", "File format not supported: filepath"),
        says="Keras 3 loads only .keras and .h5 files, and this path is neither",
    ),
    Sign(
        phrases=(
            "Unrecognized keyword arguments: [batch_shape",
            "Keyword argument not understood: batch_shape",
            "{Unknown dtype policy|Could not locate class}: DTypePolicy",
            "parent module keras.src.models.functional cannot be imported",
        ),
        sees=lambda case: {"subject": OF_KERAS_3},
        says="The model was saved by Keras 3, and Keras 2 is reading it",
    ),
    Sign(
        phrases=(
            "Unrecognized keyword arguments passed to...{groups|time_major|batch_input_shape}",
            "parent module keras.src.engine.functional cannot be imported",
            "Could not locate function {mse|mae}$",
        ),
        says="The model was saved by Keras 2, and Keras 3 is reading it",
    ),
    Sign(
        phrases=("Unrecognized keyword arguments passed to...quantization_config",),
        says="The model was saved by Keras 3.13 or later, and an older Keras is reading it",
        detail="Keras 3.13 needs Python 3.11 or later.",
        remedy=lambda case: [case.install("Install keras>=3.13", "keras>=3.13")],
    ),
    Sign(
        phrases=(
            "Unknown {layer: Functional|initializer: GlorotUniform|layer: TensorFlowOpLayer|regularizer: L2}$",
            "unexpected keyword argument ragged$",
            "Keyword argument not understood: {groups|keepdims|time_major|interpolation}$",
        ),
        says="The model was saved by a newer Keras, or by tf.keras, and an older Keras is reading it",
        remedy=lambda case: [
            Fix("manual", _AS_SAVED + ". Import load_model from tensorflow.keras, and not from keras")
        ],
    ),
    Sign(
        phrases=("bad marshal data", "SystemError: unknown opcode"),
        sees=lambda case: not case.failure.importing,
        says="Code was loaded that another version of Python compiled, most often a saved Lambda layer",
        remedy=lambda case: [Fix("manual", "Use that Python, or build the model in code and load only its weights")],
    ),
    Sign(
        phrases=("list object has no attribute shape",),
        needs=(("when calling Flatten.call()",),),
        says="Keras 3 cannot reload this .h5 file, in which one model is nested in another",
        remedy=lambda case: [Fix("manual", "Save the model as .keras, or build it in code and load only its weights")],
    ),
    Sign(
        phrases=("No model found in config", "No model config found", "Cannot create group in read-only mode"),
        says="The file holds only weights, and no model",
        detail="It was written by `save_weights`, or by a checkpoint with `save_weights_only=True`.",
        remedy=lambda case: [Fix("manual", "Build the model in code, and call `load_weights` on it")],
    ),
    Sign(
        phrases=("Key...{lstm|gru|rnn}_cell/{weights|biases|kernel|bias} not found in checkpoint",),
        says="The checkpoint names its variables otherwise; TensorFlow 1.2 renamed those of recurrent cells",
        detail="A variable scope that differs between training and testing gives the same message.",
        remedy=lambda case: [Fix("manual", "Use the TensorFlow and the model code that wrote the checkpoint")],
    ),
    Sign(
        phrases=("Please ensure the file is an accessible .keras zip file",),
        says="The .keras file is not at that path, or is not the zip file that Keras 3 writes",
        remedy=lambda case: [
            Fix("manual", "Check the path and the size. If Keras 2 wrote it as HDF5, rename it to .h5")
        ],
    ),
    Sign(
        phrases=("Invalid filepath extension for",),
        says="Keras 3 saves a model only to a name that ends in .keras or .h5; the code was written for Keras 2",
        remedy=lambda case: [Fix("manual", "Add .keras to the name, or write a SavedModel with `model.export(path)`")],
    ),
    Sign(
        phrases=("restore a checkpoint from a legacy Keras optimizer",),
        says="The checkpoint holds an optimizer from before Keras 2.11; load it into one from optimizers.legacy",
    ),
    told(
        "The model was saved by another major release of Keras, which wrote operations as layers of this kind",
        "Load a Keras 2 model with tf-keras or TensorFlow 2.15. For a Keras 3 model, save it as .keras and not as .h5",
        "{Unknown layer:|Could not locate class} {TFOpLambda|SlicingOpLambda|TrueDivide|GetItem|NotEqual}$",
    ),
    told(
        "The model was saved with an optimizer of Keras 2.11 or later, and an older Keras is reading it",
        "Pass `compile=False` to load_model, or load it with the TensorFlow that saved it",
        "Unknown optimizer: Custom>",
        "weight_decay is not a valid argument, kwargs should be empty",
    ),
    told(
        "The model's file was written by another release of Keras, whose layout this one does not know",
        _AS_SAVED,
        "Improper config format",
        "KeyError: {sample_weight_mode|weighted_metrics}$",
        "from_config...KeyError: {0|class_name}$",
        "from_config...{string|list} indices must be integers",
    ),
    told(
        "The weights are in another layout than this code reads: that of Keras 0 or 1, of Keras 3, or of a whole model",
        "Load them with `model.load_weights` and the Keras that saved them, or get weights that were made for this "
        "Keras",
        "can't locate attribute: {nb_layers|layer_names}",
    ),
    told(
        "The model has a Lambda layer, whose code Keras does not load unless it is told to",
        "If you trust the file, pass `safe_mode=False` to load_model",
        "Requested the deserialization of a Lambda layer",
    ),
    told(
        "The graph was frozen while it was in training mode, or by another TensorFlow",
        "Freeze it again for inference, after `set_learning_phase(0)`, with the TensorFlow that loads it",
        "was passed float from...incompatible with expected {resource|float_ref}",
    ),
    told(
        "The graph was saved by another TensorFlow than the one that reads it",
        "Use the TensorFlow that saved it, or export it again with this one",
        "NodeDef missing attr",
        "GraphDef-interpreting binary is up to date",
        "NodeDef expected inputs...do not match",
    ),
    told(
        "The checkpoint is in an early format that this TensorFlow reads wrongly",
        "Use the TensorFlow that wrote it, or get a checkpoint for this one",
        "Failed to seek to the record for tensor",
    ),
    cut_in(
        r"saver\.pyc? restore$|keras.* load_weights\w*$",
        "It came while saved weights were read",
        "Check the path of the weights, and that the code builds the model that they were saved from",
    ),
    cut_in(
        rf"keras.* ({'|'.join(LOADERS)})$",
        "It came while a saved model was read",
        f"Check the path, and that the file is whole. {_AS_SAVED}",
    ),
    Sign(
        phrases=(
            "{Could not locate class|Error when deserializing class|Could not deserialize}",
            "{could not be deserialized properly|objects could not be loaded|Unknown layer:}",
        ),
        sees=_unloadable,
        says="{what}: {error}",
        remedy=_as_advised,
        detail="The file may come from another version, need its custom objects, or be incomplete.",
        general=True,
    ),
    Sign(
        sees=inside_loader,
        says="{what}: {error}",
        remedy=_as_advised,
        detail="The file may come from another version, need its custom objects, or be incomplete.",
        general=True,
    ),
)


def _unknown_to_the_graph(case: Case) -> Values | None:
    """TensorFlow 1 reports that as a KeyError."""
    failure = case.failure
    is_importing = any(frame.function in ("import_meta_graph", "import_graph_def") for frame in failure.frames)
    return (
        {"op": failure.headline.partition(": ")[2]}
        if is_importing and failure.exception == "KeyError" and case.asker
        else None
    )


def _with_the_operation(case: Case) -> list[Fix]:
    advice = "Use the TensorFlow that saved the model, or a newer one. If the operation is a library's, as those of "
    return [Fix("manual", advice + "tensorflow-text and tf.contrib are, import that before the model is loaded")]


def _with_a_kernel(case: Case) -> list[Fix]:
    """The message lists the devices that were found, and those for which the operation has a kernel."""
    if "cudnn" in case.values["op"].lower():
        first = "Use the plain LSTM or GRU layer (`use_cudnn=False` in Keras 3), or run on an NVIDIA GPU"
    elif case.shows(("Registered kernels: device=GPU",)) and not case.shows(("device=CPU",)):
        first = "Run it on a GPU, or use the project's setting for the CPU if it has one"
    else:
        first = "Give the operation a type and a device that the message lists, or use the project's own TensorFlow"
    return [Fix("manual", first), Fix("manual", _FIND_THE_GPU)]


NO_KERNEL = Rule(
    id="code-op-unavailable",
    title="The model uses an operation that this TensorFlow cannot run here",
    meaning="The operation exists only for another kind of device, or belongs to a library or release that is not "
    "loaded.",
    why="cuDNN's recurrent layers and the channels-first layout need an NVIDIA GPU. A saved model can also hold "
    "operations of tensorflow-text, or of a newer TensorFlow.",
    cure="Use the plain LSTM or GRU layer (`use_cudnn=False` in Keras 3) and the channels-last layout. For an unknown "
    "operation, import its library before loading the model, or use the TensorFlow that saved it.",
    avoid="Reinstalling the same TensorFlow adds no kernels.",
    signs=(
        Sign(
            phrases=("No OpKernel was registered to support Op {op:word}", "No registered {op:word} OpKernel for"),
            says="This TensorFlow has no kernel for {op} on the devices that it found",
            remedy=_with_a_kernel,
        ),
        Sign(
            phrases=("Op type not registered {op:word}", "No op named {op:word} in defined operations"),
            says="The model uses the operation {op}, which neither this TensorFlow nor any imported library has",
            remedy=_with_the_operation,
        ),
        Sign(
            sees=_unknown_to_the_graph,
            says="The saved graph uses the operation {op}, which neither this TensorFlow nor any imported library has",
            remedy=_with_the_operation,
            general=True,
        ),
        Sign(
            phrases=("File system scheme {scheme=s3|gs|hdfs} not implemented",),
            says="This TensorFlow cannot read {scheme}:// paths by itself; tensorflow-io adds them",
            remedy=lambda case: [Fix("manual", "Import tensorflow_io first, or copy the files to a local disk")],
        ),
        Sign(
            phrases=("NodeDef mentions {attr|attribute} {name:word} not in Op",),
            says="The model was saved by a newer TensorFlow: this one does not know the attribute {name}",
            detail="A later release gave one of the model's operations that attribute.",
            remedy=lambda case: [Fix("manual", "Use the TensorFlow that saved the model, or a newer one")],
        ),
        Sign(
            phrases=("only supports {the |}NHWC",),
            says="The model uses the channels-first (NCHW) layout, which runs only on a GPU, and it ran on the CPU",
            remedy=lambda case: [Fix("manual", "Use the channels-last layout, or a GPU"), Fix("manual", _FIND_THE_GPU)],
        ),
        Sign(
            phrases=("Cannot assign a device {for operation|to node}...{GPU|gpu}",),
            unless=("explicitly assigned to...device:CPU:0 but available",),
            says="An operation is pinned to a GPU that TensorFlow does not have, or that cannot run it",
            detail="The code chooses the device itself, as with `tf.device('/gpu:0')`.",
            remedy=lambda case: [Fix("manual", _ON_ANY_DEVICE), Fix("manual", _FIND_THE_GPU)],
            weak=True,
        ),
        told(
            "cuDNN's recurrent layers take only sequences that are padded at the end, and none that is empty",
            "Pad with `padding='post'`, or pass `use_cudnn=False` to the layer",
            "RNN mask that does not correspond to right-padded sequences",
        ),
        told(
            "The converter does not support one of the model's operations: {error}",
            "Upgrade the converter, export the model with another opset, or replace the operation",
            "Unsupported Ops in the model",
            "BackendIsNotSupposedToImplementIt",
            "make_sure failure",
            "coordinate_transformation_mode...is not supported in Tensorflow",
        ),
        told(
            "This TensorFlow was built without TensorRT",
            "Use NVIDIA's TensorFlow container, or an older Linux build, such as 2.16, with its TensorRT",
            "Tensorflow has not been built with TensorRT support",
        ),
        told(
            "Determinism is switched on, and one of the operations cannot keep to it",
            "Switch off TF_DETERMINISTIC_OPS or `enable_op_determinism`, or set a seed and upgrade TensorFlow",
            "Deterministic GPU implementation of...not available",
            "require a seed to be set when determinism is enabled",
        ),
        told(
            "The saved graph calls a Python function, which exists only in the process that built it",
            "Replace `py_func` by TensorFlow's operations before the export, or build the model in code",
            "callback pyfunc_...is not found",
        ),
        told(
            "This TensorFlow's kernel does not handle tensors with so many dimensions",
            "Upgrade TensorFlow, or reshape the tensor to fewer dimensions",
            "Unhandled input dimensions",
        ),
        Sign(
            sees=lambda case: case.failure.message.startswith("File system scheme") and not case.blame.advice,
            says="TensorFlow takes the start of a path for the name of a file system",
            remedy=lambda case: [
                Fix("manual", "Remove the colons from the path, or install tensorflow-io for that scheme")
            ],
            general=True,
            pasted=True,
        ),
    ),
)

LITE_CONVERSION = Rule(
    id="code-tflite-conversion",
    title="The model has operations that TensorFlow Lite does not support",
    meaning="TensorFlow Lite has only a part of TensorFlow's operations, and the model needs one of the others.",
    why="Recurrent layers, loops over lists of tensors, and layers that were built for cuDNN are the usual ones.",
    cure="Allow `tf.lite.OpsSet.SELECT_TF_OPS` in the converter and run the model with the Flex delegate, or replace "
    "the layer. Convert a recurrent model with the GPU hidden, so that it is not built for cuDNN.",
    avoid="`allow_custom_ops` makes the conversion pass, and the model then fails when it is loaded.",
    signs=(
        Sign(
            phrases=(
                "tf.{op:word} op is neither a custom op nor a flex op",
                "failed to legalize operation tf.{op:word}",
            ),
            says="The TFLite converter cannot convert the operation {op}",
        ),
        Sign(
            phrases=(
                "Ops that can be supported by the flex runtime",
                "Some ops are not supported by the native TFLite runtime",
                "Some of the operators in the model are not supported by the standard TensorFlow Lite",
                "op requires element_shape to be {static|1D tensor}",
                "ERROR_NEEDS_{FLEX|CUSTOM}_OPS",
                "Quantization not yet supported for op",
                "TOCO failed. See console for info",
            ),
            general=True,
        ),
        told(
            "The converter needs fixed sizes for the model's input",
            "Give the sizes with `input_shapes`, or export the model with a fixed input",
            "None is only supported in the 1st dimension",
        ),
        told(
            "The converter takes one signature, and the saved model has several or none",
            "Pass `signature_keys=['serving_default']`, or convert one concrete function",
            "can only convert a single ConcreteFunction",
            "Only support {a single|at least one} signature key",
        ),
        told(
            "The converter's own program is not on PATH",
            "Activate the environment, or add its `bin` or `Scripts` folder to PATH",
            "toco_from_protos{: command not found|: not found| is not recognized}",
        ),
        cut_in(
            r"lite.python.convert\.py",
            "It came from the TFLite converter, which most often lacks one of the model's operations",
            "Allow `tf.lite.OpsSet.SELECT_TF_OPS` in the converter, or convert with a newer TensorFlow",
        ),
        Sign(
            phrases=(
                "Select TensorFlow op(s), included in the given model, is(are) not supported by this interpreter",
                "Regular TensorFlow ops are not supported by this interpreter",
            ),
            says="The TFLite model needs TensorFlow operations, and this interpreter has no Flex delegate",
        ),
        Sign(
            phrases=("Encountered unresolved custom op: {op:word}",),
            says="The TFLite model needs the custom op {op}, which this interpreter lacks",
        ),
        Sign(
            sees=lambda case: case.failure.exception == "ConverterError" and {"error": case.failure.headline},
            says="The TFLite converter cannot convert the model: {error}",
            general=True,
        ),
    ),
)

LITE_RUNTIME = Rule(
    id="package-tflite-runtime-old",
    title="The TFLite runtime is older than the converter that made the model",
    meaning="The model uses an operation, or a version of one, that came after this runtime.",
    why="Models are converted with a current TensorFlow, and devices keep an old `tflite-runtime`.",
    cure="Upgrade the runtime (now called `ai-edge-litert`), or convert with a TensorFlow of the runtime's version.",
    avoid="Converting again with the same TensorFlow gives the same file.",
    signs=(
        Sign(phrases=("Op builtin_code out of range", "Didn't find op for builtin opcode...version")),
        told(
            "The Edge TPU's library cannot be loaded, or does not suit this TFLite runtime",
            "Plug in the device, check its permissions, and install a libedgetpu and a tflite-runtime of the same "
            "release",
            "Failed to load delegate from {libedgetpu|edgetpu.dll}",
            "EdgeTpuDelegateForCustomOp) failed to prepare",
        ),
    ),
)
