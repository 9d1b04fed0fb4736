"""`doctor` on libraries that others built: those in a published tensorflow-text wheel."""

import zipfile

import pytest

from support.toolbox import NEW, OLD, call, once

pytestmark = [pytest.mark.tensorflow, pytest.mark.download, pytest.mark.xdist_group("published")]


@pytest.fixture(scope="module")
def published():
    def fetch(folder):
        download = ["download", "--no-deps", "--dest", folder, "tensorflow-text==2.5.0"]
        call(OLD.python, "-m", "pip", *download)
        with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
            wheel.extractall(folder)

    return once("tensorflow-text", fetch)


@pytest.fixture(scope="module")
def libraries(published):
    return sorted(published.rglob("*.so"))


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


@pytest.mark.full
def test_the_wheel_itself(project, published):
    wheel = next(published.glob("*.whl"))
    result = project.opbuild("doctor", wheel, "--python", NEW.python, status=3)
    assert "cp39" in result.finding("wheel-mismatch")
    result = project.opbuild("doctor", wheel, "--python", OLD.python, status=3)
    assert "tensorflow-hub is not installed" in result.finding("dependency-missing")
    env = {"PYTHONPATH": str(project.write("site/tensorflow_hub.py", "").parent)}
    result = project.opbuild("doctor", wheel, "--python", OLD.python, env=env)
    paths = [library["path"] for library in result.document["libraries"]]
    assert f"{wheel}/tensorflow_text/python/ops/_whitespace_tokenizer.so" in paths

    any_python = project.root / "tensorflow_text-2.5.0-py3-none-any.whl"
    any_python.write_bytes(wheel.read_bytes())
    result = project.opbuild("doctor", any_python, "--python", NEW.python, env=env, status=3)
    assert result.codes() == ["tensorflow-mismatch"]
    assert "pip would replace" in result.finding("tensorflow-mismatch", "requires")
