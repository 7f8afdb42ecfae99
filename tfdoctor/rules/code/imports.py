"""Packages that the code imports: those that are not installed, and those that fail."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tfdoctor import knowledge, rules
from tfdoctor.finding import Change, Finding, Fix
from tfdoctor.knowledge import dating, imports, limits
from tfdoctor.project.code.local import own_module
from tfdoctor.project.guesses import likely_packages, listed_for
from tfdoctor.project.urls import shareable
from tfdoctor.rules.code.releases import LEGACY, code_sets_legacy, installed_setup, new_environment_for_code
from tfdoctor.rules.code.wording import MOST_LISTED, ONLY_OPTIONAL, listing, places, statement
from tfdoctor.rules.packages.out_of_step import ABSENT_FOR_CODE
from tfdoctor.rules.rule import Rule
from tfdoctor.rules.shared.remedies import install, manual, pip_command, seen
from tfdoctor.snapshot.code import FRAMEWORKS, Use
from tfdoctor.snapshot.environment import Need
from tfdoctor.snapshot.names import leading_name, normalised, series
from tfdoctor.snapshot.snapshot import Snapshot
from tfdoctor.snapshot.stage import CODE_NAMES, Stage, code_stage

# The subject of the finding about imports that neither the project nor the table lists.
OF_NO_KNOWN_PACKAGE = "unknown"
# The subject of the finding about what this Python's standard library lacks.
STANDARD = "standard-library"
# Courses hand out such files beside a notebook, and students seldom commit them.
_OF_A_HELPER = r"(?i)(?:utils?|helpers?|_functions|_?tests?|test_?cases)(?:_?v?\d+\w?)?$"


def not_installed(snapshot: Snapshot) -> Iterator[Finding]:
    absent = [use for use in _absent(snapshot) if use.package != "tensorflow" and not imports.is_python_2(use.name)]
    needed = [use for use in absent if not use.optional]
    given = {"distutils", *imports.backports(snapshot.interpreter.series)}
    if standard := [use for use in needed if imports.is_standard(use.name) and use.package not in given]:
        yield _not_in_this_python(snapshot, standard)
    needed = [use for use in needed if use not in standard]
    if listed := [use for use in needed if requirement_for(snapshot, use.name)]:
        requirements = list(dict.fromkeys(requirement_for(snapshot, use.name) for use in listed))
        fixes = [install_listed(snapshot, *requirements)]
        # One that cannot be had must not hold back the others.
        fixes += [install_listed(snapshot, one) for one in requirements if len(requirements) > 1]
        # The project may pin a release that has no wheel for this Python.
        fixes += [new_environment_for_code(snapshot)] * any("==" in one for one in requirements)
        yield replace(_finding(listed), fixes=tuple(fixes))
    unknown = [use for use in needed if use not in listed]
    lacking = {use: need for use in unknown if (need := listed_for(use.name, snapshot.asked)) and need.lacks}
    if lacking:
        reasons = (f"{need.place} asks for {need.written}, and {need.lacks}" for need in lacking.values())
        yield replace(
            _finding(list(lacking)),
            subject="source",
            detail=f"{'. '.join(dict.fromkeys(reasons))}. Anyone may have published a package of the same name.",
            fixes=(manual("Install it from the source that the project names, or correct that line"),),
        )
    if unknown := [use for use in unknown if use not in lacking]:
        modules = list(dict.fromkeys(use.package for use in unknown))
        yield replace(
            _finding(unknown),
            subject=OF_NO_KNOWN_PACKAGE,
            detail="No dependency file says which package that is. It may be a file of the project's that is "
            "missing, and anyone may have published a package of the same name.",
            fixes=tuple(guesses(snapshot, modules)) or (_get_the_file(snapshot, modules[0]),),
        )
    named = {use.package for use in absent if not use.optional}
    if optional := [use for use in absent if use.package not in named]:
        yield replace(_finding(optional), subject="optional", severity="info", detail=ONLY_OPTIONAL, explains=())


def _get_the_file(snapshot: Snapshot, module: str) -> Fix:
    if path := own_module(snapshot.code, module):
        return manual(f"The project has {path}. Add the folder that holds it to PYTHONPATH")
    return manual(
        f"Get {module}.py from the project's authors or their course, and put it beside the script. If it is a "
        "package, name it in requirements.txt"
    )


def install_listed(snapshot: Snapshot, *requirements: str) -> Fix:
    """Its command takes each package from the source that the project names."""
    needs = ((text, snapshot.asked.get(leading_name(text))) for text in requirements)
    words = [_from_source(need) if need and need.source else text for text, need in needs]
    fix = install(snapshot, f"Install {listing(requirements)}", *requirements)
    return fix if words == list(requirements) else replace(fix, commands=(pip_command(snapshot, "install", *words),))


def _from_source(need: Need) -> str:
    return shareable(need.source) if need.is_unnamed else f"{need.name} @ {shareable(need.source)}"


def guesses(snapshot: Snapshot, modules: Sequence[str], named: str = "") -> Iterator[Fix]:
    """For modules that nothing lists: a package that proves to be the one, and then the name as it stands."""
    own = snapshot.code.own if snapshot.code else ()
    modules = [m for m in modules if m not in own and not imports.is_generic(m) and not listed_for(m, snapshot.asked)]
    modules = [one for one in modules if not own_module(snapshot.code, one)]
    homes = {one: "" if normalised(one) in snapshot.asked.hints else imports.repository_of(one) for one in modules}
    yield from (manual(f"Install {module} from its makers, at {home}") for module, home in homes.items() if home)
    modules = [module for module in modules if not homes[module]]
    likely = {module: names[0] for module in modules if (names := likely_packages(module, snapshot.asked))}
    for group in [likely, *({module: name} for module, name in likely.items() if len(likely) > 1)] if likely else ():
        summary = f"Install {listing(group.values())}, after checking that it has the names that the code uses"
        yield replace(install(snapshot, summary, *group.values()), change=Change(find=tuple(group)))
    # Names like these are what people who publish harmful packages wait for.
    meant = {module: right for module in modules if (right := _misspells(module))}
    yield from (manual(f"If {wrong} is a misspelling, write {right}") for wrong, right in meant.items())
    modules = [module for module in modules if module not in meant and (named or not re.search(_OF_A_HELPER, module))]
    names = [name for module in modules if not snapshot.packages.get(name := normalised(named or module))]
    if names and all(re.fullmatch(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?", name) for name in names):
        yield install(
            snapshot,
            f"Install the package named {listing(names)}, which anyone may have published",
            *names,
            safety="unsafe",
        )


def _misspells(module: str) -> str:
    import difflib

    alike = difflib.get_close_matches(module, ("tensorflow", "keras"), n=1, cutoff=0.75)
    return next((right for right in alike if len(module) <= len(right) + 1), "")


def _absent(snapshot: Snapshot) -> Iterator[Use]:
    for use in snapshot.code.imports if snapshot.code else ():
        stage = snapshot.code_stage(use)
        is_lost = use.package in snapshot.lookups.absent and not (stage and stage.outcome == "passed")
        # A namespace such as `google` is there as soon as any one of its packages is.
        lacks_part = use.package == "google" and stage and "No module named 'google" in stage.headline
        # No package can mend the standard library, as when `collections` has no `Iterable`.
        is_gone = stage and stage.broke and imports.is_standard(use.name) and use in _uses_of(snapshot, stage)
        if is_lost or lacks_part or (is_gone and use.package != "distutils"):
            yield use


def requirement_for(snapshot: Snapshot, module: str) -> str:
    """What to install for an import; nothing if neither the project nor the table lists its name."""
    python = snapshot.interpreter.series
    published, package = imports.distributions(module, python), module.partition(".")[0]
    if need := listed_for(module, snapshot.asked, python):
        return "" if need.lacks else need.requirement
    if snapshot.code and package in snapshot.code.own and package not in FRAMEWORKS:
        return ""
    if package in ("pkg_resources", "distutils"):
        return (limits.SETUPTOOLS_DISTUTILS if package == "distutils" else limits.SETUPTOOLS_PKG_RESOURCES).requirement
    setup, tensorflow = installed_setup(snapshot), snapshot.tensorflow
    if not published or not setup or not tensorflow:
        return "".join(published[:1])
    if package == "keras" and snapshot.code:
        suited = dating.keras_for(snapshot.code, setup.tensorflow)
        return f"keras=={suited}.*" if suited else "keras"
    # OpenCV's usual build needs a desktop's libraries, which servers and containers lack.
    if package == "cv2" and snapshot.lookups.lacks_opengl:
        return "opencv-python-headless"
    return published[0] + (knowledge.companion_requirement(published[0], tensorflow.version) or "")


def _finding(uses: Sequence[Use]) -> Finding:
    first_of_each = list({_label(use): use for use in reversed(uses)}.values())[::-1]
    verb = "is" if len(first_of_each) == 1 else "are"
    return NOT_INSTALLED.finding(
        severity="error",
        summary=f"The code imports {listing(map(_label, uses))}, which {verb} not installed",
        evidence=tuple(f"{use.place}: {statement(use)}" for use in first_of_each[:MOST_LISTED]),
        places=places(first_of_each),
        explains=tuple(dict.fromkeys(code_stage(use.imported) for use in uses)),
    )


def _label(use: Use) -> str:
    return use.module if use.package == "google" and use.module != "google" else use.package


def _not_in_this_python(snapshot: Snapshot, uses: list[Use]) -> Finding:
    names = [use.package if use.package in snapshot.lookups.absent else use.name for use in uses]
    return replace(
        _finding(uses),
        subject=STANDARD,
        summary=f"The code imports {listing(names)}, which this Python does not have",
        detail=f"It is in the standard library of other versions or systems. This is {snapshot.interpreter.version}.",
        fixes=(new_environment_for_code(snapshot),),
    )


def tf_keras_missing(snapshot: Snapshot) -> Iterator[Finding]:
    """The code asks for Keras 2 itself, by setting the variable."""
    code, tensorflow = snapshot.code, snapshot.tensorflow
    if not code or not tensorflow or not code_sets_legacy(snapshot) or snapshot.packages.get("tf-keras"):
        return
    if knowledge.companion_requirement("tf-keras", tensorflow.version) and any("keras" in u.name for u in code.uses):
        lines = places([use for use in code.uses if use.name == LEGACY])
        requirement = f"tf-keras=={series(tensorflow.version)}.*"
        yield rules.packages.keras.LEGACY_KERAS_MISSING.finding(
            subject="tf-keras",
            severity="error",
            summary=f"The code sets {LEGACY}, which sends tf.keras to the tf-keras package, and that is not installed",
            evidence=(f"{lines[0]}: {LEGACY} is set",),
            places=lines,
            fixes=(install(snapshot, f"Install {requirement}", requirement),),
            explains=(CODE_NAMES, code_stage("tensorflow"), code_stage("tf_keras")),
            decisive=True,
        )


def import_order(snapshot: Snapshot) -> Iterator[Finding]:
    for clash in snapshot.lookups.clashes:
        uses = snapshot.code.imports if snapshot.code else ()
        first, second = (
            next(u for u in uses if u.imported == m and not u.optional) for m in (clash.first, clash.second)
        )
        stage = snapshot.code_stage(second)
        fixes: list[Fix] = []
        if clash.works_reversed:
            fixes.append(
                manual(f"Move `{statement(second)}` ({second.place}) above `{statement(first)}` ({first.place})")
            )
        else:
            fixes += rules.packages.any_package.fixes_for(snapshot, stage) if stage else ()
        yield IMPORT_ORDER.finding(
            subject=second.package,
            # Two scripts of one folder are imported into one process here, which no run of either does.
            severity="error" if first.script == second.script else "info",
            summary=f"Importing {clash.second} fails after {clash.first}, and works without it",
            detail="It works in the other order." if clash.works_reversed else "It fails in the other order too.",
            evidence=(f"{first.place}: {statement(first)}", f"{second.place}: {statement(second)}", *seen(stage)),
            places=(second.place, first.place),
            fixes=tuple(fixes),
            explains=(code_stage(clash.second),),
            decisive=True,
        )


def located(snapshot: Snapshot, finding: Finding) -> Finding:
    """A problem that stops one of the code's imports is an error, whichever rule found it, and has that line."""
    broken = [stage for stage in snapshot.code_stages if stage.broke and stage.name in finding.explains]
    if finding.places or not finding.alarming or not (uses := [use for s in broken for use in _uses_of(snapshot, s)]):
        return finding
    lines = tuple(f"{use.place}: {statement(use)}" for use in uses[:MOST_LISTED])
    return replace(finding, severity="error", places=places(uses), evidence=(lines[0], *finding.evidence, *lines[1:]))


def _uses_of(snapshot: Snapshot, stage: Stage) -> list[Use]:
    """The import that a stage stands for; of several names from one module, the one that the error names."""
    uses = [use for use in (snapshot.code.imports if snapshot.code else ()) if use.imported == stage.module]
    uses = [use for use in uses if not use.optional]
    return [use for use in uses if f"'{use.name.rpartition('.')[2]}'" in stage.headline][:1] or uses[:1]


NOT_INSTALLED: Rule = Rule(
    id="package-not-installed",
    title="The code imports a package that is not installed",
    meaning="An import in the code leads to no package in this environment, and to no file of the project's.",
    why="It was installed into another environment, or the project does not list it.",
    cure="Install it. `tfdoctor fix PATH` does so for a package that the project names or that is widely used, and "
    "keeps the versions that TensorFlow needs.",
    avoid="Installing a package only because it has the import's name runs a stranger's code: `cv2` comes from "
    "opencv-python, and `PIL` from pillow.",
    checks=(not_installed,),
    signs=ABSENT_FOR_CODE,
    settled_by="tfdoctor check PATH",
)

IMPORT_ORDER: Rule = Rule(
    id="package-import-order",
    title="Two packages fail when one is imported after the other",
    meaning="Each imports alone. In the code's order, the second crashes or cannot load its library.",
    why="Each brings its own copy of a native library, and the copy that is loaded first is used by both.",
    cure="Swap the two imports if the other order works. Otherwise move one of them to another release.",
    avoid="Reinstalling either package changes nothing.",
    checks=(import_order,),
    settled_by="tfdoctor check PATH",
)
