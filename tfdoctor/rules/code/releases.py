"""The TensorFlow and Keras that are installed, and the fixes that bring those which the code was written for."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tfdoctor.finding import Change, Fix, Hook
from tfdoctor.knowledge import platforms
from tfdoctor.knowledge.api_names import Setup
from tfdoctor.rules.install.wanted import with_cuda
from tfdoctor.rules.shared.remedies import NEW_FOLDER, fix_command, install, manual
from tfdoctor.shell import set_variable
from tfdoctor.snapshot.names import as_version, satisfies, series
from tfdoctor.snapshot.snapshot import Snapshot

LEGACY = "TF_USE_LEGACY_KERAS"
_TRUE = ("1", "true", "True")


def code_sets_legacy(snapshot: Snapshot) -> bool:
    return snapshot.code is not None and snapshot.code.variable(LEGACY) in _TRUE


def installed_setup(snapshot: Snapshot) -> Setup | None:
    if snapshot.tensorflow is None:
        return None
    keras = snapshot.packages.get("keras")
    legacy = snapshot.variable(LEGACY) in _TRUE or code_sets_legacy(snapshot)
    return Setup(series(snapshot.tensorflow.version), series(keras.version) if keras else "", legacy)


def has_keras_3(setup: Setup) -> bool:
    return satisfies(setup.tensorflow, ">=2.16")


def keras_2_for_tf_keras(snapshot: Snapshot, tensorflow: str) -> Fix:
    """The matching tf-keras and the variable that selects it, in one step. It does nothing for `import keras`."""
    requirement = f"tf-keras=={tensorflow}.*"
    fix = install(snapshot, f"Install {requirement}, and set {LEGACY}=1 for this environment", requirement)
    return replace(
        fix,
        commands=(*fix.commands, set_variable(LEGACY, "1", snapshot.host.shell)),
        change=Change(require=(requirement,), hook=Hook(variables={LEGACY: "1"})),
    )


def ways_to(snapshot: Snapshot, setups: Sequence[Setup], standalone: bool) -> Iterator[Fix]:
    """Fixes that lead to one of `setups`, the smallest first."""
    now = installed_setup(snapshot)
    beside = [setup for setup in setups if now and setup.tensorflow == now.tensorflow]
    if now and beside and beside[0].legacy and not now.legacy:
        yield keras_2_for_tf_keras(snapshot, now.tensorflow)
    elif now and beside and beside[0].keras not in ("", now.keras):
        requirement = f"keras=={beside[0].keras}.*"
        yield install(snapshot, f"Install {requirement}", requirement)
    for other in (setup for setup in setups if setup not in beside and not setup.legacy):
        if requirement := _with_wheel(snapshot, other.tensorflow):
            # TensorFlow brings its own Keras from 2.6.
            keras = [f"keras=={other.keras}.*"] if standalone and satisfies(other.tensorflow, "<2.6") else []
            summary = f"{'Change TensorFlow to' if now else 'Install TensorFlow'} {other.tensorflow}"
            summary += f", with {keras[0]}" if keras else ""
            yield install(snapshot, summary, requirement, *keras, safety="unsafe" if now else "safe")
            break
    yield new_environment_for_code(snapshot)


def keras_3_stamp(snapshot: Snapshot) -> str:
    """The newest Keras 3 that saved a model which the program loads. No Keras 2 can then be the cure."""
    models = snapshot.code.models if snapshot.code else ()
    # A program that loads its model under `try` needs it all the same, if the error that it caught stopped it.
    is_caught = snapshot.job is not None and snapshot.job.seen == "caught"
    stamps = (model.keras for model in models if model.keras.startswith("3.") and (is_caught or not model.optional))
    return max(stamps, key=as_version, default="")


def new_environment_for_code(snapshot: Snapshot) -> Fix:
    """With no --tensorflow: the release that was asked for is the one that does not suit."""
    return manual("Build a new environment for this code", fix_command(snapshot, new_env=NEW_FOLDER))


def _with_wheel(snapshot: Snapshot, tensorflow: str) -> str:
    """A requirement for that series; nothing if it has no wheel for this Python on this platform."""
    platform, specifier = platforms.platform_of(snapshot.interpreter), f"=={tensorflow}.*"
    name = platforms.distribution_for(
        platform, specifier, snapshot.tensorflow.name if snapshot.tensorflow else "tensorflow"
    )
    has_wheel = platforms.wheels(platform, name, specifier, snapshot.interpreter.series)
    return with_cuda(snapshot, name + specifier) if has_wheel else ""
