sh_binary(
    name = "build_pip_package",
    srcs = ["build_pip_package.sh"],
    data = [
        "//tensorflow/core:libuser_ops.so",
        "//tensorflow/core:wrappers",
        "//tools:pack.py",
    ],
)
