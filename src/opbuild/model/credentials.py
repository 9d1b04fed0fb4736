"""Masking credentials in text that is about to be shown or saved.

A credential is recognised by its context: a URL, an HTTP header, or a name such as API_KEY. Secrets
from the config and the environment are also remembered, so they are masked even without context.

All tool output passes through this module. Every pattern therefore runs in linear time, and no
secret extends past the end of its line.
"""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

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

# Bazel's --remote_header=NAME=VALUE and similar flags, with any header name.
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
        r"""extraheader[ =]{1,3}[\\'"]{0,8}[\w-]{1,80}(?=:)""",  # Any header in http.extraHeader.
    ]
)
# What follows a name in JSON, TOML or Python: `": "S"`, `": ["S"]`, `"] = "S"`, `", "Bearer S"`.
_SEPARATOR = rf"(?:{_QUOTE}\]?)?[ \t]{{0,8}}(?::|=>?|,(?= ?b?{_QUOTE}[\w-]{{1,30}} ))[ \t]{{0,80}}"
_QUOTED_HEADER_VALUE = (
    rf"(?P<kept>{_SEPARATOR}(?:\[\s{{0,80}})?[bu]?{_OPENING_QUOTE})"
    rf"(?![\s,\])}}]){_UP_TO_CLOSING_QUOTE}"
)
_BARE_HEADER_VALUE = rf"(?P<kept>=|:[ \t]{{0,80}})(?![:=]){_BARE_VALUE}"

# An option, a macro or a variable may hold a secret if its name ends in one of these words.
_SECRET_NAME = r"token|secret|passw(?:or)?d|passphrase|(?<![a-z])pass|credentials?|key|auth"
_NAMED_VALUE = re.compile(
    rf"(?:{_SECRET_NAME})(?P<separator>=|[ \t]{{1,8}}|{_QUOTE},\s{{0,80}})"
    rf"(?P<quote>(?:{_QUOTE})?)"
    r"""(?P<value>[^\s'"\\<\[{($*=-][^\s'"`\\]{3,8191})"""
)
_NAME_BEFORE = re.compile(r"[\w.-]{0,80}\Z")
# A tokeniser's special tokens, short numbers and booleans are not secrets.
_ORDINARY_NAME = re.compile(
    r"(?i)(pad|[be]os|unk|oov|sep|cls|mask|blank|start|stop|end|max|num)[_-]token$"
)
_ORDINARY_VALUE = re.compile(r"(?i)(\d{1,6}|true|false|none|null)\W*")
# If the name is often harmless, then a plain word, a C type or a C number is not a secret either.
_OFTEN_HARMLESS = re.compile(
    r"(?i)(?<!api)(?<!access)(?<!secret)(?<!private)(?<!licen[cs]e)(?<!auth)[_-]key$|^-*pass$"
)
_WORD_OR_CONSTANT = re.compile(r"([a-z_:]+|\w+_t|0x[0-9a-fA-F]{1,16}[uUlL]*|\d{1,20}[uUlL]*)\W*")
# curl's `-u USER:PASSWORD`. A digit after the colon is a group id, as in `docker run -u 1000:1000`.
_USER_OPTION = r"(?P<kept>(?:^|\s)(?:-u|--user)[ =]['\"]?)[\w.@-]{1,64}:[^\s'\"\d][^\s'\"]{3,8191}"
_SHORTEST_REMEMBERED = 8

_remembered: list[str] = []
"""The secrets that this process has been given, the longest first."""


def remember(words: Sequence[str], harmless: str = "") -> None:
    """Find the credentials in these arguments, and mask them in all later text.

    A value that occurs in the `harmless` text, such as the project's path, is not a secret.
    """
    found = set(_remembered)
    for word, masked in zip(words, redact_words(words), strict=True):
        pattern = "(.*?)".join(map(re.escape, masked.split(_MASK)))
        match = masked != word and re.fullmatch(pattern, word, re.DOTALL)
        for secret in match.groups() if match else ():
            whole = secret.strip("\\\"'")
            last_part = re.split(r"[:\s]", whole)[-1]  # Without the user name or "Bearer".
            found |= {whole, last_part, unquote(last_part)}
    secrets = [text for text in found if len(text) >= _SHORTEST_REMEMBERED and text not in harmless]
    _remembered[:] = sorted(secrets, key=len, reverse=True)


def holds_credential(text: str) -> bool:
    return redact(text) != text


def line_in_settings(text: str) -> int | None:
    """Return the number of the first line that has a credential in a TOML or bazelrc file, or None.

    Remembered secrets are ignored, so that the answer is the same in every environment.
    """
    text = re.sub(r"ssh://[\w.-]+@", "ssh://", text)  # Only a user name, usually `git`.
    text = re.sub(r'= ?"[a-z_.]+:[a-z_.]+"', "", text)  # An entry point.
    text = re.sub(r"(?m)^[ \t]*(token|secret)\b", lambda name: name[0].upper(), text)
    text = re.sub(r'(?i)(password|secret|api_?key)"?: ', lambda name: f"{name[1].upper()}=", text)
    text = re.sub(r"\b ?= ?", "=", text)
    pairs = zip(text.split("\n"), _mask_by_context(text).split("\n"), strict=False)
    return next((number for number, (line, masked) in enumerate(pairs, 1) if line != masked), None)


def redact(text: str) -> str:
    """Return the text with its credentials masked."""
    text = _mask_by_context(text)
    for secret in _remembered:
        text = text.replace(secret, _MASK)
    return text


def _mask_by_context(text: str) -> str:
    """Mask the credentials that their context reveals. Quick searches skip most slow patterns."""
    if "@" in text:
        text = _mask(text, _USER_INFO, _PASSWORD_WITH_SLASH)
        if re.search(r"@[\w.-]+:\d", text):
            text = _mask(text, _USER_INFO_WITHOUT_SCHEME)
    if "?" in text:
        text = re.sub(_QUERY, _mask_query, text)
    if "_header" in text and re.search(_FLAG, text):
        text = _mask(text, _FLAG_IN_QUOTES, _FLAG_BEFORE_QUOTES, _BARE_FLAG)
    if "-u" in text:
        text = _mask(text, _USER_OPTION)
    return _mask_named_values(_mask_headers(text))


def redact_words(words: Sequence[str]) -> list[str]:
    """Return a command's arguments with their credentials masked.

    This is safer than masking the joined command, where the end of an HTTP header is not visible.
    """
    masked = []
    previous = ""
    for word in words:
        if re.fullmatch(_FLAG, previous):
            before_secret = re.match(f"(?:{_FLAG_NAME})?", word)
        else:
            before_secret = re.match(f"{_FLAG}=(?:{_FLAG_NAME})?", word)
        masked.append(before_secret[0] + _MASK if before_secret else _redact_word(word, previous))
        previous = word
    return masked


def _redact_word(word: str, previous: str) -> str:
    """Mask one argument. After an option or `NAME=`, a secret is the rest of the argument."""
    is_value = re.fullmatch(r"--?[\w-]+", previous) and not word.startswith("-")
    name, _, value = (previous, "", word) if is_value else word.partition("=")
    is_secret_name = re.fullmatch(rf"[\w.-]*(?:{_SECRET_NAME})", name.lower())
    if is_secret_name and re.match(r"[^<\[{($*].{3}", value) and _is_secret(name, "=", value):
        return word.removesuffix(value) + _MASK
    if is_value and re.fullmatch(_USER_OPTION, f"{previous} {word}"):
        return _MASK
    return redact(word)


def redact_json(value: Any) -> Any:
    """Return a JSON value with credentials masked. A list of strings is treated as a command."""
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
    """Mask one member of a JSON object. If its name is a secret header's, mask the whole value."""
    if isinstance(value, str) and re.search(f"(?:{_HEADER_NAME})$", str(name).lower()):
        return _MASK
    return redact_json(value)


def _mask_headers(text: str) -> str:
    """Mask the value of each HTTP header that carries a credential."""
    pieces = []
    copied_to = 0
    for name in re.finditer(_HEADER_NAME, _lower_case(text)):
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


def _mask_named_values(text: str) -> str:
    """Mask the value of each option, macro or variable whose name suggests a secret."""
    pieces = []
    copied_to = 0
    for match in _NAMED_VALUE.finditer(_lower_case(text)):
        name = _NAME_BEFORE.search(text[max(0, match.start() - 80) : match.start("separator")])
        if name and _is_secret(name[0], match["separator"], match["value"]):
            end = match.end("value")
            if match["quote"] and (closing := re.compile(r"[^'\"\\\r\n]{0,8192}").match(text, end)):
                end = closing.end()
            if match.start("value") >= copied_to:
                pieces += [text[copied_to : match.start("value")], _MASK]
                copied_to = end
    pieces.append(text[copied_to:])
    return "".join(pieces)


def _is_secret(name: str, separator: str, value: str) -> bool:
    """Return whether `value` is a secret, given a `name` that ends in a word such as "token"."""
    is_option = name.startswith("--")
    if _ORDINARY_NAME.search(name) or _ORDINARY_VALUE.fullmatch(value):
        return False
    if _OFTEN_HARMLESS.search(name) and _WORD_OR_CONSTANT.fullmatch(value):
        return False
    if value.startswith(("/", "./", "../", "~/")) or not (separator == "=" or is_option):
        return False
    if not name.lower().endswith("key"):
        return is_option or name.isupper() or "_" in name or "pass" in name
    # Most names that end in "key" are sort keys or lookup keys, not secrets.
    if re.search(r"(?i)(api|access|secret|private|licen[cs]e|auth)[_-]?key$", name):
        return True
    is_spelled_out = is_option or (name.isupper() and bool(re.search(r"(^|^-D|_)KEY$", name)))
    return is_spelled_out and len(value) >= _SHORTEST_REMEMBERED


def _lower_case(text: str) -> str:
    # Only U+0130 becomes longer in lower case, which would shift all later positions.
    return text.replace("\u0130", "i").lower()


def _mask_query(query: re.Match[str]) -> str:
    if "=" not in query[0]:
        return query[0]
    return _mask(query[0], _QUERY_PARAMETER)


def _mask(text: str, *patterns: str) -> str:
    for pattern in patterns:
        text = re.sub(pattern, rf"\g<kept>{_MASK}", text)
    return text
