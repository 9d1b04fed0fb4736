"""What the op should compute. `opbuild check` and `opbuild bench` compare the op with this."""

import tensorflow as tf


def ripple(x, height):
    wide = tf.cast(x, tf.float32)
    return tf.cast(wide + height * tf.sin(wide), x.dtype)
