"""Opening a config as projects: one for the base config, and one for each variant."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from opbuild.config.load import Loaded, Options, load_all
from opbuild.config.schema import Config
from opbuild.config.toml_file import invalid
from opbuild.engine.api import BuildState, World
from opbuild.engine.store import Store
from opbuild.model import Failure, Profile, credentials, listing
from opbuild.project.layout import Layout
from opbuild.project.opening import Project
from opbuild.project.shipping_rule import ShippingRule
from opbuild.tools import places


@dataclass(frozen=True)
class Variants:
    """A project for each variant. The base config counts as a variant without a name."""

    state: BuildState
    chosen: list[Project]
    others: list[Project]

    @property
    def all(self) -> list[Project]:
        return [*self.chosen, *self.others]

    @property
    def config_file(self) -> Path:
        return self.chosen[0].layout.config_file

    @property
    def only(self) -> Project:
        """The one selected project. Raises if several variants are selected."""
        if len(self.chosen) > 1:
            names = listing(str(project.origin.variant) for project in self.chosen)
            raise invalid(f"This command takes one variant, not {names}.", "Give --variant once.")
        return self.chosen[0]

    @property
    def plain(self) -> Project:
        """The project of the base config, even if it is not selected."""
        return next(project for project in self.all if project.layout.variant is None)

    @property
    def built_files(self) -> set[Path]:
        """The declared outputs, plus the files that opbuild made earlier and nobody has edited."""
        gate = self.state.gate
        return {*outputs_of(self.all), *filter(gate.owns, gate.made)}

    @property
    def library_outputs(self) -> set[Path]:
        """The built files, except the outputs of generators."""
        generated = set().union(*(project.scope.generated for project in self.all))
        return self.built_files - generated

    @property
    def shipping_rule(self) -> ShippingRule:
        return ShippingRule(self.plain.scope, self.chosen[0].config.dist.include, self.built_files)

    def state_of(self, project: Project) -> BuildState:
        return self.state.of_variant(project.layout.variant)

    def outputs_without_overrides(self, options: Options) -> set[Path] | None:
        """Return the files that the config builds without --set, or None if it is then invalid."""
        projects = self.all
        if options.assignments:
            try:
                chosen, others = load_all(Options(self.config_file))
            except Failure:
                return None
            projects = _projects([*chosen, *others], self.state.world, Profile.RELEASE, None)
        return outputs_of(projects)


def open_variants(options: Options, *, required: bool = True) -> Variants:
    """Read the config file. If `required` is False, a missing file counts as an empty config."""
    return open_configs(*load_all(options, required=required), options.profile)


def open_project(options: Options, *, required: bool = True) -> tuple[Project, BuildState]:
    """Open the variant that the options select. Raise if they select several."""
    variants = open_variants(options, required=required)
    return variants.only, variants.state_of(variants.only)


def open_configs(
    chosen: Sequence[Loaded],
    others: Sequence[Loaded] = (),
    profile: Profile = Profile.RELEASE,
    folder_name: str | None = None,
) -> Variants:
    """Open configs that are already loaded. `folder_name` gives the first its own build folder."""
    config_file = chosen[0][1].document.path
    world = World(config_file.parent)
    _remember_credentials([config for config, _ in (*chosen, *others)], world)
    projects = _projects([*chosen, *others], world, profile, folder_name)
    layout = next(project.layout for project in projects if project.layout.variant is None)
    store = Store(layout.cache_dir, places.cache_limit(world))
    state = BuildState(world, store, layout.state_dir, layout.step_folders, profile)
    world.digest(config_file)
    return Variants(state, projects[: len(chosen)], projects[len(chosen) :])


def outputs_of(projects: Sequence[Project]) -> set[Path]:
    return set().union(*(project.outputs for project in projects))


def _remember_credentials(configs: Sequence[Config], world: World) -> None:
    """Register the credentials in the configs and the environment, so that output masks them."""

    def strings(value: object) -> Iterator[str]:
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            for member in value.values() if isinstance(value, dict) else value:
                yield from strings(member)

    dumps = [config.model_dump(exclude_unset=True, warnings=False) for config in configs]
    words = list(strings(dumps))
    credentials.remember([*words, *world.assignments()], harmless=f"{world.root} tensorflow")


def _projects(
    configs: Sequence[Loaded], world: World, profile: Profile, folder_name: str | None
) -> list[Project]:
    names = [origin.variant for _, origin in configs]
    names[0] = folder_name or names[0]
    all_layouts = []
    for (config, origin), name in zip(configs, names, strict=True):
        all_layouts.append(Layout.of(config, origin.document.path, world, name))
    projects = []
    for (config, origin), layout in zip(configs, all_layouts, strict=True):
        layout = replace(layout, profile=profile, all_layouts=all_layouts)
        projects.append(Project(config, origin, layout, world))
    return projects
