// Casts and checks a run of adjacent elements.
#pragma once

#include "kernels/view.hpp"

namespace castwise {

// What a cast did to its values, as bits. Python finds the culprit and words the message.
using Harm = int;
inline constexpr Harm kInexact = 1;    // An integer or an ID-like float64 was rounded.
inline constexpr Harm kDamaged = 2;    // Overflow, wrap-around, a lost fraction and the like.
inline constexpr Harm kUndefined = 4;  // C++ leaves the result open, so zero was written.

// Neither pointer need be aligned. The two runs must not overlap.
using Convert = Harm (*)(const char* in, char* out, Index count);

// Versions of torch differ in whether float64 goes through float32 on its way to a 16-bit float, and
// so is rounded twice. Until this is called, it does.
void round_float64_once(bool to_float16, bool to_bfloat16);

// For the current instruction set.
Convert converter(Type from, Type to);

}  // namespace castwise
