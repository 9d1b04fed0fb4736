"""What some of the ops of unseen_healthy.cc should compute."""

import zlib

import numpy as np
import tensorflow as tf


def apply_hann_window(frames):
    length = frames.shape[1]
    window = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(length) / length)
    return frames.numpy() * window.astype(np.float32)


def table_sigmoid(x):
    return tf.sigmoid(x)


def rms_normalize(x, epsilon):
    wide = tf.cast(x, tf.float64)
    return tf.cast(wide / tf.sqrt(tf.reduce_mean(wide**2, -1, keepdims=True) + epsilon), x.dtype)


def soft_threshold(x, threshold):
    return np.sign(x.numpy()) * np.maximum(np.abs(x.numpy()) - np.float32(threshold), 0)


def split_words(texts):
    rows = [text.split() for text in texts.numpy()]
    words = tf.constant([word for row in rows for word in row], tf.string)
    return words, np.cumsum([0] + [len(row) for row in rows], dtype=np.int64)


def record_checksum(records):
    sums = [zlib.adler32(record) for record in tf.reshape(records, [-1]).numpy()]
    return np.array(sums, np.int64).reshape(records.shape.as_list())


def csr_times_vector(values, columns, row_splits, dense):
    terms = values.numpy().astype(np.float64) * dense.numpy()[columns.numpy()]
    splits = row_splits.numpy()
    sums = [terms[splits[row] : splits[row + 1]].sum() for row in range(len(splits) - 1)]
    return np.array(sums, np.float32)
