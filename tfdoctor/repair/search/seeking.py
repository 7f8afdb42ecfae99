"""Look into a package's releases for what the program needs, before any of them is installed."""

import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfdoctor.collect.records import top_modules
from tfdoctor.finding import Sought
from tfdoctor.installers.tools import Refused, Tools
from tfdoctor.knowledge import api_names, imports
from tfdoctor.logs.stages import failure_of
from tfdoctor.project.code.usages import releases_that_accept
from tfdoctor.repair import release_contents
from tfdoctor.repair.plan import Move
from tfdoctor.repair.release_contents import Answer
from tfdoctor.repair.releases import is_compiled, newest
from tfdoctor.repair.search.bisection import newest_that_has
from tfdoctor.repair.search.lessons import Lessons
from tfdoctor.repair.solve import keras_limit
from tfdoctor.snapshot.names import TENSORFLOWS, as_version, leading_name, parse_requirement, satisfies
from tfdoctor.snapshot.snapshot import Snapshot

# Each takes one question to the index.
_MOST_LISTED = 256


class Seeker:
    def __init__(self, tools: Tools, lessons: Lessons) -> None:
        self._tools, self._lessons = tools, lessons
        self._answers: dict[tuple[str, Sought], Answer] = {}
        self._newest: dict[tuple[str, bool], str | None] = {}
        # The release that was last found for each package.
        self.found: dict[str, str] = {}

    def requirements(self, snapshot: Snapshot, sought: Sought) -> tuple[str, ...]:
        """For the newest release that has this and all else that is needed of it, with what that release needs."""
        name = sought.distribution
        self.found.pop(name, None)
        installed = as_version(snapshot.packages.live[name].version).public
        # A name that is in the installed source, and does not import, lacks something else.
        is_written = sought.kind == "name" and release_contents.has(Path(snapshot.packages.live[name].location), sought)
        if is_written and (needs := _packages_for(self._installed(snapshot, [sought])[sought])):
            return needs
        if fork := _preferred_fork(snapshot, sought):
            return fork
        declared = (text for dist in snapshot.packages.tensorflows for text in dist.requires)
        # A release that TensorFlow rules out is not worth a download.
        allowed = [str(parse_requirement(text).specifier) for text in declared if leading_name(text) == name]
        kerases = keras_limit(snapshot.tensorflow.version) if name == "keras" and snapshot.tensorflow else []
        allowed += [text.removeprefix(name) for text in kerases if satisfies(installed, text.removeprefix(name))]
        version = self.newest_with(snapshot, sought, allowed)
        if version is None:
            raise Refused(f"no release of {name} that suits this Python and TensorFlow has {sought}")
        self.found[name] = version
        if as_version(version) > as_version(installed):
            # An earlier one of the newer releases may suit the other packages better.
            return (f"{name}>{installed},<={version}",)
        return (f"{name}=={version}", *_packages_for(self._answers[version, sought]))

    def newest_with(self, snapshot: Snapshot, sought: Sought, allowed: Sequence[str] = ()) -> str | None:
        name = sought.distribution
        if name == "keras" and sought.kind == "name" and api_names.is_in_no_release(sought.owner, sought.name):
            return None
        installed = as_version(snapshot.packages.live[name].version).public
        allowed = [*allowed, *(f"!={series}.*" for series in self._lessons.uninstallable.get(name, ()))]

        wheels_only = is_compiled(snapshot, name)
        wanted = [sought, *self._lessons.needed_of(name, snapshot), *_names_in_code(snapshot, name)]
        self._tools.tell(f"Looking for a release of {name} that has {sought}")

        def before(limit: str) -> str | None:
            if (key := (name + ",".join(filter(None, (limit, *allowed))), wheels_only)) not in self._newest:
                release = newest(self._tools, *key)
                self._newest[key] = release.version if release else None
            return self._newest[key]

        def older() -> Iterator[str]:
            version: str | None = installed
            for _ in range(_MOST_LISTED):
                if version := before(f"<{version}"):
                    yield version
                else:
                    return

        def has(version: str) -> bool:
            if (version, sought) in self._lessons.read:
                return self._lessons.read[version, sought]
            return bool(self._release(name, version, wanted)[sought])

        def has_all(version: str) -> bool:
            return has(version) and not self.lacking(snapshot, name, version)

        if (
            name == "keras"
            and satisfies(installed, ">=3")
            and (known := releases_that_accept(sought.owner, sought.name))
        ):
            # Keras 3 renamed its classes, so no look into Keras 2 would find it under the name that the failure gives.
            if version := before(known):
                self._answers[version, sought] = True
            return version
        latest = before(f">{installed}")
        if latest and has_all(latest):
            found: str | None = latest
        elif (found := newest_that_has(older(), has)) and not has_all(found):
            # What else is needed left earlier, or came later. Only in the first case does any release have both.
            limit = as_version(found)
            found = newest_that_has((one for one in older() if as_version(one) < limit), has_all)
        if found:
            self._lessons.seen.add(sought)
        return found

    def objection(self, snapshot: Snapshot, moves: Sequence[Move]) -> str:
        """Why the versions of a plan are known to fail, or nothing."""
        moving = [move.name for move in moves]
        for move in moves:
            if move.old and move.new and not move.new.startswith("@") and move.name not in TENSORFLOWS:
                is_older = as_version(move.new) < as_version(move.old.version)
                if lack := self.lacking(snapshot, move.name, move.new, moving, with_code=is_older):
                    return f"{move.name} {move.new} lacks {lack}, which the program needs"
        return ""

    def lacking(
        self, snapshot: Snapshot, name: str, version: str, moving: Sequence[str] = (), with_code: bool = True
    ) -> Sought | None:
        """Something that a failure has asked for, or that the code uses and the installed release has."""
        learned = self._lessons.needed_of(name, snapshot, moving)
        used = _names_in_code(snapshot, name) if with_code else []
        answers = self._release(name, version, [*learned, *used])
        lost = [sought for sought in used if not answers[sought]]
        worked = (sought for sought in lost if self._installed(snapshot, lost)[sought])
        return next((sought for sought in learned if not answers[sought]), None) or next(worked, None)

    def _release(self, name: str, version: str, wanted: Sequence[Sought]) -> dict[Sought, Answer]:
        self._answers.update(self._lessons.read)
        if any((version, sought) not in self._answers for sought in wanted):
            self._tools.tell(f"Looking into {name} {version}")
            folder = self._tools.scratch / "release"
            try:
                self._tools.uv_pip("install", "--quiet", "--no-deps", f"--target={folder}", f"{name}=={version}")
                self._look(folder, version, wanted)
                read = ((version, sought) for sought in wanted if sought.kind != "name")
                self._lessons.read.update({key: bool(self._answers[key]) for key in read})
            except Refused:
                self._answers.update({(version, sought): False for sought in wanted})
            finally:
                shutil.rmtree(folder, ignore_errors=True)
        return {sought: self._answers[version, sought] for sought in wanted}

    def _installed(self, snapshot: Snapshot, wanted: Sequence[Sought]) -> dict[Sought, Answer]:
        dist = snapshot.packages.live[wanted[0].distribution]
        key = f"{dist.version} as installed"
        if any((key, sought) not in self._answers for sought in wanted):
            self._look(Path(dist.location), key, wanted)
        return {sought: self._answers[key, sought] for sought in wanted}

    def _look(self, folder: Path, version: str, wanted: Sequence[Sought]) -> None:
        python = self._tools.python if self._tools.may_run_packages else None
        answers = release_contents.answers(folder, wanted, python)
        self._answers.update({(version, sought): answer for sought, answer in answers.items()})


def _preferred_fork(snapshot: Snapshot, sought: Sought) -> tuple[str, ...]:
    """A package that the failing file would import under the same name, as Keras 1 does pydot_ng for pydot."""
    stages = (*([snapshot.job.stage] if snapshot.job else ()), *snapshot.all_stages)
    failures = (failure_of(stage) for stage in stages if stage.broke)
    frames = (one.raised_at for one in failures if one and one.missing and one.missing.name == sought.name)
    try:
        source = Path(frame.file).read_text("utf-8", "replace") if (frame := next(frames, None)) else ""
    except OSError:
        return ()
    forks = _packages_for(re.findall(rf"(?m)^\s+import (\w+) as {re.escape(sought.owner)}\b", source))
    return tuple(name for name in forks if not snapshot.packages.get(name))[:1]


def _names_in_code(snapshot: Snapshot, name: str) -> list[Sought]:
    if snapshot.code is None:
        return []
    modules = top_modules(snapshot.packages.live[name])
    uses = (use for use in snapshot.code.uses if use.kind in ("import", "name") and not use.optional)
    used = dict.fromkeys(
        use.name for use in uses if use.package in modules and "." in use.name and "._" not in use.name
    )
    return [Sought(name, "name", *dotted.rsplit(".", 1)) for dotted in used if not dotted.endswith("*")]


def _packages_for(answer: Answer) -> tuple[str, ...]:
    """Only those that the table of imports knows."""
    modules = answer if isinstance(answer, list) else []
    return tuple(dict.fromkeys(name for module in modules for name in imports.distributions(module)[:1]))
