"""`doctor FOLDER`: the custom ops of a SavedModel, and who has them."""

import re
import shlex
import shutil

import pytest

from support import model_files, prebuilt
from support.checkpoint import Checkpoint
from support.model_files import field
from support.project import Project
from support.toolbox import NEW, OLD, call

pytestmark = [pytest.mark.tensorflow, pytest.mark.xdist_group("saved-model")]

SAVE = """
import tensorflow as tf, scale

def save(folder, op):
    model = tf.Module()
    inner = tf.function(lambda x: tf.cond(x > 0, lambda: op(x), lambda: x))
    model.call = tf.function(lambda x: inner(x), input_signature=[tf.TensorSpec([])])
    tf.saved_model.save(model, folder)

save("custom", scale.scale)
save("plain", tf.square)
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("saved-model"))
    prebuilt.declare(project, keys='provides = ["Scale"]\n')
    project.opbuild("all")
    project.evaluate(SAVE)
    with Checkpoint(project) as checkpoint:
        yield checkpoint


@pytest.fixture
def project(built):
    return built.restore()


def advised_arguments(advice):
    return shlex.split(re.search("`opbuild (.*?)`", advice)[1])


def test_an_op_deep_in_functions_is_traced_to_its_module_which_lets_the_model_load(project):
    library = project.root / "build/Scale.so"
    result = project.opbuild("doctor", "custom")
    assert f"Scale: {library} (import scale)\n" in result.stderr
    assert result.document["model_ops"] == [
        {"name": "Scale", "path": str(library), "module": "scale"}
    ]
    code = "import scale, tensorflow as tf; print(float(tf.saved_model.load('custom').call(3.0)))"
    assert project.evaluate(code) == "6.0"


def test_a_model_of_tensorflows_own_ops_needs_nothing(project):
    assert "needs no custom op" in project.opbuild("doctor", "plain/saved_model.pb").stderr


@pytest.mark.full
def test_a_library_that_is_not_built_is_named_and_building_it_is_the_cure(project):
    project.opbuild("clean")
    assert "`opbuild op Scale`" in project.opbuild("doctor", "custom", status=3).finding(
        "op-missing"
    )
    project.opbuild("op", "Scale")
    project.opbuild("doctor", "custom")


@pytest.mark.full
@pytest.mark.parametrize("provides", ['["Scale"]', "[]"])
def test_the_advice_for_a_variant_that_is_not_built_can_be_followed(project, provides):
    variant = f"provides = {provides}\n[variants.v]\nbuild.jobs = 1"
    project.edit("opbuild.toml", 'provides = ["Scale"]', variant)
    result = project.opbuild("doctor", "custom", "--variant", "v", status=3)
    assert result.document["model_ops"] == [{"name": "Scale", "path": None, "module": None}]
    project.opbuild(*advised_arguments(result.finding("op-missing")))
    project.opbuild("doctor", "custom", "--variant", "v")


def test_a_folder_of_versions_leads_to_the_model_inside(project):
    shutil.copytree(project.root / "custom", project.root / "served/1")
    advice = project.opbuild("doctor", "served", status=3).finding("not-a-library")
    assert "(import scale)" in project.opbuild(*advised_arguments(advice)).stderr
    other = project.opbuild("doctor", "build", status=3).finding("not-a-library")
    assert "is a folder with no saved_model.pb" in other


@pytest.mark.full
def test_without_a_config_an_installed_packages_library_is_found(project):
    venv = project.root / "venv"
    call(OLD.base_python, "-m", "venv", "--without-pip", venv)
    (site,) = venv.glob("lib/*/site-packages")
    (site / "shared.pth").write_text(str(OLD.folder.parent))
    (project.root / "opbuild.toml").unlink()
    arguments = ("doctor", "custom", "--python", venv / "bin/python")
    assert project.opbuild(*arguments, status=3).document["findings"][0]["op"] == "Scale"

    (site / "theirs").mkdir()
    shutil.copy(project.root / "build/Scale.so", site / "theirs/_ops.so")
    assert f"{site}/theirs/_ops.so (in the package theirs)" in project.opbuild(*arguments).stderr

    (site / "theirs/_ops.so").write_bytes(b"libtensorflow_framework.so Scale")
    text = project.opbuild(*arguments, status=3).finding("op-missing")
    assert f"`opbuild doctor {site}/theirs/_ops.so` to see why" in text


def test_a_damaged_model_is_named(project):
    project.write("custom/saved_model.pb", "version https://git-lfs.example/spec/v1\n")
    assert "is damaged" in project.opbuild("doctor", "custom", status=2).finding("config-invalid")


@pytest.mark.full
def test_a_chunked_model_is_named_with_its_ops_and_with_tensorflows_refusal(project):
    """No pip package of TensorFlow can write this format, so the test writes it."""
    whole = (project.root / "custom/saved_model.pb").read_bytes()
    in_a_function = field(3, field(2, b"InAChunk"))
    parts = [((), whole), ((2, 2, 2, 1), in_a_function), ((2, 2, 1, 5), b"\xff a constant")]
    shutil.copytree(project.root / "custom/variables", project.root / "chunked/variables")
    path = project.root / "chunked/saved_model.cpb"
    for release, with_brotli in ((OLD, False), (NEW, True)):
        path.write_bytes(model_files.chunked_model(parts, with_brotli))
        result = project.opbuild("doctor", "chunked", "--python", release.python, status=3)
        assert [op["name"] for op in result.document["model_ops"]] == ["InAChunk", "Scale"]
        assert "without experimental_image_format" in result.finding("load-failed", "is a chunked")
    path.write_bytes(path.read_bytes()[:-9])
    assert "truncated" in project.opbuild("doctor", path, status=2).finding("config-invalid")


@pytest.mark.full
def test_a_graph_is_recognised_in_each_form_and_under_any_name(project):
    project.evaluate(
        "from tensorflow.python.saved_model.loader_impl import parse_saved_model as parse\n"
        "model = parse('custom'); graph = model.meta_graphs[0].graph_def\n"
        "open('text.txt', 'w').write(str(model))\n"
        "open('renamed.so', 'wb').write(model.SerializeToString())\n"
        "open('frozen.pb', 'wb').write(graph.SerializeToString())\n"
    )
    for name, kind in [("text.txt", "Saved"), ("renamed.so", "Saved"), ("frozen.pb", "GraphDef")]:
        result = project.opbuild("doctor", name)
        assert f"model: a {kind}" in result.stderr
        assert result.document["model_ops"][0]["module"] == "scale"


@pytest.mark.full
def test_a_model_without_its_checkpoint_does_not_load(project):
    shutil.rmtree(project.root / "plain/variables")
    assert "variables.index" in project.opbuild("doctor", "plain", status=3).finding("load-failed")
    code = "import tensorflow as tf; tf.saved_model.load('plain')"
    assert "variables" in project.plain("run", "python", "-c", code).stderr
