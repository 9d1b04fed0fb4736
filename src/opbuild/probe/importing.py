"""Traces `import tensorflow`, to show how far it gets and which packages a failure involves."""

import linecache
import os
import re
import sys
import traceback
from importlib.machinery import PathFinder
from types import FrameType, ModuleType
from typing import IO, Any, List, Optional, Sequence

from . import Save


class ImportLog:
    """An import hook that only logs the file of each new module. It does not change the import.

    Each line is written immediately, so the log survives a crash.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def find_spec(
        self, name: str, path: Optional[Sequence[str]], target: Optional[ModuleType] = None
    ) -> None:
        spec = PathFinder.find_spec(name, path)
        if spec and spec.has_location and spec.origin:
            self._stream.write(os.fsencode(spec.origin) + b"\n")


def trace(save: Save, log: str) -> None:
    """Import TensorFlow. If that raises, save the error's location and the files involved."""
    hook = ImportLog(open(log, "wb", buffering=0))  # noqa: SIM115 (imports continue until exit)
    sys.meta_path.insert(0, hook)
    try:
        import tensorflow  # noqa: F401
    except BaseException as error:
        save(describe(error))
        raise


def describe(error: BaseException) -> Any:
    """Return the file and line that raised an error, and the files involved, likeliest first."""
    frames = list(traceback.walk_tb(error.__traceback__))
    if error.__context__:  # TensorFlow wraps some errors in its own advice.
        frames += traceback.walk_tb(error.__context__.__traceback__)
    frames = [each for each in reversed(frames) if os.path.isfile(each[0].f_code.co_filename)]
    innermost, line = frames[0]
    involved = [innermost.f_code.co_filename, *files_named_in(str(error), innermost)]
    if isinstance(error, SyntaxError) and error.filename:  # The traceback omits that file.
        involved.insert(0, error.filename)
    for frame, number in frames:
        file = frame.f_code.co_filename
        involved += [file, *files_named_in(linecache.getline(file, number), frame)]
    return {"file": innermost.f_code.co_filename, "line": line, "involved": involved}


def files_named_in(text: str, frame: FrameType) -> List[str]:
    """Return the files of the modules that `text` refers to, by name or by a frame's variable."""
    variables = dict(frame.f_globals, **frame.f_locals)
    files = []
    for dotted_name in re.findall(r"[A-Za-z_][\w.]*", text):
        name = dotted_name.split(".")[0]
        for value in (variables.get(name), sys.modules.get(dotted_name), sys.modules.get(name)):
            file = defining_file(value)
            if file:
                files.append(file)
    return files


def defining_file(value: object) -> Optional[str]:
    """Return the file of a module, or of the module that defines a function, class or instance."""
    try:
        if not isinstance(value, ModuleType):
            value = sys.modules[getattr(value, "__module__", None) or type(value).__module__]
        return vars(value).get("__file__")
    except Exception:  # A proxy object may raise any exception on attribute access.
        return None
