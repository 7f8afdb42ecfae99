"""This process's control groups, v1 and v2. `root` lets tests use a copy of the layout."""

from pathlib import Path, PurePosixPath

from tfdoctor.snapshot.memory import Limit

_UNLIMITED = 1 << 60


def folders(controller: str, root: Path = Path("/")) -> list[Path]:
    """The group's folder and then its ancestors, whose limits bind too."""
    groups = {}
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        groups.update(dict.fromkeys(controllers.split(","), PurePosixPath(path)))
    version, group = ("cgroup", groups[controller]) if controller in groups else ("cgroup2", groups.get(""))
    for line in _read(root / "proc/self/mountinfo").splitlines():
        mount, _, filesystem = (part.split() for part in line.partition(" - "))
        if group is None or filesystem[0] != version:
            continue
        if version == "cgroup2" or controller in filesystem[-1].split(","):
            # A container is shown only its own part of the tree, mounted as the top.
            inside = group.relative_to(mount[3]) if group.is_relative_to(mount[3]) else PurePosixPath()
            top = root / mount[4].lstrip("/")
            return [top / part for part in (inside, *inside.parents) if (top / part).is_dir()]
    return []


def memory_limits(root: Path = Path("/")) -> list[Limit]:
    limits = []
    for folder in folders("memory", root):
        stat = _table(folder / "memory.stat")
        used = _number(folder / "memory.current") or _number(folder / "memory.usage_in_bytes") or 0
        cache = sum(stat.get(f"total_{key}", stat.get(key, 0)) for key in ("inactive_file", "active_file"))
        ceilings = {name: _number(folder / name) for name in ("memory.max", "memory.high", "memory.limit_in_bytes")}
        ceilings["hierarchical_memory_limit"] = stat.get("hierarchical_memory_limit")
        owner = "Slurm job's cgroup" if "slurm" in folder.relative_to(root).as_posix() else "cgroup"
        limits += [
            Limit(f"{owner} {name}", total, max(total - max(used - cache, 0), 0))
            for name, total in ceilings.items()
            if total is not None and total < _UNLIMITED
        ]
    return limits


def swap_allowance(root: Path = Path("/")) -> int | None:
    allowances = []
    for folder in folders("memory", root):
        if (swap := _number(folder / "memory.swap.max")) is not None:
            allowances.append(swap - (_number(folder / "memory.swap.current") or 0))
        elif (both := _number(folder / "memory.memsw.limit_in_bytes")) and both < _UNLIMITED:
            allowances.append(both - (_number(folder / "memory.limit_in_bytes") or 0))
    return max(min(allowances), 0) if allowances else None


def oom_kills(root: Path = Path("/")) -> int | None:
    for folder in folders("memory", root):
        counters = _table(folder / "memory.events") or _table(folder / "memory.oom_control")
        if "oom_kill" in counters:
            return counters["oom_kill"]
    return None


def cpu_quota(root: Path = Path("/")) -> float | None:
    quotas = []
    for folder in folders("cpu", root):
        text = (
            _read(folder / "cpu.max") or f"{_read(folder / 'cpu.cfs_quota_us')} {_read(folder / 'cpu.cfs_period_us')}"
        )
        words = text.split()
        if len(words) == 2 and words[0].isdigit():
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas, default=None)


def process_limit(root: Path = Path("/")) -> int | None:
    return min(filter(None, (_number(folder / "pids.max") for folder in folders("pids", root))), default=None)


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def _number(path: Path) -> int | None:
    text = _read(path)
    return int(text) if text.isdigit() else None


def _table(path: Path) -> dict[str, int]:
    pairs = (line.partition(" ") for line in _read(path).splitlines())
    return {key: int(value) for key, _, value in pairs if value.isdigit()}
