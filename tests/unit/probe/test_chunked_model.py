import io

import pytest

from opbuild.probe import chunked_model, riegeli
from support import model_files


def reader(content):
    return riegeli.Reader(io.BytesIO(content), decompress=None)


@pytest.mark.parametrize("size", [1, *range(65380, 65440, 7), 200_000])
def test_records_are_read_wherever_a_block_header_interrupts_them(size):
    file = model_files.RiegeliFile()
    first, second = file.add(b"a" * size), file.add(b"b", b"cc")
    records = reader(file.content)
    assert (records.record_at(first), records.record_at(second)) == (b"a" * size, b"b")
    assert records.record_at(second + 1) == records.last_record() == b"cc"


def test_only_the_parts_that_can_name_an_op_are_read():
    in_graph, in_function = (2, 2, 1), (2, 2, 2, 1, 3)
    parts = [((), b"a"), (in_graph, b"b"), ((*in_graph, 5), b"constant"), (in_function, b"c")]
    found = chunked_model.parts(reader(model_files.chunked_model(parts)))
    assert sorted(found) == [("NodeDef", b"b"), ("NodeDef", b"c"), ("SavedModel", b"a")]


def test_a_file_that_is_cut_short_or_of_another_kind_is_rejected():
    content = model_files.chunked_model([((), b"a")])
    for damaged in (b"", content[:64], content[:80], content[:-1], content[:64] + bytes(80)):
        with pytest.raises(ValueError, match=r"Riegeli|no records|truncated|no chunk"):
            reader(damaged)
