from pathlib import Path

import pytest

from opbuild.steps.dist.external import ExternalFolders

SITES = [Path("/no/venv/lib/python3.11/site-packages"), Path("/no/project")]


def folders(path, **options):
    search = ExternalFolders(SITES, **{"is_for_this_machine": True, **options})
    return list(map(str, search.folders_for(Path(path).name, Path(path))))


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/usr/lib/aarch64-linux-gnu/libfoo.so.1", []),
        ("/no/venv/lib/libmkl_rt.so.2", ["../.."]),
        ("/no/venv/lib/python3.11/site-packages/foo/lib/libfoo.so", ["foo/lib"]),
        ("/no/project/vendor/libfoo.so", ["/no/project/vendor"]),
        ("/usr/lib64/libcudnn_ops.so.9", ["nvidia/cudnn/lib", "nvidia/cu13/lib"]),
        ("/usr/lib64/libcusparseLt.so.0", []),
    ],
)
def test_the_folders_that_an_external_library_is_searched_in(path, expected):
    assert folders(path) == expected


def test_a_wheel_for_others_has_no_folder_of_this_machine():
    assert folders("/no/opt/libfoo.so", is_for_this_machine=False) == []


def test_the_folder_of_an_unpacked_sdist_is_not_kept():
    assert folders("/no/project/vendor/libfoo.so", temporary_folder=Path("/no/project")) == []
