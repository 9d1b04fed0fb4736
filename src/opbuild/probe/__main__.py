"""Runs one probe function: python probe RESULT MODULE.FUNCTION [JSON-ARGUMENTS]."""

import faulthandler
import importlib
import json
import os
import signal
import sys
from typing import Any


def main(result: str, question: str, arguments: str = "{}") -> None:
    """Call the function named by `question`. It saves its facts as JSON to the file `result`."""

    def save(facts: Any) -> None:
        with open(result, "w") as stream:
            json.dump(facts, stream)

    module_name, function_name = question.split(".")
    answer = getattr(import_probe_module(module_name), function_name)
    if "OPBUILD_PRELOAD" not in os.environ:  # A sanitizer prints its own stack trace on a crash.
        faulthandler.enable(all_threads=False)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    answer(save, **json.loads(arguments))


def import_probe_module(name: str) -> Any:
    """Import a module of this package, without writing bytecode or leaving it on sys.path."""
    previous_setting = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    sys.path[0] = os.path.dirname(sys.path[0])
    module = importlib.import_module("probe." + name)
    del sys.path[0]
    sys.dont_write_bytecode = previous_setting
    return module


if __name__ == "__main__":
    main(*sys.argv[1:])
