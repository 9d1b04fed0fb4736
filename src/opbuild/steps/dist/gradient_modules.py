"""Adds to the wheel of ops the modules that a gradient file imports from its own folder."""

from pathlib import Path

from opbuild.project.packaging import name_in_wheel
from opbuild.project.script_inputs import imported_by
from opbuild.project.shipping_rule import ShippingRule
from opbuild.steps.dist.contents import name_outside_packages
from opbuild.tools.python.unpacked_wheel import UnpackedWheel


def add_modules_beside(gradient: Path, wheel: UnpackedWheel, rule: ShippingRule) -> None:
    """Add the modules that a gradient file imports, unless they are in the wheel's packages."""
    world = rule.world

    def is_in_the_wheel(path: Path) -> bool:
        name = name_in_wheel(path, wheel.packages, world)
        return bool(name and wheel.has(name.parts[0]))

    if is_in_the_wheel(gradient):
        return
    base = gradient.parent
    while world.is_file(base / "__init__.py") and base != base.parent:
        base = base.parent
    found = [gradient]
    for module in found:  # The list grows.
        for path in imported_by(world.text(module), module.parent, [base], world):
            if not (path in found or path in rule.built or is_in_the_wheel(path)):
                found.append(path)
    rule.require(dict.fromkeys(found[1:], f"{world.name(gradient)} imports this file."))
    for path in found[1:]:
        wheel.add(name_outside_packages(path, wheel, world), path)
