"""The manual keeps up with the product."""

import json
import re

import pytest
import tomli
import typer

from opbuild.cli.commands import app
from opbuild.config.schema import Config
from opbuild.model.findings import Code
from support.toolbox import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def page(name):
    return (REPOSITORY / "docs" / name).read_text()


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_configs_are_valid_and_links_lead_somewhere(path):
    text = path.read_text()
    for block in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        Config.model_validate(tomli.loads(block))
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", text):
        headings = re.findall(r"^#+ (.*)", (path.parent / (target or path.name)).read_text(), re.M)
        assert not anchor or anchor in [each.lower().replace(" ", "-") for each in headings]


def test_every_code_is_listed_with_its_status():
    listed = dict(re.findall(r"^\| `([a-z-]+)` \| (\d?)", page("troubleshooting.md"), re.M))
    assert listed.keys() == {code.value for code in Code}
    assert all(Code(name).exit_status == int(status) for name, status in listed.items() if status)


def test_every_command_and_option_is_listed():
    text = page("commands.md")
    for name, command in typer.main.get_command(app).commands.items():
        assert f"`opbuild {name}" in text
        assert all(option.opts[0] in text for option in command.params if option.opts[0][0] == "-")


def test_the_json_example_has_the_real_fields(project):
    (block,) = re.findall(r"```json\n(.*?)```", page("commands.md"), re.DOTALL)
    project.write("opbuild.toml", '[tensorflow]\npython = "python3"\nsource = "."\n')
    failed = project.opbuild("status", status=2).document
    planned = project.opbuild("status", "--set", "tensorflow.package=tensorflow").document
    shown = json.loads(block)
    assert shown.keys() == planned.keys()
    assert shown["steps"][0].keys() == planned["steps"][0].keys()
    assert shown["findings"][0].keys() == failed["findings"][0].keys()
