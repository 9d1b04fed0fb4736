"""What a library's build record adds to the evidence of its load."""

from collections.abc import Sequence

from opbuild.model.build_record import BuildRecord
from opbuild.model.facts import TensorFlow
from opbuild.model.findings import Code, Finding

# What a library that was built for another TensorFlow can be taken for.
_SYMPTOMS = {
    Code.ABI_MISMATCH,
    Code.LOAD_CRASH,
    Code.LOAD_FAILED,
    Code.STD_MISMATCH,
    Code.SYMBOL_UNDEFINED,
    Code.TENSORFLOW_MISMATCH,
}


def describe(record: BuildRecord, installed_digest: str) -> str:
    built_for = record.tensorflow
    commit = f" (commit {built_for.commit[:12]})" if built_for.commit else ""
    tools = "; ".join(record.tools[n] for n in ("compiler", "linker") if n in record.tools)
    which = "the installed" if built_for.digest == installed_digest else "another build of"
    return f"built for {which} TensorFlow {built_for.version}{commit} with {tools}"


def reconsider(
    findings: Sequence[Finding], record: BuildRecord, tensorflow: TensorFlow
) -> list[Finding]:
    """Symbols cannot tell neighbouring versions apart, and a record can."""
    if record.tensorflow.version == tensorflow.version:
        return list(findings)
    symptoms = [finding for finding in findings if finding.code in _SYMPTOMS]
    mismatch = Finding(
        Code.TENSORFLOW_MISMATCH,
        f"The library's record says that it was built for TensorFlow {record.tensorflow.version}, "
        f"and {tensorflow.version} is installed. No binary interface holds between releases.",
        f"Rebuild it, or install TensorFlow {record.tensorflow.version}.",
        "\n".join(finding.account for finding in symptoms),
    )
    others = [finding for finding in findings if finding not in symptoms]
    return [mismatch if symptoms else mismatch.as_warning(), *others]
