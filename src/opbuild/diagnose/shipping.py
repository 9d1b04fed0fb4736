"""Findings for the wheel that `opbuild dist` makes, before it is built and after its install."""

import platform
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from opbuild.engine.api import Completed
from opbuild.model import Code, Finding, TensorFlow, describe_exit, listing, tail
from opbuild.model.facts import Imported, Load

_TRACEBACK_LINES = 6


def indistinguishable_variants(tensorflows: Mapping[str, TensorFlow]) -> Iterator[Finding]:
    """Yield an error if two variants have the same TensorFlow version, ABI and CUDA support.

    At import, the wheel of ops uses only these three facts to choose a build.
    """
    seen: dict[tuple[str, int, bool], str] = {}
    for name, facts in tensorflows.items():
        first = seen.setdefault((facts.version, facts.cxx11_abi, facts.is_cuda_build), name)
        if first != name:
            kind = "CUDA" if facts.is_cuda_build else "CPU"
            yield Finding(
                Code.CONFIG_INVALID,
                f"The variants {first} and {name} are both for TensorFlow {facts.version} "
                f"({kind}, C++ ABI {facts.cxx11_abi}), so the wheel of ops cannot tell them apart.",
                "Leave one variant out: pass --variant for each variant to include in the wheel.",
            )


def native_cpu() -> Finding:
    message = 'With build.cpu = "native", the wheel of ops may crash on a different CPU.'
    level = "armv8-a" if platform.machine() == "aarch64" else "x86-64-v3"
    fix = f'Set build.cpu to a level that the CPUs of all your users support, such as "{level}".'
    return Finding(Code.CPU_UNSUPPORTED, message, fix).as_warning()


def path_in_wheel(folder: Path, members: Sequence[str]) -> Finding:
    return Finding(
        Code.PATH_IN_WHEEL,
        f"The wheel contains this machine's path {folder}, in {listing(members)}.",
        "Look for an absolute path in `defines` or the sources, or for a library that was "
        "compiled without -ffile-prefix-map.",
    ).as_warning()


def external_is_unused(entry: str, carried: Sequence[str]) -> Finding:
    message = f'"{entry}" in dist.external has no effect: nothing in the wheel loads that library.'
    fix = "Remove that entry."
    if carried:
        fix = f"Remove that entry, or write the library's whole name: {listing(carried)}."
    return Finding(Code.CONFIG_INVALID, message, fix).as_warning()


def module_is_hidden(module: str, library: str) -> Finding:
    return Finding(
        Code.FILE_IN_THE_WAY,
        f"The generated module {module} has the same name as one of the project's own modules.",
        f"Set `module` in [ops.{library}] to another name. If {module} is a package, "
        f'you can use "{module}.gen_ops".',
        library=library,
    )


def package_is_left_out(module: str, library: str) -> Finding:
    package = module.partition(".")[0]
    return Finding(
        Code.CONFIG_INVALID,
        f"The module {module} belongs to the package {package}, which is not in the wheel.",
        f"Add {package} to the packages that pyproject.toml or setup.py lists.",
        library=library,
    )


def requirement_excludes(requirement: str, version: str) -> Finding:
    message = f"The wheel of ops requires {requirement}, so pip would replace TensorFlow {version}."
    fix = "Loosen that requirement, or leave this build out of the wheel."
    return Finding(Code.TENSORFLOW_MISMATCH, message, fix).as_warning()


def with_install_fix(failure: Finding) -> Finding:
    """Reword pip's failure to install the wheel of ops. Add a fix if Python is the wrong one."""
    fix = ""
    if "requires a different Python" in failure.detail:
        fix = "Loosen the project's requires-python, or set tensorflow.python to a matching Python."
    elif "not a supported wheel" in failure.detail:
        fix = "The project's extension modules need one Python. Use that Python for every build."
    return replace(failure, message="pip cannot install the wheel of ops.", fix=fix)


def of_installed_wheel(failure: Finding) -> Finding:
    """Reword a failed test or check to say that it ran against the installed wheel of ops."""
    fix = _import_fix(failure.full_text) or (
        f"{failure.fix} If nothing fails inside the project, then the wheel is missing a file, or "
        "the test reads from the output folder. `opbuild dist -v` lists the files in the wheel."
    )
    message = f"With the wheel installed: {failure.message}"
    return replace(failure, message=message, fix=fix.strip())


def of_import(
    imported: Imported, done: Completed, built: Mapping[str, Load], modules: Mapping[str, str]
) -> list[Finding]:
    """Check that the installed wheel of ops imports, and registers every built op and kernel.

    `built` says what each library registered. `modules` maps generated modules to libraries.
    """
    name = imported.importing
    library = modules.get(name or "")
    if imported.error:
        message = f"With the wheel installed, `import {name}` fails."
        detail = tail(imported.error, _TRACEBACK_LINES)
        return [Finding(Code.LOAD_FAILED, message, _import_fix(detail), detail, library=library)]
    if name or not done.ok:
        when = f"in `import {name}`" if name else "at exit"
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
            message = f"The installed wheel is missing a kernel that was built for {listing(ops)}."
            findings.append(Finding(Code.KERNEL_MISSING, message, library=library))
    return findings


def _import_fix(traceback: str) -> str:
    if absent := re.search(r"No module named '([\w.]+)'$", traceback):
        return (
            f"If {absent[1]} is yours, put it in a package that the wheel includes. "
            "If not, add it to `dependencies` in pyproject.toml."
        )
    if lacking := re.search(r"No such file or directory: '.*/site-packages/(.*)'", traceback):
        return f"The wheel does not contain {lacking[1]}. Add that file to `include` in [dist]."
    if re.search(r"\.so: cannot open shared object file", traceback) and "load_op" in traceback:
        return "Do not load the .so file directly. Import its module, which picks the right build."
    return ""
