"""The system calls by which a job could reach the network, another program or the power switch."""

import ctypes
import errno
import os

import psutil

from tfdoctor.repair.proofs.write_watch import Call

# Linux's numbers. Netlink talks only to the kernel, and ZeroMQ aborts without it.
_UNIX, _INTERNET, _INTERNET_6, _NETLINK = 1, 2, 10, 16
# The sizes of an address of each of the two Internet families.
_ADDRESS_SIZES = (16, 28)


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


def _has_no_internet_address(arguments: list[int]) -> bool:
    return not arguments[4] or ctypes.c_uint(arguments[5]).value not in _ADDRESS_SIZES


CALLS = {
    "socket": Call("away", (), (41, 198), unheld=(_UNIX, _NETLINK), refusal=errno.ENETUNREACH),
    "connect": Call("connect", ((None, 1),), (42, 203), refusal=errno.ENETUNREACH),
    "reboot": Call("away", (), (169, 142)),
    "kill": Call("away", (), (62, 129), is_harmless=_stays_within_the_job),
    "pidfd_send_signal": Call("away", (), (424, 424)),
}
# A server must make a socket to listen on. It still cannot connect one, or send to an address.
FOR_A_SERVER = {
    **CALLS,
    "socket": CALLS["socket"]._replace(unheld=(_UNIX, _INTERNET, _INTERNET_6, _NETLINK)),
    "sendto": Call("away", (), (44, 206), is_harmless=_has_no_internet_address, refusal=errno.ENETUNREACH),
}
