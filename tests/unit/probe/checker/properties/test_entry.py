from opbuild.probe.checker.core.scenario import Scenario
from opbuild.probe.checker.properties.entry import Property, Situation
from support.fake_ops import call

SITUATION = Situation(subject=None, signatures={}, scenario=Scenario(call()), valid=None)


def test_an_experiment_has_the_entrys_test_arguments_and_tries():
    entry = Property("threads", print, frozenset(), arguments=lambda _: ("scenario", 4), tries=10)
    assert entry.experiment(SITUATION) == (print, "scenario", (4,), False, 10, False)


def test_only_a_test_of_the_gradient_imports_the_users_gradients():
    assert Property("gradient", print, frozenset()).experiment(SITUATION).uses_gradients
    assert not Property("values", print, frozenset()).experiment(SITUATION).uses_gradients
