from pathlib import Path

import pytest

from opbuild.config.lockfile import Lock
from opbuild.diagnose import drift
from opbuild.model import Code, Finding
from opbuild.model.build_record import BuildRecord, BuiltFor
from support.facts import Words, error, tensorflow, warning

NOW = Lock(tools={"cc": "12"}, packages={"numpy": "2"})
OTHER = Finding(Code.NO_OPS, "No ops.")


@pytest.mark.parametrize(
    ("lock", "texts"),
    [
        (None, ("--locked ... opbuild.lock", "opbuild lock ... commit")),
        (Lock(packages={"numpy": "1"}), ("opbuild.lock", "opbuild clean", "locked 1, found 2")),
        (Lock(tools={"cc": "9"}, packages={}), (None, "Go back", "tools.cc ... packages.numpy")),
        (Lock(tools={"cc": "12"}), ("pin [packages].", "opbuild lock ... opbuild all")),
    ],
)
def test_a_lock_that_is_missing_different_or_partial_stops_the_build(lock, texts):
    findings = drift.against_lock(lock, NOW, ["tools", "packages"])
    assert list(findings) == [error("lock-drift", *texts)]


def test_a_lock_that_matches_what_is_needed_passes():
    assert list(drift.against_lock(Lock(tools={"cc": "12"}), NOW, ["tools"])) == []


def test_what_cannot_be_pinned_is_reported():
    ignored = drift.lock_ignored(Lock(request={"package": "old"}), {"package": "new"})
    assert ignored == warning("lock-drift", "opbuild.lock", "opbuild lock", "old ... new")
    edited = drift.clone_edited(Path("/tf"), ["a.cc"])
    assert edited == error("lock-drift", "/tf ... a.cc", "git diff ... tensorflow.patches")
    assert drift.no_wheel_to_lock() == warning("tensorflow-stale", "wheel", "opbuild all")
    conflict = error("tensorflow-broken", "conflict", "opbuild clean", "a\nb")
    assert drift.packages_conflict(["a", "b"]) == conflict


def test_a_record_says_what_a_library_was_built_for_and_with():
    built_for = BuiltFor("2.5.3", "0123456789abcdef", digest="same")
    record = BuildRecord(tensorflow=built_for, tools={"linker": "ld", "x": "x", "compiler": "gcc"})
    words = Words("installed ... 2.5.3 (commit 0123456789ab) with gcc; ld")
    assert drift.describe(record, "same") == words
    record = BuildRecord(tensorflow=BuiltFor("2.5.3"), tools={"compiler": "gcc"})
    assert drift.describe(record, "other") == Words("another build ... 2.5.3 with gcc")


def against(version, *findings):
    record = BuildRecord(tensorflow=BuiltFor(version))
    return drift.with_version_mismatch(findings, record, tensorflow("2.15.1"))


@pytest.mark.parametrize(
    "code",
    [
        *("abi-mismatch", "load-crash", "load-failed"),
        *("std-mismatch", "symbol-undefined", "tensorflow-mismatch"),
    ],
)
def test_another_version_in_the_record_replaces_the_errors_that_it_explains(code):
    symptom = Finding(Code(code), "Symptom.", detail="Output.")
    mismatch = error("tensorflow-mismatch", "2.15.0 ... 2.15.1", "2.15.0", "Symptom.\nOutput.")
    assert against("2.15.0", OTHER, symptom) == [mismatch, OTHER]
    assert against("2.15.1", OTHER, symptom) == [OTHER, symptom]


def test_a_mismatch_that_explains_nothing_is_at_most_a_warning():
    assert against("2.15.0", OTHER) == [warning("tensorflow-mismatch", detail=""), OTHER]
    assert drift.replace_symptoms(Finding(Code.TENSORFLOW_MISMATCH, ""), [OTHER]) == [OTHER]


def test_a_symbol_that_only_a_cpu_build_of_the_same_release_lacks_names_the_package():
    undefined = Finding(Code.SYMBOL_UNDEFINED, "It uses f.", "Add the source.")
    for_cuda, for_cpu = (BuildRecord(tensorflow=BuiltFor("2.15.1", cuda=c)) for c in ("12", None))
    named = error("symbol-undefined", "It uses f. ... CPU build", "tensorflow==2.15.1")
    assert drift.with_version_mismatch([undefined, OTHER], for_cuda, tensorflow()) == [named, OTHER]
    assert drift.with_version_mismatch([undefined], for_cpu, tensorflow()) == [undefined]
