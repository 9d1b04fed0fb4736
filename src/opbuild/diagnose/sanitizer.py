"""AddressSanitizer's report, cut down to the error and the user's own line."""

import re
from collections.abc import Callable

from opbuild.model import Code, Finding, excerpt

Locate = Callable[[str], str | None]
"""Takes a file as debug information names it. Returns its name if it is the user's, else None."""

_ERROR = re.compile(r"ERROR: AddressSanitizer: (?:attempting )?([\w-]+).*")
_ACCESS = re.compile(r"^(READ|WRITE) of size (\d+)|caused by a (READ|WRITE) memory", re.MULTILINE)
_FRAME = re.compile(r"^ *#\d+ 0x\w+ in (.*) (\S.*?):(\d+)(?::\d+)?(?: \(discr.*)?$", re.MULTILINE)
_REGION = re.compile(r"is located (\d+ bytes .*?) (\d+-byte region)")


def memory_error(output: str, during: str, locate: Locate) -> Finding | None:
    """Return the finding for the first report in some output. `during` says what was running."""
    error = _ERROR.search(output)
    if not error:
        return None
    report = output[error.start() :]
    what = error[1]
    if access := _ACCESS.search(report):
        what += f", a {(access[1] or access[3]).lower()}"
        if access[2]:
            what += f" of {access[2]} bytes"
    if region := _REGION.search(report):
        what += f" that is {region[1]} a {region[2]}"

    stack = report.partition("\n\n")[0]
    own = []
    for function, file, line in _FRAME.findall(stack):
        if name := locate(file):
            own.append((f"{name}:{line}", function))
    if not own:
        message = f"AddressSanitizer reports {what}, in {during}."
        return Finding(Code.MEMORY_ERROR, message, detail=excerpt(stack.splitlines()[:8]))
    message = f"{own[0][0]}: AddressSanitizer reports {what}, in {during}."
    frames = [f"{place}: in {function}" for place, function in own[:4]]
    return Finding(Code.MEMORY_ERROR, message, detail=excerpt(frames))
