"""The stand-in tree with an op in user_ops, whose BUILD files a test can change."""

from opbuild.config.load import Options
from opbuild.project.variants import open_project
from opbuild.steps.plan import Plan, Policy
from support import standin
from support.standin import USER_OPS

GLOB = 'srcs = glob(["*.cc"])'
REGISTERS = 'REGISTER_OP("Resample");\n'


def lay_out(project):
    standin.lay_out(project.root / "tree", "script")
    project.write(f"tree/{USER_OPS}/Resampler.cc", '#include "Resampler.h"\n' + REGISTERS)
    project.write(f"tree/{USER_OPS}/Resampler.h", "")
    append(
        project, USER_OPS, 'op_rule(name = "Resampler.so", srcs = ["Resampler.cc", "Resampler.h"])'
    )
    declare(project, f'target = "//{USER_OPS}:Resampler.so"')
    return project


def append(project, package, text):
    path = project.root / "tree" / package / "BUILD"
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as stream:
        stream.write(f"\n{text}\n")


def declare(project, table):
    project.write("opbuild.toml", f'[tensorflow]\nsource = "tree"\n[ops.Resampler]\n{table}\n')


def tree_files(root):
    return Plan(*open_project(Options(root)), Policy()).tree_files


def ownership(project):
    return tree_files(project.root).ownership()


def owned(project):
    return {name.removeprefix(f"{USER_OPS}/") for name in ownership(project).op_owned}
