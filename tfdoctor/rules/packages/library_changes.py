"""Messages that show a well-known library to be of another age than the code or the package that uses it."""

from collections.abc import Iterator

from tfdoctor.finding import Fix
from tfdoctor.rules.rule import Sign, told
from tfdoctor.rules.shared.case import Case
from tfdoctor.snapshot.names import satisfies

_POSITIONAL = "() takes...positional argument"


def _changed(library: str, release: str, advice: str, *phrases: str) -> Sign:
    """In an environment it counts only if that release or a later one is installed, and then an older one is tried."""
    package = "cv2" if library == "OpenCV" else library.lower()

    def is_too_new(case: Case) -> bool:
        installed = case.installed(package)
        return satisfies(installed.version, f">={release}") if installed else not case.snapshot

    def remedy(case: Case) -> Iterator[Fix]:
        if installed := case.installed(package):
            yield case.install(f"Install a release of {library} older than {release}", f"{installed.name}<{release}")
        yield Fix(
            "manual", advice if installed else f"{advice}, or install a release of {library} older than {release}"
        )

    says = f"{{who}} was written for {library} before {release}, which changed what it uses: {{error}}"
    return Sign(phrases=phrases, says=says, sees=is_too_new, remedy=remedy, general=True)


# Each release that `_changed` names was checked against the project's own wheels.
SIGNS: tuple[Sign, ...] = (
    _changed(
        "librosa",
        "0.10",
        "Pass the arguments by name, as in `y=` and `sr=`",
        "{melspectrogram|mfcc|resample|mel|stft|pitch_shift|time_stretch|chroma_stft|pad_center}" + _POSITIONAL,
    ),
    _changed("scikit-learn", "1.0", "Pass `classes=` and `y=` by name", "compute_class_weight" + _POSITIONAL),
    _changed(
        "scikit-learn",
        "1.4",
        "Write `sparse_output=`",
        "OneHotEncoder.__init__() got an unexpected keyword argument sparse$",
    ),
    _changed("scikit-learn", "1.6", "Upgrade SciKeras or XGBoost", "object has no attribute __sklearn_tags__"),
    _changed("pandas", "2.0", "Pass `axis=` by name", "drop() takes from 1 to 2 positional arguments"),
    _changed("NumPy", "2.0", "Convert the value to a wider type first", "Python integer...out of bounds for {u|}int"),
    _changed("NumPy", "2.0", "Use `np.asarray`", "Unable to avoid copy while creating an array as requested"),
    told(
        "{who} uses an array as one number. NumPy before 2.4 allowed that if the array held a single value",
        "If it holds one value, call `.item()` on it, or install `numpy<2.4`. If it holds more, the code is mistaken",
        "only 0-dimensional arrays can be converted to Python",
    ),
    _changed("scikit-image", "0.19", "Convert the mask to float", "Interpolation is not defined with bool data type"),
    _changed(
        "scikit-image",
        "0.20",
        "Write `channel_axis=-1`",
        "got an unexpected keyword argument multichannel",
    ),
    _changed(
        "OpenCV",
        "4.5.2",
        "Convert the coordinates with `int()`",
        "Can't parse {pt1|pt2|center|org|rec}. {Sequence item|Expected sequence}",
    ),
    _changed(
        "gensim",
        "4.0",
        "Follow gensim's guide for the move from 3 to 4",
        "{was removed from KeyedVector in|has been removed in|since} Gensim 4",
        "Word2Vec...got an unexpected keyword argument {size|iter}$",
    ),
    told(
        "The code was written for another release of Gym, which has renamed its environments and changed its calls",
        "Install the Gym that the project names, or use the name that the message offers",
        "{DeprecatedEnv|gym.error.NameNotFound|gym.error.VersionNotFound|gym.error.NamespaceNotFound}",
        "object has no attribute timestep_limit",
        "env.monitor is deprecated",
    ),
    told(
        "The Atari games are not installed; Gym no longer brings them",
        "Install them with `pip install autorom` and `AutoROM`, or use the Gym that the project names",
        "ROM is missing for",
        "We're Unable to find the game",
    ),
    told(
        "A pickled file was written with another release of scikit-learn",
        "Install the scikit-learn that wrote it, or train and save the model again",
        "node array from the pickle has an incompatible dtype",
        "Trying to unpickle estimator...Error:",
    ),
    told(
        "scikit-image is too old for NumPy 1.16 or later",
        "Upgrade scikit-image to 0.14.2 or later",
        "cannot import name _validate_lengths",
    ),
    told("dask is too old for this pandas", "Upgrade dask", "pandas{.core|} has no attribute computation"),
    told("six is too old for TensorFlow", "Upgrade six", "NewBase has no attribute is_abstract"),
    told(
        "The enum34 package hides Python's own enum module",
        "Uninstall enum34",
        "module enum has no attribute IntFlag",
    ),
    told(
        "h5py's files, or its HDF5 library, come from two releases",
        "Uninstall h5py with both pip and conda, install it once, and restart Python",
        "H5PYConfig has no attribute __reduce_cython__",
        "invalid high library version bound",
        "DLL load failed while importing {defs|_errors}",
    ),
    told(
        "OpenCV's files come from two releases or two of its packages",
        "Uninstall every opencv package, and install one",
        "module cv2{.dnn|} has no attribute {DictValue|gapi_wip_gst_GStreamerPipeline|_registerMatType}$",
        "module cv2.gapi.wip.draw has no attribute Text$",
        "cannot import name _registerMatType",
    ),
    told(
        "This build of OpenCV cannot open windows",
        "Replace opencv-python-headless by opencv-python. Without a screen, save the picture to a file",
        "Rebuild the library with Windows, GTK+ 2.x or Cocoa support",
    ),
    told(
        "urllib3 2 needs a newer OpenSSL than this Python has",
        "Install `urllib3<2`, or use a newer Python",
        "urllib3 v2{.0|} only supports OpenSSL",
    ),
    told(
        "Two copies of TensorBoard are installed",
        "Uninstall tensorboard, tb-nightly and tensorflow-tensorboard, then install one TensorBoard",
        "Duplicate plugins for name",
    ),
    told(
        "tensorflow-estimator is missing, or is of another release than TensorFlow",
        "Install the tensorflow-estimator of TensorFlow's minor version, and remove tf-estimator-nightly",
        "No module named {tensorflow_core.estimator|tensorflow_estimator.}",
        "tensorflow_estimator...has no attribute",
    ),
    told(
        "Transformers cannot import TensorFlow, or is release 5, which dropped its TensorFlow models",
        "Install TensorFlow, tf-keras and `transformers<5` for this Python, and restart it",
        "requires the TensorFlow library but it was not found",
        "Unable to convert output to TensorFlow tensors format",
        "At least one of TensorFlow 2.0 or PyTorch should be installed",
    ),
    told(
        "The Graphviz program is not installed, or is not on PATH",
        "Install Graphviz with the system's package manager, as well as the pydot package",
        "pydot failed to call GraphViz",
        "GraphViz's executables not found",
        "make sure the Graphviz executables are on your",
        "dot{.exe|} not found in path",
    ),
    told(
        "Matplotlib's macOS backend does not work with this Python",
        "Set MPLBACKEND=TkAgg, or upgrade Matplotlib",
        "Python is not installed as a framework",
    ),
    _changed("NumPy", "1.13", "Write `^` or `~` for booleans", "numpy boolean {subtract|negative}"),
    _changed("NumPy", "1.25", "Pass a list, and not a generator", "arrays to stack must be passed as a sequence"),
    _changed(
        "pandas", "2.0", "Convert the column with `.to_numpy()`", "Multi-dimensional indexing...is no longer supported"
    ),
    _changed(
        "Matplotlib",
        "3.3",
        "Give the legend one of the places that the message lists, such as `lower right`",
        "Unrecognized location...Valid locations are",
        "is not a valid value for loc; supported values are best",
    ),
    _changed("xlrd", "2.0", "Read the file with openpyxl", "Excel xlsx file; not supported"),
    _changed("JAX", "0.4.25", "Upgrade Flax", "Config object has no attribute define_bool_state"),
    _changed("SciPy", "1.14", "Write `.toarray()`", "{csr|csc|coo|lil}_matrix object has no attribute A$"),
    told(
        "Transformers is too new to load these weights into a TensorFlow model",
        "Pass `use_safetensors=False` to `from_pretrained`",
        "builtins.safe_open object is not iterable",
    ),
    told(
        "pyOpenSSL is too old for the installed cryptography",
        "Upgrade pyOpenSSL",
        "module lib has no attribute {X509|OpenSSL}",
    ),
    told(
        "A library is too old for setuptools 59.6 or later",
        "Upgrade the package in the last frame, or install `setuptools<59.6`",
        "module distutils has no attribute version",
    ),
    told(
        "A pickled table was written with another release of pandas",
        "Install the pandas that wrote it",
        "Can't get attribute...on module pandas",
    ),
    told(
        "The system library lib{name} is not installed",
        "Install it with the system's package manager",
        "{name=sndfile|portaudio} library not found",
    ),
    told(
        "protobuf is too old, or an old copy of it hides the new one",
        "Uninstall every protobuf, and install the one that TensorFlow declares",
        "cannot import name {symbol_database|descriptor_pb2|any_pb2}",
        "cannot import name {descriptor|_message|descriptor_pool}$",
        "module object has no attribute Default$",
        "__init__() got an unexpected keyword argument syntax$",
    ),
    told(
        "Colab's locale was changed by a library that the notebook loaded",
        "Set `locale.getpreferredencoding = lambda *_: 'UTF-8'`, or restart the runtime",
        "A UTF-8 locale is required",
    ),
)
