"""Hiding credentials in text that is about to be shown or kept."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

_FLAG = r"--\w{1,40}_header"
_NAME = r"[\w-]{1,80}="
_PARAMETER = r"[\w.-]{0,40}(?:token|key|secret|sig|pass|auth|cred)[\w.-]{0,40}"
_VALUE = r"""(?:"[^"\n]*"?|'[^'\n]*'?|(?:(?i:bearer|basic|token) )?[^\s'"]+)"""
# By a word that the text must hold: patterns, whose group `kept` is what comes before the secret.
_SECRETS = {
    "@": [
        r'(?P<kept>://)[^\s/"]{1,8192}(?=@)',
        r'(?P<kept>://)[^\s/:"@]{1,256}:(?!\d+/)[^\s"@]{1,8192}(?=@)',  # A password with a slash.
        r"""(?P<kept>^|[\s="'])[\w.-]{1,64}:[^\s/"'@:]{1,8192}(?=@[\w.-]{1,256}:\d)""",
    ],
    "://": [rf"""(?i)(?P<kept>[?&]{_PARAMETER}=)[^\s&'"]+"""],
    "_header": [
        rf"""(?P<kept>(['"]){_FLAG}=(?:{_NAME})?)(?:(?!\2).)+""",
        rf"""(?P<kept>{_FLAG}['"]?,?\s{{1,80}}(['"]){_NAME})(?:(?!\2).)+""",
        rf"(?P<kept>{_FLAG}(?:=(?:{_NAME})?| {_NAME})){_VALUE}",
    ],
    "uthorization": [rf"(?P<kept>[Aa]uthorization(?:=|: ?)){_VALUE}"],
}


def redact(text: str) -> str:
    """Mask what a URL has before its `@` or in a token parameter, and a header's value."""
    for sign, patterns in _SECRETS.items():
        for pattern in patterns if sign in text else ():
            text = re.sub(pattern, r"\g<kept>***", text)
    return text


def redact_words(words: Sequence[str]) -> list[str]:
    """In a command's arguments, it is known where a header's value ends."""

    def mask(before: str, word: str) -> str:
        flag = "" if re.fullmatch(_FLAG, before) else f"{_FLAG}="
        header = re.match(f"{flag}(?:{_NAME})?", word)
        return f"{header[0]}***" if header else redact(word)

    return [mask(before, word) for before, word in pairwise(["", *words])]


def redact_json(value: Any) -> Any:
    """Return a copy of a JSON value with its strings masked. A list of strings is a command."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, dict):
        return {name: redact_json(member) for name, member in value.items()}
    if not isinstance(value, list | tuple):
        return value
    if all(isinstance(item, str) for item in value):
        return redact_words(value)
    return [redact_json(item) for item in value]
