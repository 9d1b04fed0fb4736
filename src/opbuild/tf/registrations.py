"""Finding the op and kernel registrations in raw or preprocessed C++ text."""

import re
from dataclasses import dataclass

MARKER = r"REGISTER_|TF_New(OpDefinition|Kernel)Builder"
"""A source can register something only if it, or a project header it includes, matches this."""

# Adjacent string literals, or the name of a constant.
_NAME = r"""\s*\(*\s*(?P<name>(?:"[^"\n]*"\s*)+|[\w:]+)"""
_OP = re.compile(
    rf"\b(?:REGISTER_OP|OpDefBuilderWrapper(?:<[^;]*?>)?|TF_NewOpDefinitionBuilder)\s*\({_NAME}"
)
_KERNEL = re.compile(rf"(?:(?<![\w.>])Name|TF_NewKernelBuilder)\s*\({_NAME}(?P<rest>[^;]*)")
_CONDITIONAL = re.compile(r"\s*#\s*(if|el|endif)")
_ASKS_FOR_CUDA = re.compile(r"\s*#\s*(el)?if(def)?\b[^!]*\bGOOGLE_CUDA\b")


@dataclass(frozen=True)
class KernelRegistration:
    op: str
    is_for_gpu: bool
    builder: str
    """The device and constraints, if the text is preprocessed. Two equal registrations clash."""


def ops(text: str) -> list[str]:
    """Return the names of the ops that C++ text defines."""
    names = [_evaluate(match["name"], text) for match in _OP.finditer(text)]
    return list(dict.fromkeys(filter(None, names)))


def kernels(text: str) -> list[KernelRegistration]:
    found = []
    for match in _KERNEL.finditer(text):
        if op := _evaluate(match["name"], text):
            rest = re.sub(r"\s|(::)?tensorflow::", "", match["rest"])
            builder, is_expanded, _ = rest.partition(".Build()")
            is_for_gpu = bool(re.search(r'DEVICE_GPU|"GPU"', builder))
            found.append(KernelRegistration(op, is_for_gpu, builder if is_expanded else ""))
    return list(dict.fromkeys(found))


def only_with_cuda(text: str) -> str:
    """Return the lines of a source that are inside `#if GOOGLE_CUDA`."""
    guarded = []
    branches: list[bool] = []
    for line in text.splitlines():
        directive = _CONDITIONAL.match(line)
        if directive and directive[1] != "if":
            del branches[-1:]
        if directive and directive[1] != "endif":
            branches.append(bool(_ASKS_FOR_CUDA.match(line)))
        if any(branches):
            guarded.append(line)
    return "\n".join(guarded)


def _evaluate(expression: str, text: str) -> str:
    """Return the value of a C++ string literal or constant, or "" if `text` does not define it."""
    if not expression.startswith('"'):
        constant = re.escape(expression.rpartition(":")[2])
        value = re.search(rf"""\b{constant}\s*(?:\[\d*\])?\s*=\s*((?:"[^"\n]*"\s*)+);""", text)
        expression = value[1] if value else ""
    return "".join(re.findall(r'"([^"]*)"', expression))
