"""Which releases of TensorFlow and Keras are still worth building, after the program has failed with one."""

import contextlib
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from tfdoctor.installers.tools import Refused, Tools
from tfdoctor.knowledge import api_names, dating, name_changes
from tfdoctor.knowledge.api_names import Setup
from tfdoctor.logs.stages import failure_of
from tfdoctor.repair.fresh.options import Option
from tfdoctor.repair.search.lessons import Lessons, missed_in
from tfdoctor.repair.search.seeking import Seeker
from tfdoctor.repair.search.state import State
from tfdoctor.rules.code.model_files import OF_KERAS_3
from tfdoctor.rules.code.releases import has_keras_3
from tfdoctor.snapshot.names import TENSORFLOWS, as_version, satisfies, series
from tfdoctor.snapshot.snapshot import Snapshot

# From this release, tf.keras is the keras package.
_KERAS_APART = "2.6"


def after_failure(
    options: Sequence[Option], failed: Option, after: State | None, lessons: Lessons, named: Collection[str] = ()
) -> list[Option]:
    """If TensorFlow or Keras lacked something, those that share the lack go.

    Otherwise the whole era goes, except for the releases that have more of the code's names. A series of that
    era that the authors have `named` stays too, and comes first.
    """
    left = [one for one in options if one.version != failed.version or one.legacy != failed.legacy]
    left = [one for one in left if one.rank.names_lacked <= failed.rank.names_lacked]
    snapshot, blame = (after.snapshot, after.outcome.blame) if after else (None, None)
    if blame and blame.subject == OF_KERAS_3:
        left = [one for one in left if has_keras_3(setup_of(one))]
    sought = next((sought for sought, _ in missed_in(snapshot)), None) if snapshot else None
    narrowed: list[Option] = []
    if snapshot and sought and sought.distribution in (*TENSORFLOWS, "keras", "tf-keras"):
        name = name_changes.public_name(str(sought))
        if sought.kind in ("name", "module") and api_names.has(name, setup_of(failed)) is False:
            narrowed = having_name(left, name)
        elif sought.distribution == "keras":
            tools = Tools(snapshot)
            tools.may_run_packages = True
            with contextlib.suppress(Refused):
                found = Seeker(tools, lessons).newest_with(snapshot, sought)
                narrowed = having_keras(left, found, snapshot.packages.live["keras"].version) if found else []
    others = [one for one in left if one.era != failed.era or one.rank.names_lacked < failed.rank.names_lacked]
    as_good = (one for one in left if one.era == failed.era and one.rank == failed.rank)
    others = [*(one for one in as_good if series(one.version) in named), *others]
    return narrowed or (_with_another_keras(others, snapshot) if snapshot else []) or others


def _with_another_keras(options: Sequence[Option], failed: Snapshot) -> list[Option]:
    """Where TensorFlow had no part in the failure, `import keras` must give another Keras, as tf-keras does not."""
    keras, failure = failed.packages.get("keras"), failure_of(failed.job.stage) if failed.job else None
    if not (keras and failure and failed.code and dating.imports_keras(failed.code)):
        return []
    if any(package.startswith("tensorflow") for package in failure.packages):
        return []
    suits = "<3" if satisfies(keras.version, ">=3") else f"!={series(keras.version)}.*"
    narrowed = (
        replace(option, keras=tuple(one for one in option.keras if satisfies(one, suits))) for option in options
    )
    return [option for option in narrowed if option.keras]


def having_name(options: Sequence[Option], name: str) -> list[Option]:
    narrowed = []
    for option in options:
        kerases = tuple(keras for keras in option.keras if api_names.has(name, setup_of(option, keras)))
        if kerases or (not option.keras and api_names.has(name, setup_of(option))):
            narrowed.append(replace(option, keras=kerases))
    return narrowed


def having_keras(options: Sequence[Option], found: str, failed: str) -> list[Option]:
    """`found` is the newest Keras that has what `failed` lacks. Keras and TensorFlow move together."""
    is_newer = as_version(found) > as_version(failed)
    suits = f">{series(failed)}" if is_newer else f"<={series(found)}"
    narrowed = []
    for option in options:
        kerases = tuple(keras for keras in option.keras if satisfies(keras, suits))
        if kerases or (not option.keras and satisfies(_own_keras(option, found), suits)):
            narrowed.append(replace(option, keras=kerases))
    return narrowed


def _own_keras(option: Option, found: str) -> str:
    """An older TensorFlow has a Keras of its own inside, which may well keep what an old Keras had."""
    if satisfies(option.version, f"<{_KERAS_APART}"):
        return min(series(found), _KERAS_APART, key=as_version)
    return setup_of(option).tf_keras


def setup_of(option: Option, keras: str = "") -> Setup:
    dated = api_names.listed("tensorflow")
    tensorflow = series(option.version) if series(option.version) in dated else list(dated)[-1]
    newest = list(api_names.listed("keras"))[-1]
    own = (
        newest if satisfies(tensorflow, ">=2.16") else tensorflow if satisfies(tensorflow, f">={_KERAS_APART}") else ""
    )
    return Setup(tensorflow, keras or next(reversed(option.keras), own), option.legacy)
