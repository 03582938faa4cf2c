// What becomes of one value in a cast, and whether that harmed it. Free of branches where it
// matters, so that loops over these functions vectorise.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <tuple>
#include <type_traits>

#include "kernels/convert.hpp"
#include "kernels/isa.hpp"

namespace castwise {

// Not C++'s bool: a NumPy array of bools may hold any byte.
enum class Bool : std::uint8_t {};
enum class Float16 : std::uint16_t {};
enum class BFloat16 : std::uint16_t {};

// In the order of `Type`.
using Scalars = std::tuple<Bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t,
                           std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t, Float16,
                           BFloat16, float, double>;

template <class To, class From>
CASTWISE_INLINE To same_bits(From value) {
    To result;
    std::memcpy(&result, &value, sizeof result);
    return result;
}

// The plain C++ number that holds every value of a type.
template <class T>
CASTWISE_INLINE T widen(T value) { return value; }

CASTWISE_INLINE std::uint8_t widen(Bool value) { return value != Bool{0}; }

CASTWISE_INLINE float widen(BFloat16 value) {
    return same_bits<float>(static_cast<std::uint32_t>(value) << 16);
}

// A float64 on its way to a 16-bit float that is to be rounded only once.
enum class OddFloat64 : std::uint64_t {};

// Rounds to odd at 13 significant bits, two more than float16 has. That creates no tie, and float32
// holds the result exactly wherever a 16-bit float would not be zero or infinite.
CASTWISE_INLINE double widen(OddFloat64 value) {
    constexpr std::uint64_t dropped = (std::uint64_t{1} << 40) - 1;
    const auto bits = static_cast<std::uint64_t>(value);
    return same_bits<double>((bits | ((bits & dropped) + dropped)) & ~dropped);
}

// The exponent biases of float32 and float16 differ by 127 - 15.
inline constexpr std::uint32_t kRebias = 112u << 23;

CASTWISE_INLINE float widen(Float16 value) {
    const auto bits = static_cast<std::uint32_t>(value);
    const auto magnitude = static_cast<std::int32_t>(bits & 0x7fff);
    std::uint32_t wide = (static_cast<std::uint32_t>(magnitude) << 13) + kRebias;
    wide += magnitude >= 0x7c00 ? kRebias : 0;  // inf and NaN
    wide |= magnitude > 0x7c00 ? 0x400000 : 0;  // NaN turns quiet, as in hardware
    const auto subnormal = same_bits<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24f);
    return same_bits<float>((magnitude < 0x400 ? subnormal : wide) | (bits & 0x8000) << 16);
}

CASTWISE_INLINE Float16 round_to_float16(float value) {
    const auto bits = same_bits<std::uint32_t>(value);
    const std::uint32_t magnitude = bits & 0x7fffffff;
    // Beside 0.5, a float32's last place is worth 2**-24: the adder rounds a subnormal for us.
    const std::uint32_t subnormal = same_bits<std::uint32_t>(std::fabs(value) + 0.5f) - 0x3f000000;
    const std::uint32_t normal = (magnitude - kRebias + 0xfff + (magnitude >> 13 & 1)) >> 13;
    const auto order = static_cast<std::int32_t>(magnitude);
    std::uint32_t half = order < 113 << 23 ? subnormal : normal;
    half = order >= 143 << 23 ? 0x7c00 : half;
    half = order > 0x7f800000 ? 0x7e00 | (magnitude >> 13 & 0x3ff) : half;
    return static_cast<Float16>(half | (bits >> 16 & 0x8000));
}

CASTWISE_INLINE BFloat16 round_to_bfloat16(float value) {
    const auto bits = same_bits<std::uint32_t>(value);
    const std::uint32_t rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return static_cast<BFloat16>(value != value ? 0x7fc0 : rounded);
}

// How many binary digits of a whole number a type holds exactly.
template <class T>
inline constexpr int kDigits = std::numeric_limits<T>::digits;
template <>
inline constexpr int kDigits<Float16> = 11;
template <>
inline constexpr int kDigits<BFloat16> = 8;

// 2 ** kDigits<T>, as a `Real`.
template <class T, class Real>
inline constexpr Real kLimit = static_cast<Real>(std::uint64_t{1} << (kDigits<T> - 1)) * 2;

template <class Integer, class Real>
CASTWISE_INLINE bool in_range(Real value) {
    constexpr Real lowest = std::is_signed_v<Integer> ? -kLimit<Integer, Real> : 0;
    return (value >= lowest) & (value < kLimit<Integer, Real>);
}

template <class T>
CASTWISE_INLINE bool negative([[maybe_unused]] T value) {
    if constexpr (std::is_signed_v<T>) return value < 0;
    return false;
}

// As `Tensor.to`. The 16-bit floats are reached through float32. `From` is a widened type.
template <class To, class From>
CASTWISE_INLINE To narrow(From value) {
    if constexpr (std::is_same_v<To, Bool>) {
        return static_cast<Bool>(value != 0);
    } else if constexpr (std::is_same_v<To, Float16>) {
        return round_to_float16(static_cast<float>(value));
    } else if constexpr (std::is_same_v<To, BFloat16>) {
        return round_to_bfloat16(static_cast<float>(value));
    } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
        return static_cast<To>(in_range<To>(value) ? value : From{0});
    } else {
        return static_cast<To>(value);
    }
}

// A quick screen: false means that `harm` is certainly zero.
template <class To, class From>
CASTWISE_INLINE bool suspect([[maybe_unused]] From value, [[maybe_unused]] To result) {
    if constexpr (std::is_same_v<To, Bool>) {
        return (value != 0) & (value != 1);
    } else if constexpr (std::is_integral_v<To>) {
        return (static_cast<From>(result) != value) | (negative(result) != negative(value));
    } else if constexpr (kDigits<From> <= kDigits<To>) {  // Half types arrive here as float.
        return false;
    } else if constexpr (std::is_floating_point_v<To>) {
        return std::fabs(result) >= kLimit<To, To>;
    } else if constexpr (std::is_integral_v<From>) {
        return std::fabs(static_cast<float>(value)) >= kLimit<To, float>;
    } else {
        constexpr int infinity = std::is_same_v<To, Float16> ? 0x7c00 : 0x7f80;
        return (static_cast<int>(result) & 0x7fff) == infinity;
    }
}

// The exact verdict on a value that `suspect` picked out.
template <class To, class From>
Harm harm([[maybe_unused]] From value, [[maybe_unused]] To result) {
    if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
        return in_range<To>(value) ? kDamaged : kDamaged | kUndefined;
    } else if constexpr (std::is_integral_v<To> || std::is_same_v<To, Bool>) {
        return kDamaged;
    } else {
        const double kept = widen(result);
        if (std::isinf(kept)) return std::isinf(static_cast<double>(value)) ? 0 : kDamaged;
        if constexpr (std::is_integral_v<From>) {
            return in_range<From>(kept) && static_cast<From>(kept) == value ? 0 : kInexact;
        } else {
            return std::fabs(kept - value) >= 1 ? kInexact : 0;
        }
    }
}

}  // namespace castwise
