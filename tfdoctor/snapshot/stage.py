"""How one step of a probe ended."""

from typing import Literal

from msgspec import Struct

_SIGNALS = {4: "SIGILL", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE", 9: "SIGKILL", 11: "SIGSEGV", 15: "SIGTERM"}
NTSTATUS = {
    0xC0000005: "access violation",
    0xC0000017: "out of memory",
    0xC000001D: "illegal instruction",
    0xC000007B: "invalid image format",
    0xC00000FD: "stack overflow",
    0xC0000135: "DLL not found",
    0xC0000139: "entry point not found",
    0xC0000142: "DLL initialisation failed",
    0xC0000374: "heap corruption",
    0xC0000409: "abort or stack buffer overrun",
}


def describe_exit(status: int) -> str:
    if meaning := NTSTATUS.get(status & 0xFFFFFFFF):
        return f"0x{status & 0xFFFFFFFF:08X} ({meaning})"
    number = -status if status < 0 else status - 128
    return _SIGNALS.get(number, f"signal {number}" if status < 0 else f"exit status {status}")


class Stage(Struct, frozen=True):
    name: str
    outcome: Literal["passed", "failed", "crashed", "hung"]
    seconds: float = 0.0
    # The chain of exceptions, first cause first, and the files they passed through, innermost first.
    errors: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    exit_status: int | None = None
    stderr: str = ""

    @property
    def broke(self) -> bool:
        return self.outcome in ("failed", "crashed")

    @property
    def text(self) -> str:
        """Everything that was said about the failure."""
        return "\n".join((*self.errors, self.stderr))

    @property
    def headline(self) -> str:
        if self.outcome == "hung":
            return f"no answer within {self.seconds:g} s"
        if self.exit_status is not None:
            return f"the process died with {describe_exit(self.exit_status)}"
        return " ".join(self.errors[0].split())[:300].removesuffix(":") if self.errors else self.outcome
