"""The `opbuild` program, and `python -m opbuild`."""

import gc
import signal
import sys
from contextlib import nullcontext


def main() -> None:
    """Replay a cached no-op run if possible. Otherwise import the full CLI (slow) and run it."""
    # A signal during an import would print a traceback, so block signals until the CLI is ready.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
    # Imports create no garbage, and collections would take a tenth of a no-op run's time.
    gc.disable()
    from opbuild.cli import quick

    if quick.replay_no_op(sys.argv[1:]):
        return
    head_start = quick.head_start(sys.argv[1:])
    with head_start or nullcontext():
        from opbuild.cli.main import start

        gc.freeze()
        gc.enable()
        gc.set_threshold(100_000)
        start(head_start)


if __name__ == "__main__":
    main()
