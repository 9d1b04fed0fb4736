"""Finding the ops among existing sources, and the files that make up each library."""

import os
import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from opbuild.engine import files
from opbuild.tf.graph import USER_OPS
from opbuild.tools.bazel import buildfile
from opbuild.tools.cxx import sourcefile

_COMPILED_SUFFIXES = (*sourcefile.SOURCE_SUFFIXES, *sourcefile.CUDA_SUFFIXES)
_DEFINES = re.compile(r'^\s*REGISTER_OP\s*\(\s*"([^"]+)"', re.MULTILINE)
_IMPLEMENTS = re.compile(r'\bName\s*\(\s*"([^"]+)"')
_NOT_LIBRARY_CODE = re.compile(r"\bint\s+main\s*\(|^\s*TEST(_[FP])?\s*\(", re.MULTILINE)
# The example op that comes with TensorFlow's user_ops.
_STOCK_OPS = {"Fact"}
# A folder with one of these in it is a Python environment.
_ENVIRONMENT_MARKERS = {"pyvenv.cfg", "conda-meta"}


@dataclass
class DiscoveredLibrary:
    """A library that the sources make up. Paths are relative to the folder that was searched."""

    ops: list[str]
    sources: set[str] = field(default_factory=set)
    include_dirs: set[str] = field(default_factory=set)
    target: str | None = None


def among_sources(root: Path, below: str = "") -> list[DiscoveredLibrary]:
    """Return a library for each set of files that ops tie together, with their helpers."""
    texts = {name: files.read_text(root / name) for name in _cxx_files(root, below)}
    sources = {}
    for name, text in texts.items():
        if name.endswith(_COMPILED_SUFFIXES) and not _NOT_LIBRARY_CODE.search(text):
            sources[name] = text

    libraries = _group_by_op(sources)
    helpers = {name for name, text in sources.items() if "REGISTER_" not in text or ".cu" in name}
    for library in libraries:
        helpers -= library.sources
    for library in libraries:
        _add_helpers(library, texts, helpers)
        helpers -= library.sources
    return libraries


def in_tree(root: Path) -> list[DiscoveredLibrary]:
    """Return the libraries in a TensorFlow tree's user_ops, with their target if they have one."""
    libraries = among_sources(root, USER_OPS)
    for library in libraries:
        library.target = _target_of(root, library.sources)
    return libraries


def _group_by_op(sources: dict[str, str]) -> list[DiscoveredLibrary]:
    """Group each op's definition with its kernels. Groups that share a file become one."""
    implemented = {name: set(_IMPLEMENTS.findall(text)) for name, text in sources.items()}
    libraries: list[DiscoveredLibrary] = []
    for name, text in sources.items():
        ops = [op for op in _DEFINES.findall(text) if op not in _STOCK_OPS]
        if not ops:
            continue
        kernel_files = {other for other in sources if implemented[other].intersection(ops)}
        library = DiscoveredLibrary(ops, {name, *kernel_files})
        overlapping = [other for other in libraries if other.sources & library.sources]
        for other in overlapping:
            libraries.remove(other)
            library = DiscoveredLibrary(other.ops + library.ops, other.sources | library.sources)
        libraries.append(library)
    return libraries


def _target_of(root: Path, sources: set[str]) -> str | None:
    """Return the label of the last tf_custom_op_library beside the sources that lists one."""
    package = posixpath.dirname(min(sources))
    path = buildfile.find(root / package)
    if not path:
        return None
    for rule in reversed(buildfile.read(path, package).rules):
        listed = {label.path for label in rule.labels("srcs")}
        if rule.kind == "tf_custom_op_library" and listed & sources:
            return str(rule.label)
    return None


def _add_helpers(library: DiscoveredLibrary, texts: dict[str, str], helpers: set[str]) -> None:
    """Add the helpers that implement the headers a library includes, and those headers' folders."""
    pending = list(library.sources)
    seen = set(library.sources)
    while pending:
        includer = pending.pop()
        for include in sourcefile.includes(texts[includer]):
            if not include.is_quoted:
                continue
            header = os.path.normpath(Path(includer).parent / include.name)
            if header not in texts:
                elsewhere = _first_ending_in(include.name, texts)
                if not elsewhere:
                    continue
                header = elsewhere
                library.include_dirs.add(header.removesuffix(include.name).rstrip("/") or ".")
            implementations = _implementations(header, helpers)
            library.sources |= implementations
            unseen = {header, *implementations} - seen
            pending += unseen
            seen |= unseen


def _first_ending_in(ending: str, names: Collection[str]) -> str | None:
    for name in names:
        if f"/{name}".endswith(f"/{ending}"):
            return name
    return None


def _implementations(header: str, sources: set[str]) -> set[str]:
    """Return the sources named after a header: for x.h, such as x.cc and x_gpu.cu.cc."""
    stem = Path(header).stem
    prefixes = (f"{stem}.", f"{stem}_gpu.", f"{stem}_cuda.")
    return {name for name in sources if Path(name).name.startswith(prefixes)}


def _cxx_files(root: Path, below: str) -> Iterator[str]:
    """Yield the sources and headers below a folder, skipping hidden folders and environments."""
    for folder, subfolders, names in os.walk(root / below):
        if _ENVIRONMENT_MARKERS.intersection(names + subfolders):
            subfolders.clear()
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for name in sorted(names):
            if name.endswith((*_COMPILED_SUFFIXES, *sourcefile.HEADER_SUFFIXES)):
                yield str(Path(folder, name).relative_to(root))
