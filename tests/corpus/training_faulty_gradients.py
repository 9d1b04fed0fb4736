import tensorflow as tf


@tf.RegisterGradient("FloatOnlyGradient")
def _float_only(op, upstream):
    return upstream * tf.constant(2.0)


@tf.RegisterGradient("StaticBatchGradient")
def _static_batch(op, upstream):
    x = op.inputs[0]
    return tf.reshape(upstream, [x.shape[0], 1]) * tf.ones_like(x)


@tf.RegisterGradient("UnreducedBias")
def _unreduced(op, upstream):
    return upstream, upstream


@tf.RegisterGradient("UnmirroredFilter")
def _unmirrored(op, upstream):
    shape = tf.shape(upstream)
    flat = tf.reshape(upstream, [shape[0], tf.reduce_prod(shape[1:-1]), shape[-1]])
    previous = tf.pad(flat, [[0, 0], [1, 0], [0, 0]])[:, :-1]
    return upstream + tf.reshape(previous, shape) / 2


@tf.RegisterGradient("UnconjugatedGradient")
def _unconjugated(op, upstream):
    return 2 * op.inputs[0] * upstream
