"""The commands and their options."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated

import typer

from opbuild import __version__
from opbuild.cli.reporters import Reporter, make_reporter
from opbuild.config.load import Options
from opbuild.engine.process import Command
from opbuild.model.report import Report
from opbuild.workflows import build, doctor, init, passthrough
from opbuild.workflows import clean as cleaning
from opbuild.workflows import watch as watching
from opbuild.workflows.session import Request

app = typer.Typer(
    help="Takes a TensorFlow custom op from source to proven to load.",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_PASS_THROUGH = {"allow_interspersed_args": False, "ignore_unknown_options": True}

Config = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="The config file or its folder. Default: search upward."),
]
Python = Annotated[str | None, typer.Option(metavar="PATH", help="Overrides tensorflow.python.")]
Set = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Overrides any config key.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]
Verbose = Annotated[bool, typer.Option("-v", "--verbose", help="Show commands and their output.")]


@dataclass
class Invocation:
    """What a command leaves for `main`."""

    as_json: bool
    verbose: bool = False
    shows_steps: bool = True
    started: bool = False
    report: Report = field(default_factory=Report)
    successor: Command | None = None
    """A command that is to take this process's place."""

    @cached_property
    def reporter(self) -> Reporter:
        return make_reporter(self.as_json, self.verbose, self.shows_steps)


def _begin(
    context: typer.Context,
    config: Path | None,
    python: str | None,
    assignments: list[str] | None,
    as_json: bool,
    verbose: bool,
    *,
    shows_steps: bool = True,
) -> Request:
    invocation: Invocation = context.obj
    invocation.as_json, invocation.verbose = as_json, verbose
    invocation.shows_steps, invocation.started = shows_steps, True
    options = Options(config, python, assignments or ())
    return Request(options, invocation.reporter.handle, invocation.report, as_json)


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
    pass


@app.command("all", epilog="Example: opbuild all --set build.ram=6GB")
def _all(
    context: typer.Context,
    clean: Annotated[bool, typer.Option("--clean", help="Rebuild, reading no cache.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would run.")] = False,
    config: Config = None,
    python: Python = None,
    assignments: Set = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Build TensorFlow and every op, redoing only what is stale."""
    request = _begin(context, config, python, assignments, as_json, verbose)
    build.build_all(request, clean=clean, dry_run=dry_run, shows_commands=dry_run and verbose)


@app.command("op", epilog="Example: opbuild op Resampler --test")
def _op(
    context: typer.Context,
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="A table, or an op in it.")],
    test: Annotated[bool, typer.Option("--test", help="Run their tests too.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Do so again on every save.")] = False,
    config: Config = None,
    python: Python = None,
    assignments: Set = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Build and verify some ops. Never builds the wheel."""
    request = _begin(context, config, python, assignments, as_json, verbose)
    (watching.watch if watch else build.build_ops)(request, names, test=test)


@app.command("status", epilog="Example: opbuild status --check")
def _status(
    context: typer.Context,
    check: Annotated[bool, typer.Option("--check", help="Exit 1 if anything is stale.")] = False,
    config: Config = None,
    python: Python = None,
    assignments: Set = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Say which steps are stale, and why. Changes nothing."""
    build.status(_begin(context, config, python, assignments, as_json, verbose), check=check)


@app.command("doctor", epilog="Example: opbuild doctor build/Resampler.so")
def _doctor(
    context: typer.Context,
    library: Annotated[
        Path | None, typer.Argument(metavar="[LIB.so]", help="Any op library; needs no config.")
    ] = None,
    fix: Annotated[bool, typer.Option("--fix", help="Keep the ops out of the wheel.")] = False,
    config: Config = None,
    python: Python = None,
    assignments: Set = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Check the project and the machine, or diagnose a library."""
    request = _begin(context, config, python, assignments, as_json, verbose, shows_steps=False)
    if library and fix:
        raise typer.BadParameter("--fix mends a project, not a library.", context)
    if library:
        doctor.examine_library(request, library)
    else:
        doctor.examine_project(request, fix=fix)


@app.command("init", epilog="Example: opbuild init MyOp")
def _init(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="In CamelCase.")] = None,
    config: Config = None,
    python: Python = None,
    assignments: Set = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Write a config for the ops that are here, or for a new one."""
    init.init(_begin(context, config, python, assignments, as_json, verbose), name)


@app.command("run", context_settings=_PASS_THROUGH, epilog="Example: opbuild run python train.py")
def _run(
    context: typer.Context,
    command: Annotated[list[str], typer.Argument(metavar="CMD...")],
    config: Config = None,
    python: Python = None,
    assignments: Set = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Run a command in the environment, with the ops importable."""
    request = _begin(context, config, python, assignments, as_json, verbose, shows_steps=False)
    context.obj.successor = passthrough.run_command(request, command)


@app.command("bazel", context_settings=_PASS_THROUGH, epilog="Example: opbuild bazel test //my:op")
def _bazel(
    context: typer.Context,
    arguments: Annotated[list[str], typer.Argument(metavar="ARG...")],
    config: Config = None,
    python: Python = None,
    assignments: Set = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Run Bazel with opbuild's flags, so that it keeps its cache."""
    request = _begin(context, config, python, assignments, as_json, verbose, shows_steps=False)
    context.obj.successor = passthrough.bazel_command(request, arguments)


@app.command("clean", epilog="Example: opbuild clean")
def _clean(
    context: typer.Context,
    cache: Annotated[bool, typer.Option("--cache", help="Empty the shared cache too.")] = False,
    config: Config = None,
    python: Python = None,
    assignments: Set = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Remove what opbuild made, and only that."""
    request = _begin(context, config, python, assignments, as_json, verbose, shows_steps=False)
    cleaning.clean(request, cache=cache)
