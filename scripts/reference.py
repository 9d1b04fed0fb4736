"""reference.py FOLDER: write the config's reference page and its JSON Schema there."""

import json
import sys
from pathlib import Path

from pydantic.json_schema import GenerateJsonSchema

from opbuild.config.schema import KINDS, TABLES, Config, heading

INTRODUCTION = """\
<!-- Written by scripts/reference from src/opbuild/config/schema.py. -->

# opbuild.toml

Every key is optional. Paths are relative to the file, and a bare program name is looked up on
`PATH`. An unknown key is an error. [opbuild.toml.example](../opbuild.toml.example) is a file to
start from.

The file may be UTF-8, UTF-16 or UTF-32, with any line ends. It may be at most 1 MiB.

For completion in an editor that uses Taplo or Tombi, copy
[opbuild.schema.json](opbuild.schema.json) beside the config, and begin the config with:

```toml
#:schema ./opbuild.schema.json
```
"""


class ForToml(GenerateJsonSchema):
    """Generates a JSON Schema without nulls. TOML has no null: an unset key is simply omitted."""

    def nullable_schema(self, schema):
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema):
        generated = super().default_schema(schema)
        return {name: value for name, value in generated.items() if value is not None}

    def field_title_should_be_set(self, schema):
        return False


def json_schema():
    """Return the JSON Schema of opbuild.toml."""
    schema = Config.model_json_schema(schema_generator=ForToml)
    tables = schema["$defs"]
    # A variant has the same keys as the config, but its [ops.NAME] tables may be incomplete.
    tables["OpOverrides"] = dict(tables["OpTable"])
    tables["OpTable"]["anyOf"] = [{"required": [kind]} for kind in KINDS]
    overrides = tables["VariantTable"]["properties"]
    for name, key_schema in overrides.items():
        key_schema |= schema["properties"][name]
    overrides["ops"]["additionalProperties"] = {"$ref": "#/$defs/OpOverrides"}
    return {"$schema": ForToml.schema_dialect, **schema, "title": "opbuild.toml"}


def type_text(key_schema):
    """Return the "Type" cell for a key."""
    if "anyOf" in key_schema:
        return " or ".join(map(type_text, key_schema["anyOf"]))
    if "enum" in key_schema:
        return ", ".join(f"`{json.dumps(value)}`" for value in key_schema["enum"])
    types = key_schema["type"]
    if isinstance(types, str):
        types = [types]
    return " or ".join(types).replace("array", "list of strings").replace("object", "table")


def meaning_text(key_schema):
    """Return the "Meaning" cell for a key."""
    text = key_schema["description"]
    default = key_schema.get("default")
    if default not in (None, [], {}):
        text += f" Default: `{json.dumps(default)}`."
    return text


def page(schema):
    """Return the reference page, which has a section for each table of the config."""
    lines = [INTRODUCTION]
    for name, model in TABLES.items():
        table = schema["$defs"][model.__name__]
        lines += [f"## {heading(name)}", "", table["description"], ""]
        lines += ["| Key | Type | Meaning |", "|---|---|---|"]
        for key, key_schema in table["properties"].items():
            lines.append(f"| `{key}` | {type_text(key_schema)} | {meaning_text(key_schema)} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    schema = json_schema()
    (folder / "config.md").write_text(page(schema))
    (folder / "opbuild.schema.json").write_text(json.dumps(schema, indent=2) + "\n")
