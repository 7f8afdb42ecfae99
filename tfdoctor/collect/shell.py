import os
import sys

from tfdoctor.shell import Shell


def user_shell() -> Shell:
    name = os.path.basename(os.environ.get("SHELL", ""))
    if sys.platform == "win32" and not name:
        # cmd.exe always defines PROMPT; PowerShell does not.
        return "cmd" if "PROMPT" in os.environ else "powershell"
    return "fish" if name == "fish" else "csh" if name.endswith("csh") else "posix"
