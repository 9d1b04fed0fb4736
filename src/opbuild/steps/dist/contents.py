"""Adds the op libraries, their Python modules and their gradients to the wheel of ops."""

import json
import os
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from opbuild.diagnose import shipping
from opbuild.engine.api import Context, World
from opbuild.model import Failure
from opbuild.model.build_record import MANIFEST, Manifest, ShippedLibrary
from opbuild.model.facts import Load, Op
from opbuild.project import outputs, pymodule
from opbuild.project.library import XLA_BRIDGE, LoadableLibrary
from opbuild.project.packaging import name_in_wheel
from opbuild.steps.dist.evidence import evidence_for
from opbuild.steps.dist.preflight import VariantBuild
from opbuild.tf.patch_releases import comparable_flags
from opbuild.tools.python.unpacked_wheel import UnpackedWheel


def remove_outputs(wheel: UnpackedWheel, made: Collection[Path], world: World) -> None:
    """Remove any opbuild outputs that the build backend packed. They work only in the project."""
    packages = wheel.packages
    for name in filter(None, (name_in_wheel(path, packages, world) for path in made)):
        wheel.remove(name)
    for member in wheel.members():
        path = wheel.folder / member
        is_module = path.suffix in (".py", ".pyi") and outputs.is_module(path)
        if is_module or (path.suffix == ".whl" and outputs.has_manifest(path)):
            wheel.remove(member)


def add_stub(wheel: UnpackedWheel, module: str, text: str) -> None:
    """Add a module's type stub, and what a type checker needs before it uses one (PEP 561)."""
    path = Path(module.replace(".", "/"))
    wheel.write(f"{path}.pyi", text)
    packages = list(reversed(path.parents[:-1]))
    if not packages:  # Only a package can have the marker, so use a stub-only package.
        wheel.write(f"{module}-stubs/__init__.pyi", text)
        return
    # Other distributions share a namespace package, so py.typed must not go into it.
    own = next((each for each in packages if wheel.has(each / "__init__.py")), packages[-1])
    if not wheel.has(own / "py.typed"):
        wheel.write(own / "py.typed", "")


@dataclass(frozen=True)
class Contents:
    wheel: UnpackedWheel
    builds: Sequence[VariantBuild]
    context: Context

    def library_names(self) -> dict[str, dict[str, str]]:
        """Return each library's path in the wheel, by variant name and then by library name."""
        names = {}
        for build in self.builds:
            paths = {each.name: str(self._library_name(each, build)) for each in build.libraries}
            names[build.name or ""] = paths
        return names

    def add_libraries(self, build: VariantBuild) -> dict[Path, Path]:
        """Copy a variant's libraries into the wheel. Return each original with its copy."""
        copies = {}
        for library in build.libraries:
            name = self._library_name(library, build)
            self.wheel.add(name, library.path)
            copies[library.path] = self.wheel.folder / name
            if library.xla_bridge and library.xla_bridge not in copies:
                self.wheel.add(self._bridge_name(build), library.xla_bridge)
                copies[library.xla_bridge] = self.wheel.folder / self._bridge_name(build)
        return copies

    def add_python(self) -> None:
        """Add each library's module, type stub and gradients, and the manifest."""
        shipped: dict[str, list[ShippedLibrary]] = {}
        ops: dict[str, dict[str, Op]] = {}
        for build in self.builds:
            for library, verify in build.libraries.items():
                module = library.module_name
                if module not in shipped:
                    self._require_module_fits(library)
                load = self.context.result(verify).load
                shipped.setdefault(module, []).append(self._add(library, build, load))
                ops.setdefault(module, {}).update({op.name: op for op in load.ops})
        for module, builds in shipped.items():
            stem = module.replace(".", "/")
            self.wheel.write(f"{stem}.py", pymodule.shipped_text(builds, self.wheel.name))
            add_stub(self.wheel, module, pymodule.stub_text(list(ops[module].values())))
        manifest = Manifest(libraries=tuple(each for found in shipped.values() for each in found))
        self.wheel.write(f"{self.wheel.info}/{MANIFEST}", json.dumps(asdict(manifest), indent=2))

    def _library_name(self, library: LoadableLibrary, build: VariantBuild) -> Path:
        """Return a library's path in the wheel. With one variant, it can stay in its package."""
        if len(self.builds) == 1 and (name := self._in_a_package(library.configured_path)):
            return name
        return self._variant_folder(build) / f"{library.name}.so"

    def _bridge_name(self, build: VariantBuild) -> Path:
        return self._variant_folder(build) / XLA_BRIDGE

    def _variant_folder(self, build: VariantBuild) -> Path:
        return _own_folder(self.wheel) / (build.name or "default")

    def _add(self, library: LoadableLibrary, build: VariantBuild, load: Load) -> ShippedLibrary:
        """Add a library's gradient file and its list of headers. Return its manifest entry."""
        gradient = None
        if library.gradient:
            gradient = self._gradient_name(library.gradient)
            self.wheel.add(gradient, library.gradient)
        linked = {}
        for other in build.linked[library.name]:
            ops = self.context.result(build.libraries[other]).load.ops
            linked[str(self._library_name(other, build))] = tuple(op.name for op in ops)
        tensorflow = self.context.result(build.tensorflow).facts
        evidence, headers = evidence_for(library, build, self.context), None
        if not evidence.obstacle:  # A file of its own, which an exact match never reads.
            headers = str(self._variant_folder(build) / f"{library.name}.headers.json")
            listed = {"flags": comparable_flags(tensorflow), "headers": evidence.headers}
            self.wheel.write(headers, json.dumps(listed, indent=0))
        package = build.package(self.context)
        return ShippedLibrary(
            name=library.name,
            module=library.module_name,
            tensorflow=tensorflow.version,
            cxx11_abi=tensorflow.cxx11_abi,
            cuda=tensorflow.is_cuda_build,
            path=str(self._library_name(library, build)),
            gradient=str(gradient) if gradient else None,
            ops=tuple(op.name for op in load.ops),
            xla_bridge=str(self._bridge_name(build)) if library.xla_bridge else None,
            xla_constants=load.xla_constants,
            linked=linked,
            requirement="==".join(package) if package else None,
            headers=headers,
            exact_because=evidence.obstacle,
        )

    def _gradient_name(self, path: Path) -> Path:
        """Return a gradient's path in the wheel: in the user's code, or else by the libraries."""
        if name := self._in_a_package(path):
            return name
        # The file may be in a namespace package, or be a top-level module of the wheel.
        as_in_the_project = name_in_wheel(path, self.wheel.packages, self.context.world)
        for name in filter(None, [as_in_the_project, Path(path.name)]):
            packed = self.wheel.folder / name
            if packed.is_file() and packed.read_bytes() == path.read_bytes():
                return name
        return name_outside_packages(path, self.wheel, self.context.world)

    def _require_module_fits(self, library: LoadableLibrary) -> None:
        module = library.module_name
        package, dot, _ = module.partition(".")
        folder = library.package_dir if dot and not self.wheel.has(package) else None
        # Without an __init__.py it is only a namespace package, and no code is missing.
        if folder and self.context.world.is_file(folder / package / "__init__.py"):
            raise Failure(shipping.package_is_left_out(module, library.name))
        stem = module.replace(".", "/")
        if self.wheel.has(f"{stem}.py") or self.wheel.has(f"{stem}/__init__.py"):
            raise Failure(shipping.module_is_hidden(module, library.name))

    def _in_a_package(self, path: Path) -> Path | None:
        name = name_in_wheel(path, self.wheel.packages, self.context.world)
        if name and name.parts[0] in self.wheel.packages:
            return name
        return None


def name_outside_packages(path: Path, wheel: UnpackedWheel, world: World) -> Path:
    """Return the path in the wheel for a user's file that is not in any package."""
    relative = os.path.relpath(path, world.root)
    return _own_folder(wheel) / "python" / relative.replace("../", "_up/")


def _own_folder(wheel: UnpackedWheel) -> Path:
    """Return opbuild's folder in the wheel. It is unique, and its dot makes it unimportable."""
    return Path(f"{wheel.name}.ops")
