"""Reading Bazel's command line."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

# These flags cannot change a build's result. Every other flag goes into a step's key.
_NOT_IN_KEY = re.compile(
    r"--(jobs|local_\w*resources|host_jvm_args|max_idle_secs"  # Jobs and RAM.
    r"|(disk|remote|repository)_cache|remote_executor|output_base|output_user_root"  # Caches.
    r"|\w+_header|bes_backend"  # Credentials, and where events go.
    r"|spawn_strategy)"  # Where actions run.
)
# These flags control external repositories. Every command that loads packages accepts them.
_FOR_REPOSITORIES = re.compile(
    r"--(no)?(experimental_)?(repo_env|fetch|distdir|registry|vendor_dir|lockfile_mode|package_path"
    r"|(override|inject)_(repository|module)|enable_(bzlmod|workspace)|repository_\w+"
    r"|downloader_config|scale_timeouts|repo_remote_exec|credential_helper|deleted_packages)"
)
_FOLDERS_WRITTEN = ("disk_cache", "repository_cache", "output_base", "output_user_root")


def affecting_result(words: Iterable[str]) -> list[str]:
    """Return a command line without the flags that cannot change what is built."""
    kept = []
    remaining = iter(words)
    for word in remaining:
        name, equals, _ = word.partition("=")
        if not _NOT_IN_KEY.fullmatch(name):
            kept.append(word)
        elif not equals:
            next(remaining, None)  # Skip the flag's value too.
    return kept


def for_repositories(words: Iterable[str]) -> list[str]:
    """Return the build flags that `query` and `fetch` also need and accept."""
    kept = []
    is_wanted = False
    for word in words:
        if word.startswith("-"):  # Any other word is the value of the previous flag.
            is_wanted = bool(_FOR_REPOSITORIES.fullmatch(word.partition("=")[0]))
        if is_wanted:
            kept.append(word)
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


def repository_variable(words: Iterable[str], name: str) -> str | None:
    """Return the last value that --repo_env gives to a variable."""
    assignments = [text.partition("=") for text in values(words, "repo_env")]
    given = [value for variable, _, value in assignments if variable == name and value]
    return given[-1] if given else None


def is_on(words: Sequence[str], name: str) -> bool | None:
    """Return the last value of a boolean flag, or None if the flag is absent."""
    for word in reversed(words):
        if word in (f"--{name}", f"--{name}=1", f"--{name}=true", f"--{name}=yes"):
            return True
        if word == f"--no{name}" or word.startswith(f"--{name}="):
            return False
    return None


def folders_written(words: Sequence[str], workspace: Path) -> list[Path]:
    """Return the cache folders and output folders that these flags tell Bazel to write to."""
    return [workspace / value for value in values(words, *_FOLDERS_WRITTEN) if value]


def per_file_copt(prefixes: Sequence[str], copts: Sequence[str]) -> str:
    """Return a flag that adds `copts` for sources whose label or path starts with a prefix."""

    def escaped(match: re.Match[str]) -> str:  # Bazel splits the flag at commas and at "@".
        return "".join(f"\\x{byte:02x}" for byte in match[0].encode())

    patterns = ["^" + re.sub(r"[^\w/:-]", escaped, prefix, flags=re.ASCII) for prefix in prefixes]
    return f"--per_file_copt={','.join(patterns)}@{','.join(copts)}"
