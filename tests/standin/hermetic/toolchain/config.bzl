load("@bazel_tools//tools/cpp:cc_toolchain_config_lib.bzl", "feature", "tool_path")

def _config(ctx):
    others = ["ar", "cpp", "ld", "nm", "objdump", "strip"]
    return cc_common.create_cc_toolchain_config_info(
        ctx = ctx,
        toolchain_identifier = "hermetic",
        target_system_name = "local",
        target_cpu = "k8",
        target_libc = "local",
        compiler = "clang",
        features = [feature(name = "supports_pic", enabled = True)],
        cxx_builtin_include_directories = ["/"],
        tool_paths = [tool_path(name = "gcc", path = "clang")] +
                     [tool_path(name = name, path = "/usr/bin/" + name) for name in others],
    )

config = rule(_config, provides = [CcToolchainConfigInfo])
