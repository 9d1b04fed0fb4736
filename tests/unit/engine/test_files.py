"""Reading and hashing files."""

from opbuild.engine import digests, files, typed_json


def test_text_is_read_without_a_byte_order_mark_and_only_from_a_file(box):
    box.write("marked").write_bytes(b"\xef\xbb\xbftext")
    names = ["marked", "absent", ".", "in.txt/a"]
    assert [files.read_text(box.root / name) for name in names] == ["text", "", "", ""]
    assert files.decode("a = 1".encode("utf-16")) == "a = 1"


def test_json_is_loaded_only_if_it_has_the_right_type(box):
    paths = [box.write("a", "[1]"), box.write("b", '["x"]'), box.root / "absent"]
    assert [typed_json.load(list[int], path) for path in paths] == [[1], None, None]


def test_digests_never_change_because_lock_files_hold_them(box):
    digest = digests.hash_file(box.write("a", "abc"))
    assert digest == digests.digest_of_bytes(b"abc") == "ba7816bf8f01cfea414140de5dae2223"
    assert digests.digest_of({"b": 1, "a": 2}) == digests.digest_of_bytes(b'{"a": 2, "b": 1}')
    assert list(map(digests.is_digest, [digest, digest[1:], "x" * 32])) == [True, False, False]
