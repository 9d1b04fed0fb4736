"""`doctor` on libraries that others built: those in a published tensorflow-text wheel."""

import zipfile

import pytest

from support.toolbox import NEW, OLD, call, once

pytestmark = [pytest.mark.tensorflow, pytest.mark.download, pytest.mark.xdist_group("published")]


@pytest.fixture(scope="module")
def libraries():
    def fetch(folder):
        download = ["download", "--no-deps", "--dest", folder, "tensorflow-text==2.5.0"]
        call(OLD.python, "-m", "pip", *download)
        with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
            wheel.extractall(folder)

    return sorted(once("tensorflow-text", fetch).rglob("*.so"))


@pytest.fixture(params=["one", pytest.param("all", marks=pytest.mark.full)])
def chosen(request, libraries):
    return [path for path in libraries if request.param == "all" or "whitespace" in path.name]


def test_healthy_under_the_matching_tensorflow(project, chosen):
    assert chosen
    for library in chosen:
        result = project.opbuild("doctor", library, "--python", OLD.python)
        assert all(op["python"] and op["devices"] for op in result.document["libraries"][0]["ops"])


def test_built_for_another_tensorflow(project, chosen):
    for library in chosen:
        result = project.opbuild("doctor", library, "--python", NEW.python, status=3)
        assert result.codes() == ["tensorflow-mismatch"]
