"""The user's own command, and the packages that a failure leads to."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tfdoctor.finding import Place
from tfdoctor.snapshot.stage import Stage

# How a run was last seen. "elsewhere" is in another Python than the target, and "unseen" in none that was witnessed.
# "preparing" is busy with other work, and was not seen in TensorFlow. "caught" has printed an error that it caught.
# "asking" is a notebook that has trained, and then wants input from a person. "showing" waits with a figure
# open, in the last statement of its script. "window" is a desktop program that waits for its user.
Seen = Literal[
    "ended",
    "training",
    "computing",
    "serving",
    "asking",
    "showing",
    "window",
    "preparing",
    "importing",
    "building",
    "waiting",
    "caught",
    "vanished",
    "elsewhere",
    "unseen",
]
# Where a job waits whose Python has run the whole script.
AT_ITS_EXIT = "its exit"


class Reply(Struct, frozen=True):
    """A server's answer to a made-up request."""

    # As in `POST /predict`. Empty for a Streamlit script.
    route: str
    status: int
    # The start of its body.
    text: str = ""
    # What the server raised, where the made-up input may be the cause.
    error: str = ""


class Job(Struct, frozen=True):
    """One run of the user's command.

    The stage's `stderr` holds the start and the end of both its streams. It is "hung" if the run proved nothing.
    """

    stage: Stage
    # It was still running at the time limit, or as a server that had answered, and was interrupted.
    interrupted: bool = False
    seen: Seen = "ended"
    # The line at which it waited or imported, the script that vanished, the other Python, or the port.
    where: str = ""
    # The failures of workers, pages and shell lines that it went on after.
    survived: tuple[str, ...] = ()
    # Of a notebook: the last cell that began, and the lines that were not run.
    cell: int = 0
    passed_over: tuple[str, ...] = ()
    # How many of its scripts or cells are behind it.
    finished: int = 0
    # Of a server: the status with which it answered `GET /`.
    answer: int = 0
    # Of a server: its answers to made-up requests. Of one that failed there, only that answer.
    replies: tuple[Reply, ...] = ()
    # Of Streamlit: it ran the script for a visitor.
    ran_its_page: bool = False
    # Whether one of its Pythons held a context on an NVIDIA card as it ended. None if one that had loaded TensorFlow
    # could not be asked.
    used_gpu: bool | None = None
    # It was computing at the time limit, in or after a kind of training that a short run shortens.
    can_be_cut_short: bool = False
    # The user's scripts that were still running at the time limit.
    scripts: tuple[str, ...] = ()
    # Its training was cut short.
    is_short: bool = False
    # Of a run that passed at the time limit: the short one that followed, if that got to its training.
    short: "Job | None" = None
    # Of a run that passed at the time limit: a name that its script uses later and never defines, and the place.
    undefined: tuple[str, Place] | None = None
    # Which run of this fix it was.
    number: int = 0

    def numbered(self, number: int) -> "Job":
        return replace(self, number=number)

    @property
    def passed(self) -> bool:
        return self.stage.outcome == "passed"

    @property
    def is_undecided(self) -> bool:
        return self.stage.outcome == "hung"

    @property
    def is_of_the_target(self) -> bool:
        return self.seen not in ("elsewhere", "unseen")

    @property
    def ran_to_its_end(self) -> bool:
        return self.passed and not self.interrupted

    @property
    def hid_nothing(self) -> bool:
        """Whether the end was reached, be it with the training cut short."""
        return (self.short or self).ran_to_its_end


class Trace(Struct, frozen=True, kw_only=True):
    """What the installed files say about one failure."""

    # The distribution behind each import name in it.
    owners: dict[str, str] = {}
    # For a missing attribute or argument: the class or function that lacks it, and the distribution that defines that.
    definition: str = ""
    defined_in: str = ""
    # Where the program cannot unpack what a call returned: the distribution that it called.
    returned_by: str = ""
    # The packages that those in the traceback name as optional, each with its requirement.
    optional: dict[str, str] = {}
