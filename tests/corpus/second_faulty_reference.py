"""What some of the ops in second_faulty.cc should return."""

import numpy as np
import tensorflow as tf


def group_neighbours(features, indices):
    return tf.gather(features, indices)


def sequence_mean_pool(states, lengths):
    states, lengths = np.asarray(states), np.asarray(lengths)
    pooled = np.zeros((states.shape[0], states.shape[2]))
    for row, length in enumerate(lengths):
        pooled[row] = states[row, :length].astype(np.float64).sum(0) / max(length, 1)
    return pooled.astype(states.dtype)


def pairwise_ranking_loss(positive, negative):
    return tf.nn.softplus(negative - positive)


def embedding_distances(a, b):
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    return np.linalg.norm(a[:, None] - b[None], axis=2).astype(np.float32)


def pillar_sum(features, pillars, num_pillars):
    return tf.math.unsorted_segment_sum(features, pillars, num_pillars)


def row_quantile(x, q):
    x = np.asarray(x)
    return np.sort(x, axis=1)[:, int(float(np.float32(q)) * (x.shape[1] - 1))]


def mish_activation(x):
    wide = tf.cast(x, tf.float64)
    return tf.cast(tf.math.multiply_no_nan(wide, tf.tanh(tf.nn.softplus(wide))), x.dtype)
