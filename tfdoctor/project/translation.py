"""Lines that cannot install on this platform, and what stands in for them."""

import re
import sys
from collections.abc import Mapping

from msgspec.structs import replace

from tfdoctor.knowledge import imports
from tfdoctor.project.declared import filled, left_out
from tfdoctor.project.locations import elsewhere, file_name
from tfdoctor.snapshot.environment import Need
from tfdoctor.snapshot.names import active

_ONLY_ON = {
    ("win32", "Windows"): re.compile(
        r"pywin32|pypiwin32|pywinpty|wincertstore|win-.*|win32-.*|windows-curses|pyreadline3?|comtypes|menuinst|"
        r"twisted-iocpsupport|tensorflow-directml-plugin|python-magic-bin"
    ),
    ("darwin", "macOS"): re.compile(r"appnope|appscript|pyobjc.*|tensorflow-metal"),
    ("linux", "Linux"): re.compile(r"nvidia-nccl-cu\d+|triton|pyinotify"),
}
_NOWHERE = {
    "only conda has it": re.compile(r"(ana)?conda(-.*)?|navigator-updater|mkl-.*|libmambapy|tensorflow-deps"),
    "it belongs to the system's own Python": re.compile(
        r"pkg-resources|python-apt|apturl|ubuntu-.*|command-not-found|dbus-python|systemd-python|ufw|cloud-init|"
        r"unattended-upgrades|language-selector|distro-info|pycups|google-colab"
    ),
    "it is a part of Python itself": re.compile(r"enum34|functools32|futures|subprocess32|cpickle|python"),
}
# Names that people write after the import. On the index they are empty, refuse to install, or are a stranger's.
_KNOWN_AS = {
    "sklearn": "scikit-learn",
    "skimage": "scikit-image",
    "pil": "pillow",
    "cv2": "opencv-python",
    "opencv": "opencv-python",
    "yaml": "pyyaml",
    "pytorch": "torch",
}
_PREVIEWS = r"tf-nightly(-gpu)?-2-0-preview"
# Each platform's name for TensorFlow, which does not exist on the others.
_TENSORFLOW_OF = {
    "tensorflow-intel": ("win32", "amd64"),
    "tensorflow-directml": ("win32", "amd64"),
    "tensorflow-macos": ("darwin", "arm64"),
    "tensorflow-cpu-aws": ("linux", "aarch64"),
    "tensorflow-aarch64": ("linux", "aarch64"),
}
# These are on the index too, for Pythons that lack them.
_BACKPORTS = ("dataclasses", "contextvars", "argparse", "statistics")
_SAME_MACHINE = (("x86_64", "amd64"), ("aarch64", "arm64"))
_IN_WHEEL_NAMES = {"win32": "win", "darwin": "macosx"}


def translated(need: Need, markers: Mapping[str, str]) -> Need | None:
    """The need for this platform and Python, without its marker. None when the marker rules it out."""
    if not need.requirement:
        return need
    if (text := active(need.requirement, markers)) is None:
        return None
    platform, machine = markers.get("sys_platform", sys.platform), markers.get("platform_machine", "").lower()
    name, need = need.name, replace(need, requirement=text)
    for (its_platform, title), names in _ONLY_ON.items():
        if platform != its_platform and names.fullmatch(name):
            return left_out(need, f"it exists only for {title}")
    if need.source and not wheel_suits(file_name(need.source), markers):
        need = elsewhere(need, f"{file_name(need.source)} is for another platform or Python")
    if need.source or _is_a_backport(name, markers.get("python_version", "")):
        return need
    for reason, names in _NOWHERE.items():
        if names.fullmatch(name):
            return left_out(need, reason)
    if name in sys.stdlib_module_names and name not in _BACKPORTS:
        return left_out(need, "it is a part of Python itself")
    if name in _KNOWN_AS and not need.lacks:
        # The empty sklearn package has the version 0.0, and PIL's versions are not Pillow's.
        keeps_version = name not in ("pil", "opencv", "cv2") and not re.match(r"[=>~]=0\.0\b", str(need.specifier))
        requirement = _KNOWN_AS[name] + (str(need.specifier) if keeps_version else "")
        return filled(replace(need, hashes=()), requirement, "that is the package's real name")
    if re.fullmatch(_PREVIEWS, name):
        return filled(replace(need, hashes=()), "tensorflow>=2", "that preview was deleted, and its name changed hands")
    is_foreign = _TENSORFLOW_OF.get(name, (platform, machine)) != (platform, machine)
    if is_foreign or (name == "tensorflow-cpu" and machine in ("arm64", "aarch64")):
        return filled(replace(need, hashes=()), f"tensorflow{need.specifier}", f"{name} is for another platform")
    return need


def wheel_suits(file: str, markers: Mapping[str, str]) -> bool:
    """Whether a file may install here, as far as a wheel's name tells."""
    if not file.endswith(".whl") or file.count("-") < 4:
        return True
    platform, machine = markers.get("sys_platform", sys.platform), markers.get("platform_machine", "").lower()
    python = markers.get("python_version", "")
    pythons, interface, system = file.removesuffix(".whl").split("-")[-3:]
    ours = int(python.partition(".")[2] or 0)
    minors = [int(minor or 0) for minor in re.findall(rf"[cp][py]{python[:1] or 3}(\d*)", pythons)]
    is_exact = interface.startswith("cp")
    if python and not any(minor == ours or (minor < ours and not is_exact) for minor in minors):
        return False
    machines = next((names for names in _SAME_MACHINE if machine in names), (machine,))
    is_our_machine = "universal" in system or any(name in system for name in machines)
    return system == "any" or (_IN_WHEEL_NAMES.get(platform, platform) in system and is_our_machine)


def _is_a_backport(name: str, python: str) -> bool:
    """The table is read only for the Pythons that have any, which keeps `check --quick` quick."""
    return python in ("2.7", "3.6") and name in imports.backports(python).values()
