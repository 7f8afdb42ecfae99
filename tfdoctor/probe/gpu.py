"""List the GPUs as TensorFlow sees them, and compute on each."""

import functools
from typing import Any

from .channel import Channel
from .selftest import expect, import_tensorflow


def main(channel: Channel) -> None:
    found = []

    def list_gpus() -> int:
        found.extend(import_tensorflow().config.experimental.list_physical_devices("GPU"))
        return len(found)

    channel.stage("gpu-list", list_gpus)
    for index in range(len(found)):
        for step in (_matmul, _convolution, _compile):
            name = "gpu{}-{}".format(index, step.__name__[1:])
            if not channel.stage(name, functools.partial(_on_gpu, index, step)):
                break


def _on_gpu(index: int, step: Any) -> None:
    tf = import_tensorflow()
    # Otherwise an op that cannot run on the GPU quietly runs on the CPU.
    tf.config.set_soft_device_placement(False)
    with tf.device("/GPU:{}".format(index)):
        step(tf)


def _matmul(tf: Any) -> None:
    total = tf.reduce_sum(tf.matmul(tf.ones([32, 32]), tf.ones([32, 32]))).numpy()
    expect(total == 32**3, "a matrix product on the GPU gave {}".format(total))


def _convolution(tf: Any) -> None:
    total = tf.reduce_sum(tf.nn.conv2d(tf.ones([1, 8, 8, 4]), tf.ones([3, 3, 4, 4]), [1, 1, 1, 1], "VALID")).numpy()
    expect(abs(total - 6 * 6 * 4 * 36) < 1, "a convolution on the GPU gave {}".format(total))


def _compile(tf: Any) -> None:
    """From 2.11 Keras's optimizers compile with XLA, which needs libdevice and ptxas."""
    release = tuple(int(part) for part in tf.__version__.split(".")[:2])
    if release >= (2, 11) and tf.test.is_built_with_cuda():
        value = tf.function(lambda x: tf.tanh(tf.pow(x, x)), jit_compile=True, autograph=False)(tf.ones([4])).numpy()[0]
        expect(abs(value - 0.7616) < 1e-3, "an XLA kernel on the GPU gave {}".format(value))
