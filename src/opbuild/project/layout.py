"""Where a project's files lie."""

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

    config_file: Path
    configured_dir: Path
    """The output folder that the config names. Variants and profiles have theirs inside it."""
    state_dir: Path
    private_dir: Path
    """The part of the state folder whose names nobody else relies on. Each variant has its own."""
    pch_dir: Path
    """The precompiled headers."""
    shims_dir: Path
    """Symlinks that provide the include folders which TensorFlow's wheel lacks."""
    generated_dir: Path
    notes_dir: Path
    """Small files that one step leaves for another step, or for a later run."""
    dist_dir: Path
    """The build backend's venv, and a wheel that is not verified yet."""
    own_bazel_dir: Path
    """The download folder for Bazel if the shared cache is not writable."""
    own_wheelhouse_dir: Path
    """The folder in which `fetch` keeps wheels if the shared cache is not writable."""
    cache_dir: Path
    venv_dir: Path | None
    """Where TensorFlow is installed, if it is installed into a venv."""
    variant: str | None = None
    profile: Profile = Profile.RELEASE
    family: Sequence["Layout"] = ()
    """The layouts of the config as it stands and of all its variants, chosen or not."""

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
            config_file=config_file,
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
    def is_plain(self) -> bool:
        """Whether it has neither a variant nor a profile, as the config's own paths assume."""
        return self.variant is None and self.profile is Profile.RELEASE

    @property
    def options(self) -> list[str]:
        """The words that choose it on a command line."""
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
        """The output folders that the config and its variants name."""
        return {self.configured_dir, *(relative.configured_dir for relative in self.family)}

    @property
    def is_first_variant(self) -> bool:
        """Whether it is the first by name of the variants that the config has."""
        names = [each.variant for each in self.family if each.variant]
        configured = [name for name in names if not name.startswith("_")]  # Not the build for pip.
        return self.variant == min(configured, default="")

    @property
    def root(self) -> Path:
        return self.config_file.parent

    def path(self, text: str) -> Path:
        """Return the path that some text in the config stands for."""
        return resolve_path(text, self.root)

    def optional_path(self, text: str | None) -> Path | None:
        """Return the path for a key that may be unset."""
        if not text:
            return None
        return self.path(text)

    def library_path(self, name: str, output: str | None) -> Path:
        """Return where a library is built. `output` is the key of that name in its table."""
        if self.is_plain:
            return self.configured_library_path(name, output)
        return self.output_dir / f"{name}.so"

    def configured_library_path(self, name: str, output: str | None) -> Path:
        """Return a library's path without a variant or a profile, which is what `libs` names."""
        return self.optional_path(output) or self.configured_dir / f"{name}.so"

    @property
    def lock_file(self) -> Path:
        return self.root / lockfile.FILE_NAME

    @property
    def module_dir(self) -> Path:
        """The folder of the ops' modules. Beside a library, Python would import that instead."""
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
        """Where the linker writes. gold puts that name in the library, so it must never vary."""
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
        """What `{generated}` stands for. It is relative, so that it is the same in any checkout."""
        return str(self.generated_dir.relative_to(self.root))

    @property
    def scripts_dir(self) -> Path:
        """The folder of the scripts that reproduce what `check` has found."""
        return self.private_dir / "reproduce" / self.profile.value

    @property
    def step_folders(self) -> list[Path]:
        """The folders that are wholly the steps' own, and that `clean` removes."""
        downloads = [self.own_bazel_dir, self.own_wheelhouse_dir]
        compiled = [self.in_profile(profile).objects_dir for profile in Profile]
        compiled += [self.pch_dir, self.shims_dir, self.generated_dir]
        return [*compiled, self.notes_dir, self.scripts_dir.parent, self.dist_dir, *downloads]
