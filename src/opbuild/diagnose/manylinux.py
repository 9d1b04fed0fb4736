"""Findings that say why the wheel of ops cannot get a manylinux tag."""

from collections.abc import Sequence
from dataclasses import dataclass

from opbuild.model import Code, Finding, listing

_OLDER_SYSTEM = "such as a manylinux_2_28 container"
_NO_TAG = "If the wheel is only for systems like this one, set dist.manylinux = false."


@dataclass(frozen=True)
class Obstacles:
    """What one library needs that no manylinux tag allows."""

    library: str
    is_dependency: bool
    """Whether the wheel carries the library only because an op loads it."""
    new_symbols: Sequence[str] = ()
    """Symbols whose version is too new, each written as NAME@VERSION."""
    isa_level: str | None = None
    """The x86-64 level above the baseline that the library's ISA note asks for."""
    private_symbols: Sequence[str] = ()


def untaggable(obstacles: Obstacles, newest_glibc: str) -> list[Finding]:
    """Return an error for each kind of obstacle. `newest_glibc` is the newest tag's glibc."""
    library = obstacles.library
    problems = []
    if obstacles.new_symbols:
        cause = (
            f"needs {listing(obstacles.new_symbols)}, and auditwheel's newest tag, for "
            f"glibc {newest_glibc}, does not allow that"
        )
        problems.append((cause, f"Build {library} on an older system, {_OLDER_SYSTEM}."))
    if obstacles.isa_level:
        level = obstacles.isa_level
        cause = f"has an ISA note that requires {level}, and the tag promises any x86-64 processor"
        fix = (
            f"Build {library} without -mneeded and -Wl,-z,{level}. If the system adds the note, "
            f"as RHEL 9 does, use another system, {_OLDER_SYSTEM}."
        )
        problems.append((cause, fix))
    if obstacles.private_symbols:
        cause = f"needs {listing(obstacles.private_symbols)}, which only some systems export"
        problems.append((cause, f"Build {library} without those symbols, or link them statically."))

    other_fixes = [_NO_TAG]
    if obstacles.is_dependency:
        other_fixes.insert(0, f'Or add "{library}" to dist.external, and let users install it.')
    return [
        Finding(
            Code.BUILD_FAILED,
            f"The wheel of ops cannot get a manylinux tag: {library} {cause}.",
            " ".join([fix, *other_fixes]),
        )
        for cause, fix in problems
    ]
