#include "kernels/images/program.hpp"

namespace castwise::images {
namespace {

StepTable all_steps() {
    StepTable table = box_steps();
    table.merge(warp_steps());
    table.merge(value_steps());
    return table;
}

bool is_inside(const Box& box, const Shape& image) {
    return box.top >= 0 && box.left >= 0 && box.top + box.height <= image.height &&
           box.left + box.width <= image.width;
}

}  // namespace

Program::Program(Index channels, Index element,
                 const std::vector<std::pair<std::string, Settings>>& named_steps)
    : channels(channels), element(element) {
    require(channels >= 1 && channels <= kMostChannels, "impossible number of channels");
    require(element == 1 || element == 4, "images are of bytes or of float32");
    static const StepTable table = all_steps();
    for (const auto& [name, settings] : named_steps) {
        const auto found = table.find(name);
        if (found == table.end()) reject("there is no step called " + name);
        steps.push_back(found->second(settings));
    }
}

Draws::Draws(std::shared_ptr<const Program> program, Index capacity)
    : program_(std::move(program)) {
    samples_.reserve(capacity);
    actions_.reserve(capacity * std::min<std::size_t>(program_->steps.size(), 4));
}

void Draws::draw(Index height, Index width, Random& random) {
    const std::size_t begin = actions_.size();
    const Shape input{program_->channels, height, width, program_->element};
    Plan plan(actions_, noise_, input);
    plan.set_size(height, width);
    const auto& steps = program_->steps;
    for (std::size_t at = 0; at < steps.size(); ++at) at += steps[at]->plan(plan, random);
    samples_.push_back({input, plan.shape, begin, actions_.size()});
}

Box Draws::box_of(Index index) const {
    const Sample& sample = samples_[index];
    const Action* first = sample.begin < sample.end ? &actions_[sample.begin] : nullptr;
    if (const auto* window = std::get_if<Window>(first)) {
        if (is_inside(window->box, sample.input)) return window->box;
    } else if (const auto* resize = std::get_if<Resize>(first)) {
        return source_of(*resize, sample.input.height, sample.input.width);
    }
    return {0, 0, sample.input.height, sample.input.width};
}

void Draws::render(Index index, const Image& part, Index top, Index left, Byte* out,
                   Canvas& canvas) const {
    const Sample& sample = samples_[index];
    const Shape& input = sample.input;
    // The whole image, of which the first action touches only the box.
    canvas.start(part.cropped({-top, -left, input.height, input.width}), out,
                 part.height >= input.height && part.width >= input.width && top == 0 && left == 0);
    std::size_t in_place = sample.end;
    while (in_place > sample.begin && std::holds_alternative<Erase>(actions_[in_place - 1])) {
        --in_place;
    }
    for (std::size_t at = sample.begin; at < sample.end; ++at) {
        if (at + 1 >= in_place) canvas.aim_at_output();
        std::visit([&](const auto& action) { apply(action, canvas); }, actions_[at]);
    }
    canvas.finish();
}

}  // namespace castwise::images
