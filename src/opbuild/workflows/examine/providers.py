"""Finds the libraries that define some ops, and proves them by loading them as a user would."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from opbuild.diagnose import op_packages, saved_model
from opbuild.model import Finding
from opbuild.model.deployment import ImportAttempt, OpModule, PackagedLibrary, Provider
from opbuild.model.report import ModelOp
from opbuild.project.importable import names_in
from opbuild.tf import naming
from opbuild.workflows.examine.examination import Examination


def report_model_ops(exam: Examination, ops: Sequence[str], saved_by: str = "") -> list[Provider]:
    """Report the library that defines each of a model's ops, or else why there is none."""
    if not ops:
        return []
    search = _Search(exam, ops)
    search.in_installed_packages()
    search.in_the_project()
    report, chosen = exam.report, []
    for op in ops:
        # The project's own build comes first, as it does under `opbuild run`.
        providers = sorted(search.providers[op], key=lambda provider: bool(provider.owner))
        report.notes += [f"{op}: {provider}" for provider in providers]
        chosen += providers[:1]
        if providers:
            module = providers[0].module.name if providers[0].module else None
            report.model_ops.append(ModelOp(op, providers[0].library, module))
        else:
            report.model_ops.append(ModelOp(op))
    report.findings += search.findings(saved_by)
    return chosen


def report_duplicate_ops(
    exam: Examination, ops: Sequence[str], owner: str, packages: Collection[str] = ()
) -> None:
    """Warn about each installed package, other than `owner`, that also defines one of `ops`.

    `packages` are the top-level packages of `owner`. An installed copy of `owner` is ignored.
    """
    search = _Search(exam, ops)
    for module in exam.installed.modules:
        if _without_version(module.distribution) != _without_version(owner):
            search.note_owner(module)
    for library in exam.installed.libraries():
        if library.package not in packages:
            search.try_library(library)
    for op in ops:
        if others := list(search.owners[op].values()):
            exam.report.findings.append(op_packages.defined_twice(op, [owner, *others]))


def libraries_by_op(module: OpModule, attempt: ImportAttempt) -> dict[str, Path]:
    """Return each of a module's ops that its import registered, with the library that has it."""
    found = {}
    for op in attempt.ops:
        if naming.function_name(op.name) in module.functions and attempt.mapped:
            shipped = [path for path in attempt.mapped if path in module.builds]
            named = (path for path in attempt.mapped if names_in(path, [op.name]))
            found[op.name] = shipped[0] if shipped else next(named, attempt.mapped[0])
    return found


def _without_version(owner: str) -> str:
    """Return the name in "NAME VERSION". An owner may also be a bare package name."""
    return owner.partition(" ")[0]


@dataclass
class _Search:
    """A search for the libraries that define `ops`, in installed packages and in the project."""

    exam: Examination
    ops: Sequence[str]
    providers: dict[str, list[Provider]] = field(default_factory=lambda: defaultdict(list))
    owners: dict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    """For each op, the installed packages that define it: a description of each, by name."""
    _failed: list[tuple[OpModule, ImportAttempt]] = field(default_factory=list)
    _unloadable: dict[str, Path] = field(default_factory=dict)

    def in_installed_packages(self) -> None:
        own = {library.path.resolve() for library in self.exam.project.loadable_libraries}
        tried = set()
        for module in self.exam.installed.modules:
            self.note_owner(module)
            if module.name not in tried and self._claimed_by(module):
                tried.add(module.name)
                self._try_module(module, module.distribution or module.name.partition(".")[0])
        with_modules = {name.partition(".")[0] for name in tried}
        own |= {each.library for found in self.providers.values() for each in found}
        for library in self.exam.installed.libraries():
            if library.path not in own and library.package not in with_modules:
                self.try_library(library)

    def in_the_project(self) -> None:
        modules = self.exam.project_modules()
        for module in filter(self._claimed_by, modules):
            self._try_module(module, "")
        for library in self.exam.project.loadable_libraries:
            if all(library.module_name != module.name for module in modules):
                # A library that exists but has no module has failed its `verify` step.
                self._unloadable.update(
                    dict.fromkeys(names_in(library.path, self.ops), library.path)
                )

    def note_owner(self, module: OpModule) -> None:
        """Count a wheel as an owner of its ops, even if another wheel hides its module."""
        for op in self._claimed_by(module) if module.distribution else ():
            described = f"{module.distribution} (import {module.name})"
            self.owners[op].setdefault(_without_version(module.distribution), described)

    def try_library(self, library: PackagedLibrary) -> None:
        named = names_in(library.path, self.ops)
        defined = self.exam.loader().defined_ops(library.path) if named else ()
        for op in named:
            if defined is None:
                self._unloadable.setdefault(op, library.path)
            elif op in defined:
                self._add(op, Provider(library.path, library.package))

    def findings(self, saved_by: str) -> Iterator[Finding]:
        missing = [op for op in self.ops if not self.providers[op]]
        for module, attempt in self._failed:
            claimed = self._claimed_by(module)
            needed = [op for op in claimed if op in missing]
            missing = [op for op in missing if op not in needed]
            if needed or module.distribution:
                finding = self.exam.why_unimportable(module, attempt)
                finding = op_packages.needed_by_model(finding, needed or claimed, module)
                yield finding if needed else finding.as_warning()
        for op in missing:
            yield self._op_missing(op, saved_by)
        for op in self.ops:
            if len(self.owners[op]) > 1:
                yield op_packages.defined_twice(op, list(self.owners[op].values()))

    def _claimed_by(self, module: OpModule) -> list[str]:
        """Return the wanted ops that a module declares, in its wheel's manifest or in its stub."""
        if builds := module.builds.values():
            return [op for op in self.ops if any(op in build.ops for build in builds)]
        return [op for op in self.ops if naming.function_name(op) in module.functions]

    def _try_module(self, module: OpModule, owner: str) -> None:
        attempt = self.exam.attempt_import([module.name], module.folders)
        if not attempt.ok:
            self._failed.append((module, attempt))
            return
        for op, library in libraries_by_op(module, attempt).items():
            if op in self.ops:
                self._add(op, Provider(library, owner, module))

    def _add(self, op: str, provider: Provider) -> None:
        if all(provider.library != known.library for known in self.providers[op]):
            self.providers[op].append(provider)
            if provider.owner:
                self.owners[op].setdefault(_without_version(provider.owner), str(provider))

    def _op_missing(self, op: str, saved_by: str) -> Finding:
        project = self.exam.project
        unbuilt = [each.name for each in project.loadable_libraries if not each.path.exists()]
        promised = [each.name for each in project.libraries.values() if op in each.table.provides]
        finding = saved_model.op_missing(
            op, saved_by, self.exam.tensorflow, self._unloadable.get(op), promised, unbuilt
        )
        return finding.in_variant(project.origin.variant)
