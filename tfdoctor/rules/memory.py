"""Running out of memory, on the host or on the card."""

import math
import re

from tfdoctor.rules import clues
from tfdoctor.rules.install_damage import SEGFAULT
from tfdoctor.rules.rule import CHECK, CHECK_GPU, Guarded, Rule, Sign, Values
from tfdoctor.sizes import MIB, format_size

_ITEM_BYTES = {"float": 4, "double": 8, "half": 2, "bool": 1}
_TENSOR = "OOM when allocating tensor with shape[{shape:shape}] and type {type:word} on"
_LARGE = "Allocation of {bytes:number} exceeds 10% of {free|} system memory"
_SHUFFLE = "Filling up shuffle buffer (this may take a while): {filled:number} of {buffer:number}"
_ON_HOST = ("device:CPU:0 by allocator",)
_GPU_OOM = (
    _TENSOR,
    "OOM when allocating tensor",
    "Dst tensor is not initialized",
    "Out of memory while trying to allocate {bytes:number} bytes",
    "{ResourceExhaustedError|RESOURCE_EXHAUSTED}...{failed to allocate memory|Out of memory}",
    "ran out of memory trying to allocate...{requested by op|Current allocation summary follows}",
)
_MEMORY_ERROR = (Guarded("MemoryError$", r"(?<![A-Za-z])"),)


def _tensor(values: Values) -> str:
    if "shape" not in values:
        return f"an allocation of {_bytes(values)}" if "bytes" in values else "an allocation"
    bits = re.search(r"\d{1,3}", values["type"])
    item = int(bits[0]) // 8 if bits else _ITEM_BYTES.get(values["type"], 4)
    size = item * math.prod(map(int, values["shape"].split(",")))
    return f"a {values['type']} tensor of shape [{values['shape']}] ({format_size(size)})"


def _bytes(values: Values) -> str:
    return format_size(int(values["bytes"].partition(".")[0]))


def _batch_advice(values: Values) -> str:
    if "shape" not in values:
        return ""
    first, *rest = map(int, values["shape"].split(","))
    if first == 1:
        return "The batch size is already 1, so the input or the model has to shrink."
    if first > 4096 or not rest:
        return "That looks like a layer's weights or a whole data set, which no batch size changes."
    return f"If {first} is the batch size, try {first // 2}. This tensor is only the one that no longer fitted."


def _before_death(values: Values) -> str:
    notes = [f"One tensor alone took {_bytes(values)}."] if "bytes" in values else []
    if "buffer" in values:
        notes.append(f"A shuffle buffer of {values['buffer']} elements was being filled.")
    return " ".join([*notes, "This is the machine's RAM, not the GPU's."])


def _starved(values: Values) -> str:
    size = float(values["limit"].partition(".")[0]) if "limit" in values else float(values["mb"].split(".")[0]) * MIB
    if size >= 512 * MIB:
        return ""
    return f"TensorFlow got only {format_size(size)} of the GPU: another process holds the rest"


RULES = (
    Rule(
        id="memory-gpu-held-by-other",
        title="Another process holds the GPU's memory",
        meaning="The card was almost full before this program asked for anything.",
        why="TensorFlow takes nearly the whole card by default, so one forgotten notebook is enough.",
        cure="Find the process with `nvidia-smi`. Stop it if it is yours; otherwise wait, or choose another card with "
        "CUDA_VISIBLE_DEVICES.",
        avoid="A smaller model does not fit in no memory. Do not kill other people's jobs.",
        signs=(
            Sign(
                phrases=(
                    "{cuDevicePrimaryCtxRetain|cuCtxCreate}: CUDA_ERROR_OUT_OF_MEMORY",
                    "{CUDA runtime implicit initialization|cudaSetDevice()} on GPU...failed. Status: out of memory",
                    "failed initializing StreamExecutor for CUDA device...OUT_OF_MEMORY",
                ),
            ),
            Sign(
                phrases=_GPU_OOM,
                needs=((Guarded("Limit: {limit:number}", r"L[^:]{4,6}:\s+\d{5}"),),),
                unless=_ON_HOST,
                says=_starved,
            ),
            Sign(
                phrases=(*_GPU_OOM, "CUDA_ERROR_OUT_OF_MEMORY", "STATUS_{ALLOC_FAILED|NOT_INITIALIZED|INTERNAL_ERROR}"),
                needs=(("device:GPU:0 with {mb:number} MB memory",),),
                unless=("Metal device", "name: METAL"),
                says=_starved,
            ),
            Sign(phrases=("CUDA-capable devices are busy or unavailable",), weak=True),
            Sign(phrases=("from device: CUDA_ERROR_OUT_OF_MEMORY",), severity="warning", weak=True),
        ),
        causes=("memory-gpu-exhausted", "memory-gpu-preallocation", "gpu-cudnn-mismatch"),
        follow_ons=clues.ABORTED,
        settled_by=CHECK_GPU,
    ),
    Rule(
        id="memory-gpu-exhausted",
        title="The model and its batch do not fit in the GPU's memory",
        meaning="Weights, optimizer state and one batch's activations together exceed the card.",
        why='Activations grow with batch size and image area. "Dst tensor is not initialized" is the same fault, met '
        "while copying data to the card.",
        cure="Use a smaller batch, smaller inputs, mixed precision or a smaller model, and feed large arrays through "
        "`tf.data`. `tfdoctor model` estimates what fits.",
        avoid="A lower `per_process_gpu_memory_fraction` leaves less memory, not more.",
        signs=(
            Sign(
                phrases=_GPU_OOM,
                unless=_ON_HOST,
                says=lambda values: f"The GPU ran out of memory at {_tensor(values)}",
                detail=_batch_advice,
            ),
        ),
        causes=("memory-gpu-held-by-other", "memory-gpu-preallocation", "gpu-cudnn-mismatch", "memory-host-killed"),
    ),
    Rule(
        id="memory-gpu-preallocation",
        title="TensorFlow reserved the whole GPU and left cuDNN or cuBLAS no room to start",
        meaning="The libraries need memory of their own, outside the pool that TensorFlow takes at start-up.",
        why="On cards of 6 to 8 GB, above all with a desktop running, the part left over is too small.",
        cure="Set `TF_FORCE_GPU_ALLOW_GROWTH=true` (exactly `true`; `1` is ignored).",
        avoid="Rebuilding TensorFlow is not needed, and changing CUDA_VISIBLE_DEVICES only hides the card.",
        signs=(
            Sign(
                phrases=(
                    "{Could not|failed to} create {cudnn|cublas} handle: {CUDNN|CUBLAS}_STATUS_"
                    "{INTERNAL_ERROR|ALLOC_FAILED|NOT_INITIALIZED}",
                ),
            ),
            Sign(phrases=("Failed to get convolution algorithm",), weak=True, rivals=("gpu-cudnn-mismatch",)),
            Sign(phrases=("Blas {GEMM|SGEMM|xGEMM} launch failed",), weak=True, rivals=("gpu-arch-too-new",)),
        ),
        causes=("gpu-cudnn-mismatch", "memory-gpu-held-by-other"),
        follow_ons=(*clues.CONVOLUTION_FAILED, "Blas {GEMM|SGEMM|xGEMM} launch failed"),
        settled_by=CHECK_GPU,
    ),
    Rule(
        id="memory-ulimit",
        title="A ulimit leaves TensorFlow too little address space",
        meaning="`ulimit -v` caps the memory that a process may map, used or not, and TensorFlow maps gigabytes.",
        why="Login nodes and some schedulers set it. Allocations then fail while RAM is free.",
        cure="Raise the limit with `ulimit -v unlimited`, or run as a job with more memory.",
        avoid="Reinstalling does not help, although the error can come from an import.",
        signs=(
            Sign(phrases=("failed to map segment from shared object",), needs=(clues.TENSORFLOW,)),
            Sign(
                phrases=_MEMORY_ERROR,
                needs=(clues.IN_TENSORFLOW, ("in get_data MemoryError", "MemoryError File frozen importlib")),
                says="Memory ran out during the import itself, which points to a limit such as ulimit -v",
            ),
        ),
        causes=("memory-host-killed", "package-import-failure", "install-native-crash"),
        follow_ons=clues.NATIVE_RUNTIME_FAILED,
        settled_by=CHECK,
    ),
    Rule(
        id="memory-host-killed",
        title="The process ran out of RAM",
        meaning="The system killed it, or refused it memory. This is the machine's or the container's RAM, not the "
        "GPU's.",
        why="Shuffle buffers, caches and prefetch queues hold decoded examples, which are far larger than their files.",
        cure="Shrink the shuffle buffer, the batch or the images; shuffle before decoding; stream the data instead of "
        "loading it whole; or raise the memory limit.",
        avoid="Compressing the files changes nothing, and neither do GPU memory options.",
        signs=(
            Sign(
                phrases=(_TENSOR, "OOM when allocating tensor"),
                needs=(_ON_HOST,),
                says=lambda values: f"RAM ran out at {_tensor(values)}",
                detail=_batch_advice,
            ),
            Sign(
                phrases=(
                    "Out of memory: {Killed|Kill} process",
                    "{Reason|reason|STATUS|Terminated|Error|0/1} OOMKilled",
                    "OOMKilled: true",
                    "oom-kill event",
                    "Memory cgroup out of memory",
                    "Exceeded job memory limit",
                    "session crashed after using all available RAM",
                    "std::bad_alloc",
                    "MemoryError: Unable to allocate",
                ),
                reads=(_LARGE, _SHUFFLE),
                detail=_before_death,
            ),
            Sign(
                phrases=clues.KILLED,
                reads=(_LARGE, _SHUFFLE),
                unless=("DUE TO TIME LIMIT",),
                says="The process was killed (SIGKILL), which is how the system ends one that has used up the RAM",
                detail=_before_death,
                weak=True,
            ),
            Sign(
                phrases=(*SEGFAULT, "{kernel appears to have died|Kernel died|Kernel crashed|restarting kernel}"),
                needs=((_LARGE, _SHUFFLE),),
                detail=_before_death,
            ),
            Sign(phrases=_MEMORY_ERROR, needs=(clues.TENSORFLOW + clues.WATCHED,), weak=True),
        ),
        causes=("memory-large-allocation", "install-native-crash"),
        follow_ons=clues.ABORTED,
    ),
    Rule(
        id="memory-large-allocation",
        title="One tensor took more than a tenth of the free RAM",
        meaning="TensorFlow only reports the size, and the allocation went ahead. It is harmless if the run goes on.",
        why="TensorFlow compares each CPU allocation with the RAM that was free at its first one, and warns at most "
        "five times. Usually a whole data set was turned into one tensor.",
        cure="Nothing, if the run goes on. If it dies, feed the data in batches.",
        avoid="There is no 10% limit to raise. Hiding the line with TF_CPP_MIN_LOG_LEVEL saves no memory.",
        signs=(
            Sign(
                phrases=(_LARGE,),
                says=lambda values: f"{_bytes(values)} went into one tensor in RAM: a warning, and no limit",
                severity="info",
            ),
        ),
    ),
    Rule(
        id="memory-low",
        title="Little memory is free",
        meaning="TensorFlow itself takes several hundred megabytes, and what remains bounds the data and the model.",
        why="Other programs hold the RAM, or a container or a scheduler allows less than the machine has.",
        cure="Close other programs or raise the limit, and stream the data in batches.",
        avoid="Inside a container, `free` shows the host's memory and not the limit.",
        settled_by=CHECK,
    ),
    Rule(
        id="memory-requirement-unmet",
        title="Less memory is available than was required",
        meaning="`--require-memory` asks for more than the tightest limit leaves free.",
        why="The limit may be the RAM, a container's, a scheduler's or a ulimit; the finding names which.",
        cure="Raise that limit, free some memory, or lower the requirement.",
        avoid="Swap does not count: training from swap is too slow to be of use.",
        settled_by=CHECK,
    ),
    Rule(
        id="memory-threads-over-quota",
        title="TensorFlow will start more threads than the CPU quota can run",
        meaning="It sizes its thread pools by the processors it can see, while the container may use only a few.",
        why="A CPU quota throttles time and hides no cores. The extra threads cost memory and wait on each other.",
        cure="Set TF_NUM_INTRAOP_THREADS and OMP_NUM_THREADS to the quota, and TF_NUM_INTEROP_THREADS to 1 or 2.",
        avoid="More data-loading workers make the throttling worse.",
        settled_by=CHECK,
    ),
)
