"""How much memory and processor time a process can really get."""

from msgspec import Struct


class Limit(Struct, frozen=True):
    """A ceiling on memory, and what is left under it with reclaimable cache counted as free."""

    name: str
    total: int
    free: int


class Memory(Struct, frozen=True, kw_only=True):
    limits: tuple[Limit, ...] = ()
    swap_free: int = 0
    # The figure that TensorFlow's "exceeds 10% of free system memory" compares with.
    untouched: int | None = None
    address_space_limit: int | None = None
    process_limit: int | None = None
    processors: int = 1
    cpu_quota: float | None = None

    @property
    def binding(self) -> Limit | None:
        return min(self.limits, key=lambda limit: limit.free, default=None)
