"""A project in which `init` runs with a tiny TensorFlow."""

from collections import Counter
from pathlib import Path

import tomli

from opbuild.engine.files import read_text
from support import tiny
from support.tiny_project import TinyProject


class Adopter(TinyProject):
    def __init__(self, base, tensorflow):
        super().__init__(base)
        self.tensorflow = tensorflow
        self.env["PYTHONPATH"] = str(tensorflow.parent)

    def init(self, files, *assignments, name=None):
        """Write some files, run `init`, and return the config."""
        self.write_all(files)
        with self.environment():
            self.report, self.notices = tiny.init(
                self.root, *assignments, tensorflow=self.tensorflow, name=name
            )
        assert self.report.exit_code == 0
        self.calls = read_text(Path(self.env["TOOL_CALLS"])).splitlines()
        return tomli.loads((self.root / "opbuild.toml").read_text())

    def adopt(self, files, **options):
        """Return the config, having checked that it builds with the objects that `init` made."""
        config = self.init(files, **options)
        assert self.report.findings == []
        compiles = Counter()
        for line in self.calls:
            before, _, after = line.partition(" -o ")
            if " -c " in after:
                compiles[before, after.partition(" -c ")[2]] += 1
        assert set(compiles.values()) == {1}
        self.compiled = sorted(source for _, source in compiles)
        assert self.build(tensorflow=self.tensorflow).compiled == []
        return config

    def sources_given(self, action):
        """Return the project's sources that the compiler got with -c or with -E."""
        calls = map(str.split, self.calls)
        return {words[-1] for words in calls if action in words and words[-1].endswith(".cc")}
