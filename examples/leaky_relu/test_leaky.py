"""Checks the op on every device that this machine has."""

import unittest

import numpy as np
import tensorflow as tf
from leaky import leaky


class LeakyTest(unittest.TestCase):
    def test_agrees_with_numpy(self):
        x = np.linspace(-3, 3, 1001, dtype="float32")
        for device in tf.config.list_logical_devices():
            with self.subTest(device.name), tf.device(device.name):
                np.testing.assert_allclose(leaky(x, slope=0.25), np.where(x > 0, x, 0.25 * x))


if __name__ == "__main__":
    unittest.main()
