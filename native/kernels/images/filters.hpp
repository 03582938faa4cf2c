// The two passes of a resize of bytes. Each output is `(sum of byte * weight + one half) >>
// precision`, clamped to a byte, which is exact in any order.
#pragma once

#include "kernels/images/taps.hpp"

namespace castwise::images {

// A pass takes `Canvas::padded_rows` and writes a `Canvas::padded_target`.
struct ByteFilters {
    void (*pack)(Taps&);
    void (*along_rows)(const Image& from, const Taps&, Byte* out);
    void (*along_columns)(const Image& from, const Taps&, Byte* out);
};

const ByteFilters& byte_filters(Isa isa);

#if CASTWISE_X86
extern const ByteFilters kAvx2Filters, kAvx512Filters;
#endif

// `Taps::packed` holds, for each block of `Lanes` outputs and each group of taps, `Parts` vectors.
template <Index Lanes, Index Parts>
struct Packing {
    static constexpr Index kGroupWords = Lanes * Parts;

    static Index word_of(const Taps& taps, Index output) {
        return output / Lanes * (taps.most / kGroup) * kGroupWords + output % Lanes;
    }

    // `split(four weights, words)` gives a group's `Parts` words.
    template <class Split>
    static void pack(Taps& taps, Split split) {
        taps.packed.assign(word_of(taps, (taps.outputs + Lanes - 1) / Lanes * Lanes), 0);
        for (Index output = 0; output < taps.outputs; ++output) {
            std::uint32_t* to = taps.packed.data() + word_of(taps, output);
            for (Index tap = 0; tap < taps.most; tap += kGroup, to += kGroupWords) {
                std::uint32_t words[Parts] = {};
                split(taps.integers.data() + output * taps.most + tap, words);
                for (Index part = 0; part < Parts; ++part) to[part * Lanes] = words[part];
            }
        }
    }
};

// How many rows a pass along rows takes at a time, so that they stay in the L1 cache.
inline constexpr Index kBand = 16;

}  // namespace castwise::images
