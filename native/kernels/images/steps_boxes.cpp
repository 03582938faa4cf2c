// Steps that choose a box: padding, crops, flips and erasing.
#include "kernels/images/steps.hpp"

namespace castwise::images {
namespace {

// As Python's `round`, with ties to even.
Index rounded(double value) { return static_cast<Index>(std::nearbyint(value)); }

struct Size {
    Index height, width;

    bool operator==(const Size& other) const {
        return height == other.height && width == other.width;
    }
};

Size size_in(const Settings& s, Index least = 1) {
    return {s.whole("height", least, kLargestSide), s.whole("width", least, kLargestSide)};
}

Box anywhere(const Size& size, const Shape& image, Random& random) {
    const Index top = random.below(image.height - size.height + 1);
    return {top, random.below(image.width - size.width + 1), size.height, size.width};
}

// Adds margins, and then whatever is missing to `height` and `width` on both sides.
class Pad : public Step {
public:
    explicit Pad(const Settings& s)
        : top_(s.whole("top", 0, kLargestSide)), bottom_(s.whole("bottom", 0, kLargestSide)),
          left_(s.whole("left", 0, kLargestSide)), right_(s.whole("right", 0, kLargestSide)),
          least_(size_in(s, 0)), border_(s.choice("border", Border::Symmetric)),
          mirrors_once_(s.flag("mirrors_once")), fill_(s.bytes) {}

    Index plan(Plan& plan, Random&) const override {
        const auto [top, height] = padded(plan.shape.height, top_, bottom_, least_.height);
        const auto [left, width] = padded(plan.shape.width, left_, right_, least_.width);
        plan.pad({top, left, height, width}, border_, fill_);
        return 0;
    }

private:
    std::pair<Index, Index> padded(Index size, Index before, Index after, Index least) const {
        const Index missing = std::max<Index>(least - size - before - after, 0);
        const Index widest = std::max(before, after) + missing;
        if (mirrors_once_ && widest > size - (border_ == Border::Reflect)) throw Declined{};
        return {-before - missing, size + before + after + 2 * missing};
    }

    const Index top_, bottom_, left_, right_;
    const Size least_;
    const Border border_;
    const bool mirrors_once_;
    const std::vector<Byte> fill_;
};

class CenterCrop : public Step {
public:
    explicit CenterCrop(const Settings& s) : size_(size_in(s)), fill_(s.bytes) {}

    Index plan(Plan& plan, Random&) const override {
        const Index height = std::max(plan.shape.height, size_.height);
        const Index width = std::max(plan.shape.width, size_.width);
        plan.pad({(plan.shape.height - height) / 2, (plan.shape.width - width) / 2, height, width},
                 Border::Constant, fill_);
        plan.crop({rounded((height - size_.height) / 2.0), rounded((width - size_.width) / 2.0),
                   size_.height, size_.width});
        return 0;
    }

private:
    const Size size_;
    const std::vector<Byte> fill_;
};

// v1 draws for both axes if either has room, and v2 only for one that has.
class RandomCrop : public Step {
public:
    explicit RandomCrop(const Settings& s) : size_(size_in(s)), is_v2_(s.flag("v2")) {}

    Index plan(Plan& plan, Random& random) const override {
        const Index below = plan.shape.height - size_.height;
        const Index beside = plan.shape.width - size_.width;
        if (below < 0 || beside < 0) throw Declined{};
        const Index top = below || (beside && !is_v2_) ? random.below(below + 1) : 0;
        const Index left = beside || (below && !is_v2_) ? random.below(beside + 1) : 0;
        plan.crop({top, left, size_.height, size_.width});
        return 0;
    }

private:
    const Size size_;
    const bool is_v2_;
};

class RandomFlip : public Step {
public:
    explicit RandomFlip(const Settings& s) : coin_(s.coin()), rows_(s.flag("vertical")) {}

    Index plan(Plan& plan, Random& random) const override {
        if (random.toss(coin_)) plan.flip(rows_);
        return 0;
    }

private:
    const Coin coin_;
    const bool rows_;
};

// Draws the size of a box from its share of the area and the logarithm of its aspect.
class RandomSize {
public:
    static constexpr int kAttempts = 10;

    explicit RandomSize(const Settings& s)
        : share_(s, "share", 0, 1e6), log_aspect_(s, "log_aspect", -20, 20) {
        require(share_ && log_aspect_, "a random box needs a share and an aspect");
    }

    // The aspect is height over width.
    Size draw(const Shape& image, Random& random) const {
        const double area = double(image.pixels()) * share_.draw(random);
        const double log_aspect = log_aspect_.draw(random);
        const auto size_at = [area](double aspect) {
            return Size{rounded(std::sqrt(area * aspect)), rounded(std::sqrt(area / aspect))};
        };
        // Torch's exp is off by a last bit now and then, which seldom matters.
        constexpr double kFourBits = 0x1p-21;
        const double aspect = std::exp(log_aspect);
        const Size size = size_at(aspect * (1 - kFourBits));
        if (size == size_at(aspect * (1 + kFourBits))) return size;
        return size_at(std::clamp<double>(random.exp(float(log_aspect)), aspect / 2, aspect * 2));
    }

private:
    const Interval share_, log_aspect_;
};

// The crop of `RandomResizedCrop`.
class RandomArea : public Step {
public:
    explicit RandomArea(const Settings& s)
        : size_(s), narrowest_(s.number("aspect", 1e-9, 1e9)),
          widest_(s.number("aspect", narrowest_, 1e9, 1)) {}

    Index plan(Plan& plan, Random& random) const override {
        const Shape image = plan.shape;
        for (int attempt = 0; attempt < RandomSize::kAttempts; ++attempt) {
            const auto [width, height] = size_.draw(image, random);  // Here it is the other way up.
            if (width > 0 && width <= image.width && height > 0 && height <= image.height) {
                plan.crop(anywhere({height, width}, image, random));
                return 0;
            }
        }
        const double aspect = double(image.width) / double(image.height);
        const Index height = aspect < narrowest_ ? rounded(image.width / narrowest_) : image.height;
        const Index width = aspect > widest_ ? rounded(image.height * widest_) : image.width;
        if (height > image.height || width > image.width) throw Declined{};
        plan.crop({(image.height - height) / 2, (image.width - width) / 2, height, width});
        return 0;
    }

private:
    const RandomSize size_;
    const double narrowest_, widest_;
};

// Without a fill, it erases with normal noise.
class RandomErase : public Step {
public:
    explicit RandomErase(const Settings& s) : coin_(s.coin()), size_(s), fill_(s.bytes) {}

    Index plan(Plan& plan, Random& random) const override {
        if (!random.toss(coin_)) return 0;
        for (int attempt = 0; attempt < RandomSize::kAttempts; ++attempt) {
            const Size size = size_.draw(plan.shape, random);
            if (size.height >= plan.shape.height || size.width >= plan.shape.width) continue;
            const Byte* values = fill_.empty() ? noise(size, plan, random) : plan.per_channel(fill_);
            const Box box = anywhere(size, plan.shape, random);
            if (size.height > 0 && size.width > 0) plan.add(Erase{box, values, fill_.empty()});
            break;
        }
        return 0;
    }

private:
    static const Byte* noise(const Size& size, Plan& plan, Random& random) {
        require(plan.shape.element == 4, "noise needs an image of float32");
        return plan.keep(random.normal(plan.shape.channels * size.height * size.width));
    }

    const Coin coin_;
    const RandomSize size_;
    const std::vector<Byte> fill_;
};

}  // namespace

StepTable box_steps() {
    return {{"pad", make_step<Pad>},
            {"center_crop", make_step<CenterCrop>},
            {"random_crop", make_step<RandomCrop>},
            {"random_flip", make_step<RandomFlip>},
            {"random_area", make_step<RandomArea>},
            {"random_erase", make_step<RandomErase>}};
}

}  // namespace castwise::images
