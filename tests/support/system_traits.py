"""Real libraries with the traits of systems that the tests cannot run on.

They replace a machine with a glibc that auditwheel does not know, and one with RHEL 9.
"""

from support.toolbox import call

NEW_SYMBOL = "two@GLIBC_2.99"
CALLS_TWO = "int two(); int val() { return two(); }\n"
ISA_NOTE = "-Wl,-z,x86-64-v2"


def library(project, *flags):
    """Build vendor/libtwo.so.1, which defines `two`. Return the flags that link an op with it."""
    project.write("vendor/two.c", "int two() { return 2; }")
    command = ["gcc", "-shared", "-fPIC", "two.c", "-Wl,-soname,libtwo.so.1", *flags]
    call(*command, "-o", "libtwo.so.1", cwd=project.root / "vendor")
    return ["vendor/libtwo.so.1", f"-Wl,-rpath,{project.root}/vendor"]


def library_of_a_new_glibc(project, *flags):
    """Like `library`, but `two` has a new version, as `sqrtf` has in glibc 2.43."""
    project.write("vendor/versions", "GLIBC_2.99 { global: two; };")
    return library(project, "-Wl,--version-script=versions", *flags)
