#include "kernels/statistics.hpp"

#include <array>
#include <utility>

#include "kernels/scalars.hpp"

namespace castwise {
namespace {

// Each block is passed over several times, so it must stay in the L1 cache.
constexpr Index kBlockBytes = 8 * 1024;

// Values are handled as keys: integers in the same order. Unlike floats, their minimum vectorises.
template <class T>
struct Keys {
    using Key = decltype(widen(T{}));
    static constexpr bool kReal = false;
    static CASTWISE_INLINE Key of(T value) { return widen(value); }
    static CASTWISE_INLINE Key value(Key key) { return key; }
};

template <class T, class Bits, Bits Infinity>
struct RealKeys {
    using Key = Bits;
    static constexpr bool kReal = true;
    static constexpr Key kInfinity = Infinity, kMinusInfinity = ~Infinity;
    // Negative floats count downwards. The mapping is its own inverse.
    static CASTWISE_INLINE Key flip(Key bits) {
        return static_cast<Key>(bits < 0 ? bits ^ std::numeric_limits<Key>::max() : bits);
    }
    static CASTWISE_INLINE Key of(T value) { return flip(same_bits<Key>(value)); }
    static CASTWISE_INLINE auto value(Key key) { return widen(same_bits<T>(flip(key))); }
};

template <>
struct Keys<Float16> : RealKeys<Float16, std::int16_t, 0x7c00> {};
template <>
struct Keys<BFloat16> : RealKeys<BFloat16, std::int16_t, 0x7f80> {};
template <>
struct Keys<float> : RealKeys<float, std::int32_t, 0x7f800000> {};
template <>
struct Keys<double> : RealKeys<double, std::int64_t, 0x7ff0000000000000> {};

template <class Value>
Number number(Value value) {
    Number result{};
    if constexpr (std::is_floating_point_v<Value>) {
        result.kind = Number::Kind::Real, result.as_real = value;
    } else if constexpr (std::is_signed_v<Value>) {
        result.kind = Number::Kind::Signed, result.as_signed = value;
    } else {
        result.kind = Number::Kind::Unsigned, result.as_unsigned = value;
    }
    return result;
}

template <Traits Trait, class Real>
CASTWISE_INLINE bool has(Real value) {
    if constexpr (Trait == kWhole) {
        constexpr Real kNoFraction = kLimit<Real, Real> / 2;  // Adding it rounds a fraction away.
        const Real size = std::fabs(value);
        return (size >= kNoFraction) | ((size + kNoFraction) - kNoFraction == size);
    } else {
        using To = std::conditional_t<Trait == kFitsFloat16, Float16,
                                      std::conditional_t<Trait == kFitsBFloat16, BFloat16, float>>;
        return widen(narrow<To>(value)) == value;
    }
}

template <class T>
class Scan {
public:
    explicit Scan(Traits open) { result_.traits = K::kReal ? open : open & kFew; }

    CASTWISE_INLINE Statistics run(const char* data, Index count) {
        for (Index at = 0; at < count; at += kBlock) {
            add(data + at * Index{sizeof(T)}, std::min(kBlock, count - at));
        }
        result_.least = number(K::value(least_));
        result_.greatest = number(K::value(greatest_));
        test_traits(distinct_, result_.distinct);
        if (!(result_.traits & kFew)) result_.distinct = 0;
        for (int i = 0; i < result_.distinct; ++i) result_.values[i] = number(K::value(distinct_[i]));
        return result_;
    }

private:
    using K = Keys<T>;
    using Key = typename K::Key;
    using Lane = std::make_unsigned_t<Key>;
    static constexpr Index kBlock = kBlockBytes / Index{sizeof(Key)};

    CASTWISE_INLINE void add(const char* in, Index count) {
        Key least = least_, greatest = greatest_;
        for (Index i = 0; i < count; ++i) {
            T value;
            std::memcpy(&value, in + i * Index{sizeof value}, sizeof value);
            const Key key = keys_[i] = K::of(value);
            least = key < least ? key : least;
            greatest = key > greatest ? key : greatest;
        }
        if constexpr (K::kReal) {
            if (least <= K::kMinusInfinity || greatest >= K::kInfinity) {
                count = keep_finite(count);
                least = least_, greatest = greatest_;
                for (Index i = 0; i < count; ++i) {
                    least = keys_[i] < least ? keys_[i] : least;
                    greatest = keys_[i] > greatest ? keys_[i] : greatest;
                }
            }
        }
        least_ = least, greatest_ = greatest;
        result_.finite += count;
        if (result_.traits & kFew) count_distinct(count);
        if (!(result_.traits & kFew)) test_traits(keys_, count);  // Few are tested at the end.
    }

    Index keep_finite(Index count) {
        Index kept = 0, infinite = 0;
        for (Index i = 0; i < count; ++i) {
            const Key key = keys_[kept] = keys_[i];
            kept += (key > K::kMinusInfinity) & (key < K::kInfinity);
            infinite += (key == K::kMinusInfinity) | (key == K::kInfinity);
        }
        result_.infinite += infinite;
        result_.nan += count - kept - infinite;
        return kept;
    }

    // One pass for each value vectorises, and so beats a table that is looked up for each element.
    CASTWISE_INLINE void count_distinct(Index count) {
        Index left = count, unknown = 0;
        for (int i = 0; left > 0; ++i) {
            if (i == result_.distinct) {
                if (i == kMostDistinct) {
                    result_.traits &= ~kFew;
                    return;
                }
                while (std::find(distinct_, distinct_ + i, keys_[unknown]) != distinct_ + i) ++unknown;
                distinct_[i] = keys_[unknown];
                result_.counts[result_.distinct++] = 0;
            }
            const Index found = occurrences(distinct_[i], count);
            result_.counts[i] += found;
            left -= found;
        }
    }

    CASTWISE_INLINE Index occurrences(Key key, Index count) const {
        // A sum as narrow as the keys needs no shuffles, but one byte counts only so far.
        constexpr Index kRun = sizeof(Key) == 1 ? 192 : kBlock;
        Index total = 0;
        for (Index at = 0; at < count; at += kRun) {
            Lane found = 0;
            const Index size = std::min(kRun, count - at);
            for (Index i = 0; i < size; ++i) found = static_cast<Lane>(found + (keys_[at + i] == key));
            total += static_cast<Index>(found);
        }
        return total;
    }

    CASTWISE_INLINE void test_traits([[maybe_unused]] const Key* keys, [[maybe_unused]] Index count) {
        if constexpr (K::kReal) {
            test<kWhole>(keys, count);
            const bool small = K::value(least_) >= -256 && K::value(greatest_) <= 256;
            if (small && result_.traits & kWhole) return;  // Every float type holds these.
            if constexpr (!std::is_same_v<T, Float16>) test<kFitsFloat16>(keys, count);
            if constexpr (!std::is_same_v<T, BFloat16>) test<kFitsBFloat16>(keys, count);
            if constexpr (std::is_same_v<T, double>) test<kFitsFloat32>(keys, count);
        }
    }

    template <Traits Trait>
    CASTWISE_INLINE void test(const Key* keys, Index count) {
        if (!(result_.traits & Trait)) return;
        Lane misses = 0;
        for (Index i = 0; i < count; ++i) misses |= static_cast<Lane>(!has<Trait>(K::value(keys[i])));
        if (misses) result_.traits &= ~Trait;
    }

    Statistics result_;
    Key least_ = std::numeric_limits<Key>::max(), greatest_ = std::numeric_limits<Key>::lowest();
    Key distinct_[kMostDistinct];
    alignas(64) Key keys_[kBlock];
};

struct Baseline {
    template <class T>
    static Statistics run(const char* data, Index count, Traits open) {
        return Scan<T>(open).run(data, count);
    }
};

#if CASTWISE_X86
struct Avx2 {
    template <class T>
    CASTWISE_AVX2 static Statistics run(const char* data, Index count, Traits open) {
        return Scan<T>(open).run(data, count);
    }
};

struct Avx512 {
    template <class T>
    CASTWISE_AVX512 static Statistics run(const char* data, Index count, Traits open) {
        return Scan<T>(open).run(data, count);
    }
};
#endif

using Table = std::array<Statistics (*)(const char*, Index, Traits), kTypeCount>;
using Types = std::make_index_sequence<kTypeCount>;

template <class Set, std::size_t... Code>
constexpr Table table(std::index_sequence<Code...>) {
    return {&Set::template run<std::tuple_element_t<Code, Scalars>>...};
}

// In the order of `Isa`.
constexpr Table kTables[] = {
    table<Baseline>(Types{}),
#if CASTWISE_X86
    table<Avx2>(Types{}),
    table<Avx512>(Types{}),
#endif
};

}  // namespace

Statistics statistics(Type type, const char* data, Index count, Traits open) {
    return kTables[static_cast<int>(current_isa())][static_cast<std::size_t>(type)](data, count, open);
}

}  // namespace castwise
