import tensorflow as tf


@tf.RegisterGradient("Quotient")
def _swapped(op, upstream):
    a, b = op.inputs
    return -upstream * a / b**2, upstream / b


@tf.RegisterGradient("NearlyRight")
def _nearly_right(op, upstream):
    return 1.03 * op.outputs[0] * upstream


@tf.RegisterGradient("PrefixSum")
def _not_reversed(op, upstream):
    return tf.cumsum(upstream)


@tf.RegisterGradient("ClippedAtSix")
def _unclipped(op, upstream):
    return upstream
