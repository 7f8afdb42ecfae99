"""The lock file of a new environment, from which pip or uv alone can build it again."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tfdoctor.finding import CHANNELS_FIRST, NO_WINDOWS, ONE_THREAD, PLAIN_FOLDERS, SOFT_PLACEMENT
from tfdoctor.installers.index import Index
from tfdoctor.installers.pins import pin_of
from tfdoctor.project.urls import shareable
from tfdoctor.snapshot.names import series

LOCK_NAME = "requirements-lock.txt"
# The pip that comes with these Pythons may not know TensorFlow's wheels, and on a mirror may not find its own upgrade.
_LAST_PIP = {"3.6": "21.3.1", "3.7": "24.0", "3.8": "25.0.1"}
# tfdoctor's own variables mean nothing to an environment that lacks its hook.
_WITHOUT_THE_HOOK = {
    CHANNELS_FIRST: '"image_data_format": "channels_first" in ~/.keras/keras.json',
    NO_WINDOWS: "Matplotlib's Agg backend, unless there is a display",
    PLAIN_FOLDERS: "an empty __init__.py in each folder that the code imports from",
    ONE_THREAD: "threaded=False and use_reloader=False in the call of app.run",
    SOFT_PLACEMENT: "allow_soft_placement=True in the config of each session, unless there is a GPU",
}


def write_lock(
    prefix: Path,
    python: str,
    versions: Mapping[str, str],
    variables: Mapping[str, str],
    index: Index,
    cuda: Sequence[str] = (),
) -> Path:
    lines = [
        "# Every package of this environment, as tfdoctor left it.",
        f"# Python: {python}",
        *(f"# Variable: {name}={value}" for name, value in variables.items() if not name.startswith("TFDOCTOR_")),
        *(f"# Setting: {setting}" for name, setting in _WITHOUT_THE_HOOK.items() if name in variables),
        "# To build it again, make an environment with that Python, apply any variable or setting above, and run:",
        *(f"#   python -m pip install pip=={pip}" for own, pip in _LAST_PIP.items() if own == series(python)),
        f"#   python -m pip install --no-deps -r {LOCK_NAME}",
    ]
    if cuda or any(name.startswith("nvidia-") for name in versions):
        lines += [f"# From conda-forge: {spec}" for spec in cuda]
        lines += ["# Then let TensorFlow find the GPU's libraries:", "#   tfdoctor fix --apply --require-gpu"]
    # A folder of this machine would stop uv on any other.
    lines += [option for option in index.printed_options() if "=file:" not in option and option != "--no-index"]
    lines += [shareable(pin_of(name, version)) for name, version in sorted(versions.items())]
    (path := prefix / LOCK_NAME).write_text("\n".join([*lines, ""]), encoding="utf-8")
    return path
