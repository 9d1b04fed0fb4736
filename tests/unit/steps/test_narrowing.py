import pytest

from opbuild.steps.ops.narrowing import narrowed

WHEEL = ["sm_60", "sm_70", "sm_80", "sm_89", "compute_90"]


@pytest.mark.parametrize(
    ("capabilities", "gpus", "expected"),
    [
        (WHEEL, [], ("compute_60",)),
        (["10.0", "9.0"], [], ("compute_90",)),
        (WHEEL, [86], ("sm_80",)),
        (WHEEL, [89, 89], ("sm_89",)),
        (WHEEL, [120], ("compute_90",)),
        (WHEEL, [75, 90], ("compute_90", "sm_70")),
        (["7.0", "sm_80"], [86], ("sm_80",)),
        (["8.0", "sm_90a"], [100], ("8.0",)),
        (WHEEL, [52], ()),
        (["sm_80"], [], ()),
        (["sm_80", "compute_80"], [], ()),
        ([], [80], ()),
    ],
)
def test_each_gpu_gets_the_code_that_it_would_run_from_a_full_build(capabilities, gpus, expected):
    assert narrowed(capabilities, gpus) == expected
