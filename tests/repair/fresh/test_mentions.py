"""The TensorFlow that a README or a Dockerfile names decides among the releases that fit the code."""

import json
from datetime import date

import pytest

from tests.snapshots import snapshot
from tfdoctor.project.code.read import read_code
from tfdoctor.repair.fresh.options import authors_release, ranked_options
from tfdoctor.repair.fresh.project import Project
from tfdoctor.snapshot.names import series

ANY_RELEASE = "import tensorflow as tf\ntf.constant(1)"


@pytest.fixture
def chosen(project, monkeypatch):
    monkeypatch.chdir(project)

    def choose(files, committed=date(2023, 9, 1)):
        for name, text in {"train.py": ANY_RELEASE, **files}.items():
            (project / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        known = Project(snapshot(), read_code(["train.py"]))
        known.date = committed
        first = ranked_options(known, known.wants(known.likely_python))[0]
        line = authors_release(known, first)
        return series(first.version), line and line.place

    return choose


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("README.md", "Tested with TensorFlow 2.2.", "2.3"),
        ("README.md", "* **Tensorflow-gpu**: v1.15.2", "1.15"),
        ("README.md", "| tensorflow | 2.6.0 |", "2.10"),
        ("README.md", "pip install tensorflow==2.0", "2.3"),
        ("readme.txt", "TensorFlow (version 1.4) or TensorFlow 1.12\r\n".encode("utf-16"), "1.14"),
        ("Dockerfile", "FROM tensorflow/tensorflow:1.12.0-gpu-py3", "1.14"),
        ("Dockerfile.gpu", "RUN pip install tensorflow-gpu==2.1.0", "2.3"),
    ],
)
def test_the_named_era_comes_before_the_date(chosen, name, text, expected):
    assert chosen({name: text}) == (expected, f"{name}:1")


@pytest.mark.parametrize(
    "text",
    [
        "A model in TensorFlow 2.0",
        "TensorFlow >= 1.4",
        "TensorFlow 1.12+",
        "TensorFlow 2.2.0 or later",
        "Ported from TensorFlow 1.4 to TensorFlow 2.6",
        "tensorflow-hub 0.12.0 and TensorFlow.js 1.5",
        "FROM nvcr.io/nvidia/tensorflow:20.03-tf1-py3",
        "TensorFlow 2.75",
        b"\0\x01\xff" * 9,
    ],
)
def test_what_names_no_one_era_leaves_the_choice_to_the_date(chosen, text):
    assert chosen({"README.md": text}) == ("2.13", None)


def test_it_dates_a_project_that_has_no_history(chosen):
    assert chosen({"README.md": "Needs TensorFlow 2.12"}, committed=None)[0] == "2.15"


def test_a_readme_adds_no_second_build_of_a_required_package(chosen):
    files = {"README.md": "pip install opencv-python", "requirements.txt": "opencv-python-headless==4.11.0.86"}
    chosen({**files, "train.py": "import tensorflow, cv2"})
    known = Project(snapshot(), read_code(["train.py"]))
    known._lacks_graphics = False
    assert [name for name in known.wants("3.11").packages if "opencv" in name] == ["opencv-python-headless"]


@pytest.mark.parametrize("stronger", [{"requirements.txt": "tensorflow==2.13.1"}, {"train.py": "import keras.src"}])
def test_a_pin_or_a_name_in_the_code_overrules_it(chosen, stronger):
    assert chosen({"README.md": "TensorFlow 1.4", **stronger}) == ("2.13", None)


@pytest.mark.parametrize(
    ("code", "printed", "expected"),
    [
        ("print(tf.__version__)", "2.7.0\n", "2.7"),
        ("tf.__version__", "'2.4.0-rc1'", "2.4"),
        ("print(np.__version__, tf.__version__)", "NumPy: 1.14.0\nTensorFlow version: 2.2.0\n", "2.2"),
        ("print(np.__version__)\nprint(tf.__version__)", "1.14.0\n2.2.0\n", "2.13"),
        ("print(tf.keras.__version__)", "2.4.0\n", "2.13"),
    ],
)
def test_the_series_that_a_notebook_has_printed_is_taken(project, monkeypatch, code, printed, expected):
    monkeypatch.chdir(project)
    cell = {"cell_type": "code", "source": f"{ANY_RELEASE}\n{code}", "outputs": [{"text": [printed]}]}
    (project / "a.ipynb").write_text(json.dumps({"cells": [cell]}))
    known = Project(snapshot(), read_code(["a.ipynb"]))
    known.date = date(2023, 9, 1)
    assert series(ranked_options(known, known.wants(known.likely_python))[0].version) == expected


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("Dockerfile", "FROM python:3.8-slim", "2.13"),
        ("README.md", "conda create -n cats python=3.7", "2.10"),
        ("README.md", "python3.8 -m venv env", "2.13"),
        ("README.md", "Tested on Python 3.8.10.", "2.13"),
        ("README.md", "Python 3.8", "2.16"),
        ("README.md", "Python 3.8.10 or later", "2.16"),
        ("Dockerfile", "FROM python:3.13", "2.16"),
    ],
)
def test_the_release_is_one_that_the_authors_python_could_install(chosen, name, text, expected):
    assert chosen({name: text}, committed=date(2024, 5, 1))[0] == expected


@pytest.mark.parametrize(("pin", "first"), [("2.16.0", "2.16.2"), ("1.13", "1.13.2"), ("2.16.1", "2.16.1")])
def test_a_pin_from_before_the_first_release_of_its_series_stands_for_that_series(chosen, pin, first):
    chosen({"requirements.txt": f"tensorflow=={pin}"})
    known = Project(snapshot(), read_code(["train.py"]))
    assert ranked_options(known, known.wants(known.likely_python))[0].version == first
