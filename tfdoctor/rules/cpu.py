"""Processors that cannot run the installed wheel."""

from tfdoctor.rules import clues
from tfdoctor.rules.rule import CHECK, Guarded, Rule, Sign

_CRASH = (*clues.AVX_GUARD, *clues.ILLEGAL_INSTRUCTION)
_FOLLOW_ONS = (*clues.NATIVE_RUNTIME_FAILED, *clues.ABORTED)
_SYMPTOMS = ("cpu-no-avx", "dll-msvc-runtime", "install-native-crash")
_RELEASE_240 = (
    "{tensorflow|tensorflow-cpu|tensorflow-gpu|tensorflow:|Name: tensorflow Version:|TensorFlow version|TF} 2.4.0$",
)
_FLAGS_WITHOUT_AVX = (Guarded("flags: fpu", r"(?s)(?!.{0,1200}avx).{0,600}sse2"),)

RULES = (
    Rule(
        id="cpu-x86-emulation",
        title="An x86-64 Python is running under emulation on an ARM machine",
        meaning="The Python or the container image is built for Intel, so it got the Intel TensorFlow, whose AVX "
        "instructions the emulator does not offer.",
        why="An Intel Anaconda was installed or migrated onto Apple Silicon, or an amd64 image was pulled. `uname -m` "
        "can say arm64 while Python itself is x86-64.",
        cure="Install an arm64 Python (or use an arm64 image), make a new environment with it, and install TensorFlow "
        "there.",
        avoid="`--platform linux/amd64` asks for the very emulation that fails. Unticking Rosetta for the terminal "
        "leaves the Intel Python in place.",
        signs=(
            Sign(
                phrases=_CRASH,
                needs=(clues.APPLE,),
                says="An x86-64 Python or image runs under emulation on Apple Silicon, and TensorFlow's AVX code fails",
            ),
            Sign(
                phrases=clues.AVX_GUARD,
                needs=(("qemu: uncaught target signal",),),
                unless=("qemu-x86_64 -cpu", "Processor: x86_64"),
                rivals=("cpu-no-avx",),
            ),
            Sign(
                phrases=("illegal hardware instruction", "Illegal instruction: 4$"),
                unless=("{Core 2 Duo|Celeron|Pentium|Intel(R) Xeon|Linux x86_64|instruction (core dumped)}",),
                says="Illegal instruction on a Mac: most likely an x86-64 Python under Rosetta on Apple Silicon",
                rivals=("cpu-no-avx",),
            ),
            Sign(phrases=_CRASH, needs=(clues.MAC, ("arm64",))),
            Sign(phrases=clues.AVX_GUARD, needs=(clues.MAC,), rivals=("cpu-no-avx",)),
        ),
        causes=(*_SYMPTOMS, "cpu-arm-wheel", "cpu-vm-hides-avx", "cpu-avx2-build"),
        follow_ons=_FOLLOW_ONS,
        settled_by=CHECK,
    ),
    Rule(
        id="cpu-arm-wheel",
        title="A wheel uses instructions that this ARM board lacks",
        meaning="The process died on an illegal instruction on ARM. AVX plays no part: ARM has none.",
        why="On a Jetson, the OpenBLAS inside NumPy 1.19.5 misidentifies the core. On other boards the wheel was "
        "built for a newer ARM revision.",
        cure="On a Jetson, set `OPENBLAS_CORETYPE=ARMV8` or move off NumPy 1.19.5. Otherwise install a wheel built "
        "for the board.",
        avoid="Advice about AVX, and builds without it, are for x86 processors.",
        signs=(Sign(phrases=clues.ILLEGAL_INSTRUCTION, needs=(clues.ARM,)),),
        causes=(*_SYMPTOMS, "cpu-avx2-build"),
        settled_by=CHECK,
    ),
    Rule(
        id="cpu-vm-hides-avx",
        title="The virtual machine hides AVX from TensorFlow",
        meaning="The guest is given a generic processor model without AVX, though the host probably has it.",
        why="Hypervisors default to an old common model, such as `kvm64`, so that guests can move between hosts.",
        cure="Set the virtual machine's CPU type to `host`, then power it off and on.",
        avoid="Building TensorFlow from source takes hours, and this is one setting.",
        signs=(
            Sign(
                phrases=(*_CRASH, *clues.DLL_INITIALISATION),
                needs=(clues.MASKED_CPU,),
                says="The virtual machine[ ({cpu})] hides AVX, which TensorFlow needs",
            ),
            Sign(phrases=_CRASH, needs=(_FLAGS_WITHOUT_AVX, ("hypervisor",))),
        ),
        causes=(*_SYMPTOMS, "cpu-avx2-build"),
        follow_ons=_FOLLOW_ONS,
        settled_by=CHECK,
    ),
    Rule(
        id="cpu-avx2-build",
        title="This build of TensorFlow needs more than AVX",
        meaning="The build uses AVX2, FMA or AVX-512, and the processor stops short of them.",
        why="The 2.4.0 wheels were compiled for AVX2 by mistake. Some third-party builds and images do so on purpose.",
        cure="Install any official release other than 2.4.0; 2.4.1 is the nearest.",
        avoid="The stock answer that the processor lacks AVX is wrong here, and no new machine is needed.",
        signs=(
            Sign(
                phrases=("compiled to use {feature=AVX2|FMA|AVX512F|AVX512_VNNI} instructions, but these aren't",),
                says="This build of TensorFlow needs {feature}, which the processor lacks",
            ),
            Sign(
                phrases=clues.ILLEGAL_INSTRUCTION,
                needs=(_RELEASE_240,),
                unless=(*_FLAGS_WITHOUT_AVX, "{Celeron|Pentium|Core 2 Duo}"),
                says="TensorFlow 2.4.0 needs AVX2 by mistake, and died on an illegal instruction",
            ),
            Sign(
                phrases=clues.ILLEGAL_INSTRUCTION,
                needs=((Guarded("flags: fpu", r"(?s)(?!.{0,1200}avx2).{0,1200}\bavx\b"),),),
            ),
        ),
        causes=_SYMPTOMS,
        follow_ons=_FOLLOW_ONS,
        settled_by=CHECK,
    ),
    Rule(
        id="cpu-no-avx",
        title="The processor lacks AVX, which TensorFlow needs",
        meaning="The process dies while importing TensorFlow, often with no traceback: SIGILL or exit status 132, "
        "and on Windows 0xC000001D.",
        why="Official x86-64 wheels use AVX from 1.6 on. Processors from before 2011 lack it, and so do many recent "
        "Celerons, Pentiums and Atoms.",
        cure="Use conda-forge's baseline build, which needs no AVX; or build from source; or use another machine.",
        avoid="TensorFlow 1.5 has no wheel for Python 3.7 or later. A fresh environment or another CUDA changes "
        "nothing, and wheels from strangers run unvetted code.",
        signs=(
            Sign(phrases=clues.AVX_GUARD, says="The processor lacks {feature}, which this TensorFlow needs"),
            Sign(
                phrases=clues.ILLEGAL_INSTRUCTION,
                unless=("CUDA_ERROR_ILLEGAL_INSTRUCTION", "an illegal instruction was encountered"),
                says="Illegal instruction (SIGILL, 0xC000001D): the processor lacks AVX, which TensorFlow needs",
            ),
            Sign(
                phrases=clues.DLL_INITIALISATION,
                needs=(clues.TENSORFLOW, ("{cpu=Celeron|Pentium|Core 2 Duo|Core(TM)2|Atom(TM)|Phenom|Athlon II}",)),
                says="TensorFlow's DLL failed to start on a processor ({cpu}) of a line that mostly lacks AVX",
                rivals=("dll-msvc-runtime",),
            ),
        ),
        causes=("dll-msvc-runtime", "install-native-crash"),
        follow_ons=_FOLLOW_ONS,
        settled_by=CHECK,
    ),
)
