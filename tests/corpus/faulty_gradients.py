import tensorflow as tf


@tf.RegisterGradient("DoubledGradient")
def _doubled(op, upstream):
    return 4 * op.inputs[0] * upstream


@tf.RegisterGradient("NoUpstream")
def _no_upstream(op, upstream):
    return tf.cos(op.inputs[0])


@tf.RegisterGradient("UnmaskedGradient")
def _unmasked(op, upstream):
    return upstream


@tf.RegisterGradient("GradientShape")
def _not_transposed(op, upstream):
    return upstream
