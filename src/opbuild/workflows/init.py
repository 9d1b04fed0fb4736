"""`init`: write a config for a folder's existing ops, or for a new op. It overwrites no file."""

import keyword
import os
import platform
import re
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from string import Template
from typing import Any

import tomli_w

from opbuild.config import load, location
from opbuild.config.schema import NAMED_TABLES, Config
from opbuild.config.toml_file import Document, invalid
from opbuild.engine import disk
from opbuild.engine.api import World
from opbuild.model import Code, Finding, listing
from opbuild.model.errors import Interrupted
from opbuild.model.report import Report, State, StepStarted
from opbuild.project.adoption import guessing, python_files, reading
from opbuild.project.adoption.statement import Statements
from opbuild.project.adoption.tables import Adoption, TableData, short_name
from opbuild.project.cxx_files import CxxFiles
from opbuild.project.library import default_module_name
from opbuild.project.variants import open_configs
from opbuild.steps.plan import Policy
from opbuild.tf import naming, packages, versions
from opbuild.tf.graph import USER_OPS
from opbuild.tf.tree import SourceTree
from opbuild.tools.cxx import sourcefile
from opbuild.tools.places import resolve_path
from opbuild.workflows.request import Request
from opbuild.workflows.session import session

Data = dict[str, Any]
_TEMPLATES = Path(__file__).with_name("templates")
_GUESSED = "so the config is a guess. Check its lists of files."
_OP_NAME = re.compile(r"[A-Z][A-Za-z0-9_]*(>[A-Z][A-Za-z0-9_]*)*")


def init(request: Request, name: str | None) -> None:
    path = resolve_path(str(request.options.config or "."), Path.cwd())
    if path.suffix != ".toml":
        path /= location.FILE_NAME
    if os.path.lexists(path):
        raise invalid(f"{path} exists already.", "Add an [ops.NAME] table to the existing config.")
    request.sink(StepStarted("init", "", None))  # Reading a large project takes a while.
    root = path.parent.resolve()
    is_tree = not SourceTree(root, World(root)).defect()
    files = CxxFiles(root, USER_OPS if is_tree else "")
    draft = _Draft(request, root / path.name, files, name, is_tree)
    data = draft.settings()
    adoption = draft.adopt(data)

    notes = list(_notes(adoption, with_cuda=Config.model_validate(data).cuda.enabled))
    notes += _setup_py_notes(files, adoption)
    new_files = {}
    if not adoption.ops and (name or not (is_tree or files.sources)):
        new_files = _scaffold(name or "MyOp", adoption.ops, is_tree=is_tree)
    data |= {"helpers": adoption.helpers, "ops": adoption.ops}
    load.apply(data, load.ConfigOrigin(Document(path)), request.options)
    new_files[path.name] = _toml(data)
    _write(root, new_files)

    request.report.notes += [*(f"Wrote {file}" for file in new_files), *notes]
    if not data["ops"] and not is_tree:
        message = "No source here registers an op, so the config has no [ops.NAME] table."
        fix = "Add an [ops.NAME] table. For a sample op, delete the config and run `init NAME`."
        request.report.findings.append(Finding(Code.NO_OPS, message, fix).as_warning())
    else:
        request.report.notes.append("Next: opbuild all")
    if draft.interruption:
        raise draft.interruption


@dataclass
class _Draft:
    """The config that `init` is preparing and has not written yet."""

    request: Request
    path: Path
    files: CxxFiles
    name: str | None
    is_tree: bool
    interruption: Interrupted | None = None
    """Set after a Ctrl-C. The config is then written with what is known so far."""

    def settings(self) -> Data:
        """Return the config's tables except the ops, with command-line overrides applied."""
        data: Data = {"tensorflow": {}}
        if self.is_tree:
            data["tensorflow"]["source"] = "."
            if level := versions.OFFICIAL_CPU.get(platform.machine()):
                data["build"] = {"cpu": level}
        # A --set for a table such as [ops.NAME] can be validated only once that table exists.
        assignments = self.request.options.assignments
        general = [text for text in assignments if text.partition(".")[0] not in NAMED_TABLES]
        origin = load.ConfigOrigin(Document(self.path))
        config = load.apply(data, origin, replace(self.request.options, assignments=general))
        python = open_configs([(config, origin)]).only.python
        if not python.is_managed and not python.base.tensorflow_dir:
            data["tensorflow"]["package"] = packages.smallest()
        return data

    def adopt(self, data: Data) -> Adoption:
        """Find the op libraries, and enable CUDA in `data` if they need it and that is safe."""
        adoption, report = self._find(data)
        is_our_choice = "enabled" not in data.get("cuda", {}) and "source" not in data["tensorflow"]
        if adoption.need_cuda and is_our_choice and not self.interruption:
            with_cuda = deepcopy(data)
            with_cuda.setdefault("cuda", {})["enabled"] = True
            second, second_report = self._find(with_cuda)
            has_toolkit = all(step.state is not State.FAILED for step in second_report.steps)
            all_need_cuda = len(adoption.need_cuda) == len(adoption.ops)
            if self.interruption:
                report.notes += second_report.notes
            elif has_toolkit or all_need_cuda:
                data.update(with_cuda)
                adoption, report = second, second_report
        shown = self.request.report
        shown.steps = [step for step in report.steps if step.state is not State.FAILED]
        shown.findings += [finding.as_warning() for finding in report.findings]
        shown.findings += map(_needs_cuda, adoption.need_cuda)
        shown.notes += report.notes
        return adoption

    def _find(self, data: Data) -> tuple[Adoption, Report]:
        """Find the libraries by compiling the sources or, if that fails, by reading their text."""
        files, config, report = self.files, Config.model_validate(data), Report()
        may_have_ops = any(reading.may_register(files, source) for source in files.sources)
        # With a source tree, no op can be compiled until TensorFlow is built, which takes hours.
        if may_have_ops and not config.tensorflow.source:
            draft = open_configs([(config, load.ConfigOrigin(Document(self.path)))])
            request = replace(self.request, report=report, wants_cache_key=False, on_open=None)
            step = None
            try:
                with session(request, policy=Policy(expects_ops=True), opened=draft) as run:
                    step = adopting = run.only.plan.adoption(files, self.name)
                    if run.reach(lambda _: [adopting]):
                        return run.context.result(step), report
                report.notes.append(f"Nothing could be compiled, {_GUESSED}")
            except Interrupted as interruption:
                self.interruption = interruption
                report.notes.append(f"`init` was interrupted, {_GUESSED}")
                if step and (partial := step.adoption_so_far()):
                    return partial, report
        with_cuda = config.cuda.enabled
        return guessing.adopt(files, self.name, with_cuda=with_cuda, is_tree=self.is_tree), report


def _needs_cuda(library: str) -> Finding:
    message = f"{library} cannot be built without CUDA, which is off."
    fix = "Install a CUDA toolkit that matches TensorFlow's, and set cuda.enabled."
    return Finding(Code.CUDA_MISMATCH, message, fix, library=library).as_warning()


def _notes(adoption: Adoption, *, with_cuda: bool) -> Iterator[str]:
    optional_cuda = []
    for name, table in adoption.ops.items():
        yield f"Found {', '.join(table['provides'])}"
        if any(map(sourcefile.is_cuda, table.get("sources", ()))):
            optional_cuda.append(name)
    for source, reason in adoption.left_out.items():
        if not any(source in table.get("sources", ()) for table in adoption.ops.values()):
            yield f"Left out {source}: {reason}"
    for file in adoption.unreadable:
        yield f"Could not parse {file}. If it loads a library from a fixed path, set `output`."
    if with_cuda:
        yield "CUDA is on. To run GPU kernels, TensorFlow must be a CUDA build."
    elif names := [name for name in optional_cuda if name not in adoption.need_cuda]:
        yield f"To build the CUDA sources of {listing(names)} too, set cuda.enabled."


def _setup_py_notes(files: CxxFiles, adoption: Adoption) -> Iterator[str]:
    """Name the `Extension`s that opbuild builds. In `dist`, setuptools would fail on them."""
    statements = Statements()
    python_files.read(files.root, "setup.py", statements)
    sources = {source for table in adoption.ops.values() for source in table.get("sources", ())}
    names = []
    for extension in statements.built:
        own = extension.sources.intersection(files.sources)
        with_ops = {each for each in own if reading.of_text(files, each, with_cuda=True).ops}
        if (with_ops or extension.name in adoption.ops) and with_ops <= sources:
            names.append(extension.module or extension.name)
    if names:
        yield (
            f"Before `opbuild dist`, remove the Extension for {listing(names)} from setup.py, and "
            "any import of TensorFlow. opbuild now builds the ops and adds them to the wheel."
        )


def _toml(data: Data) -> str:
    names = [*(name for name in data if name not in NAMED_TABLES), *reversed(NAMED_TABLES)]
    return tomli_w.dumps({name: data[name] for name in names if data.get(name)})


def _write(root: Path, texts: dict[str, str]) -> None:
    """Write the files. If any of them already exists, raise a Failure and write nothing."""
    for name in texts:
        if os.path.lexists(root / name):
            raise invalid(f"{root / name} exists already.", "Give the op another name.")
    for name, text in texts.items():
        disk.write(root / name, text.encode())


def _scaffold(op: str, tables: dict[str, TableData], *, is_tree: bool) -> dict[str, str]:
    """Add a sample op's table to `tables`, and return the op's files as {path: text}."""
    function = naming.function_name(op)
    if not _OP_NAME.fullmatch(op) or naming.is_reserved(function) or keyword.iskeyword(function):
        raise invalid(f"{op} cannot be an op's name.", "Use a CamelCase name, such as MyOp.")
    library = short_name(op)
    module = default_module_name(library)
    source_dir, python_dir = "ops/", ""
    if is_tree:
        source_dir = python_dir = f"{USER_OPS}/{module}/"
    names = {
        "op.cc": f"{source_dir}{module}.cc",
        "gradient.py": f"{python_dir}{module}_gradient.py",
        "reference.py": f"{python_dir}{module}_reference.py",
        "test.py": f"{python_dir}test_{module}.py",
    }
    tables[library] = {
        "sources": [names["op.cc"]],
        "provides": [op],
        "gradient": names["gradient.py"],
        "reference": names["reference.py"],
        "test": ["python", names["test.py"]],
    }
    values = {"op": op, "library": library, "module": module, "function": function}
    texts = {}
    for template, name in names.items():
        texts[name] = Template((_TEMPLATES / f"{template}.in").read_text()).substitute(values)
    return texts
