"""Explains why a library does not link with the installed TensorFlow, by comparing their symbols.

The dynamic loader is no help here: it says "undefined symbol" for every cause.
"""

import re
from collections.abc import Collection, Iterable

from opbuild.model import Code, Finding, TensorFlow, excerpt, listing
from opbuild.model.facts import Linkage, Symbol
from opbuild.tf import packages, versions

FIX_FOR_ABI = {abi: f"Compile every source with -D_GLIBCXX_USE_CXX11_ABI={abi}." for abi in (0, 1)}
"""The advice for a library with the wrong C++ ABI, by TensorFlow's ABI."""

_ABSL_TAG = re.compile(r"lts_(?:\d{4}_\d\d_\d\d|20\d{6})")
_CXX11 = re.compile(r"__cxx11|\[abi:cxx11\]")
# Pairs of equivalent types. The C++ standard decides which of the two a function takes.
_STANDARD_TYPES = (
    ("std::basic_string_view", "::string_view"),
    ("::string_view", "std::basic_string_view"),
    ("source_location", "SourceLocation"),
    ("SourceLocation", "source_location"),
)
_CUDA_SYMBOL = re.compile(r"(__)?cuda[A-Z]")
_OPENMP_SYMBOL = re.compile(r"omp_|GOMP_|__kmpc_")
_CUDA_LIBRARY = re.compile(r"lib(cuda|cudart|cublas|cudnn)\w*\.so")
_REBUILD = "Rebuild the library against this TensorFlow, or install the version it was built for."


def explain(linkage: Linkage, tensorflow: TensorFlow) -> Finding | None:
    """Return the most basic cause of a link failure, or None if the symbols show no cause."""
    # The order matters: a library built for another TensorFlow also fails the later checks.
    checks = (
        _other_version,
        _absent_library,
        _debug_mode,
        _other_abi,
        _other_standard,
        _needs_cuda,
        _needs_full_package,
        _not_linked,
        _needs_cc_library,
        _undefined,
    )
    for check in checks:
        if finding := check(linkage, tensorflow):
            return finding
    return None


def second_framework(linkage: Linkage) -> str | None:
    """Return the libtensorflow_framework that the library needs, if it is not the installed one."""
    for name in linkage.library.needed:
        if "tensorflow_framework" in name and name != linkage.framework_name:
            return name
    return None


def _other_version(linkage: Linkage, tensorflow: TensorFlow) -> Finding | None:
    evidence = _evidence_of_other_version(linkage)
    if not evidence:
        return None
    suspects = [symbol for symbol in linkage.unresolved if _ABSL_TAG.search(symbol.mangled)]
    return Finding(
        Code.TENSORFLOW_MISMATCH,
        f"The library was not built for the installed TensorFlow {tensorflow.version}: {evidence}.",
        _REBUILD,
        _list_undefined(suspects),
    )


def _evidence_of_other_version(linkage: Linkage) -> str | None:
    """Describe the evidence that a library was built for a different TensorFlow, or return None."""
    library, framework = linkage.library, linkage.framework
    installed_tags = _absl_tags(framework.exports)
    # A library may contain its own copy of Abseil, so its imports matter more than its exports.
    library_tags = _absl_tags(library.imports) or _absl_tags(library.exports)
    versions_needed = set(library.versions_needed.get(linkage.framework_name, ()))

    other_absl = library_tags and installed_tags and library_tags.isdisjoint(installed_tags)
    if other_absl and (linkage.unresolved or versions_needed):
        used = listing(map(_with_releases, sorted(library_tags)))
        return f"it uses {used}, but this TensorFlow uses absl::{min(installed_tags)}"
    if absent := versions_needed.difference(framework.versions_defined):
        return f"it needs the symbol version `{min(absent)}`, which only newer releases define"
    other_framework = second_framework(linkage)
    if other_framework in linkage.absent_libraries:
        return f"it needs {other_framework}, but this TensorFlow has {linkage.framework_name}"
    return None


def _with_releases(tag: str) -> str:
    if releases := versions.ABSL_RELEASES.get(tag):
        return f"absl::{tag} (used by TensorFlow {releases})"
    return f"absl::{tag}"


def _absent_library(linkage: Linkage, tensorflow: TensorFlow) -> Finding | None:
    absent = linkage.absent_libraries
    if not absent:
        return None
    if any(map(_CUDA_LIBRARY.match, absent)):
        fix = "Install that CUDA version's runtime and put its folder in LD_LIBRARY_PATH."
    else:
        fix = "Put each file's folder in linkopts (-Wl,-rpath,$ORIGIN/PATH) or in LD_LIBRARY_PATH."
    message = f"The library needs {listing(absent)}, which the dynamic loader cannot find."
    return Finding(Code.DEPENDENCY_MISSING, message, fix)


def _debug_mode(linkage: Linkage, tensorflow: TensorFlow) -> Finding | None:
    symbols = linkage.library.imports | linkage.library.exports
    if not any("St7__debug" in symbol or "__gnu_debug" in symbol for symbol in symbols):
        return None
    return Finding(
        Code.ABI_MISMATCH,
        "The library was compiled with -D_GLIBCXX_DEBUG (it uses std::__debug containers), which "
        "changes the layout of the containers that it shares with TensorFlow.",
        "Remove _GLIBCXX_DEBUG and rebuild.",
        _list_undefined(linkage.unresolved),
    )


def _other_abi(linkage: Linkage, tensorflow: TensorFlow) -> Finding | None:
    abi = tensorflow.cxx11_abi
    suspects = [symbol for symbol in linkage.unresolved if _differs_in_abi(symbol, bool(abi))]
    uses_new_abi = any("cxx11" in symbol for symbol in linkage.library.imports)
    if not suspects or uses_new_abi == bool(abi):
        return None
    tagged = "TensorFlow" if abi else "the library"
    return Finding(
        Code.ABI_MISMATCH,
        f"The library was compiled with _GLIBCXX_USE_CXX11_ABI={1 - abi}, but TensorFlow "
        f"{tensorflow.version} with {abi}: only {tagged}'s symbols have the cxx11 tag.",
        FIX_FOR_ABI[abi],
        _compare_with_tensorflow(suspects),
    )


def _differs_in_abi(symbol: Symbol, tensorflow_is_tagged: bool) -> bool:
    """Return whether TensorFlow defines this undefined symbol, but for the other C++ ABI."""
    if _has_cxx11_tag(symbol.readable) == tensorflow_is_tagged:
        return False
    return tensorflow_is_tagged in map(_has_cxx11_tag, symbol.overloads)


def _has_cxx11_tag(readable: str) -> bool:
    return bool(_CXX11.search(readable))


def _other_standard(linkage: Linkage, tensorflow: TensorFlow) -> Finding | None:
    for used, offered in _STANDARD_TYPES:
        suspects = []
        for symbol in linkage.unresolved:
            if used in symbol.readable and any(offered in other for other in symbol.overloads):
                suspects.append(symbol)
        if suspects:
            return Finding(
                Code.STD_MISMATCH,
                "The library was compiled with a different C++ standard than TensorFlow "
                f"{tensorflow.version}: it passes {used.strip(':')} where TensorFlow takes "
                f"{offered.strip(':')}.",
                f"Compile with exactly -std={versions.cxx_standard(tensorflow)}.",
                _compare_with_tensorflow(suspects),
            )
    return None


def _needs_cuda(linkage: Linkage, tensorflow: TensorFlow) -> Finding | None:
    suspects = [symbol for symbol in linkage.unresolved if _CUDA_SYMBOL.match(symbol.mangled)]
    if not suspects or tensorflow.is_cuda_build:
        return None
    return Finding(
        Code.CUDA_MISMATCH,
        "The library expects TensorFlow to supply the CUDA runtime, and the installed "
        f"{tensorflow.version} is a CPU build.",
        "Install a CUDA build of TensorFlow (the package `tensorflow`, not `tensorflow-cpu`), or "
        "rebuild the library without CUDA.",
        _list_undefined(suspects),
    )


def _needs_full_package(linkage: Linkage, tensorflow: TensorFlow) -> Finding | None:
    suspects = []
    for symbol in linkage.unresolved:
        is_left_out = packages.is_left_out_of_cpu_package(symbol.mangled, tensorflow.version)
        if is_left_out or packages.is_gpu_code(symbol.mangled):
            suspects.append(symbol)
    if not suspects or tensorflow.is_cuda_build:
        return None
    return Finding(
        Code.SYMBOL_UNDEFINED,
        f"The library uses code that the package `tensorflow` {tensorflow.version} exports, but "
        "`tensorflow-cpu` does not. The installed TensorFlow is a CPU build.",
        install_full_package(tensorflow),
        _list_undefined(suspects),
    )


def install_full_package(tensorflow: TensorFlow) -> str:
    """Return the advice to replace `tensorflow-cpu` with `tensorflow`."""
    requirement = f"tensorflow=={tensorflow.version}"
    return (
        f"Run `pip uninstall -y tensorflow-cpu`, then `pip install {requirement}`. "
        f'If opbuild installs TensorFlow, set tensorflow.package = "{requirement}" instead.'
    )


def ships_for_full_package(library: str, used: Collection[str], tensorflow: TensorFlow) -> Finding:
    """Warn that a wheel's library will not load under `tensorflow-cpu`. `used` is demangled."""
    return Finding(
        Code.SYMBOL_UNDEFINED,
        f"{library} uses code that the package `tensorflow` {tensorflow.version} exports, but "
        "`tensorflow-cpu` does not. The wheel will not import under `tensorflow-cpu`.",
        "Add `tensorflow` to the dependencies in pyproject.toml, or tell your users to install it.",
        excerpt(f"uses: {name}" for name in sorted(used, key=len)[:2]),
        library=library,
    ).as_warning()


def _not_linked(linkage: Linkage, tensorflow: TensorFlow) -> Finding | None:
    if linkage.framework_name in linkage.library.needed or linkage.unresolved:
        return None
    supplied = linkage.library.imports & linkage.framework.exports
    if not any("tensorflow" in symbol for symbol in supplied):
        return None
    return Finding(
        Code.FRAMEWORK_NOT_LINKED,
        f"The library is not linked with {linkage.framework_name}, which defines all of its "
        f"undefined symbols. It is linked with: {listing(linkage.library.needed) or 'nothing'}.",
        f"Put `{' '.join(tensorflow.link_flags)}` on the link line, after the objects.",
    )


def _needs_cc_library(linkage: Linkage, tensorflow: TensorFlow) -> Finding | None:
    symbols = [symbol for symbol in linkage.unresolved if symbol.is_in_cc_library]
    if not symbols:
        return None
    return Finding(
        Code.SYMBOL_UNDEFINED,
        f"The library uses {listing((symbol.readable for symbol in symbols), most=2)}. TensorFlow "
        f"{tensorflow.version} defines that in {versions.CC_LIBRARY}, which is not linked.",
        f'Add "-l:{versions.CC_LIBRARY}" to linkopts.',
    )


def _undefined(linkage: Linkage, tensorflow: TensorFlow) -> Finding | None:
    symbols = linkage.unresolved
    if not symbols:
        return None
    if from_openmp := tuple(symbol for symbol in symbols if _OPENMP_SYMBOL.match(symbol.mangled)):
        fix = "The code uses OpenMP. Add -fopenmp to copts, to compile and link with it."
        symbols = from_openmp
    elif symbols[0].overloads:
        fix = f"TensorFlow defines that function with a different signature. {_REBUILD}"
    else:
        fix = (
            "Add the source file or library that defines the symbol. If it is a template, "
            'instantiate it. If it is a C function, declare it extern "C".'
        )
    names = [symbol.readable for symbol in symbols]
    return Finding(
        Code.SYMBOL_UNDEFINED,
        f"The library uses {listing(names, most=2)}, but no definition was found in the library, "
        f"its dependencies or TensorFlow {tensorflow.version}.",
        fix,
        _compare_with_tensorflow(symbols),
    )


def _absl_tags(symbols: Iterable[str]) -> set[str]:
    """Return the Abseil release tags in these symbol names, such as "lts_20230802"."""
    return set(_ABSL_TAG.findall(" ".join(symbols)))


def _list_undefined(symbols: Iterable[Symbol]) -> str:
    """List the two symbols with the shortest names, one on each line."""
    shortest = sorted(symbols, key=lambda symbol: len(symbol.readable))[:2]
    return excerpt(f"undefined: {symbol.readable}" for symbol in shortest)


def _compare_with_tensorflow(symbols: Iterable[Symbol]) -> str:
    """Show the shortest symbol, then TensorFlow's symbols of the same name. "" if it has none."""
    symbol = min(symbols, key=lambda symbol: len(symbol.readable))
    if not symbol.overloads:
        return ""
    lines = [f"undefined:      {symbol.readable}"]
    for namesake in symbol.overloads[:2]:
        lines.append(f"TensorFlow has: {namesake}")
    return excerpt(lines)
