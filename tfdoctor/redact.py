"""Take secrets and identities out of text."""

import re
from collections.abc import Callable, Iterable

_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]{1,500}(?=@)|(?<=/t/)[\w-]{8,}")
_ASSIGNED_SECRET = re.compile(
    r"(?i)((?:token|secret|passw(?:or)?d|api[_-]?key|access[_-]?key|\bsig|signature)"
    r"\w{0,20}['\"]?[=:] ?['\"]?|bearer )[^\s&'\"]{4,}"
)
_KNOWN_TOKEN = re.compile(r"\b(?:gh[pousr]_|github_pat_|glpat-|hf_|sk-|xox[a-z]-|pypi-|AKIA|ASIA|AIza|eyJ)[\w.-]{16,}")
_HOME = re.compile(r"(?i)(?:/home|/Users|[a-z]:[\\/]+Users)[\\/]+[^\\/\s:;'\"]+")


def without_secrets(text: str) -> str:
    return _KNOWN_TOKEN.sub("****", _ASSIGNED_SECRET.sub(r"\1****", _URL_CREDENTIALS.sub("****", text)))


def anonymiser(home: str, names: dict[str, str], secrets: Iterable[str]) -> Callable[[str], str]:
    """`names` maps a user or host name to its stand-in; `secrets` are values to remove wherever they stand."""
    replacements = [(re.compile(re.escape(secret)), "****") for secret in secrets]
    if len(home) > 3:
        replacements.append(
            (re.compile(r"[\\/]+".join(map(re.escape, re.split(r"[\\/]", home))) + r"(?![\w.-])", re.I), "~")
        )
    replacements.append((_HOME, "~"))
    for name in sorted(names, key=len, reverse=True):
        replacements.append((re.compile(rf"(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])", re.I), names[name]))

    def anonymise(text: str) -> str:
        text = without_secrets(text)
        for pattern, stand_in in replacements:
            text = pattern.sub(stand_in, text)
        return text

    return anonymise
