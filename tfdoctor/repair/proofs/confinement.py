"""The system calls by which a job could reach the network, another program or the power switch."""

import ctypes
import errno
import os

import psutil

from tfdoctor.repair.proofs.write_watch import Call

# Linux's numbers. Netlink talks only to the kernel, and ZeroMQ aborts without it.
_UNIX, _NETLINK = 1, 16


def _stays_within_the_job(arguments: list[int]) -> bool:
    """A negative target is a group, by its first process, and -1 is every process. Signal 0 only asks."""
    target, signal = (ctypes.c_int(value).value for value in arguments[:2])
    if target == 0 or signal == 0:
        return True
    try:
        return any(parent.pid == os.getpid() for parent in psutil.Process(abs(target)).parents())
    except psutil.Error:
        # A group may have outlived its first process.
        return target > 0


CALLS = {
    "socket": Call("away", (), (41, 198), unheld=(_UNIX, _NETLINK), refusal=errno.ENETUNREACH),
    "connect": Call("connect", ((None, 1),), (42, 203), refusal=errno.ENETUNREACH),
    "reboot": Call("away", (), (169, 142)),
    "kill": Call("away", (), (62, 129), is_harmless=_stays_within_the_job),
    "pidfd_send_signal": Call("away", (), (424, 424)),
}
