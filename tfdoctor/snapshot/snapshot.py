from functools import cached_property

from msgspec import Struct, field

from tfdoctor.finding import Hook
from tfdoctor.snapshot.code import Code, Lookups, Use
from tfdoctor.snapshot.dll import DllFacts
from tfdoctor.snapshot.environment import (
    Damage,
    Distribution,
    Interpreter,
    KerasSettings,
    Leftover,
    Need,
    Neighbour,
    Shadow,
)
from tfdoctor.snapshot.gpu import Build, Cuda, Driver
from tfdoctor.snapshot.job import Job, Trace
from tfdoctor.snapshot.machine import Cpu, Host
from tfdoctor.snapshot.memory import Memory
from tfdoctor.snapshot.needs import Needs, settled
from tfdoctor.snapshot.packages import Packages
from tfdoctor.snapshot.stage import Stage

SNAPSHOT_VERSION = 1

# The suspects of an experiment that are not variables or packages.
USER_SITE = "the user site"
KERAS_SETTINGS = "keras.json"
ULIMIT = "ulimit"


class Experiment(Struct, frozen=True):
    """The failed stage, run again without these suspects."""

    without: tuple[str, ...]
    healed: bool


class Snapshot(Struct, frozen=True, kw_only=True, dict=True):
    snapshot_version: int = SNAPSHOT_VERSION
    interpreter: Interpreter
    host: Host = Host()
    cpu: Cpu = Cpu()
    memory: Memory = Memory()
    variables: dict[str, str] = {}
    hook: Hook = Hook()
    unfinished_fix: bool = False
    require_gpu: bool = False
    require_memory: int | None = None

    distributions: tuple[Distribution, ...] = ()
    damage: tuple[Damage, ...] = ()
    leftovers: tuple[Leftover, ...] = ()
    # Where `import tensorflow` leads, with or without metadata.
    tensorflow_folder: str | None = None
    neighbours: tuple[Neighbour, ...] = ()
    keras_settings: KerasSettings | None = None
    needs: tuple[Need, ...] = field(default=(), name="wishes")
    # Why a requirements file could not be read.
    unread_needs: tuple[str, ...] = field(default=(), name="unread_wishes")
    shadows: tuple[Shadow, ...] = ()
    # TensorBoard's logs are in or just below the working folder.
    has_event_files: bool = False
    # The user's code, if any was named, and what the target said of it.
    code: Code | None = None
    lookups: Lookups = Lookups()

    driver: Driver = Driver()
    build: Build | None = None
    cuda: Cuda | None = None
    dlls: DllFacts | None = None

    quick: bool = False
    # The self-test on the CPU; listing and using each GPU; importing add-ons and packages with broken requirements.
    stages: tuple[Stage, ...] = ()
    gpu_stages: tuple[Stage, ...] = ()
    package_stages: tuple[Stage, ...] = ()
    # Each import of the user's code, and then its names.
    code_stages: tuple[Stage, ...] = ()
    gpus_listed: int | None = None
    # For each broken stage, the distributions it implicates, likeliest first.
    suspects: dict[str, tuple[str, ...]] = {}
    traces: dict[str, Trace] = {}
    experiments: tuple[Experiment, ...] = ()

    # Only in a fix: the user's command, its last run, and the day on which the project's code was last changed.
    command: tuple[str, ...] = ()
    job: Job | None = None
    project_date: str = ""

    @cached_property
    def packages(self) -> Packages:
        return Packages(self.distributions)

    @cached_property
    def asked(self) -> Needs:
        return settled(self.needs)

    @property
    def tensorflow(self) -> Distribution | None:
        return self.packages.tensorflow

    @property
    def has_tensorflow(self) -> bool:
        return bool(self.tensorflow or self.tensorflow_folder)

    @property
    def wanted_tensorflow(self) -> Need | None:
        return self.asked.get("tensorflow")

    @property
    def has_no_card(self) -> bool:
        return not (self.driver.present or self.driver.unknown or self.gpus_listed)

    @property
    def is_for_the_cpu(self) -> bool:
        return self.has_no_card and not self.require_gpu

    @property
    def lacks_required_gpu(self) -> bool:
        """A GPU is required and there is a card, and the command went well without being seen to use it."""
        return bool(self.require_gpu and self.driver.present and self.job and self.job.passed and not self.job.used_gpu)

    @property
    def all_stages(self) -> tuple[Stage, ...]:
        return (*self.stages, *self.gpu_stages, *self.package_stages, *self.code_stages)

    @property
    def failure(self) -> Stage | None:
        """The first stage of the self-test that broke."""
        return next((stage for stage in self.stages if stage.broke), None)

    @property
    def failed(self) -> tuple[str, ...]:
        return (self.failure.name,) if self.failure else ()

    def passed(self, name: str) -> bool:
        return any(stage.name == name and stage.outcome == "passed" for stage in self.all_stages)

    def code_stage(self, use: Use) -> Stage | None:
        return next((stage for stage in self.code_stages if stage.module == use.imported), None)

    def healed_without(self, suspect: str) -> bool:
        return Experiment((suspect,), True) in self.experiments

    def variable(self, name: str) -> str | None:
        """The value that TensorFlow sees."""
        return self.hook.variables.get(name, self.variables.get(name))
