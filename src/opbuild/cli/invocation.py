"""The options that every command takes, and what a command leaves for `main`."""

import inspect
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import typer

from opbuild.cli import completion
from opbuild.cli.ci import GitHubReporter, GitLabReporter
from opbuild.cli.reporter import Reporter
from opbuild.config.load import Options
from opbuild.engine.process import Command
from opbuild.model.report import Report
from opbuild.workflows.session import Request

Handler = Callable[..., Command | None]
"""Takes a request and its own options. It may return a command to take this process's place."""

_Config = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="The config file or its folder. Default: search upward."),
]
_Python = Annotated[str | None, typer.Option(metavar="PATH", help="Overrides tensorflow.python.")]
_Set = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Overrides any config key.",
        autocompletion=completion.config_keys,
    ),
]
_Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]
_Verbose = Annotated[bool, typer.Option("-v", "--verbose", help="Show commands and their output.")]


@dataclass
class Invocation:
    as_json: bool
    verbose: bool = False
    shows_steps: bool = True
    started: bool = False
    report: Report = field(default_factory=Report)
    successor: Command | None = None

    @cached_property
    def reporter(self) -> Reporter:
        stream, kind = sys.stderr if self.as_json else sys.stdout, Reporter
        can_redraw = stream.isatty() and os.environ.get("TERM") != "dumb"
        if os.environ.get("GITHUB_ACTIONS") == "true":
            kind = GitHubReporter
        elif os.environ.get("GITLAB_CI") == "true":
            kind = GitLabReporter
        elif can_redraw and self.shows_steps and not self.verbose:
            from opbuild.cli.live import LiveReporter  # rich is slow to import.

            kind = LiveReporter
        return kind(stream, self.as_json, self.verbose, self.shows_steps)


def with_common_options(handler: Handler, *, shows_steps: bool) -> Callable[..., None]:
    """The function for typer: it has the handler's own options, and then the common ones."""

    def command(
        *,
        context: typer.Context,
        config: _Config = None,
        python: _Python = None,
        assignments: _Set = None,
        as_json: _Json = False,
        verbose: _Verbose = False,
        **own: Any,
    ) -> None:
        invocation: Invocation = context.obj
        invocation.as_json, invocation.verbose = as_json, verbose
        invocation.shows_steps, invocation.started = shows_steps, True
        options, sink = Options(config, python, assignments or ()), invocation.reporter.handle
        request = Request(options, sink, invocation.report, as_json, verbose)
        invocation.successor = handler(request, **own)

    _, *own = inspect.signature(handler).parameters.values()
    *common, _ = inspect.signature(command).parameters.values()
    command.__signature__ = inspect.Signature([*own, *common])  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in (*own, *common)}
    command.__doc__ = handler.__doc__
    return command
