"""Checks all ops of a library in parallel."""

import gc
import multiprocessing
import sys
import traceback
from concurrent.futures import as_completed
from typing import Dict, List, Optional, Sequence

import numpy as np

from ..observer import ignore_bytecode_of_own_modules
from . import reporting
from .core.scenario import Scenario
from .core.signature import Signature
from .core.subject import Reference
from .examination import Examination
from .processes import execution, survey
from .processes.forked_subject import IMPORT_SECONDS, ForkedSubject
from .processes.survey import LibraryFacts, UsersFiles
from .processes.worker import Died, Worker, forked_pool, within
from .properties.table import TABLE
from .protocol import PROGRESS, CheckRequest, LibraryCheck, OpCheck
from .runners.devices import show_gpus

_MOST_PROCESSES_ON_A_GPU = 2

_facts: LibraryFacts
"""The processes of the pool inherit this. Sending it with every op would take quadratic time."""
_turnstile = multiprocessing.get_context("fork").Lock()
"""Pauses the checks of other ops while one op runs a test that needs idle cores."""


def check(request: CheckRequest) -> LibraryCheck:
    global _facts
    prepare_to_fork()
    if request.examples or request.module or request.reference:
        ignore_bytecode_of_own_modules()
        execution.observer.install(request.reads_log)
    worker = Worker(prepare=lambda: None)
    _facts = worker.ask(within(IMPORT_SECONDS), survey.of_library, request.library, request.ops)
    files = users_files(worker, request, _facts.signatures)
    _facts = worker.ask(within(IMPORT_SECONDS), survey.with_xla_kernels, request, _facts)
    worker.stop()
    if "gradient" in files.errors:
        request = request._replace(module=None)
    _load_before_forking(request, files)

    processes = request.processes
    if "GPU" in _facts.devices:
        processes = min(processes, _MOST_PROCESSES_ON_A_GPU)
    with forked_pool(processes) as pool:
        futures = [
            pool.submit(
                _check_op,
                op,
                request._replace(ops={}, xla_constants={}, xla_obstacles={}),
                files.examples.get(op, []),
                files.references.get(op),
            )
            for op in request.ops
        ]
        for count, _ in enumerate(as_completed(futures), 1):
            sys.stdout.write(PROGRESS.format(count, len(futures)) + "\n")
            sys.stdout.flush()
    ops = reporting.with_makers_blamed([future.result() for future in futures])
    return LibraryCheck(ops, files.errors, tuple(files.unknown_gradients))


def prepare_to_fork() -> None:
    np.seterr(all="ignore")
    if hasattr(gc, "freeze"):  # Python 3.7+. Without it, a forked child's GC copies every page.
        gc.freeze()


def _load_before_forking(request: CheckRequest, files: UsersFiles) -> None:
    """Load the library and the gradients once for all workers, unless that starts threads."""
    if _facts.starts_threads:
        return
    execution.functions(request.library)
    if request.module and files.can_fork_after_import and "GPU" not in _facts.devices:
        show_gpus(False)  # The import may ask for the list of GPUs, which starts CUDA.
        execution.import_gradients(request.module, request.root)


def users_files(
    worker: Worker, request: CheckRequest, signatures: Dict[str, Signature]
) -> UsersFiles:
    try:
        files: UsersFiles = worker.ask(
            within(IMPORT_SECONDS), survey.of_users_files, request, signatures
        )
    except Died as died:
        files = UsersFiles()
        files.errors[died.activity] = f"{died.output}\nThe process exited while running this file."
    return files


def _check_op(
    op: str, request: CheckRequest, examples: Sequence[Scenario], reference: Optional[Reference]
) -> OpCheck:
    obstacle = obstacle_to_calling(_facts.signatures.get(op), _facts.devices)
    if obstacle:
        return OpCheck(op, obstacle=obstacle)
    signature = _facts.signatures[op]
    overloads = signature.overloads(_facts.devices)
    never_called = _never_called(signature, _facts.devices)

    subject = ForkedSubject(request, _turnstile)
    examination = Examination(subject, op, _facts.signatures, TABLE, reference)
    own_error = ""
    try:
        examination.run(overloads, examples)
    except Exception:
        own_error = traceback.format_exc()
    finally:
        subject.restart()
    result = reporting.op_check(examination, signature, never_called, request)
    return result._replace(own_error=own_error)


def obstacle_to_calling(signature: Optional[Signature], devices: Sequence[str]) -> str:
    """Return why an op cannot be called at all, as a phrase that can follow "because it"."""
    if not signature:
        return "has no Python function"
    if signature.obstacle():
        return f"takes {signature.obstacle()}"
    if not signature.overloads(devices):
        kernels = " and ".join(_never_called(signature, devices)) or "another label"
        return f"has kernels only for {kernels}"
    return ""


def _never_called(signature: Signature, devices: Sequence[str]) -> List[str]:
    """Name the devices that this machine lacks, and the dtypes that the checker cannot generate."""
    names = []
    for kernel in signature.kernels:
        if kernel.device not in devices:
            if kernel.device == "GPU":
                names.append(kernel.device)
        elif not signature._replace(kernels=[kernel]).overloads(devices):
            names += signature.unusable_dtypes(kernel)
    return sorted(set(names))
