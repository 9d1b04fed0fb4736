"""The kinds of file that opbuild puts among the user's, each with the signature that marks it."""

from pathlib import Path

from opbuild.engine import files
from opbuild.engine.gate import Output
from opbuild.model.build_record import record_path
from opbuild.tf import pymodule


def artifact(path: Path, fix: str = "Move it away.") -> Output:
    """Return a library or a wheel, which is opbuild's if its build record lies beside it."""
    return Output(path, lambda found: _is_build_record(record_path(found)), fix)


def build_record(artifact: Path) -> Output:
    return Output(record_path(artifact), _is_build_record)


def module(path: Path, library: str) -> Output:
    """Return a library's Python module or stub, which is opbuild's if it has the header."""
    return Output(path, _has_module_header, f"Move it, or set `module` in [ops.{library}].")


def compile_commands(path: Path) -> Output:
    """Return the compilation database. Another tool's is kept, and serves just as well."""
    return Output(path, _names_our_objects, is_optional=True)


def _is_build_record(path: Path) -> bool:
    # Either field will do, so that one damaged byte does not disown a record.
    text = files.read_text(path)
    return '"opbuild":' in text or '"cxx11_abi":' in text


def _has_module_header(path: Path) -> bool:
    return files.read_text(path).removeprefix("\ufeff").startswith(pymodule.HEADER.rstrip())


def _names_our_objects(path: Path) -> bool:
    return '"output": ".opbuild/' in files.read_text(path)
