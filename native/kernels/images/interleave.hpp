// Between planes and the RGB or RGBX pixels that arrays and Pillow hold.
#pragma once

#include "kernels/images/canvas.hpp"

namespace castwise::images {

inline bool is_interleaved(const Image& image) {
    return image.element == 1 && image.channels == 3 && image.channel_stride == 1 &&
           (image.pixel_stride == 3 || image.pixel_stride == 4);
}

// Writes an image that `is_interleaved` as dense planes. It reads nothing past the last blue.
void split_channels(const Image& from, Byte* to, Isa isa);

// Writes dense planes as height by width by channels.
void merge_channels(const Shape& shape, const Byte* from, Byte* to, Isa isa);

}  // namespace castwise::images
