"""Fit a small model that uses the Ripple layer, and print its loss."""

import argparse

import keras
import numpy as np
from ripple import Ripple


def make_data(count=2000):
    x = np.random.default_rng(0).uniform(-3, 3, (count, 8)).astype("float32")
    return x, np.sin(x).sum(axis=1, keepdims=True)


def make_model(*, xla, policy="float32"):
    keras.utils.set_random_seed(0)
    keras.mixed_precision.set_global_policy(policy)
    layers = [keras.Input([8]), keras.layers.Dense(64), Ripple()]
    model = keras.Sequential([*layers, keras.layers.Dense(1, dtype="float32")])
    model.compile(keras.optimizers.Adam(0.02), "mse", jit_compile=xla)
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--xla", action="store_true", help="compile with XLA, as on a GPU")
    parser.add_argument("--policy", default="float32", help="for example mixed_float16")
    parser.add_argument("--save", metavar="FILE.keras", help="save the trained model")
    parser.add_argument("--load", metavar="FILE.keras", help="load a model instead of training")
    options = parser.parse_args()

    x, y = make_data()
    if options.load:
        model = keras.saving.load_model(options.load)
    else:
        model = make_model(xla=options.xla, policy=options.policy)
        model.fit(x, y, batch_size=64, epochs=8, verbose=0)
    if options.save:
        model.save(options.save)
    print(f"xla: {model.jit_compile}, loss: {model.evaluate(x, y, verbose=0):.5f}")


if __name__ == "__main__":
    main()
