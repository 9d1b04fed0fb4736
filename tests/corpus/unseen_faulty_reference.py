"""What some of the ops of unseen_faulty.cc should compute."""

import numpy as np
import tensorflow as tf


def embedding_bag_sum(table, ids):
    return tf.reduce_sum(tf.gather(table, ids), axis=1)


def sequence_mean_pool(x, lengths):
    mask = tf.sequence_mask(lengths, x.shape[1])[:, :, None]
    total = tf.reduce_sum(tf.where(mask, tf.cast(x, tf.float64), 0), axis=1)
    return tf.cast(total / tf.cast(tf.maximum(lengths, 1), tf.float64)[:, None], x.dtype)


def row_quantile(x, q):
    return np.sort(x.numpy(), axis=1)[:, int(float(np.float32(q)) * (x.shape[1] - 1))]


def pixel_confusion(labels, predictions, num_classes):
    counts = np.zeros([num_classes, num_classes], np.int64)
    np.add.at(counts, (labels.numpy().ravel(), predictions.numpy().ravel()), 1)
    return counts


def smoothed_cross_entropy(logits, labels, smoothing):
    classes = logits.shape[1]
    target = (1 - smoothing) * tf.one_hot(labels, classes, dtype=tf.float64) + smoothing / classes
    logs = tf.nn.log_softmax(tf.cast(logits, tf.float64))
    return tf.cast(-tf.reduce_sum(target * logs, axis=1), tf.float32)


def stack_frames(frames, factor):
    batch, time, depth = frames.shape
    padded = np.pad(frames.numpy(), [(0, 0), (0, -time % factor), (0, 0)])
    return padded.reshape(batch, padded.shape[1] // factor, depth * factor)


def median_filter(signal, radius):
    padded = np.pad(signal.numpy(), radius, mode="edge")
    windows = (padded[i : i + 2 * radius + 1] for i in range(signal.shape[0]))
    return np.array([np.sort(window)[radius] for window in windows], np.float32)
