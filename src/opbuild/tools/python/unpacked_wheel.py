"""Reading and editing an unpacked wheel: its files, its metadata and its tags."""

import platform
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from email import message_from_bytes
from email.message import Message
from pathlib import Path

from opbuild import __version__
from opbuild.engine import disk
from opbuild.tools.python import pip

_WHEEL = "Wheel-Version: 1.0\nGenerator: opbuild {version}\nRoot-Is-Purelib: false\n"
_PURE = ("py3", "none")
_ELF_MAGIC = b"\x7fELF"


@dataclass(frozen=True)
class UnpackedWheel:
    folder: Path

    @classmethod
    def create(cls, folder: Path, name: str, version: str, description: str) -> "UnpackedWheel":
        """Create an unpacked wheel that has only metadata. `description` is Markdown."""
        headers = [
            "Metadata-Version: 2.1",
            f"Name: {name}",
            f"Version: {version}",
            "Summary: Custom TensorFlow ops",
            "Requires-Python: >=3.6",
            "Description-Content-Type: text/markdown",
        ]
        info = f"{pip.canonical(name).replace('-', '_')}-{version}.dist-info"
        wheel = cls(folder)
        wheel.write(f"{info}/METADATA", "\n".join([*headers, "", description]))
        wheel.write(f"{info}/WHEEL", "")
        return wheel

    @property
    def info(self) -> str:
        """The name of the wheel's .dist-info folder."""
        return next(self.folder.glob("*.dist-info")).name

    @property
    def name(self) -> str:
        """The distribution's name as written in file names, with underscores."""
        return self.info.partition("-")[0]

    @property
    def packages(self) -> list[str]:
        return sorted(path.parent.name for path in self.folder.glob("*/__init__.py"))

    @property
    def requirements(self) -> list[str]:
        return self._headers("METADATA").get_all("Requires-Dist", [])

    def members(self) -> list[str]:
        paths = filter(Path.is_file, self.folder.rglob("*"))
        return sorted(str(path.relative_to(self.folder)) for path in paths)

    def elf_files(self) -> list[Path]:
        """Return the wheel's shared libraries and programs."""
        found = []
        for name in self.members():
            with (self.folder / name).open("rb") as stream:
                if stream.read(len(_ELF_MAGIC)) == _ELF_MAGIC:
                    found.append(self.folder / name)
        return found

    def members_naming(self, folder: Path) -> list[str]:
        """Return the files whose content has the path `folder`, not as part of a longer name."""
        spelling = re.escape(bytes(folder))
        # The search would be many times slower with the look-behind at the start.
        pattern = re.compile(rb"%s(?<![\w.-]%s)(?![\w.-])" % (spelling, spelling))
        return [
            name for name in self.members() if pattern.search((self.folder / name).read_bytes())
        ]

    def has(self, name: str | Path) -> bool:
        return (self.folder / name).exists()

    def write(self, name: str | Path, content: str | bytes) -> None:
        disk.write(self.folder / name, content)

    def add(self, name: str | Path, source: Path) -> None:
        disk.copy(source, self.folder / name, source.stat().st_mode & 0o777 | 0o200)

    def remove(self, name: str | Path) -> None:
        disk.remove(self.folder / name)

    def add_extras(self, requirements: Mapping[str, str]) -> None:
        """Declare an extra for each name and requirement. Skip extras that already exist."""
        taken = set(map(pip.canonical, self._headers("METADATA").get_all("Provides-Extra", [])))
        lines = []
        for name, requirement in requirements.items():
            extra = pip.canonical(name)
            if extra not in taken:
                taken.add(extra)
                lines.append(f"\nProvides-Extra: {extra}")
                lines.append(f'\nRequires-Dist: {requirement}; extra == "{extra}"')
        text = (self.folder / self.info / "METADATA").read_bytes()
        headers, _, description = text.partition(b"\n\n")
        headers = headers.rstrip(b"\n") + "".join(lines).encode()
        self.write(f"{self.info}/METADATA", headers + b"\n\n" + description)

    def python_tags(self) -> list[tuple[str, str]]:
        """Return the wheel's (Python, ABI) tags: ("py3", "none") if it has no compiled files."""
        libraries = [name for name in self.members() if name.endswith(".so")]
        if not libraries:
            return [_PURE]
        if versions := re.findall(r"\.cpython-(\d+)(\w*)-", " ".join(libraries)):
            return sorted({(f"cp{number}", f"cp{number}{flags}") for number, flags in versions})
        tags = [tag.split("-") for tag in self._headers("WHEEL").get_all("Tag", [])]
        return sorted({(python, abi) for python, abi, _ in tags}) or [_PURE]

    def tag_for_this_machine(self, python_tags: Iterable[tuple[str, str]]) -> None:
        """Give the wheel a plain `linux_*` platform tag, which auditwheel refines later."""
        lines = [f"Tag: {python}-{abi}-linux_{platform.machine()}\n" for python, abi in python_tags]
        if build := self._headers("WHEEL").get("Build"):
            lines.append(f"Build: {build}\n")
        self.write(f"{self.info}/WHEEL", _WHEEL.format(version=__version__) + "".join(lines))

    def _headers(self, name: str) -> Message:
        return message_from_bytes((self.folder / self.info / name).read_bytes())
