load("//tensorflow:tensorflow.bzl", "tf_copts")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "framework",
    srcs = ["framework/answer.cc"],
    hdrs = ["framework/answer.h"],
    deps = ["@official//:framework"],
)

alias(
    name = "user_ops_op_lib",
    actual = "//tensorflow/core/user_ops:user_ops_op_lib",
)

BUILT_IN_OPS = glob(["ops/*.cc"], allow_empty = True)

cc_library(
    name = "ops",
    srcs = BUILT_IN_OPS,
    copts = tf_copts(),
    linkstatic = 1,
    deps = [":framework", ":user_ops_op_lib"],
    alwayslink = 1,
)

cc_library(
    name = "all_kernels",
    srcs = [],  # Kernels are listed here one by one.
    copts = tf_copts(),
    linkstatic = 1,
    deps = [":framework"],
    alwayslink = 1,
)

cc_binary(
    name = "libuser_ops.so",
    linkshared = 1,
    deps = [":all_kernels", ":ops"],
)

API_DEFS = glob(["api_def/base_api/*.pbtxt"], allow_empty = True)

GENERATE = "'@TENSORFLOW_PYTHON@' $(location //tools:generate_wrappers.py) $(location :libuser_ops.so)"

genrule(
    name = "wrappers",
    srcs = [":libuser_ops.so", "//tools:generate_wrappers.py"] + API_DEFS,
    outs = ["wrappers.json"],
    cmd = "\"$$PYTHON_BIN_PATH\" -c 'import @GENERATOR_IMPORTS@' && {} > $@".format(
        " ".join([GENERATE] + ["$(location %s)" % name for name in API_DEFS]) if BUILT_IN_OPS else "echo {}",
    ),
)
