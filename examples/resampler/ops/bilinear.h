#ifndef RESAMPLER_BILINEAR_H_
#define RESAMPLER_BILINEAR_H_

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace resampler {

// One image, row by row, with its channels interleaved.
template <typename T>
struct Image {
  const T* pixels;
  std::int64_t height, width, channels;
};

// Writes the channels of `image` at the point (x, y). Outside its edges an image is zero.
template <typename T>
void Sample(const Image<T>& image, float x, float y, float* out) {
  std::fill_n(out, image.channels, 0.0f);
  // Written so that NaN is outside too.
  if (!(x > -1 && x < image.width && y > -1 && y < image.height)) return;

  const auto left = static_cast<std::int64_t>(std::floor(x));
  const auto top = static_cast<std::int64_t>(std::floor(y));
  for (std::int64_t row : {top, top + 1}) {
    for (std::int64_t column : {left, left + 1}) {
      if (row < 0 || row >= image.height || column < 0 || column >= image.width) continue;
      const float weight = (1 - std::abs(x - column)) * (1 - std::abs(y - row));
      const T* pixel = image.pixels + (row * image.width + column) * image.channels;
      for (std::int64_t c = 0; c < image.channels; ++c) out[c] += weight * pixel[c];
    }
  }
}

}  // namespace resampler

#endif  // RESAMPLER_BILINEAR_H_
