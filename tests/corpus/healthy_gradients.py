import tensorflow as tf

_SLOPES = {
    "Kink": lambda x: tf.cast(x > 0, x.dtype),
    "KinkAtHalf": lambda x: tf.sign(x - 0.5),
    "NanForNegatives": lambda x: 1 / x,
    "Steep": lambda x: 20 * tf.exp(20 * x),
    "Wiggly": lambda x: 300 * tf.cos(300 * x),
    "LargeOffset": tf.ones_like,
    "StraightThrough": tf.ones_like,
    "RandomDrop": tf.ones_like,
    "ParallelSum": tf.ones_like,
    "Forwards": lambda x: 3 * tf.ones_like(x),
}

for _name, _slope in _SLOPES.items():
    tf.RegisterGradient(_name)(lambda op, upstream, slope=_slope: slope(op.inputs[0]) * upstream)


@tf.RegisterGradient("SumOfList")
def _sum_of_list(op, upstream):
    return [upstream] * len(op.inputs)


@tf.RegisterGradient("Affine")
def _affine(op, upstream):
    x, weights, _ = op.inputs
    for_x = tf.einsum("abj,kj->abk", upstream, weights)
    return for_x, tf.einsum("abk,abj->kj", x, upstream), None


@tf.RegisterGradient("SavesValue")
def _saves_value(op, upstream, _):
    return op.outputs[1] * upstream
