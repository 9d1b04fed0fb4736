"""Checks the op against NumPy. Run it with `opbuild op Resampler --test`."""

import unittest

import numpy as np
import tensorflow as tf
from resampler import resample


def reference(images, transformations, size):
    """Bilinear sampling as a sum over all pixels, each weighted by a tent around the point."""
    y, x = np.indices(size)
    points = np.einsum("nij,jhw->inhw", transformations, np.stack([x, y, np.ones(size)]))
    across = np.maximum(0, 1 - abs(points[0][..., None] - np.arange(images.shape[2])))
    down = np.maximum(0, 1 - abs(points[1][..., None] - np.arange(images.shape[1])))
    return np.einsum("nhwr,nhwq,nrqc->nhwc", down, across, images)


class ResampleTest(unittest.TestCase):
    def setUp(self):
        random = np.random.default_rng(0)
        self.images = random.integers(0, 256, (3, 7, 9, 2))
        self.transformations = (np.eye(2, 3) + random.normal(0, 0.4, (3, 2, 3))).astype("float32")

    def test_agrees_with_numpy(self):
        expected = reference(self.images, self.transformations, (10, 6))
        for dtype in ("float32", "int32"):
            actual = resample(self.images.astype(dtype), self.transformations, (10, 6))
            np.testing.assert_allclose(actual, expected, atol=1e-3)

    def test_shape_is_known_in_a_graph(self):
        function = tf.function(lambda images: resample(images, self.transformations, (4, 5)))
        traced = function.get_concrete_function(tf.TensorSpec((3, None, None, 2)))
        self.assertEqual(traced.output_shapes, (3, 4, 5, 2))

    def test_refuses_bad_arguments(self):
        images = self.images.astype("float32")
        for transformations, size in ((np.eye(2, 3), (4, 5)), (self.transformations, (-1, 5))):
            with self.assertRaises(tf.errors.InvalidArgumentError):
                resample(images, transformations, size)


if __name__ == "__main__":
    unittest.main()
