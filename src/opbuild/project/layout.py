"""The paths of a project's outputs, state and caches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from opbuild.config import lockfile
from opbuild.config.location import STATE_FOLDER
from opbuild.config.schema import Config
from opbuild.engine.api import World
from opbuild.engine.state_layout import private_part, variants_dir
from opbuild.model import Profile
from opbuild.tools import places
from opbuild.tools.places import resolve_path


@dataclass(frozen=True)
class Layout:
    """Every path that opbuild chooses, for one variant and profile. All are absolute."""

    root: Path
    config_file: Path
    lock_file: Path
    configured_dir: Path
    """The config's output folder. Each variant and profile uses a subfolder of it."""
    state_dir: Path
    private_dir: Path
    """The part of the state folder that only opbuild uses. Each variant has its own."""
    pch_dir: Path
    """The precompiled headers."""
    shims_dir: Path
    """Symlinks that provide the include folders which TensorFlow's wheel lacks."""
    generated_dir: Path
    notes_dir: Path
    """Small files that one step leaves for another step, or for a later run."""
    dist_dir: Path
    """The build backend's venv, and the wheel of ops until it is verified."""
    own_bazel_dir: Path
    """The download folder for Bazel if the shared cache is not writable."""
    own_wheelhouse_dir: Path
    """The folder in which `fetch` keeps wheels if the shared cache is not writable."""
    cache_dir: Path
    venv_dir: Path | None
    """The venv that opbuild installs TensorFlow into, or None if it uses no venv."""
    variant: str | None = None
    profile: Profile = Profile.RELEASE
    all_layouts: Sequence["Layout"] = ()
    """The layouts of the base config and of every variant, including those not selected."""

    @classmethod
    def of(cls, config: Config, config_file: Path, world: World, variant: str | None) -> "Layout":
        root = config_file.parent
        table = config.tensorflow
        venv = table.venv
        if "venv" not in table.model_fields_set:
            venv = world.variable("OPBUILD_VENV") or venv
            if variant:
                venv = f"{str(venv).rstrip('/')}-{variant}"
        venv_dir = None
        if venv and (table.source or table.package):
            venv_dir = resolve_path(venv, root)
        private_dir = private_part(root / STATE_FOLDER)
        if variant:
            private_dir = variants_dir(root / STATE_FOLDER) / variant
        return cls(
            root=root,
            config_file=config_file,
            lock_file=root / lockfile.FILE_NAME,
            configured_dir=resolve_path(config.build.output_dir, root),
            state_dir=root / STATE_FOLDER,
            private_dir=private_dir,
            pch_dir=private_dir / "pch",
            shims_dir=private_dir / "shims",
            generated_dir=private_dir / "generated",
            notes_dir=private_dir / "step-notes",
            dist_dir=private_dir / "dist",
            own_bazel_dir=private_dir / "bazel",
            own_wheelhouse_dir=private_dir / "wheelhouse",
            cache_dir=places.cache_dir(world),
            venv_dir=venv_dir,
            variant=variant,
        )

    def in_profile(self, profile: Profile) -> "Layout":
        return replace(self, profile=profile)

    @property
    def is_base_release(self) -> bool:
        """Whether this is the base config's release build, which the config's paths refer to."""
        return self.variant is None and self.profile is Profile.RELEASE

    @property
    def options(self) -> list[str]:
        """The command-line options that select this variant and profile."""
        if self.variant:
            return ["--variant", self.variant, *self.profile.option]
        return self.profile.option

    @property
    def output_dir(self) -> Path:
        folder = self.configured_dir / (self.variant or "")
        if self.profile is Profile.RELEASE:
            return folder
        return folder / str(self.profile.value)

    @property
    def configured_dirs(self) -> set[Path]:
        """The output folders of the base config and of every variant."""
        return {self.configured_dir, *(member.configured_dir for member in self.all_layouts)}

    @property
    def is_first_variant(self) -> bool:
        """Whether this variant is the first of the config's variants in alphabetical order."""
        names = [each.variant for each in self.all_layouts if each.variant]
        configured = [name for name in names if not name.startswith("_")]  # Skip the build for pip.
        return self.variant == min(configured, default="")

    def path(self, text: str) -> Path:
        """Resolve a path from the config, relative to the config's folder."""
        return resolve_path(text, self.root)

    def optional_path(self, text: str | None) -> Path | None:
        if not text:
            return None
        return self.path(text)

    def library_path(self, name: str, output: str | None) -> Path:
        """Return the path of a built library. `output` is the `output` key of its [ops] table."""
        if self.is_base_release:
            return self.configured_library_path(name, output)
        return self.output_dir / f"{name}.so"

    def configured_library_path(self, name: str, output: str | None) -> Path:
        """Return a library's path in the base config's release build. `libs` uses this path."""
        return self.optional_path(output) or self.configured_dir / f"{name}.so"

    @property
    def module_dir(self) -> Path:
        """The ops' Python modules. In one folder with NAME.so, Python would import the .so."""
        return self.output_dir / "python"

    @property
    def compile_commands(self) -> Path:
        return self.output_dir / "compile_commands.json"

    @property
    def wheels_dir(self) -> Path:
        if self.variant:
            return self.private_dir / "wheels"
        return self.state_dir / "wheels"

    @property
    def linking_dir(self) -> Path:
        """The linker's output folder. It must not vary: gold embeds the path in the library."""
        if self.variant:
            return self.state_dir / "variants" / self.variant / "objects"
        return self.state_dir / "objects"

    @property
    def objects_dir(self) -> Path:
        if self.profile is Profile.RELEASE:
            return self.private_dir / "objects"
        return self.private_dir / f"objects-{self.profile.value}"

    @property
    def generated(self) -> str:
        """The value of `{generated}`. The path is relative, so it is the same in every checkout."""
        return str(self.generated_dir.relative_to(self.root))

    @property
    def scripts_dir(self) -> Path:
        """The folder of the scripts that reproduce the bugs found by `check`."""
        return self.private_dir / "reproduce" / self.profile.value

    @property
    def timed_dir(self) -> Path:
        """The folder of the builds that `bench` compares with."""
        return self.private_dir / "timed" / self.profile.value

    @property
    def step_folders(self) -> list[Path]:
        """The folders that contain only files made by steps. `clean` removes them."""
        downloads = [self.own_bazel_dir, self.own_wheelhouse_dir]
        compiled = [self.in_profile(profile).objects_dir for profile in Profile]
        compiled += [self.pch_dir, self.shims_dir, self.generated_dir]
        kept = [self.notes_dir, self.scripts_dir.parent, self.timed_dir.parent]
        return [*compiled, *kept, self.dist_dir, *downloads]
