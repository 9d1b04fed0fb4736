"""Answers one question: python probe RESULT MODULE.FUNCTION [JSON-ARGUMENTS]."""

import faulthandler
import importlib
import json
import os
import signal
import sys
from typing import Any


def main(result: str, question: str, arguments: str = "{}") -> None:
    def save(facts: Any) -> None:
        with open(result, "w") as stream:
            json.dump(facts, stream)

    # The probe is imported as a package, and then nothing of opbuild's is left on the path.
    module, function = question.split(".")
    writes_bytecode, sys.dont_write_bytecode = not sys.dont_write_bytecode, True
    sys.path[0] = os.path.dirname(sys.path[0])
    answer = getattr(importlib.import_module("probe." + module), function)
    del sys.path[0]
    sys.dont_write_bytecode = not writes_bytecode

    faulthandler.enable(all_threads=False)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    answer(save, **json.loads(arguments))


if __name__ == "__main__":
    main(*sys.argv[1:])
