"""Installs that fail."""

from tfdoctor.rules import clues
from tfdoctor.rules.python import NO_WHEEL
from tfdoctor.rules.rule import CHECK, Guarded, Rule, Sign

_NOT_INSTALLED = ("install-tensorflow-missing", "install-broken-files", "python-wrong-interpreter")
_UNRESOLVED = "{No matching distribution found for|a version that satisfies the requirement|Failed building wheel for}"

RULES = (
    Rule(
        id="install-tensorflow-gpu-removed",
        title="The tensorflow-gpu package was withdrawn; its last release only fails",
        meaning="`tensorflow-gpu` 2.12.0 is a notice that refuses to install, sometimes with only a setuptools "
        "traceback to show for it.",
        why="`tensorflow` has included GPU support since 2.1, but tutorials and requirements files keep the old name.",
        cure="Install `tensorflow` (on Linux with a GPU, `tensorflow[and-cuda]`), and correct any requirements file.",
        avoid="Upgrading or downgrading setuptools only changes the wording of the failure.",
        signs=(
            Sign(phrases=("tensorflow-gpu package has been removed", "raise Exception(TF_REMOVAL_WARNING")),
            Sign(
                phrases=("Failed {to build|building wheel for} tensorflow-gpu", "tensorflow-gpu-2.12.0.tar.gz"),
                unless=("Successfully installed...tensorflow-2",),
            ),
            Sign(phrases=('python_version>"3.7"$',), needs=(("InvalidRequirement", "install_requires"), clues.PIP)),
        ),
        causes=(*_NOT_INSTALLED, "python-version-unsupported"),
        follow_ons=("metadata-generation-failed",),
    ),
    Rule(
        id="install-and-cuda-unresolvable",
        title="tensorflow[and-cuda] asks for an NVIDIA wheel that cannot be had here",
        meaning="One of the extra's NVIDIA packages has no wheel for this platform or on this index.",
        why="2.15.0 pins a TensorRT that only NVIDIA's own index has. NCCL has no wheel for Windows or macOS.",
        cure="For 2.15.0, install 2.15.1. On Windows, install inside WSL2. On a Mac, leave the extra out.",
        avoid="Editing the nvidia-* pins by hand gives libraries that TensorFlow was not built for.",
        signs=(
            Sign(
                phrases=(_UNRESOLVED + " {wheel=tensorrt-libs|tensorrt-bindings|tensorrt}",),
                needs=(("and-cuda", "tensorrt-{libs|bindings}==8.6.1"),),
                says="tensorflow[and-cuda] asks for {wheel}, which the index does not have; 2.15.1 no longer does",
            ),
            Sign(
                phrases=(_UNRESOLVED + " nvidia-{wheel:word}", "nvidia-{wheel=nccl-cu12}...no wheels with a matching"),
                needs=((*clues.TENSORFLOW, "and-cuda"),),
                says="tensorflow[and-cuda] needs nvidia-{wheel}, which has no wheel for this platform",
            ),
            Sign(
                phrases=("tensorflow[and-cuda]...depends on {nvidia|tensorrt}",),
                needs=(("ResolutionImpossible", "conflicting dependencies", "No solution found"),),
                unless=("torch...depends on nvidia",),
            ),
        ),
        causes=(*_NOT_INSTALLED, "python-version-unsupported", "package-pin-conflict"),
    ),
    Rule(
        id="install-windows-long-path",
        title="A path in TensorFlow's wheel exceeds Windows's 260-character limit",
        meaning="pip reports that a file does not exist, when really its path is too long to create.",
        why="TensorFlow ships deeply nested headers, and the Microsoft Store's Python starts from a long folder.",
        cure="Set `LongPathsEnabled` to 1 in the registry. Without administrator rights, make a virtual environment "
        "at a short path such as `C:\\tf`. Then install again.",
        avoid="Another mirror serves the same paths. The half-written install will not import until it is redone.",
        signs=(
            Sign(phrases=("does not have Windows Long Path support enabled", "pip.pypa.io/warnings/enable-long-paths")),
            Sign(phrases=("[WinError 206]", "The filename or extension is too long"), needs=(clues.PIP,)),
            Sign(
                phrases=(
                    Guarded(
                        "{[Errno 2] No such file or directory|The system cannot find the path specified}",
                        r"(?s)[^:]{20,60}:\W{1,6}[A-Za-z]\s?:[^'\"’”]{225}",
                    ),
                ),
                needs=(clues.PIP, clues.TENSORFLOW),
            ),
            Sign(
                phrases=("No such file or directory...AppData...{tensorflow|tensorflow_core}/include",),
                needs=(clues.PIP,),
            ),
        ),
        causes=_NOT_INSTALLED,
        settled_by=CHECK,
    ),
    Rule(
        id="install-wheel-platform",
        title="The wheel was built for another Python or platform",
        meaning="The tags in the wheel's name do not match the interpreter's version, architecture or system.",
        why="The file was picked by hand, or the Python is x86-64 on an ARM machine.",
        cure="Compare the name with `python -m pip debug --verbose`, or let pip choose: `pip install tensorflow`.",
        avoid="Renaming the wheel gets it installed, and then it cannot load.",
        signs=(
            Sign(phrases=("is not a supported wheel on this platform",), needs=(clues.TENSORFLOW,)),
            Sign(phrases=("dependency is incompatible with the current platform",), needs=(clues.TENSORFLOW,)),
            Sign(phrases=("mach-o file, but is an incompatible architecture",), needs=(clues.IN_TENSORFLOW,)),
        ),
        causes=(*_NOT_INSTALLED, "package-import-failure"),
        follow_ons=clues.NATIVE_RUNTIME_FAILED,
        settled_by=CHECK,
    ),
    Rule(
        id="install-permission-denied",
        title="pip may not write to this Python's packages",
        meaning="The Python belongs to the system or to another user, or a running program holds one of its files.",
        why="No virtual environment is active. On Windows an open notebook also locks the DLLs it has loaded.",
        cure="Close running Pythons, then install into a virtual environment: `python -m venv .venv`.",
        avoid="`sudo pip` and `--break-system-packages` can break the operating system's own tools.",
        signs=(
            Sign(
                phrases=(
                    "externally-managed-environment",
                    "environment is externally managed",
                    "is externally managed",
                ),
                says="This Python is managed by the system, so pip refuses to install into it",
            ),
            Sign(
                phrases=(
                    "Could not install packages due to an...[{WinError 5|WinError 32|Errno 13|Errno 1|Errno 30}]",
                    "Consider using the --user option or check the permissions",
                    "EnvironmentNotWritableError",
                ),
            ),
            Sign(
                phrases=("{Permission denied|Access is denied|[WinError 5]}...{site|dist}-packages",),
                needs=(clues.PIP,),
            ),
            Sign(phrases=("{site|dist}-packages...Permission denied (os error 13)",)),
        ),
        causes=_NOT_INSTALLED,
        settled_by=CHECK,
    ),
    Rule(
        id="install-out-of-resources",
        title="The install ran out of disk space or memory",
        meaning="TensorFlow's wheel is hundreds of megabytes, and pip holds it in memory and unpacks it in the "
        "temporary folder.",
        why="`/tmp` is often a small partition of its own, so the disk can look free. Small boards lack the RAM.",
        cure="Install with `--no-cache-dir`, and point TMPDIR at a roomy folder. Add swap on a small machine.",
        avoid="Reinstalling the operating system leaves the same limits.",
        signs=(
            Sign(
                phrases=("No space left on device", "Disk quota exceeded", "not enough space on the disk"),
                needs=(clues.PIP,),
                unless=("Successfully installed",),
                says="The install ran out of disk space, most likely in the temporary folder or pip's cache",
            ),
            Sign(
                phrases=(Guarded("MemoryError$", r"(?<![A-Za-z])"), *clues.KILLED),
                needs=(clues.PIP,),
                unless=("Successfully installed", "Requirement already satisfied: tensorflow$", "Epoch 1", "bazel"),
                says="pip ran out of memory while fetching the wheel",
            ),
        ),
        causes=(*_NOT_INSTALLED, "memory-host-killed", "memory-ulimit"),
        settled_by=CHECK,
    ),
    Rule(
        id="install-pip-too-old",
        title="pip is too old to see TensorFlow's current wheels",
        meaning="pip offers only old releases, or none, because it does not know the wheels' platform tag.",
        why="Linux wheels need pip 19.0 from TensorFlow 1.15, 19.3 from 2.9, and 20.3 from 2.21.",
        cure="Run `python -m pip install --upgrade pip` inside the environment, then install again.",
        avoid="Settling for the old release that pip does offer brings its faults with it.",
        signs=(
            Sign(
                phrases=NO_WHEEL,
                needs=(("1.14.0, 2.0.0a0, 2.0.0b0, 2.0.0b1) {ERROR:|} No matching",),),
                rivals=("python-version-unsupported",),
            ),
        ),
        causes=("install-tensorflow-missing", "python-version-unsupported"),
        settled_by=CHECK,
    ),
    Rule(
        id="install-requirements-conflict",
        title="A requirements or lock file would bring the fault back",
        meaning="The project pins a version that does not work with its TensorFlow.",
        why="The file was frozen from a broken environment, or one of its pins was changed alone.",
        cure="Change the pin in the file too, and regenerate any lock file.",
        avoid="Curing only the environment lasts until the next install from the file.",
        settled_by=CHECK,
    ),
    Rule(
        id="install-unfinished-fix",
        title="A fix was cut off part of the way through",
        meaning="`tfdoctor fix --apply` stopped before it had either proven its change or taken it back.",
        why="The process was killed, or the machine went down.",
        cure="Run `tfdoctor undo`, which restores the environment from the checkpoint.",
        avoid="Deleting `.tfdoctor` throws away the checkpoint. Installing on top can make undo refuse.",
        settled_by=CHECK,
    ),
    Rule(
        id="install-snapshots-differ",
        title="Environments that should be alike differ",
        meaning="`tfdoctor diff` found a package, variable, driver or processor that sets one snapshot apart.",
        why="The environments were installed on different days, or one machine was changed on its own.",
        cure="Start with the difference listed first. `tfdoctor check --from SNAPSHOT` diagnoses either side.",
        avoid="Copying the whole `pip freeze` of a working machine carries over pins that suit only its platform.",
    ),
)
