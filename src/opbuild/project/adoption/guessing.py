"""The files that a library seems to need, for where the linker cannot be asked."""

from pathlib import Path

from opbuild.project.adoption import reading
from opbuild.project.adoption.grouping import SourceGroup
from opbuild.project.cxx_files import CxxFiles, likelihood
from opbuild.tools.cxx import sourcefile


def add_support(
    group: SourceGroup, project: CxxFiles, *, with_cuda: bool, cuda_only: bool = False
) -> None:
    """Add the sources that its build file lists, or else those named after its files."""
    tried: set[str] = set()
    while names := _candidates(group, project, tried):
        for name in names:
            if name in group.readings or (cuda_only and not sourcefile.is_cuda(name)):
                continue
            found = reading.of_text(project, name, with_cuda=with_cuda)
            if not (found.ops or found.kernels or found.is_program):
                group.support[name] = found


def _candidates(group: SourceGroup, project: CxxFiles, tried: set[str]) -> list[str]:
    """Return the sources that go with the group's files, but for those files that were `tried`."""
    files = set(group.readings).union(*(found.headers for found in group.readings.values()))
    new = sorted(files - tried)
    tried.update(new)
    if new and group.built:
        return sorted(group.built.sources.intersection(project.sources))
    names = []
    for name in new:
        names += _named_after(name, project)
    return names


def _named_after(name: str, project: CxxFiles) -> list[str]:
    """Return the nearest source of each name that goes with x.h, such as x.cc and x_gpu.cu.cc."""
    stem = Path(name).name.partition(".")[0]
    prefixes = tuple(f"{stem}{ending}." for ending in ("", "_gpu", "_cuda", "_g", "_kernel"))
    named = [source for source in project.sources if source.rpartition("/")[2].startswith(prefixes)]
    nearest: dict[str, str] = {}
    for source in sorted(named, key=lambda source: likelihood(source, name)):
        nearest.setdefault(Path(source).name, source)
    return list(nearest.values())
