"""Writing the build record, a JSON file beside each library and wheel."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import pairwise
from pathlib import Path

from opbuild import __version__
from opbuild.engine.api import Gate, digest_of, hash_file
from opbuild.model.build_record import BuildRecord
from opbuild.model.credentials import redact_words
from opbuild.project import outputs

_ASSIGNING_FLAG = r"-D|--define(?:-macro)?|--(?:\w+_)?env"
_ASSIGNMENT = re.compile(
    rf"(?:^|[=,@ ])(?:{_ASSIGNING_FLAG})[=, ]?(?P<name>\w+)=(?P<value>.+)", re.S
)
# The values of these names stay visible: opbuild sets them, and they describe the build.
_PUBLIC_NAME = re.compile(
    r"_GLIBCXX_USE_CXX11_ABI|EIGEN_MAX_ALIGN_BYTES|GOOGLE_CUDA|CC|CUDA_NVCC|ML_WHEEL_TYPE"
    r"|OPBUILD_(TOOLCHAIN|CPU|TENSORFLOW)|xnn_enable_\w+|TF_(NEED_\w+|CXX11_ABI_FLAG|CPLUSPLUS_VER)"
    r"|(TF|HERMETIC)_\w*(VERSION|VERSION_SUFFIX|CAPABILITIES)"
)


def write(artifact: Path, record: BuildRecord, gate: Gate) -> None:
    """Add the artifact's digest to a record and write it. Users ship it, so secrets are masked."""
    whole = replace(
        record,
        opbuild=__version__,
        digest=hash_file(artifact),
        flags={name: redact_words(_without_values(words)) for name, words in record.flags.items()},
        inputs=dict(sorted(record.inputs.items())),
    )
    gate.write(outputs.build_record(artifact), json.dumps(asdict(whole), indent=2) + "\n")


def _without_values(words: Sequence[str]) -> list[str]:
    """Return the flags, with each macro's and environment variable's value replaced by a hash."""
    shown = []
    for previous, word in pairwise(["", *words]):
        flag = f"{previous} " if re.fullmatch(rf"(.*[=,])?({_ASSIGNING_FLAG})", previous) else ""
        match = _ASSIGNMENT.search(flag + word)
        is_public = match and _PUBLIC_NAME.fullmatch(match["name"]) and "=" not in match["value"]
        if match and not is_public:
            shown.append(f"{word.removesuffix(match['value'])}<{digest_of(match['value'])}>")
        else:
            shown.append(word)
    return shown
