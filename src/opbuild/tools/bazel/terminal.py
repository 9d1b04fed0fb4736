"""Bazel's output with --curses=yes.

Without that flag Bazel reports progress ever more rarely: an hour into a build, every nine minutes.
With it, Bazel draws its progress below its messages, and erases it again line by line.
"""

FLAGS = (
    "--curses=yes",
    "--show_progress_rate_limit=2",
    "--ui_actions_shown=1",
    "--terminal_columns=1000",  # Else Bazel shortens its progress, or wraps it, at 80.
)

_ERASE_LINE_ABOVE = "\x1b[1A\x1b[K"


def printable(output: str) -> str:
    """Return the output with its progress, but without the codes that would erase that."""
    return output.replace(_ERASE_LINE_ABOVE, "").replace("\r", "")


def left_on_screen(output: str) -> str:
    """Return the output as a terminal would show it in the end."""
    lines: list[str] = []
    for line in output.split("\n"):
        del lines[max(0, len(lines) - line.count(_ERASE_LINE_ABOVE)) :]
        lines.append(printable(line))
    return "\n".join(lines)
