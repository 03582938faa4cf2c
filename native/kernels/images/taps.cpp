#include "kernels/images/taps.hpp"

#include "kernels/images/filters.hpp"
#include "kernels/images/simd.hpp"

namespace castwise::images {
namespace {

constexpr int kPillowPrecision = 22;
constexpr double kPi = 3.14159265358979323846;

double radius_of(Filter filter) {
    return filter == Filter::Lanczos ? 3 : filter == Filter::Bicubic ? 2 : 1;
}

double sinc(double x) { return x == 0 ? 1 : std::sin(x * kPi) / (x * kPi); }

// The cubic is Keys's with a = -0.5. Pillow and torch spell its outer piece differently.
template <class Real>
CASTWISE_INLINE Real weight_at(Real x, const Resampling& how) {
    x = std::abs(x);
    if (how.filter == Filter::Bilinear) return x < 1 ? 1 - x : 0;
    if (how.filter == Filter::Lanczos) return Real(x < 3 ? sinc(x) * sinc(x / 3) : 0);
    const bool fused = !how.like_pillow && how.unfused_block != 1;
    if (x < 1) return multiply_add<Real>(multiply_add<Real>(1.5, x, -2.5, fused) * x, x, 1, fused);
    if (x >= 2) return 0;
    if (how.like_pillow) return (((x - 5) * x + 8) * x - 4) * Real(-0.5);
    const Real inner = multiply_add<Real>(multiply_add<Real>(-0.5, x, 2.5, fused), x, -4, fused);
    return multiply_add<Real>(inner, x, 2, fused);
}

// Both libraries stretch the filter when they shrink, cut it off at the edges, and make its sum 1.
// With float for `Real`, the mixture of floats and doubles is torch's.
template <class Real>
class Filtering {
public:
    Filtering(const Axis& axis, const Resampling& how)
        : how_(how), size_(axis.from), scale_(Real(axis.from) / Real(axis.to)),
          support_(Real(radius_of(how.filter) * std::max<Real>(scale_, 1))),
          squeeze_(Real(1.0 / std::max<Real>(scale_, 1))) {}

    CASTWISE_INLINE Range range(Index output) const {
        const Real centre = centre_of(output);
        const Index begin = std::clamp<Index>(Index(centre - support_ + 0.5), 0, size_ - 1);
        const Index end = std::clamp<Index>(Index(centre + support_ + 0.5), begin + 1, size_);
        return {begin, end - begin};
    }

    CASTWISE_INLINE void weigh(Index output, const Range range, Real* weights) const {
        const Real centre = centre_of(output);
        Real total = 0;
        for (Index k = 0; k < range.length; ++k) {
            weights[k] = weight_at(Real((Real(range.begin + k) - centre + 0.5) * squeeze_), how_);
            total += weights[k];
        }
        for (Index k = 0; total != 0 && k < range.length; ++k) weights[k] /= total;
    }

private:
    CASTWISE_INLINE Real centre_of(Index output) const { return Real(scale_ * (output + 0.5)); }

    const Resampling how_;
    const Index size_;
    const Real scale_, support_, squeeze_;
};

template <class Real>
CASTWISE_INLINE void weigh_all(const Axis& axis, const Resampling& how, Taps& taps,
                               std::vector<Real>& weights) {
    const Filtering<Real> filtering(axis, how);
    const Index origin = reach_of(axis, how.filter).begin;
    taps.outputs = axis.count, taps.most = 0;
    taps.first.resize(axis.count), taps.count.resize(axis.count);
    for (Index i = 0; i < axis.count; ++i) {
        const Range range = filtering.range(axis.start + i);
        taps.first[i] = std::int32_t(range.begin - origin);
        taps.count[i] = std::int32_t(range.length);
        taps.most = std::max(taps.most, (range.length + kGroup - 1) / kGroup * kGroup);
    }
    weights.assign(axis.count * taps.most, 0);
    for (Index i = 0; i < axis.count; ++i) {
        const Range range{taps.first[i] + origin, taps.count[i]};
        filtering.weigh(axis.start + i, range, weights.data() + i * taps.most);
    }
}

// Torch keeps as many bits as let the largest weight of the whole axis fit an int16.
int torch_precision(const std::vector<double>& weights) {
    const double largest = *std::max_element(weights.begin(), weights.end());
    int bits = 0;
    while (bits < kPillowPrecision && 0.5 + largest * (2 << bits) < 1 << 15) ++bits;
    return bits;
}

CASTWISE_INLINE void make_integers(const Axis& axis, const Resampling& how, Taps& taps) {
    std::vector<double> weights;
    const Axis whole{axis.from, axis.to, 0, axis.to};
    weigh_all(how.like_pillow ? axis : whole, how, taps, weights);
    taps.precision = how.like_pillow ? kPillowPrecision : torch_precision(weights);
    if (taps.outputs != axis.count) weigh_all(axis, how, taps, weights);
    const double one = 1 << taps.precision;
    taps.integers.resize(weights.size());
    std::transform(weights.begin(), weights.end(), taps.integers.begin(), [one](double weight) {
        return std::int32_t(weight * one + (weight < 0 ? -0.5 : 0.5));
    });
}

struct Remembered {
    Axis axis{};
    Resampling how{};
    Index element = 0;
    Isa isa{};
    Taps taps;
};

}  // namespace

Range reach_of(const Axis& axis, Filter filter) {
    if (axis.from == axis.to) return {axis.start, axis.count};
    const double scale = double(axis.from) / double(axis.to);
    const double margin = radius_of(filter) * std::max(scale, 1.0) + 2;  // 2 for any rounding.
    const Index begin = std::max<Index>(Index(axis.start * scale - margin), 0);
    return {begin, std::min(Index((axis.start + axis.count) * scale + margin), axis.from) - begin};
}

const Taps& taps_for(const Axis& axis, const Resampling& how, Index element, Isa isa) {
    // Random crops of small images have few sizes, whose weights cost more than their pixels do.
    constexpr Index kSlots = 64, kLongestKept = 2048;
    thread_local Remembered recent[kSlots + 1];
    const bool is_long = std::max(axis.from, axis.to) > kLongestKept;
    Remembered& slot = recent[is_long ? kSlots : (axis.from + 7 * axis.to + axis.start) % kSlots];
    if (slot.axis == axis && slot.element == element && slot.isa == isa &&
        slot.how.filter == how.filter && slot.how.like_pillow == how.like_pillow &&
        slot.how.unfused_block == how.unfused_block) {
        return slot.taps;
    }
    slot.element = 0;  // In case memory runs out.
    Taps& taps = slot.taps;
    vectorised(std::min(isa, Isa::Avx2), [&] {
        element == 1 ? make_integers(axis, how, taps) : weigh_all(axis, how, taps, taps.floats);
    });
    if (element == 1) byte_filters(isa).pack(taps);
    slot.axis = axis, slot.how = how, slot.element = element, slot.isa = isa;
    return taps;
}

}  // namespace castwise::images
