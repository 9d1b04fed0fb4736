"""Why a library does not link with the installed TensorFlow, judged from their symbols.

The loader's own message, "undefined symbol", is the same for every cause.
"""

import re
from collections.abc import Iterable

from opbuild.model import Code, Finding, TensorFlow, excerpt, listing
from opbuild.model.facts import Linkage, Symbol
from opbuild.tf import versions

_ABSL_TAG = re.compile(r"lts_(?:\d{4}_\d\d_\d\d|20\d{6})")
_CXX11 = re.compile(r"__cxx11|\[abi:cxx11\]")
# Pairs of types that stand in for each other, depending on the C++ standard.
_STANDARD_TYPES = (
    ("std::basic_string_view", "::string_view"),
    ("::string_view", "std::basic_string_view"),
    ("source_location", "SourceLocation"),
    ("SourceLocation", "source_location"),
)
_CUDA_SYMBOL = re.compile(r"(__)?cuda[A-Z]")
_OPENMP_SYMBOL = re.compile(r"omp_|GOMP_|__kmpc_")
_CUDA_LIBRARY = re.compile(r"lib(cuda|cudart|cublas|cudnn)\w*\.so")
_REBUILD = "Rebuild it against this TensorFlow, or install the TensorFlow that it was built for."


def explain(linkage: Linkage, tensorflow: TensorFlow) -> Finding | None:
    """Return the first cause of a failed link that the symbols show, if they show any."""
    # The order matters: a library built for another TensorFlow shows the later signs too.
    checks = (
        _other_version,
        _absent_library,
        _debug_mode,
        _other_abi,
        _other_standard,
        _needs_cuda,
        _not_linked,
        _undefined,
    )
    for check in checks:
        if finding := check(linkage, tensorflow):
            return finding
    return None


def second_framework(linkage: Linkage) -> str | None:
    """Return the name of a framework that the library needs, other than the installed one."""
    for name in linkage.library.needed:
        if "tensorflow_framework" in name and name != linkage.framework_name:
            return name
    return None


def _other_version(linkage: Linkage, tensorflow: TensorFlow) -> Finding | None:
    evidence = _evidence_of_other_version(linkage)
    if not evidence:
        return None
    witnesses = [symbol for symbol in linkage.unresolved if _ABSL_TAG.search(symbol.mangled)]
    return Finding(
        Code.TENSORFLOW_MISMATCH,
        f"The library was built for another TensorFlow than the installed {tensorflow.version}: "
        f"{evidence}.",
        _REBUILD,
        _list_undefined(witnesses),
    )


def _evidence_of_other_version(linkage: Linkage) -> str | None:
    """Return a phrase for what shows that a library was built for another TensorFlow."""
    library, framework = linkage.library, linkage.framework
    installed_tags = _absl_tags(framework.exports)
    # A library may carry an Abseil of its own, so what it imports counts first.
    library_tags = _absl_tags(library.imports) or _absl_tags(library.exports)
    versions_needed = set(library.versions_needed.get(linkage.framework_name, ()))

    other_absl = library_tags and installed_tags and library_tags.isdisjoint(installed_tags)
    if other_absl and (linkage.unresolved or versions_needed):
        used = listing(map(_with_releases, sorted(library_tags)))
        return f"it uses {used}, and this one absl::{min(installed_tags)}"
    if absent := versions_needed.difference(framework.versions_defined):
        return f"it needs the symbol version `{min(absent)}`, which only later ones define"
    other_framework = second_framework(linkage)
    if other_framework in linkage.absent_libraries:
        return f"it needs {other_framework}, and this one has {linkage.framework_name}"
    return None


def _with_releases(tag: str) -> str:
    if releases := versions.ABSL_RELEASES.get(tag):
        return f"absl::{tag} (that of TensorFlow {releases})"
    return f"absl::{tag}"


def _absent_library(linkage: Linkage, tensorflow: TensorFlow) -> Finding | None:
    absent = linkage.absent_libraries
    if not absent:
        return None
    if any(map(_CUDA_LIBRARY.match, absent)):
        fix = "Install that CUDA version's runtime and put its folder in LD_LIBRARY_PATH."
    else:
        fix = "Link with -Wl,-rpath,$ORIGIN/PATH (linkopts), or put its folder in LD_LIBRARY_PATH."
    message = f"The library needs {listing(absent)}, which the loader cannot find."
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
    witnesses = [symbol for symbol in linkage.unresolved if _differs_in_abi(symbol, bool(abi))]
    uses_new_abi = any("cxx11" in symbol for symbol in linkage.library.imports)
    if not witnesses or uses_new_abi == bool(abi):
        return None
    tagged = "TensorFlow" if abi else "the library"
    return Finding(
        Code.ABI_MISMATCH,
        f"The library was compiled with _GLIBCXX_USE_CXX11_ABI={1 - abi}, and TensorFlow "
        f"{tensorflow.version} with {abi}: only {tagged}'s symbols carry the cxx11 tag.",
        f"Compile every source with -D_GLIBCXX_USE_CXX11_ABI={abi}.",
        _compare_with_tensorflow(witnesses),
    )


def _differs_in_abi(symbol: Symbol, tensorflow_is_tagged: bool) -> bool:
    """Return whether TensorFlow has a symbol under its own C++ ABI, and not under the library's."""
    if _has_cxx11_tag(symbol.readable) == tensorflow_is_tagged:
        return False
    return tensorflow_is_tagged in map(_has_cxx11_tag, symbol.namesakes)


def _has_cxx11_tag(readable: str) -> bool:
    return bool(_CXX11.search(readable))


def _other_standard(linkage: Linkage, tensorflow: TensorFlow) -> Finding | None:
    for used, offered in _STANDARD_TYPES:
        witnesses = []
        for symbol in linkage.unresolved:
            if used in symbol.readable and any(offered in other for other in symbol.namesakes):
                witnesses.append(symbol)
        if witnesses:
            return Finding(
                Code.STD_MISMATCH,
                f"The library was compiled with another C++ standard than TensorFlow "
                f"{tensorflow.version}: it passes {used.strip(':')} where TensorFlow takes "
                f"absl's {offered.strip(':')}.",
                f"Compile with exactly -std={versions.cxx_standard(tensorflow)}.",
                _compare_with_tensorflow(witnesses),
            )
    return None


def _needs_cuda(linkage: Linkage, tensorflow: TensorFlow) -> Finding | None:
    witnesses = [symbol for symbol in linkage.unresolved if _CUDA_SYMBOL.match(symbol.mangled)]
    if not witnesses or tensorflow.is_cuda_build:
        return None
    return Finding(
        Code.CUDA_MISMATCH,
        "The library expects TensorFlow to supply the CUDA runtime, and the installed "
        f"{tensorflow.version} is a CPU build.",
        "Install a CUDA build of TensorFlow, or rebuild the library without CUDA.",
        _list_undefined(witnesses),
    )


def _not_linked(linkage: Linkage, tensorflow: TensorFlow) -> Finding | None:
    if linkage.framework_name in linkage.library.needed or linkage.unresolved:
        return None
    supplied = linkage.library.imports & linkage.framework.exports
    if not any("tensorflow" in symbol for symbol in supplied):
        return None
    return Finding(
        Code.FRAMEWORK_NOT_LINKED,
        f"The library is not linked with {linkage.framework_name}, which has every symbol that "
        f"it lacks. It needs only {listing(linkage.library.needed) or 'nothing'}.",
        f"Put `{' '.join(tensorflow.link_flags)}` on the link line, after the objects.",
    )


def _undefined(linkage: Linkage, tensorflow: TensorFlow) -> Finding | None:
    symbols = linkage.unresolved
    if not symbols:
        return None
    if from_openmp := tuple(symbol for symbol in symbols if _OPENMP_SYMBOL.match(symbol.mangled)):
        fix = "That is OpenMP's. Compile and link with -fopenmp (copts)."
        symbols = from_openmp
    elif symbols[0].namesakes:
        fix = f"TensorFlow has that name with another signature. {_REBUILD}"
    else:
        fix = (
            "Add the source or library that defines it, instantiate the template, "
            'or declare a C function extern "C".'
        )
    names = [symbol.readable for symbol in symbols]
    return Finding(
        Code.SYMBOL_UNDEFINED,
        f"Neither the library, nor what it links, nor TensorFlow {tensorflow.version} defines "
        f"{listing(names, most=2)}.",
        fix,
        _compare_with_tensorflow(symbols),
    )


def _absl_tags(symbols: Iterable[str]) -> set[str]:
    """Return the Abseil releases that symbols name, such as "lts_20230802"."""
    return set(_ABSL_TAG.findall(" ".join(symbols)))


def _list_undefined(symbols: Iterable[Symbol]) -> str:
    """Return a line for each of the two shortest symbols."""
    shortest = sorted(symbols, key=lambda symbol: len(symbol.readable))[:2]
    return excerpt(f"undefined: {symbol.readable}" for symbol in shortest)


def _compare_with_tensorflow(symbols: Iterable[Symbol]) -> str:
    """Return the shortest symbol above TensorFlow's symbols of that name, if it has any."""
    symbol = min(symbols, key=lambda symbol: len(symbol.readable))
    if not symbol.namesakes:
        return ""
    lines = [f"undefined:      {symbol.readable}"]
    for namesake in symbol.namesakes[:2]:
        lines.append(f"TensorFlow has: {namesake}")
    return excerpt(lines)
