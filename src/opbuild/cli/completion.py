"""What the shell is offered, beyond commands and options."""

from opbuild.config.load import Options, load
from opbuild.config.schema import TABLES, Config
from opbuild.model.errors import Failure


def op_names() -> list[str]:
    return sorted({each for name, op in _config().ops.items() for each in (name, *op.provides)})


def config_keys() -> list[str]:
    tables = {name: table for name, table in TABLES.items() if name != "ops"}
    tables |= {f"ops.{name}": TABLES["ops"] for name in _config().ops}
    return [f"{name}.{key}=" for name, table in tables.items() for key in table.model_fields]


def _config() -> Config:
    try:
        return load(Options(), required=False)[0]
    except Failure:
        return Config()
