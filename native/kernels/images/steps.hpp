// A step is one transform, or a part of one, for images of any size. For each image it makes its
// random choices and adds actions to a plan. It never sees a pixel.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "kernels/images/actions.hpp"
#include "kernels/images/random.hpp"

namespace castwise::images {

inline constexpr Index kLargestSide = 1 << 20, kMostPixels = 1 << 26, kMostChannels = 1 << 12;

// Thrown for an image on which torchvision raises, or does something that is not reproduced here.
struct Declined {};

// Throws std::invalid_argument.
[[noreturn]] void reject(const std::string& message);

inline void require(bool condition, const char* message) {
    if (!condition) reject(message);
}

// A step's parameters by name. Each read throws std::invalid_argument if the value is unfit.
struct Settings {
    std::map<std::string, std::vector<double>> values;
    std::vector<Byte> bytes;  // A fill or a table.

    bool has(const std::string& name) const { return values.count(name) > 0; }
    const std::vector<double>& numbers(const std::string& name) const;
    double number(const std::string& name, double least, double most, std::size_t at = 0) const;
    Index whole(const std::string& name, Index least, Index most) const;
    bool flag(const std::string& name) const { return whole(name, 0, 1); }
    Coin coin() const;

    template <class Enum>
    Enum choice(const std::string& name, Enum last) const {
        return static_cast<Enum>(whole(name, 0, static_cast<Index>(last)));
    }
};

// A range that `uniform_` draws from. If the settings lack it, nothing is drawn.
class Interval {
public:
    Interval(const Settings& settings, const std::string& name, double least, double most);

    explicit operator bool() const { return is_given_; }

    double draw(Random& random, double otherwise = 0) const {
        return is_given_ ? random.uniform(low_, high_, arithmetic_) : otherwise;
    }

    // From the range multiplied by `factor`.
    double draw_scaled(Random& random, double factor) const {
        return is_given_ ? random.uniform(low_ * factor, high_ * factor, arithmetic_) : 0;
    }

private:
    bool is_given_;
    double low_ = 0, high_ = 0;
    UniformArithmetic arithmetic_{};
};

// The actions of a batch so far, the last of which are those of the image in hand.
class Plan {
public:
    Plan(std::vector<Action>& actions, std::vector<std::vector<float>>& noise, const Shape& shape)
        : shape(shape), actions_(actions), first_(actions.size()), noise_(noise) {}

    void add(const Action& action) { actions_.push_back(action); }

    // A crop or a flip joins the last action where it can. `box` lies inside the image.
    void crop(const Box& box);
    void flip(bool rows);
    void pad(const Box& around, Border border, const std::vector<Byte>& fill);

    // Declines a size that is empty or vast.
    void set_size(Index height, Index width);

    // `elements`, after checking that it has one for each channel.
    const Byte* per_channel(const std::vector<Byte>& elements) const;

    const Byte* keep(std::vector<float> noise);

    Shape shape;  // After the actions so far.

private:
    template <class Kind>
    Kind* last() {
        return actions_.size() > first_ ? std::get_if<Kind>(&actions_.back()) : nullptr;
    }

    std::vector<Action>& actions_;
    const std::size_t first_;
    std::vector<std::vector<float>>& noise_;
};

class Step {
public:
    virtual ~Step() = default;

    // Returns how many of the following steps to leave out.
    virtual Index plan(Plan& plan, Random& random) const = 0;
};

using MakeStep = std::unique_ptr<Step> (*)(const Settings&);
using StepTable = std::map<std::string, MakeStep>;

template <class Kind>
std::unique_ptr<Step> make_step(const Settings& settings) {
    return std::make_unique<Kind>(settings);
}

StepTable box_steps();    // steps_boxes.cpp
StepTable warp_steps();   // steps_warps.cpp
StepTable value_steps();  // steps_values.cpp

}  // namespace castwise::images
