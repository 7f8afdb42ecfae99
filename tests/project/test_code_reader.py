"""Reading scripts, notebooks, folders and saved models."""

import json
import textwrap
import zipfile

import pytest

from tfdoctor.errors import DoctorError
from tfdoctor.finding import Place
from tfdoctor.knowledge import dating, imports
from tfdoctor.knowledge.api_names import Setup
from tfdoctor.project.code import files, source
from tfdoctor.project.code.local import own_module
from tfdoctor.project.code.read import read_code

TF = "import tensorflow as tf\n"


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Write files in the working folder, and read some paths: the first file, unless others are given."""
    monkeypatch.chdir(tmp_path)

    def write_and_read(contents, *paths):
        contents = {"train.py": contents} if isinstance(contents, str) else contents
        for name, text in contents.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return read_code(paths or [next(iter(contents))])

    return write_and_read


def needed(code, kind):
    return [use.name for use in code.uses if use.kind == kind and not use.optional]


def notebook(*cells, **more):
    made = [{"cell_type": "code", "outputs": [], "source": cell.splitlines(True)} for cell in cells]
    return json.dumps({"cells": made, "metadata": {}, **more}, indent=1)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (TF + "tf.nn.relu(1)", "tensorflow.nn.relu"),
        ("import tensorflow.compat.v1 as tf\ntf.Session()", "tensorflow.compat.v1.Session"),
        ("import tensorflow.keras.backend\ntensorflow.log", "tensorflow.log"),
        ("from keras import backend as K\nK.get_session()", "keras.backend.get_session"),
        (TF + "slim = tf.contrib.slim\nslim.conv2d", "tensorflow.contrib.slim.conv2d"),
        (TF + "tf = tf.compat.v1\ntf.Session", "tensorflow.compat.v1.Session"),
        ("def f():\n    tf.log\n" + TF, "tensorflow.log"),
        (TF + "x = f'{tf.log(1)}'", "tensorflow.log"),
        (TF + "[tf.log(x) for x in y]", "tensorflow.log"),
        (TF + "class A:\n    def f(self):\n        return lambda x: tf.log(x)", "tensorflow.log"),
        (TF + "try:\n    tf.log\nexcept KeyboardInterrupt:\n    pass", "tensorflow.log"),
        (TF + "try:\n    tf.log\nexcept AttributeError:\n    raise SystemExit('old')", "tensorflow.log"),
        (TF + "if epoch > 1:\n    tf.log", "tensorflow.log"),
        (TF + "if tf.__version__ > '2':\n    tf = tf.compat.v1\ntf.Session", "tensorflow.compat.v1.Session"),
        ("try:\n    import tensorflow as tf\nexcept ImportError:\n    tf = None\ntf.log", "tensorflow.log"),
    ],
)
def test_a_name_is_found_in_full(read, text, name):
    assert needed(read(text), "name")[-1] == name


@pytest.mark.parametrize(
    "text",
    [
        "try:\n    tf.log\nexcept AttributeError:\n    tf.log",
        "if tf.__version__.startswith('1.'):\n    tf.log\nelse:\n    tf.log",
        "OLD = int(tf.__version__[0]) < 2\nif OLD:\n    tf.log",
        "if tf_major == 1:\n    tf.log",
        "log = tf.log if hasattr(tf, 'log') else None",
        "hasattr(tf, 'log') and tf.log(1)",
        "if typing.TYPE_CHECKING:\n    tf.log",
        "def f():\n    if not hasattr(tf, 'log'):\n        return\n    tf.log",
        "with contextlib.suppress(AttributeError):\n    tf.log",
        "def old():\n    helper()\ndef helper():\n    tf.log\nif tf.__version__ < '2':\n    old()",
        "try:\n    from tensorflow import log\nexcept ImportError:\n    log = None\nlog.x",
        "try:\n    import x\n    OK = True\nexcept ImportError:\n    OK = False\nif OK:\n    tf.log",
        "tf.log = tf.math.abs\ntf.log(1)",
        "def f(tf):\n    tf.log",
        "def f():\n    tf = Counter()\n    tf.log",
        "[tf.log for tf in counts]",
        "def f(x: 'tf.log'):\n    '''tf.log'''  # tf.log",
    ],
)
def test_guarded_and_shadowed_names_are_not_needed(read, text):
    code = read(TF + text)
    assert not [use.name for use in code.uses if ".log" in use.name and not use.optional]
    assert not code.unread


def test_a_notebooks_line_in_a_script_is_named(read):
    [unread] = read({"a.py": f"{TF}\n! pip install nltk"}).unread
    assert "only a notebook" in unread.reason and not unread.is_python_2


def test_local_imports_are_followed_in_the_order_of_a_run(read):
    code = read(
        {
            "src/train.py": "import cv2\nfrom net.layers import *\nimport yaml\nimport train\ntf.log",
            "src/net/__init__.py": "import scipy\nfrom . import util",
            "src/net/util.py": "import pandas\nif __name__ == '__main__':\n    import seaborn",
            "src/net/layers.py": TF + "from ..train import x",
            "src/unused.py": "import torch",
            "src/yaml/settings.txt": "",
        }
    )
    assert needed(code, "import") == ["cv2", "scipy", "pandas", "tensorflow", "yaml"]
    assert [use.place for use in code.uses if use.kind == "name"] == [Place("src/train.py", 5)]


def test_an_import_is_needed_only_where_every_run_makes_it(read):
    text = """
        def plot():
            import matplotlib
        def load():
            import pandas
        def main():
            load()
            if args.plot:
                import wandb
                plot()
        try:
            import cv2
        except ImportError:
            sys.exit("install OpenCV")
        """
    code = read(text)
    assert needed(code, "import") == ["cv2", "pandas"]
    assert {use.name for use in code.imports if use.optional} == {"matplotlib", "wandb"}


def test_a_long_chain_of_imports_and_a_long_expression(read):
    chain = {f"m{number}.py": f"import m{number + 1}" for number in range(1500)}
    code = read({**chain, "m1500.py": TF + "x = " + " + ".join(["tf.log"] * 900)})
    assert (code.files_read, needed(code, "name")) == (1501, ["tensorflow.log"])


def test_a_folder_leaves_out_what_is_not_the_projects_own(read):
    foreign = ("env/lib/x.py", "third_party/x.py", ".git/x.py", "build/lib/x.py", "libs/x.py", "a/site-packages/x.py")
    contents = {
        **dict.fromkeys(foreign, "import foreign"),
        **dict.fromkeys(("env/pyvenv.cfg", "libs/x-1.dist-info/RECORD"), ""),
        "train.py": TF + "import data.loader",
        "data/loader.py": "import h5py",
        "tools/export.py": TF + "import onnx\ntf.log",
        "tests/test_old.py": TF + "import pytest\ntf.Session",
    }
    code = read(contents, ".")
    assert needed(code, "import") == ["tensorflow", "h5py"]
    assert needed(code, "name") == ["tensorflow.log"]
    assert {use.name for use in code.uses if use.optional} == {"onnx", "pytest", "tensorflow.Session"}


def test_notebooks_and_demonstrations_beside_a_package_need_not_run(read):
    contents = {
        "setup.py": "",
        "net/__init__.py": TF + "import scipy",
        "tasks/forecast.py": "import net, pandas",
        "demo.ipynb": notebook("import net, seaborn, IPython"),
    }
    assert needed(read(contents, "."), "import") == ["tensorflow", "scipy"]
    assert needed(read(contents, "demo.ipynb"), "import") == ["tensorflow", "scipy", "seaborn"]


def test_a_folder_of_data_is_given_up_early(read, monkeypatch):
    monkeypatch.setattr(files, "_DATA_ENTRIES", 10)
    monkeypatch.setattr(files, "MOST_ENTRIES", 50)
    images = {f"images/{kind}/{number}.png": "" for kind in "abcdefghi" for number in range(9)}
    assert read({"train.py": TF, **images}, ".").files_read == 1


def test_a_notebook_with_magics(read):
    text = notebook(
        "%matplotlib inline\n!pip install -q \\\n  pyyaml==6\n%env TF_USE_LEGACY_KERAS=1\nimport yaml\n" + TF,
        "%%bash\nimport nothing",
        "%%time\nfor x in y:\n    !ls {x}\nfiles = !ls\ntf.log?\nz = (1\n  % tf.rank)",
        "from google.colab import drive\nawait tf.Session()",
        "print 'old'",
    )
    code = read({"a.ipynb": text})
    assert needed(code, "import") == ["tensorflow"]
    assert code.variable("TF_USE_LEGACY_KERAS") == "1"
    [rank, session] = [use.place for use in code.uses if use.kind == "name"]
    assert (rank.cell, rank.cell_line, str(session)) == (3, 7, "a.ipynb, cell 4, line 2")
    assert "tf.Session" in text.splitlines()[session.line - 1]
    assert [(one.place.cell, one.is_python_2) for one in code.unread] == [(5, True)]


@pytest.mark.parametrize("line", ["cp drive/'My Drive'/a.zip .", "rm -rf logs", 'cd "my data"', "matplotlib inline"])
def test_a_magic_without_its_percent_sign_is_read(read, line):
    assert read({"a.ipynb": notebook(TF, line)}).unread == ()


def test_a_variable_with_the_name_of_a_magic_stays_python(read):
    code = read({"a.ipynb": notebook(TF, "!ls\nx = (\n  time if tf.log else\n  env - 1)\nrun -= 1")})
    assert (code.unread, needed(code, "name")) == ((), ["tensorflow.log"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_a_script_as_people_save_it(read, encoding, ending):
    text = f"# -*- coding: latin-1 -*-\n{TF}print('café \\d')\ntf.log\n".replace("\n", ending)
    assert [use.place.line for use in read({"a.py": text.encode(encoding)}).uses] == [2, 4]


def test_files_that_do_not_parse_are_named_and_passed_over(read):
    contents = {"a.py": "x = (", "b.py": "try:\n  x\nexcept E, e:\n  y", "c.ipynb": "{", "d.py": b"\x89PNG\r\n\x1a\n"}
    code = read({**contents, "e.py": TF, "f.py": "x = " + "-" * 100_000 + "1"}, ".")
    unread = {one.place.file: one.is_python_2 for one in code.unread}
    assert unread == {"a.py": False, "b.py": True, "c.ipynb": False, "d.py": False, "f.py": False}
    assert needed(code, "import") == ["tensorflow"]


@pytest.mark.parametrize(
    ("contents", "path", "complaint"),
    [
        ({}, "nothing.py", "no such file"),
        ({"a.csv": "1,2"}, "a.csv", "not a Python script"),
        ({"empty/a.csv": ""}, "empty", "holds no Python script"),
        ({"env/pyvenv.cfg": ""}, "env", "--python env"),
        ({"a.ipynb": '{"name": 1}'}, "a.ipynb", "not a whole Jupyter notebook"),
        ({"a.keras": b"PK\x03\x04"}, "a.keras", "not a whole Keras model"),
        ({"a.h5": "version https://git-lfs.github.com/spec/v1"}, "a.h5", "git lfs pull"),
        ({"a.py": "#" * 1001}, "a.py", "larger than"),
        ({f"many/{number}.py": "" for number in range(4)}, "many", "more than 3 scripts"),
    ],
)
def test_bad_paths_are_refused(read, monkeypatch, contents, path, complaint):
    monkeypatch.setattr(source, "SCRIPT_LIMIT", 1000)
    monkeypatch.setattr(files, "MOST_FILES", 3)
    with pytest.raises(DoctorError, match=complaint):
        read(contents, path)


def test_only_variables_that_steer_imports_are_kept(read):
    code = read("os.environ['API_KEY'] = 'hush'\nos.environ.setdefault('KERAS_BACKEND', 'jax')")
    assert [(use.name, use.value) for use in code.uses] == [("KERAS_BACKEND", "jax")]


@pytest.mark.parametrize(
    ("text", "is_read"),
    [
        ("load('models/m.keras')", True),
        ("PATH = 'models/m.keras'\nload(filepath=PATH)", True),
        ("HERE = os.path.dirname(__file__)\nload(os.path.join(HERE, 'models', 'm.keras'))", True),
        ("load(str((Path(__file__).parent.parent / 'models').joinpath('m.keras').resolve()))", True),
        ("def main():\n    load(f'{os.getcwd()}/{FOLDER}/m' + '.keras')\nFOLDER = 'models'\nmain()", True),
        ("def main(path='models/m.keras'):\n    load(path)\nmain()", True),
        (
            "class A:\n  def a(self):\n    self.p = 'models/m.keras'\n  def b(self):\n    load(self.p)\nA()",
            True,
        ),
        ("path = 'models/m.keras'\ndef main(path):\n    load(path)\nmain(other)", False),
        ("def other():\n    path = 'models/m.keras'\ndef main():\n    load(path)\nmain()", False),
        ("load(f'models/{name}m.keras')", False),
        ("path = path + path\nload(path)", False),
        ("PATH = 'models/m.keras'\nmodel.save(PATH)\nload(PATH)", False),
        ("if new:\n    model.save('models/m.keras')\nload('models/m.keras')", True),
    ],
)
def test_a_model_that_the_code_loads_is_read(read, tmp_path, text, is_read):
    (tmp_path / "models").mkdir()
    with zipfile.ZipFile(tmp_path / "models/m.keras", "w") as archive:
        archive.writestr("metadata.json", '{"keras_version": "3.4.1"}')
        archive.writestr("config.json", "{}")
    code = read(f"from tensorflow.keras.models import load_model as load\n{text}")
    assert [(model.keras, model.optional) for model in code.models] == [("3.4.1", False)] * is_read
    assert not is_read or dating.fit(code).tensorflows[-1] == "2.16"


@pytest.mark.parametrize(
    ("text", "newest", "why"),
    [
        (TF + "tf.contrib.slim", Setup("1.15"), "tensorflow.contrib.slim"),
        (TF + "tf.estimator.Estimator", Setup("2.15", "2.15"), "tensorflow.estimator.Estimator"),
        (
            TF + "tf.keras.optimizers.Adam(lr=1)",
            Setup("2.22", "3.16", True),
            "tensorflow.keras.optimizers.Adam(lr=...)",
        ),
        ("import keras\nkeras.optimizers.Adam(lr=1)", Setup("2.15", "2.15"), "keras.optimizers.Adam(lr=...)"),
        (TF + "tf.keras.Model\nmodel.predict_classes(x)", Setup("2.5"), "model.predict_classes()"),
        ("from keras.engine.topology import Layer", Setup("2.5", "2.4"), "keras.engine.topology.Layer"),
    ],
)
def test_code_is_dated_by_what_it_uses(read, text, newest, why):
    fit = dating.fit(read(text))
    assert (fit.setups[0], fit.evidence[0].name, fit.unmet) == (newest, why, ())


def test_a_name_that_came_back_is_no_evidence_against_later_releases(read):
    fit = dating.fit(read("import keras\nkeras.utils.to_categorical(y)\nfrom keras.engine.topology import Layer"))
    assert [use.name for use in fit.evidence if "to_categorical" in use.name] == []
    assert "keras.engine.topology.Layer" in [use.name for use in fit.evidence]


def test_a_side_script_does_not_outweigh_the_program(read):
    fit = dating.fit(read({"train.py": TF + "tf.keras.ops.abs", "old/a.py": TF + "tf.Session\ntf.log"}, "."))
    assert (fit.tensorflows[0], fit.tensorflows[-1]) == ("2.22", "2.16")


def test_import_names_lead_to_distributions():
    expected = {"PIL.Image": "pillow", "sklearn": "scikit-learn", "google.protobuf.text_format": "protobuf"}
    assert {name: imports.distributions(name)[0] for name in expected} == expected
    assert [imports.distributions(name) for name in ("utils", "google", "google.colab", "os")] == [()] * 4


@pytest.mark.parametrize(
    ("name", "other", "is_own"),
    [
        ("captcha", "notes.py", False),
        ("captcha", "image.py", True),
        ("captcha", "__init__.py", True),
        ("utils", "notes.py", True),
        ("my_lab_tools", "notes.py", True),
    ],
)
def test_a_plain_folder_does_not_hide_a_well_known_package(read, name, other, is_own):
    code = read({"train.py": f"from {name}.image import Drawing", f"{name}/{other}": "class Drawing: pass"})
    assert bool(own_module(code, name)) == is_own == (name not in {use.package for use in code.imports})


def test_a_module_named_as_its_folder_does_not_hide_its_neighbours(read):
    files = {"tools/a.py": "from tools.b import B", "tools/b.py": "import pandas", "tools/tools.py": ""}
    assert needed(read({"train.py": "import tools.a", **files}), "import") == ["pandas"]


@pytest.mark.parametrize(
    ("order", "is_dated"), [("embed, train_labels", True), ("labels, embed", False), ("a, b", False)]
)
def test_labels_after_the_inputs_of_a_sampled_loss_are_of_tensorflow_0(read, order, is_dated):
    code = read(f"{TF}tf.nn.sampled_softmax_loss(weights, biases, {order}, 64, 100)")
    assert (dating.fit(code).tensorflows == ("0.12",)) == is_dated
