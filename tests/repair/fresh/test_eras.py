"""Which TensorFlow and Keras are built next, after the command has failed."""

from datetime import date

import pytest

from tests.snapshots import SITE, snapshot
from tfdoctor.finding import Diagnosis
from tfdoctor.project.code.read import read_code
from tfdoctor.repair.fresh import eras
from tfdoctor.repair.fresh.choose import Choice
from tfdoctor.repair.fresh.explained import title
from tfdoctor.repair.fresh.options import ranked_options
from tfdoctor.repair.fresh.packages import PackageSet
from tfdoctor.repair.fresh.project import Project
from tfdoctor.repair.search.lessons import Lessons
from tfdoctor.repair.search.state import State
from tfdoctor.snapshot.code import Code
from tfdoctor.snapshot.job import Job
from tfdoctor.snapshot.needs import Needs
from tfdoctor.snapshot.stage import COMMAND, Stage

STANDALONE, INSIDE = "import keras", "from tensorflow import keras"


@pytest.fixture
def left_after(project, monkeypatch):
    monkeypatch.chdir(project)

    def run(script, committed, keras, raiser, requirements="", named=()):
        (project / "train.py").write_text(script)
        (project / "requirements.txt").write_text(requirements)
        code = read_code(["train.py"])
        known = Project(snapshot(), code)
        known.date = date.fromisoformat(committed)
        first, *_ = options = ranked_options(known, known.wants(known.likely_python))
        frames = f'  File "train.py", line 1, in <module>\n  File "{SITE}/{raiser}/a.py", line 2, in check\n'
        log = f"Traceback (most recent call last):\n{frames}ValueError: This is not accepted.\n"
        job = Job(Stage(COMMAND, "failed", exit_status=1, stderr=log))
        failed = snapshot(f"tensorflow {first.version}", f"keras {keras}", code=code, job=job)
        return eras.after_failure(options, first, State(failed, Diagnosis()), Lessons(), named)

    return run


@pytest.mark.parametrize(("script", "following"), [(STANDALONE, ("2.15.1", False)), (INSIDE, ("2.16.1", True))])
def test_tf_keras_is_not_built_for_a_program_that_imports_keras_itself(left_after, script, following):
    option = left_after(script, "2024-04-22", "3.2.1", "keras", "tensorflow==2.16.1")[0]
    assert (option.version, option.legacy) == following


@pytest.mark.parametrize(("raiser", "is_tried_again"), [("keras", False), ("tensorflow", True)])
def test_the_same_keras_is_tried_again_only_if_tensorflow_had_a_part(left_after, raiser, is_tried_again):
    left = left_after(STANDALONE, "2017-03-03", "1.2.2", raiser)
    assert left
    assert any("1.2" in option.keras for option in left) == is_tried_again


def test_a_release_of_the_same_era_is_built_if_only_it_has_the_names_of_the_code(left_after):
    script, pins = "from keras.optimizer_v2.adam import Adam", "tensorflow==2.10.1\nkeras==2.10.0"
    assert left_after(script, "2024-10-24", "2.10.0", "cv2", pins)[0].version.startswith("2.8.")


@pytest.mark.parametrize(("argument", "keras"), [("steps_per_epoch", "2.0"), ("samples_per_epoch", "1.2")])
def test_an_argument_of_keras_2_overrules_an_earlier_date(project, monkeypatch, argument, keras):
    monkeypatch.chdir(project)
    (project / "train.py").write_text(f"import keras\nmodel.fit_generator(batches, {argument}=9)")
    known = Project(snapshot(), read_code(["train.py"]))
    known.date = date(2017, 3, 3)
    assert ranked_options(known, known.wants(known.likely_python))[0].keras[0] == keras


def test_the_title_names_the_keras_that_a_later_fix_has_brought():
    known = Project(snapshot(), Code())
    option = ranked_options(known, known.wants(known.likely_python))[0]
    choice = Choice(option, "3.11", "tensorflow", PackageSet({"keras": "3.5.0"}, None, "", ()), Needs())
    assert ", Keras 3.5.0 and" in title(choice)
    assert ", Keras 3.6.0, tf-keras 2.17.0 and" in title(choice, {"keras": "3.6.0", "tf-keras": "2.17.0"})


@pytest.mark.parametrize(("named", "following"), [(["1.4"], "1.4.1"), ([], "1.15.5")])
def test_the_very_series_that_the_authors_name_is_built_next(left_after, named, following):
    script = "import tensorflow as tf\ntf.contrib.learn, tf.data.Dataset"
    assert left_after(script, "2018-06-04", "2.1.6", "absl", named=named)[0].version == following
