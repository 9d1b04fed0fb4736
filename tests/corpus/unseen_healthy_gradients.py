"""Gradients of the ops of unseen_healthy.cc."""

import tensorflow as tf


def _ops():
    import unseen_healthy

    return unseen_healthy


@tf.RegisterGradient("ApplyHannWindow")
def _apply_hann_window(op, grad):
    return _ops().apply_hann_window(grad)


@tf.RegisterGradient("TableSigmoid")
def _table_sigmoid(op, grad):
    return grad * op.outputs[0] * (1 - op.outputs[0])


@tf.RegisterGradient("QuantizeActivations")
def _quantize_activations(op, grad):
    """The straight-through estimator: on purpose, the gradient of the clipping alone."""
    return tf.where(tf.abs(op.inputs[0]) <= 1, grad, tf.zeros_like(grad))


@tf.RegisterGradient("RmsNormalize")
def _rms_normalize(op, grad):
    x, g = tf.cast(op.inputs[0], tf.float64), tf.cast(grad, tf.float64)
    scale = tf.math.rsqrt(tf.reduce_mean(x * x, -1, keepdims=True) + op.get_attr("epsilon"))
    y = x * scale
    return tf.cast(scale * (g - y * tf.reduce_mean(g * y, -1, keepdims=True)), grad.dtype)


@tf.RegisterGradient("SimplexProject")
def _simplex_project(op, grad):
    support = tf.cast(op.outputs[0] > 0, tf.float32)
    total = tf.reduce_sum(grad * support, 1, keepdims=True)
    return support * (grad - total / tf.maximum(tf.reduce_sum(support, 1, keepdims=True), 1))


@tf.RegisterGradient("SoftThreshold")
def _soft_threshold(op, grad):
    passes = tf.abs(op.inputs[0]) >= op.get_attr("threshold")
    return tf.where(passes, grad, tf.zeros_like(grad))


def _row_ids(row_splits):
    lengths = row_splits[1:] - row_splits[:-1]
    return tf.repeat(tf.range(tf.size(lengths)), lengths)


@tf.RegisterGradient("RaggedRowSoftmax")
def _ragged_row_softmax(op, grad):
    weights, rows = op.outputs[0], _row_ids(op.inputs[1])
    sums = tf.math.unsorted_segment_sum(grad * weights, rows, tf.size(op.inputs[1]))
    return weights * (grad - tf.gather(sums, rows)), None


@tf.RegisterGradient("KMaxPool")
def _k_max_pool(op, grad, _):
    return _ops().k_max_pool_grad(op.inputs[0], op.outputs[1], grad)


@tf.RegisterGradient("KMaxPoolGrad")
def _k_max_pool_grad(op, grad):
    return tf.zeros_like(op.inputs[0]), None, tf.gather(grad, op.inputs[1], batch_dims=1)


@tf.RegisterGradient("CsrTimesVector")
def _csr_times_vector(op, grad):
    values, columns, row_splits, dense = op.inputs
    spread = tf.gather(grad, _row_ids(row_splits))
    by_column = tf.math.unsorted_segment_sum(spread * values, columns, tf.size(dense))
    return spread * tf.gather(dense, columns), None, None, by_column


tf.no_gradient("GumbelArgmax")
tf.no_gradient("NearestCodeword")
tf.no_gradient("WarpingDistance")
