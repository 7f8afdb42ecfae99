"""Read installed distributions' metadata straight from disk."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from tfdoctor.collect.records import share_intact
from tfdoctor.snapshot.environment import CondaRecord, Distribution, Interpreter, Leftover
from tfdoctor.snapshot.names import TENSORFLOWS, active, normalised, readable

_METADATA_NAME = re.compile(r"(.+?)(?:-(\d[^-]*)(?:-py[\d.]+)?(?:-.*)?)?\.(?:dist|egg)-info")


def read_distributions(interpreter: Interpreter) -> tuple[tuple[Distribution, ...], tuple[Leftover, ...]]:
    distributions, leftovers = list[Distribution](), list[Leftover]()
    conda = _conda_records(interpreter.prefix)
    for folder in dict.fromkeys(map(os.path.realpath, interpreter.path)):
        found = []
        for name in _listing(folder):
            path, match = os.path.join(folder, name), _METADATA_NAME.fullmatch(name)
            if name.startswith("~") or (match and name.startswith("-")):
                fields = _headers(path) if match else {}
                leftovers.append(Leftover(path, normalised(_first(fields, "Name")), _first(fields, "Version")))
            elif match:
                owner = conda.get(name) if folder.startswith(os.path.realpath(interpreter.prefix)) else None
                found.append(_distribution(path, match, interpreter.markers, owner))
        distributions += _with_stale_marked(found)
    return tuple(distributions), tuple(leftovers)


def _listing(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def _read(*parts: str) -> str:
    try:
        with open(os.path.join(*parts), encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def _headers(path: str) -> dict[str, list[str]]:
    # Not the email parser: it takes longer than all the rest of `check --quick`.
    text = _read(path, "METADATA") or _read(path, "PKG-INFO") or _read(path)
    fields = defaultdict(list)
    for key, value in re.findall(r"^(Name|Version|Requires-Dist): *(.+)", text.partition("\n\n")[0], re.MULTILINE):
        fields[key].append(value.strip())
    return fields


def _first(fields: Mapping[str, list[str]], key: str) -> str:
    return next(iter(fields.get(key, ())), "")


def _distribution(
    path: str, file_name: re.Match[str], markers: Mapping[str, str], conda: CondaRecord | None
) -> Distribution:
    fields = _headers(path)
    name = normalised(_first(fields, "Name") or file_name[1])
    declared = fields.get("Requires-Dist") or _read(path, "requires.txt").partition("\n[")[0].splitlines()
    optional = [text for text in declared if re.search(r"\bextra *==", text)]

    def applying(requirements: Iterable[str], extra: str = "") -> tuple[str, ...]:
        return tuple(filter(None, (active(readable(text), markers, extra) for text in requirements)))

    return Distribution(
        name=name,
        version=_first(fields, "Version") or file_name[2] or "0",
        metadata=path,
        location=os.path.dirname(path),
        installer=_read(path, "INSTALLER").strip(),
        requires=applying(text for text in declared if text not in optional),
        cuda_requires=applying(optional, "and-cuda") if name in TENSORFLOWS else (),
        has_file_list=any(
            os.path.exists(os.path.join(path, file))
            for file in ("RECORD", "installed-files.txt", "top_level.txt")
            if file == "RECORD" or path.endswith(".egg-info")
        ),
        direct=conda is None and os.path.exists(os.path.join(path, "direct_url.json")),
        conda=conda,
        installed_at=os.lstat(path).st_mtime,
    )


def _with_stale_marked(found: list[Distribution]) -> Iterator[Distribution]:
    """Of several records of one package in one folder, the live one is that whose files are there."""
    by_name = defaultdict(list)
    for distribution in found:
        by_name[distribution.name].append(distribution)
    for records in by_name.values():
        if len({record.version for record in records}) == 1:
            yield max(records, key=lambda record: record.metadata.endswith(".dist-info"))
            continue
        live = max(records, key=lambda record: (round(share_intact(record), 2), record.installed_at))
        yield from (replace(record, stale=record is not live) for record in records)


def _conda_records(prefix: str) -> dict[str, CondaRecord]:
    """conda's packages, by the name of the Python metadata that each installed."""
    owners = {}
    for path in Path(prefix, "conda-meta").glob("*.json"):
        text = _read(str(path))
        # A record lists every file of its package, so only those that hold Python metadata are parsed.
        if "-info" not in text:
            continue
        try:
            record = json.loads(text)
        except ValueError:
            continue
        channel = _channel(str(record.get("channel", "")), str(record.get("url", "")))
        for file in record.get("files", ()):
            if "-info" in file and (match := re.search(r"site-packages/([^/]+\.(?:dist|egg)-info)", file)):
                owners[match[1]] = CondaRecord(record["name"], channel)
    return owners


def _channel(named: str, package_url: str) -> str:
    """Its whole URL, since a private channel's last word may be a public channel's name. conda adds the login again."""
    if "://" not in named and package_url.startswith("http"):
        named = package_url.rpartition("/")[0]
    return re.sub(r"(?<=://)[^/]*@|/t/[\w-]+(?=/)|/(noarch|(linux|osx|win)-\w+)/?$", "", named)
