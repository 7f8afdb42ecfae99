"""A choice and its evidence, for the report."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict, replace

from tfdoctor.finding import Area, Diagnosis, Table, ranked
from tfdoctor.installers.python_2 import PYTHON_2
from tfdoctor.installers.pythons import Pythons
from tfdoctor.knowledge import dating
from tfdoctor.project.declared import left_out
from tfdoctor.redact import without_secrets
from tfdoctor.repair.fresh import gpu
from tfdoctor.repair.fresh.choose import Choice
from tfdoctor.repair.fresh.old_code import NO_SECURITY_FIXES
from tfdoctor.repair.fresh.options import OLDEST_RELEASE, authors_release, tensorflow_pin
from tfdoctor.repair.fresh.project import Project
from tfdoctor.repair.origins import not_built
from tfdoctor.rules import RULES
from tfdoctor.rules.rule import Family
from tfdoctor.sizes import format_size
from tfdoctor.snapshot.environment import Need
from tfdoctor.snapshot.names import NIGHTLY_BUILDS, overlap, parse_requirement, satisfies, series

_MOST_NAMES = 3


def title(choice: Choice, versions: dict[str, str] | None = None) -> str:
    """`versions` are those that the environment has now. A fix may have moved Keras, or added tf-keras."""
    planned = choice.solution.versions
    versions = versions or planned
    kerases = {"Keras": None if choice.option.legacy else versions.get("keras")}
    kerases["tf-keras"] = versions.get("tf-keras") if choice.option.legacy or "tf-keras" not in planned else None
    with_keras = "".join(f", {name} {version}" for name, version in kerases.items() if version)
    return f"TensorFlow {choice.option.version}{with_keras} and Python {choice.python}"


def with_choice(
    diagnosis: Diagnosis, project: Project, choice: Choice, pythons: Pythons, versions: dict[str, str]
) -> Diagnosis:
    """`versions` are those that the environment has, or would have."""
    areas = list(_areas(project, choice, pythons, versions))
    snapshot, version = project.snapshot, choice.option.version
    libraries = gpu.planned_libraries(snapshot, choice.tensorflow, version, versions)
    areas += [gpu.libraries_area(libraries)] if libraries else []
    findings = diagnosis.findings
    # In an environment that has been built, the check has said it.
    is_said = any(RULES[root.rule].family is Family.GPU for root in diagnosis.roots)
    if not is_said and (warning := gpu.warning(snapshot, choice.tensorflow, version)):
        findings = ranked((*findings, warning))
    treated = list(_treated(project, choice, versions))
    asked = [(name, line) for name, line in choice.wants.packages.items() if name in versions and name != "tensorflow"]
    tables = (
        Table(
            "Packages that the project asks for",
            ("Package", "Version", "Where", "Written"),
            tuple((name, without_secrets(versions[name]), line.place, line.written) for name, line in asked),
        ),
        Table(
            "Libraries for the GPU",
            ("Package", "Version", "From", "Download"),
            tuple((one.name, one.version, one.source, format_size(one.size) if one.size else "") for one in libraries),
        ),
        Table(
            "Lines that were changed or left out",
            ("Where", "Written", "Result", "Why"),
            tuple((line.place, line.written, line.requirement or "left out", line.note) for line in treated),
        ),
    )
    environment: dict[str, Any] = {
        "python": choice.python,
        "tensorflow": choice.tensorflow,
        "as_of": choice.solution.as_of and str(choice.solution.as_of),
        "packages": {name: without_secrets(version) for name, version in versions.items()},
        "gpu_libraries": [asdict(library) for library in libraries],
        "changed_lines": [
            {
                "file": line.file,
                "line": line.line,
                "written": line.written,
                "result": line.requirement,
                "why": line.note,
            }
            for line in treated
        ],
    }
    return replace(
        diagnosis,
        findings=findings,
        # The self-test is left out once the command has passed, and its line would blame --quick for that.
        areas=(*areas, *(area for area in diagnosis.areas if "--quick" not in area.text)),
        tables=(*(table for table in tables if table.rows), *diagnosis.tables),
        data={**diagnosis.data, "environment": environment},
    )


def _areas(project: Project, choice: Choice, pythons: Pythons, versions: dict[str, str]) -> Iterator[Area]:
    option, solution = choice.option, choice.solution
    yield Area("Chosen", "ok", f"{title(choice, versions)}, from {pythons.sources(choice.python)[0]}")
    reasons = list(_reasons(project, choice)) or ["nothing in the project asks for an older release"]
    yield from (Area("Because", "ok", reason) for reason in reasons)
    if choice.python == PYTHON_2:
        yield Area("Python", "warning", NO_SECURITY_FIXES)
    if option.legacy:
        yield Area("Variable", "ok", "TF_USE_LEGACY_KERAS=1, since the code was written for Keras 2")
    if project.package_folder:
        yield Area("Path", "ok", f"{project.package_folder} is on the environment's path, for the project's modules")
    if solution.as_of:
        yield Area(
            "Versions", "ok", f"Packages with no pin are the releases of {solution.as_of}{_why_then(project, choice)}"
        )
        if option.released and option.released > solution.as_of:
            yield Area(
                "Versions", "ok", f"Those that TensorFlow needs may be as late as its release, {option.released}"
            )
    elif solution.undated:
        yield Area("Versions", "warning", f"Packages with no pin are the newest that fit, since {solution.undated}")
    if project.date is None and project.code.files_read:
        yield Area("Date", "unknown", "The project's date is unknown, since no git history of its code can be read")
    if choice.python == PYTHON_2 and not pythons.may_run_packages:
        yield Area("Not read", "unknown", "What these packages need in turn on Python 2.7 is known only with --apply")
    elif solution.unread:
        yield Area("Not built", "unknown", not_built(solution.unread))
    yield from (Area("Not read", "warning", problem) for problem in project.problems)


def _why_then(project: Project, choice: Choice) -> str:
    is_another_day = project.date and choice.solution.as_of != project.date
    return ", which suit this TensorFlow and this Python" if is_another_day else ""


def _reasons(project: Project, choice: Choice) -> Iterator[str]:
    pin, fit = tensorflow_pin(project, choice.wants), dating.fit(project.code)
    is_pinned = bool(pin and pin.specifier and not choice.option.rank.against_pin)
    for line in (pin if is_pinned else None, choice.wants.version_of("keras")):
        if line:
            yield f"{line.place} asks for {line.written}"
    if not choice.option.rank.fits_less:
        for use in ([use for use in fit.evidence if not use.optional] or fit.evidence)[:_MOST_NAMES]:
            yield f"{use.place} uses {use.name}, which later releases lack"
    for model in project.code.models[:1]:
        if model.writer:
            yield f"{model.file} was saved by {model.writer}"
    for line in project.pythons:
        if line not in project.objections_to(choice.python):
            yield f"{line.place} asks for {line.written}"
    if not (is_pinned and pin and pin.is_exact) and (named := authors_release(project, choice.option)):
        is_another = series(named.named_version) != series(choice.option.version)
        yield f"{named.place} names {named.written}" + ", which is of the same era" * is_another
    if line := project.named_pythons.get(choice.python):
        yield f"{line.place} names {line.written}"
    if project.date:
        yield f"the code was last changed on {project.date}"


def _treated(project: Project, choice: Choice, versions: dict[str, str]) -> Iterator[Need]:
    wants, option = choice.wants, choice.option
    pin = wants.packages.get("tensorflow")
    replaced = {name for name, release in NIGHTLY_BUILDS.items() if release in versions and name not in versions}
    for line in (line for name, line in wants.packages.items() if name in replaced):
        yield left_out(line, f"it would overwrite the files of {NIGHTLY_BUILDS[line.name]}")
    for line in (line for line in wants.treated if line.name not in replaced):
        has_version = line.requirement and line.name in versions and not line.specifier
        yield replace(line, requirement=f"{line.name}=={versions[line.name]}") if has_version else line
    if pin:
        asked, chosen = parse_requirement(pin.requirement), parse_requirement(choice.tensorflow)
        if not satisfies(option.version, asked.specifier):
            yield replace(pin, requirement=choice.tensorflow, note=_why_another(project, choice, pin))
        elif pin.name != chosen.name or asked.extras - chosen.extras:
            yield replace(pin, requirement=choice.tensorflow, note="that is the build for this machine")
    for line in project.objections_to(choice.python):
        was_tried = project.is_python_2 and satisfies(PYTHON_2, line.specifier)
        note = "trying it did not help" if was_tried else "its packages cannot be installed on this machine"
        yield replace(line, requirement=f"Python {choice.python}", note=note)
    # A fix may have moved a pinned package since the choice was made.
    for name, line in wants.followed.items():
        specifier = line.specifier
        if name != "tensorflow" and versions.get(name, "@")[0] != "@" and not satisfies(versions[name], specifier):
            yield replace(line, requirement=f"{name}=={versions[name]}", note="the program did not run with it")


def _why_another(project: Project, choice: Choice, pin: Need) -> str:
    if tensorflow_pin(project, choice.wants) != pin:
        return "--tensorflow was followed"
    if not overlap(pin.requirement, f"tensorflow>={OLDEST_RELEASE}"):
        return f"the package index has no release before {OLDEST_RELEASE}, so this release is used instead"
    return "it could not be installed or did not run, so this release is used instead"
