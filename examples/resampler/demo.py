"""Enlarges a 2x2 image to 3x3. Run it with `opbuild run python demo.py`."""

import numpy as np
from resampler import resample

image = np.float32([[0, 10], [20, 30]])
halve = [[0.5, 0, 0], [0, 0.5, 0]]
print(resample(image[None, :, :, None], [halve], (3, 3))[0, :, :, 0].numpy())
