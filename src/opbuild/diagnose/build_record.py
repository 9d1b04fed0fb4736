"""What a library's build record adds to the evidence of its load."""

from collections.abc import Sequence
from dataclasses import replace

from opbuild.model.build_record import BuildRecord
from opbuild.model.facts import TensorFlow
from opbuild.model.findings import Code, Finding

# The findings that a library built for another TensorFlow can give rise to.
_SYMPTOMS = {
    Code.ABI_MISMATCH,
    Code.LOAD_CRASH,
    Code.LOAD_FAILED,
    Code.STD_MISMATCH,
    Code.SYMBOL_UNDEFINED,
    Code.TENSORFLOW_MISMATCH,
}


def describe(record: BuildRecord, installed_digest: str) -> str:
    """Return a phrase that says which TensorFlow and which tools a library was built with."""
    built_for = record.tensorflow
    which = "the installed" if built_for.digest == installed_digest else "another build of"
    text = f"built for {which} TensorFlow {built_for.version}"
    if built_for.commit:
        text += f" (commit {built_for.commit[:12]})"
    tools = [record.tools[role] for role in ("compiler", "linker") if role in record.tools]
    return f"{text} with {'; '.join(tools)}"


def with_version_mismatch(
    findings: Sequence[Finding], record: BuildRecord, tensorflow: TensorFlow
) -> list[Finding]:
    """Return the findings, with a version mismatch in place of its symptoms if there is one.

    A library's symbols cannot tell neighbouring versions apart, but its record can.
    """
    if record.tensorflow.version == tensorflow.version:
        return list(findings)
    mismatch = Finding(
        Code.TENSORFLOW_MISMATCH,
        f"The library's record says that it was built for TensorFlow {record.tensorflow.version}, "
        f"and {tensorflow.version} is installed. No binary interface holds between releases.",
        f"Rebuild it, or install TensorFlow {record.tensorflow.version}.",
    )
    if not any(finding.code in _SYMPTOMS for finding in findings):
        return [mismatch.as_warning(), *findings]
    return in_place_of_symptoms(mismatch, findings)


def in_place_of_symptoms(mismatch: Finding, findings: Sequence[Finding]) -> list[Finding]:
    """Return the findings, with a known version mismatch for those that it can give rise to."""
    symptoms = [finding.account for finding in findings if finding.code in _SYMPTOMS]
    others = [finding for finding in findings if finding.code not in _SYMPTOMS]
    if not symptoms:
        return others
    return [replace(mismatch, detail="\n".join(symptoms)), *others]
