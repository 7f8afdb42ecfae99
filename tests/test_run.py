"""`run` passes everything through, and explains a death."""

import os
import signal
import subprocess
import sys

import pytest

from tests import support
from tests.support import tfdoctor

posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")


def run(code, **options):
    return tfdoctor("run", "--", sys.executable, "-c", code, **options)


def test_a_clean_run_passes_bytes_through_and_adds_nothing():
    data = bytes(range(256)) * 999
    code = "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read()); sys.stderr.buffer.write(b'1/9\\r2/9')"
    done = run(code, input=data, encoding=None, errors=None)
    assert (done.returncode, done.stdout, done.stderr) == (0, data, b"1/9\r2/9")


def test_an_unknown_failure_keeps_its_status_and_gets_no_guess():
    done = run("raise SystemExit(7)")
    assert (done.returncode, done.stderr) == (7, "")
    assert tfdoctor("run", "--", "no-such-program").returncode == 127


def test_a_known_error_and_a_nan_loss_are_explained():
    assert "install-tensorflow-missing" in run("import sys; sys.path.clear(); import tensorflow").stderr
    done = run("print('Epoch 2/9\\n10/10 - 1s - loss: nan')")
    assert (done.returncode, "code-nan-loss" in done.stderr) == (0, True)


@posix
def test_a_segfault_exits_128_plus_its_number():
    done = run("import ctypes; ctypes.string_at(0)")
    assert (done.returncode, "SIGSEGV" in done.stderr) == (139, True)


@posix
def test_a_signal_reaches_the_command():
    code = "import signal, sys, time; signal.signal(15, lambda *_: sys.exit(42)); print(flush=True); time.sleep(60)"
    command = [sys.executable, "-m", "tfdoctor", "run", "--", sys.executable, "-c", code]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 42


@posix
def test_the_command_still_sees_a_terminal():
    ours, theirs = os.openpty()
    code = "import sys; sys.exit(10 + sys.stdout.isatty() + sys.stderr.isatty())"
    command = [sys.executable, "-m", "tfdoctor", "run", "--", sys.executable, "-c", code]
    status = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs).returncode
    os.close(ours)
    os.close(theirs)
    assert status == 12


@pytest.mark.real
def test_real_tensorflow_running_out_of_memory_under_a_limit():
    support.need(sys.platform == "linux", "Linux's ulimit -v")
    code = (
        "import resource, time, tensorflow as tf\n"
        "tf.ones(1)\n"
        "size = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize() + (1 << 30)\n"
        "resource.setrlimit(resource.RLIMIT_AS, (size, size))\n"
        "kept = [(tf.ones(1 << 23), time.sleep(0.1)) for _ in range(99)]"
    )
    done = tfdoctor("run", "--", support.keras3_python(), "-c", code)
    assert done.returncode != 0
    assert "Rule   memory-ulimit" in done.stderr
