"""Where an installed op library looks for the shared libraries that its wheel does not carry."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from opbuild.tf import cuda_libraries
from opbuild.tools.python import pip

_SYSTEM_FOLDERS = ("/lib", "/lib64", "/usr/lib", "/usr/lib64")


def is_system_folder(folder: Path) -> bool:
    """Return whether the dynamic loader searches a folder without being told to."""
    is_multiarch = "-linux-" in folder.name
    return str(folder.parent if is_multiarch else folder) in _SYSTEM_FOLDERS


@dataclass(frozen=True)
class ExternalFolders:
    site_dirs: Sequence[Path]
    """The import path of the Python that the ops were built for."""
    is_for_this_machine: bool
    temporary_folder: Path | None = None
    """A folder that is removed after the build. Another user could then put a library there."""

    def folders_for(self, name: str, path: Path | None) -> list[Path]:
        """Return the folders to search for a library that the build found at `path`.

        A relative folder starts from the site-packages that the wheel is installed into.
        """
        folders = list(map(Path, cuda_libraries.pip_folders(name)))
        found_in = path.parent.resolve() if path else None
        if not found_in or is_system_folder(found_in):
            return folders
        if relative := self._in_the_environment(found_in):
            return [relative, *folders]
        is_temporary = self.temporary_folder and found_in.is_relative_to(self.temporary_folder)
        if self.is_for_this_machine and not is_temporary:
            return [*folders, found_in]
        return folders

    def _in_the_environment(self, folder: Path) -> Path | None:
        """If pip or conda installs libraries into `folder`, return its path from site-packages."""
        for site in filter(pip.is_site_dir, map(Path.resolve, self.site_dirs)):
            # site-packages is PREFIX/lib/pythonX.Y/site-packages, and MKL goes into PREFIX/lib.
            if folder.is_relative_to(site) or folder == site.parent.parent:
                return Path(os.path.relpath(folder, site))
        return None
