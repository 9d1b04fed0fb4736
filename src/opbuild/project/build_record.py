"""Writing the build record that lies beside each library and wheel."""

import json
from dataclasses import asdict, replace
from pathlib import Path

from opbuild import __version__
from opbuild.engine.digests import hash_file
from opbuild.engine.gate import Gate
from opbuild.model.build_record import BuildRecord
from opbuild.model.credentials import redact_words
from opbuild.project import outputs


def write(artifact: Path, record: BuildRecord, gate: Gate) -> None:
    """Complete a record with the artifact's digest, and write it without credentials."""
    whole = replace(
        record,
        opbuild=__version__,
        digest=hash_file(artifact),
        flags={name: redact_words(words) for name, words in record.flags.items()},
        inputs=dict(sorted(record.inputs.items())),
    )
    gate.write(outputs.build_record(artifact), json.dumps(asdict(whole), indent=2) + "\n")
