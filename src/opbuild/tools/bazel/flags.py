"""Reading Bazel's command line."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

# The flags that cannot change a result. Every other flag is in a step's key.
_NO_BEARING = re.compile(
    r"--(jobs|local_\w*resources|host_jvm_args|max_idle_secs"  # Jobs and RAM.
    r"|(disk|remote|repository)_cache|remote_executor|output_base|output_user_root"  # Caches.
    r"|\w+_header|bes_backend)"  # Credentials, and where events go.
)
_FOLDERS_WRITTEN = ("disk_cache", "repository_cache", "output_base", "output_user_root")


def influential(words: Iterable[str]) -> list[str]:
    """Return a command line without the flags that cannot change a result."""
    kept = []
    remaining = iter(words)
    for word in remaining:
        name, equals, _ = word.partition("=")
        if not _NO_BEARING.fullmatch(name):
            kept.append(word)
        elif not equals:
            next(remaining, None)  # Its value.
    return kept


def values(words: Iterable[str], *names: str) -> Iterator[str]:
    """Yield the values of these flags, written as `--name=value` or `--name value`."""
    wanted = {f"--{name}" for name in names}
    remaining = iter(words)
    for word in remaining:
        name, equals, value = word.partition("=")
        if name in wanted and equals:
            yield value
        elif name in wanted:
            yield next(remaining, "")


def is_on(words: Sequence[str], name: str) -> bool | None:
    """Return the last setting of a boolean flag; None if it is not given."""
    for word in reversed(words):
        if word in (f"--{name}", f"--{name}=1", f"--{name}=true", f"--{name}=yes"):
            return True
        if word == f"--no{name}" or word.startswith(f"--{name}="):
            return False
    return None


def folders_written(words: Sequence[str], workspace: Path) -> list[Path]:
    """Return the caches and output roots that these flags name."""
    return [workspace / value for value in values(words, *_FOLDERS_WRITTEN) if value]
