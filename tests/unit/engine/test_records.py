"""A record's format on disk."""

from dataclasses import replace

import pytest

from opbuild.engine import files, records
from opbuild.engine.folders import Folder
from opbuild.engine.records import Record
from support.fake_steps import SECRET_URL, WARNING

RECORD = Record(folders=((Folder("inc", suffixes=(".h",)), "1"),), findings=(WARNING,), result=7)


@pytest.mark.parametrize(
    ("content", "record"),
    [
        (records.encode(RECORD), RECORD),
        (records.encode(RECORD).replace(b"inc", b"ink"), None),
        (records.encode(replace(RECORD, format=1)), None),
        (files.checked({"outputs": 3}), None),
        (b"", None),
    ],
    ids=["intact", "altered", "old", "wrong type", "empty"],
)
def test_only_an_intact_record_is_read(tmp_path, content, record):
    (tmp_path / "record").write_bytes(content)
    assert records.read(tmp_path / "record") == record


def test_a_secret_in_a_finding_is_not_written():
    assert b"hunter2" not in records.encode(Record(findings=(replace(WARNING, detail=SECRET_URL),)))


def test_each_kind_of_discovered_input_tells_records_apart():
    fields = [{}, {"discovered": {"a": "1"}}, {"variables": {"a": "1"}}]
    fields += [{"folders": [(Folder(path), digest)]} for path, digest in ("a1", "a2", "b1")]
    assert len({Record(**each).discoveries_digest for each in fields}) == len(fields)


def test_each_step_has_its_own_short_file_name():
    steps = ["op:A", "op-A", "op", "op:a/b", "op:a b", "op:" + "x" * 300, "op:" + "x" * 301]
    names = list(map(records.file_name, steps))
    assert names[:3] == ["op-A", "op_A", "op"]
    assert len(set(names)) == len(steps)
    assert all(len(name) <= 100 and "/" not in name for name in names)
