"""Calls of an op, and a training step, with and without XLA."""

import json
import shutil

from benchmarks.measure import opbuild
from support import corpus
from support.bridge import bridged_project, copy_example

# It runs in TensorFlow's Python, and prints each case's median time without and with XLA.
MEASURE = """
import json, statistics, time
import tensorflow as tf
import bridged, train
from ripple import ops

def in_turn(make, rounds=60, calls=10):
    actions, times = [make(False), make(True)], [[], []]
    for _ in range(rounds):
        for action, samples in zip(actions, times):
            action()
            started = time.perf_counter()
            for _ in range(calls):
                action()
            samples.append((time.perf_counter() - started) / calls)
    return list(map(statistics.median, times))

def call(op, *inputs):
    def make(xla):
        function = tf.function(lambda *x: op(*x), jit_compile=xla).get_concrete_function(*inputs)
        return lambda: function(*inputs)
    return in_turn(make)

def step(xla):
    model = train.make_model(xla=xla)
    batch = tuple(tf.constant(each[:64]) for each in train.make_data())
    model.train_on_batch(*batch)
    function = tf.function(model.train_step, jit_compile=xla)
    return lambda: function(batch)

x = tf.random.uniform([1000, 1000])
print(json.dumps({
    "x * 2, a million elements": call(bridged.times, x),
    "Ripple, a million elements": call(ops.ripple, x, x[0]),
    "a training step": in_turn(step),
}))
"""


def run(base, _runs):
    project = bridged_project(base)
    copy_example(project)
    for name in ("corpus.h", "bridged.cc"):
        shutil.copy(corpus.FOLDER / name, project.root)
    table = '[ops.Bridged]\nsources = ["bridged.cc"]\nxla = true\n\n[dist]'
    project.edit("opbuild.toml", "[dist]", table)
    opbuild(project, "all")
    times = json.loads(opbuild(project, "run", "python", "-c", MEASURE))
    for case, (graph, xla) in times.items():
        both = f"graph {graph * 1e3:.3f} ms, XLA {xla * 1e3:.3f} ms"
        print(f"{case:<28} {xla / graph:.2f}x the time  ({both})", flush=True)
