"""Which nodes are in a run, and what each waits for."""

from opbuild.engine.graph import Graph
from support.fake_steps import FakeCheck, FakeStep


def test_each_node_is_added_once_after_its_needs_and_keeps_its_first_context():
    base = FakeStep()
    left, right = FakeStep(needs=[base, None]), FakeStep(needs=[base])
    top, graph = FakeStep(needs=[left, right]), Graph()
    assert graph.add([left], "first") == [base, left]
    assert graph.add([top, right], "second") == [right, top]
    assert graph.contexts == {base: "first", left: "first", right: "second", top: "second"}


def test_order_applies_within_a_variant_and_following_only_to_nodes_in_the_run():
    other, check, need, graph = FakeCheck(), FakeCheck(), FakeStep(), Graph()
    step = FakeStep(needs=[need], follows=[other, FakeStep("not in the run")])
    graph.add([other], "first")
    graph.add([step, check], "second", {FakeStep: (FakeCheck,)})
    assert graph.waits_for(step) == [need, check, other]
    assert graph.waits_for(check) == []


def test_nodes_that_run_alone_wait_for_every_other_variant_and_for_each_other():
    first, second, graph = FakeCheck(), FakeCheck(), Graph()
    builds = [FakeStep(), FakeStep()]
    graph.add([first, builds[0]], "first")
    graph.add([second, builds[1]], "second")
    graph.run_last_and_alone((FakeCheck,))
    assert (graph.waits_for(first), graph.waits_for(second)) == (builds, [first])
    assert graph.order_only[second] == []  # So it runs even if the first has failed.
