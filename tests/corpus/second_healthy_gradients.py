"""Gradients of the ops in second_healthy.cc."""

import tensorflow as tf

for _name in (
    "SeededStochasticRound",
    "RunningMomentsUpdate",
    "RunningMomentsRead",
    "ClosestPoints",
    "ApplyLionStep",
    "SuppressSpans",
):
    tf.no_gradient(_name)


@tf.RegisterGradient("AddTimingSignal")
def _add_timing_signal(op, grad):
    return grad


@tf.RegisterGradient("GaussianJitter")
def _gaussian_jitter(op, grad):
    return grad


@tf.RegisterGradient("SymmetricFakeQuant")
def _symmetric_fake_quant(op, grad):
    """Straight through, inside the range."""
    return tf.where(tf.abs(op.inputs[0]) <= op.get_attr("limit"), grad, tf.zeros_like(grad))


@tf.RegisterGradient("TableSigmoid")
def _table_sigmoid(op, grad):
    y = op.outputs[0]
    return grad * y * (1 - y)


@tf.RegisterGradient("RootMeanSquareNorm")
def _root_mean_square_norm(op, grad):
    x, gain, wide = (tf.cast(t, tf.float64) for t in (op.inputs[0], op.inputs[1], grad))
    depth = tf.cast(tf.maximum(tf.shape(x)[1], 1), tf.float64)
    scale = tf.math.rsqrt(tf.reduce_sum(x * x, 1, keepdims=True) / depth + op.get_attr("epsilon"))
    unit, pushed = x * scale, wide * gain
    dx = scale * (pushed - unit * tf.reduce_sum(pushed * unit, 1, keepdims=True) / depth)
    return tf.cast(dx, grad.dtype), tf.cast(tf.reduce_sum(wide * unit, 0), grad.dtype)


@tf.RegisterGradient("SimplexProjection")
def _simplex_projection(op, grad):
    support = tf.cast(op.outputs[0] > 0, grad.dtype)
    count = tf.maximum(tf.reduce_sum(support, 1, keepdims=True), 1.0)
    return support * (grad - tf.reduce_sum(support * grad, 1, keepdims=True) / count)


@tf.RegisterGradient("RaggedRowMax")
def _ragged_row_max(op, grad, _):
    # The -1 of an empty row is dropped.
    return tf.math.unsorted_segment_sum(grad, op.outputs[1], tf.size(op.inputs[0])), None


@tf.RegisterGradient("SoftShrink")
def _soft_shrink(op, grad):
    inside = tf.abs(op.inputs[0]) < op.get_attr("threshold")
    return tf.where(inside, tf.zeros_like(grad), grad)


@tf.RegisterGradient("AllowedLogSoftmax")
def _allowed_log_softmax(op, grad):
    grad = tf.where(op.inputs[1], grad, tf.zeros_like(grad))
    return grad - tf.exp(op.outputs[0]) * tf.reduce_sum(grad, 1, keepdims=True), None


@tf.RegisterGradient("WeightedEmbeddingBag")
def _weighted_embedding_bag(op, grad):
    table, ids, weights = op.inputs
    places = tf.where(ids >= 0)
    # Flat indices, because gather_nd refuses empty tensors.
    flat = places[:, 0] * tf.shape(ids, tf.int64)[1] + places[:, 1]
    rows = tf.gather(tf.reshape(ids, [-1]), flat)
    used = tf.gather(tf.reshape(weights, [-1]), flat)
    upstream = tf.gather(grad, places[:, 0])
    d_table = tf.IndexedSlices(upstream * used[:, None], rows, tf.shape(table, tf.int64))
    d_used = tf.reduce_sum(upstream * tf.gather(table, rows), 1)
    d_weights = tf.math.unsorted_segment_sum(d_used, flat, tf.size(ids))
    return d_table, None, tf.reshape(d_weights, tf.shape(weights))
