import tarfile

from packaging.metadata import Metadata

from opbuild.tools.python import sdist_file
from opbuild.tools.python.sdist_file import Member, Sdist

HEADERS = b"Metadata-Version: 2.1\nName: ops\nVersion: 1\nLicense: One\n        \n        Two\n"
FILES = {"b/run.sh": Member(b"true", is_executable=True), "é.txt": Member(b"text")}


def test_the_bytes_depend_only_on_the_files_and_the_given_time(tmp_path):
    Sdist("ops-1", dict(FILES)).write(tmp_path / "ops-1.tar.gz", 1000)
    Sdist("ops-1", dict(reversed(FILES.items()))).write(tmp_path / "other", 1000)
    assert (tmp_path / "other").read_bytes() == (tmp_path / "ops-1.tar.gz").read_bytes()
    assert (tmp_path / "other").read_bytes()[4:8] == bytes(4)  # gzip's own timestamp.
    assert Sdist.read(tmp_path / "ops-1.tar.gz") == Sdist("ops-1", dict(FILES))
    with tarfile.open(tmp_path / "other") as archive:
        assert {(each.uid, each.uname, each.mtime) for each in archive} == {(0, "", 1000)}


def test_an_archive_that_was_packed_again_is_not_opbuilds(tmp_path):
    sdist, path = Sdist("ops-1", dict(FILES)), tmp_path / "ops-1.tar.gz"
    sdist.write(path, 0)
    assert sdist_file.is_ours(path)
    with tarfile.open(path, "w:gz") as archive:
        archive.add(sdist.unpack(tmp_path), "ops-1")
    assert not sdist_file.is_ours(path)
    path.write_text("not an archive")
    assert not sdist_file.is_ours(path)


def test_the_wheels_extras_replace_the_backends_and_are_dynamic():
    of_backend = HEADERS + b"Requires-Dist: numpy\n\nText\n\nRequires-Dist: text"
    of_wheel = (
        HEADERS + b'Requires-Dist: numpy\nProvides-Extra: tf\nRequires-Dist: a; extra == "tf"'
    )
    parsed = Metadata.from_email(sdist_file.with_dynamic_requirements(of_backend, of_wheel))
    assert (parsed.metadata_version, parsed.provides_extra) == ("2.2", ["tf"])
    assert list(map(str, parsed.requires_dist)) == ["numpy", 'a; extra == "tf"']
    assert parsed.dynamic == ["provides-extra", "requires-dist"]
    assert (parsed.license.split(), parsed.description) == (
        ["One", "Two"],
        "Text\n\nRequires-Dist: text",
    )


def test_a_newer_version_and_an_existing_mark_are_kept():
    metadata = HEADERS.replace(b"2.1", b"2.4") + b"Dynamic: requires-dist\n"
    parsed = Metadata.from_email(sdist_file.with_dynamic_requirements(metadata))
    assert (parsed.metadata_version, parsed.dynamic) == ("2.4", ["requires-dist", "provides-extra"])
