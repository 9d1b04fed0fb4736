"""`check` with `xla = true`: each op gives its eager result under XLA, or is named."""

import pytest

from support import corpus
from support.bridge import bridged_project
from support.toolbox import NEW

pytestmark = [pytest.mark.tensorflow, pytest.mark.full]

TENSOR_UTIL = '#include "tensorflow/core/framework/tensor_util.h"'
# For each file of the corpus: the words of a reason, and the ops that it is true of.
UNSUPPORTED = {
    "healthy": {
        "the type string": "Backwards ParseDigits",
        "does not give the full shape": "Affine OnesOf Positives RaggedSum",
    },
    "training_healthy": {
        "the type string": "PlainBanner",
        "the type variant": "ListOf ListReversed",
        "the type resource": "ChannelBatch ChannelClose ChannelDequeue ChannelEnqueue ChannelOpen "
        "MaxKeepsOld RecordsClose RecordsNext RecordsOpen TableFind TableInsert TableOpen "
        "VariableGather",
    },
}


def check(base, name, keys="", status=0):
    project = bridged_project(base)
    corpus.declare(project, NEW, name, f"xla = true\n{keys}")
    return project, project.opbuild("check", status=status)


@pytest.mark.parametrize("name", ["healthy", "training_healthy"])
def test_every_healthy_op_agrees_or_is_unsupported_for_a_true_reason(tmp_path, name):
    _, result = check(tmp_path, name)
    findings = corpus.findings_by_op(result)
    reasons = {op: reason for reason, ops in UNSUPPORTED[name].items() for op in ops.split()}
    assert findings.keys() == reasons.keys()
    for op, (finding,) in findings.items():
        assert (finding["code"], reasons[op] in finding["message"]) == ("xla-unsupported", True)
    left_out = corpus.not_checked_by_op(result)
    for op, checks in corpus.checked_by_op(result).items():
        if "graph" in checks and op not in findings:
            assert "xla" in checks and "xla" not in left_out[op], (op, left_out[op])


def test_a_call_shows_a_kernel_that_keeps_its_input(tmp_path):
    project, result = check(tmp_path, "bridged", status=3)
    (finding,) = corpus.findings_by_op(result)["KeepsInput"]
    assert (finding["code"], finding["severity"]) == ("xla-unsupported", "warning")
    assert "its kernel keeps its input x after the call" in finding["message"]
    corpus.run_script(project, finding)

    project.edit("bridged.cc", "last = c->input(0);", "last = tensor::DeepCopy(c->input(0));")
    project.edit("bridged.cc", '"corpus.h"', '"corpus.h"\n' + TENSOR_UTIL)
    result = project.opbuild("check", status=3)
    assert "xla" in corpus.checked_by_op(result)["KeepsInput"]
    assert "KeepsInput" not in corpus.findings_by_op(result)


def test_an_op_keeps_its_own_xla_kernel(tmp_path):
    _, result = check(tmp_path, "xla", corpus.XLA_KEYS, status=3)
    assert list(corpus.errors_by_op(result)) == ["CompiledAsSum"]  # The bridge would have agreed.
