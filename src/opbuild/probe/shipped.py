"""Imports an installed wheel of ops, and saves the ops and kernels that its modules register."""

import importlib
import os
import traceback
from typing import List

from . import Save, registry


def import_all(save: Save, modules: List[str]) -> None:
    """Import the modules in turn. Save each name first, because an import may crash the process."""
    try:
        save({"importing": "tensorflow"})
        ops_before, kernels_before = registry.all_ops(), registry.all_kernels()
    except Exception:
        save({"importing": "tensorflow", "error": traceback.format_exc()})
        return
    for name in modules:
        save({"importing": name})
        try:
            importlib.import_module(name)
        except BaseException:
            save({"importing": name, "error": traceback.format_exc()})
            os._exit(0)  # A failed load can leave TensorFlow's locks held.
    ops = sorted(set(registry.all_ops()) - set(ops_before))
    kernels = registry.parse_kernels(registry.all_kernels() - kernels_before)
    save({"importing": None, "ops": ops, "kernels": list(map(registry.kernel_facts, kernels))})
