"""Reduces an AddressSanitizer report to the error and the lines of user code that caused it."""

import re
from collections.abc import Callable

from opbuild.model import Code, Finding, excerpt

Locate = Callable[[str], str | None]
"""Maps a path from debug information to the name of the user's file, or None for other files."""

_ERROR = re.compile(r"ERROR: AddressSanitizer: (?:attempting )?([\w-]+).*")
_ACCESS = re.compile(r"^(READ|WRITE) of size (\d+)|caused by a (READ|WRITE) memory", re.MULTILINE)
_FRAME = re.compile(r"^ *#\d+ 0x\w+ in (.*) (\S.*?):(\d+)(?::\d+)?(?: \(discr.*)?$", re.MULTILINE)
_REGION = re.compile(r"is located (\d+ bytes .*?) (\d+-byte region)")


def memory_error(output: str, during: str, locate: Locate) -> Finding | None:
    """Return an error for the first report in `output`, or None. `during` says what was running."""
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
    user_frames = []
    for function, file, line in _FRAME.findall(stack):
        if name := locate(file):
            user_frames.append((f"{name}:{line}", function))
    if not user_frames:
        message = f"AddressSanitizer reports {what}, in {during}."
        return Finding(Code.MEMORY_ERROR, message, detail=excerpt(stack.splitlines()[:8]))
    message = f"{user_frames[0][0]}: AddressSanitizer reports {what}, in {during}."
    frames = [f"{place}: in {function}" for place, function in user_frames[:4]]
    return Finding(Code.MEMORY_ERROR, message, detail=excerpt(frames))
