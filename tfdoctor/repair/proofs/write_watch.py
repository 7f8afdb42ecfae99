"""On Linux, learn of each change that a job is about to make to a file, from native code too.

A seccomp filter holds the system call until this process has answered. It needs Linux 5.5 and no privileges.
Reading a file is never held up. See seccomp_unotify(2).
"""

import contextlib
import ctypes
import errno
import os
import platform
import select
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Literal, NamedTuple

# "write" changes what is at the path or behind it. "name" only makes or removes the name, and "folder" makes one.
# "move" has two paths.
# For confined jobs, "connect" is to a socket's file, and "away" is the network, another program or the power switch.
Kind = Literal["write", "name", "folder", "move", "connect", "away"]
# Whether the change may go ahead. With "done", the call succeeds and does nothing.
Answer = bool | Literal["done"]
Listener = Callable[[Kind, list[str]], Answer]


class Call(NamedTuple):
    kind: Kind
    # For each path: the argument with its folder's descriptor, if any, and the argument with its text.
    paths: tuple[tuple[int | None, int], ...]
    # Its number on x86-64, and on Arm if it exists there.
    numbers: tuple[int, int | None]
    # The argument that tells whether an `open` is for writing.
    flags: int | None = None
    # The filter itself lets the call pass with one of these as its first argument.
    unheld: tuple[int, ...] = ()
    # Tells from the arguments that the listener need not be asked.
    is_harmless: Callable[[list[int]], bool] | None = None
    refusal: int = errno.EACCES


_OPENAT2 = 437
_CALLS = {
    "open": Call("write", ((None, 0),), (2, None), flags=1),
    "openat": Call("write", ((0, 1),), (257, 56), flags=2),
    "openat2": Call("write", ((0, 1),), (_OPENAT2, _OPENAT2)),
    "creat": Call("write", ((None, 0),), (85, None)),
    "truncate": Call("write", ((None, 0),), (76, 45)),
    "chmod": Call("write", ((None, 0),), (90, None)),
    "fchmodat": Call("write", ((0, 1),), (268, 53)),
    "fchmodat2": Call("write", ((0, 1),), (452, 452)),
    "mkdir": Call("folder", ((None, 0),), (83, None)),
    "mkdirat": Call("folder", ((0, 1),), (258, 34)),
    "rmdir": Call("name", ((None, 0),), (84, None)),
    "unlink": Call("name", ((None, 0),), (87, None)),
    "unlinkat": Call("name", ((0, 1),), (263, 35)),
    "link": Call("name", ((None, 0), (None, 1)), (86, None)),
    "linkat": Call("name", ((0, 1), (2, 3)), (265, 37)),
    "symlink": Call("name", ((None, 1),), (88, None)),
    "symlinkat": Call("name", ((1, 2),), (266, 36)),
    "rename": Call("move", ((None, 0), (None, 1)), (82, None)),
    "renameat": Call("move", ((0, 1), (2, 3)), (264, 38)),
    "renameat2": Call("move", ((0, 1), (2, 3)), (316, 276)),
}
# The column in `numbers`, the architecture as the filter sees it, and the number of seccomp itself.
_MACHINES = {"x86_64": (0, 0xC000003E, 317), "aarch64": (1, 0xC00000B7, 277)}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_SET_FILTER, _NO_NEW_PRIVILEGES = 1, 38
# A listener, with no slower speculation for the job. Since Linux 5.19, signals also leave the held call alone.
_FLAGS = (8 | 4 | 32, 8 | 4)
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_REQUEST, _ANSWER = struct.Struct("=QIIiIQ6Q"), struct.Struct("=QqiI")
_UNIX = struct.pack("=H", 1)
_WORKING_FOLDER, _LONGEST_PATH = -100, 4096


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


@cache
def is_available() -> bool:
    """Whether a write was really seen. Some sandboxes and older kernels refuse the filter."""
    if sys.platform != "linux" or platform.machine() not in _MACHINES:
        return False
    seen: list[str] = []

    def note(_: Kind, paths: list[str]) -> bool:
        seen.extend(paths)
        return True

    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(OSError, subprocess.SubprocessError):
        with watching(note) as enter:
            subprocess.run(["/bin/sh", "-c", ": >trial"], cwd=folder, preexec_fn=enter, capture_output=True, timeout=20)
        return os.path.join(os.path.realpath(folder), "trial") in seen and os.listdir(folder) == ["trial"]
    return False


@contextlib.contextmanager
def watching(listener: Listener, more: Iterable[Call] = ()) -> Iterator[Callable[[], None]]:
    """Gives the function that the job's first process calls before it starts. `listener` runs in another thread."""
    column, architecture, seccomp = _MACHINES[platform.machine()]
    watched = (*_CALLS.values(), *more)
    calls = {number: call for call in watched if (number := call.numbers[column]) is not None}
    instructions = _filter(architecture, calls)
    program, libc = _Program(len(instructions) // 8, instructions), ctypes.CDLL(None)
    ours, theirs = socket.socketpair()

    def install() -> int:
        tries = (
            libc.syscall(*map(ctypes.c_long, (seccomp, _SET_FILTER, flags)), ctypes.byref(program)) for flags in _FLAGS
        )
        return next((descriptor for descriptor in tries if descriptor >= 0), -1)

    def enter() -> None:
        if (descriptor := install()) < 0:
            # Only root may filter a process that can still gain privileges.
            libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
            descriptor = install()
        socket.send_fds(theirs, [b"!"], [descriptor])

    thread = threading.Thread(target=_serve, args=(ours, calls, listener), daemon=True)
    thread.start()
    try:
        yield enter
    finally:
        theirs.close()
        thread.join()
        ours.close()


def _filter(architecture: int, calls: dict[int, Call]) -> bytes:
    """Each row is an operation, how many rows to skip if it is true and if it is false, and a value."""
    allow, notify = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)
    rows = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), allow, (_LOAD, 0, 0, 0)]
    for number, call in calls.items():
        body = [notify]
        if call.flags is not None:
            body = [(_LOAD, 0, 0, 16 + 8 * call.flags), (_IF_ANY_BIT, 0, 1, _WRITING), notify, allow]
        if call.unheld:
            tests = [(_IF_EQUAL, len(call.unheld) - index, 0, value) for index, value in enumerate(call.unheld)]
            body = [(_LOAD, 0, 0, 16), *tests, notify, allow]
        rows += [(_IF_EQUAL, 0, len(body), number), *body]
    return b"".join(struct.pack("=HBBI", *row) for row in [*rows, allow])


def _serve(channel: socket.socket, calls: dict[int, Call], listener: Listener) -> None:
    """Until the channel is closed, or the job's last process is gone."""
    import fcntl

    for descriptor in socket.recv_fds(channel, 1, 1)[1]:
        waiting = select.poll()
        waiting.register(descriptor, select.POLLIN)
        waiting.register(channel, select.POLLIN)
        try:
            while dict(waiting.poll()).get(descriptor, 0) & select.POLLIN:
                # Either call fails if the process has been killed meanwhile.
                with contextlib.suppress(OSError):
                    request = fcntl.ioctl(descriptor, _RECEIVE, bytes(_REQUEST.size))
                    identity, thread, _, number, _, _, *arguments = _REQUEST.unpack(request)
                    call = calls[number]
                    answers = {True: (0, _CONTINUE), False: (-call.refusal, 0), "done": (0, 0)}
                    answer = answers[_may_go_on(thread, call, arguments, listener)]
                    fcntl.ioctl(descriptor, _SEND, _ANSWER.pack(identity, 0, *answer))
        finally:
            os.close(descriptor)


def _may_go_on(thread: int, call: Call, arguments: list[int], listener: Listener) -> Answer:
    if call.is_harmless and call.is_harmless(arguments):
        return True
    if paths := _paths(thread, call, arguments):
        return listener(call.kind, paths)
    return call.kind not in ("connect", "away") or listener("away", [])


def _paths(thread: int, call: Call, arguments: list[int]) -> list[str]:
    """Absolute, with their links kept. None are given for a call that will fail, or that only reads."""
    paths = []
    try:
        with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
            if (
                _OPENAT2 in call.numbers
                and not int.from_bytes(os.pread(memory.fileno(), 4, arguments[2]), "little") & _WRITING
            ):
                return []
            for folder, text in call.paths:
                # A socket's address starts with its family. One that has no file is given no path.
                skipped, size = (2, (arguments[2] & 0xFF) - 2) if call.kind == "connect" else (0, _LONGEST_PATH)
                name = os.fsdecode(os.pread(memory.fileno(), size, arguments[text] + skipped).partition(b"\0")[0])
                if call.kind == "connect" and not (name and os.pread(memory.fileno(), 2, arguments[text]) == _UNIX):
                    return []
                descriptor = _WORKING_FOLDER if folder is None else ctypes.c_int(arguments[folder]).value
                start = "cwd" if descriptor == _WORKING_FOLDER else f"fd/{descriptor}"
                paths.append(
                    name if os.path.isabs(name) else os.path.join(os.readlink(f"/proc/{thread}/{start}"), name)
                )
    except (OSError, OverflowError):
        return []
    return paths
