"""Ops and kernels that a library lacks only because CUDA is off."""

import re
from collections.abc import Mapping
from dataclasses import replace

from opbuild.model.findings import Code, Finding
from opbuild.tf import registrations
from opbuild.tools.cxx import sourcefile


def with_cuda_fix(finding: Finding, sources: Mapping[str, str]) -> Finding:
    """Return a finding with the fix to turn CUDA on, if one of the sources' texts shows that."""
    for name, text in sources.items():
        skipped = sourcefile.without_comments(text)
        place = f"{name} is a CUDA source"
        if not sourcefile.is_cuda(name):
            skipped = registrations.only_with_cuda(skipped)
            place = f"{name} has that under GOOGLE_CUDA"
        if _would_supply(skipped, finding):
            return replace(finding, fix=f"{place}. Set cuda.enabled.")
    return finding


def _would_supply(text: str, finding: Finding) -> bool:
    subject = set(re.findall(r"[\w>]+", finding.message.partition(". ")[0]))
    if finding.code is Code.NO_OPS:
        return bool(registrations.ops(text))
    if finding.code in (Code.OP_MISSING, Code.KERNEL_ORPHAN):
        return not subject.isdisjoint(registrations.ops(text))
    if finding.code is Code.KERNEL_MISSING:
        return not subject.isdisjoint(kernel.op for kernel in registrations.kernels(text))
    return False
