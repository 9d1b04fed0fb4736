"""The backend that `opbuild.backend` wraps in the sdist of a project that has no backend."""

import email
from pathlib import Path

from opbuild.config.load import Options
from opbuild.engine import disk
from opbuild.engine.api import query
from opbuild.project.variants import open_variants
from opbuild.steps.dist.python_part import PlainPackages
from opbuild.tools.python.own_tools import PackagingTools


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    """Pack the project's Python code as `dist` does, with the name and version of the sdist."""
    opened = open_variants(Options(Path.cwd()))
    project, world = opened.plain, opened.state.world
    headers = email.message_from_string(world.text(world.path("PKG-INFO")))
    identity = {key: headers[key] for key in ("name", "version") if key in headers}
    table = project.config.dist.model_copy(update=identity)
    modules = [library.module_name for each in opened.all for library in each.loadable_libraries]
    packages = PlainPackages(table, project.python.own_packages, list(dict.fromkeys(modules)))
    with disk.scratch() as folder, disk.scratch() as packed_dir:
        wheel = packages.fill(folder, opened.shipping_rule).wheel
        wheel.tag_for_this_machine(wheel.python_tags())
        packed = PackagingTools(world, query).pack(wheel.folder, packed_dir)
        disk.copy(packed, Path(wheel_directory, packed.name))
    return packed.name
