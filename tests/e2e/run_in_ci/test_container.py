"""examples/ci, as far as it can be checked without a Docker engine.

The image's folders are made below a temporary one, and this machine stands in for `apt-get`.
"""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
import yaml

from support import toolbox
from support.toolbox import NEW, REPOSITORY, call

pytestmark = [pytest.mark.full, pytest.mark.download]

EXAMPLE = REPOSITORY / "examples/ci"
# An id with no name, no home and no group. Whoever is not root runs the commands as themselves.
USER = {"user": 54321, "group": 54321, "extra_groups": []} if os.getuid() == 0 else {}


def test_actionlint_accepts_the_workflow():
    tools = toolbox.conda("actionlint", "actionlint", "shellcheck") / "bin"
    shellcheck = f"-shellcheck={tools / 'shellcheck'}"
    assert call(tools / "actionlint", shellcheck, EXAMPLE / "workflow.yml") == ""


@pytest.fixture
def root():
    """pytest's own folders are closed to other users."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


def build_image(root):
    """Returns the image's environment."""
    text = (EXAMPLE / "Dockerfile").read_text().replace("\\\n", "")
    text = re.sub(r"(?<=[ =])/(?=opt/|var/opbuild|usr/local/)", f"{root}/", text)
    env = {"PATH": f"{root}/usr/local/bin:/usr/bin:/bin"}
    for instruction, rest in re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE):
        if instruction == "FROM":
            toolbox.install_conda(root / "usr/local", "python=" + re.search(r"3\.\d+", rest)[0])
        elif instruction == "COPY":
            *sources, destination = rest.split()
            Path(destination.rpartition("/")[0]).mkdir(parents=True, exist_ok=True)
            call("cp", "--recursive", *sources, destination, cwd=REPOSITORY)
        elif instruction == "RUN" and not rest.startswith("apt-get"):
            call("sh", "-c", rest, env=os.environ | env, umask=0o022)
        elif instruction == "ENV":
            env.update([rest.split("=", 1)])
    return env


@pytest.mark.tensorflow
def test_the_workflows_commands_run_in_the_image_as_any_user(root):
    env = build_image(root) | {"HOME": "/", "CI": "true", "GITHUB_ACTIONS": "true"}
    wheels = shutil.copytree(NEW.wheelhouse, root / "wheels")
    env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels), "PIP_COMPILE": "0"}
    (job,) = yaml.safe_load((EXAMPLE / "workflow.yml").read_text())["jobs"].values()
    (saved,) = (step["with"]["path"] for step in job["steps"] if "/cache@" in step.get("uses", ""))
    assert env["OPBUILD_CACHE_DIR"] == f"{root}{saved}"
    (work := root / "work").mkdir()
    work.chmod(0o777)

    def sh(command, folder="."):
        runner = {"RUNNER_TEMP": str(work), "GITHUB_OUTPUT": str(work / "output")}
        return call("sh", "-ec", command, cwd=work / folder, env=env | runner, **USER)

    def run_job(name):
        sh(f"cp --recursive origin {name}")
        return "".join(sh(step["run"], name) for step in job["steps"] if "run" in step)

    made = shutil.ignore_patterns(".opbuild", "build")
    shutil.copytree(REPOSITORY / "examples/resampler", root / "example", ignore=made)
    sh(f"cp --recursive {root}/example origin && cd origin && opbuild lock && opbuild clean")

    assert re.search(r"::group::op:Resampler +ran", run_job("first"))
    sh(f"mv {root}{saved} kept && rm -r {root}/var/opbuild/* && cp -r kept {root}{saved}")
    log = run_job("second")

    assert re.search(r"::group::op:Resampler +restored(?s:.*)::group::test:Resampler +ran", log)
    first, second = (work / "output").read_text().splitlines()
    assert first == second
    assert re.fullmatch("key=[0-9a-f]{32}", first)
    sh("cmp first/build/Resampler.so second/build/Resampler.so")
