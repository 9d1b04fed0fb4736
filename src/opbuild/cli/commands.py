"""The commands and their own options."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from opbuild import __version__
from opbuild.cli import completion
from opbuild.cli.invocation import Handler, with_common_options
from opbuild.cli.reporter import StepFilter
from opbuild.engine.api import Command
from opbuild.model import Profile
from opbuild.workflows import build, doctor, doctor_path, init, passthrough, pinning
from opbuild.workflows import clean as cleaning
from opbuild.workflows import watch as watching
from opbuild.workflows.request import Request

app = typer.Typer(
    help="Takes a TensorFlow custom op from source to proven to work.",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_PASS_THROUGH = {"allow_interspersed_args": False, "ignore_unknown_options": True}
_Locked = Annotated[bool, typer.Option("--locked", help="Stop at any drift from opbuild.lock.")]
_Names = Annotated[
    list[str] | None,
    typer.Argument(metavar="[NAME...]", hidden=True, autocompletion=completion.op_names),
]
_Profile = Annotated[Profile, typer.Option(help="Which build: each has a folder of its own.")]


def _command(
    example: str, listing: StepFilter = StepFilter.NONE, *, passes_through: bool = False
) -> Callable[[Handler], None]:
    """Return a decorator that registers a command under the first word of its example."""

    def register(handler: Handler) -> None:
        add_to_app = app.command(
            example.split()[0],
            epilog=f"Example: opbuild {example}",
            context_settings=_PASS_THROUGH if passes_through else None,
        )
        add_to_app(with_common_options(handler, listing))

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
    """Take the options that come before a command."""


@_command("all --set build.ram=6GB", StepFilter.WORK)
def _all(
    request: Request,
    clean: Annotated[bool, typer.Option("--clean", help="Rebuild, reading no cache.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would run.")] = False,
    locked: _Locked = False,
    profile: _Profile = Profile.RELEASE,
) -> None:
    """Build TensorFlow and every op, redoing only what is stale."""
    build.build_all(request.in_profile(profile).with_lock(locked), clean=clean, dry_run=dry_run)


@_command("op Resampler --watch --test", StepFilter.WORK)
def _op(
    request: Request,
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="NAME...", help="A table, or an op in it.", autocompletion=completion.op_names
        ),
    ],
    test: Annotated[bool, typer.Option("--test", help="Run their tests too.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Do so again on every save.")] = False,
    locked: _Locked = False,
    profile: _Profile = Profile.RELEASE,
) -> None:
    """Build and verify some ops. Never builds the wheel."""
    if watch:
        watching.watch(request.in_profile(profile).with_lock(locked), names, test=test)
    else:
        build.build_ops(request.in_profile(profile).with_lock(locked), names, test=test)


@_command("check Resampler", StepFilter.WORK)
def _check(
    request: Request,
    names: _Names = None,
    locked: _Locked = False,
    profile: _Profile = Profile.RELEASE,
) -> None:
    """Build and verify ops, then call each to find crashes and wrong results."""
    build.check_ops(request.in_profile(profile).with_lock(locked), names or ())


@_command("dist --out wheelhouse", StepFilter.WORK)
def _dist(
    request: Request,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: dist/ beside the config.")
    ] = None,
    locked: _Locked = False,
    no_test: Annotated[
        bool, typer.Option("--no-test", help="Leave out the `test` commands and the check.")
    ] = False,
) -> None:
    """Make one wheel of the ops for every variant, and prove it once installed."""
    from opbuild.workflows import dist  # The packaging libraries are slow to import.

    dist.make_wheel(request.with_lock(locked), out, with_tests=not no_test)


@_command("fetch", StepFilter.WORK)
def _fetch(
    request: Request,
    refresh: Annotated[
        bool, typer.Option("--refresh", help="Ask for packages again, even if some are kept.")
    ] = False,
) -> None:
    """Download all that a build needs, so that it can run with --offline."""
    from opbuild.workflows import fetch  # The packaging libraries are slow to import.

    fetch.fetch(request, refresh=refresh)


@_command("status --check", StepFilter.STATES)
def _status(
    request: Request,
    check: Annotated[bool, typer.Option("--check", help="Exit 1 if anything is stale.")] = False,
    profile: _Profile = Profile.RELEASE,
) -> None:
    """Say which steps are stale, and why. Changes nothing."""
    build.status(request.in_profile(profile), check=check)


@_command("doctor build/Resampler.so")
def _doctor(
    request: Request,
    library: Annotated[
        Path | None,
        typer.Argument(
            metavar="[LIB.so | FOLDER]", help="Any op library, or a SavedModel; needs no config."
        ),
    ] = None,
    fix: Annotated[bool, typer.Option("--fix", help="Keep the ops out of the wheel.")] = False,
) -> None:
    """Check the project and the machine, or diagnose a library or a SavedModel."""
    if library and fix:
        raise typer.BadParameter("--fix mends a project, and takes no library or SavedModel.")
    if library:
        doctor_path.examine_path(request, library)
    else:
        doctor.examine_project(request, fix=fix)


@_command("init MyOp")
def _init(
    request: Request,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="In CamelCase.")] = None,
) -> None:
    """Write a config for the ops that are here, or for a new one."""
    init.init(request, name)


@_command("run python train.py", passes_through=True)
def _run(
    request: Request,
    argv: Annotated[list[str], typer.Argument(metavar="CMD...")],
    profile: _Profile = Profile.RELEASE,
) -> Command:
    """Run a command in the environment, with the ops importable."""
    return passthrough.run_command(request.in_profile(profile), argv)


@_command("bazel test //my:op_test", passes_through=True)
def _bazel(
    request: Request, arguments: Annotated[list[str], typer.Argument(metavar="ARG...")]
) -> Command | None:
    """Run Bazel with opbuild's flags, so that it keeps its cache."""
    return passthrough.bazel_command(request, arguments)


@_command("lock", StepFilter.WORK)
def _lock(request: Request) -> None:
    """Pin TensorFlow, the tools and the venv's packages in opbuild.lock."""
    pinning.write_lock(request)


@_command("clean")
def _clean(
    request: Request,
    cache: Annotated[bool, typer.Option("--cache", help="Empty the shared cache too.")] = False,
) -> None:
    """Remove what opbuild made, and only that."""
    cleaning.clean(request, cache=cache)
