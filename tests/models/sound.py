"""Models that train, for Keras 2 and 3."""

import numpy as np
import tensorflow as tf
from tensorflow import keras

layers = keras.layers


def compiled(model, loss="sparse_categorical_crossentropy", optimizer="adam"):
    model.compile(optimizer=optimizer, loss=loss)
    return model


def cnn():
    stack = [
        layers.Conv2D(32, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Conv2D(32, 3, activation="relu"),
        layers.Flatten(),
        layers.Dense(10, activation="softmax"),
    ]
    return compiled(keras.Sequential([keras.Input((64, 64, 3)), *stack], name="cnn"))


def lstm():
    stack = [layers.Embedding(5000, 64, mask_zero=True), layers.LSTM(64), layers.Dense(1, activation="sigmoid")]
    return compiled(keras.Sequential([keras.Input((80,)), *stack], name="lstm"), "binary_crossentropy")


def two_inputs():
    image, table = keras.Input((48, 48, 3), name="image"), keras.Input((12,), name="table")
    seen = layers.GlobalAveragePooling2D()(layers.Conv2D(32, 3, activation="relu")(image))
    joined = layers.Concatenate()([seen, layers.Dense(16, activation="relu")(table)])
    return compiled(keras.Model([image, table], layers.Dense(1)(joined), name="two_inputs"), "mse")


def mobilenet(side=96):
    return compiled(keras.applications.MobileNet(weights=None, input_shape=(side, side, 3), classes=10))


def resnet50(side=64):
    return compiled(keras.applications.ResNet50(weights=None, input_shape=(side, side, 3), classes=10))


def small_mobilenet():
    return mobilenet(32)


def small_resnet50():
    return resnet50(32)


def table(rows=8, columns=4):
    return np.random.RandomState(0).normal(size=(rows, columns))


def frozen_base_and_zero_start():
    base = keras.Sequential([keras.Input((4,)), layers.Dense(8)], name="base")
    base.trainable = False
    stack = [layers.Dense(8), layers.BatchNormalization(), layers.Dense(1, kernel_initializer="zeros")]
    return compiled(keras.Sequential([keras.Input((4,)), base, *stack]), "mse")


def uncompiled_dict_inputs():
    inputs = {"ids": keras.Input((None,), dtype="int32", name="ids"), "size": keras.Input((3,), name="size")}
    words = layers.Embedding(50, 8)(inputs["ids"])
    words = layers.GlobalAveragePooling1D()(layers.MultiHeadAttention(2, 4)(words, words))
    joined = layers.Concatenate()([words, inputs["size"]])
    return keras.Model(inputs, {"kind": layers.Dense(3, "softmax")(joined), "price": layers.Dense(1)(joined)})


def losses_by_name():
    inputs = keras.Input((4,))
    outputs = [layers.Dense(3, "softmax", name="kind")(inputs), layers.Dense(2, name="box")(inputs)]
    return compiled(keras.Model(inputs, outputs), {"box": "huber", "kind": "sparse_categorical_crossentropy"})


def custom_loss_on_ids():
    def focal(labels, logits):
        ids = tf.cast(tf.reshape(labels, [-1]), tf.int32)
        return tf.nn.sparse_softmax_cross_entropy_with_logits(ids, logits) ** 2

    return compiled(keras.Sequential([keras.Input((4,)), layers.Dense(3)]), focal)


class Autoencoder(keras.Model):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = layers.Dense(2), layers.Dense(4)

    def call(self, batch):
        rebuilt = self.decoder(self.encoder(batch["features"]))
        self.add_loss(tf.reduce_mean((rebuilt - batch["features"]) ** 2))
        return rebuilt


def added_loss_and_dict_batch():
    return compiled(Autoencoder(), None), {"features": table()}


class Gan(keras.Model):
    def __init__(self):
        super().__init__()
        self.generator = keras.Sequential([keras.Input((2,)), layers.Dense(4)], name="generator")
        self.critic = keras.Sequential([keras.Input((4,)), layers.Dense(4, "tanh"), layers.Dense(1)], name="critic")

    def compile(self, first, second):
        super().compile()
        self.first, self.second = first, second

    def train_step(self, real):
        for part, optimizer, sign in ((self.critic, self.first, 1), (self.generator, self.second, -1)):
            with tf.GradientTape() as tape:
                fake = self.generator(tf.random.normal((real.shape[0], 2)))
                loss = sign * tf.reduce_mean(self.critic(fake) - self.critic(real))
            weights = part.trainable_weights
            optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        return {"loss": loss}


def gan_and_dataset():
    model = Gan()
    model.compile(keras.optimizers.Adam(), keras.optimizers.Adam())
    return model, tf.data.Dataset.from_tensor_slices(table(20).astype("float32")).batch(4)


def unbuilt_with_x_and_y():
    return keras.Sequential([layers.Dense(8, "relu"), layers.Dense(3)]), table(), [0, 1, 2, 0, 1, 2, 0, 1]


def text():
    words = layers.TextVectorization(output_sequence_length=6, vocabulary=["the", "cat"])
    stack = [keras.Input((1,), dtype="string"), words, layers.Embedding(4, 4), layers.Flatten(), layers.Dense(1)]
    return compiled(keras.Sequential(stack), "mse")


def stateful():
    stack = [keras.Input((5, 2), batch_size=4), layers.SimpleRNN(4, stateful=True), layers.Dense(1)]
    return compiled(keras.Sequential(stack), "mse")


def mixed_precision():
    stack = [keras.Input((4,)), layers.Dense(8, dtype="mixed_float16"), layers.Dense(1, dtype="mixed_float16")]
    scaled = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.Adam())
    return compiled(keras.Sequential(stack), "mse", scaled), (table(), table(8, 1) * 50)
