"""Run uv, pip and conda, and tell a refusal from an index that cannot be reached."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from uv import find_uv_bin

from tfdoctor.collect.processes import kill_started
from tfdoctor.errors import DoctorError
from tfdoctor.installers import python_2
from tfdoctor.installers.index import Index
from tfdoctor.installers.index_health import IndexHealth
from tfdoctor.installers.pins import Pins, forget_tokens, is_pin
from tfdoctor.installers.wording import in_plain_words
from tfdoctor.journal.guard import INSTALLER_MARK
from tfdoctor.logs.failure import Refusal
from tfdoctor.logs.installers import Page, page_of, refusal_of
from tfdoctor.project.declared import Sources
from tfdoctor.project.dependencies import project_declarations
from tfdoctor.project.installer_settings import UV_SOURCE_VARIABLES, is_true
from tfdoctor.redact import without_secrets
from tfdoctor.snapshot.names import leading_name
from tfdoctor.snapshot.snapshot import Snapshot
from tfdoctor.working_folder import working_folder

FROM_CONDA_FORGE = ("--override-channels", "--channel", "conda-forge")
_ENDS_THE_FIX = {
    "disk": "The disk is full, so nothing was changed.",
    "network": "The package index cannot be reached, so nothing was changed.",
    "damaged": "The package index sent a part of a wheel, or a login page in its place.",
}
# These would steer an installer to another environment, or run the user's code inside it.
_MISLEADING = (
    "PYTHONPATH",
    "UV_TARGET",
    "UV_PREFIX",
    "UV_PYTHON",
    "UV_SYSTEM_PYTHON",
    "UV_REQUIRE_HASHES",
    "UV_LINK_MODE",
    "UV_PROJECT",
    "UV_WORKING_DIR",
    "UV_REQUIRED_VERSION",
    *UV_SOURCE_VARIABLES,
)


class Refused(Exception):
    """This change cannot be made; another may. Its text is one plain clause."""

    def __init__(self, reason: str, output: str = "", read: Refusal | None = None) -> None:
        super().__init__(reason)
        # All that the installer said, on one line, and what that comes to.
        self.output, self.read = output or reason, read or Refusal(installer="uv", reason="other")


class _Failed(Refused):
    """A program failed, and it is not yet known whether another change could do better."""

    def __init__(self, output: str) -> None:
        read, self.excerpt = refusal_of(output)
        super().__init__(in_plain_words(read, self.excerpt), output, read)


class Tools:
    def __init__(self, snapshot: Snapshot, tell: Callable[[str], None] = lambda _: None) -> None:
        interpreter, need = snapshot.interpreter, snapshot.wanted_tensorflow
        self.python, self._prefix, self.tell = interpreter.executable, interpreter.prefix, tell
        self.scratch = Path(tempfile.mkdtemp(prefix="tfdoctor-"))
        weakref.finalize(self, shutil.rmtree, self.scratch, ignore_errors=True)
        declarations = project_declarations(snapshot.code)
        self.index = Index(self._prefix, declarations, need.file if need else "", self.scratch)
        self.pins = Pins((need for found in declarations for need in found.needs), self.scratch)
        self._needs, self.has_command = snapshot.asked, bool(snapshot.command)
        schemes = (interpreter.scheme, interpreter.user_scheme)
        self._sites = [Path(scheme["purelib"]) for scheme in schemes if "purelib" in scheme]
        self._scripts = interpreter.scheme.get("scripts", "")
        self._wheels: dict[str, Path] = {}
        # Building a source package runs its code, so only --apply turns this on.
        self.may_run_packages = False
        # The interpreters that uv cannot serve. The bare series stands for one that is yet to be made.
        self.pythons_2 = {python_2.PYTHON_2, *([self.python] if interpreter.series == python_2.PYTHON_2 else [])}
        # The packages that failed to build, and are taken as wheels from then on.
        self.unbuildable: set[str] = set()

    def learn_from(self, refusal: Refused) -> bool:
        """Whether it is the first failed build of a package."""
        is_new = refusal.read.reason == "build" and refusal.read.name not in ("", *self.unbuildable)
        self.unbuildable.update([refusal.read.name] * is_new)
        return is_new

    def is_python_2(self, python: str | None) -> bool:
        return (python or self.python) in self.pythons_2

    def uv(self, *arguments: str, sources: Sources | None = None, variables: Mapping[str, str] | None = None) -> str:
        command = [find_uv_bin(), "--color=never", *arguments]
        settings = {**self.index.uv_variables(sources or self.index.sources), "UV_PYTHON_DOWNLOADS": "never"}
        return self._run(command, {**settings, **self._cache_setting, **(variables or {})})

    def uv_pip(self, verb: str, *arguments: str, more_wheels: Path | None = None, python: str | None = None) -> str:
        if verb == "uninstall":
            with _judged():
                return self.uv("pip", verb, "--python", python or self.python, *arguments)
        arguments = arguments if self.may_run_packages else (*arguments, "--only-binary=:all:")
        if verb != "install":
            return self._uv_pip(verb, self.sources, arguments, python, more_wheels)
        if self.is_python_2(python) and python != python_2.PYTHON_2:
            return self._install_for_python_2(["--force-reinstall", *python_2.for_pip(arguments)], python)
        return self._install(arguments, lambda sources, words: self._uv_pip(verb, sources, words, python), python)

    def uv_listing(self, *arguments: str, python: str | None = None) -> str:
        """The index's files for requirements that name no URL, as a pylock.toml. uv builds nothing for this."""
        return self._uv_pip(
            "compile", self.sources, (*arguments, "--quiet", "--no-deps", "--format=pylock.toml"), python
        )

    def pip(self, verb: str, *arguments: str, user: bool) -> str:
        def run(sources: Sources, words: Sequence[str]) -> str:
            return self._pip(verb, sources, words, self.python, user)

        return self._install(arguments, run) if verb == "install" else run(self.index.sources, arguments)

    def pip_wheel(self, pin: str, *options: str, python: str | None, build_needs: Sequence[str] = ()) -> Path:
        """Fetch or build a pin's wheel, from the source and with the hashes that an install would use."""
        if pin not in self._wheels:
            folder = Path(tempfile.mkdtemp(dir=self.scratch))
            [(sources, _)], [words] = self._routed([pin], python), self.pins.batches([pin])
            words, path = ["--no-deps", f"--wheel-dir={folder}", *options, *words], str(folder / "needs")
            if build_needs:
                self._pip("install", self.sources, ["--only-binary=:all:", f"--target={path}", *build_needs], python)
            try:
                self._pip("wheel", sources, words, python, path=path * bool(build_needs))
            except Refused as refusal:
                self.pins.refuse_other_file(refusal.read.mismatched, [pin])
                raise
            self._wheels[pin] = next(folder.glob("*.whl"))
        return self._wheels[pin]

    def _install_for_python_2(self, arguments: Sequence[str], python: str | None) -> str:
        """Its pip reads an index slowly, so the wheels that it has fetched already are not asked for again."""
        options = [word for word in arguments if not is_pin(word)]
        fetched = [word for word in arguments if word in self._wheels and " @ " not in word]
        if fetched:
            links = tuple(self._wheels[pin].parent.as_uri() for pin in fetched)
            self._pip("install", Sources(no_index=True, links=links), [*options, *fetched], python)
        if not (others := [word for word in arguments if is_pin(word) and word not in fetched]):
            return ""
        return self._install(
            [*options, *others], lambda sources, words: self._pip("install", sources, words, python), python
        )

    def virtualenv(self, base: str, prefix: Path) -> None:
        """Python 2 has no venv."""
        if not (folder := self.scratch / "virtualenv").exists():
            words = ("--quiet", "--only-binary=:all:", f"--target={folder}", python_2.VIRTUALENV)
            self._uv_pip("install", self.sources, words, sys.executable)
        with _judged():
            self._run(python_2.virtualenv_command(str(folder), base, str(prefix)), {})

    def conda(self, *arguments: str, variables: Mapping[str, str] | None = None) -> str:
        program = find_conda()
        if program is None:
            raise Refused("this needs conda, mamba or micromamba, and none is on PATH")
        with _judged():
            return self._run([program, *arguments], variables or {})

    @property
    def sources(self) -> Sources:
        """The indexes, once each has been asked how it is."""
        return self._health.sources

    def unserved(self, name: str) -> str:
        """Why a package of the project must not be taken from the indexes that answer, or nothing."""
        return self._health.unserved.get(name, "")

    def listed(self, wanted: Sequence[str], folder: Path) -> list[str]:
        """Files for `uv pip compile`. Only a pyproject.toml can say which index a package comes from."""
        tied = self.sources.tied
        routed = [text for text in wanted if leading_name(text) in tied and "://" not in text]
        (plain := folder / "wanted.in").write_text("\n".join(text for text in wanted if text not in routed), "utf-8")
        if not routed:
            return [str(plain)]
        names = dict.fromkeys(map(leading_name, routed))
        lines = ["[project]", 'name = "tfdoctor-request"', 'version = "0"', f"dependencies = {json.dumps(routed)}"]
        lines += ["[tool.uv.sources]", *(f'{name} = {{ index = "for-{name}" }}' for name in names)]
        for name in names:
            lines += ["[[tool.uv.index]]", f'name = "for-{name}"', f"url = {json.dumps(tied[name])}", "explicit = true"]
        (project := folder / "pyproject.toml").write_text("\n".join(lines), encoding="utf-8")
        return [str(project), str(plain)]

    def _pip(
        self, verb: str, sources: Sources, words: Sequence[str], python: str | None, user: bool = False, path: str = ""
    ) -> str:
        # Unless it installs for the user, pip must not see the user site, or it would uninstall from there.
        variables = {**self.index.pip_variables(sources), **({} if user else {"PYTHONNOUSERSITE": "1"})}
        variables |= {"PIP_NO_PYTHON_VERSION_WARNING": "1"} if self.is_python_2(python) else {}
        variables |= {"PYTHONPATH": path} if path else {}
        with tempfile.TemporaryDirectory() as empty, _judged(self._health if verb != "uninstall" else None):
            return self._run([python or self.python, "-m", "pip", verb, *words], variables, folder=empty)

    def _uv_pip(
        self, verb: str, sources: Sources, words: Sequence[str], python: str | None, more_wheels: Path | None = None
    ) -> str:
        sources = sources.over(Sources(links=(more_wheels.as_uri(),))) if more_wheels else sources
        flags = (*self.index.uv_flags(sources), *map(self.index.within_cutoff, words))
        if self.is_python_2(python):
            python, flags = sys.executable, (*flags, *python_2.UV_FLAGS[: None if verb == "compile" else 1])
        with _judged(self._health):
            return self.uv("pip", verb, "--python", python or self.python, *flags, sources=sources)

    def _install(
        self, arguments: Sequence[str], run: Callable[[Sources, Sequence[str]], str], python: str | None = None
    ) -> str:
        pins, output = list(filter(is_pin, arguments)), ""
        options = [word for word in arguments if not is_pin(word)]
        if not pins:
            return run(self.sources, options)
        try:
            for sources, group in self._routed(pins, python):
                output += "".join(run(sources, [*options, *words]) for words in self.pins.batches(group))
        except Refused as refusal:
            self.pins.refuse_other_file(refusal.read.mismatched, pins)
            raise
        if not any(word.startswith(("--target", "--prefix")) for word in options):
            new = (site for top in Path(python or "").parents[:2] for site in top.glob("[lL]ib/**/site-packages"))
            forget_tokens(new if python else self._sites, pins)
        return output

    @cached_property
    def _health(self) -> IndexHealth:
        health = IndexHealth(self.index, self._ask_index, self.tell, self._scripts)
        if not is_true(self.index.uv_setting("UV_OFFLINE")):
            health.examine()
            health.find_private(self._needs)
        return health

    def _ask_index(self, page: str, package: str) -> Page:
        """uv names the status of a page of links, which it does not for an index. No release has this version."""
        (wanted := self.scratch / "question.in").write_text(package if "=" in package else f"{package}==0.0.0.0.1")
        sources = Sources(links=(page,), trusted=self.index.sources.trusted)
        try:
            flags = ("--quiet", "--no-deps", "--no-index", "--no-cache", "--python", sys.executable)
            self.uv("pip", "compile", str(wanted), *flags, sources=sources)
        except _Failed as failure:
            return page_of(failure.output)
        return page_of("")

    def _routed(self, pins: list[str], python: str | None) -> list[tuple[Sources, list[str]]]:
        """The pins, split so that each goes to the one index on which the resolver finds it."""
        origins = dict(self.sources.tied)
        if not self.index.needs_routing:
            return [(self.sources, pins)]
        if self.sources.ordered and (loose := [p for p in pins if leading_name(p) not in origins and " @ " not in p]):
            (listing := Path(tempfile.mkdtemp(dir=self.scratch), "pins.in")).write_text("\n".join(loose))
            words = (str(listing), "--quiet", "--no-deps", "--no-annotate", "--emit-index-annotation")
            annotated = self._uv_pip("compile", self.sources, words, python)
            origins |= dict(re.findall(r"(?m)^([\w.-]+)==.*\s+# from (.+)", annotated))
        groups: dict[str, list[str]] = {}
        for pin in pins:
            groups.setdefault("" if " @ " in pin else origins.get(leading_name(pin), ""), []).append(pin)
        return [(self.index.only(url) if url else self.sources, group) for url, group in groups.items()]

    @cached_property
    def _cache_setting(self) -> dict[str, str]:
        """pip goes on without its cache, and uv does not. A command that needs nothing else shows whether it works."""
        words = [find_uv_bin(), "python", "find", "--no-project", "--offline", sys.executable]
        try:
            self._run(words, self.index.uv_variables(self.index.sources))
        except _Failed:
            self.tell("uv cannot use its cache, so a temporary one is used")
            return {"UV_CACHE_DIR": str(self.scratch / "cache")}
        return {}

    def _run(self, command: list[str], variables: Mapping[str, str], folder: str | None = None) -> str:
        inherited = {
            name: value for name, value in os.environ.items() if name not in _MISLEADING and not name.startswith("PIP_")
        }
        with subprocess.Popen(
            command,
            env={**inherited, **self.pins.git_variables, **variables, INSTALLER_MARK: os.path.realpath(self._prefix)},
            # uv does not start in a deleted folder.
            cwd=folder or (working_folder() if working_folder().is_absolute() else self.scratch),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        ) as process:
            try:
                output, complaint = process.communicate()
            except BaseException:
                # Nothing may still be writing while the change is rolled back.
                kill_started(process)
                raise
        if process.returncode == 0:
            return output
        said = " ".join(without_secrets(complaint or output, (*self.index.passwords, *self.pins.passwords)).split())
        raise _Failed(said or f"{os.path.basename(command[0])} exited with status {process.returncode}")


@contextlib.contextmanager
def _judged(health: IndexHealth | None = None) -> Iterator[None]:
    """A failure that any other change would meet too ends the fix."""
    try:
        yield
    except _Failed as failure:
        read = failure.read
        if read.reason in _ENDS_THE_FIX:
            raise DoctorError(f"{_ENDS_THE_FIX[read.reason]} {failure.excerpt}") from None
        if health and read.reason == "no-release":
            health.explain_absence(read.name)
        raise Refused(str(failure), failure.output, read) from None


def find_conda() -> str | None:
    names = (os.environ.get("MAMBA_EXE"), os.environ.get("CONDA_EXE"), "micromamba", "mamba", "conda")
    found = next(filter(None, (shutil.which(name) for name in names if name)), None)
    if found and found.lower().endswith(".bat"):
        # cmd would take the < or > of a version for a redirection, so use the program that the batch file starts.
        programs = (root / "Scripts" / f"{Path(found).stem}.exe" for root in Path(found).parents[1:3])
        return next((str(program) for program in programs if program.exists()), found)
    return found


def conda_name() -> str:
    """As the user types it. `activate` is a function of the shell, which `conda.EXE activate` would not reach."""
    return Path(find_conda() or "conda").stem
