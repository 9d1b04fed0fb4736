"""Hiding credentials in text that is about to be shown or kept."""

import re

_MASK = "***"
_USER_AND_PASSWORD = re.compile(r"(?<=://)[^\s/]+(?=@)")
_QUERY = re.compile(
    r"(?<=[?&])([\w.-]*(?:token|key|secret|sig|pass|auth|cred)[\w.-]*=)[^\s&'\"]+", re.I
)
# A header's value may hold spaces and quotes, so it is taken to last until the next option.
_HEADER = re.compile(
    r"""(--\w+_header(?:=|['"]?,?\s+['"]?)(?:[\w-]+=)?).+?(?=['"]?(?:,?\s+['"]?--|\s*$))""", re.M
)


def redact(text: str) -> str:
    """Mask what a URL has before its `@` or in a token parameter, and a header flag's value."""
    if "://" in text:
        text = _QUERY.sub(rf"\1{_MASK}", _USER_AND_PASSWORD.sub(_MASK, text))
    return _HEADER.sub(rf"\1{_MASK}", text) if "_header" in text else text
