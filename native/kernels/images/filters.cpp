// The portable passes, which the vector ones are tested against.
#include "kernels/images/filters.hpp"

namespace castwise::images {
namespace {

// Sums are unsigned, so that they wrap on the way as vectors do.
CASTWISE_INLINE Byte to_byte(std::uint32_t sum, int precision) {
    return Byte(std::clamp(std::int32_t(sum) >> precision, 0, 255));
}

void along_rows(const Image& from, const Taps& taps, Byte* out) {
    const int precision = taps.precision;
    const Index outputs = taps.outputs, most = taps.most;
    const std::int32_t *first = taps.first.data(), *count = taps.count.data();
    const std::int32_t* integers = taps.integers.data();
    for (Index c = 0; c < from.channels; ++c) {
        for (Index y = 0; y < from.height; ++y) {
            const Byte* row = from.row(c, y);
            for (Index x = 0; x < outputs; ++x) {
                std::uint32_t sum = 1u << precision >> 1;
                for (Index k = 0; k < count[x]; ++k) {
                    sum += row[first[x] + k] * std::uint32_t(integers[x * most + k]);
                }
                *out++ = to_byte(sum, precision);
            }
        }
    }
}

void along_columns(const Image& from, const Taps& taps, Byte* out) {
    constexpr Index kChunk = 32;
    const int precision = taps.precision;
    for (Index c = 0; c < from.channels; ++c) {
        for (Index y = 0; y < taps.outputs; ++y, out += from.width) {
            for (Index x = 0; x < from.width; x += kChunk) {
                std::uint32_t sums[kChunk];
                std::fill_n(sums, kChunk, 1u << precision >> 1);
                for (Index k = 0; k < taps.count[y]; ++k) {
                    const Byte* in = from.row(c, taps.first[y] + k) + x;
                    const auto weight = std::uint32_t(taps.integers[y * taps.most + k]);
                    for (Index i = 0; i < kChunk; ++i) sums[i] += in[i] * weight;
                }
                for (Index i = 0; i < kChunk; ++i) out[x + i] = to_byte(sums[i], precision);
            }
        }
    }
}

const ByteFilters kPortableFilters{[](Taps&) {}, along_rows, along_columns};

}  // namespace

const ByteFilters& byte_filters([[maybe_unused]] Isa isa) {
#if CASTWISE_X86
    if (isa == Isa::Avx512) return kAvx512Filters;
    if (isa == Isa::Avx2) return kAvx2Filters;
#endif
    return kPortableFilters;
}

}  // namespace castwise::images
