@VERSION_LINE@

def tf_copts():
    return ["-fno-exceptions", "-DEIGEN_MAX_ALIGN_BYTES=64", "-w", "-O0"]

def tf_custom_op_library(name, srcs = [], gpu_srcs = [], deps = []):
    native.cc_binary(
        name = name,
        srcs = srcs,
        copts = tf_copts(),
        linkshared = 1,
        deps = deps + ["//tensorflow/core:framework"],
    )
