"""The second run of a job that is still training at the time limit."""

import os
import socket
import subprocess
from pathlib import Path

import psutil
import pytest
from uv import find_uv_bin

from tests import support
from tests.proofs.test_notebooks import with_kernel, write
from tests.proofs.test_real import tensorflow_1
from tfdoctor.collect.interpreter import read_interpreter
from tfdoctor.engine.job import how_it_went
from tfdoctor.logs.stages import failure_of
from tfdoctor.repair.proofs import write_watch
from tfdoctor.repair.proofs.kept_aside import what_is_kept
from tfdoctor.repair.proofs.runs import runs_in_project
from tfdoctor.snapshot.job import Job
from tfdoctor.snapshot.stage import COMMAND, Stage

pytestmark = pytest.mark.skipif(not write_watch.is_available(), reason="a short run needs seccomp")

# It has Keras's layout, and trains for ever unless it is asked for one epoch.
KERAS = """
import types
class Model:
    def __init__(self): pass
    def fit(self, x=None, y=None, batch_size=None, epochs=1, verbose=1):
        assert len(x) != 64 or int("the rows were cut")
        while epochs > 1:
            print("loss:" * verbose, sum(range(10**6)))
        return types.SimpleNamespace(epoch=[0], history={"loss": [1.0]})
    def evaluate(self, refusal):
        raise ValueError(refusal)
    load_weights = evaluate
"""
TRAINS = "import os, socket, keras, plots\nhistory = keras.Model().fit([1], [1], epochs=5).history\n"


@pytest.fixture
def run(patient, monkeypatch, tmp_path):
    monkeypatch.chdir(patient.project)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    keras = support.site_packages(patient.python) / "keras"
    keras.mkdir(exist_ok=True)
    for name, text in {
        "training": KERAS,
        "layers": "",
        "__init__": "from .training import Model\nfrom . import layers",
    }.items():
        (keras / f"{name}.py").unlink(missing_ok=True)
        (keras / f"{name}.py").write_text(text)

    def once(after, before="", times=1, words=("python", "train.py"), timeout=3):
        Path("train.py").write_text(f"{before}\n{TRAINS}{after}\n")
        with runs_in_project(True, print, lambda _: None) as runs:
            jobs = [runs.run(words, read_interpreter(patient.python)[0], timeout) for _ in range(times)]
            runs.settle(jobs[-1])
            once.runs = runs
            return jobs[-1]

    return once


def test_the_code_after_the_training_runs_and_leaves_nothing(run, tmp_path):
    Path("model.h5").write_text("three days of training")
    new = tmp_path / "elsewhere" / "model.h5"
    after = f"assert len(history['loss']) == 5\nos.makedirs({str(new.parent)!r})\n"
    job = run(f"{after}for path in ('model.h5', {str(new)!r}) * 2:\n    open(path, 'w').write('one step')")
    assert job.passed and job.hid_nothing and not job.ran_to_its_end
    assert how_it_went(job).endswith("; it ran to its end in a run with the training cut short")
    assert (Path("model.h5").read_text(), new.parent.exists()) == ("three days of training", False)


@pytest.mark.parametrize(
    ("after", "is_fault"),
    [
        ("plots.draw()", True),
        ("history['acc']", True),
        ("keras.Model().predict_classes()", True),
        ("open('weights-05.h5')", False),
        ("assert history['loss'][-1] < 0.1", False),
        ("print(best_model); best_model = 1", False),
        ("print(misspelled)", True),
        ("print(model)\ndef build():\n    model = 1", True),
        ("print(model)\ndef build():\n    global model\n    model = 1", False),
        ("print(model)\nfor model in ():\n    pass", False),
        ("self = keras.Model(); self.lr = keras.Model().lr", True),
        ("self = keras.Model(); self.lr = 1; self.fit(lr=self.lr)", True),
        ("self = keras.Model(); print(self.best); self.best = 1", False),
        ("raise OSError('Cannot assign a device for operation')", True),
        ("keras.Model().evaluate('The rank is unknown.')", True),
        ("keras.Model().evaluate('The input is empty.')", False),
        ("keras.Model().load_weights('The checkpoint has another form.')", False),
        ("keras.Model().fit([1] * 99)", False),
        ("'%d' % history['loss']", True),
        ("best = 0; best[0]", False),
        ("max([])", False),
        ("None.save()", False),
    ],
)
def test_only_a_failure_that_a_full_training_would_have_too_counts(run, after, is_fault):
    job = run(after)
    assert (job.passed, job.hid_nothing) == (not is_fault, False)
    assert failure_of((job.short or job).stage).own_frame.line == 4


@pytest.mark.parametrize(
    ("after", "passed"), [("import keras; keras.layers.merge", False), ("import downloaded", True)]
)
def test_after_a_refusal_only_a_librarys_interface_counts(run, after, passed):
    assert run(f"try: socket.socket()\nexcept OSError: pass\n{after}").passed == passed


ANSWERS_FIRST = """
import sys, importlib.machinery
class Tracker:
    def find_spec(self, name, path=None, target=None):
        return importlib.machinery.PathFinder.find_spec(name, path) if name == "keras.training" else None
sys.meta_path.insert(0, Tracker())
"""


def test_another_finder_does_not_hide_the_training(run):
    assert run("pass", before=ANSWERS_FIRST).hid_nothing


@pytest.mark.real
def test_a_notebook_gets_more_time_while_it_reaches_new_cells(patient, project, request):
    with_kernel(patient, project)
    run = request.getfixturevalue("run")
    write(Path("a.ipynb"), TRAINS, *["import time; time.sleep(1)"] * 9, "plots.draw()")
    assert failure_of(run("", words=["a.ipynb"], timeout=7).stage).missing.name == "scipy"


def test_a_syntax_error_after_the_training_counts(run):
    Path("report.py").write_text("tensorboard --logdir='logs'")
    job = run("import report")
    assert (job.passed, failure_of(job.stage).exception) == (False, "SyntaxError")


def test_a_failure_after_the_training_is_next_looked_for_by_the_short_run_alone(run):
    job = run("plots.draw()", times=2)
    assert (job.is_short, job.number) == (True, 3)


# It starts its steps only once tfdoctor has taken its stack.
BETWEEN_STEPS = """
import glob, os, keras
job = os.environ["TFDOCTOR_JOB"]
while "cut-short" not in job and not any(map(os.path.getsize, glob.glob(job + "/notes/*.stack"))):
    pass
keras.Model().fit([1], epochs=5, verbose=0)
"""


def test_a_silent_loop_is_cut_short_though_it_is_between_two_steps_at_the_limit(run):
    job = run("", before=BETWEEN_STEPS)
    assert job.seen == "computing" and job.hid_nothing


OWN_BATCHES = """
import inspect, itertools, keras
def batch_iter():
    yield from itertools.count()
class Data:
    def __iter__(self):
        yield from itertools.count()
def folds():
    yield from "abc"
model, seen = keras.Model(), []
for fold in folds():
    for number, batch in enumerate(batch_iter()):
        model.fit([1], epochs=5)
    for batch in Data():
        model.fit([1], epochs=5)
    seen.append(fold)
assert seen == list("abc") and inspect.isgenerator(batch_iter()) and len(list(zip("abc", Data()))) == 3
"""


def test_a_loop_over_the_programs_own_batches_is_cut_short(run):
    job = run("", before=OWN_BATCHES)
    assert job.hid_nothing, job.short.stage.stderr


FAILS_AT_FIRST = "os.environ['TFDOCTOR_JOB'].endswith('run-1/work')"


def test_the_failure_of_a_full_run_counts_when_only_the_short_run_gets_that_far(run, monkeypatch):
    trains = TRAINS.replace("epochs=5", f"epochs=1 if {FAILS_AT_FIRST} else 5")
    monkeypatch.setattr(f"{__name__}.TRAINS", trains)
    job = run("max([])", times=2)
    assert (job.passed, job.is_short) == (False, True)


@pytest.mark.parametrize(("failed_after", "next_limit"), [(1, 3), (2.5, 5), (5, 6)])
def test_a_slower_run_gets_the_time_to_reach_an_earlier_failure(run, monkeypatch, failed_after, next_limit):
    limits, failed = [], Job(Stage(COMMAND, "failed", failed_after))
    monkeypatch.setattr("tfdoctor.repair.proofs.runs.run_job", lambda *given: limits.append(given[2]) or failed)
    run("", times=2)
    assert limits == [3, next_limit]


def test_another_error_at_the_same_line_is_no_cure(run):
    is_first = "os.environ['TFDOCTOR_JOB'].endswith('run-2-cut-short/work')"
    job = run(f"plots.missing if {is_first} else 1 / 0", times=2)
    assert (job.passed, failure_of(job.stage).exception) == (False, "ZeroDivisionError")


@pytest.mark.parametrize(
    "change", ["open({!r}, 'w')", "os.remove({!r})", "os.rename({!r}, 'here')", "os.chmod({!r}, 0)"]
)
def test_a_file_outside_the_project_is_not_touched(run, tmp_path, change):
    (model := tmp_path / "model.h5").write_text("three days of training")
    before = model.stat()
    job = run(f"try:\n    {change.format(str(model))}\nexcept OSError:\n    plots.draw()")
    assert job.passed and job.short.stage.broke
    assert model.stat() == before


def test_a_folder_that_an_earlier_run_left_outside_the_project_is_not_in_the_way(run, tmp_path):
    data = tmp_path / "data"
    before = f"import os\nos.mkdir('{data}')\nos.mkdir('{data}/a')\nprint(os.getpid(), file=open('{data}/a/log', 'a'))"
    job = run(f"try:\n    os.mkdir('{data}')\nexcept FileExistsError:\n    print('only once')", before, times=2)
    assert job.hid_nothing and "only once" in job.short.stage.stderr
    # Those of the two short runs were taken back.
    assert len((data / "a/log").read_text().split()) == 2


def test_a_file_from_outside_the_project_is_named_by_its_whole_path(run, tmp_path):
    run(f"open('{tmp_path}/scores', 'w'), open('plot', 'w')")
    assert f"(plot, {tmp_path}/scores)" in what_is_kept(run.runs.files)[0]


def test_a_folder_of_the_users_cannot_be_made_again(run, tmp_path):
    (tmp_path / "data").mkdir()
    job = run("", before=f"import os\nos.mkdir('{tmp_path}/data')", times=2)
    assert failure_of(job.stage).exception == "FileExistsError"


def test_its_temporary_files_are_not_kept(run, tmp_path):
    job = run("import tempfile\nprint(tempfile.mkstemp(dir=tempfile.mkdtemp())[1])")
    assert job.hid_nothing and not Path(job.short.stage.stderr.split()[-1]).parent.exists()
    assert list(tmp_path.glob("state/**/output")) == []


def test_it_may_stop_only_its_own_processes(run):
    # A grandchild whose parent has ended is not below this process, as another program of the user's is not.
    other = int(subprocess.run(["sh", "-c", "sleep 60 >/dev/null & echo $!"], stdout=subprocess.PIPE).stdout)
    try:
        own = "import subprocess\nworker = subprocess.Popen(['sleep', '60'])\nworker.kill()\nworker.wait()\n"
        job = run(f"{own}os.kill({other}, 9)")
        assert failure_of(job.short.stage).own_frame.line == 8
        assert psutil.Process(other).status() != psutil.STATUS_ZOMBIE
    finally:
        os.kill(other, 9)


def test_nothing_is_committed(run):
    os.mkdir(".git")
    assert run("open('.git/index.lock', 'w')").short.stage.broke
    assert os.listdir(".git") == []


@pytest.mark.parametrize("kind", ["network", "file", "abstract"])
def test_no_server_is_reached(run, project, kind):
    family = socket.AF_INET if kind == "network" else socket.AF_UNIX
    addresses = {"network": ("127.0.0.1", 0), "file": "database", "abstract": f"\0{project.name}"}
    with socket.socket(family) as server:
        server.bind(addresses[kind])
        server.listen()
        server.setblocking(False)
        job = run(f"socket.socket({int(family)}).connect({server.getsockname()!r})")
        assert job.passed and "unreachable" in job.short.stage.stderr
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_short_run_that_does_not_get_to_the_training_says_nothing(run):
    job = run("plots.draw()", before="import socket; socket.socket()")
    assert job.passed and job.short is None


@pytest.mark.parametrize("command", ["python -u train.py", "python -m train", "bash all.sh"])
def test_an_undefined_name_is_found_in_whichever_script_was_running(run, monkeypatch, command):
    monkeypatch.setenv("TFDOCTOR_COPY_PROJECT", "1")
    Path("all.sh").write_text("false && python other.py\npython train.py")
    Path("other.py").write_text("print(never_run)")
    name, place = run("print(histroy)", words=command.split()).undefined
    assert (name, place.file, place.line) == ("histroy", "train.py", 4)


def test_there_is_no_short_run_where_it_cannot_be_confined(run, monkeypatch):
    monkeypatch.setenv("TFDOCTOR_COPY_PROJECT", "1")
    job = run("plots.draw()")
    assert (job.passed, job.short, job.number) == (True, None, 1)


REAL = """
import itertools, numpy as np, {0}
keras = {0}
model = keras.models.Sequential([keras.layers.Dense(8, input_shape=(4,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
x, y = np.random.rand(10**6, 4), np.random.rand(10**6)
batches = ((x[:8], y[:8]) for _ in itertools.count())
streaming = getattr(model, "fit_generator", model.fit)
first = model.fit(x, y, 4, 1000, validation_split=0.1)
for record in (
    first,
    model.fit([x], y, epochs=1000, validation_data=([x], y)),
    streaming(batches, steps_per_epoch=10**6, epochs=1000, validation_data=batches, validation_steps=10**6),
):
    assert len(record.epoch) == len(record.history["val_loss"]) == 1000
"""


def standalone_keras():
    wanted = ("tensorflow==1.15.5", "protobuf==3.20.3", "keras==2.2.4", "ipykernel")
    return support.shared_environment(*wanted, python="3.7")


@pytest.mark.real
@pytest.mark.parametrize(
    ("python", "keras", "program"),
    [
        (support.keras3_python, "keras", "train.py"),
        (support.keras2_python, "tensorflow.keras", "train.py"),
        (tensorflow_1, "tensorflow.keras", "train.py"),
        (standalone_keras, "keras", "train.ipynb"),
    ],
)
def test_each_keras_is_cut_short(project, tmp_path, monkeypatch, python, keras, program):
    monkeypatch.chdir(project)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    Path("train.py").write_text(REAL.format(keras))
    write(Path("train.ipynb"), REAL.format(keras))
    words = [program] if program.endswith(".ipynb") else ["python", program]
    with runs_in_project(False, print, lambda _: None) as runs:
        job = runs.run(words, read_interpreter(python())[0], 30)
    assert job.interrupted and job.hid_nothing, (job.short or job).stage.stderr[-3000:]


IN_A_SESSION = """
import tensorflow as tf
from six.moves import range
weights = tf.Variable(tf.ones((500, 500)))
step = tf.train.AdamOptimizer().minimize(tf.reduce_sum(tf.matmul(weights, weights)), tf.Variable(0))
session = tf.Session()
session.run(tf.global_variables_initializer())
train, look = lambda: session.run({"step": [step]}), lambda: session.run(weights)
"""
ON_BATCHES = """
import numpy as np, tensorflow as tf
model = tf.keras.models.Sequential([tf.keras.layers.Dense(2000, input_shape=(2000,)), tf.keras.layers.Dense(1)])
model.compile("sgd", "mse")
@tf.function
def count(limit):
    total = 0
    for _ in range(limit):
        total += 1
    return total
assert count(tf.constant(7)) == count(7) == 7
x = np.zeros((500, 2000))
train, look = lambda: model.train_on_batch(x, x[:, 0]), lambda: model(x[:1])
"""
WITH_A_TAPE = """
import tensorflow as tf
from tqdm import tqdm, trange
model, optimizer = tf.keras.models.Sequential([tf.keras.layers.Dense(500)]), tf.keras.optimizers.Adam()
model.build((None, 500))
{decorator}
def step(x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(model(x) ** 2)
    optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables))
    return loss
batches, epochs = tf.data.Dataset.from_tensors(tf.ones((2000, 500))).repeat(), []
for number, x in enumerate(batches.take(7)):
    model(x)
assert number == 6 and len([x for x in batches.take(7)]) == 7
for fold in tqdm("abc"):
    for epoch in trange(10**6):
        for number, x in enumerate(batches):
            print("loss:", float(step(x)))
        epochs.append(epoch)
assert epochs == [0, 10**6 - 1] * 3
train, look = lambda: optimizer.apply_gradients([(v * 0, v) for v in model.trainable_variables]), lambda: model(x)
"""
AN_ESTIMATOR = """
import tensorflow as tf
data = lambda: tf.data.Dataset.from_tensors(({"x": [[1.0]]}, [[1.0]])).repeat()
estimator = tf.estimator.LinearRegressor([tf.feature_column.numeric_column("x")])
estimator.train(data, None, 10**9).train(input_fn=data, max_steps=10**9)
assert estimator.get_variable_value("global_step") == 2
"""
LOOPS = """
seen, kept = [], range(10)
for number in range(10):
    look()
    seen.append(number)
for fold in range(3):
    for epoch in range(1, 10**6):
        for _ in range(10**6):
            train()
        seen.append(epoch)
assert seen == list(kept) + [1, 10**6 - 1] * 3 and kept[3] == 3
"""


@pytest.mark.real
@pytest.mark.parametrize(
    ("python", "start", "program"),
    [
        (standalone_keras, IN_A_SESSION, "train.ipynb"),
        (tensorflow_1, AN_ESTIMATOR + IN_A_SESSION, "train.py"),
        (support.keras2_python, ON_BATCHES, "train.py"),
        (support.keras3_python, ON_BATCHES, "train.py"),
        (support.keras2_python, WITH_A_TAPE.format(decorator="@tf.function"), "train.py"),
        (support.keras3_python, WITH_A_TAPE.format(decorator=""), "train.py"),
    ],
    ids=["session", "estimator", "keras-2", "keras-3", "traced-tape", "eager-tape"],
)
def test_only_the_long_loops_that_train_are_cut_short(project, tmp_path, monkeypatch, python, start, program):
    monkeypatch.chdir(project)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    Path("train.py").write_text(start + LOOPS)
    if "tqdm" in start:
        subprocess.run([find_uv_bin(), "pip", "install", "-q", "--target", tmp_path / "bars", "tqdm"], check=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "bars") * ("tqdm" in start))
    write(Path("train.ipynb"), start, LOOPS)
    words = [program] if program.endswith(".ipynb") else ["python", program]
    with runs_in_project(False, print, lambda _: None) as runs:
        job = runs.run(words, read_interpreter(python())[0], 25)
    assert job.interrupted and job.hid_nothing, (job.short or job).stage.stderr[-3000:]
