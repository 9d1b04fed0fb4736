import tensorflow as tf


def truncating_floor(x):
    return tf.floor(x)


# This op's values are right. Its fault is in its gradient.
def unreduced_bias(x, bias):
    return x + bias
