"""Finding the ops among existing sources, and the files that make up each library."""

import os
import re
from collections.abc import Iterator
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
_STOCK_OPS = {"Fact"}


@dataclass
class Found:
    """Paths are relative to the folder that was searched."""

    ops: list[str]
    sources: set[str] = field(default_factory=set)
    include_dirs: set[str] = field(default_factory=set)
    target: str | None = None


def among_sources(root: Path, below: str = "") -> list[Found]:
    """One library for each set of files that ops tie together, with the helpers that they use."""
    texts = {name: files.read_text(root / name) for name in _files(root, below)}
    sources = {
        name: text
        for name, text in texts.items()
        if name.endswith(_COMPILED_SUFFIXES) and not _NOT_LIBRARY_CODE.search(text)
    }
    libraries: list[Found] = []
    for name, text in sources.items():
        if not (ops := [op for op in _DEFINES.findall(text) if op not in _STOCK_OPS]):
            continue
        kernels = {n for n, each in sources.items() if set(ops) & set(_IMPLEMENTS.findall(each))}
        found = Found(ops, {name, *kernels})
        for other in [each for each in libraries if each.sources & found.sources]:
            libraries.remove(other)
            found = Found([*other.ops, *found.ops], other.sources | found.sources)
        libraries.append(found)
    helpers = {n for n, text in sources.items() if "REGISTER_" not in text or ".cu" in n}
    for found in libraries:
        _add_helpers(found, texts, helpers - {n for each in libraries for n in each.sources})
    return libraries


def in_tree(root: Path) -> list[Found]:
    """The ops in a TensorFlow tree's user_ops: by their rule where they have one."""
    libraries = among_sources(root, USER_OPS)
    for found in libraries:
        package = os.path.dirname(min(found.sources))  # noqa: PTH120
        path = buildfile.find(root / package)
        for rule in buildfile.read(path, package).rules if path else ():
            named = {label.path for label in rule.labels("srcs")}
            if rule.kind == "tf_custom_op_library" and named & found.sources:
                found.target = str(rule.label)
    return libraries


def _add_helpers(found: Found, texts: dict[str, str], helpers: set[str]) -> None:
    """A source belongs with the header of its own name, and so do `x_gpu.cu.cc` and its like."""
    pending, seen = list(found.sources), set(found.sources)
    while pending:
        includer = pending.pop()
        for include in sourcefile.includes(texts[includer]):
            if not include.is_quoted:
                continue
            spelled = include.name
            beside = os.path.normpath(Path(includer).parent / spelled)
            others = (name for name in texts if f"/{name}".endswith(f"/{spelled}"))
            if not (header := beside if beside in texts else next(others, None)):
                continue
            if header != beside:
                found.include_dirs.add(header.removesuffix(spelled).rstrip("/") or ".")
            stem = Path(header).stem
            kin = {
                n for n in helpers if re.match(rf"{re.escape(stem)}(_gpu|_cuda)?\.", Path(n).name)
            }
            found.sources |= kin
            pending += {header, *kin} - seen
            seen |= {header, *kin}


def _files(root: Path, below: str) -> Iterator[str]:
    for folder, subfolders, names in os.walk(root / below):
        foreign = {"pyvenv.cfg", "conda-meta"} & {*names, *subfolders}
        subfolders[:] = sorted(n for n in subfolders if not (foreign or n.startswith(".")))
        for name in sorted(names):
            if name.endswith((*_COMPILED_SUFFIXES, *sourcefile.HEADER_SUFFIXES)):
                yield str(Path(folder, name).relative_to(root))
