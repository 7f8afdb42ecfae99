"""The search from end to end, on pretend packages."""

import io
import json
import os
import sys
import zipfile
from unittest import mock

import pytest
from msgspec.structs import replace
from packaging.tags import sys_tags

from tests import support
from tests.rigs import pretend
from tests.rigs.patient import Patient, outcomes
from tests.support import changed, files
from tfdoctor.collect.gather import collect
from tfdoctor.finding import Change, Fix
from tfdoctor.installers.tools import Tools
from tfdoctor.repair.plan import make_plan


@pytest.fixture
def patient(project, tmp_path):
    return Patient(pretend.standard_index(tmp_path / "index"), project)


def test_a_name_that_left_in_a_patch_release_is_found(patient):
    for patch in (5, 9, 14, 21, 30, 33):
        patient.index.add("hands", f"0.10.{patch}", "solutions = 1" * (patch < 30))
    patient.install("hands")
    assert (patient.fix("import hands\nhands.solutions")["exit_status"], patient.version("hands")) == (0, "0.10.21")


@pytest.mark.slow
def test_a_name_that_is_used_after_the_time_limit_is_looked_up(patient):
    patient.index.add("plots", "1.2", "def imsave(): pass")
    patient.index.add("plots", "1.3")
    patient.install("plots")
    script = "import plots\nfor _ in range(10**5): print('loss:', sum(range(10**6)))\nplots.imsave()"
    assert (patient.fix(script, "--timeout", "2")["exit_status"], patient.version("plots")) == (0, "1.2")


def test_the_release_found_is_pinned_and_its_dependencies_move_to_wheels(patient):
    compiled = {"files": {"tokens/fast.so": ""}}
    patient.index.add("tokens", "1.0", **compiled)
    patient.index.as_source_only(patient.index.add("tokens", "1.5", **compiled))
    patient.index.add("tokens", "2.0", **compiled)
    patient.index.add("models", "4.12", "Bert = 1", requires=["tokens"])
    patient.index.add("models", "4.57", "Bert = 1", requires=["tokens<2"])
    patient.index.add("models", "5.0", requires=["tokens>=2"])
    patient.install("models")
    assert patient.fix("from models import Bert")["exit_status"] == 0
    assert (patient.version("models"), patient.version("tokens")) == ("4.57", "1.0")


def test_the_search_goes_on_after_a_release_that_cannot_be_installed(patient):
    patient.index.add("models", "4.1", "Bert = 1")
    patient.index.add("models", "4.2", "Bert = 1", requires=["never-published"])
    patient.index.add("models", "5.0")
    patient.install("models")
    assert (patient.fix("from models import Bert")["exit_status"], patient.version("models")) == (0, "4.1")


def test_a_float_for_the_size_of_a_grid_gets_the_last_matplotlib_that_takes_it(patient):
    refuses = "def subplot(rows): raise ValueError(f'Number of rows must be a positive integer, not {rows}')"
    for version, code in {"3.4.3": "subplot = int", "3.5.0": refuses, "3.9.0": refuses}.items():
        patient.index.add("matplotlib", version, code)
    patient.install("matplotlib")
    document = patient.fix("import matplotlib; matplotlib.subplot(4 / 2)")
    assert [one["finding"].partition(":")[0] for one in document["attempts"]] == ["code-command-failed"]
    assert (document["exit_status"], patient.version("matplotlib")) == (0, "3.4.3")


def test_a_dependency_that_does_not_build_is_next_taken_as_a_wheel(patient):
    patient.index.add("backport", "3.1")
    patient.index.as_source_only(patient.index.add("backport", "3.4"), setup="raise SystemExit('only for Python 2')")
    patient.index.add("models", "4.2", "Bert = 1", requires=["backport"])
    patient.index.add("models", "5.0")
    patient.install("models")
    assert (patient.fix("from models import Bert")["exit_status"], patient.version("backport")) == (0, "3.1")


@pytest.mark.parametrize("installed", ["1.2", "1.3"])
def test_a_name_that_is_in_the_source_and_does_not_import_gets_what_it_lacks(patient, installed):
    guarded = "try:\n    from .pictures import *\nexcept ImportError:\n    pass"
    patient.index.add("maths", "1.2", guarded, files={"maths/pictures.py": "import PIL\ndef imsave(): pass"})
    patient.index.add("maths", "1.3")
    patient.index.add("pillow", "9.0", module="PIL")
    patient.install(f"maths=={installed}")
    assert patient.fix("import maths\nmaths.imsave()")["exit_status"] == 0
    assert (patient.version("maths"), patient.version("pillow")) == ("1.2", "9.0")


@pytest.mark.parametrize("second", ["maths.second", "getattr(maths, 'second')"])
def test_what_worked_or_was_needed_stays_required(patient, second):
    releases = {"1.0": "first = second = 1", "2.0": "first = 1", "3.0": "second = 1", "4.0": ""}
    for version, code in releases.items():
        patient.index.add("maths", version, code)
    patient.install("maths")
    document = patient.fix(f"import maths\n{second}\ngetattr(maths, 'first')")
    assert (document["exit_status"], patient.version("maths"), outcomes(document)) == (0, "1.0", ["kept", "kept"])


def test_a_release_that_imports_and_lacks_the_codes_names_is_not_kept(patient, project):
    patient.index.add("export", "0.1", date="2015-01-01")
    patient.index.add("export", "3.0", "raise TypeError('too new')\ndef convert(): pass", date="2022-01-01")
    patient.install("export")
    before = files(project / "env")
    document = patient.fix("import export\nexport.convert()", "--unsafe")
    assert (document["exit_status"], changed(before, project / "env")) == (1, [])
    assert "--new-env" in document["next_command"] and "--unsafe" in document["next_command"]


def test_a_step_that_the_command_passes_without_is_dropped(patient):
    patient.index.add("scipy", "1.11")
    patient.index.add("pyyaml", "6.0", module="yaml")
    patient.index.add("plots", "1.0", "def draw():\n    import scipy\n    import gone_for_good")
    patient.index.add("plots", "1.1", "def draw(): pass")
    patient.install("plots==1.0")
    document = patient.fix("import plots\nplots.draw()")
    assert (document["exit_status"], patient.version("plots"), patient.version("scipy")) == (0, "1.1", None)


def test_steps_that_are_all_needed_stay_and_undo_takes_them_back(patient, project):
    for name in ("left", "right"):
        patient.index.add(name, "1.0", "old = 1")
        patient.index.add(name, "1.1")
    patient.index.add("plots", "1.0", "import left, right\ndef draw():\n    left.old, right.old")
    patient.install("plots", "left", "right")
    before = files(project / "env")
    document = patient.fix("import plots\nplots.draw()")
    assert (document["exit_status"], patient.version("left"), patient.version("right")) == (0, "1.0", "1.0")
    assert (patient.run("undo", "--python", patient.python).returncode, changed(before, project / "env")) == (0, [])


def test_nothing_is_kept_for_a_later_line_while_the_command_stands_still(patient, project):
    patient.index.add("scipy", "1.11")
    patient.install()
    for first in ("__import__('never_published')", "print(modle)"):
        document = patient.fix(f"{first}\nimport scipy")
        assert (document["exit_status"], patient.version("scipy")) == (1, None)


def test_no_keras_is_tried_that_is_too_new_for_an_old_tensorflow(patient):
    patient.index.add_tensorflow("2.1.4")
    for version in ("2.3.1", "2.10.0"):
        patient.index.add("keras", version, pretend.answering_anything())
    patient.index.add("peek", "1.0", "raise TypeError('no')")
    patient.index.add("peek", "1.1", requires=["keras"])
    patient.index.add("peek", "1.2", requires=["keras>=2.4"])
    patient.python = patient.index.environment(patient.project / "env", "tensorflow==2.1.4", "keras<2.4", "peek==1.0")
    assert patient.fix("import peek")["exit_status"] == 0
    assert (patient.version("peek"), patient.version("keras")) == ("1.1", "2.3.1")


@pytest.mark.parametrize(("flags", "version"), [((), "2.15.1"), (("--unsafe",), "2.22.1")])
def test_a_name_that_no_table_dates_is_sought_in_another_era_only_when_that_is_allowed(patient, flags, version):
    patient.index.add_tensorflow("2.22.1")
    patient.index.add_tensorflow("2.15.1", lacks=["undated"])
    patient.index.add("keras", "2.15.0", pretend.answering_anything())
    patient.python = patient.index.environment(patient.project / "env", "tensorflow==2.15.1", "keras<3")
    document = patient.fix("tf.undated", *flags)
    assert (document["exit_status"], patient.version("tensorflow")) == (int(not flags), version)


def test_no_keras_3_is_looked_into_for_an_argument_that_only_keras_2_takes(patient):
    trainer = f"class Trainer:\n    def fit(self, x=None): pass\n{pretend.answering_anything()}"
    for version in ("3.10.0", "3.11.0", "3.12.0"):
        patient.index.add("keras", version, trainer)
    patient.install("keras")
    done = patient.run(*patient.arguments("import keras\nmodel = keras.Trainer()\nmodel.fit(workers=2)", "--apply"))
    assert (done.returncode, "has Trainer.fit" in done.stdout, "Looking into" in done.stderr) == (1, True, False)


TOO_SMALL = "Negative dimension size caused by subtracting 3 from 1 with input shapes: [{}], [3,3,28,32]."
OTHER_CHANNELS = "number of input channels does not match corresponding dimension of filter, {}"


@pytest.mark.parametrize(
    ("refusal", "flags", "status", "tried"),
    [
        (TOO_SMALL.format("?,1,28,28"), (), 1, ["needs --unsafe"]),
        (TOO_SMALL.format("?,1,28,28"), ("--unsafe",), 0, ["kept"]),
        (TOO_SMALL.format("?,2,2,64"), ("--unsafe",), 1, []),
        (OTHER_CHANNELS.format("3 != 64"), ("--unsafe",), 0, ["kept"]),
        (OTHER_CHANNELS.format("1 != 3"), ("--unsafe",), 1, []),
    ],
)
@pytest.mark.slow
def test_images_with_their_channels_first_get_that_setting(patient, refusal, flags, status, tried):
    convolution = f"def build():\n    if not backend.order:\n        raise ValueError({refusal!r})"
    modules = {
        "keras/backend.py": "order = []\nset_image_data_format = order.append",
        "keras/layers/__init__.py": "",
        "keras/layers/convolutional.py": f"import keras.backend as backend\n{convolution}",
    }
    patient.index.add("keras", "3.12.0", pretend.answering_anything(), files=modules)
    patient.install("keras")
    document = patient.fix("import keras.backend\nfrom keras.layers.convolutional import build\nbuild()", *flags)
    steps = [attempt["outcome"] for attempt in document["attempts"] if "channels first" in attempt["summary"]]
    assert (document["exit_status"], steps) == (status, tried)


@pytest.mark.slow
def test_no_other_keras_is_tried_for_code_that_another_python_compiled(patient):
    for version in ("3.12.0", "3.13.0"):
        patient.index.add("keras", version, "def load():\n    raise SystemError('unknown opcode')")
    patient.install("keras==3.12.0")
    document = patient.fix("import keras\nkeras.load()", "--unsafe")
    assert (document["exit_status"], document.get("attempts", [])) == (1, [])


@pytest.mark.slow
def test_a_model_whose_stamp_is_unknown_is_tried_with_a_later_keras(patient):
    for version, body in (("3.12.0", "raise ValueError('Layer dense got 2 tensors')"), ("3.13.0", "pass")):
        patient.index.add("keras", version, f"def load_model(path):\n    {body}\n{pretend.answering_anything()}")
    patient.install("keras==3.12.0")
    document = patient.fix("import keras, sys\nkeras.load_model(sys.argv)")
    assert (document["exit_status"], patient.version("keras")) == (0, "3.13.0")


@pytest.mark.slow
def test_tensorflow_1_gets_a_numpy_that_loads_pickled_weights(patient):
    refusal = "raise ValueError('Object arrays cannot be loaded when allow_pickle=False')"
    for version, body in (("1.16.2", "pass"), ("1.16.6", refusal)):
        patient.index.add("numpy", version, f"def load():\n    {body}\n{pretend.answering_anything()}")
    patient.index.add_tensorflow("1.15.5")
    patient.python = patient.index.environment(patient.project / "env", "numpy==1.16.6", "tensorflow==1.15.5")
    document = patient.fix("import numpy\nnumpy.load()")
    assert (document["exit_status"], outcomes(document), patient.version("numpy")) == (0, ["kept"], "1.16.2")


@pytest.mark.slow
def test_a_module_that_the_project_lacks_is_not_put_down_to_a_release(patient):
    patient.install()
    (patient.project / "models").mkdir()
    (patient.project / "models/small.py").touch()
    document = patient.fix("raise ImportError('No module named models.large')")
    assert [finding["rule"] for finding in document["findings"]] == ["code-command-failed"]


def test_a_nightly_build_whose_files_break_a_package_is_removed(patient):
    patient.index.add_tensorflow("2.1.4")
    patient.index.add("keras", "2.3.1", "from . import layers", files={"keras/layers.py": ""})
    stray = {"keras/layers/__init__.py": "raise AttributeError('for another TensorFlow')"}
    patient.index.add("keras-nightly", "2.5.0", module="keras", files=stray)
    patient.python = patient.index.environment(patient.project / "env", "tensorflow==2.1.4", "keras-nightly", "keras<3")
    assert "--unsafe" in patient.fix("import keras")["next_command"]
    document = patient.fix("import keras", "--unsafe")
    assert (document["exit_status"], outcomes(document), patient.version("keras-nightly")) == (0, ["kept"], None)


def test_dates_are_used_where_only_the_newest_release_lacks_one(patient):
    patient.index.add("plots", "1.0", date="2020-06-01")
    for version, day in (("1.0", "2018-01-01"), ("2.0", "2020-01-01"), ("3.0", "2021-01-01")):
        patient.index.add("maths", version, date=day)
    patient.index.add("maths", "4.0", date="2022-01-01")
    page = patient.index.folder / "simple/maths/index.html"
    page.write_text(page.read_text().replace(' data-upload-time="2022-01-01T12:00:00Z"', ""))
    patient.install("plots", "maths")
    snapshot = collect(str(patient.python), quick=True)
    with mock.patch.dict(os.environ, {name: str(value) for name, value in patient.variables.items()}):
        fix = Fix("safe", "Go back", change=Change(renew=("maths",), as_of_release="plots"))
        assert [move.new for move in make_plan(snapshot, fix, Tools(snapshot), seek=None).moves] == ["2.0"]


@pytest.mark.parametrize(("name", "is_compiled"), [("pillow", False), ("pyyaml", True), ("pyyaml", False)])
@pytest.mark.slow
def test_a_compiled_package_is_added_as_a_wheel_and_a_pure_one_in_its_newest_release(patient, name, is_compiled):
    module = {"pillow": "PIL", "pyyaml": "yaml"}[name]
    wheel = patient.index.add(name, "1.0", module=module)
    patient.index.as_source_only(patient.index.add(name, "2.0", module=module))
    if is_compiled:
        tagged = wheel.rename(wheel.with_name(f"{name}-1.0-cp36-abi3-{next(sys_tags()).platform}.whl"))
        page = patient.index.folder / f"simple/{name}/index.html"
        page.write_text(page.read_text().replace(wheel.name, tagged.name))
    patient.install()
    assert patient.fix(f"import {module}")["exit_status"] == 0
    assert patient.version(name) == ("1.0" if is_compiled or name == "pillow" else "2.0")


def test_the_fork_that_a_library_prefers_is_installed_for_a_name_that_the_original_lacks(patient):
    prefers = "try:\n    import pydot_ng as pydot\nexcept ImportError:\n    import pydot\npydot.find_graphviz()"
    patient.index.add("plots", "1.0", prefers)
    patient.index.add("pydot", "1.4")
    patient.index.add("pydot-ng", "2.0", "def find_graphviz(): pass")
    patient.install("plots", "pydot")
    assert (patient.fix("import plots")["exit_status"], patient.version("pydot-ng")) == (0, "2.0")


def test_an_added_package_with_no_release_of_the_projects_date_is_not_todays(patient):
    patient.index.add_tensorflow("2.10.1")
    for version, day in (("0.1", "2023-09-01"), ("0.2", "2026-01-01")):
        patient.index.add("games", version, date=day)
    patient.python = patient.index.environment(patient.project / "env", "tensorflow==2.10.1")
    snapshot = replace(collect(str(patient.python), quick=True), project_date="2023-06-01")
    with mock.patch.dict(os.environ, {name: str(value) for name, value in patient.variables.items()}):
        fix = Fix("safe", "Install games", change=Change(require=("games>=0.0.17",)))
        assert [move.new for move in make_plan(snapshot, fix, Tools(snapshot), seek=None).moves] == ["0.1"]


@pytest.mark.parametrize("form", ["{}", "try:\n    {}\nexcept Exception as error:\n    print('Error loading:', error)"])
def test_the_models_stamp_decides_which_keras(patient, project, form):
    refuses = f"def load_model(file):\n    raise TypeError('Error when deserializing')\n{pretend.answering_anything()}"
    patient.index.add("keras", "3.13.2", pretend.answering_anything())
    patient.index.add("keras", "3.12.1", refuses)
    patient.index.add("tf-keras", "2.22.0")
    patient.install("keras==3.12.1")
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as model:
        model.writestr("metadata.json", json.dumps({"keras_version": "3.13.2"}))
        model.writestr("config.json", "{}")
    (project / "net.keras").write_bytes(archive.getvalue())
    document = patient.fix("import keras\n" + form.format("keras.load_model('net.keras')"))
    assert (document["exit_status"], outcomes(document), patient.version("keras")) == (0, ["kept"], "3.13.2")


@pytest.mark.parametrize("command", [("pytest",), ("python", "-m", "pytest")])
@pytest.mark.parametrize("flags", [(), ("--new-env", "new")])
@pytest.mark.slow
def test_the_commands_own_program_is_installed(patient, command, flags):
    patient.index.add(
        "pytest",
        "8.0",
        "def main(): import tensorflow",
        files={"pytest/__main__.py": "import tensorflow"},
        scripts={"pytest": "pytest:main"},
    )
    patient.install()
    patient.variables["PATH"] = "/usr/bin:/bin"
    assert patient.fix("", *flags, command=("--", *command))["exit_status"] == 0


def new_environment(patient, script, *flags):
    patient.index.add("keras", "2.15.0", pretend.answering_anything(), date="2023-11-07")
    patient.index.add("numpy", "1.26.4", pretend.answering_anything(), date="2023-11-07")
    raises = "def {}():\n    raise TypeError('no')\n"
    patient.index.add_tensorflow("2.22.1", raises.format("first"), date="2026-12-22")
    patient.index.add_tensorflow("2.15.1", raises.format("second"), requires=["keras==2.15.*"], date="2024-03-08")
    patient.python = sys.executable
    return patient.fix(script, "--new-env", "new", *flags)


def test_of_several_environments_the_one_that_got_furthest_is_kept(patient):
    document = new_environment(patient, "getattr(tf, 'first')()\ngetattr(tf, 'second')()")
    assert (document["exit_status"], document["target"]["tensorflow_version"]) == (1, "2.15.1")


def test_a_plain_bug_ends_the_search_at_the_first_run(patient, tmp_path):
    document = new_environment(patient, f"open('{tmp_path}/runs', 'a').write('x')\nprint(modle)")
    assert (document["exit_status"], (tmp_path / "runs").read_text()) == (1, "x")


@pytest.mark.parametrize("flags", [(), ("--new-env", "new")])
def test_a_preview_ends_in_the_command_with_all_its_flags(patient, flags):
    patient.install()
    document = support.checked(patient.run(*patient.arguments("", "--unsafe", "--timeout", "900", *flags)))
    assert all(words in document["next_command"] for words in ("--apply", "--unsafe", "--timeout 900", *flags))


def test_the_advice_is_never_the_tensorflow_that_has_just_failed(patient):
    patient.index.add_tensorflow("2.22.1", lacks=["contrib"], date="2026-12-22")
    patient.python = sys.executable
    document = patient.fix("tf.contrib.layers", "--new-env", "new", "--tensorflow", "2.22.1")
    commands = [command for found in document["findings"] if found["fix"] for command in found["fix"]["commands"]]
    advice = [command for command in (*commands, document["next_command"] or "") if "--new-env" in command]
    assert advice and not any("--tensorflow" in command for command in advice)


def test_a_release_whose_file_spells_its_version_otherwise_counts_as_installed(patient):
    patient.install()
    wheel = patient.index.add("nltk", "3.3")
    renamed = wheel.rename(wheel.with_name(wheel.name.replace("3.3", "3.3.0")))
    page = patient.index.folder / "simple/nltk/index.html"
    page.write_text(page.read_text().replace(wheel.name, renamed.name))
    assert patient.fix("import tensorflow, nltk")["exit_status"] == 0


def test_no_keras_is_looked_into_for_a_name_that_none_ever_had(patient):
    for version in ("3.10.0", "3.12.1"):
        patient.index.add("keras", version, pretend.answering_anything(), files={"keras/callbacks.py": ""})
    patient.install("keras")
    done = patient.run(*patient.arguments("from keras.callbacks import EarlyStoppingF1", "--apply"))
    assert (done.returncode, "EarlyStoppingF1" in done.stdout, "Looking into" in done.stderr) == (1, True, False)
