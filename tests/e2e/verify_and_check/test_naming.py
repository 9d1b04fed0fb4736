import json

import pytest

from opbuild.tf import naming
from support.toolbox import NEW, OLD, call

GENERATED = """
import json, tensorflow as tf
print(json.dumps({op: f.__name__ for op, f in vars(tf.raw_ops).items() if op[0].isupper()}))
"""


@pytest.mark.tensorflow
@pytest.mark.parametrize("release", [OLD, NEW], ids=str)
def test_the_rule_is_tensorflows_own(release):
    generated = json.loads(call(release.python, "-c", GENERATED))
    assert len(generated) > 1000
    # A hidden op's function gets a leading underscore where its name is taken.
    assert {op: naming.function_name(op) for op in generated} == {
        op: function.lstrip("_") for op, function in generated.items()
    }
