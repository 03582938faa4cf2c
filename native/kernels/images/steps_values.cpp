// Steps that change values or channels, and the one that leaves other steps out.
#include "kernels/images/steps.hpp"

namespace castwise::images {
namespace {

class LookUpStep : public Step {
public:
    explicit LookUpStep(const Settings& s) : table_(s.bytes, element_in(s), s.numbers("guesses")) {}

    Index plan(Plan& plan, Random&) const override {
        require(plan.shape.element == 1 && plan.shape.channels == table_.channels,
                "a table needs bytes, and 256 entries for each channel");
        plan.add(LookUp{&table_});
        plan.shape.element = table_.element;
        return 0;
    }

private:
    static Index element_in(const Settings& s) {
        const Index element = s.whole("element", 1, 8);
        require((element & (element - 1)) == 0, "an element has 1, 2, 4 or 8 bytes");
        return element;
    }

    const Table table_;
};

class NormalizeStep : public Step {
public:
    explicit NormalizeStep(const Settings& s)
        : means_(s.numbers("mean")), deviations_(s.numbers("std")) {}

    Index plan(Plan& plan, Random&) const override {
        require(plan.shape.element == 4 && Index(means_.size()) == plan.shape.channels &&
                    deviations_.size() == means_.size(),
                "normalizing needs float32, and a mean and a deviation for each channel");
        plan.add(Normalize{means_.data(), deviations_.data()});
        return 0;
    }

private:
    const std::vector<double> means_, deviations_;
};

class RoundStep : public Step {
public:
    explicit RoundStep(const Settings&) {}

    Index plan(Plan& plan, Random&) const override {
        require(plan.shape.element == 4, "rounding needs float32");
        plan.add(Round{});
        plan.shape.element = 1;
        return 0;
    }
};

class RepeatStep : public Step {
public:
    explicit RepeatStep(const Settings& s) : channels_(s.whole("channels", 1, kMostChannels)) {}

    Index plan(Plan& plan, Random&) const override {
        require(plan.shape.channels == 1, "only a single channel can be repeated");
        plan.add(Repeat{channels_});
        plan.shape.channels = channels_;
        return 0;
    }

private:
    const Index channels_;
};

class ColorStep : public Step {
protected:
    explicit ColorStep(const Settings& s)
        : arithmetic_{s.choice("library", Library::TorchV2), s.flag("fused"),
                      int(s.whole("sum_lanes", 1, 16))} {}

    void check(const Shape& image) const {
        const bool takes_floats = arithmetic_.library != Library::Pillow;
        require(image.channels == 1 || image.channels == 3, "colors need one channel or three");
        require(image.element == 1 || (image.element == 4 && takes_floats),
                "colors need bytes, or a tensor of float32");
    }

    const ColorArithmetic arithmetic_;
};

class GrayStep : public ColorStep {
public:
    explicit GrayStep(const Settings& s) : ColorStep(s) {}

    Index plan(Plan& plan, Random&) const override {
        check(plan.shape);
        if (plan.shape.channels == 3) plan.add(Gray{arithmetic_});
        plan.shape.channels = 1;
        return 0;
    }
};

class ColorJitter : public ColorStep {
public:
    explicit ColorJitter(const Settings& s)
        : ColorStep(s), intervals_{{s, "brightness", 0, kLargestFactor},
                                   {s, "contrast", 0, kLargestFactor},
                                   {s, "saturation", 0, kLargestFactor},
                                   {s, "hue", -0.5, 0.5}},
          tail_threads_(s.has("tail_threads") ? s.whole("tail_threads", 0, 1 << 20) : 0) {}

    Index plan(Plan& plan, Random& random) const override {
        check(plan.shape);
        if (intervals_[kContrast] &&
            (plan.shape.pixels() > most_for_a_mean(plan.shape) || has_tails(plan.shape))) {
            throw Declined{};
        }
        int order[] = {kBrightness, kContrast, kSaturation, kHue};
        for (int i = 0; i < 3; ++i) std::swap(order[i], order[i + random.below(4 - i)]);
        double factors[4];
        for (int i = 0; i < 4; ++i) factors[i] = intervals_[i].draw(random);
        for (const int which : order) {
            if (!intervals_[which] || (which >= kSaturation && plan.shape.channels == 1)) continue;
            if (which == kHue) {
                plan.add(ShiftHue{factors[which], arithmetic_});
            } else {
                plan.add(Blend{static_cast<Blend::With>(which), factors[which], arithmetic_});
            }
        }
        return 0;
    }

private:
    enum { kBrightness, kContrast, kSaturation, kHue };  // The first three as in `Blend::With`.
    static constexpr double kLargestFactor = 1e4;

    // Torch splits a longer sum over its threads. That of bytes is exact while it fits 24 bits.
    Index most_for_a_mean(const Shape& image) const {
        if (arithmetic_.library == Library::Pillow) return kMostPixels;
        return image.element == 1 ? (1 << 24) / 255 : (1 << 15) - 1;
    }

    // Some builds of torch round the values that are left over after its vector loop in another
    // way. Each of its threads has a loop of its own.
    bool has_tails(const Shape& image) const {
        if (!tail_threads_) return false;
        constexpr Index kGrain = 32768;
        const Index count = image.channels * image.pixels(), stride = 2 * arithmetic_.sum_lanes;
        const Index threads = std::min(tail_threads_, (count + kGrain - 1) / kGrain);
        return count % stride != 0 || (count + threads - 1) / threads % stride != 0;
    }

    const Interval intervals_[4];
    const Index tail_threads_;  // Zero if the tails are like the rest.
};

// Applies the next `steps` steps only if the coin says so.
class Maybe : public Step {
public:
    explicit Maybe(const Settings& s) : coin_(s.coin()), steps_(s.whole("steps", 0, 1 << 20)) {}

    Index plan(Plan&, Random& random) const override { return random.toss(coin_) ? 0 : steps_; }

private:
    const Coin coin_;
    const Index steps_;
};

}  // namespace

StepTable value_steps() {
    return {{"look_up", make_step<LookUpStep>}, {"normalize", make_step<NormalizeStep>},
            {"round", make_step<RoundStep>},    {"repeat", make_step<RepeatStep>},
            {"gray", make_step<GrayStep>},      {"color_jitter", make_step<ColorJitter>},
            {"maybe", make_step<Maybe>}};
}

}  // namespace castwise::images
