"""What some of the ops in second_healthy.cc should return."""

import numpy as np
import tensorflow as tf


def add_timing_signal(x):
    x = np.asarray(x)
    if not x.size:
        return x
    column = np.arange(x.shape[2])
    angle = np.arange(x.shape[1])[:, None] * 1e4 ** (-(column - column % 2) / x.shape[2])
    return x + np.where(column % 2, np.cos(angle), np.sin(angle)).astype(np.float32)


def table_sigmoid(x):
    return tf.cast(tf.sigmoid(tf.cast(x, tf.float64)), tf.float32)


def root_mean_square_norm(x, gain, epsilon):
    wide = tf.cast(x, tf.float64)
    scale = tf.math.rsqrt(tf.reduce_mean(wide * wide, 1, keepdims=True) + epsilon)
    return tf.cast(wide * scale * tf.cast(gain, tf.float64), x.dtype)


def closest_points(points, queries, k):
    points, queries = np.asarray(points, np.float64), np.asarray(queries, np.float64)
    indices = np.full((len(queries), k), -1, np.int64)
    for row, query in enumerate(queries):
        squared = np.cumsum((points - query) ** 2, axis=1)[:, -1]
        indices[row, : len(points)] = np.argsort(squared, kind="stable")[:k]
    return indices


def soft_shrink(x, threshold):
    return x - tf.clip_by_value(x, -threshold, threshold)


def hashed_words(text, num_buckets):
    ids, splits = [], [0]
    for line in text.numpy():
        for word in line.split():
            value = 14695981039346656037
            for byte in word:
                value = (value ^ byte) * 1099511628211 % 2**64
            ids.append(value % int(num_buckets))
        splits.append(len(ids))
    return np.array(ids, np.int64), np.array(splits, np.int64)


def weighted_embedding_bag(table, ids, weights):
    table, weights = np.asarray(table, np.float64), np.asarray(weights, np.float64)
    bags = np.zeros((ids.shape[0], table.shape[1]))
    for (bag, place), row in np.ndenumerate(np.asarray(ids)):
        if row >= 0:
            bags[bag] += weights[bag, place] * table[row]
    return bags.astype(np.float32)
