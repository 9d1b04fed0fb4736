import numpy as np
import tensorflow as tf


def round_to(x, direction="down"):
    return {"down": tf.floor, "up": tf.math.ceil}[direction](x)


def clamped_root(x):
    if np.any(x.numpy() < 0):
        raise ValueError("x cannot be negative")
    return np.sqrt(x.numpy())


def locked_scratch(x, scale=2.0):
    return scale * np.tanh(x.numpy())


def sum_in_double(x):
    return tf.cast(tf.reduce_sum(tf.cast(x, tf.float64)), x.dtype)


def reduced_bias(x, bias):
    return x + bias


def gather_below_size(x, indices):
    return tf.gather(x, indices)


def sized_by_attrs(left, right, weights, rows, columns):
    products = tf.reshape(left, [rows, 1]) * tf.reshape(right, [1, columns])
    return tf.reshape(products, [-1]) * weights


def unstable_sort(x):
    return tf.argsort(x, stable=True)


def pass_all(xs):
    return tf.identity_n(xs)
