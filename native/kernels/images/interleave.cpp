#include "kernels/images/interleave.hpp"

#include <array>
#include <cstring>

#include "kernels/images/simd.hpp"

#if CASTWISE_X86
#include <immintrin.h>
#endif

namespace castwise::images {
namespace {

// Each splits `count` adjacent pixels into three planes that lie `plane` bytes apart.
using Split = void (*)(const Byte* in, Byte* out, Index plane, Index count);

template <Index Stride>
CASTWISE_INLINE void split(const Byte* __restrict in, Byte* __restrict red, Byte* __restrict green,
                           Byte* __restrict blue, Index count) {
    for (Index i = 0; i < count; ++i) {
        red[i] = in[Stride * i], green[i] = in[Stride * i + 1], blue[i] = in[Stride * i + 2];
    }
}

template <Index Stride>
void split_portable(const Byte* in, Byte* out, Index plane, Index count) {
    split<Stride>(in, out, out + plane, out + 2 * plane, count);
}

#if CASTWISE_X86
template <Index Stride>
CASTWISE_IMAGE_AVX2 void split_avx2(const Byte* in, Byte* out, Index plane, Index count) {
    constexpr char s = Stride;
    // Each half of a vector takes four pixels, and becomes four reds, greens and blues.
    const __m256i by_channel = _mm256_broadcastsi128_si256(_mm_setr_epi8(
        0, s, 2 * s, 3 * s, 1, s + 1, 2 * s + 1, 3 * s + 1, 2, s + 2, 2 * s + 2, 3 * s + 2, 0, 0,
        0, 0));
    Index done = 0;
    for (; done + 34 <= count; done += 32) {  // The last load reaches into two more pixels.
        __m256i v[4];
        for (Index k = 0; k < 4; ++k) {
            const Byte* low = in + (done + 4 * k) * Stride;
            const __m256i halves = _mm256_loadu2_m128i(
                reinterpret_cast<const __m128i*>(low + 16 * Stride),
                reinterpret_cast<const __m128i*>(low));
            v[k] = _mm256_shuffle_epi8(halves, by_channel);
        }
        const __m256i early = _mm256_unpacklo_epi32(v[0], v[1]);
        const __m256i late = _mm256_unpacklo_epi32(v[2], v[3]);
        const __m256i planes[3] = {
            _mm256_unpacklo_epi64(early, late), _mm256_unpackhi_epi64(early, late),
            _mm256_unpacklo_epi64(_mm256_unpackhi_epi32(v[0], v[1]),
                                  _mm256_unpackhi_epi32(v[2], v[3]))};
        for (Index c = 0; c < 3; ++c) {
            _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + c * plane + done), planes[c]);
        }
    }
    split_portable<Stride>(in + done * Stride, out + done, plane, count - done);
}

// Where the first channel of each of 32 pixels lies, and then the second.
template <Index Stride>
constexpr std::array<Byte, 64> channel_offsets() {
    std::array<Byte, 64> offsets{};
    for (Index i = 0; i < 64; ++i) offsets[i] = Byte(i % 32 * Stride + i / 32);
    return offsets;
}

CASTWISE_INLINE std::uint64_t low_bits(Index count) {
    return count >= 64 ? ~std::uint64_t{0} : count <= 0 ? 0 : (std::uint64_t{1} << count) - 1;
}

template <Index Stride>
CASTWISE_IMAGE_AVX512 CASTWISE_INLINE void split_32(const Byte* in, Byte* out, Index plane,
                                                    Index count) {
    static constexpr auto kOffsets = channel_offsets<Stride>();
    const __m512i red_green = _mm512_loadu_si512(kOffsets.data());
    const __m512i blue = _mm512_add_epi8(red_green, _mm512_set1_epi8(2));
    const Index bytes = (count - 1) * Stride + 3;
    const __m512i low = _mm512_maskz_loadu_epi8(low_bits(bytes), in);
    const __m512i high = _mm512_maskz_loadu_epi8(low_bits(bytes - 64), in + 64);
    const __m512i first = _mm512_permutex2var_epi8(low, red_green, high);
    const __m512i second = _mm512_permutex2var_epi8(low, blue, high);
    const auto mask = static_cast<__mmask32>(low_bits(count));
    _mm256_mask_storeu_epi8(out, mask, _mm512_extracti32x8_epi32(first, 0));
    _mm256_mask_storeu_epi8(out + plane, mask, _mm512_extracti32x8_epi32(first, 1));
    _mm256_mask_storeu_epi8(out + 2 * plane, mask, _mm512_extracti32x8_epi32(second, 0));
}

template <Index Stride>
CASTWISE_IMAGE_AVX512 void split_avx512(const Byte* in, Byte* out, Index plane, Index count) {
    Index done = 0;
    for (; done + 32 <= count; done += 32) {
        split_32<Stride>(in + done * Stride, out + done, plane, 32);
    }
    if (done < count) split_32<Stride>(in + done * Stride, out + done, plane, count - done);
}
#endif

template <Index Stride>
Split splitter([[maybe_unused]] Isa isa) {
#if CASTWISE_X86
    if (isa == Isa::Avx512) return split_avx512<Stride>;
    if (isa == Isa::Avx2) return split_avx2<Stride>;
#endif
    return split_portable<Stride>;
}

template <Index Channels>
CASTWISE_INLINE void merge(const Byte* __restrict in, Byte* __restrict out, Index pixels) {
    for (Index i = 0; i < pixels; ++i) {
        for (Index c = 0; c < Channels; ++c) out[i * Channels + c] = in[c * pixels + i];
    }
}

}  // namespace

void split_channels(const Image& from, Byte* to, Isa isa) {
    const Split split_row = from.pixel_stride == 3 ? splitter<3>(isa) : splitter<4>(isa);
    const Index plane = from.pixels();
    if (from.row_stride == from.width * from.pixel_stride) {
        return split_row(from.data, to, plane, plane);
    }
    for (Index y = 0; y < from.height; ++y) {
        split_row(from.row(0, y), to + y * from.width, plane, from.width);
    }
}

void merge_channels(const Shape& shape, const Byte* from, Byte* to, Isa isa) {
    const Index pixels = shape.pixels(), channels = shape.channels;
    if (shape.element == 1 && channels == 3) {
        return vectorised(isa, [=] { merge<3>(from, to, pixels); });
    }
    with_element(shape.element, [=](auto zero) {
        constexpr Index size = sizeof zero;
        for (Index c = 0; c < channels; ++c) {
            for (Index i = 0; i < pixels; ++i) {
                std::memcpy(to + (i * channels + c) * size, from + (c * pixels + i) * size, size);
            }
        }
    });
}

}  // namespace castwise::images
