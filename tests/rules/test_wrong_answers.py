"""Logs that look like one cause and have another. They are model-written, and the labels are model-labelled."""

import pytest

from tests.log_corpus import explain_text

NO_KERNEL = (
    "InvalidArgumentError: No OpKernel was registered to support Op '{}' with these attrs.\n"
    "Registered devices: [CPU]\nRegistered kernels:\n  device='{}'; T in [DT_FLOAT]"
)
NO_CUBLAS = "ImportError: libcublas.so.9.0: cannot open shared object file: No such file or directory"


def traceback(*frames, error):
    lines = (f'  File "{file}", line 3, in <module>\n' + f"    {source}\n" * bool(source) for file, source in frames)
    return f"Traceback (most recent call last):\n{''.join(lines)}{error}"


def answer(log):
    first = explain_text(log + "\n").findings[0]
    return " ".join((first.summary, first.detail, *(fix.summary for fix in first.fixes)))


@pytest.mark.parametrize(
    ("log", "said", "unsaid"),
    [
        (
            traceback(
                ("predict.py", "model.load_weights(latest)"),
                ("/v/site-packages/keras/engine/network.py", "return path.endswith('.h5')"),
                error="AttributeError: 'NoneType' object has no attribute 'endswith'",
            ).replace("<module>", "load_weights"),
            "no checkpoint was found",
            "from another version",
        ),
        (
            "ModuleNotFoundError: No module named 'tensorflow.python.keras.engine.keras_tensor'",
            "newer or older",
            "Upgrade the library",
        ),
        # The log rules a version out.
        ("AttributeError: The layer has never been called and thus has no defined output shape.", "`Input`", "Keras 3"),
        ("ModuleNotFoundError: No module named 'tensorflow_core.keras'", "damaged", "too old"),
        (
            traceback(
                ("/v/python3.9/site-packages/keras_nets/backend.py", "nets = keras.applications"),
                error="AttributeError: module 'keras' has no attribute 'applications'",
            ),
            "another Keras",
            "too old",
        ),
        (
            traceback(
                ("/v/python3.5/site-packages/imageai/a.py", "from tensorflow.python.keras import layers"),
                error="ImportError: No module named 'tensorflow.python.keras'",
            ),
            "too old",
            "has moved",
        ),
        (
            traceback(
                ("C:/Python37-32/lib/site-packages/keras/backend.py", "import tensorflow as tf"),
                error="ModuleNotFoundError: No module named 'tensorflow'",
            ),
            "64-bit",
            "pip install",
        ),
        ("AttributeError: module 'tensorflow._api.v1.compat.v1.compat' has no attribute 'v1'", "another", "too old"),
        ("print(tf.VERSION)\nAttributeError: 'module' object has no attribute 'VERSION'", "much older", "compat.v1"),
        (
            "UnknownError: NewRandomAccessFile failed to Create/Open: data/a.bin\nInput/output error",
            "not at the path",
            "disk",
        ),
        # The rule's general advice does not fit this message.
        (NO_KERNEL.format("RoiAlign", "GPU"), "Run it on a GPU", "LSTM"),
        (NO_KERNEL.format("Sin", "CPU"), "a type and a device", "Run it on a GPU"),
        (NO_KERNEL.format("CudnnRNN", "GPU"), "plain LSTM", "a type and a device"),
        ("InvalidArgumentError: NodeDef mentions attr 'dilations' not in Op<name=Conv2D", "a newer one", "LSTM"),
        ("RuntimeError: No GPU devices found", "machine with a GPU", "drop"),
        ("LookupError: gradient registry has no entry for: shap_While", "Upgrade shap", "argmax"),
        (
            traceback(
                ("/v/site-packages/magenta/__init__.py", "import tune_lib"),
                error="ImportError: No module named 'tune_lib'",
            ),
            "what magenta requires",
            "same TensorFlow",
        ),
        # The frames show whose failure it is.
        (traceback(("faces.py", "import dlib"), error=NO_CUBLAS), "dlib cannot load", "TensorFlow cannot"),
        (traceback(("faces.py", "import tensorflow"), error=NO_CUBLAS), "TensorFlow cannot", "not go through"),
        (
            traceback(
                ("<stdin>", ""),
                ("tensorflow/__init__.py", "from tensorflow.python import *"),
                error="ImportError: No module named core.framework.graph_pb2",
            ),
            "another folder",
            "Uninstall",
        ),
        (
            traceback(("a.py", "sess.run(init)"), error="AttributeError: 'NoneType' object has no attribute 'run'"),
            "None",
            "TensorFlow 2",
        ),
        (f'File "faces.py", line 9, in\nimport dlib\n{NO_CUBLAS}', "dlib cannot load", "TensorFlow cannot"),
        (
            "tensorflow.python.framework.errors_impl.UnknownError: 2 root error(s) found.\n"
            "  (0) Unknown: {{function_node __inference_map_7}} "
            "AttributeError: 'NoneType' object has no attribute 'shape'",
            "None",
            "points to the install",
        ),
        (
            "ImportError: /v/site-packages/tensorflow/python/_pywrap_tensorflow.so: cannot open shared object file",
            "another kind of processor",
            "package manager",
        ),
        (
            "InvalidArgumentError: Cannot assign a device for operation a: it was explicitly assigned to "
            "/job:localhost/device:CPU:0 but available devices are [ /job:worker/device:GPU:0 ]",
            "pinned to a device",
            "pinned to a GPU",
        ),
        ("AttributeError: module 'tensorflow' has no attribute 'pack'", "tf.stack", "disable_v2_behavior"),
        (
            "RuntimeError: Cannot clone object <KerasRegressor>, as the constructor either does not set or modifies it",
            "another version",
            "not one of its estimators",
        ),
        ("import tensorflow\nzsh:1: command not found: ffmpeg", "program, ffmpeg,", "program, zsh"),
        ("ModuleNotFoundError: No module named 'keras_preprocessing'", "not installed", "another Keras"),
        ("ModuleNotFoundError: No module named 'keras_applications'", "not installed", "another Keras"),
        ("ImportError: No module named tensorflow.python.ops", "not installed", "private"),
    ],
)
def test_the_answer_fits_the_log(log, said, unsaid):
    assert said in answer(log)
    assert unsaid not in answer(log)


@pytest.mark.parametrize(
    ("log", "other"),
    [
        ("AttributeError: module 'shap' has no attribute 'TreeExplaner'", "spelling"),
        ("tensorflow.python.framework.errors_impl.InternalError: Failed to create session.", "other causes"),
        (
            traceback(
                ("/v/site-packages/rl/core.py", "callbacks.set_model(self)"),
                ("/v/site-packages/keras/callbacks.py", "self.model.layers"),
                error="AttributeError: 'Agent' object has no attribute 'layers'",
            ).replace("<module>", "fit"),
            "does not support",
        ),
    ],
)
def test_a_message_with_several_causes_says_so(log, other):
    assert other in answer(log)


@pytest.mark.parametrize(
    "line",
    [
        "zsh:1: command not found: nvidia-smi",
        "/bin/bash: line 1: nvidia-smi: command not found",
        "'nvidia-smi' is not recognized as an internal or external command,",
    ],
)
def test_a_look_for_a_gpu_raises_no_alarm(line):
    assert not any(finding.alarming for finding in explain_text(line + "\n").findings)


@pytest.mark.parametrize(("layer", "alarms"), [("pooled_dense", False), ("dense_3", True)])
def test_only_an_unused_pooler_may_go_without_gradients(layer, alarms):
    log = f"WARNING:tensorflow:Gradients do not exist for variables ['{layer}/kernel:0', '{layer}/bias:0'] when\n"
    assert any(finding.alarming for finding in explain_text(log).findings) == alarms
