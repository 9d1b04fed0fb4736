"""The search for the releases that break `import tensorflow`, on a model of an environment."""

import pytest

from opbuild.tf.downgrades import MOST_TRIALS, DowngradeSearch, Trial


class Model:
    """Each package has the releases 1 to 100, and 100 is installed. They are imported in order."""

    def __init__(self, newest_working, oldest_allowed=1, blames=True):
        self.newest_working = newest_working
        self.oldest_allowed = oldest_allowed
        self.blames = blames
        self.attempts = []

    def older_releases(self, name):
        return [str(number) for number in range(99, 0, -1)]

    def attempt(self, caps):
        self.attempts.append(caps)
        if any(int(version) < self.oldest_allowed for version in caps.values()):
            return None
        for name, newest in self.newest_working.items():
            if int(caps.get(name, 100)) > newest:
                involved = [name] * self.blames
                others = [other for other in self.newest_working if other not in involved]
                return Trial(False, 1, f"{name}.py:1", involved, others)
        return Trial(True)


@pytest.mark.parametrize("newest", [99, 98, 97, 64, 36, 2, 1])
def test_the_newest_working_release_is_found_in_a_few_trials(newest):
    model = Model({"first": 100, "culprit": newest, "last": 100})
    assert DowngradeSearch(model).caps() == {"culprit": str(newest)}
    assert len(model.attempts) <= 15
    assert all(set(caps) <= {"culprit"} for caps in model.attempts)


def test_the_latest_release_being_at_fault_takes_one_trial_after_the_first():
    model = Model({"culprit": 99})
    DowngradeSearch(model).caps()
    assert model.attempts == [{}, {"culprit": "99"}]


@pytest.mark.parametrize("odd_one", [37, 41, 68])
def test_a_release_that_is_broken_in_another_way_is_no_cure(odd_one):
    """protobuf 4.21.0 fails later in TensorFlow 2.8's import than the releases after it do."""

    class WithAnOddRelease(Model):
        def attempt(self, caps):
            trial = super().attempt(caps)
            if caps.get("culprit") == str(odd_one):
                return Trial(False, 2, "elsewhere.py:1", ["innocent"], ["culprit"])
            return trial

    model = WithAnOddRelease({"culprit": odd_one - 1, "innocent": 100})
    assert DowngradeSearch(model).caps() == {"culprit": str(odd_one - 1)}
    assert len(model.attempts) <= 18


def test_several_breaks_are_cured_one_after_another():
    assert DowngradeSearch(Model({"a": 90, "b": 100, "c": 99})).caps() == {"a": "90", "c": "99"}


def test_a_package_that_the_error_does_not_name_is_found_among_the_others():
    model = Model({"a": 100, "b": 100, "culprit": 97}, blames=False)
    assert DowngradeSearch(model).caps() == {"culprit": "97"}


def test_a_cure_is_found_just_above_the_releases_that_pip_refuses():
    assert DowngradeSearch(Model({"culprit": 41}, oldest_allowed=41)).caps() == {"culprit": "41"}
    assert DowngradeSearch(Model({"culprit": 40}, oldest_allowed=41)).caps() is None


def test_a_search_without_a_cure_ends():
    model = Model({f"package{number}": 0 for number in range(50)})
    assert DowngradeSearch(model).caps() is None
    assert len(model.attempts) == MOST_TRIALS
