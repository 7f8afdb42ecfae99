"""Package, install and Python rules: each fires on its fault, and a near miss stays quiet."""

import pytest

from tests.snapshots import PASSED, SITE, dist, failing, judged, python, root, root_rules, snapshot
from tfdoctor.engine.diagnose import diagnose
from tfdoctor.engine.judge import judge
from tfdoctor.engine.settings import Settings
from tfdoctor.logs.stages import stage_log
from tfdoctor.rules import CHECKS
from tfdoctor.rules.code.imports import guesses
from tfdoctor.rules.install.reproducibility import relapses
from tfdoctor.rules.packages.any_package import fixes_for
from tfdoctor.sizes import GIB, MIB
from tfdoctor.snapshot.environment import CondaRecord, Damage, KerasSettings, Leftover, Need, Neighbour, Shadow
from tfdoctor.snapshot.job import Job, Trace
from tfdoctor.snapshot.machine import Host
from tfdoctor.snapshot.snapshot import Experiment
from tfdoctor.snapshot.stage import COMMAND, Stage

TF = "tensorflow 2.17.1"
ABI = "ImportError: numpy.core.multiarray failed to import"
OLD_WRAPT = dist("wrapt 1.10.11", has_file_list=False, metadata=f"{SITE}/wrapt-1.10.11.egg-info", installer="")
ELSEWHERE = Neighbour("pip", "/usr/bin/pip", "/usr/bin/python3", is_target=False, has_tensorflow=True)
WINDOWS = {"platform": "win32", "machine": "AMD64", "libc": ""}


def need(requirement, name="tensorflow"):
    return (Need(name, requirement, "requirements.txt", 3),)


def loading(name, *errors):
    return (Stage(f"load:{name}", "failed" if errors else "passed", errors=errors),)


# The rule, a snapshot with its fault, and the nearest one without.
CASES = [
    (
        "package-numpy-abi",
        snapshot("tensorflow 2.10.1", "numpy 2.2.6", stages=failing("import", ABI)),
        snapshot("tensorflow 2.18.0", "numpy 2.0.2"),
    ),
    (
        "package-numpy-abi",
        snapshot("tensorflow 2.10.1", "numpy 2.2.6", quick=True),
        snapshot(dist("tensorflow 2.17.0", conda=CondaRecord("tensorflow", "conda-forge")), "numpy 2.0.2", quick=True),
    ),
    (
        "package-protobuf-too-new",
        snapshot("tensorflow 2.9.0", "protobuf 4.21.0", stages=failing("import", "Descriptors cannot be created")),
        snapshot("tensorflow 2.9.0", "protobuf 4.21.0"),
    ),
    (
        "package-protobuf-too-old",
        snapshot("tensorflow 2.22.0", "protobuf 4.25.3", quick=True),
        snapshot("tensorflow 2.19.0", "protobuf 4.25.3", quick=True),
    ),
    (
        "package-h5py3",
        snapshot("tensorflow 1.15.5", "h5py 3.1.0", stages=failing("save", "'str' object has no attribute 'decode'")),
        snapshot("tensorflow 2.4.0", "h5py 3.1.0"),
    ),
    ("package-keras3", snapshot("tensorflow 2.15.1", "keras 3.3.0"), snapshot("tensorflow 2.16.1", "keras 3.3.0")),
    (
        "package-keras-version-skew",
        snapshot("tensorflow 2.15.1", "keras 2.12.0", stages=failing("keras", "ImportError: x")),
        snapshot("tensorflow 2.15.1", "keras 2.14.0"),
    ),
    (
        "package-keras-version-skew",
        snapshot(
            *(TF, "keras 3.16.0", "numpy 1.26.4"),
            stages=failing("save", "ValueError: NoneType copy mode not allowed."),
            suspects={"save": ("keras",)},
        ),
        snapshot(TF, "keras 3.6.0", "numpy 1.26.4"),
    ),
    (
        "package-legacy-keras-missing",
        snapshot(TF, variables={"TF_USE_LEGACY_KERAS": "1"}, quick=True),
        snapshot(TF, variables={"TF_USE_LEGACY_KERAS": "0"}, quick=True),
    ),
    (
        "package-keras-backend",
        snapshot(TF, "keras 3.3.0", keras_settings=KerasSettings("/h/keras.json", "torch", 4), quick=True),
        snapshot(TF, "keras 3.3.0", "torch 2.4.0", variables={"KERAS_BACKEND": "torch"}, quick=True),
    ),
    (
        "package-companion-mismatch",
        snapshot(TF, "tensorflow-text 2.15.0", package_stages=loading("tensorflow-text", "undefined symbol: _ZN")),
        snapshot(TF, "tensorflow-text 2.15.0", package_stages=loading("tensorflow-text")),
    ),
    (
        "package-pkg-resources-removed",
        snapshot(
            TF, "tensorflow-hub 0.16.1", package_stages=loading("tensorflow-hub", "No module named 'pkg_resources'")
        ),
        snapshot(TF, "tensorflow-hub 0.16.1", package_stages=loading("tensorflow-hub")),
    ),
    (
        "package-pin-conflict",
        snapshot(dist(TF, "six>=1.12"), "six 1.0", stages=failing("import", "x"), suspects={"import": ("six",)}),
        snapshot(dist(TF, "six>=1.12"), "six 1.0"),
    ),
    (
        "package-missing-dependency",
        snapshot(dist(TF, "absl-py"), stages=failing("import", "No module named 'absl'")),
        snapshot(dist(TF, "libclang")),
    ),
    ("package-wrapt-distutils", snapshot(OLD_WRAPT), snapshot(TF, "wrapt 1.10.11")),
    (
        "package-wrapt-dictwrapper",
        snapshot(TF, "wrapt 1.16.0", stages=failing("save", "descriptor does not support '_DictWrapper' objects")),
        snapshot(TF, "wrapt 1.16.0"),
    ),
    (
        "package-import-failure",
        snapshot(TF, "jax 0.4.1", stages=failing("import", "TypeError: new"), suspects={"import": ("jax",)}),
        snapshot(TF, "jax 0.4.1"),
    ),
    ("install-overlap", snapshot(TF, "tensorflow-cpu 2.15.1"), snapshot(TF, "tensorflow-cpu 2.17.1")),
    (
        "install-overlap",
        snapshot("tensorflow-cpu 2.15.1", "tensorflow-intel 2.17.1"),
        snapshot(dist(TF, "tensorflow-intel==2.17.1"), "tensorflow-intel 2.17.1"),
    ),
    (
        "install-interrupted",
        snapshot(leftovers=(Leftover(f"{SITE}/~ensorflow"),)),
        snapshot(TF, leftovers=(Leftover(f"{SITE}/~ensorflow"),)),
    ),
    (
        "install-stale-metadata",
        snapshot(dist(TF, "wrapt"), "wrapt 1.16.0", dist("wrapt 1.14.1", stale=True)),
        snapshot(TF, "tqdm 4.66.0", dist("tqdm 4.1.0", stale=True)),
    ),
    (
        "install-broken-files",
        snapshot(
            TF,
            stages=failing("import", "file too short"),
            damage=(Damage(distribution="tensorflow", altered=("tensorflow/lib.so.2",), count=1, recorded=9),),
        ),
        snapshot(TF, damage=(Damage(distribution="tensorflow", altered=("tensorflow/a.py",), count=1, recorded=9),)),
    ),
    (
        "install-glibcxx-too-old",
        snapshot(TF, stages=failing("import", "/a/libstdc++.so.6: version `GLIBCXX_3.4.29' not found")),
        snapshot(TF, variables={"LD_LIBRARY_PATH": "/a"}),
    ),
    ("install-unfinished-fix", snapshot(TF, unfinished_fix=True), snapshot(TF)),
    (
        "install-tensorflow-gpu-removed",
        snapshot(needs=need("tensorflow-gpu", "tensorflow-gpu")),
        snapshot("tensorflow-gpu 2.10.1", needs=need("tensorflow-gpu", "tensorflow-gpu")),
    ),
    (
        "python-shadowed-module",
        snapshot(TF, shadows=(Shadow("random", "/p/random.py", False, "/p/r.py"),)),
        snapshot(TF),
    ),
    (
        "python-foreign-path",
        snapshot(
            TF,
            variables={"PYTHONPATH": "/other"},
            stages=failing("import", "x"),
            experiments=(Experiment(("PYTHONPATH",), True),),
        ),
        snapshot(TF, variables={"PYTHONPATH": "/other/python3.8/site-packages"}),
    ),
    ("python-wrong-interpreter", snapshot(neighbours=(ELSEWHERE,)), snapshot(TF, neighbours=(ELSEWHERE,))),
]


@pytest.mark.parametrize(("rule", "fault", "near_miss"), CASES, ids=[case[0] for case in CASES])
def test_the_fault_has_one_root_cause_and_its_near_miss_has_none(rule, fault, near_miss):
    assert root_rules(fault) == [rule]
    assert root(fault).fix
    assert root_rules(near_miss) == []
    assert judged(near_miss).exit_status == 0


@pytest.mark.parametrize(
    ("rule", "state"),
    [
        ("install-tensorflow-missing", snapshot()),
        ("install-tensorflow-missing", snapshot(host=Host(disk_free=None, long_paths=None))),
        ("python-version-unsupported", snapshot(interpreter=python("3.12.1"), needs=need("tensorflow==2.10.*"))),
        ("python-32bit", snapshot(interpreter=python(bits=32))),
        ("install-wheel-platform", snapshot(interpreter=python(libc="musl"))),
        ("install-glibc-too-old", snapshot(interpreter=python(libc="glibc 2.17"), needs=need("tensorflow==2.22.0"))),
        ("install-pip-too-old", snapshot("pip 9.0.1", interpreter=python("3.6.9"))),
        ("install-out-of-resources", snapshot(host=Host(disk_free=20 * GIB, temp_free=100 * MIB, temp_folder="/tmp"))),
        ("install-permission-denied", snapshot(interpreter=python(externally_managed=True))),
        ("install-and-cuda-unresolvable", snapshot(interpreter=python(**WINDOWS), needs=need("tensorflow[and-cuda]"))),
        (
            "install-windows-long-path",
            snapshot(interpreter=python(**WINDOWS, scheme={"purelib": "C:" + "x" * 99}), host=Host(long_paths=False)),
        ),
    ],
)
def test_why_tensorflow_is_absent(rule, state):
    assert root_rules(state) == [rule]


def test_symptoms_fold_under_their_cause():
    state = snapshot(dist("tensorflow 2.15.1", "numpy<2"), "numpy 2.2.6", stages=failing("import", ABI))
    cause, *symptoms = judged(state).findings
    assert cause.id == "package-numpy-abi:numpy"
    assert {each.rule: each.caused_by for each in symptoms} == {
        "package-pin-conflict": cause.id,
        "install-self-test-failed": cause.id,
    }


def test_a_neighbours_old_binary_is_blamed_and_not_numpy():
    state = snapshot(
        "tensorflow 2.19.0",
        "numpy 2.1.3",
        "pandas 1.5.3",
        stages=failing("import", "ValueError: numpy.dtype size changed"),
        suspects={"import": ("pandas", "keras")},
    )
    assert root(state).id == "package-numpy-abi:pandas"


def test_a_changed_data_file_that_breaks_nothing_is_not_mentioned():
    damage = Damage(distribution="certifi", altered=("certifi/cacert.pem",), count=1, recorded=9)
    assert judged(snapshot(TF, "certifi 2025.1.31", damage=(damage,))).findings == ()


def test_a_missing_script_of_one_package_is_not_blamed_for_another_that_is_not_installed():
    damage = Damage(distribution="numpy", missing=("numpy/doc/notes.txt",), count=1, recorded=9)
    stages = failing("import", "ModuleNotFoundError: No module named 'klepto'")
    state = snapshot(TF, "numpy 1.26.4", damage=(damage,), stages=stages, suspects={"import": ("numpy",)})
    assert "install-broken-files" not in [finding.rule for finding in judged(state).roots]


def test_a_hung_import_is_undecided_and_never_healthy():
    diagnosis = judged(snapshot(TF, stages=(Stage("import", "hung", 300),)))
    assert (diagnosis.exit_status, diagnosis.roots) == (2, ())
    assert "300 s" in diagnosis.undecided[0]


def test_a_crashing_check_is_undecided_and_the_others_still_run():
    def broken(_):
        raise KeyError("x")

    assert diagnose(snapshot(TF), Settings(), (broken, *CHECKS)).exit_status == 2
    assert diagnose(snapshot(), Settings(), (broken, *CHECKS)).roots[0].rule == "install-tensorflow-missing"


def test_strict_fails_on_a_warning_and_ignore_silences_a_cause_with_its_symptoms():
    warned = snapshot("tensorflow 2.15.1", "keras 3.3.0", stages=PASSED)
    assert (judged(warned).exit_status, judged(warned, strict=True).exit_status) == (0, 1)
    ignored = judged(CASES[0][1], ignore=("package-numpy-abi",))
    assert ignored.exit_status == 0
    assert [finding.ignored for finding in ignored.findings] == [True, True]


@pytest.mark.parametrize(
    ("lines", "advice"),
    [
        (need("numpy==2.2.6", "numpy"), "Change that line to numpy==1.26.4"),
        ((), "Add the line numpy<2"),
        (need("numpy<2", "numpy"), None),
    ],
)
def test_a_requirements_file_that_would_bring_the_fault_back(lines, advice):
    needs = (*need("tensorflow==2.10.1"), *lines)
    before, after = (snapshot("tensorflow 2.10.1", f"numpy {v}", needs=needs) for v in ("2.2.6", "1.26.4"))
    assert [finding.fix.summary for finding in relapses(before, after)] == ([advice] if advice else [])


def steps_for(error, cell=0):
    frames = f'  File "a.py", line 1, in <module>\n  File "{SITE}/matplotlib/legend.py", line 2, in check\n'
    stage = Stage(COMMAND, "failed", exit_status=1, stderr=f"Traceback (most recent call last):\n{frames}{error}\n")
    traces = {COMMAND: Trace(owners={"matplotlib": "matplotlib"})}
    state = snapshot("tensorflow 2.5.3", "matplotlib 3.4.2", job=Job(stage, cell=cell), traces=traces)
    return [fix.change.require for fix in fixes_for(state, stage)]


def test_a_library_that_refuses_a_value_goes_back_two_series_and_then_a_major_version():
    steps = steps_for("ValueError: Unrecognized location 'bottom right'.")
    assert steps[-3:] == [("matplotlib<3.4",), ("matplotlib<3.3",), ("matplotlib<3",)]


@pytest.mark.parametrize(
    ("installed", "error", "step"),
    [
        ("matplotlib 3.4.2", "ValueError: Unrecognized location 'low'. Valid locations are", "matplotlib<3.3"),
        ("matplotlib 3.2.2", "ValueError: Unrecognized location 'low'. Valid locations are", None),
        ("scikit-image 0.21.0", "ValueError: Interpolation is not defined with bool data type", "scikit-image<0.19"),
    ],
)
def test_a_message_that_dates_a_library_gives_the_first_step(installed, error, step):
    text = f'Traceback (most recent call last):\n  File "train.py", line 2, in <module>\n    draw()\n{error}\n'
    found = judge(
        stage_log(Stage(COMMAND, "failed", exit_status=1, stderr=text)), snapshot("tensorflow 2.5.3", installed)
    )
    assert next((fix.change.require[0] for fix in found.fixes if fix.change), None) == step


@pytest.mark.parametrize("cell", [0, 2])
def test_only_a_notebook_gets_an_older_kernel_for_a_late_import_from_the_future(cell):
    steps = steps_for("SyntaxError: from __future__ imports must occur at the beginning of the file", cell)
    assert (("ipython<7", "ipykernel<6") in steps) == bool(cell)


@pytest.mark.parametrize(
    ("version", "dates"), [("2.10.0", {"2022-09-06"}), ("2.10.99", {"2022-11-16"}), ("9.0.0", set())]
)
def test_a_patch_newer_than_the_table_is_resolved_as_of_its_series(version, dates):
    stages = failing("import", "TypeError: new")
    state = snapshot(f"tensorflow {version}", "jax 0.4.1", stages=stages, suspects={"import": ("jax",)})
    assert {fix.change.as_of for fix in fixes_for(state, stages[-1])} - {""} == dates


@pytest.mark.parametrize(("module", "safety"), [("tensor", "manual"), ("tensorflwo", "manual"), ("kerasfoo", "unsafe")])
def test_no_package_is_offered_for_a_misspelling_of_tensorflow(module, safety):
    assert [fix.safety for fix in guesses(snapshot("tensorflow 2.5.3"), [module])][-1] == safety


@pytest.mark.parametrize(
    "module", ["cnn_utils", "testCases_v2", "public_tests", "helper_functions", "problem_unittests"]
)
def test_no_strangers_package_is_offered_for_a_courses_helper_file(module):
    assert "unsafe" not in [fix.safety for fix in guesses(snapshot("tensorflow 2.5.3"), [module])]


def test_a_package_that_only_its_repository_has_is_not_guessed():
    [fix] = guesses(snapshot("tensorflow 1.15.5"), ["object_detection"])
    assert (fix.safety, "github.com/tensorflow/models" in fix.summary) == ("manual", True)
