"""The packages that a README names. It is evidence for their names, and its versions are only preferred."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from tfdoctor.project.declared import Declaration
from tfdoctor.project.formats.requirements import RequirementsReader
from tfdoctor.snapshot.names import TENSORFLOWS, normalised
from tfdoctor.text import read_text

_INTRODUCES_A_LIST = re.compile(r"(?i)requirement|\brequire[sd]?\b|dependenc|prerequisite|\bneed|librar|packages")
# A command within a sentence.
_IN_CODE = re.compile(r"(?:`|<code>)([^`<]{0,40}\binstall [^`]{1,1000}?)(?:`|</code>)")
_ITEM = re.compile(r"\s*(?:[-*+|]|\d+[.)])\s+[`*_\[]*([A-Za-z][\w.-]*[A-Za-z0-9])")
# As in "Dependencies: keras, lightfm and numpy".
_IN_ONE_LINE = re.compile(r"([^:]{1,60}):[ *_]*((?:`?[\w.-]{2,40}`?(?:,? and |, ?)){2,40}`?[\w.-]{1,40}\w)`?\.?\s*")
_VERSIONED = re.compile(r"\s*`?([A-Za-z][\w.-]*[A-Za-z0-9])\s*(?:[=>~]=|[\s:]\(?v?)\s*\d+\.\d")
# What follows the name in a list of packages, and not in a sentence or a link that starts with that name.
_ONLY_A_VERSION = re.compile(r"\W*(?:$|v?\d+\.[\dx])")


def read_readme(path: Path, found: Declaration, folder: Path) -> None:
    numbered = list(enumerate(read_text(path).splitlines(), 1))
    commands = Declaration(found.file)
    lines = ((number, text.strip(" \t`*->")) for number, line in numbered for text in _IN_CODE.findall(line) or [line])
    RequirementsReader(commands, folder, path.parent).read_lines(lines, path, commands_only=True)
    sources = commands.sources
    # A name that came with a source of its own may be a stranger's on the usual index.
    elsewhere = {*TENSORFLOWS, *sources.tied, *sources.offered, *(n.name for n in commands.needs if not n.is_on_index)}
    for need in commands.needs:
        if need.file == found.file and need.name not in elsewhere and need.role != "hint" and not sources.links:
            found.add(need.written, need.line, "optional", need.name)
    for number, written in _listed(numbered):
        if (name := normalised(written)) not in elsewhere and name.isascii():
            found.add(written, number, "hint", name)


def pins_of(found: Declaration) -> dict[str, str]:
    """The exact versions in a README's install commands, by the package's name. Nothing for any other file."""
    needs = found.needs if Path(found.file).stem.lower() == "readme" else ()
    return {need.name: need.written for need in needs if re.fullmatch(r"[\w.-]+==\d[\d.]*", need.written)}


def _listed(numbered: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """A list of requirements is known by its heading or, in any language, by having TensorFlow or Keras in it."""
    items, is_introduced, has_framework = list[tuple[int, str]](), False, False
    for number, line in numbered:
        if (row := _IN_ONE_LINE.fullmatch(line)) and _INTRODUCES_A_LIST.search(row[1]):
            yield from ((number, name) for name in re.findall(r"[A-Za-z][\w.-]*\w", row[2]) if name != "and")
        elif item := _ITEM.match(line) or _VERSIONED.match(line):
            items.append((number, item[1]))
            if normalised(item[1]) in (*TENSORFLOWS, "keras") and _ONLY_A_VERSION.match(line, item.end(1)):
                has_framework = True
            if is_introduced or has_framework:
                yield from items
                items = []
        elif line.strip():
            items, has_framework = [], False
            if line.startswith("#") or _INTRODUCES_A_LIST.search(line):
                is_introduced = bool(_INTRODUCES_A_LIST.search(line))
