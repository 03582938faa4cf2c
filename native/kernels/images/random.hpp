// Torch's CPU generator, continued outside torch from the bytes of `Generator.get_state()`.
//
// Neither that layout nor how torch scales a draw is documented, so Python compares both with the
// installed torch before it relies on them.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "kernels/images/simd.hpp"
#include "kernels/view.hpp"

namespace castwise::images {

// The start of torch's state: a Mersenne Twister, with each 32-bit word stored in 64 bits.
struct Twister {
    static constexpr int kWords = 624;

    std::uint64_t seed;
    std::int32_t left, seeded;
    std::uint64_t next;
    std::uint64_t words[kWords];

    bool is_valid() const {
        return left >= 1 && next <= kWords && (left == 1 || next + left <= kWords + 1);
    }

    std::uint32_t draw() {
        if (--left == 0) refill();
        auto word = static_cast<std::uint32_t>(words[next++]);
        word ^= word >> 11;
        word ^= word << 7 & 0x9d2c5680;
        word ^= word << 15 & 0xefc60000;
        return word ^ word >> 18;
    }

    void refill() {
        constexpr int kAhead = 397;
        const auto renew = [this](int at, int after, int ahead) {
            const std::uint64_t joined = (words[at] & 0x80000000) | (words[after] & 0x7fffffff);
            words[at] = words[ahead] ^ joined >> 1 ^ (-(joined & 1) & 0x9908b0df);
        };
        for (int at = 0; at < kWords - kAhead; ++at) renew(at, at + 1, at + kAhead);
        for (int at = kWords - kAhead; at < kWords - 1; ++at) {
            renew(at, at + 1, at + kAhead - kWords);
        }
        renew(kWords - 1, 0, kAhead - 1);
        left = kWords, next = 0;
    }
};

// `torch.rand(1) < p`, with `p` as a count of the values that `rand` can take.
struct Coin {
    std::uint64_t threshold;
    bool is_double;
};

// How `uniform_` on float32 was compiled.
struct UniformArithmetic {
    bool fused;
    bool excludes_high;  // Whether a draw that rounds to the upper bound becomes the lower.
};

struct Random {
    Twister twister;
    // What only torch can compute to the last bit. `normal` draws from `twister`.
    std::function<float(float)> exp;
    std::function<std::vector<float>(Index count)> normal;

    // `torch.randint(count, ())`, for a count below 2^28.
    Index below(Index count) { return twister.draw() % static_cast<std::uint32_t>(count); }

    bool toss(const Coin& coin) {
        const std::uint64_t word = twister.draw();
        if (!coin.is_double) return (word & 0xffffff) < coin.threshold;
        return ((word << 32 | twister.draw()) & ((std::uint64_t{1} << 53) - 1)) < coin.threshold;
    }

    // `torch.empty(1).uniform_(low, high).item()`.
    double uniform(double low, double high, UniformArithmetic arithmetic) {
        const float from = float(low), to = float(high);
        const float share = float(twister.draw() & 0xffffff) * 0x1p-24f;
        const float value = multiply_add(share, to - from, from, arithmetic.fused);
        return arithmetic.excludes_high && value == to ? from : value;
    }
};

}  // namespace castwise::images
