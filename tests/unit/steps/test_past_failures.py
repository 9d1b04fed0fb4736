"""What `dist` advises if a check failed in a profile that it does not run."""

from unittest.mock import Mock

from opbuild.steps.dist.preflight import PastFailuresCheck


def test_the_advice_names_the_variant_once():
    library = Mock(table=Mock(python_files={}, test=[]), inputs=list)
    state = Mock(variant="old", unfinished_since=lambda step: 1)
    context = Mock()
    context.world.files().changed_after.return_value = False

    findings = PastFailuresCheck([library], [state]).evaluate(context).findings

    assert {each.in_variant("old").fix.count("--variant old") for each in findings} == {1}
