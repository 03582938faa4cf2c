// Each 32-bit lane holds four taps of one output. A weight is split into three signed bytes, so
// that three `dpbusd` multiply and add them all.
#include "kernels/images/filters.hpp"
#include "kernels/images/simd.hpp"

#if CASTWISE_X86
#pragma GCC diagnostic ignored "-Wuninitialized"  // GCC 12 warns of its own intrinsics.
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>

#define CASTWISE_PART CASTWISE_IMAGE_AVX512 CASTWISE_INLINE

namespace castwise::images {
namespace {

constexpr Index kLanes = 16;
using Layout = Packing<kLanes, 3>;  // The lowest byte first.

void pack(Taps& taps) {
    Layout::pack(taps, [](const std::int32_t* weights, std::uint32_t* words) {
        for (int k = 0; k < kGroup; ++k) {
            // With 128 added to each, the digits are the bytes of a positive number.
            const std::uint32_t digits = (std::uint32_t(weights[k]) + 0x808080) ^ 0x808080;
            for (int part = 0; part < 3; ++part) words[part] |= (digits >> 8 * part & 0xff) << 8 * k;
        }
    });
}

struct Sum {
    __m512i parts[3];

    CASTWISE_PART void start(int precision) {
        parts[0] = _mm512_set1_epi32(1 << precision >> 1);
        parts[1] = parts[2] = _mm512_setzero_si512();
    }

    CASTWISE_PART void add(__m512i taps, const __m512i (&weights)[3]) {
        for (int k = 0; k < 3; ++k) parts[k] = _mm512_dpbusd_epi32(parts[k], taps, weights[k]);
    }

    CASTWISE_PART __m512i result(int precision) const {
        const __m512i upper = _mm512_add_epi32(parts[1], _mm512_slli_epi32(parts[2], 8));
        const __m512i sum = _mm512_add_epi32(parts[0], _mm512_slli_epi32(upper, 8));
        return _mm512_srav_epi32(sum, _mm512_set1_epi32(precision));
    }
};

CASTWISE_PART __m512i to_bytes(const Sum (&sums)[4], int precision) {
    return _mm512_packus_epi16(
        _mm512_packs_epi32(sums[0].result(precision), sums[1].result(precision)),
        _mm512_packs_epi32(sums[2].result(precision), sums[3].result(precision)));
}

// Sixteen outputs along a row.
struct Block {
    __m512i starts;  // From the first output's.
    const std::uint32_t* words;
    Index most;
    int precision;
};

// `Span` is how many bytes hold a group of taps of every output, or 0 for more than 128.
template <Index Span>
CASTWISE_PART void filter_block(const Block block, const Byte* in, Index stride, Index rows,
                                Byte* out, Index pitch) {
    const __m512i order =
        _mm512_add_epi32(_mm512_mullo_epi32(block.starts, _mm512_set1_epi32(0x01010101)),
                         _mm512_set1_epi32(0x03020100));
    const __m512i by_row = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    for (Index y = 0; y < rows; y += 4) {
        Index at[4];
        for (Index r = 0; r < 4; ++r) at[r] = std::min(y + r, rows - 1);
        Sum sums[4];
        for (Sum& sum : sums) sum.start(block.precision);
        const std::uint32_t* words = block.words;
        Index tap = 0;
        do {
            const __m512i weights[3] = {_mm512_loadu_si512(words),
                                        _mm512_loadu_si512(words + kLanes),
                                        _mm512_loadu_si512(words + 2 * kLanes)};
#pragma GCC unroll 4
            for (Index r = 0; r < 4; ++r) {
                const Byte* row = in + at[r] * stride + tap;
                if constexpr (Span == 64) {
                    sums[r].add(_mm512_permutexvar_epi8(order, _mm512_loadu_si512(row)), weights);
                } else if constexpr (Span == 128) {
                    const __m512i low = _mm512_loadu_si512(row), high = _mm512_loadu_si512(row + 64);
                    sums[r].add(_mm512_permutex2var_epi8(low, order, high), weights);
                } else {
                    sums[r].add(_mm512_i32gather_epi32(block.starts, row, 1), weights);
                }
            }
            words += Layout::kGroupWords;
        } while ((tap += kGroup) < block.most);
        const __m512i bytes = _mm512_permutexvar_epi32(by_row, to_bytes(sums, block.precision));
        const __m128i parts[4] = {
            _mm512_castsi512_si128(bytes), _mm512_extracti32x4_epi32(bytes, 1),
            _mm512_extracti32x4_epi32(bytes, 2), _mm512_extracti32x4_epi32(bytes, 3)};
        for (Index r = 0; r < 4; ++r) {
            _mm_storeu_si128(reinterpret_cast<__m128i*>(out + at[r] * pitch), parts[r]);
        }
    }
}

CASTWISE_IMAGE_AVX512 void along_rows(const Image& image, const Taps& taps, Byte* out) {
    const Image from = image;
    const Index outputs = taps.outputs;
    for (Index c = 0; c < from.channels; ++c, out += from.height * outputs) {
        for (Index y = 0; y < from.height; y += kBand) {
            const Index rows = std::min(kBand, from.height - y);
            // From right to left, since the last block runs over into the next row's first.
            for (Index x = (outputs - 1) / kLanes * kLanes; x >= 0; x -= kLanes) {
                const Index lanes = std::min(kLanes, outputs - x);
                const std::int32_t* first = taps.first.data() + x;
                const __m512i base = _mm512_set1_epi32(first[0]);
                const __m512i starts = _mm512_mask_loadu_epi32(base, (1u << lanes) - 1, first);
                const Block block{_mm512_sub_epi32(starts, base),
                                  taps.packed.data() + Layout::word_of(taps, x), taps.most,
                                  taps.precision};
                const Index span = first[lanes - 1] - first[0] + kGroup;
                const Byte* in = from.row(c, y) + first[0];
                Byte* to = out + y * outputs + x;
                if (span <= 64) {
                    filter_block<64>(block, in, from.row_stride, rows, to, outputs);
                } else if (span <= 128) {
                    filter_block<128>(block, in, from.row_stride, rows, to, outputs);
                } else {
                    filter_block<0>(block, in, from.row_stride, rows, to, outputs);
                }
            }
        }
    }
}

CASTWISE_IMAGE_AVX512 void along_columns(const Image& image, const Taps& taps, Byte* out) {
    const Image from = image;
    const int precision = taps.precision;
    for (Index c = 0; c < from.channels; ++c) {
        for (Index y = 0; y < taps.outputs; ++y, out += from.width) {
            const Byte* top = from.row(c, taps.first[y]);
            const Index count = taps.count[y];
            const std::uint32_t* all_words = taps.packed.data() + Layout::word_of(taps, y);
            for (Index x = 0; x < from.width; x += 64) {
                Sum sums[4];
                for (Sum& sum : sums) sum.start(precision);
                const std::uint32_t* words = all_words;
                Index tap = 0;
                do {
                    __m512i weights[3], rows[4];
                    for (Index k = 0; k < 3; ++k) weights[k] = _mm512_set1_epi32(words[k * kLanes]);
                    for (Index k = 0; k < 4; ++k) {  // A row past the last has no weight.
                        const Index row = std::min(tap + k, count - 1);
                        rows[k] = _mm512_loadu_si512(top + row * from.row_stride + x);
                    }
                    const __m512i left[2] = {_mm512_unpacklo_epi8(rows[0], rows[1]),
                                             _mm512_unpacklo_epi8(rows[2], rows[3])};
                    const __m512i right[2] = {_mm512_unpackhi_epi8(rows[0], rows[1]),
                                              _mm512_unpackhi_epi8(rows[2], rows[3])};
                    sums[0].add(_mm512_unpacklo_epi16(left[0], left[1]), weights);
                    sums[1].add(_mm512_unpackhi_epi16(left[0], left[1]), weights);
                    sums[2].add(_mm512_unpacklo_epi16(right[0], right[1]), weights);
                    sums[3].add(_mm512_unpackhi_epi16(right[0], right[1]), weights);
                    words += Layout::kGroupWords;
                } while ((tap += kGroup) < count);
                _mm512_storeu_si512(out + x, to_bytes(sums, precision));
            }
        }
    }
}

}  // namespace

const ByteFilters kAvx512Filters{pack, along_rows, along_columns};

}  // namespace castwise::images
#endif
