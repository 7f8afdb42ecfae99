"""Models with one planted fault each, for Keras 2 and 3."""

import numpy as np
import tensorflow as tf
from sound import compiled, table
from tensorflow import keras

layers = keras.layers


def around(*middle, loss="mse", optimizer="adam"):
    stack = [keras.Input((4,)), layers.Dense(8, name="before"), *middle, layers.Dense(1, name="after")]
    return compiled(keras.Sequential(stack, name="net"), loss, optimizer)


def argmax():
    return around(layers.Lambda(lambda x: tf.one_hot(tf.argmax(x, -1), 8), name="pick"))


def nested_round():
    return around(keras.Sequential([layers.Dense(8, name="inner"), layers.Lambda(tf.round, name="snap")], name="block"))


def cast():
    return around(layers.Lambda(lambda x: tf.cast(tf.cast(x, tf.int32), tf.float32), name="whole"))


def bare_op():
    inputs = keras.Input((4,))
    floored = getattr(keras, "ops", tf.math).floor(layers.Dense(8, name="before")(inputs))
    return compiled(keras.Model(inputs, layers.Dense(1)(floored)), "mse")


def round_in_loss():
    return around(loss=lambda labels, outputs: (labels - tf.round(outputs)) ** 2)


def no_gradient_defined():
    def tint(x):
        return tf.reshape(tf.image.adjust_hue(tf.reshape(x[:, :6], (-1, 1, 2, 3)), 0.1), (-1, 6))

    return around(layers.Lambda(tint, name="tint"))


def through_numpy():
    class Detour(layers.Layer):
        def call(self, x):
            return tf.constant(x.numpy())

        def compute_output_shape(self, shape):
            return shape

    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.stack = [layers.Dense(8, name="before"), Detour(name="detour"), layers.Dense(1)]

        def call(self, x):
            for layer in self.stack:
                x = layer(x)
            return x

    model = Net()
    model.compile("adam", "mse", run_eagerly=True)
    return model, (table(), table(8, 1))


def output_without_loss():
    inputs = keras.Input((4,))
    outputs = {"main": layers.Dense(1, name="main")(inputs), "spare": layers.Dense(1, name="spare")(inputs)}
    return compiled(keras.Model(inputs, outputs), {"main": "mse"})


def one_unit_softmax(loss="mse"):
    stack = [keras.Input((4,)), layers.Dense(8, name="before"), layers.Dense(1, "softmax", name="verdict")]
    return compiled(keras.Sequential(stack), loss)


def one_unit_softmax_with_logits():
    return one_unit_softmax("binary_crossentropy")


def dead_relu():
    dead = layers.Dense(8, "relu", bias_initializer=keras.initializers.Constant(-100), name="asleep")
    return around(dead, layers.Dense(8, "relu", name="next"))


def saturated():
    return around(layers.Dense(8, "tanh", bias_initializer=keras.initializers.Constant(100), name="flat"))


def nan_weights():
    model = around(layers.Dense(8, "relu", name="spoiled"))
    kernel, bias = model.get_layer("spoiled").get_weights()
    kernel[0, 0] = np.nan
    model.get_layer("spoiled").set_weights([kernel, bias])
    return model


def nan_output():
    return around(layers.Lambda(lambda x: tf.math.log(x - 50), name="logarithm"))


def nan_gradient():
    return around(layers.Lambda(lambda x: tf.sqrt(x - x), name="root"))


def nan_in_batch():
    x = table(64)
    x[50, 2] = np.nan
    return around(), (x, table(64, 1))


def nan_loss():
    return around(loss=lambda labels, outputs: tf.math.log(outputs - 100)), (table(), table(8, 1))


def diverging():
    return around(optimizer=keras.optimizers.SGD(1e6)), (table(), table(8, 1))
