"""Between the card and CUDA: the driver, the container and the platform."""

from tfdoctor.rules import clues
from tfdoctor.rules.rule import CHECK_GPU, Guarded, Rule, Sign, Values

_NO_GPU = ("noise-no-gpu-machine", "gpu-cuda-library-missing", "gpu-cpu-only-build", "gpu-uvm-stuck", "gpu-hidden")
_LINKED_DRIVER = ("ImportError: libcuda.so.1: cannot open shared object", "Could not find nvcuda.dll")
_GPU_QUERY = (
    "{list_physical_devices('GPU|is_gpu_available|is_built_with_cuda|list_local_devices}",
    "{Num GPUs Available|GPUs Available: [|GPU available: False|Number of GPUs: 0|GPUs detected: 0|GPUs detected: [}",
    "{Available GPUs: [|GPU devices: []|GPUs: []|built with CUDA: False}",
)
_EMPTY_ANSWER = (*clues.NO_GPU_LISTED, "[]", "device_type: CPU")
_NOT_NATIVE_OR_LISTED = (*clues.WSL, "dso_loader", "device:GPU:0")
# A version from 2.11 on, printed with no label.
_BARE_VERSION = (Guarded("{2.1|2.2}", r"(?<![\w.])2\.(?:1[1-9]|2\d)\.\d(?![\w.])"),)


def _past_windows_support(values: Values) -> str:
    version = values["tensorflow"]
    series = [int(part) for part in version.split(".")[:2]]
    return f"TensorFlow {version} cannot use a GPU on native Windows; 2.10 was the last" if series >= [2, 11] else ""


RULES = (
    Rule(
        id="gpu-driver-library-mismatch",
        title="The NVIDIA kernel module and its libraries are different versions",
        meaning="The driver's files were upgraded while the old kernel module stayed loaded.",
        why="An automatic system update replaced the driver, or a container carries a libcuda of its own.",
        cure="Reboot. If it persists, remove all but one driver. In a container, use the host's libcuda.",
        avoid="Reinstalling TensorFlow or CUDA does not touch the kernel module.",
        signs=(
            Sign(
                phrases=(
                    "kernel version {kernel:version} does not match DSO version {dso:version}",
                    "Driver/library version mismatch",
                    "CUDA_ERROR_{SYSTEM_DRIVER_MISMATCH|COMPAT_NOT_SUPPORTED_ON_DEVICE}",
                    "unsupported display driver / cuda driver combination",
                    "forward compatibility was attempted on non supported HW",
                    "NVRM: API mismatch",
                ),
                says="NVIDIA's kernel module[ ({kernel})] and its libraries[ ({dso})] are different versions",
                severity="warning",
            ),
        ),
        causes=(*_NO_GPU, "gpu-driver-not-loaded", "gpu-container-no-gpu", "gpu-driver-too-old"),
        settled_by=CHECK_GPU,
    ),
    Rule(
        id="gpu-driver-too-old",
        title="The NVIDIA driver is too old for this TensorFlow's CUDA",
        meaning="Each CUDA major version has a minimum driver: 450 for CUDA 11, and 525 for CUDA 12.",
        why="pip and conda bring a CUDA of their own, but cannot bring a driver.",
        cure="Upgrade the driver, or install a TensorFlow built on an older CUDA.",
        avoid='The "CUDA Version" in nvidia-smi is the newest that the driver can run, not one that is installed.',
        signs=(
            Sign(
                phrases=(
                    "driver version is insufficient for CUDA runtime",
                    "{cudaErrorInsufficientDriver|CUDA_ERROR_UNSUPPORTED_PTX_VERSION}",
                    "provided PTX was compiled with an unsupported toolchain",
                    "unsatisfied condition: cuda",
                    "Possibly insufficient driver version",
                ),
            ),
        ),
        causes=(*_NO_GPU, "memory-gpu-preallocation", "gpu-container-no-gpu"),
        follow_ons=clues.CONVOLUTION_FAILED,
        settled_by=CHECK_GPU,
    ),
    Rule(
        id="gpu-wsl2-driver",
        title="Inside WSL2, the Windows driver's libcuda is not reached",
        meaning="WSL2 gets libcuda from Windows, in `/usr/lib/wsl/lib`, and the loader is not using that copy.",
        why="cuDNN opens it by its unversioned name, or a Linux driver was installed over it.",
        cure="Add `/usr/lib/wsl/lib` to LD_LIBRARY_PATH, remove any Linux NVIDIA driver, and update Windows and its "
        "driver.",
        avoid="Never install a Linux driver inside WSL2. The NUMA lines there are harmless.",
        signs=(
            Sign(phrases=("Could not load library libcudnn...Error: libcuda.so: cannot open",)),
            Sign(phrases=("CUDA-capable devices are busy or unavailable",), needs=(clues.WSL,)),
            Sign(phrases=("GPU access blocked by the operating system",), severity="warning"),
            Sign(
                phrases=(*clues.NO_DRIVER, *clues.NO_DEVICE),
                needs=(clues.WSL, clues.CARD + clues.GPU_ASKED_FOR),
                unless=clues.CONTAINER,
                severity="warning",
            ),
        ),
        causes=(*_NO_GPU, "gpu-driver-not-loaded", "memory-gpu-held-by-other"),
        follow_ons=clues.ABORTED,
        settled_by=CHECK_GPU,
    ),
    Rule(
        id="gpu-container-no-gpu",
        title="The container was not given the GPU",
        meaning="A container sees no card and no driver unless its runtime passes them in.",
        why="It was started without `--gpus`, or the host lacks NVIDIA's container toolkit.",
        cure="Start it with `--gpus all` (Apptainer: `--nv`), after installing the toolkit on the host. A home-made "
        "image also needs `NVIDIA_VISIBLE_DEVICES=all`.",
        avoid="Leave the host's driver alone, and do not install one in the image or pass `/dev/nvidia*` by hand.",
        signs=(
            Sign(
                phrases=(
                    "could not select device driver",
                    "{unknown or invalid runtime name:|Unknown runtime specified} nvidia",
                    "nvidia-container-cli: initialization error",
                ),
                says="Docker cannot pass a GPU in: NVIDIA's container toolkit is missing or not working on the host",
            ),
            Sign(phrases=_LINKED_DRIVER, needs=(clues.CONTAINER,)),
            Sign(phrases=("NVIDIA Driver was not detected",), severity="warning"),
            Sign(
                phrases=(*clues.NO_DRIVER, *clues.NO_DEVICE, "Failed to initialize NVML: Unknown Error"),
                needs=(clues.CONTAINER, clues.CARD + clues.GPU_ASKED_FOR),
                severity="warning",
            ),
            Sign(
                phrases=("/dev/nvidia0 does not exist",),
                says="The NVIDIA driver is running, but its device files are absent, as in a container without --gpus",
                severity="warning",
                rivals=("gpu-driver-not-loaded",),
            ),
        ),
        causes=(*_NO_GPU, "gpu-driver-not-loaded"),
        settled_by=CHECK_GPU,
    ),
    Rule(
        id="gpu-driver-not-loaded",
        title="There is an NVIDIA card, but its driver is not running",
        meaning="TensorFlow cannot reach the driver, so it runs on the processor.",
        why="The driver was never installed, was not rebuilt for a new kernel, or is blocked by Secure Boot.",
        cure="Install or reinstall the NVIDIA driver, reboot, and confirm with `nvidia-smi`.",
        avoid="The CUDA toolkit and pip's wheels are not the driver. Another Linux distribution is not needed.",
        signs=(
            Sign(phrases=_LINKED_DRIVER),
            Sign(
                phrases=("couldn't communicate with the NVIDIA driver", "modprobe: FATAL: Module nvidia"),
                severity="warning",
            ),
            Sign(phrases=clues.NO_DRIVER, needs=(clues.CARD,), unless=clues.GPU_FOUND, severity="warning"),
        ),
        causes=_NO_GPU,
        settled_by=CHECK_GPU,
    ),
    Rule(
        id="gpu-uvm-stuck",
        title="CUDA cannot start although the driver is loaded: nvidia_uvm is stuck or absent",
        meaning="`cuInit` fails with an unknown error while nvidia-smi works.",
        why="The `nvidia_uvm` module often does not survive a suspend, or its device file was never created.",
        cure="Run `sudo rmmod nvidia_uvm && sudo modprobe nvidia_uvm`, or reboot. Install `nvidia-modprobe` if it "
        "recurs after boot.",
        avoid="Running Python as root works only by creating the device file, and leaves files owned by root.",
        signs=(Sign(phrases=("cuInit: {CUDA_ERROR_UNKNOWN|UNKNOWN ERROR (999)}",), severity="warning"),),
        causes=("noise-no-gpu-machine",),
        settled_by=CHECK_GPU,
    ),
    Rule(
        id="gpu-windows-native-unsupported",
        title="TensorFlow after 2.10 cannot use a GPU on native Windows",
        meaning="The GPU list is empty and nothing reports an error, while other frameworks see the card.",
        why="Windows wheels have been built without CUDA since 2.11.",
        cure="Use WSL2, or stay on TensorFlow 2.10 with CUDA 11.2 and cuDNN 8.1.",
        avoid="No CUDA install can help a wheel that never looks for it, and `tensorflow-gpu` is withdrawn.",
        signs=(
            Sign(
                phrases=_GPU_QUERY,
                needs=(clues.WINDOWS, _EMPTY_ANSWER, clues.TENSORFLOW_VERSION),
                unless=_NOT_NATIVE_OR_LISTED,
                says=_past_windows_support,
                severity="warning",
            ),
            Sign(
                phrases=_GPU_QUERY,
                needs=(clues.WINDOWS, _EMPTY_ANSWER, _BARE_VERSION),
                unless=_NOT_NATIVE_OR_LISTED,
                severity="warning",
            ),
            Sign(
                phrases=("GPU support is not available on native Windows",),
                needs=(clues.CARD + clues.GPU_ASKED_FOR,),
                severity="warning",
            ),
            Sign(phrases=("GPU support is not available on native Windows",), severity="info"),
        ),
        causes=_NO_GPU,
        settled_by=CHECK_GPU,
    ),
    Rule(
        id="gpu-hidden",
        title="CUDA_VISIBLE_DEVICES hides the GPU",
        meaning="The variable is empty, is -1, or names a card that does not exist, so CUDA shows none.",
        why="It was set to force a CPU run, or copied from a machine with more cards. A scheduler sets it for a job "
        "that asked for no GPU.",
        cure="Unset the variable or name a card that exists. Under a scheduler, request a GPU.",
        avoid="On a shared machine, do not override what the scheduler set.",
        signs=(Sign(phrases=("CUDA_VISIBLE_DEVICES is set to {-1|an empty string}",), severity="info"),),
        causes=("noise-no-gpu-machine",),
        settled_by=CHECK_GPU,
    ),
    Rule(
        id="gpu-cpu-only-build",
        title="This TensorFlow was built without GPU support",
        meaning="The machine has an NVIDIA card, and the installed distribution cannot use one.",
        why="`tensorflow-cpu` is installed, or conda chose its CPU variant, or it is `tensorflow` 2.0 or earlier.",
        cure="Replace it with `tensorflow[and-cuda]` of the same version.",
        avoid="Installing one over the other mixes their files: uninstall first.",
        signs=(
            Sign(
                phrases=("is_built_with_cuda() False",),
                needs=(clues.CARD,),
                severity="warning",
            ),
        ),
        settled_by=CHECK_GPU,
    ),
    Rule(
        id="gpu-none",
        title="A GPU is required, and this machine shows none",
        meaning="`--require-gpu` was given, and no NVIDIA card was found.",
        why="The job landed on a CPU runner or a login node, or the card is not passed to the virtual machine.",
        cure="Run on a machine with a GPU, or drop `--require-gpu`.",
        avoid="Installing CUDA does not help without a card.",
        settled_by=CHECK_GPU,
    ),
    Rule(
        id="gpu-not-listed",
        title="The driver and libraries are sound, yet TensorFlow lists no GPU",
        meaning="Every link that tfdoctor can test holds, and TensorFlow still declines the card.",
        why="TensorFlow also skips small cards, and cards whose properties it cannot read.",
        cure="Run with `TF_CPP_MAX_VLOG_LEVEL=1`, and give the output to `tfdoctor explain`.",
        avoid="Reinstalling CUDA replaces parts that were just seen to work.",
        settled_by=CHECK_GPU,
    ),
)
