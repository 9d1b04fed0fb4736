"""The ops in tests/corpus, and the findings that their comments say they must draw."""

import re
import shutil

from support.toolbox import REPOSITORY

FOLDER = REPOSITORY / "tests/corpus"
_PLANTED = re.compile(
    r"^// ([a-z]+-[a-z]+)[:,].*?^(?:REGISTER_OP\(\"|UNARY_OP\(|ELEMENTWISE\()(\w+)",
    re.MULTILINE | re.DOTALL,
)


def declare(project, release, name):
    """Give a project one library, of corpus/NAME.cc and its gradients."""
    for file in ("corpus.h", f"{name}.cc", f"{name}_gradients.py"):
        shutil.copy(FOLDER / file, project.root)
    table = f'sources = ["{name}.cc"]\ngradient = "{name}_gradients.py"\n'
    project.configure(release, f"[ops.{name.title()}]\n{table}")


def planted(name):
    """Return the finding code of each op in a file."""
    return {op: code for code, op in _PLANTED.findall((FOLDER / f"{name}.cc").read_text())}


def findings_by_op(result):
    found = {}
    for finding in result.document["findings"]:
        if finding["op"]:
            found.setdefault(finding["op"], []).append(finding)
    return found


def checked_by_op(result):
    libraries = result.document["libraries"]
    return {op["name"]: op["checked"] for library in libraries for op in library["ops"]}
