// Whole batches: gathered, stacked or converted, each cast and checked in the same pass.
// Callers have validated every shape and index, and `out` is contiguous.
#pragma once

#include <vector>

#include "kernels/writer.hpp"

namespace castwise {

// Row `rows[i]` of `source` becomes row `i` of `out`, or row `positions[i]` if those are given.
Harm gather(const View& source, const Index* rows, const Index* positions, Index count,
            const View& out, int threads);

// All of `source`.
Harm convert_all(const View& source, const View& out, int threads);

struct Samples {
    struct Sample {
        const char* data;
        Index count;  // Of elements.
        int runs;     // A position in `strided`, or -1 when the sample is contiguous.
    };

    Type type;
    std::vector<Sample> samples;
    std::vector<Runs> strided;
};

// Each sample becomes a row of `row_count` elements. A shorter one is completed with `fill`, an
// element of `out`'s type, after its own elements or else `on_left`.
Harm stack(const Samples& samples, Index row_count, const char* fill, const View& out, int threads,
           bool on_left);

// The samples, which are contiguous, end to end.
Harm concatenate(const Samples& samples, const View& out);

}  // namespace castwise
