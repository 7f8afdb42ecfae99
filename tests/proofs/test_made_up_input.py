"""The second run of a server, in which the part that uses its model gets made-up input."""

import socket
from pathlib import Path

import pytest

from tests import support
from tests.proofs.test_real import tensorflow_1
from tfdoctor.collect.interpreter import read_interpreter
from tfdoctor.engine.job import how_it_went
from tfdoctor.logs.stages import failure_of
from tfdoctor.project.code.routes import Route
from tfdoctor.repair.proofs import write_watch
from tfdoctor.repair.proofs.replies import with_replies
from tfdoctor.repair.proofs.runs import runs_in_project
from tfdoctor.repair.search.comparison import way
from tfdoctor.snapshot.job import Job, Reply
from tfdoctor.snapshot.stage import COMMAND, Stage

is_confined = pytest.mark.skipif(not write_watch.is_available(), reason="the second run needs seccomp")

FLASK = """
import socket, flask, PIL.Image
from flask import request
app = flask.Flask(__name__)
@app.route("/")
def index():
    return "up"
@app.route("/predict", methods=["POST"])
def predict():
    picture = PIL.Image.open(request.files["image"]).convert("RGB")
    {}
app.run("0.0.0.0", 0)
"""
TRIES_TO_LEAVE = """open("model.h5", "w").write("lost")
    tcp = socket.socket().connect_ex(("127.0.0.1", {port}))
    try:
        socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", {port}))
    except OSError as udp:
        return "%s %s %s %s" % (picture.size, request.form["age"], tcp, udp.errno)"""
FASTAPI = """
import fastapi, pydantic, uvicorn
app = fastapi.FastAPI()
class Sent(pydantic.BaseModel):
    age: int
@app.post("/predict")
def predict(sent: Sent):
    return model(sent.age + 1)
uvicorn.run(app, port=0)
"""
PAGE = """
import streamlit as st, PIL.Image
upload = st.sidebar.file_uploader("Picture", type=["jpg"])
if st.button("Delete all"):
    import pressed_the_wrong_button
if upload and st.button("Predict") and upload.name.endswith(".jpg") and PIL.Image.open(upload).size:
    {}
"""
KERAS_IN_FLASK = """
import numpy as np, tensorflow as tf
from flask import Flask, request
app = Flask(__name__)
model = tf.keras.Sequential([tf.keras.layers.Dense(2, input_shape=(1,))])
@app.route("/predict", methods=["POST"])
def predict():
    return str(model.predict(np.array([[float(request.form["age"])]])))
app.run(port=0)
"""


def raised(error, function="predict", source="model(x)"):
    return f'Traceback (most recent call last):\n  File "/p/app.py", line 9, in {function}\n    {source}\n{error}\n'


NO_FILE = "FileNotFoundError: [Errno 2] No such file or directory: 'uploads/tfdoctor.png'"


@pytest.mark.parametrize(
    ("output", "status", "text", "passed"),
    [
        (raised("ModuleNotFoundError: No module named 'PIL'"), 500, "", False),
        (raised("AttributeError: module 'scipy.misc' has no attribute 'imresize'"), 500, "", False),
        (raised("ValueError: Tensor out:0 is not an element of this graph."), 500, "", False),
        (raised(NO_FILE, source="upload.save(path)"), 500, "", False),
        ("", 200, """{"error": "module 'numpy' has no attribute 'float'"}""", False),
        ("", 400, '{"error": "Tensor \\"out:0\\" is not an element of this graph."}', False),
        (raised(NO_FILE, source="open(path)"), 500, "", True),
        (raised("ValueError: cannot reshape array of size 3 into shape (1,784)"), 500, "", True),
        (raised("AttributeError: 'str' object has no attribute 'shape'"), 500, "", True),
        (raised("AttributeError: 'NoneType' object has no attribute 'shape'"), 500, "", True),
        (raised("OSError: [Errno 101] Network is unreachable"), 500, "", True),
        (raised("ModuleNotFoundError: No module named 'optional'", function="<module>"), 500, "", True),
        ("", 400, '{"error": "No face was found"}', True),
    ],
)
def test_only_an_error_that_any_input_gives_counts(output, status, text, passed):
    served = Job(Stage(COMMAND, "passed", 1), True, "serving", answer=200)
    reply = Reply("POST /predict", status, text)
    asked = Job(Stage(COMMAND, "passed", 1, stderr=output), True, "serving", answer=200, replies=(reply,))
    job = with_replies(served, asked, [Route("POST", "/predict", "predict", ())])
    assert (job.passed, job.replies[0].status) == (passed, status)
    at_its_start = Job(Stage(COMMAND, "failed", 1, stderr=raised("ImportError: no cv2", function="<module>")))
    assert way(at_its_start, job) == "on"


@pytest.fixture
def serve(project, monkeypatch, tmp_path):
    monkeypatch.chdir(project)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))

    def once(script, words=("python", "app.py"), packages=("flask", "fastapi", "uvicorn", "pillow")):
        Path("app.py").write_text(script)
        with runs_in_project(False, print, lambda _: None) as runs:
            job = runs.run(words, read_interpreter(support.shared_environment(*packages))[0], 60)
            runs.settle(job)
            return job

    return once


@is_confined
@pytest.mark.real
def test_a_route_gets_a_picture_and_can_neither_keep_a_file_nor_reach_a_server(serve):
    Path("model.h5").write_text("three days of training")
    with socket.create_server(("127.0.0.1", 0)) as database:
        job = serve(FLASK.format(TRIES_TO_LEAVE.format(port=database.getsockname()[1])))
    assert job.passed and job.replies == (Reply("POST /predict", 200, "(256, 256) 1 101 101"),)
    assert "and a made-up POST /predict with 200; its other routes" in how_it_went(job)
    assert Path("model.h5").read_text() == "three days of training"


@is_confined
@pytest.mark.real
def test_an_error_that_a_route_only_prints_counts(serve):
    job = serve(FLASK.format("try: PIL.Image.ANTIALIAS\n    except Exception as e: print('Error:', e)\n    return ''"))
    assert (job.passed, failure_of(job.stage).missing.name) == (False, "ANTIALIAS")


@is_confined
@pytest.mark.real
def test_fastapi_fails_by_a_name_that_only_its_route_uses(serve):
    job = serve(FASTAPI)
    assert failure_of(job.stage).headline == "NameError: name 'model' is not defined"
    assert how_it_went(job) == "started its server, which failed on a made-up POST /predict"


@is_confined
@pytest.mark.real
@pytest.mark.parametrize(("line", "passed", "error"), [("import absent", False, ""), ("1 / 0", True, "ZeroDivision")])
def test_a_page_gets_a_picture_and_has_its_button_pressed(serve, line, passed, error):
    with socket.create_server(("127.0.0.1", 0)) as free:
        words = ("streamlit", "run", "app.py", f"--server.port={free.getsockname()[1]}")
    job = serve(PAGE.format(line), words, ("streamlit",))
    assert (job.passed, job.replies[0].error[:12]) == (passed, error)
    assert passed or failure_of(job.stage).missing.name == "absent"


@is_confined
@pytest.mark.real
def test_a_model_of_tensorflow_1_is_served_from_the_thread_that_made_it(project, tmp_path):
    target = support.linked_copy(Path(tensorflow_1()).parents[1], project / "env")
    support.install(support.interpreter_in(target), "flask")
    (project / "work").mkdir()
    (project / "work/app.py").write_text(KERAS_IN_FLASK)
    words = ("fix", "--apply", "--python", target, "--", "python", "app.py")
    result = support.tfdoctor(*words, cwd=project / "work", env={"XDG_STATE_HOME": tmp_path})
    said = " ".join(result.stdout.split())
    assert result.returncode == 0 and "Let Flask answer in the thread" in said and "POST /predict with 200" in said
