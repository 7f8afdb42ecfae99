"""What tfdoctor concludes: findings, their remedies, and the diagnosis that holds them."""

from collections.abc import Collection, Iterable
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

Severity = Literal["error", "warning", "info"]
Safety = Literal["safe", "unsafe", "manual"]
Status = Literal["ok", "error", "warning", "skipped", "unknown"]

# Beside the hook.
CUDA_FOLDER = "_tfdoctor_cuda"
# Variables that probe/hook.py reads.
CHANNELS_FIRST, SOFT_PLACEMENT = "TFDOCTOR_CHANNELS_FIRST", "TFDOCTOR_SOFT_PLACEMENT"
ONE_THREAD = "TFDOCTOR_ONE_THREAD"
PLAIN_FOLDERS, NO_WINDOWS = "TFDOCTOR_PLAIN_FOLDERS", "TFDOCTOR_NO_WINDOWS"
GRAVITY: dict[Severity, int] = {"error": 0, "warning": 1, "info": 2}


class Place(Struct, frozen=True):
    """A line of the user's code. In a notebook, `line` is that of the file, and the cell counts from 1."""

    file: str
    line: int = 0
    cell: int = 0
    cell_line: int = 0

    def __str__(self) -> str:
        if self.cell:
            return f"{self.file}, cell {self.cell}, line {self.cell_line}"
        return f"{self.file}:{self.line}" if self.line and not self.file.endswith(".ipynb") else self.file


class Edit(Struct, frozen=True):
    """A change to a file of the user's: new text for part of one line, or a new name."""

    path: str
    line: int = 0
    old: str = ""
    new: str = ""
    rename_to: str = ""


class Hook(Struct, frozen=True):
    """What the environment's start-up hook does just before TensorFlow is imported. Paths may be relative to it."""

    variables: dict[str, str] = {}
    preload: tuple[str, ...] = ()
    path: tuple[str, ...] = ()
    # The folder in which XLA finds libdevice and ptxas.
    cuda_root: str = ""


class Sought(Struct, frozen=True):
    """What a release must have: a module or a name in the module `owner`, a class's member, or an argument."""

    distribution: str
    kind: Literal["module", "name", "member", "argument"]
    owner: str
    name: str

    def __str__(self) -> str:
        return f"{self.owner}({self.name}=...)" if self.kind == "argument" else f"{self.owner}.{self.name}".lstrip(".")


class Change(Struct, frozen=True, kw_only=True):
    """What `repair` should bring about. Checks describe it; they never carry it out."""

    require: tuple[str, ...] = ()
    reinstall: tuple[str, ...] = ()
    uninstall: tuple[str, ...] = ()
    # Packages to take to their newest version as of a date, or as of today without one.
    renew: tuple[str, ...] = ()
    as_of: str = ""
    # In place of a date: the day on which the installed release of this package came out.
    as_of_release: str = ""
    # Install the newest release that has this.
    seek: Sought | None = None
    # Modules whose package is to be installed, if the evidence shows which one that is.
    find: tuple[str, ...] = ()
    # Packages that must not be built from source.
    wheels_only: tuple[str, ...] = ()
    # Packages whose declared requirements may be broken.
    overrule: tuple[str, ...] = ()
    bypass_cache: bool = False
    delete: tuple[str, ...] = ()
    edits: tuple[Edit, ...] = ()
    hook: Hook | None = None
    # conda-forge's packages of CUDA, each as name=version, whose libraries are placed beside the hook.
    cuda_packages: tuple[str, ...] = ()


class Fix(Struct, frozen=True):
    safety: Safety
    summary: str
    commands: tuple[str, ...] = ()
    change: Change | None = None


class Finding(Struct, frozen=True, kw_only=True):
    rule: str
    severity: Severity
    summary: str
    # Tells apart two findings of one rule: a package, a variable, a library.
    subject: str = ""
    detail: str = ""
    evidence: tuple[str, ...] = ()
    caused_by: str | None = None
    # Smallest first; each is tried when the one before did not help.
    fixes: tuple[Fix, ...] = ()
    # The failed self-test stages that this accounts for. A decisive finding accounts for them alone.
    explains: tuple[str, ...] = ()
    decisive: bool = False
    line: int | None = None
    # Where the user's code meets it, the first place first.
    places: tuple[Place, ...] = ()
    ignored: bool = False
    # For a requirement that is not met, the package that declares it.
    declared_by: str = ""

    @property
    def id(self) -> str:
        return f"{self.rule}:{self.subject}" if self.subject else self.rule

    @property
    def fix(self) -> Fix | None:
        return self.fixes[0] if self.fixes else None

    @property
    def alarming(self) -> bool:
        return self.severity != "info" and not self.ignored


class Area(Struct, frozen=True):
    """One line of the overview."""

    name: str
    status: Status
    text: str


class Table(Struct, frozen=True):
    """Rows of text. With `bars`, one share from 0 to 1 a row, it is drawn as a bar chart."""

    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    bars: tuple[float, ...] = ()
    verbose_only: bool = False


class Diagnosis(Struct, frozen=True, kw_only=True):
    """The result of any command that reports findings."""

    about: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    areas: tuple[Area, ...] = ()
    tables: tuple[Table, ...] = ()
    # Lines to paste into a shell; never wrapped.
    script: tuple[str, ...] = ()
    # The lines of a unified diff of the user's files.
    diff: tuple[str, ...] = ()
    # What could not be decided, and why. Unknown never passes.
    undecided: tuple[str, ...] = ()
    conclusion: str = ""
    next_command: str = ""
    # Further top-level JSON fields.
    data: dict[str, Any] = {}
    strict: bool = False
    # The user's command proved nothing, so the findings are not the last word.
    proof_is_undecided: bool = False

    @property
    def roots(self) -> tuple[Finding, ...]:
        """The errors and warnings that no other finding explains."""
        return tuple(finding for finding in self.findings if finding.alarming and not finding.caused_by)

    @property
    def overview(self) -> tuple[Area, ...]:
        """The areas, for a page that goes on to show the findings and so need not repeat them."""
        below = {root.summary: f"see the {root.severity} below" for root in self.roots}
        return tuple(replace(area, text=below.get(area.text, area.text)) for area in self.areas)

    def fails_on(self, finding: Finding) -> bool:
        return finding.alarming and (self.strict or finding.severity == "error")

    @property
    def exit_status(self) -> int:
        if not self.proof_is_undecided and any(self.fails_on(finding) for finding in self.findings):
            return 1
        return 2 if self.undecided else 0


def ranked(findings: Iterable[Finding], ignore: Collection[str] = ()) -> tuple[Finding, ...]:
    """One finding an id; root causes first, the gravest on top, otherwise in the order given.

    Ignoring a rule or an id ignores the symptoms folded under it too.
    """
    unique: dict[str, Finding] = {}
    for finding in findings:
        unique.setdefault(finding.id, finding)
    silenced = {found.id for found in unique.values() if found.ignored or found.id in ignore or found.rule in ignore}
    marked = [replace(found, ignored=bool({found.id, found.caused_by} & silenced)) for found in unique.values()]
    return tuple(sorted(marked, key=lambda found: (found.ignored, bool(found.caused_by), GRAVITY[found.severity])))
