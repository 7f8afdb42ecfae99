from msgspec import Struct


class Rule(Struct, frozen=True, kw_only=True):
    """One root cause: what `tfdoctor rule` says of it."""

    id: str
    title: str
    meaning: str
    why: str
    cure: str
    avoid: str = ""
