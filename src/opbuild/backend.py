"""A PEP 517 backend that wraps the project's own backend, and adds the ops to its output.

The hooks run in the project's folder. This is opbuild's only public Python module.
"""

import os
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata, util
from pathlib import Path
from typing import Any

from opbuild.cli.reporter import Reporter, StepFilter
from opbuild.config.load import Options, load
from opbuild.config.location import FILE_NAME
from opbuild.config.toml_file import invalid
from opbuild.engine import disk
from opbuild.engine.api import World
from opbuild.model import Failure
from opbuild.model.report import Report
from opbuild.project import packaging
from opbuild.steps.dist.python_part import PrebuiltWheel
from opbuild.tools.places import find_program
from opbuild.workflows import for_pip, frontends, sdist
from opbuild.workflows.for_pip import PipTarget
from opbuild.workflows.frontends import OwnSettings, Settings, without_own_settings
from opbuild.workflows.request import Request

_SETUPTOOLS = "setuptools>=70.1"  # The first version that does not need the `wheel` package.
_OPTIONAL_HOOKS = ("prepare_metadata_for_build_wheel", "prepare_metadata_for_build_editable")


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    return _requirements("get_requires_for_build_wheel", config_settings)


def get_requires_for_build_editable(config_settings: Settings = None) -> list[str]:
    return _requirements("get_requires_for_build_editable", config_settings)


def get_requires_for_build_sdist(config_settings: Settings = None) -> list[str]:
    return _requirements("get_requires_for_build_sdist", config_settings)


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    """Build the ops against the target environment's TensorFlow, and pack them into a wheel."""
    return _build("build_wheel", wheel_directory, config_settings, metadata_directory)


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    """Build the ops, and make an editable wheel that imports them from the project folder."""
    return _build("build_editable", wheel_directory, config_settings, metadata_directory)


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    """Make an sdist that contains the config and the ops' sources. This needs no TensorFlow."""
    # The wrapped backend's sdist may contain secrets, so it is never written to `sdist_directory`.
    with _reporting() as request, tempfile.TemporaryDirectory() as scratch:
        started_ns = time.time_ns()
        name: str = _hook("build_sdist")(scratch, without_own_settings(config_settings))
        sdist.complete(request, Path(scratch, name), started_ns, Path(sdist_directory).absolute())
    return name


def __getattr__(name: str) -> Any:
    """Provide the optional metadata hooks, but only if the wrapped backend has them."""
    if name not in _OPTIONAL_HOOKS:
        raise AttributeError(name)
    with _reporting():
        wrapped = _wrapped()
    hook = getattr(wrapped, name)

    def prepare_metadata(metadata_directory: str, config_settings: Settings = None) -> Any:
        return hook(metadata_directory, without_own_settings(config_settings))

    return prepare_metadata


def _build(
    hook_name: str, wheel_directory: str, settings: Settings, metadata_directory: str | None
) -> str:
    out_dir = Path(wheel_directory).absolute()
    is_editable = hook_name == "build_editable"
    finish = for_pip.add_links_to_ops if is_editable else for_pip.add_ops
    with _reporting():
        own = OwnSettings.parse(settings)
    # Build the ops first, so that the wrapped backend finds the generated files.
    with _reporting(own.variant) as request:
        hook = _hook(hook_name)
        with _target(own.python, is_editable) as target:
            for_pip.build_ops(request, target)
    with tempfile.TemporaryDirectory() as scratch:
        # Without this, setuptools would work in build/, and pack whatever it finds in build/lib.
        setup_cfg = Path(scratch, "setup.cfg")
        disk.write(setup_cfg, f"[build]\nbuild_base={scratch}/build\n")
        started_ns = time.time_ns()
        with _variables({} if is_editable else {"DIST_EXTRA_CONFIG": str(setup_cfg)}):
            name = hook(scratch, without_own_settings(settings), metadata_directory)
        with _reporting(own.variant) as request, _target(own.python, is_editable) as target:
            wheel = finish(request, target, PrebuiltWheel(Path(scratch, name), started_ns), out_dir)
            request.report.findings += frontends.cibuildwheel_warnings(World(Path.cwd()))
    assert wheel  # On failure, `_reporting` has already exited.
    return wheel.name


def _requirements(hook_name: str, settings: Settings) -> list[str]:
    with _reporting():
        if _wrapped_name().startswith("setuptools.") and not util.find_spec("setuptools"):
            return [_SETUPTOOLS]
        hook = getattr(_wrapped(), hook_name, None)
    return list(hook(without_own_settings(settings))) if hook else []


def _wrapped_name() -> str:
    config, _ = load(Options(_config_file()))
    return packaging.wrapped_backend(config.dist, World(Path.cwd()))


def _wrapped() -> Any:
    name = _wrapped_name()
    try:
        return metadata.EntryPoint("backend", name, "backend").load()
    except (ImportError, AttributeError) as error:
        fix = "Correct dist.backend, or add its package to `requires` in pyproject.toml."
        raise invalid(f"The build backend {name} cannot be imported: {error}.", fix) from error


def _hook(name: str) -> Any:
    hook = getattr(_wrapped(), name, None)
    if not hook:
        raise invalid(f"The build backend {_wrapped_name()} has no {name} hook.")
    return hook


def _config_file() -> Path:
    path = Path.cwd() / FILE_NAME
    if not path.is_file():
        message = f"opbuild.backend needs an {FILE_NAME} beside pyproject.toml, in {path.parent}."
        raise invalid(message, "Run `opbuild init` in that folder.")
    return path


@contextmanager
def _reporting(variant: str | None = None) -> Iterator[Request]:
    """Yield a workflow's input, then print its report. On an error, exit with no traceback."""
    reporter = Reporter(sys.stderr, StepFilter.WORK, as_json=False, verbose=False)
    report = Report()
    options = Options(Path.cwd(), variants=[variant] if variant else [])
    try:
        yield Request(options, reporter.handle, report)
    except (Failure, OSError) as error:
        report.findings += Failure.from_error(error).findings
    reporter.finish(report)
    if report.exit_code:
        sys.exit(report.exit_code)


@contextmanager
def _target(named: str | None, is_editable: bool) -> Iterator[PipTarget]:
    """Yield the Python that pip installs into, with the environment variables set to run it."""
    if named and not find_program(named, World(Path.cwd())):
        raise frontends.python_not_found(named)
    python = named or frontends.python_of_pip()
    with _variables(_without_pips_isolation()):
        if target := for_pip.find_target(python, is_editable=is_editable):
            yield target
            return
    # TensorFlow may also be in the isolated environment, from `requires` in pyproject.toml.
    if target := for_pip.find_target(named or sys.executable, is_editable=is_editable):
        yield target
        return
    raise frontends.no_tensorflow(python, is_named=bool(named))


def _without_pips_isolation() -> dict[str, str]:
    """Return environment variables that let child processes see this Python's installed packages.

    pip runs the build in the target Python, and uses these two variables to hide its packages.
    """
    if frontends.PIPS_ISOLATION in os.environ.get("PYTHONPATH", ""):
        return {"PYTHONPATH": "", "PYTHONNOUSERSITE": ""}
    return {}


@contextmanager
def _variables(values: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables for the duration of a `with` block."""
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
