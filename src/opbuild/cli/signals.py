"""What the signals that stop opbuild do, during a command and after it."""

import signal
from types import FrameType

from opbuild.model.errors import Interrupted

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def raise_on_stop() -> None:
    """Make a stop signal raise `Interrupted`. One held back during start-up does so now."""
    for number in _handled_signals():
        signal.signal(number, _interrupt)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)


def exit_on_stop() -> None:
    """Let a stop signal end the process at once, for when nothing is left to clean up."""
    for number in _handled_signals():
        signal.signal(number, signal.SIG_DFL)


def _handled_signals() -> list[signal.Signals]:
    """Return the stop signals, less SIGHUP under nohup."""
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        return [signal.SIGINT, signal.SIGTERM]
    return list(_STOP_SIGNALS)


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Raise `Interrupted`, once: a second signal must not cut the cleaning up short."""
    for stop_signal in _handled_signals():
        signal.signal(stop_signal, _ignore)
    raise Interrupted(number)


def _ignore(number: int, frame: FrameType | None) -> None:
    """Do nothing. Unlike SIG_IGN, a handler is not inherited by child processes."""
