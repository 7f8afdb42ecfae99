"""Windows libraries that do not load. Windows translates the reason, but never Python's own words before it."""

from tfdoctor.rules import clues
from tfdoctor.rules.rule import CHECK, CHECK_GPU, Guarded, Rule, Sign

_OURS = ("_pywrap_", "pywrap_tensorflow", "Failed to load the native TensorFlow runtime", "self_check")
_SYMPTOMS = ("dll-msvc-runtime", "dll-missing", "package-import-failure", "install-broken-files")

RULES = (
    Rule(
        id="dll-zlibwapi",
        title="cuDNN needs zlibwapi.dll, which is not on PATH",
        meaning="The GPU is listed, and then the first convolution ends the process.",
        why="cuDNN 8.3 and several later 8.x releases load zlib on first use, and do not ship it.",
        cure="Put the 64-bit zlibwapi.dll, from the link in NVIDIA's cuDNN guide, in CUDA's `bin` folder.",
        avoid="Copying cuDNN's files about does not help. TensorFlow after 2.10 loses the GPU on Windows altogether.",
        signs=(
            Sign(phrases=("Could not {locate|load library} zlibwapi.dll",), unless=("zlibwapi.dll. Error code 193",)),
            Sign(
                phrases=("Could not load library cudnn_cnn_{infer|train}64_8.dll. Error code 126",),
                rivals=("gpu-cuda-library-missing",),
            ),
        ),
        causes=("gpu-cuda-library-missing", "install-native-crash"),
        follow_ons=clues.ABORTED,
        settled_by=CHECK_GPU,
    ),
    Rule(
        id="dll-wrong-bitness",
        title="A 32-bit DLL was found where a 64-bit one is needed",
        meaning='Windows error 193, "not a valid Win32 application", means that a library is for another architecture.',
        why="A 32-bit copy comes first on PATH, or packages from a 32-bit Python are on the import path.",
        cure="Replace that DLL or package with its 64-bit build, from its maker.",
        avoid="Sites that offer single DLLs are a common source of both this fault and malware.",
        signs=(
            Sign(
                phrases=("not a valid Win32 application", "DLL load failed...%1...Win32", "[WinError 193]"),
                needs=(clues.TENSORFLOW,),
            ),
            Sign(phrases=("DLL load failed with error code 193$",), needs=(clues.TENSORFLOW,)),
            Sign(phrases=(".dll. Error code 193",), reads=("Could not load library {library:library}",)),
        ),
        causes=(*_SYMPTOMS, "dll-zlibwapi", "gpu-cuda-library-missing"),
        follow_ons=(*clues.NATIVE_RUNTIME_FAILED, *clues.ABORTED),
        settled_by=CHECK,
    ),
    Rule(
        id="dll-procedure-not-found",
        title="A DLL was found, but lacks a function that is asked of it",
        meaning="The library that loaded is older than the module that needs it. The last frame of the traceback "
        "names the module.",
        why="The classic case is protobuf 3.6.1 on Python 3.6.0, whose own DLL lacks a later function.",
        cure="Update Python to its latest patch release, or change the version of the package in the last frame "
        "(protobuf 3.6.0 in the classic case).",
        avoid="CUDA and cuDNN are not involved when the traceback ends in protobuf.",
        signs=(
            Sign(
                phrases=(
                    "DLL load failed...{procedure could not be found|Procedure not found|Prozedur wurde nicht}",
                    "DLL load failed...{procédure spécifiée|proceso especificado|procedimento especificado}",
                    "DLL load failed...{procedura specificata|określonej procedury|opgegeven procedure|yordam}",
                    "DLL load failed with error code {-1073741511|3221225785}",
                    Guarded(clues.DLL_FAILED, r"(?s).{0,110}?(?:指定的程序|プロシージャ|프로시저|процедура)"),
                ),
                needs=((*clues.TENSORFLOW, "protobuf"),),
            ),
        ),
        causes=_SYMPTOMS,
        follow_ons=clues.NATIVE_RUNTIME_FAILED,
        settled_by=CHECK,
    ),
    Rule(
        id="dll-msvc-runtime",
        title="The Visual C++ runtime is missing or too old",
        meaning="TensorFlow's native library needs msvcp140.dll, msvcp140_1.dll and vcruntime140_1.dll.",
        why="They come with Microsoft's redistributable, and not with Windows. An old copy from Java or Anaconda can "
        "also be found first.",
        cure="Install the current x64 Visual C++ redistributable from Microsoft. If it is current, look for an older "
        "msvcp140.dll earlier on the search path.",
        avoid="Reinstalling TensorFlow does not bring the runtime. Never take DLLs from download sites.",
        signs=(
            Sign(
                phrases=("Could not find {the DLL(s)|} {library=msvcp140_1.dll|msvcp140.dll|vcruntime140_1.dll}",),
                says="{library}, part of the Visual C++ runtime, is not installed or not on PATH",
            ),
            Sign(
                phrases=clues.DLL_INITIALISATION,
                needs=(_OURS,),
                says="TensorFlow's DLL failed to initialise, which an old Visual C++ runtime causes",
                rivals=("cpu-no-avx",),
                weak=True,
            ),
            Sign(
                phrases=(clues.DLL_FAILED, "{-1073741515|3221225781|0xC0000135}"),
                needs=(_OURS,),
                says="A DLL that TensorFlow needs did not load, most often the Visual C++ runtime",
                weak=True,
            ),
            # Before Python 3.8 the message names no module, so a short paste may not say whose it is.
            Sign(
                phrases=clues.DLL_INITIALISATION,
                unless=("while importing", "site-packages"),
                rivals=("cpu-no-avx",),
                weak=True,
            ),
            Sign(
                phrases=(clues.DLL_FAILED,),
                needs=(clues.IN_TENSORFLOW,),
                unless=("while importing", "site-packages/{cv2|torch|h5py|numpy|scipy|PIL|pandas}"),
                weak=True,
            ),
        ),
        causes=("package-import-failure", "install-broken-files", "install-native-crash"),
        follow_ons=clues.NATIVE_RUNTIME_FAILED,
        settled_by=CHECK,
    ),
    Rule(
        id="dll-missing",
        title="A DLL that a package needs is missing",
        meaning="A compiled module depends on a library that is neither the Visual C++ runtime nor part of CUDA.",
        why="The install is incomplete, an antivirus removed the file, or a conda environment was not activated.",
        cure="Activate the environment, or reinstall the package that owns the module.",
        avoid="Never take DLLs from download sites.",
        signs=(
            Sign(
                phrases=("DLL load failed while importing {module:word}",),
                needs=(("site-packages/{tensorflow|keras}/",),),
                unless=_OURS,
                says="A DLL that the module {module} needs is missing",
                weak=True,
            ),
        ),
        settled_by=CHECK,
    ),
)
