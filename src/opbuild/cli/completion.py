"""Shell completion of op names and config keys. Typer completes commands and options."""

import typer

from opbuild.config.load import Options, load
from opbuild.config.schema import NAMED_TABLES, TABLES, Config
from opbuild.model import Failure


def op_names(context: typer.Context) -> list[str]:
    """Return the names that `opbuild op` accepts: each [ops.NAME], and the ops in `provides`."""
    names = set()
    for name, table in _config(context).ops.items():
        names.add(name)
        names.update(table.provides)
    return sorted(names)


def variant_names(context: typer.Context) -> list[str]:
    return list(_config(context).variants)


def config_keys(context: typer.Context) -> list[str]:
    """Return `KEY=` for each key that --set accepts in this project."""
    config = _config(context)
    tables = {name: table for name, table in TABLES.items() if name not in NAMED_TABLES}
    for kind in NAMED_TABLES:
        tables |= {f"{kind}.{name}": TABLES[kind] for name in getattr(config, kind)}
    keys = []
    for name, table in tables.items():
        keys += [f"{name}.{key}=" for key in table.model_fields]
    return keys


def _config(context: typer.Context) -> Config:
    """Load the config for the partly typed command line. On any error, return an empty config."""
    try:
        config, _origin = load(Options(context.params.get("config")), required=False)
    except Failure:
        return Config()
    return config
