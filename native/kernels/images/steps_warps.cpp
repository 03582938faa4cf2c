// Steps that resample: resizes, rotations and affine maps. Their doubles are combined in the order
// in which Python combines them, since a last bit can choose another pixel.
#include "kernels/images/steps.hpp"

namespace castwise::images {
namespace {

using Matrix = std::array<double, 6>;

constexpr double kLargestNumber = 1e9;

double radians(double degrees) { return degrees * (3.14159265358979323846 / 180.0); }

// As Python's `degrees % 360`.
double within_a_turn(double degrees) {
    const double rest = std::fmod(degrees, 360.0);
    return rest < 0 ? rest + 360.0 : std::abs(rest);
}

// As Python's `round(value, 15)`, which rounds the exact product.
double to_15_places(double value) {
    const double product = value * 1e15, error = std::fma(value, 1e15, -product);
    const bool looks_like_a_tie = product - std::floor(product) == 0.5 && error != 0;
    return std::nearbyint(looks_like_a_tie ? product + std::copysign(0.5, error) : product) / 1e15;
}

enum class PassOrder {
    HorizontalFirst,
    HorizontalUnlessTall,  // Pillow before 13, whose releases differ on very tall images.
    CheaperFirst,          // Pillow 13.
};

// To `height` by `width`; or else the shorter side to `shorter`, the longer to at most `longest`.
class ResizeStep : public Step {
public:
    explicit ResizeStep(const Settings& s)
        : height_(s.whole("height", 0, kLargestSide)), width_(s.whole("width", 0, kLargestSide)),
          shorter_(s.whole("shorter", 0, kLargestSide)),
          longest_(s.whole("longest", 0, kLargestSide)),
          how_{s.choice("filter", Filter::Lanczos), s.flag("like_pillow"),
               int(s.whole("unfused_block", 0, 64))},
          order_(s.choice("order", PassOrder::CheaperFirst)) {}

    Index plan(Plan& plan, Random&) const override {
        const Shape from = plan.shape;
        const auto [height, width] = size_for(from);
        if (height == from.height && width == from.width) return 0;
        const bool computes = how_.filter != Filter::Nearest;
        require(!computes || from.element == 1 || from.element == 4, "resizes bytes or float32");
        plan.set_size(height, width);
        if (computes && !how_.like_pillow && width == 1) throw Declined{};  // Torch goes astray.
        // The image between the two passes must not be vast either.
        if (std::max(from.height * width, height * from.width) > kMostPixels) throw Declined{};
        const Index fewer_rows = from.height - height, fewer_columns = from.width - width;
        if (order_ == PassOrder::HorizontalUnlessTall && from.height > 100 * from.width) {
            throw Declined{};
        }
        const bool vertical_first =
            order_ == PassOrder::CheaperFirst && fewer_rows > 0 && fewer_rows > 2 * fewer_columns;
        plan.add(Resize{height, width, {0, 0, height, width}, how_, vertical_first});
        return 0;
    }

private:
    std::pair<Index, Index> size_for(const Shape& from) const {
        if (height_) return {height_, width_};
        const auto [small, large] = std::minmax(from.height, from.width);
        const auto scaled = [](Index side, Index by, Index over) {
            return Index(double(side * by) / double(over));
        };
        Index shorter = shorter_ ? shorter_ : small;
        Index longer = shorter_ ? scaled(shorter_, large, small) : large;
        if (longest_ && (longer > longest_ || !shorter_)) {
            shorter = scaled(longest_, shorter, longer), longer = longest_;
        }
        return from.width <= from.height ? std::pair{longer, shorter} : std::pair{shorter, longer};
    }

    const Index height_, width_, shorter_, longest_;
    const Resampling how_;
    const PassOrder order_;
};

struct Point {
    double x, y;
};

// What `RandomRotation` and `RandomAffine` share.
class WarpStep : public Step {
protected:
    explicit WarpStep(const Settings& s)
        : degrees_(s, "degrees", -kLargestNumber, kLargestNumber), is_v2_(s.flag("v2")),
          like_pillow_(s.flag("like_pillow")), fuses_grid_(s.flag("fuses_grid")),
          fuses_scaling_(s.flag("fuses_scaling")), has_center_(s.has("center")), fill_(s.bytes) {
        if (!has_center_) return;
        center_ = {s.number("center", -kLargestNumber, kLargestNumber),
                   s.number("center", -kLargestNumber, kLargestNumber, 1)};
    }

    // For Pillow it counts from the corner, and for a grid from the middle.
    Point center_in(const Shape& image) const {
        const Point middle{image.width * 0.5, image.height * 0.5};
        const Point center = has_center_ ? center_ : middle;
        return like_pillow_ ? center : Point{center.x - middle.x, center.y - middle.y};
    }

    // From the output to the image.
    Matrix inverse(Point center, double angle, Point shift, double scale, Point shear) const {
        const double turn = radians(angle), across = std::tan(radians(shear.x));
        const double down = radians(shear.y), cos_down = std::cos(down);
        const double cosine = std::cos(turn - down), sine = std::sin(turn - down);
        const double a = cosine / cos_down, c = sine / cos_down;
        const double b = -(is_v2_ ? a * across : cosine * across / cos_down) - std::sin(turn);
        const double d = std::cos(turn) - (is_v2_ ? c * across : sine * across / cos_down);
        Matrix m{d / scale, -b / scale, 0, -c / scale, a / scale, 0};
        const double x = center.x + shift.x, y = center.y + shift.y;
        m[2] = is_v2_ ? center.x - m[0] * x - m[1] * y : m[0] * -x + m[1] * -y + center.x;
        m[5] = is_v2_ ? center.y - m[3] * x - m[4] * y : m[3] * -x + m[4] * -y + center.y;
        return m;
    }

    void add(Plan& plan, const Matrix& matrix, Index height, Index width) const {
        constexpr Index kLeastForBlas = 67;  // Torch multiplies smaller grids in a plain loop.
        plan.set_size(height, width);
        const Warp warp{matrix,       height,
                        width,        plan.per_channel(fill_),
                        like_pillow_, fuses_grid_ && height * width >= kLeastForBlas,
                        fuses_scaling_};
        if (!fits_fixed_point(warp)) throw Declined{};
        plan.add(warp);
    }

    const Interval degrees_;
    const bool is_v2_, like_pillow_, fuses_grid_, fuses_scaling_, has_center_;
    Point center_{};
    const std::vector<Byte> fill_;
};

class RandomRotation : public WarpStep {
public:
    explicit RandomRotation(const Settings& s) : WarpStep(s), expands_(s.flag("expand")) {
        require(like_pillow_ || !expands_, "only Pillow's rotation expands");
    }

    Index plan(Plan& plan, Random& random) const override {
        const double drawn = degrees_.draw(random);
        const double angle = like_pillow_ || is_v2_ ? within_a_turn(drawn) : drawn;
        const Shape image = plan.shape;
        if (like_pillow_) {
            rotate_like_pillow(plan, angle);
        } else {
            add(plan, inverse(center_in(image), -angle, {}, 1, {}), image.height, image.width);
        }
        return 0;
    }

private:
    void rotate_like_pillow(Plan& plan, double angle) const {
        const double cosine = to_15_places(std::cos(-radians(angle)));
        const double sine = to_15_places(std::sin(-radians(angle)));
        Matrix m{cosine, sine, 0, -sine, cosine, 0};
        const auto moved = [&m](double x, double y) {
            return Point{m[0] * x + m[1] * y + m[2], m[3] * x + m[4] * y + m[5]};
        };
        const Point center = center_in(plan.shape), origin = moved(-center.x, -center.y);
        m[2] = origin.x + center.x, m[5] = origin.y + center.y;
        auto width = double(plan.shape.width), height = double(plan.shape.height);
        if (expands_) {
            const Point a = moved(0, 0), b = moved(width, 0);
            const Point c = moved(width, height), d = moved(0, height);
            const auto extent = [](std::initializer_list<double> corners) {
                return std::ceil(std::max(corners)) - std::floor(std::min(corners));
            };
            const bool transposes = !has_center_ && (angle == 90 || angle == 270);
            const double new_width = transposes ? height : extent({a.x, b.x, c.x, d.x});
            const double new_height = transposes ? width : extent({a.y, b.y, c.y, d.y});
            const Point corner = moved(-(new_width - width) / 2, -(new_height - height) / 2);
            m[2] = corner.x, m[5] = corner.y, width = new_width, height = new_height;
        }
        add(plan, m, Index(height), Index(width));
    }

    const bool expands_;
};

class RandomAffine : public WarpStep {
public:
    explicit RandomAffine(const Settings& s)
        : WarpStep(s), shift_x_(s, "shift_x", -1, 1), shift_y_(s, "shift_y", -1, 1),
          scale_(s, "scale", 1e-9, kLargestNumber),
          shear_x_(s, "shear_x", -kLargestNumber, kLargestNumber),
          shear_y_(s, "shear_y", -kLargestNumber, kLargestNumber) {}

    Index plan(Plan& plan, Random& random) const override {
        const Shape image = plan.shape;
        const double angle = degrees_.draw(random);
        const Point shift{std::nearbyint(shift_x_.draw_scaled(random, double(image.width))),
                          std::nearbyint(shift_y_.draw_scaled(random, double(image.height)))};
        const double scale = scale_.draw(random, 1);
        const Point shear{shear_x_.draw(random), shear_y_.draw(random)};
        add(plan, inverse(center_in(image), angle, shift, scale, shear), image.height, image.width);
        return 0;
    }

private:
    const Interval shift_x_, shift_y_, scale_, shear_x_, shear_y_;
};

}  // namespace

StepTable warp_steps() {
    return {{"resize", make_step<ResizeStep>},
            {"random_rotation", make_step<RandomRotation>},
            {"random_affine", make_step<RandomAffine>}};
}

}  // namespace castwise::images
