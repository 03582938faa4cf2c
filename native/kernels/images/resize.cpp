// A resize, as one pass along each axis that changes. Each pass rounds, so their order matters.
#include <cstring>

#include "kernels/images/filters.hpp"
#include "kernels/images/simd.hpp"

namespace castwise::images {
namespace {

Axis vertical_of(const Resize& resize, Index height) {
    return {height, resize.height, resize.part.top, resize.part.height};
}

Axis horizontal_of(const Resize& resize, Index width) {
    return {width, resize.width, resize.part.left, resize.part.width};
}

// Pillow adds up a double from pixel to pixel. Torch multiplies floats, and ignores the centres.
void find_nearest(const Axis& axis, bool like_pillow, std::int32_t* positions) {
    const Range reach = reach_of(axis, Filter::Nearest);
    const double step = double(axis.from) / double(axis.to);
    const float scale = float(axis.from) / float(axis.to);
    double centre = step * 0.5;
    for (Index i = 0; i < axis.start + axis.count; ++i, centre += step) {
        if (i < axis.start) continue;
        const Index at = like_pillow ? Index(centre) : Index(float(i) * scale);
        *positions++ = std::int32_t(std::clamp<Index>(at - reach.begin, 0, reach.length - 1));
    }
}

template <class T>
void take_nearest(const Axis& vertical, const Axis& horizontal, bool like_pillow, Canvas& canvas) {
    const Index height = vertical.count, width = horizontal.count;
    auto* rows = reinterpret_cast<std::int32_t*>(canvas.positions.take((height + width) * 4));
    std::int32_t* columns = rows + height;
    find_nearest(vertical, like_pillow, rows);
    find_nearest(horizontal, like_pillow, columns);
    const Image from = canvas.rows();
    T* out = reinterpret_cast<T*>(canvas.target({from.channels, height, width, sizeof(T)}));
    for (Index c = 0; c < from.channels; ++c) {
        for (Index y = 0; y < height; ++y, out += width) {
            if (y > 0 && rows[y] == rows[y - 1]) {
                std::copy_n(out - width, width, out);
                continue;
            }
            const T* in = reinterpret_cast<const T*>(from.row(c, rows[y]));
            for (Index x = 0; x < width; ++x) out[x] = in[columns[x]];
        }
    }
}

// `count` sums at once, in torch's order. `at(k, i)` is the k-th tap of the i-th.
template <Index Count, class At>
CASTWISE_INLINE void sum_floats(const float* weights, Index taps, Index unfused_block, At at,
                                float (&sums)[Count]) {
    const Index unfused = unfused_block ? (taps - 1) / unfused_block * unfused_block : 0;
    for (Index i = 0; i < Count; ++i) sums[i] = at(0, i) * weights[0];
    for (Index k = 1; k <= unfused; ++k) {
        for (Index i = 0; i < Count; ++i) sums[i] += at(k, i) * weights[k];
    }
    for (Index k = unfused + 1; k < taps; ++k) {
        for (Index i = 0; i < Count; ++i) sums[i] = std::fma(at(k, i), weights[k], sums[i]);
    }
}

constexpr Index kFloatLanes = 32;

CASTWISE_INLINE void floats_along_columns(const Image from, const Taps& taps, Index block,
                                          float* out) {
    const Index stride = from.row_stride / 4;
    for (Index c = 0; c < from.channels; ++c) {
        for (Index y = 0; y < taps.outputs; ++y, out += from.width) {
            const float* top = from.plane<float>(c) + taps.first[y] * stride;
            for (Index x = 0; x < from.width; x += kFloatLanes) {
                float sums[kFloatLanes];
                sum_floats(taps.floats.data() + y * taps.most, taps.count[y], block,
                           [=](Index k, Index i) { return top[k * stride + x + i]; }, sums);
                std::memcpy(out + x, sums, sizeof sums);
            }
        }
    }
}

// Each band of rows is turned on its side first, so that its sums are vectors too.
CASTWISE_INLINE void floats_along_rows(const Image from, const Taps& taps, Index block,
                                       float* turned, float* out) {
    for (Index c = 0; c < from.channels; ++c) {
        for (Index y = 0; y < from.height; y += kFloatLanes) {
            const Index rows = std::min(kFloatLanes, from.height - y);
            for (Index i = 0; i < kFloatLanes; ++i) {
                const auto* in =
                    reinterpret_cast<const float*>(from.row(c, y + std::min(i, rows - 1)));
                for (Index x = 0; x < from.width; ++x) turned[x * kFloatLanes + i] = in[x];
            }
            for (Index x = 0; x < taps.outputs; ++x) {
                const float* first = turned + taps.first[x] * kFloatLanes;
                float sums[kFloatLanes];
                sum_floats(taps.floats.data() + x * taps.most, taps.count[x], block,
                           [=](Index k, Index i) { return first[k * kFloatLanes + i]; }, sums);
                for (Index i = 0; i < rows; ++i) out[i * taps.outputs + x] = sums[i];
            }
            out += rows * taps.outputs;
        }
    }
}

void filter(const Axis& axis, bool is_vertical, const Resampling& how, Canvas& canvas) {
    if (axis.from == axis.to) return;
    const Image from = canvas.padded_rows();
    const Taps& taps = taps_for(axis, how, from.element, canvas.isa);
    Shape shape = from;
    (is_vertical ? shape.height : shape.width) = axis.count;
    Byte* out = canvas.padded_target(shape);
    if (from.element == 1) {
        const ByteFilters& filters = byte_filters(canvas.isa);
        // Vectors give every output as many taps as the widest has, which may outrun the slack.
        if (!is_vertical && taps.most > Scratch::kSlack / 2) {
            return byte_filters(Isa::Baseline).along_rows(from, taps, out);
        }
        return (is_vertical ? filters.along_columns : filters.along_rows)(from, taps, out);
    }
    auto* floats = reinterpret_cast<float*>(out);
    const Index block = how.unfused_block;
    if (is_vertical) {
        return vectorised(canvas.isa, [=, &taps] { floats_along_columns(from, taps, block, floats); });
    }
    auto* turned = reinterpret_cast<float*>(canvas.positions.take(from.width * kFloatLanes * 4));
    vectorised(canvas.isa, [=, &taps] { floats_along_rows(from, taps, block, turned, floats); });
}

}  // namespace

Box source_of(const Resize& resize, Index height, Index width) {
    const Range rows = reach_of(vertical_of(resize, height), resize.how.filter);
    const Range columns = reach_of(horizontal_of(resize, width), resize.how.filter);
    return {rows.begin, columns.begin, rows.length, columns.length};
}

void apply(const Resize& resize, Canvas& canvas) {
    const Index height = canvas.image.height, width = canvas.image.width;
    const Axis vertical = vertical_of(resize, height), horizontal = horizontal_of(resize, width);
    canvas.image = canvas.image.cropped(source_of(resize, height, width));
    if (resize.how.filter == Filter::Nearest) {
        return with_element(canvas.image.element, [&](auto zero) {
            take_nearest<decltype(zero)>(vertical, horizontal, resize.how.like_pillow, canvas);
        });
    }
    // Three channels that are one need resizing only once.
    const Index channels = canvas.image.channels;
    if (canvas.image.channel_stride == 0) canvas.image.channels = 1;
    if (resize.vertical_first) filter(vertical, true, resize.how, canvas);
    filter(horizontal, false, resize.how, canvas);
    if (!resize.vertical_first) filter(vertical, true, resize.how, canvas);
    if (canvas.image.channels != channels) apply(Repeat{channels}, canvas);
}

}  // namespace castwise::images
