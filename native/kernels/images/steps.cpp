#include "kernels/images/steps.hpp"

#include <stdexcept>

namespace castwise::images {

void reject(const std::string& message) { throw std::invalid_argument(message); }

const std::vector<double>& Settings::numbers(const std::string& name) const {
    if (!has(name)) reject("a step lacks its " + name);
    return values.at(name);
}

double Settings::number(const std::string& name, double least, double most, std::size_t at) const {
    const std::vector<double>& all = numbers(name);
    if (at >= all.size() || !(all[at] >= least && all[at] <= most)) {
        reject("a step's " + name + " is out of range");
    }
    return all[at];
}

Index Settings::whole(const std::string& name, Index least, Index most) const {
    return static_cast<Index>(number(name, double(least), double(most)));
}

Coin Settings::coin() const {
    return {std::uint64_t(whole("threshold", 0, Index{1} << 53)), flag("draws_doubles")};
}

Interval::Interval(const Settings& settings, const std::string& name, double least, double most)
    : is_given_(settings.has(name)) {
    if (!is_given_) return;
    low_ = settings.number(name, least, most);
    high_ = settings.number(name, low_, most, 1);
    arithmetic_ = {settings.flag("fuses_uniform"), settings.flag("excludes_high")};
}

void Plan::crop(const Box& box) {
    if (box.height == shape.height && box.width == shape.width) return;
    if (Window* window = last<Window>()) {
        const Index above = window->flips_rows ? shape.height - box.top - box.height : box.top;
        const Index before = window->flips_columns ? shape.width - box.left - box.width : box.left;
        window->box = {window->box.top + above, window->box.left + before, box.height, box.width};
    } else if (Resize* resize = last<Resize>()) {
        const Box part = resize->part;
        resize->part = {part.top + box.top, part.left + box.left, box.height, box.width};
    } else {
        add(Window{box, Border::Edge, false, false, nullptr});
    }
    set_size(box.height, box.width);
}

void Plan::flip(bool rows) {
    if (!last<Window>()) {
        add(Window{{0, 0, shape.height, shape.width}, Border::Edge, false, false, nullptr});
    }
    (rows ? last<Window>()->flips_rows : last<Window>()->flips_columns) ^= true;
}

void Plan::pad(const Box& around, Border border, const std::vector<Byte>& fill) {
    if (around.height == shape.height && around.width == shape.width) return;
    add(Window{around, border, false, false,
               border == Border::Constant ? per_channel(fill) : nullptr});
    set_size(around.height, around.width);
}

void Plan::set_size(Index height, Index width) {
    const auto is_side = [](Index side) { return side >= 1 && side <= kLargestSide; };
    if (!is_side(height) || !is_side(width) || height * width > kMostPixels) throw Declined{};
    shape.height = height, shape.width = width;
}

const Byte* Plan::per_channel(const std::vector<Byte>& elements) const {
    require(Index(elements.size()) == shape.channels * shape.element,
            "a fill needs one element for each channel");
    return elements.data();
}

const Byte* Plan::keep(std::vector<float> noise) {
    return reinterpret_cast<const Byte*>(noise_.emplace_back(std::move(noise)).data());
}

}  // namespace castwise::images
