"""The ways in which ops can be built, side by side."""

from enum import Enum

VARIABLE = "OPBUILD_PROFILE"
"""It tells a dotted module which build to import."""


class Profile(str, Enum):
    RELEASE = "release"
    DEBUG = "debug"
    ASAN = "asan"

    @property
    def compiler_flags(self) -> list[str]:
        """What it adds for a library's own sources, after all other flags.

        NDEBUG stays defined, as it is in TensorFlow: it changes the layout of some classes.
        """
        return _COMPILER_FLAGS[self]

    @property
    def option(self) -> list[str]:
        """The words that choose it on a command line."""
        if self is Profile.RELEASE:
            return []
        return ["--profile", self.value]


# The fortified functions need optimisation, and would hide accesses from the sanitizer.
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
}
