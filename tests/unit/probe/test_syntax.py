import ast
from pathlib import Path

from opbuild import probe


def test_every_file_of_the_probe_has_the_syntax_of_python_3_6():
    files = sorted(Path(probe.__file__).parent.rglob("*.py"))
    assert "examination.py" in [file.name for file in files]
    for file in files:
        ast.parse(file.read_text(), str(file), feature_version=(3, 6))
