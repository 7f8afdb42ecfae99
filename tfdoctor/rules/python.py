"""The interpreter, and what it finds on its path."""

from tfdoctor.rules import clues
from tfdoctor.rules.rule import CHECK, Guarded, Rule, Sign, Values

_NAME = "{tensorflow|tensorflow-cpu|tensorflow-gpu|tensorflow-intel|tensorflow-macos|tf-nightly}"
NO_WHEEL = (
    "{No matching distribution found for|a version that satisfies the requirement} " + _NAME + "$",
    _NAME + "...has no wheels with a matching Python",
    _NAME + "...have no wheels with a matching Python",
    "Unable to find installation candidates for " + _NAME + "$",
    "Distribution tensorflow...doesn't have a source distribution or wheel for the current platform",
    "Package tensorflow requires a different Python",
    "specifications were found to be incompatible with the existing python installation...tensorflow",
)
NO_TENSORFLOW = ("No module named tensorflow$",)
_PIN = ("satisfies the requirement " + _NAME + "=={pin:version}",)
_OFFERED = ("from versions: {oldest:version}",)
_32_BIT = (
    "{Python27|Python35|Python36|Python37|Python38|Python39|Python310|Python311|Python312|Python313|Python314}-32$",
    "{32 bit (Intel)|('32bit', 'WindowsPE')|('32bit', 'ELF')|32-bit Python|Program Files (x86)/Python}",
    "{cp36m|cp37m|cp38|cp39|cp310|cp311|cp312|cp313|cp314}-win32.whl",
    "{calcsize('P') * 8) 32$|platform: win-32|maxsize) 2147483647}",
)
_STANDARD = (
    "{name=tensorflow|keras|numpy|random|numbers|code|test|copy|token|tokenize|types|typing|string|logging|email|"
    "select|queue|signal|json|csv|enum|platform|inspect|struct|socket|calendar|math|parser|google|h5py|absl|"
    "collections|tempfile|statistics|secrets|html|http|datetime|operator|keyword|decimal|threading|ast}"
)
_IMPORT_ERRORS = ("cannot import name", "has no attribute", "is not a package")
_LIBRARY_FOLDERS = ("site-packages", "dist-packages", "/lib/", "/lib64/", "/libs/")


def _shadow(values: Values) -> str:
    path = values.get("file", "").replace("\\", "/")
    folder, _, name = path.rpartition("/")
    if name != values["name"] + ".py" or any(part in f"{folder}/".lower() for part in _LIBRARY_FOLDERS):
        return ""
    return f"Your own {values['file']} is imported in place of the real {values['name']} module"


def _shadow_in_traceback(values: Values) -> str:
    name = values["file"].replace("\\", "/").rpartition("/")[2].removesuffix(".py")
    return _shadow({**values, "name": name}) if name == values.get("imported") else ""


def _pin_out_of_reach(values: Values) -> str:
    pin, oldest = ([int(part) for part in values[name].split(".")] for name in ("pin", "oldest"))
    reason = f"; the releases that have one start at {values['oldest']}" if pin < oldest else ""
    return f"TensorFlow {values['pin']} has no wheel for this Python{reason}"


RULES = (
    Rule(
        id="python-32bit",
        title="This Python is 32-bit, and TensorFlow is 64-bit only",
        meaning="pip finds no TensorFlow at all, or a wheel that was forced in cannot load.",
        why="The Windows download of Python was 32-bit by default for years. Its folder name ends in `-32`.",
        cure="Install a 64-bit Python and make a new environment with it.",
        avoid="Installing a wheel by its URL gets past pip, and then fails at import.",
        signs=(
            Sign(phrases=("TensorFlow requires a 64-bit Python interpreter",)),
            Sign(
                phrases=(
                    *NO_WHEEL,
                    "No module named _pywrap_tensorflow",
                    "is not a valid Win32 application",
                    "is not a supported wheel on this platform",
                ),
                needs=(_32_BIT, clues.TENSORFLOW),
            ),
        ),
        causes=(
            "python-version-unsupported",
            "install-tensorflow-missing",
            "install-broken-files",
            "install-wheel-platform",
            "dll-wrong-bitness",
            "dll-msvc-runtime",
        ),
        follow_ons=clues.NATIVE_RUNTIME_FAILED,
        settled_by=CHECK,
    ),
    Rule(
        id="python-version-unsupported",
        title="No wheel of the wanted TensorFlow fits this Python",
        meaning="Each TensorFlow release has wheels for about four Python versions, and this Python is not among them.",
        why="A new Python is months ahead of TensorFlow's wheels, and an old pin has none for a current Python.",
        cure="Make an environment on a Python that the wanted TensorFlow supports, or drop the pin. "
        "`tfdoctor fix --new-env PATH` builds one.",
        avoid="Older TensorFlow releases support older Pythons, so going back makes it worse. pip's upgrade notice "
        "beside the error is unrelated.",
        signs=(
            Sign(
                phrases=NO_WHEEL,
                needs=(_PIN, _OFFERED),
                says=_pin_out_of_reach,
            ),
            Sign(
                phrases=NO_WHEEL,
                unless=(
                    "{NewConnectionError|ProxyError|CERTIFICATE_VERIFY_FAILED|ConnectTimeoutError|Could not fetch}",
                ),
                reads=(*_PIN, *clues.PYTHON_VERSION),
                says="No wheel of TensorFlow[ {pin}] fits this Python[ ({python})]",
                rivals=("python-32bit",),
            ),
        ),
        causes=("install-tensorflow-missing",),
        settled_by=CHECK,
    ),
    Rule(
        id="python-shadowed-module",
        title="A file of yours hides a module that TensorFlow needs",
        meaning="Python imported your file in place of the real module of that name.",
        why="The script's folder comes first on the import path. `tensorflow.py` does it, and so do `random.py`, "
        "`numbers.py`, `code.py` and the like.",
        cure="Rename the file, and delete its copy in `__pycache__`.",
        avoid="No reinstall and no other TensorFlow version can help: the installed one is never reached.",
        signs=(
            Sign(
                phrases=(
                    "from {partially initialized module|} " + _STANDARD + " ({file:path}",
                    "from partially initialized module " + _STANDARD + " (most likely due to a circular import) "
                    "({file:path}",
                    "module " + _STANDARD + " from {file:path}",
                ),
                needs=(_IMPORT_ERRORS, clues.TENSORFLOW),
                says=_shadow,
            ),
            Sign(
                phrases=("consider renaming {file:path} {since|if} it has the same name",),
                needs=(clues.TENSORFLOW,),
                says="Your own {file} is imported in place of the module of that name",
            ),
            Sign(
                phrases=(
                    Guarded(
                        "import " + _STANDARD.replace("name=", "imported=") + "...File {file:path} line",
                        r"[^\n]{8,60}\s+(?:[\^~]+\s+)?File",
                    ),
                    Guarded(
                        "from " + _STANDARD.replace("name=", "imported=") + " import...File {file:path} line",
                        r"[^\n]{8,120}\s+(?:[\^~]+\s+)?File",
                    ),
                    # Log viewers that show the newest line first.
                    "File {file:path} line...in module import " + _STANDARD.replace("name=", "imported=") + "$",
                ),
                needs=(clues.IN_TENSORFLOW,),
                says=_shadow_in_traceback,
            ),
            Sign(
                phrases=("File {file:path} line",),
                needs=(
                    ("{module|from} {partially initialized module|} {name=tensorflow|keras}$", "is not a package"),
                    _IMPORT_ERRORS,
                ),
                says=lambda values: _shadow({"name": "tensorflow", **values}),
            ),
            Sign(
                phrases=("partially initialized module {name=tensorflow}$", "{name=tensorflow|keras} is not a package"),
                says="A file of yours named {name}.py is imported in place of the real package",
            ),
            Sign(
                phrases=("module {name=numbers|code|random|token|tokenize|copy|queue|select|string} has no attribute",),
                needs=(clues.IN_TENSORFLOW,),
                says="A file of yours named {name}.py hides the standard module, which TensorFlow imports",
            ),
            Sign(
                phrases=("Do not import tensorflow from its source directory",),
                says="Python was started inside TensorFlow's source tree, whose folder hides the installed package",
                weak=True,
            ),
        ),
        causes=("install-broken-files", "code-tf1-api", "code-keras-import-moved", "package-import-failure"),
        settled_by=CHECK,
    ),
    Rule(
        id="python-wrong-interpreter",
        title="TensorFlow is installed, but for another Python",
        meaning="The notebook, editor or script runs one interpreter, and pip installed into another.",
        why="A Jupyter kernel or an editor keeps its own choice of Python, and a bare `pip` belongs to whichever "
        "Python is first on PATH.",
        cure="Print `sys.executable` in both places. Select the environment that has TensorFlow, or install with "
        "`python -m pip` (in a notebook, `%pip`).",
        avoid="Running the same bare `pip install` again fills the same wrong environment.",
        signs=(
            Sign(
                phrases=NO_TENSORFLOW,
                needs=(
                    (
                        "Requirement already satisfied: tensorflow$",
                        "Successfully installed tensorflow-{1|2}.",
                        Guarded("{tensorflow|tensorflow-cpu}-{1|2}.", r"(?<=\d\s)[a-z-]{10,14}-[\d.]{5,8}(?:\s|$)"),
                        "Name: tensorflow Version",
                        "Version: {1|2}....Name: tensorflow$",
                        Guarded("tensorflow {1|2}.", r"tensorflow {2,}\d"),
                        "{print(tf.__version__)|print(tensorflow.__version__)} {1|2}.",
                    ),
                ),
            ),
        ),
        causes=("install-tensorflow-missing",),
        settled_by=CHECK,
    ),
    Rule(
        id="python-distutils-removed",
        title="distutils is gone from Python 3.12, and this TensorFlow still imports it",
        meaning="TensorFlow or an add-on imports `distutils`, which the standard library no longer has.",
        why="setuptools supplies a stand-in, but new virtual environments no longer come with setuptools.",
        cure="Install setuptools in the environment, or move to a newer TensorFlow.",
        avoid="Commenting out the import inside site-packages is lost at the next install.",
        signs=(Sign(phrases=("No module named distutils$",), needs=(clues.TENSORFLOW,)),),
        settled_by=CHECK,
    ),
    Rule(
        id="python-foreign-path",
        title="Packages from another environment are imported first",
        meaning="PYTHONPATH or the user site supplies packages that were installed for another Python.",
        why="Both come before the environment's own packages. Shell profiles, cluster modules and ROS set PYTHONPATH; "
        "`pip install --user` fills the user site.",
        cure="Unset PYTHONPATH or remove the foreign entry. `PYTHONNOUSERSITE=1` shuts out the user site.",
        avoid="Reinstalling inside the environment changes files that are not the ones being imported.",
        signs=(
            Sign(
                phrases=("No module named {numpy.core|numpy._core}._multiarray_umath",),
                needs=(("Importing the numpy C-extensions failed",), clues.TENSORFLOW),
                says="The NumPy that is imported was built for another Python, as when PYTHONPATH names another "
                "environment",
                rivals=("install-broken-files",),
            ),
        ),
        causes=("package-import-failure", "package-numpy-abi"),
        settled_by=CHECK,
    ),
    Rule(
        id="python-environment-variable",
        title="An environment variable breaks TensorFlow",
        meaning="TensorFlow fails with the variable set, and works without it.",
        why="LD_PRELOAD, LD_LIBRARY_PATH, XLA_FLAGS and TF_* settings outlive the version they were copied for.",
        cure="Unset the variable, and remove it from the shell profile or job script that sets it.",
        avoid="A new environment inherits the same variable.",
        signs=(
            Sign(
                phrases=("Unknown {flag|flags} in {variable=XLA_FLAGS|TF_XLA_FLAGS}",),
                says="{variable} holds a flag that this TensorFlow does not know",
            ),
        ),
        follow_ons=clues.ABORTED,
        settled_by=CHECK,
    ),
)
