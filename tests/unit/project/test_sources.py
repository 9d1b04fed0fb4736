"""Warnings about an op's sources and flags."""

import pytest

from opbuild.model import Code


@pytest.mark.parametrize(
    ("keys", "message", "fix"),
    [
        ('sources = ["a.cc", "cfg.proto"]', "cfg.proto has no C, C++ or CUDA suffix", "[generate]"),
        ('include_dirs = ["{cuda_home}/include"]', "while CUDA is off", "cuda.enabled"),
        (
            'defines = ["V={tf_minr}"]',
            "{tf_minr} is not a known placeholder",
            "Did you mean {tf_minor}?",
        ),
        ('copts = ["-I{prefix}"]', "{prefix} is not a known placeholder", "tf_include, tf_version"),
    ],
)
def test_what_has_no_effect_is_a_warning(opened, keys, message, fix):
    if "sources" not in keys:
        keys += '\nsources = ["a.*", "a.h"]\nlinkopts = ["-Wl,-rpath,${origin}"]'
    project = opened(f"[ops.Lib]\n{keys}", dict.fromkeys(["a.cc", "a.h", "cfg.proto"], "")).only
    (finding,) = project.libraries["Lib"].warnings()
    assert (finding.code, finding.severity) == (Code.CONFIG_INVALID, "warning")
    assert message in finding.message
    assert fix in finding.fix
