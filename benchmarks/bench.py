"""How often `bench` finds a kernel that is 1.3 times as slow, and how often an unchanged one."""

import json
import os
import statistics
import subprocess
import time

from benchmarks.measure import OPBUILD, user_project
from support import corpus
from support.toolbox import NEW

TRIALS = 10
SOURCE = f"""
#include "{corpus.FOLDER}/corpus.h"

UNARY_OP(Distance).SetShapeFn(UnchangedShape);
KERNEL(Distance) {{
  OUTPUT(float, y, 0, Shape(c, 0));
  const auto x = Flat<float>(c, 0);
  for (const long count : {{y.size(), y.size() * REPEATED_TENTHS / 10}}) {{
    for (long i = 0; i < count; ++i) y(i) = std::sqrt(x(i) * x(i) + ADDED_NUMBER);
  }}
}}
"""


def run(base, _runs):
    """Print each trial's verdicts, and how many trials gave a difference."""
    project = user_project(base)
    project.write("op.cc", SOURCE)
    for case, tenths, offset in (("1.3x the work", 3, 1), ("unchanged", 0, 2)):
        _configure(project, 0, 1)
        _bench(project)
        _configure(project, tenths, offset)
        verdicts, seconds = [], []
        for _ in range(TRIALS):  # Each compares with the build before this loop.
            started = time.perf_counter()
            rows = _bench(project)
            seconds.append(time.perf_counter() - started)
            verdicts.append({row["against_previous"] for row in rows} - {"same"})
            ratio = rows[-1]["seconds"] / rows[-1]["previous_seconds"]
            said = " ".join(row["against_previous"] for row in rows)
            print(f"  {said:<22} {ratio:.2f}x  load {os.getloadavg()[0]:.1f}", flush=True)
        slower, changed = verdicts.count({"slower"}), sum(map(bool, verdicts))
        took = statistics.median(seconds)
        print(f"{case:<14} slower in {slower}, changed in {changed} of {TRIALS}; {took:.1f} s each")


def _configure(project, tenths, offset):
    defines = json.dumps([f"REPEATED_TENTHS={tenths}", f"ADDED_NUMBER={offset}"])
    table = f'[ops.Distance]\nsources = ["op.cc"]\ndefines = {defines}\n'
    project.configure(NEW, f"{table}[build]\npch = false\n")


def _bench(project):
    command = [OPBUILD, "bench", "--json"]
    done = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)["benchmarks"]
