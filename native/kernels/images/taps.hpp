// Which pixels of an axis make up each pixel of the resized axis, and with what weights.
#pragma once

#include "kernels/images/actions.hpp"

namespace castwise::images {

// One axis of a resize from `from` to `to` pixels, of which `count` are wanted from `start` on.
struct Axis {
    Index from, to, start, count;

    bool operator==(const Axis& other) const {
        return from == other.from && to == other.to && start == other.start && count == other.count;
    }
};

struct Range {
    Index begin, length;
};

// At least every pixel that the filter reads.
Range reach_of(const Axis& axis, Filter filter);

// Vector kernels take four taps at a time.
inline constexpr Index kGroup = 4;

struct Taps {
    Index outputs;
    Index most;  // Each output has room for this many weights: whole groups, filled with zeros.
    std::vector<std::int32_t> first, count;  // `first` counts from the start of `reach_of`.
    std::vector<float> floats;               // For an image of floats.
    std::vector<std::int32_t> integers;      // For one of bytes: fractions of `precision` bits.
    int precision;
    std::vector<std::uint32_t> packed;  // The integers, in the layout of one instruction set.
};

// Valid until this thread next asks. Recent ones are remembered.
const Taps& taps_for(const Axis& axis, const Resampling& how, Index element, Isa isa);

}  // namespace castwise::images
