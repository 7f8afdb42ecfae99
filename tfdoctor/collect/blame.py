"""Which distributions does a failure implicate?"""

import os
import re
from collections.abc import Iterator

from tfdoctor.collect.records import recorded
from tfdoctor.snapshot.names import TENSORFLOWS, normalised
from tfdoctor.snapshot.packages import Packages
from tfdoctor.snapshot.stage import Stage

_NAMED_MODULE = re.compile(r"(?:No module named|module|from) '([\w.]+)'")
_NAMED_FILE = re.compile(r"-packages[\\/]([^\s:'\"()]+)")


class Blame:
    def __init__(self, packages: Packages) -> None:
        self._packages = packages
        self._owners: dict[str, str] = {}
        # Reversed, so that of two owners the one that Python finds first is kept.
        for distribution in reversed(packages.live.values()):
            self._owners[distribution.name.replace("-", "_")] = distribution.name
            for path, _, _ in recorded(distribution):
                if path.endswith((".py", ".so", ".pyd")):
                    parts = path.split("/")
                    self._owners["/".join(_stems(parts[:2]))] = distribution.name
                    if len(parts) == 1 or parts[1] == "__init__.py":
                        self._owners[_stems(parts)[0]] = distribution.name

    def suspects(self, stage: Stage) -> tuple[str, ...]:
        """Likeliest first. TensorFlow is in every traceback, so it comes last."""
        names = dict.fromkeys(filter(None, self._implicated(stage)))
        return tuple(sorted(names, key=lambda name: name in TENSORFLOWS))

    def _implicated(self, stage: Stage) -> Iterator[str | None]:
        errors = "\n".join(stage.errors)
        frames = [self._owner(match[1]) for file in stage.files if (match := re.search(r".*-packages[\\/](.+)", file))]
        yield from (self._owner(module.replace(".", "/")) for module in _NAMED_MODULE.findall(errors))
        yield from frames[:1]
        yield from (self._owner(path) for path in _NAMED_FILE.findall(errors))
        # Compiled code has no frames, but its complaints name the package at fault.
        prose = "\n".join(line for line in stage.text.splitlines() if not line.startswith((" ", "Extension modules")))
        words = dict.fromkeys(map(normalised, re.findall(r"[A-Za-z][\w-]+", errors + "\n" + prose)))
        yield from (word for word in words if word in self._packages.core and word not in _ORDINARY_WORDS)
        yield from frames

    def _owner(self, relative: str) -> str | None:
        parts = _stems(re.split(r"[\\/]", relative))
        return self._owners.get("/".join(parts[:2])) or self._owners.get(parts[0])


_ORDINARY_WORDS = {"requests", "wheel", "six", "rich", "packaging", "markdown", "pip"}


def _stems(parts: list[str]) -> list[str]:
    return [os.path.basename(part).partition(".")[0] for part in parts]
