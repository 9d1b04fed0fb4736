"""The build profiles. Builds with different profiles can exist together."""

from enum import Enum

VARIABLE = "OPBUILD_PROFILE"
"""The environment variable that selects which profile's build a module in a package imports."""


class Profile(str, Enum):
    RELEASE = "release"
    DEBUG = "debug"
    ASAN = "asan"
    PROFILING = "profiling"

    @property
    def compiler_flags(self) -> list[str]:
        """The flags that the profile adds for a library's own sources, after all other flags.

        NDEBUG stays defined, as in TensorFlow, because it changes the layout of some classes.
        """
        return _COMPILER_FLAGS[self]

    @property
    def option(self) -> list[str]:
        """The command-line arguments that select this profile."""
        if self is Profile.RELEASE:
            return []
        return ["--profile", self.value]


# _FORTIFY_SOURCE needs optimisation, and would hide memory accesses from the sanitizer.
_COMPILER_FLAGS = {
    Profile.RELEASE: [],
    Profile.DEBUG: ["-O0", "-g", "-U_FORTIFY_SOURCE"],
    Profile.ASAN: [
        "-O1",
        "-g",
        "-U_FORTIFY_SOURCE",
        "-fsanitize=address",
        "-fno-omit-frame-pointer",
    ],
    Profile.PROFILING: ["-g1", "-fno-omit-frame-pointer"],
}
