"""Libraries under TensorFlow whose versions do not suit it."""

from tfdoctor.rules import clues
from tfdoctor.rules.rule import CHECK, Rule, Sign

# What else goes wrong when an import dies half-way.
IMPORT_SYMPTOMS = (
    "package-import-failure",
    "package-pin-conflict",
    "python-shadowed-module",
    "install-broken-files",
    "install-native-crash",
)

RULES = (
    Rule(
        id="package-wrapt-distutils",
        title="pip cannot replace an old wrapt, so TensorFlow's install stops",
        meaning="The installed wrapt has no list of its files, and pip will not guess which to remove.",
        why="Old Anaconda and Raspbian installed wrapt 1.10 with distutils, and TensorFlow needs a newer one.",
        cure="Delete the `wrapt` folder and `wrapt-*.egg-info` from site-packages, then install again.",
        avoid="`--ignore-installed wrapt` leaves the stale record, and the next install fails again. "
        "`--force-reinstall` gives the same error.",
        signs=(Sign(phrases=("{Cannot|Unable to} uninstall wrapt...{distutils|no RECORD}", "Cannot uninstall wrapt")),),
        causes=("install-tensorflow-missing", "install-broken-files", "package-pin-conflict"),
        settled_by=CHECK,
    ),
    Rule(
        id="package-numpy-abi",
        title="A compiled package was built for another NumPy",
        meaning="A compiled module and the installed NumPy disagree about NumPy's binary interface. The module may "
        "be TensorFlow's, or one that it imports.",
        why="TensorFlow 2.7 to 2.11 and 2.14.0 do not tell pip that they need NumPy 1.x, and later installs move "
        "NumPy regardless.",
        cure="If NumPy is too new, install `numpy<2` or TensorFlow 2.18 or later. If it is too old, upgrade it.",
        avoid="Reinstalling the same NumPy changes nothing, and a downgrade is wrong when NumPy is the older side.",
        signs=(
            Sign(
                phrases=("compiled using NumPy 1.x cannot be run in", "_ARRAY_API not found"),
                reads=("cannot be run in NumPy {numpy:version}",),
                says="NumPy[ {numpy}] is too new for a module that was built against NumPy 1.x",
            ),
            Sign(
                phrases=("compiled against {API|NumPy C-API} version",),
                says="NumPy is too old: a module was built against a newer one",
            ),
            Sign(
                phrases=(
                    "compiled against ABI version",
                    "numpy.{dtype|ndarray|ufunc} size changed, may indicate binary incompatibility. Expected",
                    "numpy.{core|_core}.{multiarray|umath|_multiarray_umath} failed to import",
                ),
                unless=("RuntimeWarning: numpy.{dtype|ndarray|ufunc} size changed",),
            ),
            Sign(
                phrases=("Unable to convert function return value to a Python type",),
                needs=(("bfloat16",),),
                weak=True,
            ),
            Sign(phrases=("expected 0 arguments, got 1",), needs=(("ml_dtypes/_finfo",),), weak=True),
        ),
        causes=(*IMPORT_SYMPTOMS, "package-numpy-alias-removed"),
        follow_ons=(
            "Unable to convert function return value to a Python type",
            "numpy.{core|_core}.{multiarray|umath} failed to import",
            "returned a result with an exception set",
            "initialization of _pywrap_checkpoint_reader raised unreported exception",
        ),
        settled_by=CHECK,
    ),
    Rule(
        id="package-numpy-alias-removed",
        title="NumPy has removed a name that this TensorFlow still uses",
        meaning="Old TensorFlow code says `np.object` or `np.bool`, which NumPy 1.24 removed.",
        why="Releases up to about 2.6 predate the removal, and some builds of them do not cap NumPy.",
        cure="Install `numpy<1.24` (`numpy<2` for a name removed in 2.0), or a newer TensorFlow.",
        avoid="The message invites an edit, but the line is inside site-packages and has many siblings.",
        signs=(
            Sign(
                phrases=(
                    "module numpy has no attribute {name=object|bool|int|float|str|complex|unicode|typeDict|bool8}$",
                    "np.{name:word} was removed in the NumPy 2.0 release",
                ),
                needs=((*clues.TENSORFLOW, "tensorboard"),),
                says="NumPy is too new for this code: np.{name} has been removed",
            ),
        ),
        causes=IMPORT_SYMPTOMS,
        settled_by=CHECK,
    ),
    Rule(
        id="package-numpy-symbolic-tensor",
        title="NumPy 1.20 or later breaks recurrent layers in this TensorFlow",
        meaning="Building an LSTM or a GRU fails inside TensorFlow, in words that seem to blame your code.",
        why="TensorFlow up to 2.5 passes a symbolic shape to `np.prod`, which NumPy 1.20 stopped tolerating.",
        cure="Install `numpy<1.20`, or a newer TensorFlow.",
        avoid="Rewriting the model does not help: the call is TensorFlow's own.",
        signs=(
            Sign(phrases=("Cannot convert a symbolic Tensor...strided_slice...to a numpy array",)),
            Sign(phrases=("Cannot convert a symbolic Tensor",), needs=(("_constant_if_small", "get_initial_state"),)),
        ),
        causes=("code-eager-graph-mix", "package-pin-conflict"),
        settled_by=CHECK,
    ),
    Rule(
        id="package-protobuf-too-old",
        title="protobuf is older than the generated code that uses it",
        meaning="TensorFlow's message classes were generated for a newer protobuf than the one installed.",
        why="Another package capped protobuf, or it was downgraded to cure a different error.",
        cure="Upgrade protobuf to the range that this TensorFlow declares; `runtime_version` needs 5.27 or later.",
        avoid="The well-known downgrade to 3.20 cures the opposite fault, and causes this one.",
        signs=(
            Sign(
                phrases=("cannot import name {name=runtime_version|builder}$",),
                needs=(("google.protobuf",),),
                says="protobuf is too old for the generated code: it has no {name}",
            ),
            Sign(
                phrases=(
                    "of the Protocol Buffer runtime library, but the installed version is",
                    "requires version {need:version} of the Protocol Buffer runtime",
                    "Runtime version cannot be older than the linked gencode version",
                    "unexpected keyword argument {serialized_options|create_key}",
                    "google.protobuf.descriptor has no attribute _internal_create_key",
                    "Detected {incompatible|mismatched} Protobuf Gencode/Runtime...gencode {need:version} runtime",
                ),
                says="protobuf is too old for the generated code[, which needs {need}]",
            ),
        ),
        causes=IMPORT_SYMPTOMS,
        follow_ons=clues.ABORTED,
        settled_by=CHECK,
    ),
    Rule(
        id="package-protobuf-too-new",
        title="protobuf is too new for this TensorFlow",
        meaning="protobuf 4 rejects code generated for 3.x, and protobuf 6 removed `GetPrototype`.",
        why="TensorFlow up to 2.9.0 sets no upper bound, and later installs can move protobuf past any bound.",
        cure="For the Descriptors error, install `protobuf<3.21` or TensorFlow's last patch release. For "
        "`GetPrototype`, install `protobuf<6`.",
        avoid="`PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION=python` works, but parses far more slowly. Mind the spelling: "
        "`protobuff` is another package.",
        signs=(
            Sign(
                phrases=("Descriptors cannot {not|} be created directly", "generated code is out of date and must be"),
                says="protobuf 4 or later is installed, and the generated code needs 3.20 or earlier",
            ),
            Sign(
                phrases=("{MessageFactory|SymbolDatabase} object has no attribute GetPrototype",),
                says="protobuf 6 or later is installed, and a package still calls GetPrototype, which it removed",
                severity="warning",
            ),
            Sign(phrases=("unexpected keyword argument including_default_value_fields",), needs=(clues.TENSORFLOW,)),
        ),
        causes=IMPORT_SYMPTOMS,
        settled_by=CHECK,
    ),
    Rule(
        id="package-h5py3",
        title="h5py 3 is too new for this Keras to load an .h5 file",
        meaning="h5py 3 returns text where 2.x returned bytes, and old Keras tries to decode it again.",
        why="TensorFlow 1.x to 2.1 and standalone Keras 2.3 set no upper bound on h5py.",
        cure="Install `h5py<3`, or a newer TensorFlow. The saved file is sound.",
        avoid="Deleting `.decode` from the library's source only moves the error to the next one.",
        signs=(
            Sign(
                phrases=("str object has no attribute decode",),
                needs=(("{hdf5_format|engine/saving.py|load_model|load_weights|keras_version|model_config.decode}",),),
            ),
        ),
        causes=("package-pin-conflict",),
        settled_by=CHECK,
    ),
    Rule(
        id="package-wrapt-dictwrapper",
        title="wrapt 1.15 or later breaks TensorFlow's _DictWrapper",
        meaning="Saving or tracing an object that holds a dictionary raises a TypeError that names `_DictWrapper`.",
        why="TensorFlow wraps dictionaries with wrapt, whose newer proxy trips Python's attribute inspection.",
        cure="Install `wrapt<1.15`, or set `WRAPT_DISABLE_EXTENSIONS=true`.",
        avoid="The model's code is not at fault.",
        signs=(Sign(phrases=("descriptor does not support {_DictWrapper|_TupleWrapper} objects",)),),
        causes=("package-import-failure",),
        settled_by=CHECK,
    ),
    Rule(
        id="package-pkg-resources-removed",
        title="pkg_resources is gone from setuptools, and an add-on still imports it",
        meaning="tensorflow-hub 0.16 and TensorBoard up to 2.20 import `pkg_resources`.",
        why="setuptools 82 removed it, and new environments may have no setuptools at all.",
        cure="Install `setuptools<82`.",
        avoid="There is no package named `pkg_resources` to install, and upgrading setuptools is what removed it.",
        signs=(Sign(phrases=("No module named pkg_resources$",), needs=((*clues.TENSORFLOW, "tensorboard"),)),),
        settled_by=CHECK,
    ),
    Rule(
        id="package-missing-dependency",
        title="A package that TensorFlow requires is not installed",
        meaning="TensorFlow or one of its dependencies imports something that is not there.",
        why="It was installed with `--no-deps`, or the dependency was removed later.",
        cure="Install the same TensorFlow version again, without `--no-deps`; pip adds only what is missing.",
        avoid="Installing the module by its import name can fetch an unrelated package.",
        signs=(
            Sign(
                phrases=(
                    "No module named {module=absl|google.protobuf|gast|astunparse|opt_einsum|flatbuffers|ml_dtypes|"
                    "optree|namex|termcolor|wrapt|pasta}$",
                ),
                needs=(("{site|dist}-packages/{tensorflow|keras}",),),
                says="TensorFlow needs the module {module}, which is not installed",
            ),
        ),
        causes=("package-import-failure",),
        settled_by=CHECK,
    ),
)
