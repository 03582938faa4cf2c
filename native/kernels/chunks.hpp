// A column that lies in several buffers, as Arrow keeps it, and where each of its rows is.
#pragma once

#include <vector>

#include "kernels/view.hpp"

namespace castwise {

// A row is a run of items, and an item is `width` elements. Without offsets, a row is one item.
struct Chunk {
    const char* values;
    const char* offsets;  // One more than there are rows, or null. They count from the first one.
    Index rows, items;
    Index origin;     // The first offset.
    int offset_size;  // 4 or 8.
    int first_bit;    // Where booleans that are packed in bits begin, or -1.
};

struct Span {
    const Chunk* chunk;
    Index first, items;
};

class ChunkedColumn {
public:
    explicit ChunkedColumn(std::vector<Chunk> chunks);

    Index rows() const { return starts_.back(); }

    // `rows` lie within the column. False if the offsets of one point outside its chunk.
    bool locate(const std::vector<Index>& rows, std::vector<Span>& spans) const;

private:
    std::size_t chunk_of(Index row) const;

    std::vector<Chunk> chunks_;
    std::vector<Index> starts_;
    // The chunk of every `1 << shift_`th row, so that a search does not grow with the column.
    std::vector<std::size_t> index_;
    int shift_ = 0;
};

Index offset_at(const char* offsets, int size, Index position);

// One byte for each of `count` bits, from bit `first` on. The lowest bit of a byte comes first.
void unpack_bits(const char* bits, Index first, Index count, char* out);

}  // namespace castwise
