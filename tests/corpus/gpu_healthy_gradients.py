import tensorflow as tf

for name in ("Doubled", "OnlyOnGpu"):
    tf.RegisterGradient(name)(lambda op, upstream: 2 * upstream)
