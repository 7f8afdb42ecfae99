"""Packages beside TensorFlow that do not fit it."""

from tfdoctor.rules import clues
from tfdoctor.rules.package import IMPORT_SYMPTOMS
from tfdoctor.rules.rule import CHECK, Rule, Sign

_ADDON = (
    "{addon=tensorflow_text|tensorflow_addons|tensorflow_io|tensorflow_decision_forests|tensorflow_compression|"
    "tensorflow_quantum|tensorflow_recommenders_addons|tensorflow_graphics|tensorflow_gcs_config|horovod|reverb|"
    "struct2tensor|waymo_open_dataset}"
)
_UNRESOLVED = "{undefined symbol|Symbol not found}"
_FAMILY = "{owner=tensorflow|tensorflow-cpu|tensorflow-gpu|tensorflow-intel|tensorflow-macos|tf-nightly|tf-keras}"
_NVIDIA_PIN = ("{requires|depends on|has requirement} nvidia-{wheel:word}",)
_CONFLICT = ("which is incompatible", "but you have", "ResolutionImpossible", "conflicting dependencies")

RULES = (
    Rule(
        id="package-metal-mismatch",
        title="tensorflow-metal was built for another TensorFlow",
        meaning="TensorFlow loads the plugin at import, and the plugin asks for a symbol that this release lacks.",
        why="tensorflow-metal declares no TensorFlow version, so pip pairs it with the newest.",
        cure="Install a matching pair (metal 1.1 with TensorFlow 2.14 to 2.17, 1.2 with 2.18), or remove the plugin.",
        avoid="An unpinned `pip install tensorflow tensorflow-metal` gives the same pair again.",
        signs=(
            Sign(
                phrases=("libmetal_plugin.dylib...{symbol not found|Library not loaded}", "dlopen(...libmetal_plugin")
            ),
            Sign(phrases=("platform is already registered with name: METAL",)),
        ),
        causes=(*IMPORT_SYMPTOMS, "package-companion-mismatch"),
        settled_by=CHECK,
    ),
    Rule(
        id="package-companion-mismatch",
        title="An add-on was built for another TensorFlow",
        meaning="tensorflow-text, -addons, -io and their kin each work with one TensorFlow minor version, or a few.",
        why="Several of them do not tell pip which, and TensorFlow was moved without them.",
        cure="Install the add-on's release for this TensorFlow. tensorflow-addons ended at TensorFlow 2.15.",
        avoid="An unpinned install of the add-on can replace TensorFlow itself.",
        signs=(
            Sign(
                phrases=(_ADDON + "...{.so|.dylib}..." + _UNRESOLVED,),
                needs=((*clues.TRACEBACK, "{NotFoundError|ImportError|NotImplementedError}"),),
                says="{addon} was built for another TensorFlow, and its library cannot load",
            ),
            Sign(
                phrases=(_ADDON + "...{.so|.dylib}..." + _UNRESOLVED,),
                says="{addon} was built for another TensorFlow, and its library cannot load",
                severity="warning",
            ),
            Sign(
                phrases=("This version of TensorFlow {addon:word} requires TensorFlow version {need:version}",),
                says="TensorFlow {addon} needs TensorFlow {need} or later",
            ),
            Sign(
                phrases=("No module named {keras.src.engine|keras.engine}",),
                needs=(("tensorflow_addons/utils/types.py",),),
                says="tensorflow-addons does not work with this TensorFlow and Keras; it ended at TensorFlow 2.15",
            ),
            Sign(
                phrases=("undefined symbol: _ZN{10tensorflow|K10tensorflow|3tsl}",),
                unless=("libtfkernel", "tensorflow/python/_pywrap"),
                says="A custom-op library was built for another TensorFlow",
            ),
        ),
        causes=(*IMPORT_SYMPTOMS, "code-keras-import-moved"),
        settled_by=CHECK,
    ),
    Rule(
        id="package-nvidia-wheel-conflict",
        title="TensorFlow and another framework want different nvidia-* wheels",
        meaning="They share one set of CUDA wheels, so the later install moved libraries that the earlier one needs.",
        why="PyTorch and `tensorflow[and-cuda]` each pin their own versions, and cu11 and cu12 wheels write the same "
        "folders.",
        cure="Give each framework its own environment. Otherwise remove every nvidia-* wheel and install both in one "
        "command.",
        avoid="Reinstalling each in turn breaks the other. Deleting a library by hand leaves nothing to load.",
        signs=(
            Sign(
                phrases=(
                    "undefined symbol: {symbol=nccl|__nvJitLink|cudnn|cublasLt|cublas|cupti}",
                    "{libcudnn|libcublas|libcusparse}...undefined symbol...version lib{symbol=cudnn|cublas|nvJitLink}",
                ),
                needs=(("torch", "site-packages/nvidia"),),
                says="The nvidia-* wheels are a mix of versions: a {symbol} symbol is missing from the one installed",
            ),
            Sign(
                phrases=_NVIDIA_PIN,
                needs=(_CONFLICT, ("torch", "jax"), clues.TENSORFLOW),
                says="TensorFlow and another framework want different versions of nvidia-{wheel}",
            ),
            Sign(phrases=("PyTorch was compiled against...but found runtime version",), needs=(clues.TENSORFLOW,)),
        ),
        causes=("package-pin-conflict", "package-import-failure", "gpu-cudnn-mismatch"),
        settled_by=CHECK,
    ),
    Rule(
        id="package-object-detection-api",
        title="The Object Detection API's files are out of step with each other or with TensorFlow",
        meaning="The `object_detection` package calls something that its own utilities, or this TensorFlow, lack.",
        why="Scripts from one checkout run against a package installed from another, or a TensorFlow 1 copy runs on 2.",
        cure="Install the package from the same checkout of the models repository as the scripts, using its "
        "`packages/tf2` set-up for TensorFlow 2.",
        avoid="`tensorflow-object-detection-api` is an old third-party copy. Patching files one by one never ends.",
        signs=(
            Sign(
                phrases=(
                    "dataset_util has no attribute {name:word}",
                    "module object_detection....has no attribute {name:word}",
                    "cannot import name {name:word} from object_detection",
                ),
                says="The Object Detection API's files come from different versions: {name} is missing",
            ),
            Sign(
                phrases=("module tensorflow has no attribute {name:word}", "No module named tensorflow.{name=contrib}"),
                needs=(("object_detection/{utils|builders|core|models|model_|meta_|data_|inputs|exporter|legacy}",),),
                says="This copy of the Object Detection API is for TensorFlow 1: it uses tf.{name}",
            ),
        ),
        causes=("code-tf1-api", "code-dataset-iterator", "package-import-failure"),
    ),
    Rule(
        id="package-pin-conflict",
        title="TensorFlow and another package need different versions of a shared one",
        meaning="No one version satisfies both, so whichever was installed last has broken the other.",
        why="Some TensorFlow releases cap typing-extensions, ml-dtypes, NumPy or protobuf tightly. pip warns, and "
        "installs anyway.",
        cure="Move to a TensorFlow with looser pins, or an older release of the other package, or split them into "
        "two environments.",
        avoid="Moving the shared package back and forth only changes which side fails.",
        signs=(
            Sign(
                phrases=("module ml_dtypes has no attribute", "JAX requires ml_dtypes version"),
                says="jax needs a newer ml-dtypes than the one that TensorFlow pins",
            ),
            Sign(
                phrases=("cannot import name {name:word} from typing_extensions",),
                says="typing-extensions is too old to have {name}; TensorFlow 2.13 holds it below 4.6",
                weak=True,
            ),
            Sign(
                phrases=(
                    _FAMILY + " {version:version} {requires|has requirement} {package:word}...but you{|'ll} have",
                    "{requires|has requirement} {package=tensorflow}...but you{|'ll} have tensorflow",
                ),
                says="The installed {package} is outside the range that another package[, {owner} {version},] requires",
                severity="warning",
            ),
            Sign(
                phrases=(_FAMILY + " {version:version} depends on {package:word}",),
                needs=(("ResolutionImpossible", "The conflict is caused by", "No solution found", "solving failed"),),
                says="{owner} {version} and another requirement need different versions of {package}",
            ),
        ),
        causes=("package-import-failure",),
        settled_by=CHECK,
    ),
    Rule(
        id="package-import-failure",
        title="A package fails while TensorFlow is being imported",
        meaning="The import stops inside one distribution, for a reason that no more specific rule knows.",
        why="Its files are damaged, or it is much newer or older than this TensorFlow.",
        cure="Reinstall the blamed package, or move it to the version that was current when this TensorFlow came out. "
        "`tfdoctor fix` tries both.",
        avoid="Upgrading everything at once hides which package it was.",
        signs=(Sign(phrases=clues.NATIVE_RUNTIME_FAILED, weak=True, says="TensorFlow's native library did not load"),),
        settled_by=CHECK,
    ),
)
