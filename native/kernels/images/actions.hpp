// What is done to one image, once all its random choices are made. Pointers in an action belong
// to the program or the draws that hold it.
#pragma once

#include <array>
#include <variant>
#include <vector>

#include "kernels/images/canvas.hpp"

namespace castwise::images {

// Whose arithmetic is reproduced: Pillow's, or that of torchvision's v1 or v2 on tensors.
enum class Library { Pillow, TorchV1, TorchV2 };

// windows.cpp

enum class Border { Constant, Edge, Reflect, Symmetric };

// A crop, a padding or both, since the box may reach outside the image; then flips.
struct Window {
    Box box;
    Border border;
    bool flips_rows, flips_columns;
    const Byte* fill;  // One element for each channel, if the box has a constant border.
};

// Makes `channels` channels of one.
struct Repeat {
    Index channels;
};

// Overwrites a box in place.
struct Erase {
    Box box;
    const Byte* values;  // One element for each channel, or else for each channel and pixel.
    bool per_pixel;
};

// tables.cpp

// `(byte * scale - shift) * gain`. Each factor is the sum of two floats, so that the product rounds
// as a division by its reciprocal would, nearly always.
struct Formula {
    float scale, scale_rest, shift, gain, gain_rest;
};

// What each of the 256 bytes becomes, for each channel.
struct Table {
    // `guesses` is empty, or has a scale, shift and gain for each channel. They are kept only if
    // they reproduce `entries` bit for bit.
    Table(std::vector<Byte> entries, Index element, const std::vector<double>& guesses);

    static constexpr Index kEntries = 256;
    std::vector<Byte> entries;
    Index element, channels;
    std::vector<Formula> formulas;
};

struct LookUp {
    const Table* table;
};

// Of float32: `(value - mean) / deviation`, with a pair for each channel.
struct Normalize {
    const double *means, *deviations;
};

// Float32 to the nearest byte.
struct Round {};

// resize.cpp

enum class Filter { Nearest, Bilinear, Bicubic, Lanczos };

struct Resampling {
    Filter filter;
    bool like_pillow;
    // How torch sums floats: after the first tap, whole blocks of this many are multiplied and
    // added apart, and the rest by fused multiply-adds. 1 fuses none, and 0 all.
    int unfused_block;
};

// To `height` by `width`, of which only `part` is computed.
struct Resize {
    Index height, width;
    Box part;
    Resampling how;
    bool vertical_first;
};

// The pixels of an image of this size that `resize` reads.
Box source_of(const Resize& resize, Index height, Index width);

// warps.cpp

// An affine map from the output to the nearest pixel of the image.
struct Warp {
    std::array<double, 6> matrix;  // As Pillow takes it, or as torchvision makes its grid from it.
    Index height, width;
    const Byte* fill;
    bool like_pillow;
    bool fuses_grid, fuses_scaling;  // In torch's `bmm`, and in its `grid_sample`.
};

// Whether every position that the warp computes fits 16 bits and a fraction of 16.
bool fits_fixed_point(const Warp& warp);

// colors.cpp and hues.cpp

struct ColorArithmetic {
    Library library;
    bool fused;
    int sum_lanes;  // The width of the vectors in which torch sums floats.
};

struct Gray {
    ColorArithmetic arithmetic;
};

// Moves each pixel towards or away from black, the image's mean gray or its own gray.
struct Blend {
    enum class With { Black, Mean, Gray } with;
    double factor;
    ColorArithmetic arithmetic;
};

struct ShiftHue {
    double turns;
    ColorArithmetic arithmetic;
};

using Action = std::variant<Window, Repeat, Erase, LookUp, Normalize, Round, Resize, Warp, Gray,
                            Blend, ShiftHue>;

void apply(const Window&, Canvas&);
void apply(const Repeat&, Canvas&);
void apply(const Erase&, Canvas&);
void apply(const LookUp&, Canvas&);
void apply(const Normalize&, Canvas&);
void apply(const Round&, Canvas&);
void apply(const Resize&, Canvas&);
void apply(const Warp&, Canvas&);
void apply(const Gray&, Canvas&);
void apply(const Blend&, Canvas&);
void apply(const ShiftHue&, Canvas&);

}  // namespace castwise::images
