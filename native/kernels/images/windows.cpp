// Crops, padding, flips and erasing: actions that move elements of any size, and compute none.
#include <cstring>

#include "kernels/images/actions.hpp"
#include "kernels/images/simd.hpp"

namespace castwise::images {
namespace {

// The part of one axis of a window that lies inside the image.
struct Overlap {
    Index first, length;  // In the image.
    Index start;          // In the output.

    Overlap(Index begin, Index size, Index image_size, bool flips)
        : first(std::clamp<Index>(begin, 0, image_size)),
          length(std::clamp<Index>(begin + size, 0, image_size) - first),
          start(flips ? begin + size - first - length : first - begin) {}
};

template <class T>
T element_at(const Byte* elements, Index at) {
    T value;
    std::memcpy(&value, elements + at * sizeof(T), sizeof(T));
    return value;
}

// Copies each row in chunks of a fixed size. The last overlaps the one before it, so that nothing
// outside the block is touched.
template <class T, Index Chunk, bool Backwards>
CASTWISE_INLINE void copy_chunks(const Image from, Index channel, T* to, Index pitch) {
    const Index last = from.width - Chunk;
    const auto copy = [last](const T* __restrict in, T* __restrict out, Index at) {
        T chunk[Chunk];
        std::memcpy(chunk, in + (Backwards ? last - at : at), sizeof chunk);
        for (Index k = 0; k < Chunk; ++k) out[at + k] = chunk[Backwards ? Chunk - 1 - k : k];
    };
    for (Index y = 0; y < from.height; ++y, to += pitch) {
        const T* in = reinterpret_cast<const T*>(from.row(channel, y));
        copy(in, to, 0);
        for (Index at = Chunk; at < last; at += Chunk) copy(in, to, at);
        copy(in, to, last);
    }
}

template <class T, bool Backwards>
CASTWISE_INLINE void copy_block(const Image from, Index channel, T* to, Index pitch) {
    constexpr Index kChunk = 16 / sizeof(T);
    if (from.width >= kChunk) return copy_chunks<T, kChunk, Backwards>(from, channel, to, pitch);
    copy_chunks<T, 1, Backwards>(from, channel, to, pitch);
}

Image upside_down(Image image) {
    image.data += (image.height - 1) * image.row_stride;
    image.row_stride = -image.row_stride;
    return image;
}

template <class T>
void copy_inside(const Window& window, const Image& from, T* out, Index start, Isa isa) {
    const Index pitch = window.box.width, plane = window.box.height * pitch;
    const bool backwards = window.flips_columns;
    // AVX-512 has nothing to add to chunks of 16 bytes.
    vectorised(std::min(isa, Isa::Avx2), [=] {
        for (Index c = 0; c < from.channels; ++c) {
            T* to = out + c * plane + start;
            backwards ? copy_block<T, true>(from, c, to, pitch)
                      : copy_block<T, false>(from, c, to, pitch);
        }
    });
}

// Where a position outside an axis takes its pixel from.
Index folded(Index at, Index size, Border border) {
    if (border == Border::Edge || size == 1) return std::clamp<Index>(at, 0, size - 1);
    const Index period = border == Border::Reflect ? 2 * size - 2 : 2 * size;
    at = (at % period + period) % period;
    return at < size ? at : period - at - (border == Border::Symmetric);
}

template <class T>
void copy_folded(const Window& window, const Image& from, Canvas& canvas) {
    const Box box = window.box;
    auto* columns = reinterpret_cast<Index*>(canvas.positions.take(box.width * sizeof(Index)));
    for (Index x = 0; x < box.width; ++x) {
        const Index at = box.left + (window.flips_columns ? box.width - 1 - x : x);
        columns[x] = at >= 0 && at < from.width ? at : folded(at, from.width, window.border);
    }
    const Overlap inside(box.left, box.width, from.width, window.flips_columns);
    const Index begin = inside.length ? inside.start : 0, end = begin + inside.length;
    T* out = reinterpret_cast<T*>(canvas.target({from.channels, box.height, box.width, sizeof(T)}));
    for (Index y = 0; y < box.height; ++y) {
        const Index at = box.top + (window.flips_rows ? box.height - 1 - y : y);
        const Index row = at >= 0 && at < from.height ? at : folded(at, from.height, window.border);
        for (Index c = 0; c < from.channels; ++c) {
            const T* in = reinterpret_cast<const T*>(from.row(c, row));
            T* to = out + (c * box.height + y) * box.width;
            for (Index x = 0; x < begin; ++x) to[x] = in[columns[x]];
            for (Index x = end; x < box.width; ++x) to[x] = in[columns[x]];
            in += inside.first;
            window.flips_columns ? std::reverse_copy(in, in + inside.length, to + begin)
                                 : std::copy_n(in, inside.length, to + begin);
        }
    }
}

template <class T>
void copy_window(const Window& window, Canvas& canvas) {
    const Box box = window.box;
    const Overlap rows(box.top, box.height, canvas.image.height, window.flips_rows);
    const Overlap columns(box.left, box.width, canvas.image.width, window.flips_columns);
    const bool has_border = rows.length < box.height || columns.length < box.width;
    if (has_border && window.border != Border::Constant) {
        return copy_folded<T>(window, Image(canvas.rows()), canvas);
    }

    const bool overlaps = rows.length > 0 && columns.length > 0;
    Image from = canvas.image;
    if (overlaps) {
        // Splitting interleaved pixels is quickest on whole rows, if little of them is wasted.
        const bool whole_rows = canvas.is_whole() && 4 * columns.length >= 3 * from.width;
        const Index left = whole_rows ? 0 : columns.first;
        const Index width = whole_rows ? from.width : columns.length;
        canvas.image = from.cropped({rows.first, left, rows.length, width});
        if (has_border || window.flips_columns || whole_rows) canvas.rows();
        from = canvas.image.cropped({0, columns.first - left, rows.length, columns.length});
        if (window.flips_rows) from = upside_down(from);
    }
    if (!has_border && !window.flips_columns) {
        canvas.image = from;
        return;
    }
    const Shape shape{from.channels, box.height, box.width, sizeof(T)};
    T* out = reinterpret_cast<T*>(canvas.target(shape));
    for (Index c = 0; has_border && c < shape.channels; ++c) {
        std::fill_n(out + c * shape.pixels(), shape.pixels(), element_at<T>(window.fill, c));
    }
    if (overlaps) copy_inside(window, from, out, rows.start * box.width + columns.start, canvas.isa);
}

template <class T>
void erase(const Erase& action, Canvas& canvas) {
    T* image = reinterpret_cast<T*>(canvas.writable());
    const Shape shape = canvas.image;
    const Box box = action.box;
    for (Index c = 0; c < shape.channels; ++c) {
        for (Index y = 0; y < box.height; ++y) {
            T* to = image + (c * shape.height + box.top + y) * shape.width + box.left;
            if (action.per_pixel) {
                const Index bytes = box.width * sizeof(T);
                std::memcpy(to, action.values + (c * box.height + y) * bytes, bytes);
            } else {
                std::fill_n(to, box.width, element_at<T>(action.values, c));
            }
        }
    }
}

}  // namespace

void apply(const Window& window, Canvas& canvas) {
    with_element(canvas.image.element,
                 [&](auto zero) { copy_window<decltype(zero)>(window, canvas); });
}

void apply(const Repeat& repeat, Canvas& canvas) {
    canvas.image.channels = repeat.channels;
    canvas.image.channel_stride = 0;
}

void apply(const Erase& action, Canvas& canvas) {
    with_element(canvas.image.element, [&](auto zero) { erase<decltype(zero)>(action, canvas); });
}

}  // namespace castwise::images
