"""A Keras layer around the Ripple op."""

import keras

from ripple import ops


@keras.saving.register_keras_serializable(package="ripple")
class Ripple(keras.layers.Layer):
    """Computes x + height * sin(x), with one learned height for each channel."""

    def build(self, input_shape):
        # With mixed precision, Keras would cast the weight to half. The op takes it as float32.
        self.height = self.add_weight(
            name="height", shape=[input_shape[-1]], initializer="ones", autocast=False
        )

    def call(self, x):
        return ops.ripple(x, self.height.value)

    def compute_output_shape(self, input_shape):
        return input_shape
