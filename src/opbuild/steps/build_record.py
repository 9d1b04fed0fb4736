"""Writing the build record that lies beside each library and wheel."""

import json
from dataclasses import asdict, replace
from pathlib import Path

from opbuild import __version__
from opbuild.engine import files
from opbuild.model.build_record import BuildRecord, record_path
from opbuild.model.credentials import redact_words
from opbuild.steps.project import Project


def write(project: Project, artifact: Path, record: BuildRecord) -> list[Path]:
    """Returns the artifact and its record: the outputs of the step."""
    whole = replace(
        record,
        opbuild=__version__,
        digest=project.world.digest(artifact),
        flags={name: redact_words(words) for name, words in record.flags.items()},
        inputs=dict(sorted(record.inputs.items())),
    )
    files.write(record_path(artifact), json.dumps(asdict(whole), indent=2) + "\n")
    return [artifact, record_path(artifact)]
