load(":config.bzl", "config")

config(name = "config")

cc_toolchain(
    name = "cc",
    all_files = "clang",
    compiler_files = "clang",
    dwp_files = "clang",
    linker_files = "clang",
    objcopy_files = "clang",
    strip_files = "clang",
    toolchain_config = ":config",
)

config_setting(
    name = "is_hermetic",
    define_values = {"hermetic_cc": "1"},
)

toolchain(
    name = "toolchain",
    target_settings = [":is_hermetic"],
    toolchain = ":cc",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)
