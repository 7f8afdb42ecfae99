"""A model that Keras 2 saved, in code that both Keras 2 and Keras 3 can run."""

import json

import pytest

from tests.snapshots import judged, snapshot
from tfdoctor.knowledge import dating
from tfdoctor.project.code.read import read_code

OWN_LAYER = "class Fixed(tf.keras.layers.DepthwiseConv2D): pass"


@pytest.fixture
def loading(project, monkeypatch):
    monkeypatch.chdir(project)

    def read(layer, keras="2.4.0", more="", through="tf."):
        config = json.dumps({"class_name": layer, "config": {"name": "a", "trainable": True, "groups": 1}})
        (project / "net.h5").write_bytes(b"\x89HDF" + f" keras_version\0{keras}\0 model_config{config}".encode())
        (project / "app.py").write_text(
            f"import tensorflow as tf\n{more}\n{through}keras.models.load_model('net.h5')\n"
        )
        return read_code(["app.py"])

    return read


@pytest.mark.parametrize("keras", ["2.4.0", "3.3.0"])
def test_the_major_version_that_saved_the_model_is_chosen(loading, keras):
    setups = dating.fit(loading("Conv2D", keras)).setups
    assert {setup.keras_in_use(False).startswith("3.") for setup in setups} == {keras.startswith("3.")}


def test_a_model_of_keras_1_gets_keras_1(loading):
    setups = dating.fit(loading("Dense", "1.2.1", "import keras", through="")).setups
    assert {setup.keras for setup in setups} == {"1.2", "1.1", "1.0"}


@pytest.mark.parametrize(
    ("layer", "more", "is_refused"),
    [
        ("DepthwiseConv2D", "", True),
        ("Conv2DTranspose", "", True),
        ("Conv2D", "", False),
        ("DepthwiseConv2D", OWN_LAYER, False),
    ],
)
def test_only_a_layer_that_keras_3_refuses_raises_an_alarm(loading, layer, more, is_refused):
    state = snapshot("tensorflow 2.18.1", "keras 3.9.1", code=loading(layer, more=more))
    assert any("cannot load it" in root.summary for root in judged(state).roots) == is_refused
