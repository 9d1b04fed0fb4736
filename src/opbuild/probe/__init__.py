"""Scripts that run in the target Python (3.6 and up, without opbuild) and write facts as JSON."""

from typing import Any, Callable, Dict

Facts = Dict[str, Any]
Save = Callable[[Any], None]
"""The first argument of each function that `__main__.py` calls. It overwrites the result file."""
