"""The catalogue of root causes."""

from tfdoctor.rules import (
    build,
    code,
    cpu,
    dll,
    gpu_driver,
    gpu_libraries,
    install,
    install_damage,
    memory,
    model,
    noise,
    package,
    package_addons,
    package_keras,
    python,
)
from tfdoctor.rules.rule import Rule

# From the machine up to the user's code. Of two unrelated faults in a log, the one listed first is reported first.
_MODULES = (
    *(cpu, python, install, install_damage, package, package_keras, package_addons),
    *(dll, build, gpu_driver, gpu_libraries, memory, code, model, noise),
)
RULES: dict[str, Rule] = {rule.id: rule for module in _MODULES for rule in module.RULES}
