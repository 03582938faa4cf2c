// A shift of hue: to hue, saturation and value, and back. The loops select rather than branch, so
// that they vectorise.
#include <type_traits>

#include "kernels/images/actions.hpp"
#include "kernels/images/simd.hpp"

namespace castwise::images {
namespace {

struct Rgb {
    float red, green, blue;
};

CASTWISE_INLINE float largest(Rgb in) {
    const float most = in.red > in.green ? in.red : in.green;
    return most > in.blue ? most : in.blue;
}

CASTWISE_INLINE float smallest(Rgb in) {
    const float least = in.red < in.green ? in.red : in.green;
    return least < in.blue ? least : in.blue;
}

// In each sixth of the circle one channel is `top`, one `bottom`, and one on its way between them.
CASTWISE_INLINE Rgb in_sector(float sector, float top, float bottom, float falling, float rising) {
    const auto channel = [=](float turned) {
        turned = turned >= 6 ? turned - 6 : turned;
        float value = turned == 1 ? falling : top;
        value = turned >= 2 ? bottom : value;
        value = turned == 4 ? rising : value;
        return turned == 5 ? top : value;
    };
    sector = sector >= 6 ? 0 : sector;
    return {channel(sector), channel(sector + 4), channel(sector + 2)};
}

// Pillow holds all three as bytes, and computes in floats that are widened here and there.
CASTWISE_INLINE Rgb shift_like_pillow(Rgb in, int shift) {
    const float value = largest(in), range = value - smallest(in);
    const float divisor = range == 0 ? 1 : range;
    const float red = (value - in.red) / divisor, green = (value - in.green) / divisor;
    const float blue = (value - in.blue) / divisor;
    float sixths = in.green == value ? float(2.0 + red - blue) : float(4.0 + green - red);
    sixths = in.red == value ? blue - green : sixths;
    const double wrapped = sixths / 6.0 + 1.0;
    const auto turns = float(wrapped >= 1 ? wrapped - 1 : wrapped);
    const int hue = (int(turns * 255.0) + shift) & 255;
    const int saturation = int(range / (value == 0 ? 1 : value) * 255.0);

    const int sector = hue * 6 / 255;
    const float along = float(hue * 6 - sector * 255) / 255, share = float(saturation) / 255;
    const auto level = [value](double part) { return float(int(value * (1.0 - part) + 0.5)); };
    return in_sector(float(sector), value, level(share), level(share * along),
                     level(share * (1.0 - along)));
}

CASTWISE_INLINE float unit(float value) {
    value = value < 0 ? 0 : value;
    return value > 1 ? 1 : value;
}

template <bool V2>
CASTWISE_INLINE Rgb shift_like_torch(Rgb in, float shift) {
    const float value = largest(in), range = value - smallest(in);
    const float saturation = range / (range == 0 ? 1 : value), divisor = range == 0 ? 1 : range;
    const float red = (value - in.red) / divisor, green = (value - in.green) / divisor;
    const float blue = (value - in.blue) / divisor;
    float sixths = in.green == value ? 2 + red - blue : 4 + green - red;
    sixths = in.red == value ? blue - green : sixths;
    float turns = (V2 ? sixths * float(1.0 / 6.0) : sixths / 6) + 1;
    turns = (turns >= 1 ? turns - 1 : turns) + shift;
    turns = turns >= 1 ? turns - 1 : turns < 0 ? turns + 1 : turns;

    const float sector = std::floor(turns * 6), along = turns * 6 - sector;
    const float bottom = unit(value * (1 - saturation));
    const float falling = unit(value * (1 - saturation * along));
    const float rising =
        unit(value * (V2 ? saturation * along + (1 - saturation) : 1 - saturation * (1 - along)));
    const Rgb out = in_sector(sector, value, bottom, falling, rising);
    if (V2) return out;
    const float zero = 0 * bottom + 0 * falling + 0 * rising;  // v1 selects by multiplying.
    return {out.red + zero, out.green + zero, out.blue + zero};
}

template <bool V2>
CASTWISE_INLINE Rgb shift_bytes_like_torch(Rgb in, float shift) {
    const auto scaled = [](float byte) { return V2 ? byte * float(1.0 / 255) : byte / 255; };
    const Rgb out = shift_like_torch<V2>({scaled(in.red), scaled(in.green), scaled(in.blue)}, shift);
    constexpr auto kAlmost256 = float(256 - 1e-3);
    return {out.red * kAlmost256, out.green * kAlmost256, out.blue * kAlmost256};
}

template <class T, class Shift>
CASTWISE_INLINE void shift_planes(const T* __restrict red, const T* __restrict green,
                                  const T* __restrict blue, Index count, T* __restrict new_red,
                                  T* __restrict new_green, T* __restrict new_blue, Shift shift) {
    using Wide = std::conditional_t<std::is_same_v<T, Byte>, int, float>;
    for (Index i = 0; i < count; ++i) {
        const Rgb out = shift(Rgb{float(red[i]), float(green[i]), float(blue[i])});
        new_red[i] = T(Wide(out.red));
        new_green[i] = T(Wide(out.green));
        new_blue[i] = T(Wide(out.blue));
    }
}

template <class T, class Shift>
void shift_image(Canvas& canvas, Shift shift) {
    const Image from = canvas.planes();
    T* out = reinterpret_cast<T*>(canvas.target(from));
    const Index count = from.pixels();
    vectorised(canvas.isa, [=] {
        shift_planes(from.plane<T>(0), from.plane<T>(1), from.plane<T>(2), count, out, out + count,
                     out + 2 * count, shift);
    });
}

template <bool V2>
void shift_tensor(float turns, Canvas& canvas) {
    if (canvas.image.element == 1) {
        shift_image<Byte>(canvas, [turns](Rgb in) { return shift_bytes_like_torch<V2>(in, turns); });
    } else {
        shift_image<float>(canvas, [turns](Rgb in) { return shift_like_torch<V2>(in, turns); });
    }
}

}  // namespace

void apply(const ShiftHue& action, Canvas& canvas) {
    const Library library = action.arithmetic.library;
    if (library == Library::TorchV1) return shift_tensor<false>(float(action.turns), canvas);
    if (library == Library::TorchV2) return shift_tensor<true>(float(action.turns), canvas);
    const int shift = int(action.turns * 255);
    shift_image<Byte>(canvas, [shift](Rgb in) { return shift_like_pillow(in, shift); });
}

}  // namespace castwise::images
