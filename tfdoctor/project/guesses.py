"""Which packages may give a module for which neither the project's files nor the table of imports name one."""

import re

from tfdoctor.knowledge import conda_names, imports
from tfdoctor.knowledge.popular import is_well_known
from tfdoctor.snapshot.environment import Need
from tfdoctor.snapshot.names import normalised
from tfdoctor.snapshot.needs import Needs

_MOST = 4
_SPELLINGS = ("{}", "python-{}", "py{}", "py-{}", "{}-python", "{}-py", "{}py", "{}2", "{}3")


def likely_packages(module: str, needs: Needs) -> list[str]:
    """Those that the project names or that are widely used. Each is a guess until its wheel has been looked at."""
    if imports.is_generic(module) or imports.is_standard(module) or not re.fullmatch(r"[A-Za-z]\w+", module, re.ASCII):
        return []
    names = [form.format(normalised(module)) for form in _SPELLINGS]
    names[1:1] = conda_names.giving(module)
    listed = [name for name, need in needs.listed.items() if _is_like(name, module) and not need.is_unnamed]
    others = [name for name in names if name in needs.hints or is_well_known(name)]
    mentioned = [name for name in needs.hints if _is_like(name, module) and is_well_known(name)]
    return list(dict.fromkeys((*listed, *others, *mentioned)))[:_MOST]


def listed_for(module: str, needs: Needs, python: str = "") -> Need | None:
    """The project's own line for an import."""
    package = normalised(module.partition(".")[0])
    names = (*imports.distributions(module, python), *(() if imports.is_standard(module) else (package,)))
    # A README may name another build of what the files require, and the two would overwrite each other.
    if need := next(filter(None, map(needs.get, sorted(names, key=lambda name: name not in needs.packages))), None):
        return need
    # What has a source of its own may be under any name: tensorflow_docs is at .../tensorflow/docs.
    for need in (need for need in needs.listed.values() if not need.is_on_index):
        is_in_url = need.is_unnamed and re.search(
            rf"/{package.replace('-', '[-_./]')}(\.git|/|@|$)", need.source.lower()
        )
        if is_in_url or need.name in (form.format(package) for form in _SPELLINGS):
            return need
    return None


def _is_like(name: str, module: str) -> bool:
    return len(module) > 2 and normalised(module).replace("-", "") in name.replace("-", "")
