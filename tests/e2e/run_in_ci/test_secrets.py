"""A secret, wherever a user may put it, is in nothing that opbuild writes or prints."""

import gzip
import io
import json
import subprocess
import sys
import zipfile

import pytest

from support import prebuilt
from support.toolbox import OLD, call

pytestmark = pytest.mark.tensorflow

MARKER = "m4rker0f4s3cret"
FAILS = "import sys; print(*sys.argv); sys.exit(1)"
PACKS_ALL = """
import tarfile

def build_sdist(folder, config_settings=None):
    with tarfile.open(f"{folder}/ops-1.tar.gz", "w:gz") as archive:
        archive.add(".", "ops-1")
    return "ops-1.tar.gz"
"""
FILES = [".env", ".pypirc", "user.bazelrc", "pkg/credentials.json", "pkg/key.pem", "data/token"]


def secret(name):
    """Each place has its own secret, so that one being masked does not hide another."""
    return f"{MARKER}{name}"


def config():
    arguments = [
        f"https://me:{secret('a')}@example.invalid/x",
        f"https://example.invalid/x?token={secret('b')}",
        *("-H", f"Authorization: Bearer {secret('c')}"),
        f"--token={secret('d')}",
        *("--password", secret("e")),
    ]
    write = "import os, sys; print(*sys.argv, os.environ['MY_TOKEN']); open(sys.argv[1], 'w')"
    return f"""
        defines = ["API_KEY={secret("f")}"]
        copts = ["-DDB_PASSWORD={secret("g")}"]
        test = {json.dumps(["echo", f"--api-key={secret('h')}"])}
        [generate.made]
        command = {json.dumps(["python", "-c", write, "{generated}/made.h", *arguments])}
        inputs = ["data"]
        outputs = ["{{generated}}/made.h"]
        [bazel]
        remote_cache = "https://me:{secret("i")}@cache.invalid"
        flags = ["--remote_header=x-key={secret("j")}"]
    """


def contents(path):
    """Return a file's bytes; for an archive, those of all its members."""
    data = path.read_bytes()
    if path.suffix == ".whl":
        with zipfile.ZipFile(io.BytesIO(data)) as wheel:
            return b"".join(map(wheel.read, wheel.namelist()))
    return gzip.decompress(data) if path.suffix == ".gz" else data


def test_no_command_writes_a_secret_down(project, tmp_path):
    prebuilt.declare(project, keys=config())
    project.write_all({name: secret("k") for name in FILES})
    project.write_all({"pkg/__init__.py": "", "data/a.csv": "", "../backends/all.py": PACKS_ALL})
    project.write(".gitignore", "\n".join(FILES[2:]))
    call("git", "init", cwd=project.root)
    project.env |= {"MY_TOKEN": secret("l"), "GITHUB_ACTIONS": "true"}
    project.env["PIP_EXTRA_INDEX_URL"] = f"file://me:{secret('m')}@localhost/nowhere"
    del project.env["TOOL_CALLS"], project.env["PIP_LOG"]
    printed = []

    def run(*arguments, status=0):
        done = project.plain(*arguments)
        assert done.returncode == status, done.stderr
        printed.append(done.stdout + done.stderr)

    def make_sdist(status):
        hook = f"import opbuild.backend as backend; backend.build_sdist({str(tmp_path)!r})"
        env = project.env | {"PYTHONPATH": str(tmp_path / "backends")}
        options = {"cwd": project.root, "env": env, "capture_output": True, "text": True}
        done = subprocess.run([sys.executable, "-c", hook], **options)
        assert done.returncode == status, done.stderr
        printed.append(done.stdout + done.stderr)

    for command in ("all", "check", "dist", "lock"):
        run(command, "-v", "--json")
    failing = json.dumps(["python", "-c", FAILS, f"--token={secret('n')}"])
    run("all", "-v", "--json", f"--set=ops.Scale.test={failing}", status=1)
    run("op", "Scale", "-v", f'--set=ops.Scale.copts=["-DSECRET={secret("o")}", "-no"]', status=1)
    for _ in range(3):  # The last may be kept as a run with nothing to do.
        run("op", "Scale")
    run("status", "-v", "--json")
    project.edit("opbuild.toml", "[tensorflow]", 'dist.backend = "all"\n[tensorflow]')
    make_sdist(status=2)
    project.configure(OLD, '[dist]\nbackend = "all"\n[ops.Scale]\nsources = ["val.c"]\n')
    make_sdist(status=0)

    assert [line for text in printed for line in text.splitlines() if MARKER in line] == []
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    holders = [path for path in files if MARKER.encode() in contents(path)]
    assert {str(path.relative_to(project.root)) for path in holders} == set(FILES)
