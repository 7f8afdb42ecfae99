"""A fix made exact: which versions move, which paths go, how safe that is, and the equivalent commands."""

import os
import re
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from tfdoctor.collect.records import recorded
from tfdoctor.finding import CHANNELS_FIRST, Change, Fix, Safety
from tfdoctor.installers.pins import pin_of
from tfdoctor.installers.tools import Refused, Tools, conda_name
from tfdoctor.journal import scope
from tfdoctor.journal.checkpoint import is_within
from tfdoctor.journal.guard import installs_for_user
from tfdoctor.journal.scope import Scope
from tfdoctor.project.urls import shareable
from tfdoctor.repair.fewest_moves import resolve
from tfdoctor.repair.listings import Listings
from tfdoctor.repair.origins import not_built
from tfdoctor.repair.releases import Seek, made_exact
from tfdoctor.rules.shared.remedies import command, pip_command, removal_command
from tfdoctor.sizes import format_size
from tfdoctor.snapshot.environment import Distribution
from tfdoctor.snapshot.names import ADDONS, TENSORFLOWS, as_version, satisfies, series
from tfdoctor.snapshot.needs import as_written, key_of
from tfdoctor.snapshot.snapshot import Snapshot

_MOVES_SHOWN = 4


class Move(Struct, frozen=True):
    name: str
    old: Distribution | None
    new: str | None

    def __str__(self) -> str:
        if self.new and self.new.startswith("@"):
            return f"{'replace' if self.old else 'add'} {self.name} from {shareable(self.new[2:])}"
        if self.old is None or self.new is None:
            return f"add {self.name} {self.new}" if self.new else f"remove {self.old.label if self.old else self.name}"
        return f"reinstall {self.old.label}" if self.old.version == self.new else f"{self.old.label} → {self.new}"

    @property
    def by_conda(self) -> bool:
        return self.old is not None and self.old.conda is not None and not (self.new or "").startswith("@")

    @property
    def pin(self) -> str:
        return pin_of(self.name, self.new or "")


class Plan(Struct, frozen=True, kw_only=True):
    fix: Fix
    change: Change
    moves: tuple[Move, ...]
    delete: tuple[str, ...]
    for_user: bool
    scope: Scope
    moves_pin: bool = False

    @property
    def key(self) -> object:
        """Equal for two plans that would do the same."""
        moves = tuple((move.name, move.new) for move in self.moves)
        return moves, self.delete, self.change.bypass_cache, self.change.edits, repr(self.change.hook)


def make_plan(snapshot: Snapshot, fix: Fix, tools: Tools, seek: Seek) -> Plan:
    live, change = snapshot.packages.live, made_exact(snapshot, fix.change or Change(), tools, seek)
    resolution = resolve(snapshot, change, tools)
    targets: dict[str, str | None] = {
        name: version
        for name, version in resolution.versions.items()
        if name not in live or version.startswith("@") or as_version(live[name].version) != as_version(version)
    }
    targets |= {name: live[name].version for name in change.reinstall if name not in targets}
    targets |= dict.fromkeys(change.uninstall)
    moves = tuple(
        Move(name, live.get(name), version)
        for name, version in sorted(targets.items(), key=lambda item: item[0] not in TENSORFLOWS)
    )
    if not (moves or change.delete or change.edits or change.hook):
        raise Refused("that is what is installed already")
    if direct := next((move for move in moves if move.old and move.old.direct and move.new == move.old.version), None):
        raise Refused(f"{direct.name} was installed from a folder or URL, so an index's copy may differ")

    user_site = os.path.realpath(snapshot.interpreter.user_scheme.get("purelib", os.devnull))
    for_user = installs_for_user(snapshot) or any(move.old and move.old.location == user_site for move in moves)
    replaced = [move.old for move in moves if move.old]
    covered = scope.of_environment(snapshot.interpreter, for_user, any(move.by_conda for move in moves), replaced)
    folders = covered.roots
    delete = tuple(dict.fromkeys(_in_the_way(snapshot, change, moves)))
    for move in moves:
        if (
            move.old
            and not _is_inside(move.old.metadata, folders)
            and (move.new is None or _comes_first(snapshot, move.old, folders))
        ):
            raise Refused(f"{move.old.label} is in {move.old.location}, outside this environment")
    if outside := next((path for path in change.delete if not _is_inside(path, folders)), None):
        raise Refused(f"{outside} is outside this environment")
    delete = tuple(path for path in delete if _is_inside(path, folders))

    dangers = [
        *(f"breaks what {text.replace(' requires ', ' requires: ')}" for text in resolution.broken),
        *_pins_moved(snapshot, moves),
        *risks(snapshot, moves, _at_fault(snapshot, fix.change or Change())),
    ]
    if change.hook and CHANNELS_FIRST in change.hook.variables:
        dangers.append("changes the order of the axes for every Keras program in this environment")
    safety: Safety = "unsafe" if dangers else fix.safety
    commands = tuple(_commands(snapshot, moves, delete, for_user, tools)) or fix.commands
    summary = _summary(
        fix, moves, [*dangers, *_notes(snapshot, moves, resolution.unread)], _download_size(moves, tools)
    )
    deleted = [dist.name for dist in snapshot.distributions if dist.metadata in delete]
    covered = replace(
        covered,
        packages=[*(move.name for move in moves), *deleted],
        claimed=[*covered.claimed, *map(_real_name, delete)],
    )
    return Plan(
        fix=Fix(safety, summary, commands, change),
        change=change,
        moves=moves,
        delete=delete,
        for_user=for_user,
        moves_pin=any(_pins_moved(snapshot, moves)),
        scope=_with_edits(covered, change, is_alone=not (moves or delete or change.hook)),
    )


def _with_edits(covered: Scope, change: Change, is_alone: bool) -> Scope:
    rewritten = [os.path.realpath(edit.path) for edit in change.edits if not edit.rename_to]
    renamed = [path for edit in change.edits if edit.rename_to for path in (edit.path, edit.rename_to)]
    paths = [*rewritten, *map(_real_name, renamed)]
    if is_alone:
        return Scope(roots=paths, claimed=paths)
    return replace(covered, roots=[*covered.roots, *paths], claimed=[*covered.claimed, *paths])


def _real_name(path: str) -> str:
    """The real path of the name itself, which may be a link."""
    parent, name = os.path.split(os.path.abspath(path))
    return os.path.join(os.path.realpath(parent), name)


def _is_inside(path: str, folders: list[str]) -> bool:
    return is_within(os.path.dirname(_real_name(path)), folders)


def _comes_first(snapshot: Snapshot, dist: Distribution, folders: list[str]) -> bool:
    """Whether it would still be imported ahead of a copy installed inside."""
    if any(dist.location == os.path.realpath(folder) for folder in snapshot.interpreter.scheme.values()):
        return False
    places = map(os.path.realpath, snapshot.interpreter.path)
    return (
        next(place for place in places if place == dist.location or place in folders or _is_inside(place, folders))
        == dist.location
    )


def _in_the_way(snapshot: Snapshot, change: Change, moves: tuple[Move, ...]) -> Iterator[str]:
    """What an installer would refuse to remove, or would not know to."""
    moved = {move.name for move in moves if not move.by_conda}
    for dist in snapshot.distributions:
        if dist.stale and (dist.metadata in change.delete or dist.name in moved):
            yield from _remains(snapshot, dist)
    yield from change.delete
    for move in moves:
        old = move.old
        if old and not old.has_file_list and not old.conda:
            module = os.path.join(old.location, old.name.replace("-", "_"))
            yield from filter(os.path.lexists, (module, f"{module}.py", old.metadata))
        # A library left from another TensorFlow is loaded all the same, so the folder starts empty.
        owns_folder = old is None or any(row[0] == "tensorflow/__init__.py" for row in recorded(old))
        alone = all(dist.name in moved for dist in snapshot.packages.tensorflows)
        if move.name in TENSORFLOWS and move.name in moved and owns_folder and alone and snapshot.tensorflow_folder:
            yield os.path.realpath(snapshot.tensorflow_folder)


def _remains(snapshot: Snapshot, stale: Distribution) -> Iterator[str]:
    """A stale record, and the files that only it owns."""
    neighbours = [dist for dist in snapshot.distributions if not dist.stale and dist.location == stale.location]
    if recorded(stale) and all(recorded(dist) for dist in neighbours if dist.name == stale.name):
        owned = {row[0] for dist in neighbours for row in recorded(dist)}
        paths = (row[0] for row in recorded(stale) if row[0] not in owned and not re.search(r"^\.\.|-info/", row[0]))
        yield from filter(os.path.isfile, (os.path.join(stale.location, path) for path in paths))
    yield stale.metadata


def _at_fault(snapshot: Snapshot, change: Change) -> list[str]:
    """The one package that the change is about, if a failure has named it. A sought release brings its own needs."""
    if change.seek:
        dist = snapshot.packages.live[change.seek.distribution]
        return [dist.name, *snapshot.packages.dependencies(dist)]
    return list(change.renew) if len(change.renew) == 1 else []


def _pins_moved(snapshot: Snapshot, moves: tuple[Move, ...]) -> Iterator[str]:
    """A pin that the environment had left already is not moved by this fix."""
    followed = as_written(snapshot.needs).followed
    for move in (move for move in moves if move.new and not move.new.startswith("@")):
        need = followed.get(key_of(move.name))
        is_held = need and (move.old is None or satisfies(move.old.version, need.specifier))
        if need and is_held and not satisfies(move.new or "", need.specifier):
            yield f"moves the pin {need.requirement} of {need.place}"
        elif move.old and move.old.direct:
            yield f"replaces {move.name}, which was installed from a folder or URL, by the package from the index"


def _notes(snapshot: Snapshot, moves: tuple[Move, ...], unread: tuple[str, ...]) -> Iterator[str]:
    for move in moves:
        need = snapshot.asked.get(move.name)
        if move.new and need and need.note and "/" in need.written:
            yield f"takes {move.name} from the index, since {need.note}"
    if unread:
        yield not_built(unread)


def risks(snapshot: Snapshot, moves: tuple[Move, ...], at_fault: Iterable[str] = ()) -> Iterator[str]:
    related = {*at_fault, *snapshot.packages.core, *ADDONS, "setuptools", "keras", "numpy", "protobuf"}
    for move in moves:
        unrelated = move.name not in related and not move.name.startswith("nvidia-")
        is_numbered = move.old and move.new and not move.new.startswith("@")
        if move.old and is_numbered and unrelated and as_version(move.new).major < as_version(move.old.version).major:
            yield f"downgrades {move.name} by a major version"
        for twin in snapshot.packages.twins(move.name) if move.new else ():
            users = " and ".join(user.label for user in snapshot.packages.users_of(twin.name))
            yield f"overwrites files of {twin.name}" + (f", which {users} needs" if users else "")


def _summary(fix: Fix, moves: tuple[Move, ...], dangers: list[str], download: int) -> str:
    # What is changed matters more than what is added.
    first = sorted(moves, key=lambda move: move.old is None) if moves[_MOVES_SHOWN:] else moves
    shown = [str(move) for move in first[:_MOVES_SHOWN]] + (
        [f"{len(moves) - _MOVES_SHOWN} more"] if moves[_MOVES_SHOWN:] else []
    )
    notes = [*dangers, *([f"downloads up to {format_size(download)}"] if download else [])]
    return "; ".join([f"{fix.summary}: {', '.join(shown)}" if shown else fix.summary, *notes])


def _download_size(moves: tuple[Move, ...], tools: Tools) -> int:
    """Of NVIDIA's wheels, which run to gigabytes; 0 where the index does not say."""
    pins = [move.pin for move in moves if move.new and move.name.startswith("nvidia-") and "==" in move.pin]
    return sum(release.size for release in Listings(tools).releases(pins).values()) if pins else 0


def _commands(
    snapshot: Snapshot, moves: tuple[Move, ...], delete: tuple[str, ...], for_user: bool, tools: Tools
) -> Iterator[str]:
    if removed := [move.name for move in moves if move.new is None and not move.by_conda]:
        yield pip_command(snapshot, "uninstall", *removed)
    yield from (removal_command(snapshot, path) for path in delete if os.path.isdir(path) or path.endswith("-info"))
    for arguments in conda_arguments(snapshot, moves):
        yield command(snapshot, conda_name(), *arguments)
    if pins := [shareable(move.pin) for move in moves if move.new and not move.by_conda]:
        again = any(move.old and move.old.version == move.new for move in moves)
        flags = ["--no-deps", *["--force-reinstall"] * again, *["--user"] * for_user, *tools.index.printed_options()]
        yield pip_command(snapshot, "install", *flags, *pins)


def conda_arguments(snapshot: Snapshot, moves: tuple[Move, ...], exact: bool = True) -> Iterator[list[str]]:
    """Without `exact`, any patch release will do: conda's channels do not carry every version."""
    owned = [(move, move.old.conda) for move in moves if move.old and move.old.conda]
    common = ["--yes", "--prefix", snapshot.interpreter.prefix]
    if removed := [record.name for move, record in owned if move.new is None]:
        yield ["remove", *common, "--force", *removed]
    specs = [f"{record.name}={move.new if exact else series(move.new)}" for move, record in owned if move.new]
    if specs:
        channels = dict.fromkeys(record.channel for _, record in owned)
        again = any(move.old and move.old.version == move.new for move, _ in owned)
        held = [
            f"{d.conda.name}={d.version}"
            for d in snapshot.packages.tensorflows
            if d.conda and d.name not in {m.name for m in moves}
        ]
        flags = [*(f"--channel={channel}" for channel in channels if channel), *["--force-reinstall"] * again]
        # A forced reinstall would fetch every package that is named, so there the rest is held by not solving at all.
        yield ["install", *common, *flags, *specs, *(["--no-deps"] if again else held)]
