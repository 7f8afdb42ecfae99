"""Whose fault a failure is. Each row is a traceback's frames, outermost first, its last line, and the verdict."""

import pytest

from tests.log_corpus import explain_text
from tfdoctor.logs.log import read_text
from tfdoctor.rules.shared.blame import Fault, blame, python_2_allows
from tfdoctor.snapshot.job import Trace


def traceback(packages, error):
    files = ["train.py", *(f"/v/site-packages/{name}/core.py" for name in packages.split())]
    frames = "".join(f'  File "{file}", line 3, in step\n    step()\n' for file in files)
    return f"Traceback (most recent call last):\n{frames}{error}\n"


def fault(packages, error, **known):
    return blame(read_text(traceback(packages, error)).last_failure, **known).fault


VERDICTS = {
    Fault.PROGRAM: [
        ("", "NameError: name 'modle' is not defined"),
        ("", "IndexError: list index out of range"),
        ("", "AttributeError: 'NoneType' object has no attribute 'shape'"),
        ("", "KeyError: 'label'"),
        ("", "ImportError: cannot import name 'Net' from 'nets' (/home/user/nets.py)"),
        ("pandas", "FileNotFoundError: [Errno 2] No such file or directory: 'train.csv'"),
        ("keras tensorflow", "ValueError: Shapes (None, 1) and (None, 10) are incompatible"),
        ("sklearn numpy", "ValueError: could not convert string to float: 'cat'"),
    ],
    Fault.ENVIRONMENT: [
        ("", "ModuleNotFoundError: No module named 'cv2'"),
        ("", "AttributeError: module 'scipy.misc' has no attribute 'imsave'"),
        ("librosa", "AttributeError: module 'numba' has no attribute 'decorators'"),
        ("shap", "RuntimeError: shap requires numpy>=1.22"),
        ("shap", "NameError: name 'np' is not defined"),
    ],
    Fault.MISMATCH: [
        ("", "AttributeError: module 'librosa' has no attribute 'output'"),
        ("scikeras sklearn", "AttributeError: 'super' object has no attribute '__sklearn_tags__'"),
        ("rl gym", "TypeError: step() takes 2 positional arguments but 3 were given"),
        ("efficientnet keras", "TypeError: 'Tensor' object is not callable"),
    ],
    Fault.OUTSIDE: [
        ("keras", "Exception: URL fetch failure on https://data.example/mnist.npz: None"),
        ("tensorflow", "ResourceExhaustedError: OOM when allocating tensor with shape[1,2]"),
    ],
    Fault.UNDECIDED: [
        ("", "AttributeError: module 'tensorflow' has no attribute 'constnat'"),
        ("", "AttributeError: 'Booster' object has no attribute 'best_ntree_limit'"),
        ("", "ValueError: too many values to unpack (expected 4)"),
        ("", "KeyError: 'val_acc'"),
        ("", "TypeError: 'module' object is not callable"),
        ("", "ImportError: cannot import name Net"),
        ("", "NameError: name 'xrange' is not defined"),
        ("keras", "ValueError: Could not interpret metric identifier: f1"),
        ("sklearn", "ValueError: The loss 'log' is not supported."),
    ],
}


@pytest.mark.parametrize(("verdict", "packages", "error"), [(v, *row) for v, rows in VERDICTS.items() for row in rows])
def test_the_verdict(verdict, packages, error):
    assert fault(packages, error) is verdict


def test_the_installed_files_settle_what_a_log_cannot():
    lacks = "AttributeError: 'Booster' object has no attribute 'best_ntree_limit'"
    assert fault("", lacks, trace=Trace(definition="Booster", defined_in="xgboost")) is Fault.MISMATCH
    assert fault("", "AttributeError: module 'helpers' has no attribute 'load'", trace=Trace()) is Fault.PROGRAM


def test_optree_is_not_blamed_for_a_function_that_keras_gave_it():
    log = traceback("keras optree", "ValueError: unknown rank").replace("in step", "in tree_map")
    assert read_text(log).last_failure.raiser == "keras"


def test_keras_3_may_be_why_a_shape_is_refused():
    assert fault("keras", "ValueError: Invalid input shape for input", under_keras_3=True) is Fault.UNDECIDED


@pytest.mark.parametrize(("packages", "error"), VERDICTS[Fault.UNDECIDED] + VERDICTS[Fault.MISMATCH])
def test_explain_names_the_command_that_settles_it(packages, error):
    diagnosis = explain_text(traceback(packages, error))
    assert diagnosis.next_command == "tfdoctor fix --apply -- python train.py"
    assert diagnosis.findings[0].rule != "code-own-error"


@pytest.mark.parametrize(
    ("line", "error", "verdict"),
    [
        ("assert tf.__version__.startswith('1.')", "AssertionError", Fault.MISMATCH),
        ("assert tf.test.is_gpu_available()", "AssertionError", Fault.UNDECIDED),
        ("raise Exception(OLD)", "Exception: This needs TensorFlow 1.x", Fault.UNDECIDED),
        ("assert len(rows) == 3", "AssertionError", Fault.PROGRAM),
    ],
)
def test_a_program_that_refuses_its_environment_is_not_at_fault(line, error, verdict):
    assert blame(read_text(traceback("", error).replace("step()", line)).last_failure).fault is verdict


@pytest.mark.parametrize(
    ("packages", "error"),
    [
        ("", "TypeError: 'type' object is not subscriptable"),
        ("", "RuntimeError: generator raised StopIteration"),
        ("", "OverflowError: Python integer 300 out of bounds for uint8"),
        ("keras", "OverflowError: Python integer 300 out of bounds for uint8"),
        ("", "TypeError: only 0-dimensional arrays can be converted to Python scalars"),
        ("", "IndexError: invalid index to scalar variable."),
        ("", "IndexError: boolean index did not match indexed array along dimension 0"),
        ("", "ValueError: setting an array element with a sequence. The requested array has an inhomogeneous shape"),
        ("", "cv2.error: OpenCV(4.5.4) :-1: error: (-5:Bad argument) in function 'line'"),
        ("keras", "IndexError: list index out of range"),
        ("keras", "ValueError: The mask has another shape"),
        ("keras tensorflow", "InvalidArgumentError: Incompatible shapes: [60] vs. [6,10] [[node metrics/acc/Equal]]"),
        ("keras", "ValueError: Layer model expects 1 input(s), but it received 2 input tensors."),
    ],
)
def test_what_another_release_can_cure_does_not_end_a_search(packages, error):
    assert not blame(read_text(traceback(packages, error)).last_failure).is_final


@pytest.mark.parametrize(
    ("error", "allowed"),
    [("TypeError: can't concat str to bytes", True), ("TypeError: 'int' object is not iterable", False)],
)
def test_what_python_2_allows(error, allowed):
    assert python_2_allows(read_text(traceback("", error)).last_failure) is allowed


@pytest.mark.parametrize(
    ("error", "rule", "words"),
    [
        ("'Model' object has no attribute 'g_loss'", "code-cause-undecided", "no release of Keras gives a model"),
        ("'Model' object has no attribute 'constraints'", "code-other-release", "Model has no constraints"),
        ("'Agent' object has no attribute 'learn'", "code-cause-undecided", "its Agent object lacks"),
    ],
)
def test_an_attribute_that_keras_never_had_is_not_put_down_to_its_release(error, rule, words):
    first = explain_text(f"AttributeError: {error}").findings[0]
    assert first.rule == rule
    assert words in first.summary


@pytest.mark.parametrize(
    ("error", "rule", "words"),
    [
        ('pyglet.canvas.xlib.NoSuchDisplayException: Cannot connect to "None"', "code-outside-failure", "no display"),
        (f"LookupError: \n{'*' * 70}\n  Resource punkt not found.", "code-outside-failure", "Error: Resource punkt"),
        ("RuntimeError: the table is empty", "package-import-failure", "pyglet fails"),
    ],
)
def test_a_library_is_not_blamed_for_what_the_machine_lacks_during_its_import(error, rule, words):
    log = (
        "Using TensorFlow backend.\nTraceback (most recent call last):\n"
        '  File "train.py", line 9, in <module>\n    env.render()\n'
        '  File "/v/site-packages/gym/envs/rendering.py", line 23, in <module>\n    from pyglet.gl import *\n'
        '  File "/v/site-packages/pyglet/gl/__init__.py", line 236, in <module>\n    open_window()\n'
    )
    first = explain_text(log + error).findings[0]
    assert first.rule == rule
    assert words in first.summary
