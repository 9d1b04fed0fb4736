"""Deciding whether a build for one patch release of TensorFlow is also right for another.

The wheel lists the digest of each of TensorFlow's headers that a library was compiled from.
`tf/patch_releases.py` computes the same digests when the wheel is made.
"""

import hashlib
import json
import os
import re
from typing import List, Optional

VERSION_HEADER = "include/tensorflow/core/public/version.h"
# A library that uses these two macros gets no list of headers, so their values do not matter.
PATCH_DEFINITION = rb"(?m)^#define TF_(PATCH_VERSION|VERSION_SUFFIX)\b.*"
HEADERS_SHOWN = 3


def difference(evidence_file: str, folder: str, compile_flags: List[str]) -> Optional[str]:
    """Say how the TensorFlow in `folder` differs from the one that a library was built for.

    The text can follow "because". Return None if compiling here would give the same library.
    """
    try:
        with open(evidence_file, "rb") as stream:
            evidence = json.load(stream)
    except (OSError, ValueError) as error:
        return "its list of TensorFlow's headers cannot be read (%s)" % error

    flags = [flag for flag in compile_flags if not flag.startswith("-I")]
    if flags != evidence["flags"]:
        both = " ".join(evidence["flags"]), " ".join(flags)
        return "it was compiled with the flags %s, and this TensorFlow needs %s" % both

    changed, absent = [], []
    for name, expected in evidence["headers"].items():
        digest = header_digest(folder, name)
        if digest is None and expected is not None:
            absent.append(name)
        elif digest != expected:
            changed.append(name)
    if changed:
        return "it was compiled from headers that differ in this TensorFlow: " + listing(changed)
    if absent:
        return "it was compiled from headers that this TensorFlow lacks: " + listing(absent)
    return None


def header_digest(folder: str, name: str) -> Optional[str]:
    """Hash the file itself. A RECORD may be missing, as under conda, and does not show edits."""
    try:
        with open(os.path.join(folder, name), "rb", buffering=0) as header:
            content = header.read()
    except OSError:
        return None
    if name == VERSION_HEADER:
        content = re.sub(PATCH_DEFINITION, b"", content)
    return hashlib.sha256(content).hexdigest()


def listing(headers: List[str]) -> str:
    shown = ", ".join(name.split("include/", 1)[-1] for name in headers[:HEADERS_SHOWN])
    hidden = len(headers) - HEADERS_SHOWN
    return "%s and %d more" % (shown, hidden) if hidden > 0 else shown
