"""`compile_commands`: the compilation database, where clangd looks for it."""

import json

from opbuild.engine import files
from opbuild.engine.context import Context
from opbuild.engine.digests import digest_of
from opbuild.engine.job import Job
from opbuild.engine.key import Key
from opbuild.engine.node import Discovered, Outcome
from opbuild.engine.step import Step
from opbuild.model.credentials import redact_words
from opbuild.steps.ops.recipe import Recipe
from opbuild.steps.project import Project

_MARK = ".opbuild/objects/"


class DatabaseStep(Step[None]):
    def __init__(self, project: Project, recipes: list[Recipe]) -> None:
        super().__init__("compile_commands", recipes[0].after)
        self._project = project
        self._recipes = recipes

    def key(self, context: Context) -> Key:
        return Key({"the commands": digest_of([str(self._project.database), self._entries()])})

    def run(self, job: Job) -> Outcome[None]:
        path = self._project.database
        if path.exists() and _MARK not in files.read_text(path):
            return Outcome(None, Discovered([path]), remark="kept, since it is another tool's")
        files.write(path, json.dumps(self._entries(), indent=1) + "\n")
        return Outcome(None, outputs=[path])

    def _entries(self) -> list[dict[str, object]]:
        return [
            {
                "directory": str(self._project.root),
                "file": str(source),
                "output": recipe.operand(recipe.object_of(source)),
                "arguments": redact_words(recipe.compile_command(source, []).words),
            }
            for recipe in self._recipes
            for source in recipe.library.compiled()
        ]
