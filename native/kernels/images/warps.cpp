// Affine maps with the nearest pixel: first where each pixel comes from, then the copies.
#include <cstring>

#include "kernels/images/actions.hpp"
#include "kernels/images/simd.hpp"

namespace castwise::images {
namespace {

using Offset = std::int32_t;  // Into a dense plane.
constexpr Offset kOutside = -1;

CASTWISE_INLINE Offset offset_of(Offset x, Offset y, Offset width, Offset height) {
    const bool inside = (std::uint32_t(x) < std::uint32_t(width)) &
                        (std::uint32_t(y) < std::uint32_t(height));
    return inside ? Offset(std::uint32_t(y) * std::uint32_t(width) + std::uint32_t(x)) : kOutside;
}

// Without rotation or shear, Pillow adds up a double along each axis.
void find_scaled(const Warp& warp, const Shape& from, Offset* offsets) {
    const auto& m = warp.matrix;
    const auto pixel = [](double at) { return at < 0 ? kOutside : Offset(at); };
    double y = m[5] + m[4] * 0.5;
    for (Index row = 0; row < warp.height; ++row, y += m[4]) {
        double x = m[2] + m[0] * 0.5;
        for (Index column = 0; column < warp.width; ++column, x += m[0]) {
            *offsets++ = offset_of(pixel(x), pixel(y), Offset(from.width), Offset(from.height));
        }
    }
}

// Otherwise it works in fixed point, with a fraction of 16 bits.
CASTWISE_INLINE void find_fixed(const Warp warp, const Shape from, Offset* __restrict offsets) {
    const auto fixed = [](double v) { return std::uint32_t(Index(std::floor(v * 65536.0 + 0.5))); };
    const auto& m = warp.matrix;
    const std::uint32_t x_right = fixed(m[0]), x_down = fixed(m[1]);
    const std::uint32_t y_right = fixed(m[3]), y_down = fixed(m[4]);
    std::uint32_t x = fixed(m[2] + m[0] * 0.5 + m[1] * 0.5);
    std::uint32_t y = fixed(m[5] + m[3] * 0.5 + m[4] * 0.5);
    const auto width = Offset(warp.width);
    for (Index row = 0; row < warp.height; ++row, x += x_down, y += y_down, offsets += width) {
        for (Offset i = 0; i < width; ++i) {
            offsets[i] = offset_of(Offset(x + i * x_right) >> 16, Offset(y + i * y_right) >> 16,
                                   Offset(from.width), Offset(from.height));
        }
    }
}

// Torchvision makes a grid from -1 to 1 in float32, which `grid_sample` scales back to pixels.
template <bool FusesGrid, bool FusesScaling>
CASTWISE_INLINE void find_on_grid(const Warp warp, const Shape from, Offset* __restrict offsets) {
    const float halves[2] = {0.5f * float(from.width), 0.5f * float(from.height)};
    float theta[2][3];
    for (int k = 0; k < 6; ++k) theta[k / 3][k % 3] = float(warp.matrix[k]) / halves[k / 3];
    const auto width = Offset(warp.width);
    for (Index row = 0; row < warp.height; ++row, offsets += width) {
        const float y = float(row) - 0.5f * float(warp.height - 1);
        for (Offset i = 0; i < width; ++i) {
            const float x = float(i) - 0.5f * float(width - 1);
            const auto pixel = [&](int axis) {
                const float* t = theta[axis];
                const float grid = multiply_add(y, t[1], x * t[0], FusesGrid) + t[2];
                const float at = multiply_add(grid + 1, halves[axis], -0.5f, FusesScaling);
                return Offset(std::nearbyint(at));
            };
            offsets[i] = offset_of(pixel(0), pixel(1), Offset(from.width), Offset(from.height));
        }
    }
}

void find_offsets(const Warp warp, const Shape from, Offset* offsets, Isa isa) {
    if (warp.like_pillow) {
        if (warp.matrix[1] == 0 && warp.matrix[3] == 0) return find_scaled(warp, from, offsets);
        return vectorised(isa, [=] { find_fixed(warp, from, offsets); });
    }
    vectorised(isa, [=] {
        if (warp.fuses_grid) {
            warp.fuses_scaling ? find_on_grid<true, true>(warp, from, offsets)
                               : find_on_grid<true, false>(warp, from, offsets);
        } else {
            warp.fuses_scaling ? find_on_grid<false, true>(warp, from, offsets)
                               : find_on_grid<false, false>(warp, from, offsets);
        }
    });
}

// With the fill just before the plane, `kOutside` is an offset like any other.
template <class T>
void take(const T* __restrict plane, const Offset* __restrict offsets, Index count,
          T* __restrict out) {
#pragma GCC unroll 8
    for (Index i = 0; i < count; ++i) out[i] = plane[offsets[i]];
}

template <class T>
void copy_warped(const Warp& warp, Canvas& canvas) {
    const Image from = canvas.planes();
    const Shape shape{from.channels, warp.height, warp.width, sizeof(T)};
    const Index count = shape.pixels(), offset_bytes = (count * 4 + 63) / 64 * 64;
    Byte* memory = canvas.positions.take(offset_bytes + 64 + from.pixels() * sizeof(T));
    auto* offsets = reinterpret_cast<Offset*>(memory);
    T* plane = reinterpret_cast<T*>(memory + offset_bytes + 64);
    find_offsets(warp, from, offsets, canvas.isa);
    T* out = reinterpret_cast<T*>(canvas.target(shape));
    for (Index c = 0; c < from.channels; ++c) {
        std::memcpy(plane + kOutside, warp.fill + c * sizeof(T), sizeof(T));
        std::copy_n(from.plane<T>(c), from.pixels(), plane);
        take(plane, offsets, count, out + c * count);
    }
}

}  // namespace

bool fits_fixed_point(const Warp& warp) {
    const auto& m = warp.matrix;
    bool fits = true;
    for (const double x : {0.0, double(warp.width)}) {
        for (const double y : {0.0, double(warp.height)}) {
            fits &= std::abs(x * m[0] + y * m[1] + m[2]) < 32768;
            fits &= std::abs(x * m[3] + y * m[4] + m[5]) < 32768;
        }
    }
    return fits;
}

void apply(const Warp& warp, Canvas& canvas) {
    with_element(canvas.image.element,
                 [&](auto zero) { copy_warped<decltype(zero)>(warp, canvas); });
}

}  // namespace castwise::images
