load("//tensorflow:tensorflow.bzl", "tf_copts")
load("//tensorflow/core/platform:rules_cc.bzl", "cc_library")

cc_library(
    name = "user_ops_op_lib",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"], allow_empty = True),
    copts = tf_copts(),
    linkstatic = 1,
    visibility = ["//tensorflow/core:__pkg__"],
    deps = ["//tensorflow/core:framework"],
    alwayslink = 1,
)
