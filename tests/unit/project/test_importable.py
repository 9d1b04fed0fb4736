from opbuild.model.deployment import SearchPath
from opbuild.project import pymodule
from opbuild.project.importable import Importable
from support.facts import op

LINKED = "libtensorflow_framework.so.2"


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def generated(stem):
    return {f"{stem}.py": pymodule.signed(""), f"{stem}.pyi": pymodule.stub_text([op()])}


def test_only_what_python_would_import_is_listed(tmp_path):
    hidden = ["second/theirs/_ops.so", "first/env/lib/_ops.so", "first/build/Scale.so"]
    write(tmp_path, dict.fromkeys(["first/theirs/_ops.so", *hidden], LINKED))
    others = ["env/pyvenv.cfg", "build/Scale.so.opbuild.json", "plain.so", "own.py", "own.pyi"]
    write(tmp_path / "first", dict.fromkeys(others, "a") | generated("build/python/scale"))
    write(tmp_path, generated("second/mine/ops") | generated("elsewhere/ops"))
    (tmp_path / "second/mine/loop").symlink_to(tmp_path / "second/mine")

    folders = (tmp_path / "first", tmp_path / "second")
    found = Importable.scan(SearchPath(folders, {"hooked": (tmp_path / "elsewhere",)}))
    assert [module.name for module in found.modules] == ["mine.ops", "hooked.ops"]
    assert "scale" in found.modules[0].functions
    assert [each.path for each in found.libraries()] == [tmp_path / "first/theirs/_ops.so"]


def test_imports_are_followed_by_reading_the_sources(tmp_path):
    sources = {
        "mine/layers.py": "from . import near\nfrom helper import f\nimport absent",
        "mine/near.py": "try:\n import optional\nexcept ImportError:\n pass",
        "mine/__init__.py": "import os, large\nif TYPE_CHECKING:\n import typed",
        "mine/unused.py": "import other",
        "helper.py": "import scale",
        "large/__init__.py": "import other",
    }
    write(tmp_path, sources | generated("scale") | generated("other"))
    found = Importable.scan(SearchPath((tmp_path,)))
    imports = found.imports_of("mine.layers")
    assert imports.found == {"mine", "mine.layers", "mine.near", "helper", "scale", "large"}
    assert imports.missing == {"absent"}
    assert found.source_of("../mine") is found.source_of("a" * 300) is None
