"""Why a symbol is undefined. TensorFlow's message is the same for every cause."""

import re
from collections.abc import Callable, Iterable

from opbuild.diagnose.formatting import excerpt, listing
from opbuild.model.facts import Linkage, Symbol, TensorFlow
from opbuild.model.findings import Code, Finding
from opbuild.tf import versions

_ABSL_TAG = re.compile(r"lts_(?:\d{4}_\d\d_\d\d|20\d{6})")
_CXX11 = re.compile(r"__cxx11|\[abi:cxx11\]")
_STANDARD_TYPES = (
    ("std::basic_string_view", "::string_view"),
    ("source_location", "SourceLocation"),
)
_CUDA_SYMBOL = re.compile(r"(__)?cuda[A-Z]")
_CUDA_LIBRARY = re.compile(r"lib(cuda|cudart|cublas|cudnn)\w*\.so")
_REBUILD = "Rebuild it against this TensorFlow, or install the TensorFlow that it was built for."

Check = Callable[[Linkage, TensorFlow], Finding | None]


def explain(linkage: Linkage, tensorflow: TensorFlow) -> Finding | None:
    # In this order: a library built for another TensorFlow shows the other signs too.
    checks: tuple[Check, ...] = (
        _other_version,
        _absent_library,
        _debug_mode,
        _other_abi,
        _other_standard,
        _needs_cuda,
        _not_linked,
        _undefined,
    )
    return next(filter(None, (check(linkage, tensorflow) for check in checks)), None)


def second_framework(linkage: Linkage) -> str | None:
    """A copy of the framework other than the installed one, with a registry of its own."""
    others = (name for name in linkage.library.needed if name != linkage.framework_name)
    return next((name for name in others if "tensorflow_framework" in name), None)


def _other_version(linkage: Linkage, tensorflow: TensorFlow) -> Finding | None:
    library, framework = linkage.library, linkage.framework
    ours = _absl_tags(framework.exports)
    # A library may carry an absl of its own, so only what it asks of TensorFlow counts first.
    theirs = _absl_tags(library.imports) or _absl_tags(library.exports)
    wanted = library.versions_needed.get(linkage.framework_name, ())
    if theirs and ours and not theirs & ours and (linkage.unresolved or wanted):
        evidence = f"it uses absl::{listing(sorted(theirs))}, and this one absl::{min(ours)}"
    elif absent := set(wanted) - set(framework.versions_defined):
        evidence = f"it needs the symbol version `{min(absent)}`, which only later ones define"
    elif (other := second_framework(linkage)) in linkage.absent_libraries:
        evidence = f"it needs {other}, and this one has {linkage.framework_name}"
    else:
        return None
    return Finding(
        Code.TENSORFLOW_MISMATCH,
        f"The library was built for another TensorFlow than the installed {tensorflow.version}: "
        f"{evidence}.",
        _REBUILD,
        _symbols(linkage.unresolved),
    )


def _absent_library(linkage: Linkage, tensorflow: TensorFlow) -> Finding | None:
    if not (absent := linkage.absent_libraries):
        return None
    fix = "Link with -Wl,-rpath,$ORIGIN/PATH (linkopts), or put its folder in LD_LIBRARY_PATH."
    if any(map(_CUDA_LIBRARY.match, absent)):
        fix = "Install that CUDA version's runtime and put its folder in LD_LIBRARY_PATH."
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
        _symbols(linkage.unresolved),
    )


def _other_abi(linkage: Linkage, tensorflow: TensorFlow) -> Finding | None:
    def has_other_abi(symbol: Symbol) -> bool:
        own = bool(_CXX11.search(symbol.readable))
        differs = any(bool(_CXX11.search(other)) != own for other in symbol.namesakes)
        return differs and own != bool(tensorflow.cxx11_abi)

    witnesses = [symbol for symbol in linkage.unresolved if has_other_abi(symbol)]
    uses_new_abi = any("cxx11" in symbol for symbol in linkage.library.imports)
    if not witnesses or uses_new_abi == bool(tensorflow.cxx11_abi):
        return None
    abi = tensorflow.cxx11_abi
    return Finding(
        Code.ABI_MISMATCH,
        f"The library was compiled with _GLIBCXX_USE_CXX11_ABI={1 - abi}, and TensorFlow "
        f"{tensorflow.version} with {abi}: only {'TensorFlow' if abi else 'the library'}'s symbols "
        "carry the cxx11 tag.",
        f"Compile every source with -D_GLIBCXX_USE_CXX11_ABI={abi}.",
        _compared(witnesses),
    )


def _other_standard(linkage: Linkage, tensorflow: TensorFlow) -> Finding | None:
    standard = versions.cxx_standard(tensorflow)
    for types in _STANDARD_TYPES:
        for used, offered in (types, types[::-1]):
            witnesses = [
                symbol
                for symbol in linkage.unresolved
                if used in symbol.readable and any(offered in other for other in symbol.namesakes)
            ]
            if witnesses:
                return Finding(
                    Code.STD_MISMATCH,
                    f"The library was compiled with another C++ standard than TensorFlow "
                    f"{tensorflow.version}: it passes {used.strip(':')} where TensorFlow takes "
                    f"absl's {offered.strip(':')}.",
                    f"Compile with exactly -std={standard}.",
                    _compared(witnesses),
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
        _symbols(witnesses),
    )


def _not_linked(linkage: Linkage, tensorflow: TensorFlow) -> Finding | None:
    supplied = sorted(
        symbol
        for symbol in linkage.library.imports & linkage.framework.exports
        if "tensorflow" in symbol
    )
    if linkage.framework_name in linkage.library.needed or not supplied or linkage.unresolved:
        return None
    return Finding(
        Code.FRAMEWORK_NOT_LINKED,
        f"The library is not linked with {linkage.framework_name}, which has every symbol that "
        f"it lacks. It needs only {listing(linkage.library.needed) or 'nothing'}.",
        f"Put `{' '.join(tensorflow.link_flags)}` on the link line, after the objects.",
    )


def _undefined(linkage: Linkage, tensorflow: TensorFlow) -> Finding | None:
    if not (symbols := linkage.unresolved):
        return None
    fix = "Add the source or library that defines it, instantiate the template, "
    fix += 'or declare a C function extern "C".'
    if symbols[0].namesakes:
        fix = f"TensorFlow has that name with another signature. {_REBUILD}"
    return Finding(
        Code.SYMBOL_UNDEFINED,
        f"Neither the library, nor what it links, nor TensorFlow {tensorflow.version} defines "
        f"{listing((symbol.readable for symbol in symbols), most=2)}.",
        fix,
        _compared(symbols),
    )


def _absl_tags(symbols: Iterable[str]) -> set[str]:
    return set(_ABSL_TAG.findall(" ".join(symbols)))


def _symbols(symbols: Iterable[Symbol]) -> str:
    shortest = sorted((symbol.readable for symbol in symbols), key=len)[:2]
    return excerpt(f"undefined: {readable}" for readable in shortest)


def _compared(symbols: Iterable[Symbol]) -> str:
    symbol = min(symbols, key=lambda each: len(each.readable))
    offered = [f"TensorFlow has: {other}" for other in symbol.namesakes[:2]]
    return excerpt([f"undefined:      {symbol.readable}", *offered]) if offered else ""
