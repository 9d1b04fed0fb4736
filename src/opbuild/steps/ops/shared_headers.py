"""Lets a library's files that begin with the same headers share one parse of those headers.

With clang, a precompiled header may change an object's bytes. So the choice depends only on the
sources and the config, and is part of the compile's key. With g++ the bytes are the same either
way, so a header is shared only if that saves time in this run.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from opbuild.engine.api import Job, Step, reuse_parts
from opbuild.steps.ops.compile_recipe import CompileRecipe
from opbuild.steps.ops.pch.header import PchCache
from opbuild.steps.ops.pch.precompiled import Offer

# Precompiling takes clang as long as 1.2 ordinary compiles, and g++ as long as 2.5.
_FEWEST_FILES_FOR_CLANG = 4
_BREAK_EVEN_FILES_PER_JOB_FOR_GCC = 3
# TensorFlow's other headers may be too small to repay the check that each file needs.
_LARGE_HEADERS = "tensorflow/core/framework/"


class SharedHeaders:
    """The precompiled headers that the sources of one library or helper share."""

    def __init__(self, recipe: CompileRecipe, sources: Sequence[Path]) -> None:
        self._recipe = recipe
        self._setup = recipe.pch_setup
        # Debug information would name the header, whose path depends on the project's folder.
        self._is_allowed = recipe.tools.config.build.pch and not self._setup.has_debug_information
        self.offers: dict[Path, Offer] = {}
        if not self._setup.is_exact:
            self._offer(sources, _FEWEST_FILES_FOR_CLANG)

    def keyed_directives(self, source: Path) -> str | None:
        """Return the text of a source's shared header, if that can affect the object's bytes."""
        if self._setup.is_exact or source not in self.offers:
            return None
        return self.offers[source].header.request.directives

    @contextmanager
    def preparing(self, pending: Sequence[Path], job: Job) -> Iterator[list[Step[Any]]]:
        """Yield the sub-steps to start first, given the sources that must be compiled."""
        if self._setup.is_exact:
            self._offer(pending, _BREAK_EVEN_FILES_PER_JOB_FOR_GCC * job.jobs + 1)
        offers = [self.offers[source] for source in pending if source in self.offers]
        unbuilt = reuse_parts(job, list(dict.fromkeys(offer.header for offer in offers)))
        if not unbuilt:
            yield []
            return
        with PchCache(self._recipe.tools.layout.pch_dir).paused():
            yield [*unbuilt, *(offer.check for offer in offers)]

    def _offer(self, sources: Sequence[Path], fewest: int) -> None:
        if not self._is_allowed or len(sources) < fewest:
            return
        compilations = {source: self._recipe.compilation(source) for source in sources}
        prefixes = {
            source: [text for text in compilation.prefixes() if _LARGE_HEADERS in text]
            for source, compilation in compilations.items()
            if not compilation.obstacle(self._recipe.tools.world)
        }
        for source, directives in longest_shared(prefixes, fewest).items():
            request = compilations[source].request(directives, is_shared=True)
            self.offers[source] = Offer.of(compilations[source], request)


def longest_shared(prefixes: Mapping[Path, Sequence[str]], fewest: int) -> dict[Path, str]:
    """Give each source the longest of its prefixes that at least `fewest` sources will use."""
    users: dict[str, list[Path]] = defaultdict(list)
    for source, texts in prefixes.items():
        for text in texts:
            users[text].append(source)
    chosen: dict[Path, str] = {}
    for text in sorted(users, key=len, reverse=True):
        left = [source for source in users[text] if source not in chosen]
        if len(left) >= fewest:
            chosen.update(dict.fromkeys(left, text))
    return chosen
