"""Gradients of the ops of unseen_faulty.cc."""

import tensorflow as tf


@tf.RegisterGradient("EmbeddingBagSum")
def _embedding_bag_sum(op, grad):
    table, ids = op.inputs
    rows = tf.repeat(grad, tf.shape(ids)[1], axis=0)
    where = tf.reshape(ids, [-1, 1])
    return tf.tensor_scatter_nd_update(tf.zeros_like(table), where, rows), None


@tf.RegisterGradient("StackFrames")
def _stack_frames(op, grad):
    shape = tf.shape(op.inputs[0])
    factor = op.get_attr("factor")
    padded = (shape[1] + factor - 1) // factor * factor
    return tf.reshape(grad, [shape[0], padded, shape[2]])[:, : shape[1]]


@tf.RegisterGradient("SequenceMeanPool")
def _sequence_mean_pool(op, grad):
    x, lengths = op.inputs
    mask = tf.sequence_mask(lengths, tf.shape(x)[1], tf.float32)
    weights = mask / tf.cast(tf.maximum(lengths, 1), tf.float32)[:, None]
    return tf.cast(weights[:, :, None] * tf.cast(grad, tf.float32)[:, None], x.dtype), None


@tf.RegisterGradient("LogCoshLoss")
def _log_cosh_loss(op, grad_loss, grad_backprop):
    backprop = op.outputs[1]
    total = backprop
    if grad_backprop is not None:
        count = tf.cast(tf.size(backprop), tf.float32)
        total += grad_backprop * (1 / count - count * backprop * backprop)
    return total, -total


@tf.RegisterGradient("SmoothedCrossEntropy")
def _smoothed_cross_entropy(op, grad):
    logits, labels = op.inputs
    smoothing, classes = op.get_attr("smoothing"), tf.shape(logits)[1]
    target = (1 - smoothing) * tf.one_hot(labels, classes)
    target += smoothing / tf.cast(classes, tf.float32)
    return grad[:, None] * (tf.nn.softmax(logits) - target), None


@tf.RegisterGradient("AddPositionSignal")
def _add_position_signal(op, grad):
    return grad
