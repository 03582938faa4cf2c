// A list of image transforms, run in two phases.
//
// Drawing needs only each image's size. It goes through the samples in order, as torch's random
// numbers do, and leaves a list of actions for each. Rendering applies one sample's actions to its
// pixels, on any thread and in any order.
#pragma once

#include "kernels/images/steps.hpp"

namespace castwise::images {

// Immutable once built. It suits images of any size.
struct Program {
    // Throws std::invalid_argument for an unknown step or an unfit setting.
    Program(Index channels, Index element,
            const std::vector<std::pair<std::string, Settings>>& named_steps);

    Index channels, element;  // Of the images that it takes.
    std::vector<std::unique_ptr<Step>> steps;
};

// What a program does to each image of a batch.
class Draws {
public:
    Draws(std::shared_ptr<const Program> program, Index capacity);

    // Adds a sample. Throws `Declined`, or std::invalid_argument if the steps do not fit together.
    void draw(Index height, Index width, Random& random);
    // Adds a sample that is treated as the last one is.
    void repeat() { samples_.push_back(samples_.back()); }

    Index size() const { return static_cast<Index>(samples_.size()); }
    const Shape& input_of(Index sample) const { return samples_[sample].input; }
    const Shape& output_of(Index sample) const { return samples_[sample].output; }

    // All that `render` reads of a sample's image.
    Box box_of(Index sample) const;

    // `part` has the input's channels and element, starts at `top` and `left` of the image, and
    // covers `box_of`. `out` is aligned, and has room for the output as dense planes.
    void render(Index sample, const Image& part, Index top, Index left, Byte* out,
                Canvas& canvas = Canvas::of_this_thread()) const;

private:
    struct Sample {
        Shape input, output;
        std::size_t begin, end;  // Its actions.
    };

    std::shared_ptr<const Program> program_;
    std::vector<Sample> samples_;
    std::vector<Action> actions_;
    std::vector<std::vector<float>> noise_;
};

}  // namespace castwise::images
