load("@python_version_repo//:py_version.bzl", "WHEEL_NAME")

genrule(
    name = "wheel",
    srcs = [
        "build_pip_package.py",
        "//tensorflow/core:libuser_ops.so",
        "//tensorflow/core:wrappers",
    ],
    outs = ["wheel_house/@WHEEL_NAME@"],
    cmd = "\"$$PYTHON_BIN_PATH\" $(location build_pip_package.py) $(@D) " +
          "$(location //tensorflow/core:libuser_ops.so) $(location //tensorflow/core:wrappers) " +
          WHEEL_NAME,
)
