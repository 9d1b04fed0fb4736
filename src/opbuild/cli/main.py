"""The entry point. It turns every error and stop signal into a report and an exit status."""

import errno
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from types import FrameType
from typing import NoReturn

import typer

from opbuild.cli import no_ops, quick, streams
from opbuild.cli.commands import app
from opbuild.cli.invocation import Invocation
from opbuild.cli.reporter import StepFilter
from opbuild.engine.api import Command
from opbuild.engine.head_start import HeadStart
from opbuild.engine.process import cannot_start
from opbuild.model import Code, Failure, Finding
from opbuild.model.errors import Interrupted

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def start(head_start: HeadStart | None = None) -> NoReturn:
    """Run the command in `sys.argv`, and exit with its status."""
    started_ns = time.time_ns()
    arguments = sys.argv[1:]
    invocation = Invocation(as_json="--json" in arguments, head_start=head_start)
    stdout = streams.install(invocation.transcript)
    status = _run(arguments, invocation)
    sys.stdout.flush()
    lost_output = _lost_output(stdout, invocation)
    if lost_output:
        invocation.reporter.show_finding(lost_output, invocation.report)
        if lost_output.is_error and status == 0:
            status = lost_output.code.exit_status
    is_repeatable = invocation.step_filter is StepFilter.WORK and arguments[0] in quick.COMMANDS
    opened, pieces = invocation.opened, invocation.transcript.pieces
    if status == 0 and is_repeatable and opened and pieces:
        no_ops.save(arguments, opened.config_file, opened.state, started_ns, pieces)
    sys.exit(status)


def _run(arguments: Sequence[str], invocation: Invocation) -> int:
    """Run a command, show its report, and return its exit status."""
    report = invocation.report
    try:
        _handle_stop_signals(_interrupt)
        # A signal that arrived during start-up is delivered here.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        try:
            _dispatch(arguments, invocation)
        except Exception as error:
            report.findings += _findings(error, invocation.verbose)
        _handle_stop_signals(signal.SIG_DFL)  # No cleanup is left, so a signal may exit at once.
    except Interrupted as interruption:
        report.signal_number = interruption.signal_number
    if invocation.started or report.exit_code:
        invocation.reporter.finish(report)
        return report.exit_code
    # Typer has printed the help or the version. With no arguments at all, that is bad usage.
    return 0 if arguments else 2


def _dispatch(arguments: Sequence[str], invocation: Invocation) -> None:
    """Parse the arguments, and call the selected command."""
    if sys.platform != "linux":
        raise Failure.of(Code.TOOL_MISSING, "opbuild runs on Linux only.", "Use a Linux container.")
    app(list(arguments) or ["--help"], "opbuild", obj=invocation, standalone_mode=False)
    if invocation.exec_command:
        _replace_process(invocation.exec_command)


def _findings(error: Exception, verbose: bool) -> Sequence[Finding]:
    """Convert an exception that ended a command into findings for the user."""
    if isinstance(error, Failure | OSError):
        return Failure.from_error(error).findings
    if isinstance(error, UnicodeEncodeError) and sys.getfilesystemencoding() != "utf-8":
        characters = error.object[error.start : error.end]
        message = (
            f"A path or an argument contains {characters!r}, which the "
            f"locale's encoding, {sys.getfilesystemencoding()}, cannot represent."
        )
        return [Finding(Code.CONFIG_INVALID, message, "Use a UTF-8 locale, or set PYTHONUTF8=1.")]
    if isinstance(error, typer.TyperException):
        context = getattr(error, "ctx", None)
        command = context.command_path if context else "opbuild"
        message = error.format_message().replace("Value error, ", "", 1)  # Pydantic's prefix.
        return [Finding(Code.CONFIG_INVALID, message, f"See `{command} --help`.")]
    detail = ""
    if verbose:
        detail = "".join(traceback.format_exception(error))
    fix = "This is a bug in opbuild. Please report it, with the output from running with -v."
    return [Finding(Code.BUILD_FAILED, f"Internal error: {error!r}", fix, detail)]


def _lost_output(stdout: streams.OutputFile, invocation: Invocation) -> Finding | None:
    """Return a finding if writing to stdout failed. A closed stdout matters only with --json.

    Losing a build's progress lines is a warning, except with --strict. Losing any other output is
    an error.
    """
    if stdout.error is None:
        return None
    message = f"Cannot write to standard output: {stdout.error.strerror}."
    finding = Finding(Code.BUILD_FAILED, message)
    if invocation.as_json:
        return finding
    if stdout.error.errno in (errno.EBADF, errno.EPIPE):  # Closed, as by `>&-` or `| head`.
        return None
    if invocation.step_filter is StepFilter.WORK:
        return finding if invocation.is_strict else finding.as_warning()
    return finding


def _replace_process(command: Command) -> NoReturn:
    """Replace this process with a command, so that it gets our streams, signals and exit status."""
    if command.cwd:
        os.chdir(command.cwd)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command.words[0], command.words, command.environment)
    except OSError as error:
        raise cannot_start(command, error) from error


def _handle_stop_signals(handler: Callable[..., None] | signal.Handlers) -> None:
    """Install a handler for each stop signal. Under nohup, SIGHUP stays ignored."""
    for number in _STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handler)


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Raise `Interrupted`, and ignore later signals so that they cannot interrupt the cleanup."""
    # Unlike SIG_IGN, a handler that does nothing is not inherited by child processes.
    _handle_stop_signals(lambda _number, _frame: None)
    raise Interrupted(number)
