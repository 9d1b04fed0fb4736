"""Advice for the errors of a compiler or a linker, by a pattern of the error's text."""

import re
from collections.abc import Mapping

_OLD_ANNOTATION = r"((PT_)?GUARDED_BY|(EXCLUSIVE_|SHARED_)?LOCKS?_(REQUIRED|EXCLUDED))"
_RENAME_THE_ANNOTATION = (
    "TensorFlow's thread annotations now begin with TF_. For GUARDED_BY, write TF_GUARDED_BY."
)
_USE_A_TENSOR = (
    "PersistentTensor was removed. Use a Tensor, and write (&tensor) for "
    "tensor.AccessTensor(context)."
)
SOURCE_LINE_HINTS = {
    rf"\b{_OLD_ANNOTATION}\(": _RENAME_THE_ANNOTATION,
    r"\bPersistentTensor\b|\bAccessTensor\(": _USE_A_TENSOR,
}
"""Advice by the user's source line. A compiler reports only the first fault of a declaration."""

# TensorFlow's C++ API changes over time. Each replacement offered here compiles on 2.5 to 2.22.
API_HINTS = {
    r"'OK' is not a member of '.*Status'|no member named 'OK' in '.*Status'": (
        "This TensorFlow has no Status::OK(). Write Status(), which works in every version."
    ),
    r"'OkStatus' (was not|is not)|(identifier|named) 'OkStatus'|OkStatus\(\)' from": (
        "This TensorFlow has no OkStatus(). Write Status(), which works in every version."
    ),
    r"no member named 'error_message'": "TensorFlow 2.13 renamed error_message() to message().",
    r"Status.* no member named 'message'|no member named 'message' in '.*Status": (
        "Before TensorFlow 2.13, write error_message(), not message()."
    ),
    r"no matching (function for call to '.*Status::Status\(.*error::Code|constructor.*Status)": (
        "This Status accepts no error::Code. Write errors::InvalidArgument(...) or similar."
    ),
    r"'Is\w+' is not a member of '.*errors'|no member named 'Is\w+' in namespace '.*errors'": (
        "errors::IsNotFound and similar were removed. Write status.code() == error::NOT_FOUND."
    ),
    rf"near the macro {_OLD_ANNOTATION}": _RENAME_THE_ANNOTATION,
    r"'PersistentTensor'": _USE_A_TENSOR,
    r"'STLDelete(Elements|Values)'": (
        "gtl::STLDeleteElements and similar were removed. Delete each pointer in a loop, "
        "and then clear the container."
    ),
    r"no member named 'allocate_persistent'": (
        "allocate_persistent was removed. Write allocate_temp(dtype, shape, &tensor), "
        "with a member of type Tensor."
    ),
    r"(?=.*(string_view|StringPiece)).*no member named '(starts_with|ends_with|contains)'": (
        "StringPiece is now a string_view. Include absl/strings/match.h, and write "
        "absl::StartsWith(text, part), absl::EndsWith or absl::StrContains."
    ),
    r"(?=.*(string_view|StringPiece)).*no member named 'ToString'": (
        "StringPiece is now a string_view. For text.ToString(), write std::string(text)."
    ),
    r"(?s)call to '(min|max)\b.*conflicting types(?=[^\n]*'long long)(?=[^\n]*'long( int)?')": (
        "TensorFlow's int64 is long, and not long long. Name the type: std::max<int64_t>(a, b)."
    ),
    r"GetAttr\b.*(T = |<)(std::vector<)?long long": (
        "TensorFlow's int64 is long, and not long long. Declare the variable as int64_t."
    ),
    r"DataTypeToEnum<std::(__cxx11::)?basic_string": (
        "A string tensor holds tensorflow::tstring, and not std::string. Write flat<tstring>()."
    ),
    r"third_party/eigen3/\S+ (No such file|file not found)": (
        "This TensorFlow has no third_party/eigen3/. Remove that prefix from the #include."
    ),
    r"TF_M\w+_VERSION'? (was not declared|is not defined)": (
        "Include tensorflow/core/public/version.h, or define the TF_*_VERSION macros."
    ),
    r"icu4c/source/\S+ (No such file|file not found)": (
        "ICU's headers moved from external/icu/icu4c/source to external/icu/source."
    ),
    r"cannot derive from 'final' base|base '.*' is marked 'final'": (
        "The source derives from a final class (newer protobuf makes all generated classes final). "
        "Store an object of that class in a member variable instead."
    ),
}
SOURCES_HINTS = API_HINTS | {
    r"(nvlink|ptxas) .*(Undefined reference|Unresolved extern)": (
        'If GPU code calls a function in another file, set nvcc_flags = ["-rdc=true"] for both.'
    ),
    r"cannot find -l": "Install the missing library, or add its folder to lib_dirs.",
}


def hint(error: str, hints: Mapping[str, str]) -> str:
    """Return the advice of the first pattern in `hints` that matches the error text, or ""."""
    for pattern, advice in hints.items():
        if re.search(pattern, error, re.MULTILINE):
            return advice
    return ""
