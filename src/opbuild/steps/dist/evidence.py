"""The evidence that a library is also right for other patch releases of its TensorFlow.

If another release has the same headers, compiling against it would give the same library. That
holds only if opbuild saw every compile, and if nothing else told the code the patch number.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from opbuild.engine import files
from opbuild.engine.api import Context, Outcome
from opbuild.project.library import LoadableLibrary, SourcesLibrary
from opbuild.project.script_inputs import used_by_command
from opbuild.project.sources import KEYS_WITH_PLACEHOLDERS
from opbuild.steps.dist.preflight import VariantBuild
from opbuild.steps.ops.compile import Compiled
from opbuild.steps.ops.generate import GenerateStep
from opbuild.steps.ops.sources import SourcesStep
from opbuild.tf import patch_releases
from opbuild.tf.installed import CondaPrefix
from opbuild.tools.cxx import flags

_NAMES_TENSORFLOW = re.compile(r"\btensorflow|\{tf_include\}")
_PACKAGE_FOLDERS = ("tensorflow", "tf_nightly")
"""How the names of TensorFlow's folder and of its metadata's folder begin."""
_CONDA_HEADERS_OF_TENSORFLOW = ("absl", "google/protobuf")


@dataclass(frozen=True)
class Evidence:
    headers: dict[str, str | None] = field(default_factory=dict)
    """Each header's digest, by its path from TensorFlow's folder. None if it must be absent."""
    obstacle: str | None = None
    """Why the library runs only on its own release, as a phrase that can follow "because"."""


def evidence_for(library: LoadableLibrary, build: VariantBuild, context: Context) -> Evidence:
    """Return the evidence for a library, its XLA bridge and the op libraries that it links."""
    headers: dict[str, str | None] = {}
    for each in (library, *build.linked[library.name]):
        own = context.world.remember(("evidence", each), _Gatherer(each, build, context).gather)
        if own.obstacle and each is not library:
            return Evidence(obstacle=f"it links {each.name}, and {own.obstacle}")
        if own.obstacle:
            return own
        headers.update(own.headers)
    return Evidence(dict(sorted(headers.items())))


def notices(builds: Sequence[VariantBuild], context: Context) -> Iterator[str]:
    """Yield a sentence for each library that will not run on another patch release."""
    for build in builds:
        version = context.result(build.tensorflow).facts.version
        for library in build.libraries:
            if obstacle := evidence_for(library, build, context).obstacle:
                limit = f"{library.name} will run on {version} and no other patch release"
                yield f"{limit}: {obstacle}."


class _Gatherer:
    """Reads the evidence for one library from the outcomes of the steps that built it."""

    def __init__(self, library: LoadableLibrary, build: VariantBuild, context: Context) -> None:
        self._library = library
        self._build = build
        self._context = context
        self._world = context.world
        self._tensorflow = context.result(build.tensorflow).facts

    def gather(self) -> Evidence:
        library, step = self._library, self._build.steps[self._library.name]
        if not (isinstance(library, SourcesLibrary) and isinstance(step, SourcesStep)):
            return Evidence(obstacle=f"Bazel built {library.name}, so its headers are not known")
        steps = [step, *step.helpers, self._build.xla_bridge if library.xla_bridge else None]
        outcomes = list(filter(None, map(self._context.outcome, steps)))
        if any(outcome.discovered.incomplete for outcome in outcomes):
            return Evidence(obstacle=f"not all the files that {library.name} is made of are known")

        headers, others = self._inputs(outcomes)
        binaries = list(filter(patch_releases.is_compiled_code, others))
        sources = [path for path in others if path not in binaries]
        searches = [
            self._in_settings(library),
            self._in_sources(library, sources),
            self._in_generators(library, sources),
            self._in_headers(headers),
            self._in_binaries(binaries),
        ]
        if obstacle := next((found for search in searches for found in search), None):
            return Evidence(obstacle=obstacle)
        folder = self._tensorflow.folder
        return Evidence({name: patch_releases.header_digest(folder, name) for name in headers})

    def _inputs(self, outcomes: Sequence[Outcome[Compiled]]) -> tuple[list[str], list[Path]]:
        """Return TensorFlow's headers, by their paths from its folder, and the other inputs."""
        world, folder = self._world, self._world.resolve(self._tensorflow.folder)
        owned = [world.resolve(self._tensorflow.include_dir)]
        if conda := CondaPrefix.of(self._tensorflow, world):
            owned += [world.resolve(conda.include_dir / n) for n in _CONDA_HEADERS_OF_TENSORFLOW]
        real_folder = cache(world.resolve)

        headers: set[str] = set()
        others = set()
        for outcome in outcomes:
            headers.update(map(os.path.normpath, outcome.result.headers))
            for path in filter(world.is_file, map(world.path, outcome.discovered.files)):
                real = real_folder(path.parent) / path.name  # A shim is a link into TensorFlow.
                if any(map(real.is_relative_to, owned)):
                    headers.add(os.path.relpath(real, folder))
                else:
                    others.add(path)
        return sorted(headers), sorted(others)

    def _in_settings(self, library: SourcesLibrary) -> Iterator[str]:
        table = library.code.scope.config.build
        settings = [*table.copts, *self._command_texts([table.compiler or ""])]
        for key in KEYS_WITH_PLACEHOLDERS:
            settings += library.code.inherited(key)
        words = flags.flatten(settings, self._world)
        for use in filter(None, map(patch_releases.patch_use_in, words)):
            yield f"the flags of {library.name} use {use}"

    def _in_sources(self, library: SourcesLibrary, sources: Sequence[Path]) -> Iterator[str]:
        tree = library.code.scope.tree
        for path in sources:
            if macro := patch_releases.patch_macro_in(self._world.text(path), may_paste=True):
                yield f"{path.name} uses {macro}"
            if tree and self._world.resolve(path).is_relative_to(tree):
                yield f"{path.name} is from TensorFlow's source tree, and cannot be compared"

    def _in_generators(self, library: SourcesLibrary, sources: Sequence[Path]) -> Iterator[str]:
        """A generator may read another's output, so all count if the library uses any."""
        scope = library.code.scope
        generated = list(filter(scope.is_generated, sources))
        for path in generated:
            if self._tensorflow.version in self._world.text(path):
                yield f"the generated file {path.name} contains TensorFlow's version"
        for step in self._build.generators if generated else ():
            generator = step.generator
            if use := patch_releases.patch_use_in(" ".join(generator.table.command)):
                yield f"the generator {generator.name} uses {use}"
            if self._may_read_tensorflow(step):
                yield f"the generator {generator.name} may read TensorFlow's files"

    def _may_read_tensorflow(self, step: GenerateStep) -> bool:
        """Check the files that a generator read. If some are unknown, also search its scripts."""
        outcome = self._context.outcome(step)
        prefixes = tuple(f"{self._tensorflow.folder.parent}/{name}" for name in _PACKAGE_FOLDERS)
        read = outcome.discovered.files if outcome else ()
        if any(str(self._world.path(name)).startswith(prefixes) for name in read):
            return True
        if outcome and not outcome.discovered.incomplete:
            return False
        return any(map(_NAMES_TENSORFLOW.search, self._command_texts(step.generator.table.command)))

    def _command_texts(self, command: Sequence[str]) -> list[str]:
        """Return a command's words, and the text of the project's files that it uses."""
        used = filter(self._world.is_file, sorted(used_by_command(command, self._world)))
        return [*command, *map(self._world.text, used)]

    def _in_headers(self, headers: Sequence[str]) -> Iterator[str]:
        for name in headers:
            if name not in patch_releases.VERSION_HEADERS:
                text = files.read_text(self._tensorflow.folder / name)
                if macro := patch_releases.patch_macro_in(text, may_paste=False):
                    yield f"TensorFlow's header {Path(name).name} uses {macro}"

    def _in_binaries(self, linked: Sequence[Path]) -> Iterator[str]:
        """Find code that was compiled from TensorFlow's headers, but not by opbuild."""
        world, build = self._world, self._build
        loaded = self._context.result(build.libraries[self._library]).load.mapped
        observed = {world.resolve(each.path) for each in build.linked[self._library.name]}
        folder = world.resolve(self._tensorflow.folder)
        for path in sorted({*map(world.resolve, linked), *loaded} - observed):
            is_tensorflows = path.is_relative_to(folder) or path.name.startswith("libtensorflow_")
            if not is_tensorflows and patch_releases.uses_tensorflow(path):
                yield f"the prebuilt {path.name} uses TensorFlow, and its headers are not known"
