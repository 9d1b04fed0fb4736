import tensorflow as tf

from ripple import ops


@tf.RegisterGradient("Ripple")
def _ripple_gradient(op, upstream):
    x, height = op.inputs
    return ops.ripple_grad(x, height, upstream)
