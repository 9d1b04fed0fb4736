"""reference.py FOLDER: write the config's reference page and its JSON Schema there."""

import json
import sys
from pathlib import Path

from pydantic.json_schema import GenerateJsonSchema

from opbuild.config.schema import KINDS, TABLES, Config

INTRODUCTION = """\
<!-- Written by scripts/reference from src/opbuild/config/schema.py. -->

# opbuild.toml

Every key is optional. Paths are relative to the file, and a bare program name is looked up on
`PATH`. An unknown key is an error. [opbuild.toml.example](../opbuild.toml.example) is a file to
start from.

The file may be UTF-8, UTF-16 or UTF-32, with any line ends. It may be at most 1 MiB, and nested at
most 32 deep.

For completion in an editor that uses Taplo or Tombi, copy
[opbuild.schema.json](opbuild.schema.json) beside the config, and begin the config with:

```toml
#:schema ./opbuild.schema.json
```
"""


class ForToml(GenerateJsonSchema):
    """TOML has no null: a key is unset by leaving it out."""

    def nullable_schema(self, schema):
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema):
        generated = super().default_schema(schema)
        return {name: value for name, value in generated.items() if value is not None}

    def field_title_should_be_set(self, schema):
        return False


def json_schema():
    schema = Config.model_json_schema(schema_generator=ForToml)
    schema["$defs"]["OpTable"]["anyOf"] = [{"required": [kind]} for kind in KINDS]
    return {"$schema": ForToml.schema_dialect, **schema, "title": "opbuild.toml"}


def kind_of(key):
    if "anyOf" in key:
        return " or ".join(map(kind_of, key["anyOf"]))
    if "enum" in key:
        return ", ".join(f"`{json.dumps(value)}`" for value in key["enum"])
    kinds = key["type"] if isinstance(key["type"], list) else [key["type"]]
    return " or ".join(kinds).replace("array", "list of strings")


def page(schema):
    lines = [INTRODUCTION]
    for name, model in TABLES.items():
        table = schema["$defs"][model.__name__]
        lines += [f"## [{name.replace('ops', 'ops.NAME')}]", "", table["description"], ""]
        lines += ["| Key | Type | Meaning |", "|---|---|---|"]
        for key, about in table["properties"].items():
            default = about.get("default")
            shown = "" if default in (None, []) else f" Default: `{json.dumps(default)}`."
            lines.append(f"| `{key}` | {kind_of(about)} | {about['description']}{shown} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    folder, schema = Path(sys.argv[1]), json_schema()
    (folder / "config.md").write_text(page(schema))
    (folder / "opbuild.schema.json").write_text(json.dumps(schema, indent=2) + "\n")
