"""Telling a definition from a use, by the text alone."""

import pytest

from opbuild.tools.cxx.sourcefile import seems_to_define


@pytest.mark.parametrize(
    "text",
    [
        "void run(Context* context, std::function<void(Context*)> work) {",
        "int Pool::run(int size = twice(sizeof(int))) const {",
        "void run() noexcept(true) {",
        "auto run(int size) -> int {",
        "run::run(int size) : size_(size) {",
    ],
)
def test_a_function_with_a_body_is_a_definition(text):
    assert seems_to_define(text, "run")


@pytest.mark.parametrize(
    "text",
    [
        "run(context, [this](Context* context) { work(context); });",
        "run(context, [](int size) -> int { return size; });",
        "if (run(context)) {",
        "while (run(context) && !done(context)) {",
    ],
)
def test_a_call_before_a_brace_is_not_a_definition(text):
    assert not seems_to_define(text, "run")
