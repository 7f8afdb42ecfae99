"""Run a notebook's cells in this Python's own IPython kernel: `python run_notebook.py`, beside cells.json.

It is copied out of this folder to run, and works on Python 2.7 too. jupyter_client comes with ipykernel.
"""

import io
import json
import os
import sys
import tempfile
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

_HERE = os.path.dirname(os.path.abspath(__file__))
_LONGEST_START = 600
# IPython gives each cell a made-up file name. This notes which is which, to write a failure as Python would.
_IN_THE_KERNEL = """
import json, re, sys, traceback
shell, names, cell = get_ipython(), {}, ["", 0, 0]
cache = shell.compile.cache
def noting(*arguments, **named):
    name = cache(*arguments, **named)
    names[name] = tuple(cell[:2])
    return name
shell.compile.cache = noting
failures = []
def show(*arguments, **named):
    failures.append(traceback.format_exc())
shell.showtraceback = shell.showsyntaxerror = show
def confirm():
    if failures:
        shell.showtraceback = lambda *arguments, **named: None
        raise RuntimeError
def renamed(frame):
    label, blank_lines = names.get(frame.group(1), (frame.group(1), 0))
    if frame.group(1).startswith(("<timed ", "<magic-timeit")):
        label, blank_lines = cell[0], cell[1] + 1
    function = re.sub("<cell line.*", "<module>", frame.group(3))
    return 'File "%s", line %d%s' % (label, int(frame.group(2)) + blank_lines, function)
def report():
    of_ipython = "IPython.core.[^\\"]+|decorator-gen-.*>|packages.decorator.py"
    text = re.sub(r'  File "[^"]*(%s)".*\\n(    .*\\n)*' % of_ipython, "", failures[-1])
    sys.stderr.write(re.sub(r'File "([^"]+)", line (\\d+)(.*)', renamed, text))
def watch_shell_lines(notes):
    # `shell.system` fills in {name} from its caller's frame, so only the function that it calls can be wrapped.
    module = sys.modules[shell.system.__module__]
    system = module.system
    def noting_failure(command):
        status = system(command)
        if status:
            # The line as it was written does not hold the values of variables, which may be secret.
            written = sys._getframe(1).f_locals.get("cmd", command)
            with open(notes, "a") as file:
                file.write(json.dumps([cell[2], written, status]) + "\\n")
        return status
    module.system = noting_failure
"""
_OURS = "get_ipython()._tfdoctor"


def _say(text):
    # type: (str) -> None
    stream = getattr(sys.stdout, "buffer", sys.stdout)  # type: Any
    stream.write(text.encode("utf-8", "replace"))
    sys.stdout.flush()


class _Kernel:
    def __init__(self, folder):
        # type: (str) -> None
        from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
        from jupyter_client.manager import KernelManager

        # The launcher came with ipykernel 4.6, in 2017.
        has_launcher = any(os.path.exists(os.path.join(one, "ipykernel_launcher.py")) for one in sys.path)
        module = "ipykernel_launcher" if has_launcher else "ipykernel"
        launch = [sys.executable, "-m", module, "-f", "{connection_file}"]
        specs = KernelSpecManager()
        # Whatever kernel the notebook names, and whichever are registered, it is this Python's.
        specs.get_kernel_spec = lambda _: KernelSpec(argv=launch, language="python")
        connection = os.path.join(_HERE, "kernel.json")
        self._manager = KernelManager(kernel_spec_manager=specs, connection_file=connection)
        if os.path.exists(os.path.join(os.path.dirname(_HERE), "short_training.py")):
            # A short run has no network, and takes this folder away again.
            self._manager.transport, self._manager.ip = "ipc", os.path.join(tempfile.mkdtemp(), "kernel")
        os.environ["IPYTHONDIR"] = os.path.join(_HERE, "ipython")
        self._manager.start_kernel(cwd=folder, extra_arguments=["--HistoryManager.enabled=False"])
        self._client = self._manager.client()
        self._client.start_channels()
        self._client.wait_for_ready(timeout=_LONGEST_START)

    def run(self, code, silent=False):
        # type: (str, bool) -> bool
        """Whether it raised nothing. What it prints is passed on."""
        request = self._client.execute(code, silent=silent, store_history=not silent, allow_stdin=False)
        has_begun, is_idle, status = False, False, ""
        while True:
            message = None if is_idle else self._next(self._client.get_iopub_msg, 1)
            if message:
                if message["msg_type"] == "stream":
                    _say(message["content"]["text"])
                if message["parent_header"].get("msg_id") == request:
                    has_begun, is_idle = True, message["content"].get("execution_state") == "idle"
                continue
            # "Idle" may be lost, so a quiet second after the reply is as good. A reply is never lost.
            if status:
                return status == "ok"
            reply = self._next(self._client.get_shell_msg, 1 if is_idle else 0.01)
            if reply:
                status = reply["content"]["status"] if reply["parent_header"].get("msg_id") == request else ""
                continue
            if not self._manager.is_alive():
                sys.exit("The kernel died.")
            if not has_begun:
                # ipykernel 7 may overlook a request until the next client connects.
                with self._manager.connect_shell():
                    time.sleep(0.1)

    def _next(self, receive, seconds):
        # type: (Any, float) -> Any
        try:
            return receive(timeout=seconds)
        except __import__("queue" if sys.version_info[0] > 2 else "Queue").Empty:
            return None

    def stop(self, now):
        # type: (bool) -> None
        self._client.stop_channels()
        self._manager.shutdown_kernel(now=now)


def main():
    # type: () -> int
    with io.open(os.path.join(_HERE, "cells.json"), encoding="utf-8") as file:
        notebook = json.load(file)
    try:
        __import__("ipykernel")
    except ImportError as error:
        if "ipykernel" not in str(error):
            raise
        _say("Traceback (most recent call last):\nModuleNotFoundError: No module named 'ipykernel'\n")
        return 1
    kernel, has_ended = _Kernel(notebook["folder"]), False
    try:
        kernel.run("%s = {'get_ipython': get_ipython}; exec(%r, %s)" % (_OURS, _IN_THE_KERNEL, _OURS), silent=True)
        kernel.run("%s['watch_shell_lines'](%r)" % (_OURS, notebook["failures"]), silent=True)
        for number, label, code in notebook["cells"]:
            with open(notebook["progress"], "a") as progress:
                progress.write("%d\n" % number)
            blank_lines = code[: len(code) - len(code.lstrip())].count("\n")
            kernel.run("%s['cell'][:] = %r, %d, %d" % (_OURS, label, blank_lines, number), silent=True)
            # IPython only shows some errors, as under `%%time` or in drawing a figure, and calls the cell a success.
            if not (kernel.run(code) and kernel.run("%s['confirm']()" % _OURS, silent=True)):
                # A kernel drops the requests that reach it just after an error.
                while not kernel.run("%s['failures'] and %s['report']()" % (_OURS, _OURS), silent=True):
                    time.sleep(0.1)
                return 1
        has_ended = True
        return 0
    finally:
        kernel.stop(now=not has_ended)


if __name__ == "__main__":
    sys.exit(main())
