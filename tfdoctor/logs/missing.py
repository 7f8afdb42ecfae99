"""What a message says is missing, and whose it is."""

import re

from tfdoctor.logs.failure import OWN, Lack, Missing
from tfdoctor.logs.paths import package_of_file, package_of_module

_FILE = r"""[^\s'"]{1,300}?\.(?:so|dylib|dll|pyd)(?:\.\d{1,3}){0,3}"""
# A space stands for any spacing or none, and a quote for any quote or none, so wrapping and pasting do no harm.
_FORMS: tuple[tuple[Lack, str], ...] = (
    ("module", r"No module named '(?P<name>[\w.]*\w)"),
    # As people retell it.
    ("module", r"[Nn]o [Mm]odule (?:[Nn]amed?|found(?! (?:for|in|named|error)\b))\b:? '(?P<name>[\w.]*\w)"),
    ("name", r"cannot import name '(?P<name>\w+)' from (?:partially initialized module )?'(?P<module>[\w.]*\w)"),
    ("name", r"cannot import name '(?P<name>\w+)"),
    ("attribute", r"[mM]odule '(?P<module>[\w.]*\w)' (?:from \S{1,300} )?has no attribute '(?P<name>\w+)"),
    ("attribute", r"\b(?P<module>(?i:tensorflow|keras))' has no attribute '(?:tf\.)?(?P<name>\w+)"),
    ("attribute", r"[Nn]o attribute '(?P<name>\w+)' in (?:module )?'(?P<module>tensorflow|keras)\b"),
    ("attribute", r"\b(?P<module>(?:tensorflow|keras)\.[\w.]*\w)' has no attribute '(?P<name>\w+)"),
    ("attribute", r"\b(?P<owner>module)' has no attribute '(?P<name>\w+)"),
    ("attribute", r"type object '(?P<owner>\w+)' has no attribute '(?P<name>\w+)"),
    ("attribute", r"(?<![\w.])(?P<owner>[\w.]{1,120})' object has no attribute '(?P<name>\w+)"),
    ("attribute", r"(?P<module>np)\.(?P<name>\w+)' was removed in the NumPy"),
    ("argument", r"(?<![\w.])(?P<owner>[\w.<>]{1,120})\(\) got an unexpected keyword argument '(?P<name>\w+)"),
    ("symbol", rf"(?<![^\s(])(?P<file>{_FILE}): undefined symbol: (?P<name>\w+)"),
    ("symbol", rf"dlopen\((?P<file>{_FILE}), \w+\): [Ss]ymbol not found(?: in flat namespace|:) \(?'(?P<name>\w+)"),
    ("library", r"(?<![\w.+-])(?P<name>[\w.+-]{1,80}\.so[.\d]{0,12}): cannot open shared object"),
    ("library", r"Library not loaded: '(?:\S{0,300}/)?(?P<name>[\w.+-]+)"),
)


def _compiled(form: str) -> re.Pattern[str]:
    classes_kept = re.split(r"(\[[^\]]*\])", form)
    classes_kept[::2] = [part.replace(" ", r"\s?").replace("'", """['"‘’“”`]?""") for part in classes_kept[::2]]
    return re.compile("".join(classes_kept))


_PATTERNS = [(kind, _compiled(form)) for kind, form in _FORMS]
_FROM_FILE = re.compile(r"""['"’”]? \(([^()]{1,300}\.py)\)""")
_FROM_IMPORT = re.compile(r"\bfrom (\w[\w.]*) import\b")
_USUAL_ALIASES = {"tf": "tensorflow", "np": "numpy", "K": "keras.backend", "pd": "pandas"}
_NEVER_BELOW_ANOTHER = (
    "tensorflow.python.",
    "object_detection.",
    "nets.",
    "official.",
    "matplotlib.",
    "pycocotools.",
    "PIL.",
    "absl.",
)
_CUT_NAME = re.compile(r"""['"‘“`][\w.]*$""")


def missing_in(message: str, source: str = "") -> Missing | None:
    """`source` is the line that failed. Before Python 3.7, only it says where a name was imported from."""
    first, *rest = message[:1000].split("\n")[:4]
    readings = ["".join((first, *rest))] if _CUT_NAME.search(first) and first.count("'") % 2 else []
    for text in (*readings, first, " ".join((first, *rest)), "".join((first, *rest))):
        for kind, pattern in _PATTERNS:
            if found := pattern.search(text):
                return _missing(kind, found, source)
    return None


def implied_by(exception: str, source: str) -> Missing | None:
    """What a failed import lacks, from its line alone."""
    statement = re.match(r"from (\w[\w.]*) import \(?(\w+)|import (\w[\w.]*)", source)
    if statement and exception == "ModuleNotFoundError":
        return missing_in(f"No module named '{statement[1] or statement[3]}'")
    if statement and statement[1] and exception == "ImportError":
        return missing_in(f"cannot import name '{statement[2]}' from '{statement[1]}'")
    return None


def _missing(kind: Lack, found: re.Match[str], source: str) -> Missing:
    parts, name = found.groupdict(), found["name"]
    if kind == "module":
        # Python 2 names only the part that it did not find.
        whole = re.search(rf"\b(?:from|import) (\w[\w.]*\.{re.escape(name)})(?![\w.])", source)
        name = whole[1] if whole and found.string[found.start("name") - 1] == " " else name
        is_bare = not whole and found.string.startswith(f"No module named {name}")
        is_whole = name.startswith(_NEVER_BELOW_ANOTHER) or re.search(rf"\b(?:from|import) {re.escape(name)}\b", source)
        if is_bare and is_whole:
            # It starts at the first part that was not found, which is here the package itself.
            name = name.partition(".")[0]
        return Missing(kind, name, name.rpartition(".")[0], package_of_module(name))
    if file := parts.get("file"):
        package = package_of_file(file)
        return Missing(kind, name, file, "" if package == OWN else package)
    statement = _FROM_IMPORT.search(source) if kind == "name" else None
    module = parts.get("module") or (statement[1] if statement else "")
    if parts.get("owner") == "module" and (used := re.search(rf"(?<![\w.])(\w+)((?:\.\w+)*)\.{name}\b", source)):
        # Python 2 does not name the module.
        module = _USUAL_ALIASES.get(used[1], used[1]) + used[2]
    if not module:
        return Missing(kind, name, parts.get("owner", ""))
    module = "numpy" if module == "np" else module.lower() if module.lower() in ("tensorflow", "keras") else module
    place = _FROM_FILE.match(found.string, found.end())
    is_own = place is not None and package_of_file(place[1]) == OWN
    return Missing(kind, name, module, OWN if is_own else package_of_module(module))
