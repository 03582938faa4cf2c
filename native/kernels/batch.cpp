#include "kernels/batch.hpp"

#include <atomic>

#include "kernels/parallel.hpp"

namespace castwise {
namespace {

// Runs `body(writer, begin, end)` over ranges of the rows of `out`.
template <class Body>
Harm write_rows(Type from, const View& out, Index rows, Index row_count, int threads, Body body) {
    if (rows == 0 || row_count == 0) return 0;
    std::atomic<Harm> harm{0};
    parallel_for(rows, threads, [&](Index begin, Index end) {
        Writer writer(from, out.type, out.data + begin * row_count * size_of(out.type));
        body(writer, begin, end);
        if (const Harm found = writer.finish()) harm |= found;
    });
    return harm;
}

// Asks for the first cache lines of a row. Returns how many.
CASTWISE_INLINE Index prefetch_row(const char* row, const Runs& runs, Index element_size) {
    constexpr Index kMostLines = 32;
    const Index size = runs.shape[runs.axes - 1], stride = runs.strides[runs.axes - 1];
    if (stride != element_size) {
        const Index lines = std::min(size, kMostLines);
        for (Index i = 0; i < lines; ++i) prefetch(row + i * stride);
        return lines;
    }
    const Index bytes = std::min(size * stride, kMostLines * kCacheLine);
    for (Index at = 0; at < bytes; at += kCacheLine) prefetch(row + at);
    prefetch(row + bytes - 1);
    return bytes / kCacheLine + 1;
}

}  // namespace

Harm gather(const View& source, const Index* rows, const Index* positions, Index count,
            const View& out, int threads) {
    const Runs runs(source, 1);
    const Index row_count = source.count(1), size = size_of(source.type);
    const bool contiguous = runs.axes == 1 && runs.strides[0] == size;
    const bool streams = contiguous && row_count * size >= 16 * kCacheLine;
    const char* const data = source.data;
    const Index stride = source.strides[0];
    const auto row = [=](Index i) { return data + rows[i] * stride; };

    return write_rows(source.type, out, count, row_count, threads,
                      [&](Writer& writer, Index begin, Index end) {
        const auto own_row = [=](Index i) { return row(begin + i); };
        if (!positions && row_count == 1) return writer.append_each(end - begin, own_row);
        if (!positions && contiguous && row_count * size <= Writer::kShortRun) {
            return writer.append_short_runs(end - begin, row_count * size, own_row);
        }
        // Shuffled rows miss the cache, so keep some tens of lines on their way at all times.
        Index ahead = begin;
        for (Index lines = 0; !streams && lines < 48 && ahead < end; ++ahead) {
            lines += prefetch_row(row(ahead), runs, size);
        }
        for (Index i = begin; i < end; ++i) {
            if (!streams && ahead < end) prefetch_row(row(ahead++), runs, size);
            if (positions) writer.seek(out.data + positions[i] * row_count * size_of(out.type));
            if (contiguous) {
                writer.append(row(i), row_count, streams && i + 1 < count ? row(i + 1) : nullptr);
            } else {
                writer.append(row(i), runs);
            }
        }
    });
}

Harm convert_all(const View& source, const View& out, int threads) {
    if (source.count() == 0) return 0;
    const Runs whole(source, 0);
    const Index rows = whole.shape[0];
    return write_rows(source.type, out, rows, source.count() / rows, threads,
                      [&](Writer& writer, Index begin, Index end) {
        Runs part = whole;
        part.shape[0] = end - begin;
        writer.append(source.data + begin * whole.strides[0], part);
    });
}

Harm stack(const Samples& all, Index row_count, const char* fill, const View& out, int threads,
           bool on_left) {
    const auto rows = static_cast<Index>(all.samples.size());
    return write_rows(all.type, out, rows, row_count, threads,
                      [&](Writer& writer, Index begin, Index end) {
        const Samples::Sample* const samples = all.samples.data();
        for (Index i = begin; i < end; ++i) {
            const Samples::Sample& sample = samples[i];
            // Samples are often views of shuffled rows that nobody has read yet.
            if (i + 8 < end && samples[i + 8].runs < 0 && samples[i + 8].count > 0) {
                const Samples::Sample& later = samples[i + 8];
                prefetch(later.data);
                prefetch(later.data + std::min(later.count * size_of(all.type) - 1, kCacheLine));
            }
            if (on_left && sample.count < row_count) writer.fill(fill, row_count - sample.count);
            if (sample.runs < 0) {
                writer.append(sample.data, sample.count);
            } else {
                writer.append(sample.data, all.strided[static_cast<std::size_t>(sample.runs)]);
            }
            if (!on_left && sample.count < row_count) writer.fill(fill, row_count - sample.count);
        }
    });
}

Harm concatenate(const Samples& all, const View& out) {
    Writer writer(all.type, out.type, out.data);
    for (const Samples::Sample& sample : all.samples) writer.append(sample.data, sample.count);
    return writer.finish();
}

}  // namespace castwise
