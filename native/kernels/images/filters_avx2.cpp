// Each 32-bit lane holds four taps of one output. A weight is split into two int16, so that
// `madd` multiplies the even taps and the odd ones by each half.
#include "kernels/images/filters.hpp"
#include "kernels/images/simd.hpp"

#if CASTWISE_X86
#include <immintrin.h>

#define CASTWISE_PART CASTWISE_IMAGE_AVX2 CASTWISE_INLINE

namespace castwise::images {
namespace {

constexpr Index kLanes = 8;
constexpr int kLowBits = 15;
using Layout = Packing<kLanes, 4>;  // Low even, low odd, high even, high odd.

void pack(Taps& taps) {
    Layout::pack(taps, [](const std::int32_t* weights, std::uint32_t* words) {
        for (int k = 0; k < kGroup; ++k) {
            const int shift = k / 2 * 16;
            words[k % 2] |= std::uint32_t(weights[k] & ((1 << kLowBits) - 1)) << shift;
            words[2 + k % 2] |= std::uint32_t((weights[k] >> kLowBits) & 0xffff) << shift;
        }
    });
}

CASTWISE_PART __m256i load(const void* at) {
    return _mm256_loadu_si256(static_cast<const __m256i*>(at));
}

struct Sum {
    __m256i low, high;

    CASTWISE_PART void start(int precision) {
        low = _mm256_set1_epi32(1 << precision >> 1), high = _mm256_setzero_si256();
    }

    CASTWISE_PART void add_pairs(__m256i pairs, __m256i low_weights, __m256i high_weights) {
        low = _mm256_add_epi32(low, _mm256_madd_epi16(pairs, low_weights));
        high = _mm256_add_epi32(high, _mm256_madd_epi16(pairs, high_weights));
    }

    CASTWISE_PART void add(__m256i taps, const std::uint32_t* words) {
        const __m256i even = _mm256_and_si256(taps, _mm256_set1_epi16(0xff));
        add_pairs(even, load(words), load(words + 2 * kLanes));
        add_pairs(_mm256_srli_epi16(taps, 8), load(words + kLanes), load(words + 3 * kLanes));
    }

    CASTWISE_PART __m256i result(int precision) const {
        const __m256i sum = _mm256_add_epi32(low, _mm256_slli_epi32(high, kLowBits));
        return _mm256_srav_epi32(sum, _mm256_set1_epi32(precision));
    }
};

CASTWISE_PART __m256i to_bytes(const Sum (&sums)[4], int precision) {
    return _mm256_packus_epi16(
        _mm256_packs_epi32(sums[0].result(precision), sums[1].result(precision)),
        _mm256_packs_epi32(sums[2].result(precision), sums[3].result(precision)));
}

// Eight outputs of up to four rows. `Near` if each four outputs start within 12 bytes.
template <bool Near>
CASTWISE_PART void filter_block(const Byte* const (&rows)[4], const std::int32_t* first,
                                const std::uint32_t* words, Index most, int precision,
                                Byte* const (&out)[4]) {
    const __m256i starts = load(first);
    const __m256i within = _mm256_sub_epi32(starts, _mm256_shuffle_epi32(starts, 0));
    const __m256i order = _mm256_add_epi32(
        _mm256_mullo_epi32(within, _mm256_set1_epi32(0x01010101)), _mm256_set1_epi32(0x03020100));
    Sum sums[4];
    for (Sum& sum : sums) sum.start(precision);
    for (Index tap = 0; tap < most; tap += kGroup, words += Layout::kGroupWords) {
        for (int r = 0; r < 4; ++r) {
            const Byte* row = rows[r] + tap;
            if constexpr (Near) {
                const __m256i halves =
                    _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(row + first[4]),
                                        reinterpret_cast<const __m128i*>(row + first[0]));
                sums[r].add(_mm256_shuffle_epi8(halves, order), words);
            } else {
                const __m256i taps =
                    _mm256_i32gather_epi32(reinterpret_cast<const int*>(row), starts, 1);
                sums[r].add(taps, words);
            }
        }
    }
    const __m256i by_row = _mm256_permutevar8x32_epi32(to_bytes(sums, precision),
                                                       _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    for (int r = 0; r < 4; ++r) {
        const long long bytes = by_row[r];
        __builtin_memcpy(out[r], &bytes, sizeof bytes);
    }
}

CASTWISE_IMAGE_AVX2 void along_rows(const Image& image, const Taps& taps, Byte* out) {
    const Image from = image;
    const Index outputs = taps.outputs, most = taps.most;
    const int precision = taps.precision;
    for (Index c = 0; c < from.channels; ++c, out += from.height * outputs) {
        for (Index band = 0; band < from.height; band += kBand) {
            const Index end = std::min(band + kBand, from.height);
            // From right to left, since the last block runs over into the next row's first.
            for (Index x = (outputs - 1) / kLanes * kLanes; x >= 0; x -= kLanes) {
                std::int32_t first[kLanes];
                for (Index k = 0; k < kLanes; ++k) {
                    first[k] = taps.first[std::min(x + k, outputs - 1)];
                }
                const bool near = first[3] - first[0] <= 12 && first[7] - first[4] <= 12;
                const std::uint32_t* words = taps.packed.data() + Layout::word_of(taps, x);
                for (Index y = band; y < end; y += 4) {
                    const Byte* rows[4];
                    Byte* to[4];
                    for (Index r = 0; r < 4; ++r) {
                        const Index row = std::min(y + r, end - 1);
                        rows[r] = from.row(c, row), to[r] = out + row * outputs + x;
                    }
                    near ? filter_block<true>(rows, first, words, most, precision, to)
                         : filter_block<false>(rows, first, words, most, precision, to);
                }
            }
        }
    }
}

// Adds 32 columns of two rows. Each word has one half of both their weights.
CASTWISE_PART void add_rows(Sum (&sums)[4], const Byte* upper, const Byte* lower,
                            std::uint32_t low_word, std::uint32_t high_word) {
    const __m256i low = _mm256_set1_epi32(int(low_word)), high = _mm256_set1_epi32(int(high_word));
    const __m256i a = load(upper), b = load(lower), zero = _mm256_setzero_si256();
    const __m256i left = _mm256_unpacklo_epi8(a, b), right = _mm256_unpackhi_epi8(a, b);
    sums[0].add_pairs(_mm256_unpacklo_epi8(left, zero), low, high);
    sums[1].add_pairs(_mm256_unpackhi_epi8(left, zero), low, high);
    sums[2].add_pairs(_mm256_unpacklo_epi8(right, zero), low, high);
    sums[3].add_pairs(_mm256_unpackhi_epi8(right, zero), low, high);
}

CASTWISE_IMAGE_AVX2 void along_columns(const Image& image, const Taps& taps, Byte* out) {
    const Image from = image;
    const int precision = taps.precision;
    for (Index c = 0; c < from.channels; ++c) {
        for (Index y = 0; y < taps.outputs; ++y, out += from.width) {
            const Byte* top = from.row(c, taps.first[y]);
            const Index count = taps.count[y];
            const std::int32_t* weights = taps.integers.data() + y * taps.most;
            for (Index x = 0; x < from.width; x += 32) {
                Sum sums[4];
                for (Sum& sum : sums) sum.start(precision);
                for (Index k = 0; k < count; k += 2) {
                    const auto a = std::uint32_t(weights[k]), b = std::uint32_t(weights[k + 1]);
                    const Byte* upper = top + k * from.row_stride + x;
                    add_rows(sums, upper, k + 1 < count ? upper + from.row_stride : upper,
                             (a & 0x7fff) | (b & 0x7fff) << 16,
                             (a >> kLowBits & 0xffff) | b >> kLowBits << 16);
                }
                _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + x), to_bytes(sums, precision));
            }
        }
    }
}

}  // namespace

const ByteFilters kAvx2Filters{pack, along_rows, along_columns};

}  // namespace castwise::images
#endif
