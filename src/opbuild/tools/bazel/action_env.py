"""Which environment variables Bazel passes on to its actions and repository rules."""

from collections.abc import Sequence

from opbuild.tools.bazel import flags
from opbuild.tools.bazel.launcher import major

_FIRST_WITH_HOST_FLAG = 4
_FIRST_STRICT_BY_DEFAULT = 9
_STRICT_PATH = "/bin:/usr/bin:/usr/local/bin"


def inherited_variables(options: Sequence[str]) -> list[str]:
    """Return the variables that Bazel takes from the shell, as with `--action_env=NAME`."""
    settings = flags.values(options, "action_env", "host_action_env", "repo_env")
    return [setting for setting in settings if "=" not in setting]


def flags_to_pass(variable: str, options: Sequence[str], version: str) -> list[str]:
    """Return the flags to add so that every action gets the shell's value of `variable`.

    Use this for PATH and LD_LIBRARY_PATH, which Bazel passes on unless strict_action_env is set.
    """
    flag_names = ["action_env"]
    if major(version) >= _FIRST_WITH_HOST_FLAG:
        flag_names.append("host_action_env")
    missing = []
    for flag_name in flag_names:
        is_passed = not _is_strict(options, version)
        for setting in flags.values(options, flag_name):
            if setting.partition("=")[0] == variable:
                is_passed = setting == variable
        if not is_passed:
            missing.append(f"--{flag_name}={variable}")
    return missing


def of_every_action(options: Sequence[str], version: str) -> dict[str, str | None]:
    """Return the environment of a target's actions. A value of None means the shell's value."""
    variables: dict[str, str | None] = {"PATH": None, "LD_LIBRARY_PATH": None}
    if _is_strict(options, version):
        variables = {"PATH": _STRICT_PATH}
    for setting in flags.values(options, "action_env"):
        name, equals, value = setting.partition("=")
        variables[name] = value if equals else None
    return variables | {"TMPDIR": None}


def _is_strict(options: Sequence[str], version: str) -> bool:
    renamed = [word.replace("experimental_strict_", "incompatible_strict_") for word in options]
    is_strict = flags.is_on(renamed, "incompatible_strict_action_env")
    if is_strict is None:
        return major(version) >= _FIRST_STRICT_BY_DEFAULT
    return is_strict
