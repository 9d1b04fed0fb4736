"""Reading the classes and functions that a Keras model names, without importing any of them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from opbuild.model.deployment import KerasModel, KerasObject
from opbuild.tf.file_kinds import KERAS_FILES
from opbuild.tools import archives

_KERAS_PACKAGES = ("keras", "tf_keras", "tensorflow")


def read(path: Path) -> KerasModel:
    """Read a .keras file, or the folder of an unzipped one. Raise ValueError if it is damaged."""
    try:
        config, metadata = map(json.loads, _texts(path))
    except RecursionError as error:
        raise ValueError("its JSON is nested too deeply") from error
    if not (isinstance(config, dict) and "class_name" in config and isinstance(metadata, dict)):
        raise ValueError("its config.json does not describe a model")
    entries = list(_entries(config))
    return KerasModel(
        saved_by=str(metadata.get("keras_version", "")),
        custom_objects=tuple(sorted(set(filter(None, map(_custom_object, entries))))),
        has_lambda=any(entry["class_name"] == "__lambda__" for entry in entries),
    )


def _texts(path: Path) -> list[bytes]:
    if not path.is_dir():
        with archives.open_zip(path) as archive:
            return [archives.read_metadata(archive, name) for name in KERAS_FILES]
    for name in KERAS_FILES:
        if (path / name).stat().st_size > archives.LARGEST_TEXT:
            raise ValueError(f"its {name} is larger than {archives.LARGEST_TEXT >> 20} MiB")
    return [(path / name).read_bytes() for name in KERAS_FILES]


def _entries(config: object) -> Iterator[dict[str, Any]]:
    """Yield each serialised object, at any depth."""
    pending = [config]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += value
        elif isinstance(value, dict):
            pending += value.values()
            if isinstance(value.get("class_name"), str):
                yield value


def _custom_object(entry: dict[str, Any]) -> KerasObject | None:
    name, module = entry["class_name"], entry.get("module")
    if name == "function":
        name = str(entry.get("config"))
    if not isinstance(module, str) or module == "builtins":
        # Keras saves no module for a function. Only a user's registered name has a ">".
        registered = [each for each in (name, str(entry.get("registered_name"))) if ">" in each]
        return KerasObject(registered[0], "") if registered else None
    if module.partition(".")[0] in _KERAS_PACKAGES:
        return None
    return KerasObject(name, module)
