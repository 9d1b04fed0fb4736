"""Holds each test to its markers, so that `scripts/test --quick` never downloads anything."""

from contextlib import contextmanager

MARKERS = ("tensorflow", "bazel", "clang", "cuda", "download", "venv")
"""The markers that say what a test fetches or installs. pyproject.toml describes them."""

# The running test's markers. None where no test is running, as in the benchmarks.
_declared = None


@contextmanager
def declared(markers):
    """Allow only the tools that these markers name, for the length of one test."""
    global _declared
    _declared = set(markers)
    try:
        yield
    finally:
        _declared = None


def require(*markers):
    """Fail the running test unless it has one of these markers."""
    if _declared is not None and _declared.isdisjoint(markers):
        wanted = " or ".join(f"pytest.mark.{marker}" for marker in markers)
        raise AssertionError(
            f"This test uses a tool that has to be fetched or installed: give it {wanted}."
        )
