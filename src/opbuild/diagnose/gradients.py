"""Turns what happened when a gradient file was imported into findings."""

import difflib
import re
from collections.abc import Sequence

from opbuild.config.schema import OpTable
from opbuild.diagnose.calls import ignore_entry
from opbuild.model import Code, Finding, excerpt
from opbuild.model.gradients import KnownOps
from opbuild.model.report import LibraryReport

_MISSING_MODULE = re.compile(r"^ModuleNotFoundError: No module named '([\w.]+)'", re.MULTILINE)
_MISSING_MEMBER = re.compile(r"^ImportError: cannot import name '(\w+)'", re.MULTILINE)
_LINES_AT_EACH_END = 8


def of_gradient_file(
    error: str | None, unknown_names: Sequence[str], known: KnownOps, table: OpTable, library: str
) -> list[Finding]:
    """Return the errors in a library's gradient file. `check_ignore` is applied to them.

    `error` is the text of a failed import. `unknown_names` are the names that the file registered,
    and for which the importing process had no op.
    """
    if error:
        message = f"{table.gradient} cannot be imported, so importing the op's module fails."
        return [Finding(Code.GRADIENT_WRONG, message, _fix_for(error, known), _shortened(error))]
    if known.unverified:
        return []
    return [
        _unknown_name(name, known, table, library)
        for name in unknown_names
        if name not in known.names
        and ignore_entry(name, Code.GRADIENT_WRONG) not in known.check_ignore
    ]


def of_missing_module(error: str | None, table: OpTable) -> Finding | None:
    """Return a warning if the import failed for lack of a module, which a wheel may require."""
    match = _MISSING_MODULE.search(error or "")
    if not match:
        return None
    message = (
        f"The op names that {table.gradient} registers were not checked, because its import needs "
        f"the module {match[1]}."
    )
    fix = "Install that module in the Python that has TensorFlow."
    return Finding(Code.OP_UNCHECKED, message, fix, severity="warning")


def is_about_gradient_file(finding: Finding, library: LibraryReport) -> bool:
    """Return whether a finding is about a library's gradient file, and not about one of its ops."""
    if finding.code is not Code.GRADIENT_WRONG or finding.library != library.name:
        return False
    return finding.op not in [op.name for op in library.ops]


def _unknown_name(name: str, known: KnownOps, table: OpTable, library: str) -> Finding:
    message = (
        f"Importing {table.gradient} registers a gradient for {name}, but no op has that name, "
        "so TensorFlow ignores the gradient."
    )
    fix = "Use the name in the op's REGISTER_OP."
    by_spelling = {_spelling(op): op for op in known.names}
    if close := difflib.get_close_matches(_spelling(name), by_spelling, 1):
        fix = f"Did you mean {by_spelling[close[0]]}?"
    entry = ignore_entry(name, Code.GRADIENT_WRONG)
    fix += (
        f' If the name is meant for gradient_override_map, add "{entry}" '
        f"to `check_ignore` in [ops.{library}]."
    )
    return Finding(Code.GRADIENT_WRONG, message, fix, op=name)


def _spelling(name: str) -> str:
    """Return a name in a form that is the same for an op and for its Python function."""
    return name.replace("_", "").lower()


def _fix_for(error: str, known: KnownOps) -> str:
    """Return a fix if the import needs the module of a library that is not built yet."""
    for library, module in known.unverified.items():
        is_missing = module in _MISSING_MODULE.findall(error)
        # Python words `from package import module` as a missing name.
        is_missing_member = any(module.endswith(f".{n}") for n in _MISSING_MEMBER.findall(error))
        if is_missing or is_missing_member:
            return f"{module} is the module of {library}. Build it with `opbuild op {library}`."
    return ""


def _shortened(error: str) -> str:
    """Keep both ends of a long traceback: the user's line is first, and the cause is last."""
    lines = excerpt(error.strip("\n").splitlines()).splitlines()
    if len(lines) > 2 * _LINES_AT_EACH_END:
        lines[_LINES_AT_EACH_END:-_LINES_AT_EACH_END] = ["..."]
    return "\n".join(lines)
