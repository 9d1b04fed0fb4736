"""Which flags of a tree's build are tried on the compiler, and which of them gcc refuses."""

import shutil

import pytest

from opbuild.config.schema import Config
from opbuild.engine.runner import query
from opbuild.engine.world import World
from opbuild.tf import compiler_flags
from opbuild.tf.tree import SourceTree
from opbuild.tools.cxx.compiler import Compiler, refused_flags


def flags_of(folder, rc, cpu_flags):
    (folder / ".bazelrc").write_text(rc)
    return compiler_flags.of_source(
        SourceTree(folder, World(folder)), Config(), cpu_flags, is_clang=False
    )


@pytest.mark.parametrize(
    ("rc", "cpu_flags", "refused"),
    [
        ("build --copt=-O2 --cxxopt=-fnew-thing", [], ["-fnew-thing"]),
        ("build --copt=-w --copt=-Wno-error=no-such", [], ["-Wno-error=no-such"]),
        ("build --copt=-Wno-such --copt=-Werror", [], []),
        ("build --copt=-march=nope", [], ["-march=nope"]),
        ("build --copt=-march=nope", ["-march=x86-64"], []),
        ("build --copt=-march=nope --per_file_copt=.*@-march=x86-64", [], []),
        ("build --copt=-DA=\0\nimport %workspace%/\0", [], []),
    ],
)
def test_what_gcc_refuses(tmp_path, rc, cpu_flags, refused):
    gcc = Compiler((shutil.which("gcc"),))
    assert refused_flags(gcc, flags_of(tmp_path, rc, cpu_flags).compiling, query) == refused
