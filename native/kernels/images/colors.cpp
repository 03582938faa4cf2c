// Gray, brightness, contrast and saturation, each with the roundings of the library it stands for.
#include <type_traits>

#include "kernels/images/actions.hpp"
#include "kernels/images/simd.hpp"

namespace castwise::images {
namespace {

// Rounds down, as every library does. A NaN passes, as in torch.
template <class T>
CASTWISE_INLINE T clamped(float value) {
    if constexpr (std::is_same_v<T, Byte>) {
        return Byte(std::clamp(int(value), 0, 255));  // A program's factors are far below 2^23.
    } else {
        value = value < 0 ? 0 : value;
        return value > 1 ? 1 : value;
    }
}

template <class T, class Mix>
CASTWISE_INLINE void mix(const T* __restrict red, const T* __restrict green,
                         const T* __restrict blue, Index count, T* __restrict out, Mix gray) {
    for (Index i = 0; i < count; ++i) out[i] = T(gray(red[i], green[i], blue[i]));
}

template <class T>
void make_gray(const Image& from, ColorArithmetic arithmetic, T* out, Isa isa) {
    const T *red = from.plane<T>(0), *green = from.plane<T>(1), *blue = from.plane<T>(2);
    const Index count = from.pixels();
    const auto run = [=](auto gray) {
        vectorised(isa, [=] { mix(red, green, blue, count, out, gray); });
    };
    using Wide = std::conditional_t<std::is_same_v<T, Byte>, int, float>;
    if constexpr (std::is_same_v<T, Byte>) {
        if (arithmetic.library == Library::Pillow) {
            return run([](int r, int g, int b) {
                return (r * 19595 + g * 38470 + b * 7471 + 0x8000) >> 16;
            });
        }
    }
    if (arithmetic.library == Library::TorchV2 && arithmetic.fused) {
        return run([](float r, float g, float b) {
            return Wide(std::fma(b, 0.114f, std::fma(g, 0.587f, r * 0.2989f)));
        });
    }
    run([](float r, float g, float b) { return Wide(r * 0.2989f + g * 0.587f + b * 0.114f); });
}

// Torch's sum on one thread: four vectors side by side, each added up in a cascade of four levels.
float sum_like_torch(const float* values, Index count, Index lanes) {
    constexpr Index kWays = 4, kLevels = 4, kWidest = 16 * kWays, kLevelBits = 4;
    if (count < lanes) lanes = 1;
    const Index width = lanes * kWays, rows = count / width;
    float sums[kLevels][kWidest] = {};
    for (Index row = 1; row <= rows; ++row) {
        for (Index i = 0; i < width; ++i) sums[0][i] += *values++;
        for (Index level = 1; level < kLevels && row % (1 << level * kLevelBits) == 0; ++level) {
            for (Index i = 0; i < width; ++i) {
                sums[level][i] += sums[level - 1][i], sums[level - 1][i] = 0;
            }
        }
    }
    float* vector = sums[0];
    for (Index level = 1; level < kLevels; ++level) {
        for (Index i = 0; i < width; ++i) vector[i] += sums[level][i];
    }
    for (count -= rows * width; count >= lanes; count -= lanes) {
        for (Index i = 0; i < lanes; ++i) vector[i] += *values++;
    }
    for (Index i = lanes; i < width; ++i) vector[i % lanes] += vector[i];
    float total = 0;
    for (Index i = 0; i < count; ++i) total += values[i];
    for (Index i = 0; i < lanes; ++i) total += vector[i];
    return total;
}

float mean_of(const float* gray, Index count, ColorArithmetic arithmetic, Isa) {
    return sum_like_torch(gray, count, arithmetic.sum_lanes) / float(count);
}

float mean_of(const Byte* gray, Index count, ColorArithmetic arithmetic, Isa isa) {
    Index total = 0;
    vectorised(isa, [=, &total] {
        constexpr Index kChunk = 1 << 20;  // So that a narrow sum cannot overflow.
        for (Index start = 0; start < count; start += kChunk) {
            std::uint32_t sum = 0;
            for (Index i = start; i < std::min(count, start + kChunk); ++i) sum += gray[i];
            total += sum;
        }
    });
    if (arithmetic.library == Library::Pillow) return float(int(double(total) / count + 0.5));
    return float(total) / float(count);
}

template <class T, class Other, class Combine>
CASTWISE_INLINE void blend_plane(const T* __restrict in, Other other, Index count,
                                 T* __restrict out, Combine combine) {
    for (Index i = 0; i < count; ++i) out[i] = clamped<T>(combine(float(in[i]), other(i)));
}

// `other(i)` is what the i-th pixel is blended with.
template <class T, class Other>
void blend_with(const Blend& blend, const Image from, Other other, T* out, Isa isa) {
    const auto run = [=](auto combine) {
        vectorised(isa, [=] {
            for (Index c = 0; c < from.channels; ++c) {
                blend_plane(from.plane<T>(c), other, from.pixels(), out + c * from.pixels(), combine);
            }
        });
    };
    const auto [library, fused, lanes] = blend.arithmetic;
    const auto factor = float(blend.factor);
    if constexpr (std::is_same_v<T, Byte>) {
        if (library == Library::Pillow) {
            if (fused) return run([=](float x, float y) { return std::fma(factor, x - y, y); });
            return run([=](float x, float y) { return factor * (x - y) + y; });
        }
    }
    // For brightness v2 adds nothing, which is to add a negative zero.
    const bool adds_nothing = library == Library::TorchV2 && blend.with == Blend::With::Black;
    const float rest = adds_nothing ? -0.0f : float(1.0 - blend.factor);
    if (library == Library::TorchV2 && fused) {
        return run([=](float x, float y) { return std::fma(y, rest, x * factor); });
    }
    run([=](float x, float y) { return x * factor + y * rest; });
}

template <class T>
void blend_image(const Blend& blend, Canvas& canvas) {
    const Image from = canvas.planes();
    const T* gray = from.plane<T>(0);
    if (blend.with != Blend::With::Black && from.channels == 3) {
        T* made = reinterpret_cast<T*>(canvas.positions.take(from.pixels() * sizeof(T)));
        make_gray(from, blend.arithmetic, made, canvas.isa);
        gray = made;
    }
    T* out = reinterpret_cast<T*>(canvas.target(from));
    if (blend.with == Blend::With::Gray) {
        return blend_with(blend, from, [gray](Index i) { return float(gray[i]); }, out, canvas.isa);
    }
    const float level = blend.with == Blend::With::Mean
                            ? mean_of(gray, from.pixels(), blend.arithmetic, canvas.isa)
                            : 0;
    blend_with(blend, from, [level](Index) { return level; }, out, canvas.isa);
}

}  // namespace

void apply(const Gray& action, Canvas& canvas) {
    const Image from = canvas.planes();
    Byte* out = canvas.target({1, from.height, from.width, from.element});
    if (from.element == 1) return make_gray(from, action.arithmetic, out, canvas.isa);
    make_gray(from, action.arithmetic, reinterpret_cast<float*>(out), canvas.isa);
}

void apply(const Blend& blend, Canvas& canvas) {
    canvas.image.element == 1 ? blend_image<Byte>(blend, canvas) : blend_image<float>(blend, canvas);
}

}  // namespace castwise::images
