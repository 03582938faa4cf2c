// What is in a run of elements: its range, what is not finite, and which narrower types hold it.
#pragma once

#include "kernels/view.hpp"

namespace castwise {

// What may be true of all the finite values. All but the last are asked of floats only.
using Traits = unsigned;
inline constexpr Traits kWhole = 1, kFitsFloat16 = 2, kFitsBFloat16 = 4, kFitsFloat32 = 8, kFew = 16;

inline constexpr int kMostDistinct = 32;

// A value of any type, without loss.
struct Number {
    enum class Kind { Signed, Unsigned, Real } kind;
    union {
        std::int64_t as_signed;
        std::uint64_t as_unsigned;
        double as_real;
    };
};

struct Statistics {
    Index finite = 0, nan = 0, infinite = 0;
    Number least{}, greatest{};  // Of the finite values, if there are any.
    Traits traits = 0;
    int distinct = 0;  // With `kFew`, the finite values and how often each occurs.
    Number values[kMostDistinct];
    Index counts[kMostDistinct];
};

// Only the traits in `open` are tested, so what earlier data has ruled out costs nothing.
Statistics statistics(Type type, const char* data, Index count, Traits open);

}  // namespace castwise
