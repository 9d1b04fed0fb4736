"""Checks all ops of a library in parallel, and returns the results as plain data."""

import gc
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor, as_completed
from typing import Any, Dict, List, NamedTuple, Optional, Sequence

import numpy as np

from ..observer import ignore_bytecode_of_own_modules
from ..registry import Facts
from . import execution, scripts, survey
from .calls import Call
from .evidence import Case
from .examination import Examination
from .execution import IMPORT_SECONDS, OpLocation
from .signature import Signature
from .subject import Subject
from .survey import LibraryFacts, UsersFiles
from .worker import Died, Worker


class CheckRequest(NamedTuple):
    """The arguments that opbuild passes to the checker."""

    library: Optional[str]
    """None for ops that are built into TensorFlow."""
    ops: List[str]
    root: str
    """The working directory for running the user's examples and gradient files."""
    module: Optional[str]
    """The module that registers the gradients."""
    examples: Optional[str]
    seconds: float
    """How long a call may take."""
    processes: int
    reads_log: str
    """The log of the files and variables that the user's examples and gradients read."""


def check(request: CheckRequest) -> Facts:
    """Check every requested op. Return the data of a `model.checks.LibraryCheck`."""
    np.seterr(all="ignore")
    if hasattr(gc, "freeze"):  # Python 3.7+. Without it, a forked child's GC copies every page.
        gc.freeze()
    if request.examples or request.module:
        ignore_bytecode_of_own_modules()
        execution.observer.install(request.reads_log)
    worker = Worker(prepare=lambda: None)
    library: LibraryFacts = worker.ask(
        IMPORT_SECONDS, survey.of_library, request.library, request.ops
    )
    files = _users_files(worker, request, library)
    worker.stop()
    if "gradient" in files.errors:
        request = request._replace(module=None)
    if not library.starts_threads:
        execution.functions(request.library)

    multiprocessing.set_start_method("fork")
    with ProcessPoolExecutor(request.processes) as pool:
        futures = []
        for op in request.ops:
            examples, signature = files.examples.get(op, []), library.signatures.get(op)
            common = library._replace(signatures={})
            futures.append(pool.submit(_check_op, op, signature, examples, common, request))
        for count, _ in enumerate(as_completed(futures), 1):
            sys.stdout.write(f"checked {count} / {len(futures)} ops\n")
            sys.stdout.flush()
    ops = [future.result() for future in futures]
    return {"ops": ops, "file_errors": files.errors}


def _users_files(worker: Worker, request: CheckRequest, library: LibraryFacts) -> UsersFiles:
    if not (request.examples or request.module):
        return UsersFiles({}, {})
    arguments = (request.root, request.examples, request.module, library.signatures)
    try:
        files: UsersFiles = worker.ask(IMPORT_SECONDS, survey.of_users_files, *arguments)
    except Died as died:
        key = "examples" if request.examples else "gradient"
        return UsersFiles({}, {key: f"{died.output}\nThe process exited while running this file."})
    return files


def _check_op(
    op: str,
    signature: Optional[Signature],
    examples: Sequence[Call],
    library: LibraryFacts,
    request: CheckRequest,
) -> Facts:
    """Check one op. Return the data of a `model.checks.OpCheck`."""
    if not signature:
        return {"name": op, "obstacle": "it has no Python function"}
    if signature.obstacle():
        return {"name": op, "obstacle": f"it takes {signature.obstacle()}"}
    variants = signature.variants(library.devices)
    if not variants:
        obstacle = "it has no kernel for this machine's devices with a dtype that opbuild can test"
        return {"name": op, "obstacle": obstacle}

    subject = Subject(OpLocation(op, request.library, request.module), signature, request.seconds)
    examination = Examination(subject, library.sees_unwritten_memory)
    examination.run(variants, [call._replace(device=variants[0].device) for call in examples])
    subject.restart()
    cases = examination.evidence.worth_reporting()
    return {
        "name": op,
        "checked": sorted(examination.checked),
        "unchecked": examination.unchecked,
        "faults": [_fault_facts(case, subject) for case in cases],
    }


def _fault_facts(case: Case, subject: Subject) -> Facts:
    fault = case.fault
    facts: Dict[str, Any] = {
        "kind": fault.kind,
        "arguments": scripts.arguments_text(fault.call),
        "device": fault.call.device,
        "label": case.label,
        "tensor": fault.tensor,
        "expected": fault.expected,
        "got": fault.got,
        "follows_a_call": bool(case.earlier),
    }
    if case.was_seen_again:
        facts["script"] = scripts.script(case, subject, dict(os.environ))
    if fault.crash:
        facts.update(returncode=fault.crash.returncode, output=fault.crash.output)
        facts.update(mode=fault.crash.request.mode, got=fault.crash.last_words)
    return facts
