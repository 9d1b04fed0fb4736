"""Adding exclusions to the globs in a BUILD file, without changing the rest of its text."""

import ast
import json
import re
from collections.abc import Collection, Mapping

from opbuild.model import Code, Failure, Finding
from opbuild.tools.bazel import buildfile
from opbuild.tools.bazel.buildfile import Glob

_LINE_END = re.compile(r"\r\n|\r|\n")
# An AST node's range omits the parentheses around it. There may be comments between them.
_CLOSING_PARENTHESES = re.compile(r"(?:(?:[\s\\]|#[^\r\n]*[\r\n])*\))*")


class _NotEditableError(Exception):
    """Raised when a glob is written in a way that cannot be extended safely."""


def exclude(text: str, exclusions: Mapping[Glob, Collection[str]]) -> str:
    """Return a BUILD file's text with file names added to the `exclude` of its globs.

    The globs must have been read from this text. Raise a Failure if the edit would change the
    syntax tree in any other way.
    """
    try:
        editor = _Editor(text)
        for glob, names in exclusions.items():
            editor.exclude(glob, sorted(names))
        return editor.checked_text()
    except (_NotEditableError, *buildfile.PARSE_ERRORS):
        findings = [_exclude_by_hand(glob, names) for glob, names in exclusions.items()]
        raise Failure(*findings) from None


class _Editor:
    """Applies each change to both the text and the syntax tree, to check that they still agree."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._module = buildfile.parse(text)
        self._edits: list[tuple[int, int, str]] = []  # Start, end, and the text that goes there.
        self._line_starts = [0, *(line_end.end() for line_end in _LINE_END.finditer(text))]

    def exclude(self, glob: Glob, names: list[str]) -> None:
        """Add names to a glob's `exclude` argument, or create the argument if it is missing."""
        call = self._find(glob.call)
        items = ", ".join(map(_quote, names))
        excluded = _exclude_argument(call)
        match excluded:
            case None:
                arguments: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
                self._insert_after(arguments[-1], call, f", exclude = [{items}]")
                call.keywords.append(ast.keyword("exclude", _expression(f"[{items}]")))
            case ast.List(elts=[*_, last_item]) | ast.Tuple(elts=[*_, last_item]):
                self._insert_after(last_item, excluded, f", {items}")
                excluded.elts.extend(_expression(_quote(name)) for name in names)
            case ast.Constant(value=None):
                start = self._offset(excluded.lineno, excluded.col_offset)
                self._edits.append((start, self._end(excluded), f"[{items}]"))
                _set_exclude_argument(call, _expression(f"[{items}]"))
            case ast.List() | ast.Tuple() | ast.Name() | ast.BinOp() | ast.Call():
                addition = f"[{items}]"
                if self._is_tuple(excluded):  # Starlark cannot add a list to a tuple.
                    addition = f"({items},)"
                end = self._end(excluded)
                self._edits.append((end, end, f" + {addition}"))
                _set_exclude_argument(call, ast.BinOp(excluded, ast.Add(), _expression(addition)))
            case _:
                raise _NotEditableError

    def checked_text(self) -> str:
        """Return the edited text. Raise if parsing it does not give the edited syntax tree."""
        text = self._text
        for start, end, replacement in sorted(self._edits, reverse=True):
            text = text[:start] + replacement + text[end:]
        if ast.dump(buildfile.parse(text)) != ast.dump(self._module):
            raise _NotEditableError
        return text

    def _find(self, wanted: ast.Call) -> ast.Call:
        """Find the same call in this editor's tree. `wanted` comes from an earlier parse."""
        for node in ast.walk(self._module):
            if not isinstance(node, ast.Call):
                continue
            same_place = (node.lineno, node.col_offset) == (wanted.lineno, wanted.col_offset)
            if same_place and ast.dump(node.func) == ast.dump(wanted.func):
                return node
        raise _NotEditableError

    def _is_tuple(self, node: ast.expr) -> bool:
        """Return whether an expression is a tuple, following variables assigned in this file."""
        for statement in reversed(self._module.body):
            match _first_operand(node), statement:
                case ast.Name(id=used), ast.Assign(targets=[ast.Name(id=assigned)], value=value):
                    if used == assigned and statement.lineno <= node.lineno:
                        node = value
        return isinstance(_first_operand(node), ast.Tuple)

    def _insert_after(self, item: ast.expr | ast.keyword, container: ast.expr, text: str) -> None:
        """Insert text after a container's last item, and after any parentheses around the item."""
        closing_bracket = self._end(container) - 1
        parentheses = _CLOSING_PARENTHESES.match(self._text, self._end(item), closing_bracket)
        assert parentheses
        self._edits.append((parentheses.end(), parentheses.end(), text))

    def _end(self, node: ast.expr | ast.keyword) -> int:
        assert node.end_lineno is not None
        assert node.end_col_offset is not None
        return self._offset(node.end_lineno, node.end_col_offset)

    def _offset(self, line: int, column: int) -> int:
        """Convert an AST position to an index into the text. `column` counts UTF-8 bytes."""
        start = self._line_starts[line - 1]
        before = self._text[start : start + column].encode(errors="replace")[:column]
        return start + len(before.decode())


def _exclude_argument(call: ast.Call) -> ast.expr | None:
    """Return a glob's `exclude` argument, whether positional or keyword, or None."""
    given = call.args[1:2]
    for keyword in call.keywords:
        if keyword.arg is None:  # `**options` may hold an `exclude` too.
            raise _NotEditableError
        if keyword.arg == "exclude":
            given.append(keyword.value)
    if len(given) > 1:
        raise _NotEditableError
    return next(iter(given), None)


def _set_exclude_argument(call: ast.Call, value: ast.expr) -> None:
    if len(call.args) > 1:
        call.args[1] = value
    for keyword in call.keywords:
        if keyword.arg == "exclude":
            keyword.value = value


def _first_operand(node: ast.expr) -> ast.expr:
    """Return `a` for `a + b + c`. Return any other expression unchanged."""
    while isinstance(node, ast.BinOp):
        node = node.left
    return node


def _quote(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)


def _expression(text: str) -> ast.expr:
    statement = buildfile.parse(text).body[0]
    assert isinstance(statement, ast.Expr)
    return statement.value


def _exclude_by_hand(glob: Glob, names: Collection[str]) -> Finding:
    quoted = ", ".join(map(_quote, sorted(names)))
    return Finding(
        Code.OP_SHADOWED,
        f"{glob.path}, line {glob.call.lineno}: this glob links an op's files into TensorFlow. "
        "opbuild cannot edit this BUILD file safely, and has not changed it.",
        f"Add {quoted} to the glob's `exclude` by hand.",
    )
