"""Gradients of the ops in second_faulty.cc."""

import tensorflow as tf

for _name in ("RollingDeviation", "RadiusNeighbours", "TimeWarpDistance", "RowQuantile"):
    tf.no_gradient(_name)


@tf.RegisterGradient("GroupNeighbours")
def _group_neighbours(op, grad):
    features, indices = op.inputs
    places = tf.reshape(indices, [tf.size(indices), 1])
    rows = tf.reshape(grad, [tf.size(indices), tf.shape(features)[1]])
    return tf.tensor_scatter_nd_update(tf.zeros_like(features), places, rows), None


@tf.RegisterGradient("SequenceMeanPool")
def _sequence_mean_pool(op, grad):
    states, lengths = op.inputs
    mask = tf.sequence_mask(lengths, tf.shape(states)[1], tf.float32)
    share = mask / tf.cast(tf.maximum(lengths, 1), tf.float32)[:, None]
    return tf.cast(share[:, :, None] * tf.cast(grad, tf.float32)[:, None, :], grad.dtype), None


@tf.RegisterGradient("ChannelPrelu")
def _channel_prelu(op, grad):
    x, alpha = op.inputs
    slopes = tf.tile(alpha[None, :], [x.shape[0], 1])
    return tf.where(x > 0, grad, grad * slopes), tf.reduce_sum(grad * tf.minimum(x, 0.0), 0)


@tf.RegisterGradient("PairwiseRankingLoss")
def _pairwise_ranking_loss(op, grad):
    slope = grad * tf.sigmoid(op.inputs[1] - op.inputs[0])
    return -slope, slope


@tf.RegisterGradient("DownsampleFrames")
def _downsample_frames(op, grad):
    factor = tf.constant(op.get_attr("factor"), tf.int64)
    steps = tf.shape(op.inputs[0], tf.int64)[1]
    window = tf.range(steps) // factor
    sizes = tf.cast(tf.minimum(factor, steps - window * factor), grad.dtype)
    return tf.gather(grad, window, axis=1) / sizes[None, :, None]


@tf.RegisterGradient("EmbeddingDistances")
def _embedding_distances(op, grad):
    a, b = op.inputs
    pull = (a[:, None, :] - b[None, :, :]) / op.outputs[0][:, :, None] * grad[:, :, None]
    return tf.reduce_sum(pull, 1), -tf.reduce_sum(pull, 0)


@tf.RegisterGradient("PillarSum")
def _pillar_sum(op, grad):
    return tf.gather(grad, op.inputs[1]), None


@tf.RegisterGradient("MishActivation")
def _mish_activation(op, grad):
    x = tf.cast(op.inputs[0], tf.float32)
    gate = tf.tanh(tf.nn.softplus(x))
    return tf.cast(grad, tf.float32) * (gate + x * tf.sigmoid(x) * (1 - gate * gate))
