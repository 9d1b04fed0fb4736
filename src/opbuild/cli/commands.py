"""The commands and their specific options. The docstring of a command is its help text.

A command imports its own workflow, so that the edit loop does not wait for the others' imports.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer
from typer.core import TyperArgument, TyperCommand

from opbuild import __version__
from opbuild.cli import completion
from opbuild.cli.invocation import Handler, with_common_options
from opbuild.cli.reporter import StepFilter
from opbuild.engine.api import Command
from opbuild.model import Profile
from opbuild.workflows import build
from opbuild.workflows.request import Request

app = typer.Typer(
    help="Build, check and ship TensorFlow custom ops. Start with `opbuild init MyOp`.",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_PASS_THROUGH = {"allow_interspersed_args": False, "ignore_unknown_options": True}
_Locked = Annotated[bool, typer.Option("--locked", help="Fail on any mismatch with opbuild.lock.")]
# `with_common_options` puts this option's value into the request.
_Strict = Annotated[bool, typer.Option("--strict", help="Fail on any warning.")]
_Names = Annotated[
    list[str] | None,
    typer.Argument(metavar="[NAME...]", hidden=True, autocompletion=completion.op_names),
]
_Profile = Annotated[Profile, typer.Option(help="Build profile. Each has its own output folder.")]


class _Subcommand(TyperCommand):
    """A command whose usage line shows each argument's metavar exactly as written.

    Typer would add braces to the metavar, and would list the argument with its Python type. So
    arguments are declared as `hidden`, and each command's docstring describes them.
    """

    def collect_usage_pieces(self, ctx: object) -> list[str]:
        arguments = [param for param in self.params if isinstance(param, TyperArgument)]
        return ["[OPTIONS]", *(str(argument.metavar) for argument in arguments)]


def _command(
    example: str, step_filter: StepFilter = StepFilter.NONE, *, passes_through: bool = False
) -> Callable[[Handler], None]:
    """Return a decorator that registers a command under the first word of its example."""

    def register(handler: Handler) -> None:
        add_to_app = app.command(
            example.split()[0],
            cls=_Subcommand,
            epilog=f"Example: opbuild {example}",
            context_settings=_PASS_THROUGH if passes_through else None,
        )
        add_to_app(with_common_options(handler, step_filter))

    return register


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"opbuild {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Declare the options that go before the command's name."""


@_command("all --set build.ram=6GB", StepFilter.WORK)
def _all(
    request: Request,
    clean: Annotated[bool, typer.Option("--clean", help="Rebuild without any cache.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would run.")] = False,
    locked: _Locked = False,
    strict: _Strict = False,
    profile: _Profile = Profile.RELEASE,
) -> None:
    """Install or build TensorFlow, then build and test every op.

    Only stale steps run. With tensorflow.source, this builds TensorFlow's wheel.
    """
    build.build_all(request.in_profile(profile).with_lock(locked), clean=clean, dry_run=dry_run)


@_command("op Resampler --watch --test", StepFilter.WORK)
def _op(
    request: Request,
    names: _Names = None,
    test: Annotated[bool, typer.Option("--test", help="Also run the ops' tests.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Rebuild when a file changes.")] = False,
    locked: _Locked = False,
    strict: _Strict = False,
    profile: _Profile = Profile.RELEASE,
) -> None:
    """Build ops, and verify that TensorFlow can load them.

    NAME is the name of an [ops.NAME] table, or of an op in that library. The default is every op.
    This command never builds TensorFlow's wheel; `opbuild all` does.
    """
    build_ops = build.build_ops
    if watch:
        from opbuild.workflows.watch import watch as build_ops
    build_ops(request.in_profile(profile).with_lock(locked), names or (), test=test)


@_command("check Resampler", StepFilter.WORK)
def _check(
    request: Request,
    names: _Names = None,
    locked: _Locked = False,
    strict: _Strict = False,
    profile: _Profile = Profile.RELEASE,
) -> None:
    """Build ops, then call them to find crashes and wrong results.

    NAME is the name of an [ops.NAME] table, or of an op in that library. The default is every op.
    """
    build.check_ops(request.in_profile(profile).with_lock(locked), names or ())


@_command("bench Resampler", StepFilter.WORK)
def _bench(request: Request, names: _Names = None, profile: _Profile = Profile.RELEASE) -> None:
    """Build ops, then time them against their reference and last build.

    NAME is the name of an [ops.NAME] table, or of one op to time. The default is every op.
    """
    build.bench_ops(request.in_profile(profile), names or ())


@_command("dist --out wheelhouse", StepFilter.WORK)
def _dist(
    request: Request,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Output folder. Default: dist/ in the project."),
    ] = None,
    locked: _Locked = False,
    strict: _Strict = False,
    no_test: Annotated[bool, typer.Option("--no-test", help="Skip tests and `check`.")] = False,
    sdist: Annotated[
        bool, typer.Option("--sdist", help="Also write an sdist, and test that it builds.")
    ] = False,
) -> None:
    """Package your ops as a wheel, then install and test that wheel.

    One wheel contains the ops for all variants, unless you choose some with --variant.
    """
    from opbuild.workflows import dist

    dist.make_wheel(request.with_lock(locked), out, with_tests=not no_test, with_sdist=sdist)


@_command("fetch", StepFilter.WORK)
def _fetch(
    request: Request,
    refresh: Annotated[
        bool, typer.Option("--refresh", help="Download packages again, even if they are cached.")
    ] = False,
) -> None:
    """Download everything needed to build with --offline."""
    from opbuild.workflows import fetch

    fetch.fetch(request, refresh=refresh)


@_command("status --check", StepFilter.STATES)
def _status(
    request: Request,
    check: Annotated[bool, typer.Option("--check", help="Exit 1 if anything is stale.")] = False,
    profile: _Profile = Profile.RELEASE,
) -> None:
    """Show which steps are stale, and why. This changes nothing."""
    build.status(request.in_profile(profile), check=check)


@_command("doctor build/Resampler.so")
def _doctor(
    request: Request,
    path: Annotated[Path | None, typer.Argument(metavar="[PATH]", hidden=True)] = None,
    fix: Annotated[
        bool, typer.Option("--fix", help="Edit BUILD files to keep ops out of TensorFlow's wheel.")
    ] = False,
) -> None:
    """Diagnose the project and machine, or a file that does not load.

    PATH is any op library (a .so file), a SavedModel's folder, or a .whl, .keras or .tflite file.
    With PATH, no config is needed.
    """
    from opbuild.workflows import doctor, doctor_path

    if path and fix:
        raise typer.BadParameter("--fix edits a project, so it takes no PATH.")
    if path:
        doctor_path.examine_path(request, path)
    else:
        doctor.examine_project(request, fix=fix)


@_command("init MyOp", StepFilter.PROGRESS)
def _init(
    request: Request,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", hidden=True)] = None,
) -> None:
    """Write opbuild.toml for the ops in this folder, or for a new op.

    NAME is an op's name, in CamelCase. If the folder has no ops, a sample op gets that name.
    Otherwise NAME names the only library, or selects the library that contains that op.
    """
    from opbuild.workflows import init

    init.init(request, name)


@_command("run python train.py", passes_through=True)
def _run(
    request: Request,
    argv: Annotated[list[str], typer.Argument(metavar="CMD...", hidden=True)],
    profile: _Profile = Profile.RELEASE,
) -> Command:
    """Run a command in a Python environment that can import your ops.

    CMD is the command and its arguments. Put opbuild's own options before it.
    """
    from opbuild.workflows import passthrough

    return passthrough.run_command(request.in_profile(profile), argv)


@_command("bazel test //my:op_test", passes_through=True)
def _bazel(
    request: Request, arguments: Annotated[list[str], typer.Argument(metavar="ARG...", hidden=True)]
) -> Command | None:
    """Run Bazel with opbuild's flags, so that its cache stays valid.

    Each ARG is passed to Bazel. Put opbuild's own options before the first ARG.
    """
    from opbuild.workflows import passthrough

    return passthrough.bazel_command(request, arguments)


@_command("lock", StepFilter.WORK)
def _lock(request: Request) -> None:
    """Pin TensorFlow, build tools and Python packages in opbuild.lock."""
    from opbuild.workflows import pinning

    pinning.write_lock(request)


@_command("clean")
def _clean(
    request: Request,
    cache: Annotated[bool, typer.Option("--cache", help="Also empty the shared cache.")] = False,
) -> None:
    """Remove the files that opbuild created, except wheels from `dist`."""
    from opbuild.workflows import clean

    clean.clean(request, cache=cache)
