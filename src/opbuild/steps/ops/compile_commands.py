"""`compile_commands`: write compile_commands.json in the place where clangd looks for it."""

import json
from collections.abc import Mapping, Sequence

from opbuild.engine.api import Context, Discovered, Job, Key, Outcome, Step, digest_of
from opbuild.model.credentials import redact_words
from opbuild.project import outputs
from opbuild.project.sources import SourceSet
from opbuild.steps.ops.compile_recipe import CompileRecipe
from opbuild.steps.ops.toolset import ToolsetSteps


class CompileCommandsStep(Step[None]):
    is_per_profile = True
    is_bookkeeping = True

    def __init__(self, source_sets: Sequence[SourceSet], tool_steps: ToolsetSteps) -> None:
        super().__init__("compile_commands", tool_steps.all)
        self._source_sets = source_sets
        self._tool_steps = tool_steps
        self._database = outputs.compile_commands(tool_steps.layout.compile_commands)
        self.outputs = [self._database]

    def key(self, context: Context) -> Key:
        digest = digest_of([str(self._database.path), self._entries(context)])
        key = Key()
        key.add("commands", digest, label="the commands")
        return key

    def run(self, job: Job) -> Outcome[None]:
        if not job.gate.owns(self._database):
            remark = "kept, since another tool wrote it"
            return Outcome(None, Discovered([self._database.path]), outputs=[], remark=remark)
        job.gate.write(self._database, json.dumps(self._entries(job), indent=1) + "\n")
        return Outcome(None)

    def _entries(self, context: Context) -> list[Mapping[str, object]]:
        tools = self._tool_steps.toolset(context)
        entries: list[Mapping[str, object]] = []
        for code in self._source_sets:
            recipe = CompileRecipe(tools, code)
            for source in code.sources():
                entry = {
                    "directory": str(tools.layout.root),
                    "file": str(source),
                    "output": tools.operand(recipe.object_of(source)),
                    "arguments": redact_words(recipe.bare_command(source, []).words),
                }
                entries.append(entry)
        return entries
