"""The ops in tests/corpus, and the findings that their comments say they must draw."""

import re
import shutil
import signal

from opbuild.diagnose.faults import WORDINGS
from support.toolbox import REPOSITORY

FOLDER = REPOSITORY / "tests/corpus"
XLA_KEYS = """\
include_dirs = ["{tf_include}/external/highwayhash", "{tf_include}/external/farmhash_archive/src"]
linkopts = ["-l:libtensorflow_cc.so.2"]
"""
"""What the table of corpus/xla.cc needs."""
_PLANTED = re.compile(
    r"^// ([a-z]+-[a-z]+)[:,].*?^"
    r"(?:REGISTER_OP\(\"|(?:UNARY_OP|ELEMENTWISE|SUM|READER|ADDER|NOISE)\()(\w+)",
    re.MULTILINE | re.DOTALL,
)


def source_of(name):
    (path,) = FOLDER.glob(f"{name}.*cc")
    return path


def declare(project, release, name, keys=""):
    """Give a project one library, of corpus/NAME.cc and its Python files."""
    for file in (*FOLDER.glob("*.h"), source_of(name), *FOLDER.glob(f"{name}_*.py")):
        shutil.copy(file, project.root)
    table = f'sources = ["{source_of(name).name}"]\n{keys}'
    for key, file in (("gradient", f"{name}_gradients.py"), ("reference", f"{name}_reference.py")):
        if (FOLDER / file).exists():
            table += f'{key} = "{file}"\n'
    project.configure(release, f"[ops.{name.title().replace('_', '')}]\n{table}")


def planted(name):
    """Return the finding code of each op in a file."""
    return {op: code for code, op in _PLANTED.findall(source_of(name).read_text())}


def findings_by_op(result):
    found = {}
    for finding in result.document["findings"]:
        if finding["op"]:
            found.setdefault(finding["op"], []).append(finding)
    return found


def checked_by_op(result):
    libraries = result.document["libraries"]
    return {op["name"]: op["checked"] for library in libraries for op in library["ops"]}


def not_checked_by_op(result):
    libraries = result.document["libraries"]
    return {op["name"]: op["not_checked"] for library in libraries for op in library["ops"]}


def errors_by_op(result):
    errors = {
        op: [finding for finding in findings if finding["severity"] == "error"]
        for op, findings in findings_by_op(result).items()
    }
    return {op: findings for op, findings in errors.items() if findings}


def run_script(project, finding):
    """Follow a finding's fix, and see that its script fails as the finding says."""
    assert finding["fix"].endswith(f"opbuild run python {finding['script']}")
    done = project.plain("run", "python", finding["script"])
    if killed := re.search(r"killed by (SIG\w+)", finding["message"]):
        assert done.returncode == -signal.Signals[killed[1]], done.stderr
    elif finding["code"] == "call-timeout":
        assert (done.returncode, "Timeout" in done.stderr) == (1, True), done.stderr
    else:
        assert done.returncode == 1, done.stdout
        kind = re.search(r"^(?:__main__\.)?Violation: ([\w-]+)", done.stderr, re.MULTILINE)
        assert kind, done.stderr
        assert WORDINGS[kind[1]].code.value == finding["code"]
