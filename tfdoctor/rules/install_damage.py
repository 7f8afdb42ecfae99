"""Installs that are absent, damaged, or unable to load on this system."""

from tfdoctor.rules import clues
from tfdoctor.rules.python import NO_TENSORFLOW
from tfdoctor.rules.rule import CHECK, Rule, Sign

_LOAD_SYMPTOMS = ("package-import-failure", "python-shadowed-module", "install-broken-files", "package-numpy-abi")
SEGFAULT = (
    "Segmentation fault",
    "fatal exception: access violation",
    "{exit code|exited with code|exit status} {139$|-1073741819|3221225477}",
)

RULES = (
    Rule(
        id="install-glibc-too-old",
        title="The system's C library is older than the wheel needs",
        meaning="The wheel asks for a glibc symbol version that this Linux release does not have.",
        why="Wheels need glibc 2.17 from TensorFlow 2.9 and 2.27 from 2.21. Long-lived clusters lag behind.",
        cure="Use a container or a newer system, or a TensorFlow old enough for this one.",
        avoid="Replacing the system's libc can leave the machine unable to start any program.",
        signs=(
            Sign(
                phrases=("version GLIBC_{version:version} not found",),
                needs=(clues.TENSORFLOW,),
                says="The system's glibc is older than {version}, which the wheel needs",
            ),
        ),
        causes=(*_LOAD_SYMPTOMS, "install-glibcxx-too-old"),
        follow_ons=clues.NATIVE_RUNTIME_FAILED,
        settled_by=CHECK,
    ),
    Rule(
        id="install-glibcxx-too-old",
        title="An old libstdc++ is loaded ahead of a newer one",
        meaning="The C++ runtime that the loader found lacks a symbol version that the wheel needs. The message "
        "starts with the path of the stale copy.",
        why="conda brings its own libstdc++, and LD_LIBRARY_PATH can put an old one first.",
        cure="Take the stale copy's folder off LD_LIBRARY_PATH, or update it: for conda's, install `libstdcxx-ng` "
        "from conda-forge.",
        avoid="Upgrading the system's copy does nothing when the stale one is conda's. Do not overwrite files in "
        "system folders.",
        signs=(
            Sign(
                phrases=("version {family=GLIBCXX|CXXABI}_{version:version} not found",),
                needs=(clues.TENSORFLOW,),
                reads=("ImportError: {file:path} version {GLIBCXX|CXXABI}",),
                says="The libstdc++ in use[ ({file})] is too old: it lacks {family}_{version}",
            ),
        ),
        causes=_LOAD_SYMPTOMS,
        follow_ons=clues.NATIVE_RUNTIME_FAILED,
        settled_by=CHECK,
    ),
    Rule(
        id="install-broken-files",
        title="TensorFlow's files are missing or damaged",
        meaning="Something named `tensorflow` imports, but part of it is gone or belongs to another release.",
        why="All TensorFlow distributions write one folder, so removing one guts the others. An interrupted install "
        "or a full disk does the same.",
        cure="Uninstall every TensorFlow distribution, then install exactly one; or start a fresh environment.",
        avoid="A plain `pip install` says that the requirement is satisfied. On Windows, `tensorflow-intel` is no "
        "stray: it holds the files.",
        signs=(
            Sign(
                phrases=(
                    "No module named {module=tensorflow.python|tensorflow.core|tensorflow._api|tensorflow.tools|"
                    "tensorflow_core|tensorflow.compiler|tensorflow.tsl|tensorflow.python.platform|tensorflow.python."
                    "tools|tensorflow.python.util|tensorflow.python.framework|tensorflow.python.eager|"
                    "tensorflow.python._pywrap_tensorflow_internal}$",
                ),
                says="TensorFlow's files are incomplete: {module} is missing",
            ),
            Sign(
                phrases=(
                    "Cannot uninstall {tensorflow|keras}...RECORD file not found",
                    "no RECORD file was found for {tensorflow|keras}",
                    "No such file or directory...tensorflow...dist-info/{METADATA|RECORD}",
                    "{libtensorflow_framework.so|libtensorflow_cc.so|_pywrap_tensorflow_internal.so}...{file too short|"
                    "invalid ELF header|cannot read file data}",
                    "ImportError: {libtensorflow_framework|libtensorflow_cc}.so.2: cannot open shared object",
                    "cannot import name...from {tensorflow|tensorflow.python|tensorflow.keras} (unknown location)",
                ),
            ),
            Sign(phrases=("RECORD file not found", "no RECORD file was found"), needs=(clues.TENSORFLOW,)),
            Sign(
                phrases=(
                    "module tensorflow has no attribute {name=constant|Variable|config|keras|float32|int32|Tensor|data|"
                    "compat|nn|function|random|test|io|math|add|matmul|zeros|ones|reduce_sum|GradientTape|image|"
                    "convert_to_tensor|get_logger|train|lite|saved_model|device|cast|executing_eagerly}$",
                    "module tensorflow has no attribute {name=__version__}",
                    "No module named tensorflow.{name=keras|compat}$",
                ),
                says="The tensorflow that is imported is an empty shell: it has no {name}",
                rivals=("python-shadowed-module",),
                weak=True,
            ),
            Sign(
                phrases=("{Bus error|Signals.SIGBUS}$",),
                needs=(clues.IN_TENSORFLOW,),
                says="A bus error at import usually means that one of TensorFlow's libraries is cut short on disk",
                weak=True,
            ),
            Sign(
                phrases=("No module named _pywrap_tensorflow",),
                says="TensorFlow's native module is missing, or was built for another Python",
                rivals=("python-32bit",),
                weak=True,
            ),
            Sign(
                phrases=("{tensorflow/core/kernels/libtfkernel|tensorflow/python/_pywrap}...undefined symbol",),
                says="TensorFlow's own libraries come from different releases",
                weak=True,
                rivals=("install-overlap",),
            ),
        ),
        causes=("package-import-failure", "install-interrupted", "install-overlap"),
        follow_ons=clues.NATIVE_RUNTIME_FAILED,
        settled_by=CHECK,
    ),
    Rule(
        id="install-overlap",
        title="Two TensorFlow distributions write the same folder",
        meaning="`tensorflow`, `tensorflow-cpu`, `tf-nightly` and their kin all own `tensorflow/`, so its files are "
        "a mix.",
        why="Add-ons such as tf-keras require the name `tensorflow`, which pip then installs over `tensorflow-cpu`.",
        cure="Uninstall all of them, then install one.",
        avoid="Uninstalling only the unwanted one deletes files that the other needs.",
        signs=(Sign(phrases=("Found conflicting TensorFlow installations",)),),
        causes=_LOAD_SYMPTOMS,
        settled_by=CHECK,
    ),
    Rule(
        id="install-interrupted",
        title="An interrupted install left folders such as ~ensorflow behind",
        meaning="pip renames a package's folders before it replaces them, and this run never finished.",
        why="pip was stopped, or on Windows a running Python held the files.",
        cure="Delete the folders that start with `~` in site-packages, and install the package again.",
        avoid="Renaming them back mixes two versions.",
        signs=(
            Sign(
                phrases=("Ignoring {invalid|incompletely removed} distribution {~|-}ensorflow",),
                needs=(NO_TENSORFLOW,),
                says="An interrupted install left ~ensorflow behind, and no TensorFlow",
            ),
            Sign(phrases=("Ignoring {invalid|incompletely removed} distribution {~|-}ensorflow",), severity="info"),
        ),
        causes=("install-tensorflow-missing", "python-wrong-interpreter"),
        settled_by=CHECK,
    ),
    Rule(
        id="install-stale-metadata",
        title="A package's record does not match what is installed",
        meaning="Two versions of one package are on record, or a record has no list of files.",
        why="`--ignore-installed`, or pip and conda in turn, wrote over a package without removing its old record.",
        cure="Delete the stale `.dist-info` or `.egg-info`, then reinstall the package.",
        avoid="Another `--ignore-installed` adds one more record.",
        settled_by=CHECK,
    ),
    Rule(
        id="install-tensorflow-missing",
        title="TensorFlow is not installed in this Python",
        meaning="The interpreter finds no package named `tensorflow`.",
        why="It was never installed, the install failed, or its environment is not active.",
        cure="Run `python -m pip install tensorflow` with the Python that runs your code.",
        avoid="`tensorflow-gpu` no longer installs; `tensorflow` covers GPUs.",
        signs=(Sign(phrases=NO_TENSORFLOW, rivals=("python-wrong-interpreter",)),),
        settled_by=CHECK,
    ),
    Rule(
        id="install-native-crash",
        title="The process crashed in native code",
        meaning="A segmentation fault, an access violation or an abort ended Python, so no exception was raised.",
        why="Most often two compiled packages were built against different versions of a library, or memory ran out.",
        cure="Run again with `python -X faulthandler`, which prints the line that crashed, and check the environment.",
        avoid="`try` and `except` cannot catch it.",
        signs=(Sign(phrases=SEGFAULT, needs=(clues.IN_TENSORFLOW,), weak=True),),
        settled_by=CHECK,
    ),
    Rule(
        id="install-self-test-failed",
        title="A step of the self-test failed",
        meaning="TensorFlow was asked to import, compute, train or save, and could not.",
        why="It is usually the symptom of another finding. Alone, it is a fault that no rule knows.",
        cure="Cure the finding above it. If there is none, read the evidence with `-v`, and try `tfdoctor fix`.",
        avoid="Ignoring it hides the failure without curing it.",
        settled_by=CHECK,
    ),
)
