"""CUDA's libraries and compilers, and the cards they were built for."""

from tfdoctor.rules import clues
from tfdoctor.rules.rule import CHECK_GPU, Rule, Sign, Values

_CUDA = "{cudart|cublas|cufft|curand|cusolver|cusparse|cudnn}"
_UNLOADED = (clues.CANNOT_OPEN + " {lib|}" + _CUDA,)
_WHEELS = ("and-cuda", "nvidia-{cudnn|cublas|cuda-runtime}-cu1", "site-packages/nvidia/")
_OP_SYMPTOMS = ("memory-gpu-preallocation", "gpu-op-failed", "install-native-crash")
_NO_BINARIES = ("not built with CUDA kernel binaries compatible with compute capability {capability:version}",)
_BAD_KERNEL = ("CUDA_ERROR_{INVALID_PTX|NO_BINARY_FOR_GPU}", "no kernel image is available for execution")
_BLAS_FAILED = (
    "Blas {GEMM|SGEMM|xGEMM|GEMV|xGEMMBatched} launch failed",
    "failed to run cuBLAS routine...CUBLAS_STATUS_EXECUTION_FAILED",
)


def _too_new(values: Values) -> str:
    capability = values["capability"]
    old = int(capability.partition(".")[0]) < 7
    return "" if old else f"This TensorFlow has no kernels for the GPU's compute capability, {capability}"


def _too_old(values: Values) -> str:
    return "" if _too_new(values) else f"The GPU (compute capability {values['capability']}) is too old for this build"


RULES = (
    Rule(
        id="gpu-cudnn-mismatch",
        title="The cuDNN that was loaded does not suit this TensorFlow",
        meaning="cuDNN must have the major version that TensorFlow was built with, and at least its minor version.",
        why="An older copy comes first on the library path, or another package moved the cuDNN wheel.",
        cure="Install a cuDNN that fits, take older copies off the library path, and restart Python.",
        avoid="A driver update does not change cuDNN.",
        signs=(
            Sign(
                phrases=(
                    "Loaded runtime CuDNN library: {have:number} but source was compiled with: {want:number}",
                    "Loaded runtime CuDNN library",
                ),
                says="The cuDNN that was loaded[ ({have})] does not suit this TensorFlow[, built with {want}]",
            ),
            Sign(
                phrases=("DNN library {is not found|initialization failed}",),
                says="cuDNN did not start, most often because its version does not suit this TensorFlow",
                weak=True,
                rivals=("memory-gpu-preallocation",),
            ),
        ),
        causes=_OP_SYMPTOMS,
        follow_ons=(*clues.CONVOLUTION_FAILED, *clues.ABORTED),
        settled_by=CHECK_GPU,
    ),
    Rule(
        id="gpu-arch-too-old",
        title="The GPU is too old for this TensorFlow",
        meaning="The card's compute capability is below the lowest that the wheel was built for.",
        why="The minimum was 3.5 up to TensorFlow 2.14, 5.0 in 2.15 and 2.16, and is 6.0 from 2.17.",
        cure="Use an older TensorFlow that covers the card, build from source for it, or run on the processor.",
        avoid="Another cuDNN or driver cannot add kernels to the wheel.",
        signs=(
            Sign(
                phrases=("minimum required Cuda capability is {minimum:version}", "minimum required Cuda capability"),
                reads=("with Cuda compute capability {capability:version}",),
                says="The GPU[ (compute capability {capability})] is below this TensorFlow's minimum[ of {minimum}]",
                severity="warning",
            ),
            Sign(phrases=_NO_BINARIES, says=_too_old, severity="warning"),
            Sign(phrases=_BAD_KERNEL, needs=(("{computeCapability|compute capability} {2|3|5}.",),)),
        ),
        causes=(*_OP_SYMPTOMS, "gpu-arch-too-new"),
        settled_by=CHECK_GPU,
    ),
    Rule(
        id="gpu-arch-too-new",
        title="The GPU is newer than this TensorFlow's kernels",
        meaning="The wheel has no machine code for the card. The driver must compile its kernels at start-up, which "
        "is slow and can fail.",
        why="RTX 50 cards came after the CUDA of current wheels, as RTX 30 cards came after CUDA 10.",
        cure="Use NVIDIA's TensorFlow container, or build from source for the card. For TensorFlow 1 on an RTX 30, "
        "use NVIDIA's 1.15 build.",
        avoid="A failed GEMM launch here is not a lack of memory, so a smaller batch does not help.",
        signs=(
            Sign(phrases=(*_BAD_KERNEL, "CUDA_ERROR_INVALID_HANDLE"), needs=(_NO_BINARIES,), says=_too_new),
            Sign(phrases=_NO_BINARIES, says=_too_new, severity="warning"),
            Sign(
                phrases=(*_BLAS_FAILED, "CUDNN_STATUS_EXECUTION_FAILED"),
                needs=(
                    ("{RTX 30|RTX 40|RTX 50|RTX A|A100}", "{compute capability|computeCapability|major:} {8|9|12}"),
                    (
                        "{libcublas.so.10|libcudart.so.10|libcublas.so.9|cublas64_10|cudart64_10|tensorflow_core}",
                        "{tensorflow|tensorflow-gpu} 1.1",
                        "libcudnn.so.7",
                        "cudnn64_7",
                        "CUDA 10.",
                    ),
                ),
                says="The GPU is an RTX 30 or newer, which this TensorFlow's CUDA 10 or older cannot drive",
            ),
            Sign(phrases=_BAD_KERNEL, needs=((*clues.TENSORFLOW, "cuModuleLoadData"),), weak=True),
            Sign(phrases=("CUDA_ERROR_INVALID_HANDLE",), needs=(("RTX 50", "compute capability 12"),)),
            Sign(
                phrases=("Value {sm_86|sm_89|sm_90|sm_120} is not defined for option gpu-name",),
                severity="warning",
                weak=True,
                rivals=("gpu-ptxas",),
            ),
        ),
        causes=(*_OP_SYMPTOMS, "gpu-ptxas", "code-nan-loss"),
        follow_ons=("CUDA_ERROR_INVALID_HANDLE", *_BLAS_FAILED),
        settled_by=CHECK_GPU,
    ),
    Rule(
        id="gpu-libdevice-missing",
        title="XLA cannot find libdevice.10.bc",
        meaning="TensorFlow compiles some GPU operations as it runs, and needs this file from the CUDA toolkit.",
        why="conda's cudatoolkit and CUDA's runtime images leave it out, or keep it outside `nvvm/libdevice`.",
        cure="Install `nvidia-cuda-nvcc-cu12` (or conda's `cuda-nvcc`), and set "
        "`XLA_FLAGS=--xla_gpu_cuda_data_dir=DIR` to the folder that holds `nvvm/libdevice`.",
        avoid="The message names CUDA_DIR, but no such variable is read.",
        signs=(
            Sign(phrases=("libdevice not found at", "libdevice is required by this HLO module but was not found")),
            Sign(phrases=("Can't find libdevice directory",), needs=(("JIT compilation failed",),)),
            Sign(phrases=("Can't find libdevice directory",), severity="warning"),
        ),
        causes=("gpu-ptxas", "gpu-op-failed"),
        follow_ons=("JIT compilation failed",),
        settled_by=CHECK_GPU,
    ),
    Rule(
        id="gpu-ptxas",
        title="ptxas, CUDA's assembler, is missing or unusable",
        meaning="TensorFlow compiles some GPU kernels with it. Where the driver takes over, this is only slow.",
        why="It belongs to CUDA's compiler package, which runtime images and conda's cudatoolkit leave out.",
        cure="Install `nvidia-cuda-nvcc-cu12` (or conda's `cuda-nvcc`), or use a `devel` image.",
        avoid="A whole second toolkit on the library path can displace libraries that work.",
        signs=(
            Sign(
                phrases=(
                    "No PTX compilation provider is available",
                    "Failed to launch ptxas...{Aborted|Traceback|If the error message indicates}",
                    "ptxas returned an error during compilation of ptx to sass",
                ),
            ),
            Sign(
                phrases=(
                    "{Couldn't|Could not} {invoke|get|find a suitable version of} ptxas",
                    "Failed to launch ptxas",
                    "bin/ptxas{.exe|} not found",
                    "Can't find ptxas binary",
                    "ptxas exited with non-zero error code",
                    "Failed to compile generated PTX with ptxas",
                    "Relying on driver to perform ptx compilation",
                    "ptxas...has a bug that we think can affect XLA",
                ),
                severity="warning",
            ),
        ),
        causes=("gpu-op-failed",),
        follow_ons=("JIT compilation failed", "OP_REQUIRES failed at xla_ops", *clues.ABORTED),
        settled_by=CHECK_GPU,
    ),
    Rule(
        id="gpu-cupti-unavailable",
        title="CUPTI, CUDA's profiling library, cannot be used",
        meaning="Only profiling and tracing need it, but old releases abort without it.",
        why="It lives in `extras/CUPTI/lib64`, apart from the other libraries, and its counters can need privileges.",
        cure="Add that folder of the matching toolkit to the library path, or turn profiling off (`profile_batch=0`).",
        avoid="The distribution's `libcupti-dev` is usually for another CUDA version.",
        signs=(
            Sign(
                phrases=(clues.CANNOT_OPEN + " {lib|}cupti", "could not find cupti...in libcupti DSO"),
                unless=clues.NO_DRIVER,
                severity="warning",
            ),
            Sign(
                phrases=("CUPTI_ERROR_{INSUFFICIENT_PRIVILEGES|NOT_INITIALIZED}", "CUPTI could not be loaded"),
                unless=clues.NO_DRIVER,
                severity="warning",
            ),
        ),
        follow_ons=clues.ABORTED,
    ),
    Rule(
        id="gpu-cuda-wheels-not-found",
        title="NVIDIA's wheels are installed, but TensorFlow does not look in them",
        meaning="`tensorflow[and-cuda]` put the libraries in `site-packages/nvidia`, and the loader misses them.",
        why="The search path built into TensorFlow 2.16.1 omits most of those folders, and 2.21.0's omits cuSOLVER's.",
        cure="Move to a neighbouring release, or add each `site-packages/nvidia/*/lib` to LD_LIBRARY_PATH. "
        "`tfdoctor fix` does it for this environment alone.",
        avoid="A system-wide CUDA on top adds a second set of versions to go wrong.",
        signs=(Sign(phrases=clues.LIBRARIES_SKIPPED, needs=(_WHEELS,), severity="warning"),),
        causes=("gpu-cuda-library-missing", "noise-no-gpu-machine"),
        settled_by=CHECK_GPU,
    ),
    Rule(
        id="gpu-cuda-library-missing",
        title="A CUDA library that TensorFlow needs cannot be found",
        meaning="TensorFlow opens each library by an exact versioned name, and uses no GPU unless all of them load.",
        why="The installed CUDA is another version, cuDNN (a separate download) is absent, or their folder is not on "
        "the search path.",
        cure="On Linux with TensorFlow 2.14 or later, install `tensorflow[and-cuda]`. Otherwise install the CUDA and "
        "cuDNN that this release was built for, and put them on PATH (Windows) or LD_LIBRARY_PATH.",
        avoid="The newest CUDA is rarely the right one. Do not rename one version's file as another's, nor take DLLs "
        "from download sites.",
        signs=(
            Sign(
                phrases=(
                    "ImportError: lib" + _CUDA + "...cannot open shared object",
                    "ImportError: Could not find " + _CUDA + "64",
                    "Could not {load library|locate} {lib|}{cudnn|cublas}",
                    "Library not loaded: @rpath/lib" + _CUDA,
                ),
            ),
            Sign(phrases=_UNLOADED, needs=(clues.CARD,), severity="warning"),
            Sign(phrases=_UNLOADED, needs=(clues.LIBRARIES_SKIPPED,), unless=clues.NO_DRIVER, severity="warning"),
            Sign(
                phrases=clues.LIBRARIES_SKIPPED,
                unless=clues.NO_DRIVER + clues.NO_DEVICE,
                says="TensorFlow found a GPU, but skipped it because a CUDA library did not load",
                detail="This release does not name the library; TF_CPP_MAX_VLOG_LEVEL=1 makes it do so.",
                severity="warning",
                rivals=("gpu-cuda-wheels-not-found",),
            ),
            Sign(
                phrases=(clues.CANNOT_OPEN + " {lib|}{cublas|cufft|curand|cusolver|cusparse|cudnn}",),
                unless=clues.NO_DRIVER + clues.NO_DEVICE,
                severity="warning",
            ),
        ),
        causes=(
            *_OP_SYMPTOMS,
            "noise-no-gpu-machine",
            "package-import-failure",
            "gpu-cudnn-mismatch",
            "gpu-cupti-unavailable",
            "dll-msvc-runtime",
        ),
        follow_ons=(*clues.LIBRARIES_SKIPPED, *clues.NATIVE_RUNTIME_FAILED, *clues.ABORTED),
        settled_by=CHECK_GPU,
    ),
    Rule(
        id="gpu-op-failed",
        title="The GPU is listed, but computing on it fails",
        meaning="A matrix product or a convolution failed on the card, or gave a wrong result.",
        why="cuBLAS and cuDNN start only at first use, so a bad library or a full card shows late.",
        cure="Read the first error in the evidence, and look in `nvidia-smi` for other processes on the card.",
        avoid="A GPU in `list_physical_devices` is no proof that it works.",
        settled_by=CHECK_GPU,
    ),
)
