// Arrays as the image kernels read and write them.
#pragma once

#include "kernels/images/program.hpp"
#include "python/arrays.hpp"

namespace castwise::images {

// The axes of `view` from `first` on, as an image with the channels and element of `wanted`.
// RGBX and gray stand for RGB.
inline bool as_image(const View& view, int first, bool channels_last, const Shape& wanted,
                     Image& image) {
    const int axes = view.axes - first;
    if (view.type != (wanted.element == 1 ? Type::UInt8 : Type::Float32)) return false;
    if (axes != 2 && axes != 3) return false;
    const int rows = first + (axes == 3 && !channels_last);
    const int channel_axis = channels_last ? first + 2 : first;
    const Index channels = axes == 2 ? 1 : view.shape[channel_axis];
    image = {{wanted.channels, view.shape[rows], view.shape[rows + 1], wanted.element},
             reinterpret_cast<const Byte*>(view.data),
             channels == 1 ? 0 : view.strides[channel_axis],
             view.strides[rows],
             view.strides[rows + 1]};
    return channels == wanted.channels || (wanted.channels == 3 && (channels == 1 || channels == 4));
}

// Memory for a whole number of images of this shape.
struct Output {
    Output(nb::handle array, const Shape& shape) : each(shape.bytes()) {
        require(read_writable(array, view) && size_of(view.type) == shape.element &&
                    view.count() * shape.element % each == 0 &&
                    reinterpret_cast<std::uintptr_t>(view.data) % shape.element == 0,
                "the output does not fit the images");
        slots = view.count() * shape.element / each;
    }

    Byte* at(Index slot) const { return reinterpret_cast<Byte*>(view.data) + slot * each; }

    View view;
    Index each, slots;
};

inline bool shapes_agree(const Draws& draws) {
    for (Index sample = 1; sample < draws.size(); ++sample) {
        if (!(draws.output_of(sample) == draws.output_of(0))) return false;
    }
    return true;
}

inline Output batch_output(const Draws& draws, nb::handle array) {
    const Output out(array, draws.output_of(0));
    require(shapes_agree(draws) && out.slots == draws.size(), "the output does not fit the images");
    return out;
}

}  // namespace castwise::images
