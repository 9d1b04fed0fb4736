"""Suggests fixes for a failed compile or link, by searching the project and TensorFlow."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from opbuild.diagnose import build_output, compile_errors
from opbuild.diagnose.hints import SOURCES_HINTS, hint
from opbuild.diagnose.tool_output import Diagnostic
from opbuild.engine import files
from opbuild.engine.api import Completed, Job
from opbuild.model import Code, Finding, listing
from opbuild.model.facts import Symbol
from opbuild.project.cxx_files import CxxFiles, include_dir
from opbuild.project.sources import SourceSet
from opbuild.steps.ops.compile_recipe import CompileRecipe
from opbuild.tf import headers
from opbuild.tools.cxx import compiler, elf, includes, sourcefile

_MAX_SYMBOLS = 20
_MAX_COMPILES = 4
_MAX_HEADERS = 10
_ENABLE_CUDA = "Set cuda.enabled."


@dataclass(frozen=True)
class MissingHeaders(Finding):
    """An error about missing headers that all have the same fix."""

    headers: tuple[str, ...] = ()


def for_failed_compile(
    done: Completed, source: Path, recipe: CompileRecipe, job: Job
) -> list[Finding]:
    """Return a finding for each distinct error of a compile, with a fix if one is known."""
    name = job.world.name(source)

    def is_own(file: str) -> bool:
        return not includes.absolute(file, job.world.root).startswith(recipe.tools.foreign_prefixes)

    advise = partial(_for_error, recipe=recipe)
    findings = compile_errors.findings(f"Compiling {name}", done, is_own, advise=advise)
    error = build_output.first_error(done.output)
    if not (error and (first := build_output.missing_header(error))):
        return findings

    # A compiler stops at the first missing header, so ask for the others.
    by_fix = defaultdict(list)
    others = [header for header in _missing_headers(source, recipe, job) if header != first]
    for header in others[:_MAX_HEADERS]:
        later = replace(error, message=error.message.replace(first, header))
        by_fix[hint(later.message, SOURCES_HINTS) or advise(later)].append(header)
    alike = by_fix.pop(findings[0].fix, [])
    findings[0] = MissingHeaders(**vars(findings[0]), headers=(first, *alike))
    if alike:
        message = f"{findings[0].message} It also lacks {listing(alike)}."
        findings[0] = replace(findings[0], message=message)
    for fix, missing in by_fix.items():
        message = f"Compiling {name} will also fail for lack of {listing(missing)}."
        findings.append(MissingHeaders(Code.BUILD_FAILED, message, fix, headers=tuple(missing)))
    return findings


def _missing_headers(source: Path, recipe: CompileRecipe, job: Job) -> list[str]:
    if sourcefile.is_cuda(source):  # nvcc has no -MG.
        return []
    with job.scratch() as scratch:
        depfile = scratch / "all.d"
        options = ["-MG", "-MT", "all", "-MF", str(depfile)]
        job.run(recipe.bare_command(source, options, action="-M"))
        names = compiler.parse_depfile(files.read_text(depfile))
    return [name for name in names if not job.world.path(name).exists()]


def _for_error(error: Diagnostic, recipe: CompileRecipe) -> str:
    """Return the fix for a missing header or a wrong protoc version. Otherwise return ""."""
    header = build_output.missing_header(error)
    if _is_protoc_mismatch(error, header, recipe):
        return f"{error.file} is from the wrong protoc version. Generate it with {_protoc(recipe)}."
    if not header:
        return ""
    return _for_missing_header(header, error.file, recipe)


def _for_missing_header(header: str, includer: str, recipe: CompileRecipe) -> str:
    tools = recipe.tools
    project = CxxFiles(tools.layout.root)
    if folder := project.locate(header, includer):
        return f'The header is in the project. Add "{folder}" to include_dirs.'
    if headers.is_of_cuda(header) and not tools.cuda:
        return f"The missing file is a CUDA header. {_ENABLE_CUDA}"
    for path in sorted(recipe.code.scope.generated):
        if str(path).endswith(f"/{header}") and path.is_relative_to(tools.layout.root):
            folder = include_dir(tools.world.name(path), header)
            folder = folder.replace(tools.layout.generated, "{generated}")
            return f'A generator writes that header. Add "{folder}" to include_dirs.'
    if header.endswith(".pb.h"):
        stem = Path(header).name.removesuffix(".pb.h")
        if proto := project.find(f"{stem}.proto", near=includer):
            return (
                f"Generate that header from {proto} in a [generate] table, with {_protoc(recipe)}."
            )
    facts = tools.tensorflow.facts
    if not header.startswith(headers.PREFIXES):
        if folder := headers.bundled_folder(header, facts.include_dir):
            return f'TensorFlow has that header. Add "{{tf_include}}/{folder}" to include_dirs.'
        return (
            "Neither the project nor TensorFlow has that header. Install the package that "
            "provides it. Then add the package to pkg_config, or its folder to include_dirs."
        )
    fix = f"TensorFlow {facts.version} has no such header."
    if nearest := headers.nearest(header, facts.include_dir):
        return f"{fix} The closest match is {nearest}."
    return (
        f"{fix} Remove the #include if the code uses nothing from it. The pip package omits many "
        "internal headers, so otherwise build against TensorFlow's source, or copy the header."
    )


def _is_protoc_mismatch(error: Diagnostic, header: str | None, recipe: CompileRecipe) -> bool:
    is_generated = error.file.endswith((".pb.h", ".pb.cc"))
    if not is_generated or error.file.startswith(recipe.tools.foreign_prefixes):
        return False
    if header:
        return header.startswith("google/protobuf/")
    return "protoc" in error.message or "gencode" in error.message


def _protoc(recipe: CompileRecipe) -> str:
    tools = recipe.tools
    folders = [tools.tensorflow.facts.include_dir]
    if tools.conda:
        folders.append(tools.conda.include_dir)
    if version := headers.protoc_version(folders):
        return f"protoc {version}, which this TensorFlow's headers need"
    return "the protoc version that matches TensorFlow's protobuf headers"


def for_undefined(symbols: Sequence[Symbol], recipe: CompileRecipe, job: Job) -> str:
    """Return a fix that names the project files which define these symbols, or "" if none do."""
    code, world = recipe.code, recipe.tools.world
    project = CxxFiles(recipe.tools.layout.root)
    linked = {world.name(path) for part in (code, *code.helpers) for path in part.sources()}
    others = [name for name in project.sources if name not in linked]
    wanted = [symbol.mangled for symbol in symbols[:_MAX_SYMBOLS]]
    ranked = [project.may_define(symbol, min(linked), others) for symbol in wanted]
    best_first = filter(None, itertools.chain(*itertools.zip_longest(*ranked)))

    unresolved = set(wanted)
    definers = []
    for name in list(dict.fromkeys(best_first))[:_MAX_COMPILES]:
        if not unresolved:
            break
        defined = _defined_by(name, recipe, job)
        if defined is None:  # The file does not compile here, so search its text instead.
            defined = frozenset(filter(partial(project.seems_to_define, name), unresolved))
        if unresolved & defined:
            unresolved -= defined
            definers.append(name)
    if not definers:
        return ""
    fixes = [fix for name in definers for fix in _how_to_link(name, code)]
    return f"The definition is in {listing(definers)}. {' '.join(dict.fromkeys(fixes))}"


def users_of(symbols: Sequence[Symbol], recipe: CompileRecipe) -> list[str]:
    """Return the sources of a library and of its helpers whose objects need these symbols."""
    wanted = {symbol.mangled for symbol in symbols}
    users = []
    for code in (recipe.code, *recipe.code.helpers):
        for source in code.sources():
            compiled = CompileRecipe(recipe.tools, code).object_of(source)
            if wanted & elf.undefined_in_object(compiled):
                users.append(recipe.tools.world.name(source))
    return users


def _defined_by(name: str, recipe: CompileRecipe, job: Job) -> frozenset[str] | None:
    if sourcefile.is_cuda(name) and not recipe.tools.cuda:
        return None
    with job.scratch() as scratch:
        output = scratch / "candidate.o"
        if not job.run(recipe.trial_command(job.world.path(name), output)).ok:
            return None
        return elf.object_symbols(output).defined


def _how_to_link(name: str, code: SourceSet) -> list[str]:
    scope = code.scope
    path = scope.layout.root / name
    fixes = []
    if not any(path in part.matches() for part in (code, *code.helpers)):
        owners = [helper.name for helper in scope.helpers.values() if path in helper.matches()]
        if owners:
            fixes.append(f'Add "{owners[0]}" to uses.')
        elif path in scope.expand(code.table.sources):
            fixes.append(f"Remove {name} from exclude.")
        else:
            fixes.append(f'Add "{name}" to sources.')
    if sourcefile.is_cuda(name) and not scope.with_cuda:
        fixes.append(_ENABLE_CUDA)
    return fixes
