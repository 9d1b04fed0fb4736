"""The options that all commands share, and the state of one command-line invocation."""

import inspect
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

from opbuild.cli import completion
from opbuild.cli.ci import GitHubReporter, GitLabReporter
from opbuild.cli.reporter import Reporter, StepFilter
from opbuild.cli.streams import Transcript
from opbuild.config.load import Options
from opbuild.engine.api import Command
from opbuild.engine.head_start import HeadStart
from opbuild.model.report import Event, Report, StepEnded
from opbuild.project.variants import Variants
from opbuild.workflows.request import Request

Handler = Callable[..., Command | None]
"""A command's function. If it returns a `Command`, opbuild replaces itself with it (exec)."""

_Config = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="Config file or its folder. Default: the nearest one."),
]
_Python = Annotated[str | None, typer.Option(metavar="PATH", help="Override tensorflow.python.")]
_Set = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Override any config key. Can be repeated.",
        autocompletion=completion.config_keys,
    ),
]
_Variant = Annotated[
    list[str] | None,
    typer.Option(
        "--variant",
        metavar="NAME",
        help="Apply the settings in [variants.NAME]. Can be repeated.",
        autocompletion=completion.variant_names,
    ),
]
_AllVariants = Annotated[bool, typer.Option("--all-variants", help="Run for every variant.")]
_Offline = Annotated[bool, typer.Option("--offline", help="Use no network. Run `fetch` first.")]
_Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]
_Verbose = Annotated[bool, typer.Option("-v", "--verbose", help="Show commands and their output.")]


@dataclass
class Invocation:
    """One run of the program: its output settings, and the values that `main` uses at the end."""

    as_json: bool
    verbose: bool = False
    head_start: HeadStart | None = None
    is_strict: bool = False
    step_filter: StepFilter = StepFilter.NONE
    started: bool = False
    """False until the arguments have been parsed and a command has been called."""
    report: Report = field(default_factory=Report)
    exec_command: Command | None = None
    """A command that will replace this process."""
    transcript: Transcript = field(default_factory=Transcript)
    """The output so far, for the quick no-op. It is discarded as soon as the run does any work."""
    opened: Variants | None = None
    """The opened project, or None until a session starts."""

    def handle(self, event: Event) -> None:
        """Pass an event from a workflow to the reporter."""
        if not isinstance(event, StepEnded):
            self.transcript.abandon()
        self.reporter.handle(event)

    def note_session(self, opened: Variants) -> None:
        self.opened = opened

    @cached_property
    def reporter(self) -> Reporter:
        """The reporter. With --json it writes text to stderr, leaving stdout for the JSON."""
        stream = sys.stderr if self.as_json else sys.stdout
        reporter_class = self._reporter_class(stream)
        return reporter_class(stream, self.step_filter, as_json=self.as_json, verbose=self.verbose)

    def _reporter_class(self, stream: TextIO) -> type[Reporter]:
        """Choose the reporter for a CI service, an interactive terminal or plain output."""
        if os.environ.get("GITHUB_ACTIONS") == "true":
            return GitHubReporter
        if os.environ.get("GITLAB_CI") == "true":
            return GitLabReporter
        can_redraw = stream.isatty() and os.environ.get("TERM") != "dumb"
        if can_redraw and self.step_filter.lists_steps and not self.verbose:
            from opbuild.cli.live import LiveReporter  # rich is slow to import.

            return LiveReporter
        return Reporter


def with_common_options(handler: Handler, step_filter: StepFilter) -> Callable[..., None]:
    """Wrap a handler as a Typer command that takes the handler's options and the shared options."""

    def command(
        *,
        context: typer.Context,
        config: _Config = None,
        python: _Python = None,
        assignments: _Set = None,
        variants: _Variant = None,
        all_variants: _AllVariants = False,
        offline: _Offline = False,
        as_json: _Json = False,
        verbose: _Verbose = False,
        **own_options: Any,
    ) -> None:
        invocation: Invocation = context.obj
        invocation.started = True
        invocation.as_json = as_json
        invocation.verbose = verbose
        invocation.is_strict = own_options.get("strict", False)
        invocation.step_filter = StepFilter.STATES if own_options.get("dry_run") else step_filter
        options = Options(
            config, python, assignments or (), variants=variants or (), all_variants=all_variants
        )
        request = Request(
            options,
            invocation.handle,
            invocation.report,
            wants_cache_key=as_json,
            head_start=invocation.head_start,
            verbose=verbose,
            is_offline=offline,
            is_strict=invocation.is_strict,
            on_open=invocation.note_session,
        )
        invocation.exec_command = handler(request, **own_options)

    # Typer reads the options from the signature. It must see neither `request` nor `**own_options`.
    _request, *own_parameters = inspect.signature(handler).parameters.values()
    *common_parameters, _own_options = inspect.signature(command).parameters.values()
    parameters = [*own_parameters, *common_parameters]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__doc__ = handler.__doc__
    return command
