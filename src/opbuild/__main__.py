"""The `opbuild` program, and `python -m opbuild`."""

import gc
import signal
import sys


def main() -> None:
    """Repeat an earlier no-op. Else import the command line, which takes a moment, and run it."""
    # A signal during an import would give a traceback, so it waits until it can be reported.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
    # Imports make no garbage, and looking for some would be a tenth of a run with nothing to do.
    gc.disable()
    from opbuild.cli import quick

    if quick.repeat_no_op(sys.argv[1:]):
        return
    from opbuild.cli.main import start

    gc.freeze()
    gc.enable()
    gc.set_threshold(100_000)
    start()


if __name__ == "__main__":
    main()
