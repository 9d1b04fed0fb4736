"""Faults put into opbuild on purpose: each takes one kind of input out of every key.

Histories that still pass with one of these could not have found that kind of fault.
"""

import re
from unittest import mock

from opbuild.engine.key import Key
from opbuild.engine.node import Discovered


def _leave_out_files(pattern):
    """Return patches that keep the files whose names match out of keys and discovered inputs."""
    add_files = Key.add_files

    def others(names):
        return [name for name in names if not re.search(pattern, str(name))]

    def add_the_others(key, snapshot):
        add_files(key, snapshot.only(others(snapshot.digests)))

    return [
        mock.patch.object(Key, "add_files", add_the_others),
        _filter_discovered("files", others),
    ]


def _filter_discovered(field, keep):
    """Return a patch that passes one field of each `Discovered` through a function."""
    initialise = Discovered.__init__

    def initialise_and_filter(discovered, *arguments, **keywords):
        initialise(discovered, *arguments, **keywords)
        object.__setattr__(discovered, field, keep(getattr(discovered, field)))

    return mock.patch.object(Discovered, "__init__", initialise_and_filter)


def _leave_out_variables():
    no_settings = mock.patch.object(Key, "add_variables", lambda key, variables: None)
    return [no_settings, _filter_discovered("variables", lambda names: ())]


def _leave_out_commands():
    return [mock.patch.object(Key, "add_command", lambda key, *arguments, **keywords: None)]


BLIND_SPOTS = {
    "commands": _leave_out_commands(),
    "variables": _leave_out_variables(),
    "response-files": _leave_out_files(r"\.rsp$"),
    "archive-members": _leave_out_files(r"\b(one|two)\.o$"),
    "link-targets": _leave_out_files(r"\b(linked\.h|chosen\.h|libshared\.so[.\d]*)$"),
    "rc-files": _leave_out_files(r"\.rc$"),
    "outside-repositories": [_filter_discovered("folders", lambda folders: ())],
}
