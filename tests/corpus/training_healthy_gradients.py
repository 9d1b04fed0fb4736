import tensorflow as tf


@tf.RegisterGradient("Twice")
def _twice(op, upstream):
    return upstream * tf.constant(2.0, upstream.dtype)


@tf.RegisterGradient("SumInDouble")
def _sum_in_double(op, upstream):
    return tf.fill(tf.shape(op.inputs[0]), upstream)


@tf.RegisterGradient("DynamicBatchGradient")
def _dynamic_batch(op, upstream):
    x = op.inputs[0]
    return tf.reshape(upstream, [tf.shape(x)[0], 1]) * tf.ones([1, x.shape[-1]])


@tf.RegisterGradient("ReducedBias")
def _reduced(op, upstream):
    return upstream, tf.reduce_sum(upstream, axis=0)


@tf.RegisterGradient("MirroredFilter")
def _mirrored(op, upstream):
    shape = tf.shape(upstream)
    flat = tf.reshape(upstream, [shape[0], tf.reduce_prod(shape[1:-1]), shape[-1]])
    following = tf.pad(flat, [[0, 0], [0, 1], [0, 0]])[:, 1:]
    return upstream + tf.reshape(following, shape) / 2


@tf.RegisterGradient("RareDrop")
def _rare_drop(op, upstream):
    return tf.where(tf.equal(op.outputs[0], op.inputs[0]), upstream, tf.zeros_like(upstream))


@tf.RegisterGradient("ComplexSquare")
def _complex_square(op, upstream):
    return 2 * tf.math.conj(op.inputs[0]) * upstream
