"""A real op that builds in a moment: its kernel is compiled once, and calls the project's `val`."""

import json

from support import ops
from support.toolbox import OLD, call, once

DEFINES_VAL = "int val() { return 2; }\n"


def scale_object(release=OLD):
    """Return an object with the op `Scale`, which multiplies by what `int val()` returns."""

    def compile_it(folder):
        folder.mkdir()
        (folder / "op.cc").write_text(ops.scale_op("Scale", "val()", 'extern "C" int val();\n'))
        flags = [f"-I{release.folder}/include", f"-std={release.standard}", "-DNDEBUG"]
        flags.append(f"-D_GLIBCXX_USE_CXX11_ABI={release.abi}")
        flags.append(f"-ffile-prefix-map={release.folder}=tensorflow")
        call("g++", "-c", "-w", "-fPIC", *flags, "op.cc", cwd=folder)

    return once(f"scale-by-val-{release}", compile_it) / "op.o"


def declare(project, source=DEFINES_VAL, linkopts=(), keys="", release=OLD):
    """Give a project the library `Scale`, of val.c and the prebuilt object."""
    project.write("val.c", source)
    flags = json.dumps([str(scale_object(release)), *linkopts])
    project.configure(release, f'[ops.Scale]\nsources = ["val.c"]\nlinkopts = {flags}\n{keys}')
