"""The `opbuild` program, and `python -m opbuild`."""

import gc


def main() -> None:
    # Imports make no garbage, and looking for some would be a tenth of a run with nothing to do.
    gc.disable()
    from opbuild.cli.main import start

    gc.freeze()
    gc.enable()
    gc.set_threshold(100_000)
    start()


if __name__ == "__main__":
    main()
