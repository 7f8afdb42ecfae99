"""Commands to paste, quoted for the user's shell."""

import re
import shlex
from typing import Literal

Shell = Literal["posix", "fish", "csh", "powershell", "cmd"]


def quote(word: str, shell: Shell) -> str:
    if shell not in ("powershell", "cmd"):
        return shlex.quote(word)
    if re.fullmatch(r"[\w\\/:.=+-]+", word):
        return word
    return "'" + word.replace("'", "''") + "'" if shell == "powershell" else '"' + word.replace('"', '""') + '"'


def command(words: list[str], shell: Shell) -> str:
    line = " ".join(quote(word, shell) for word in words)
    return f"& {line}" if shell == "powershell" and line.startswith("'") else line


def set_variable(name: str, value: str, shell: Shell) -> str:
    return {
        "posix": f"export {name}={quote(value, shell)}",
        "fish": f"set -gx {name} {quote(value, shell)}",
        "csh": f"setenv {name} {quote(value, shell)}",
        "powershell": "$env:" + name + " = '" + value.replace("'", "''") + "'",
        "cmd": f'set "{name}={value}"',
    }[shell]


def unset_variable(name: str, shell: Shell) -> str:
    name = quote(name, shell)
    return {
        "posix": f"unset {name}",
        "fish": f"set -e {name}",
        "csh": f"unsetenv {name}",
        "powershell": f"Remove-Item Env:{name}",
        "cmd": f"set {name}=",
    }[shell]
