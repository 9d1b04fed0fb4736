"""An edit of a CUDA file, against nvcc for every architecture of TensorFlow's wheel."""

import itertools
import shlex

from benchmarks.measure import import_and_load, in_turn, opbuild, show, user_project
from benchmarks.workloads import LEAKY_RELU
from support import toolbox
from support.toolbox import CUDA, call

_FLAGS = """
import tensorflow as tf
print(*tf.sysconfig.get_compile_flags())
print(*tf.sysconfig.get_link_flags())
for name in tf.sysconfig.get_build_info()["cuda_compute_capabilities"]:
    number = name.split("_")[1]
    for code in {name, f"sm_{number}"}:
        print(f"-gencode=arch=compute_{number},code={code}", end=" ")
"""


def run(base, runs):
    """Print the time from an edit of the kernel to a loaded library."""
    toolkit = toolbox.cuda_toolkit("12.6")
    project = user_project(base)
    project.configure(
        CUDA,
        f'[cuda]\nenabled = true\npath = "{toolkit}"\n[ops.Lib]\nsources = ["*.cc"]\nxla = false',
    )
    numbers = itertools.count(2)
    compile_flags, link_flags, targets = map(
        shlex.split, call(CUDA.python, "-c", _FLAGS).split("\n")
    )
    (target_dir,) = toolkit.glob("targets/*")
    flags = [*compile_flags, "-O2", "-DNDEBUG", "-DGOOGLE_CUDA=1", f"-I{target_dir}/include", "-c"]
    nvcc = [toolkit / "bin/nvcc", "-x", "cu", "--expt-relaxed-constexpr", "-Xcompiler=-fPIC"]
    runtime = [f"-L{target_dir}/lib", "-lcudart_static"]
    peer = base / "peer"

    def edit_by_hand():
        LEAKY_RELU.write(peer, next(numbers), edit_only=True)
        call(*nvcc, *targets, *flags, "leaky_gpu.cu.cc", "-o", "gpu.o", cwd=peer)
        call("g++", "-shared", "leaky.o", "gpu.o", *runtime, *link_flags, "-o", "lib.so", cwd=peer)
        import_and_load(peer / "lib.so", CUDA.python)

    def edit():
        LEAKY_RELU.write(project.root, next(numbers), edit_only=True)
        opbuild(project, "op", "Lib")

    for folder in (peer, project.root):
        LEAKY_RELU.write(folder, next(numbers))
    call("g++", "-fPIC", *flags, "leaky.cc", cwd=peer)
    edit()
    show("edit of a .cu.cc file", in_turn(runs, opbuild=edit, nvcc=edit_by_hand))
