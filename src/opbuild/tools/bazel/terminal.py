"""Cleaning up the output that Bazel prints with --curses=yes.

Without that flag, progress reports slow down over time, to one every nine minutes after an hour.
With the flag, Bazel prints its progress below its messages, and later erases it line by line.
"""

FLAGS = (
    "--curses=yes",
    "--show_progress_rate_limit=2",
    "--ui_actions_shown=1",
    "--terminal_columns=1000",  # Otherwise Bazel cuts or wraps progress lines at 80 columns.
)

_ERASE_LINE_ABOVE = "\x1b[1A\x1b[K"


def printable(output: str) -> str:
    """Remove the terminal codes that erase lines, so that the progress lines stay visible."""
    return output.replace(_ERASE_LINE_ABOVE, "").replace("\r", "")


def left_on_screen(output: str) -> str:
    """Return the text that a terminal would finally show, without the erased progress lines."""
    lines: list[str] = []
    for line in output.split("\n"):
        del lines[max(0, len(lines) - line.count(_ERASE_LINE_ABOVE)) :]
        lines.append(printable(line))
    return "\n".join(lines)
