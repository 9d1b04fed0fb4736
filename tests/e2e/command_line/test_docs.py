"""The manual keeps up with the product."""

import json
import re
import shlex
import sys

import jsonschema
import pytest
import tomli
import typer

from opbuild.cli.commands import app
from opbuild.config.load import ConfigOrigin, Options, apply
from opbuild.config.schema import Config
from opbuild.config.toml_file import Document
from opbuild.model.findings import Code
from support.project import OPBUILD
from support.toolbox import OLD, REPOSITORY, call, script

PAGES = [REPOSITORY / "README.md", REPOSITORY / "CONTRIBUTING.md"]
PAGES += sorted((REPOSITORY / "docs").glob("*.md"))
SCHEMA = json.loads((REPOSITORY / "docs/opbuild.schema.json").read_text())


def page(name):
    return (REPOSITORY / "docs" / name).read_text()


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_configs_are_valid_and_links_lead_somewhere(path):
    text = path.read_text()
    for block in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        Config.model_validate(tomli.loads(block))
        jsonschema.validate(tomli.loads(block), SCHEMA)
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", text):
        headings = re.findall(r"^#+ (.*)", (path.parent / (target or path.name)).read_text(), re.M)
        assert not anchor or anchor in [each.lower().replace(" ", "-") for each in headings]


def commands_in(text):
    """The lines of its shell blocks."""
    return "".join(re.findall(r"```sh\n(.*?) *```", text, re.DOTALL)).splitlines()


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_commands_parse(path):
    text, group = path.read_text(), typer.main.get_command(app)
    for line in (*commands_in(text), *re.findall(r"`((?:opbuild |scripts/)[^`]*)`", text)):
        program, *words = shlex.split(re.sub(r"\[(--[\w -]+|[A-Z]+)\]", r"\1", line), comments=True)
        if program.startswith("scripts/"):
            assert (REPOSITORY / program).is_file()
        elif program == "opbuild" and words[0].startswith("-"):
            assert words[0] in [name for option in group.params for name in option.opts]
        elif program == "opbuild":
            # In prose, a command may go by its name alone.
            needs_argument = len(words) == 1 and words[0] in ("run", "bazel")
            arguments = ["ARGUMENT"] if needs_argument else words[1:]
            given = group.commands[words[0]].make_context(words[0], arguments).params
            options = Options(assignments=given["assignments"] or ())
            apply({}, ConfigOrigin(Document(path)), options)


@pytest.mark.tensorflow
def test_the_first_op_page_can_be_followed(project):
    script(project.bin / "opbuild", f'exec {shlex.join(OPBUILD)} "$@"')
    env = project.env | {"VIRTUAL_ENV": str(OLD.python.parents[1])}
    steps = commands_in(page("first-op.md").partition("## ")[2])
    assert "tf.Tensor([9.]" in call("sh", "-ec", "\n".join(steps), cwd=project.root, env=env)
    assert all(
        (project.root / name).exists()
        for name in re.findall(r"^\| `(.+?)`", page("first-op.md"), re.M)
    )


def test_the_readme_shows_the_examples_config():
    assert (REPOSITORY / "examples/resampler/opbuild.toml").read_text() in PAGES[0].read_text()


def test_the_reference_is_what_the_model_gives(tmp_path):
    call(sys.executable, REPOSITORY / "scripts/reference.py", tmp_path)
    for name in ("config.md", "opbuild.schema.json"):
        assert page(name) == (tmp_path / name).read_text(), "Run scripts/reference."


@pytest.mark.parametrize(
    "text",
    ["[biuld]", "[build]\ncxx11_abi = 2", "[build]\ncopts = '-O1'", "[ops.A]\nprovides = []"],
)
def test_the_schema_refuses_what_opbuild_refuses(text):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(tomli.loads(text), SCHEMA)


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


def test_the_index_lists_every_page():
    listed = set(re.findall(r"\]\(([\w-]+\.md)\)", page("README.md")))
    assert listed == {path.name for path in PAGES if path.parent.name == "docs"} - {"README.md"}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_each_table_has_as_many_rules_as_headings(path):
    for headings, rules in re.findall(r"^(\|.*)\n(\|---.*)", path.read_text(), re.MULTILINE):
        assert headings.count("|") == rules.count("|"), headings
