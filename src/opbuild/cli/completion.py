"""What the shell is offered, beyond commands and options."""

import typer

from opbuild.config.load import Options, load
from opbuild.config.schema import TABLES, Config
from opbuild.model.errors import Failure


def op_names(context: typer.Context) -> list[str]:
    return sorted(
        {each for name, op in _config(context).ops.items() for each in (name, *op.provides)}
    )


def config_keys(context: typer.Context) -> list[str]:
    tables = {name: table for name, table in TABLES.items() if name != "ops"}
    tables |= {f"ops.{name}": TABLES["ops"] for name in _config(context).ops}
    return [f"{name}.{key}=" for name, table in tables.items() for key in table.model_fields]


def _config(context: typer.Context) -> Config:
    try:
        return load(Options(context.params.get("config")), required=False)[0]
    except Failure:
        return Config()
