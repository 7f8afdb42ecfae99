"""Turn a SavedModel folder into a Keras model that can take training steps."""

import os
from typing import Any, Dict, List

from .load import Refusal


def keeps_layers(path: str) -> bool:
    """Keras 2 writes its layers beside the graph, and only Keras 2 reads them."""
    import tensorflow as tf

    return os.path.exists(os.path.join(path, "keras_metadata.pb")) and not hasattr(tf.keras, "ops")


def from_signature(path: str, assumed: List[str]) -> Any:
    import tensorflow as tf

    keras = tf.keras
    loaded = tf.saved_model.load(path)
    if not loaded.signatures:
        raise Refusal(
            os.path.basename(path) + " was saved without a signature, so its inputs are unknown. Load it in a function "
            "that returns a Keras model and a batch, and pass that as file.py:function."
        )
    name = "serving_default" if "serving_default" in loaded.signatures else min(loaded.signatures)
    signature = loaded.signatures[name]
    # Keras 3 adopts another library's variables only through this layer.
    adopting = getattr(keras.layers, "TFSMLayer", None)

    class SavedModelSignature(adopting or keras.layers.Layer):  # type: ignore[misc]
        def __init__(self) -> None:
            if adopting:
                super().__init__(path, call_endpoint=name, name=name)
                self.function = self.call_endpoint_fn
            else:
                super().__init__(name=name)
                self.source, self.held = loaded, list(signature.variables)
                self.function = lambda **inputs: signature(**inputs)

        def call(self, inputs: Dict[str, Any], training: bool = False) -> Dict[str, Any]:
            # Class ids and labels take no part in a loss.
            return {key: value for key, value in self.function(**inputs).items() if value.dtype.is_floating}

    specs = signature.structured_input_signature[1]
    if not all(spec.shape.rank for spec in specs.values()):
        raise Refusal("The {} signature of {} does not take a batch.".format(name, os.path.basename(path)))
    inputs = {
        key: keras.Input(tuple(spec.shape[1:]), batch_size=spec.shape[0], dtype=spec.dtype.name, name=key)
        for key, spec in specs.items()
    }
    assumed.append(
        "This SavedModel gives no layers: its {} signature was trained as one layer, in inference mode.".format(name)
    )
    return keras.Model(inputs, SavedModelSignature()(inputs), name="saved_model")
