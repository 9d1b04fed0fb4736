"""Findings about a wheel of ops: before it is made, and once it is installed."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from opbuild.engine.api import Completed
from opbuild.model import Code, Finding, TensorFlow, describe_exit, listing, tail
from opbuild.model.facts import Imported, Load

_TRACEBACK_LINES = 6


def lookalikes(tensorflows: Mapping[str, TensorFlow]) -> Iterator[Finding]:
    """Yield an error for each variant whose TensorFlow an import cannot tell from another."""
    seen: dict[tuple[str, int, bool], str] = {}
    for name, facts in tensorflows.items():
        first = seen.setdefault((facts.version, facts.cxx11_abi, facts.is_cuda_build), name)
        if first != name:
            kind = "CUDA" if facts.is_cuda_build else "CPU"
            yield Finding(
                Code.CONFIG_INVALID,
                f"The variants {first} and {name} are both for TensorFlow {facts.version} "
                f"({kind}, C++ ABI {facts.cxx11_abi}), so an import could not tell them apart.",
                "Leave one of them out: give --variant for each that is to be in the wheel.",
            )


def native_cpu() -> Finding:
    message = 'With build.cpu = "native", the wheel may crash on any other processor than this.'
    fix = 'Name the level that all of its users have, such as "x86-64-v3".'
    return Finding(Code.CPU_UNSUPPORTED, message, fix).as_warning()


def path_in_wheel(folder: Path, members: Sequence[str]) -> Finding:
    return Finding(
        Code.PATH_IN_WHEEL,
        f"The wheel names this machine's {folder}, in {listing(members)}.",
        "Look for an absolute path in `defines` or the sources, or for a library that was "
        "compiled without -ffile-prefix-map.",
    ).as_warning()


def module_is_hidden(module: str, library: str) -> Finding:
    return Finding(
        Code.FILE_IN_THE_WAY,
        f"The project's own Python has a {module}, and the library's module has that name too.",
        f'Set `module` in [ops.{library}], say to "{module}.gen_ops" if that is a package.',
        library=library,
    )


def package_is_left_out(module: str, library: str) -> Finding:
    package = module.partition(".")[0]
    return Finding(
        Code.CONFIG_INVALID,
        f"The module {module} lies in the package {package}, which the wheel does not have.",
        f"Add {package} to the packages that pyproject.toml or setup.py lists.",
        library=library,
    )


def requirement_excludes(requirement: str, version: str) -> Finding:
    message = f"The wheel requires {requirement}, so pip would replace TensorFlow {version}."
    fix = "Loosen that requirement, or leave this build out of the wheel."
    return Finding(Code.TENSORFLOW_MISMATCH, message, fix).as_warning()


def with_install_fix(failure: Finding) -> Finding:
    """Return pip's refusal of the wheel, with a fix where the Python is the cause."""
    fix = ""
    if "requires a different Python" in failure.detail:
        fix = "Loosen the project's requires-python, or set tensorflow.python to one that fits it."
    elif "not a supported wheel" in failure.detail:
        fix = "The project's extension modules are for one Python. Use that one for every build."
    return replace(failure, message="pip cannot install the wheel.", fix=fix)


def of_installed_wheel(failure: Finding) -> Finding:
    """Return the failure of a test or a check that ran against the installed wheel."""
    fix = _import_fix(failure.account) or (
        f"{failure.fix} If it passes in the project, the wheel lacks a file, or the test reads "
        "from the output folder. `opbuild dist -v` lists what was packed."
    )
    message = f"With the wheel installed: {failure.message}"
    return replace(failure, message=message, fix=fix.strip())


def of_import(
    imported: Imported, done: Completed, built: Mapping[str, Load], modules: Mapping[str, str]
) -> list[Finding]:
    """Judge an installed wheel by what its libraries registered where they were built.

    `modules` has the library of each generated module.
    """
    name = imported.importing
    library = modules.get(name or "")
    if imported.error:
        message = f"Once the wheel is installed, `import {name}` fails."
        detail = tail(imported.error, _TRACEBACK_LINES)
        return [Finding(Code.LOAD_FAILED, message, _import_fix(detail), detail, library=library)]
    if name or not done.ok:
        when = f"in `import {name}`" if name else "at its exit"
        code, end = Code.LOAD_CRASH, describe_exit(done.returncode)
        if done.timed_out:
            code, end = Code.LOAD_TIMEOUT, "hung"
        message = f"With the wheel installed, Python {end} {when}."
        return [Finding(code, message, detail=tail(done.output), library=library)]
    findings: list[Finding] = []
    for library, load in built.items():
        if ops := [op.name for op in load.ops if op.name not in imported.ops]:
            message = f"The installed wheel does not register {listing(ops)}."
            findings.append(Finding(Code.OP_MISSING, message, library=library))
        elif ops := [kernel.op for kernel in load.kernels if kernel not in imported.kernels]:
            message = f"The installed wheel lacks a kernel of {listing(ops)} that the build has."
            findings.append(Finding(Code.KERNEL_MISSING, message, library=library))
    return findings


def _import_fix(traceback: str) -> str:
    if absent := re.search(r"No module named '([\w.]+)'$", traceback):
        return (
            f"If {absent[1]} is yours, put it in a package that the wheel has. "
            "If not, add it to `dependencies` in pyproject.toml."
        )
    if lacking := re.search(r"No such file or directory: '.*/site-packages/(.*)'", traceback):
        return f"The wheel has no {lacking[1]}. Add that file to `include` in [dist]."
    if re.search(r"\.so: cannot open shared object file", traceback) and "load_op" in traceback:
        return "Import the library's module in place of loading its file: that picks the build."
    return ""
