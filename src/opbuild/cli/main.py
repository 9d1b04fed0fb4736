"""The entry point. Every error ends here, and leaves as a report and an exit status."""

import os
import signal
import sys
import traceback
from collections.abc import Sequence
from types import FrameType
from typing import NoReturn

import typer

from opbuild.cli.commands import app
from opbuild.cli.invocation import Invocation
from opbuild.engine.process import Command, cannot_start
from opbuild.model.errors import Failure, Interrupted
from opbuild.model.findings import Code, Finding

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def start() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    for number in _STOP_SIGNALS:
        if not (number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN):  # nohup
            signal.signal(number, _interrupt)
    sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    invocation = Invocation(as_json="--json" in arguments)
    report = invocation.report
    try:
        if sys.platform != "linux":
            raise Failure.of(Code.TOOL_MISSING, "opbuild runs on Linux only.", "Use a container.")
        app(list(arguments) or ["--help"], "opbuild", obj=invocation, standalone_mode=False)
        if not invocation.started:  # It was --help, or --version.
            return 0 if arguments else 2
        if invocation.successor:
            _become(invocation.successor)
    except Interrupted as interruption:
        report.signal_number = interruption.signal_number
    except Exception as error:
        report.findings += _findings(error, invocation.verbose)
    invocation.reporter.finish(report)
    return report.exit_code


def _findings(error: Exception, verbose: bool) -> Sequence[Finding]:
    if isinstance(error, Failure):
        return error.findings
    if isinstance(error, OSError):
        return Failure.from_os(error).findings
    if isinstance(error, typer.TyperException):
        context = getattr(error, "ctx", None)
        usage = f"See `{context.command_path if context else 'opbuild'} --help`."
        return [Finding(Code.CONFIG_INVALID, error.format_message(), usage)]
    detail = "".join(traceback.format_exception(error)) if verbose else ""
    fix = "This is a bug in opbuild. Please report it, with what -v prints."
    return [Finding(Code.BUILD_FAILED, f"Internal error: {error!r}", fix, detail)]


def _interrupt(number: int, frame: FrameType | None) -> None:
    for each in _STOP_SIGNALS:  # A second signal must not cut the cleaning up short.
        signal.signal(each, lambda *_: None)
    raise Interrupted(number)


def _become(command: Command) -> NoReturn:
    """Replace this process, so that output, signals and the exit status pass straight through."""
    if command.cwd:
        os.chdir(command.cwd)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command.words[0], command.words, command.environment)
    except OSError as error:
        raise cannot_start(command, error) from error
