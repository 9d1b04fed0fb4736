"""Masking credentials in text that is about to be shown or kept.

A tool's whole output passes through here. Every pattern therefore takes time in proportion to the
text, and no secret reaches past the end of its line.
"""

import re
from collections.abc import Sequence
from typing import Any

_MASK = "***"

# In each pattern, the group `kept` is what comes before the secret, and the rest is masked.
_USER_INFO = r'(?P<kept>://)[^\s/"]{1,8192}(?=@)'
_PASSWORD_WITH_SLASH = (
    r'(?P<kept>://)[^\s/:"@]{1,256}:(?!\d{1,5}/|//)(?:[^\s"@:]|:(?!//)){1,8192}(?=@)'
)
_USER_INFO_WITHOUT_SCHEME = (
    r"""(?P<kept>^|[\s="'])[\w.-]{1,64}:[^\s/"'@:]{1,8192}(?=@[\w.-]{1,256}:\d{1,5}\b)"""
)

_QUERY = r"""\?[^\s'"]+"""
_QUERY_PARAMETER = (
    r"(?i)(?P<kept>[?&][\w.-]{0,40}(?:token|key|secret|sig|pass|auth|cred)[\w.-]{0,40}=)[^&=][^&]*"
)

# Text that is quoted inside JSON has backslashes before its quotes.
_QUOTE = r"""\\{0,7}['"]"""
_OPENING_QUOTE = rf"(?P<quote>{_QUOTE})"
_CLOSING_QUOTE = r"(?<!\\)(?P=quote)"
_UP_TO_CLOSING_QUOTE = rf"(?!{_CLOSING_QUOTE})[^\r\n]+?(?={_CLOSING_QUOTE}|[\r\n]|\Z)"

# A header's value with no quotes around it: `S`, `Bearer S`, or `Digest user="me", response="S"`.
# Any first word may be a scheme, unless an option or a Bazel label follows it.
_SCHEME = r"(?i:(?:bearer|basic|token)[ \t]+|[a-z][\w-]{0,30}[ \t]+(?![ \t]|--|//|@))"
_QUOTED_PART = r"""['"][\w/+.~-][^'"\r\n]*['"]?"""
_WORD = rf"""(?=[^\s'"]|['"]\w)[^\s'"]*(?:{_QUOTED_PART}[^\s'"]*){{0,20}}"""
_BARE_VALUE = rf"(?!{_QUOTE})(?:{_SCHEME})?{_WORD}(?:(?<=[,;]) (?=[\w.-]+=){_WORD}){{0,50}}(?<!\\)"

# Bazel's --remote_header=NAME=VALUE and its kin, whatever the name.
_FLAG = r"--\w{1,40}_header"
_FLAG_NAME = r"[\w-]{1,80}="
_FLAG_IN_QUOTES = rf"(?P<kept>{_OPENING_QUOTE}{_FLAG}=(?:{_FLAG_NAME})?){_UP_TO_CLOSING_QUOTE}"
_FLAG_BEFORE_QUOTES = (
    rf"(?P<kept>{_FLAG}(?:{_QUOTE})?,?\s{{0,80}}{_OPENING_QUOTE}{_FLAG_NAME}){_UP_TO_CLOSING_QUOTE}"
)
_BARE_FLAG = (
    rf"(?P<kept>{_FLAG}(?:=(?:{_FLAG_NAME})?| {_FLAG_NAME}))"
    rf"""(?:"[^"\r\n]*"?|'[^'\r\n]*'?|{_BARE_VALUE})"""
)

# The names of the headers that carry credentials, in lower case. Each alternative starts with a
# plain letter, which lets `re` skip quickly through other text.
_HEADER_NAME = "|".join(
    [
        "authorization",
        "api-key",
        "api-token",
        "access-token",
        "auth-token",
        "deploy-token",
        "job-token",
        "private-token",
        "subscription-key",
        r"x-(?<!\wx-)(?:\w{1,20}-){0,4}(?:key|token|secret|password|auth|api(?!-))",
        r"""apikey(?=[:'"\\])""",
        r"""cookie(?=[\\'"]{0,8}: ?[\\'"]{0,8}[\w.-]{1,80}=)""",
        r"""extraheader[ =]{1,3}[\\'"]{0,8}[\w-]{1,80}(?=:)""",  # Any in git's http.extraHeader.
    ]
)
# What follows a name in JSON, TOML or Python: `": "S"`, `": ["S"]`, `"] = "S"`, `", "Bearer S"`.
_SEPARATOR = rf"(?:{_QUOTE}\]?)?[ \t]{{0,8}}(?::|=>?|,(?= ?b?{_QUOTE}[\w-]{{1,30}} ))[ \t]{{0,80}}"
_QUOTED_HEADER_VALUE = (
    rf"(?P<kept>{_SEPARATOR}(?:\[\s{{0,80}})?[bu]?{_OPENING_QUOTE})"
    rf"(?![\s,\])}}]){_UP_TO_CLOSING_QUOTE}"
)
_BARE_HEADER_VALUE = rf"(?P<kept>=|:[ \t]{{0,80}})(?![:=]){_BARE_VALUE}"


def redact(text: str) -> str:
    """Return the text with the credentials in its URLs and HTTP headers masked.

    Most text has none, so a pattern is tried only where a quick search finds a sign of it.
    """
    if "@" in text:
        text = _mask(text, _USER_INFO, _PASSWORD_WITH_SLASH)
        if re.search(r"@[\w.-]+:\d", text):
            text = _mask(text, _USER_INFO_WITHOUT_SCHEME)
    if "?" in text:
        text = re.sub(_QUERY, _mask_query, text)
    if "_header" in text and re.search(_FLAG, text):
        text = _mask(text, _FLAG_IN_QUOTES, _FLAG_BEFORE_QUOTES, _BARE_FLAG)
    return _mask_headers(text)


def redact_words(words: Sequence[str]) -> list[str]:
    """Return a command's words with their credentials masked.

    This is surer than masking the joined command, since a header's value ends with its word.
    """
    masked = []
    previous = ""
    for word in words:
        if re.fullmatch(_FLAG, previous):
            before_secret = re.match(f"(?:{_FLAG_NAME})?", word)
        else:
            before_secret = re.match(f"{_FLAG}=(?:{_FLAG_NAME})?", word)
        if before_secret:
            masked.append(before_secret[0] + _MASK)
        else:
            masked.append(redact(word))
        previous = word
    return masked


def redact_json(value: Any) -> Any:
    """Return a copy of a JSON value with its strings masked. A list of strings is a command."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, dict):
        return {name: _redact_member(name, member) for name, member in value.items()}
    if not isinstance(value, list | tuple):
        return value
    if all(isinstance(item, str) for item in value):
        return redact_words(value)
    return [redact_json(item) for item in value]


def _redact_member(name: object, value: Any) -> Any:
    """Mask one member of a JSON object: all of it, if it is named like a secret header."""
    if isinstance(value, str) and re.search(f"(?:{_HEADER_NAME})$", str(name).lower()):
        return _MASK
    return redact_json(value)


def _mask_headers(text: str) -> str:
    """Mask the value after each name of a secret header."""
    # U+0130 is the one letter that grows in lower case, which would shift every position.
    lower_case = text.replace("\u0130", "i").lower()
    pieces = []
    copied_to = 0
    for name in re.finditer(_HEADER_NAME, lower_case):
        is_cxx_name_or_path = text.endswith(("::", "/"), 0, name.start())
        if is_cxx_name_or_path or name.start() < copied_to:
            continue
        value = re.compile(_QUOTED_HEADER_VALUE).match(text, name.end())
        if not value:
            value = re.compile(_BARE_HEADER_VALUE).match(text, name.end())
        if value:
            pieces += [text[copied_to : value.end("kept")], _MASK]
            copied_to = value.end()
    pieces.append(text[copied_to:])
    return "".join(pieces)


def _mask_query(query: re.Match[str]) -> str:
    if "=" not in query[0]:
        return query[0]
    return _mask(query[0], _QUERY_PARAMETER)


def _mask(text: str, *patterns: str) -> str:
    for pattern in patterns:
        text = re.sub(pattern, rf"\g<kept>{_MASK}", text)
    return text
