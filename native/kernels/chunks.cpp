#include "kernels/chunks.hpp"

#include <cstring>
#include <utility>

#include "kernels/isa.hpp"

namespace castwise {

ChunkedColumn::ChunkedColumn(std::vector<Chunk> chunks) : chunks_(std::move(chunks)), starts_{0} {
    for (const Chunk& chunk : chunks_) starts_.push_back(starts_.back() + chunk.rows);
    while ((rows() >> shift_) > 4 * static_cast<Index>(chunks_.size())) ++shift_;
    std::size_t chunk = 0;
    for (Index row = 0; row < rows(); row += Index{1} << shift_) {
        while (starts_[chunk + 1] <= row) ++chunk;
        index_.push_back(chunk);
    }
    index_.push_back(chunks_.empty() ? 0 : chunks_.size() - 1);
}

std::size_t ChunkedColumn::chunk_of(Index row) const {
    const auto bucket = static_cast<std::size_t>(row >> shift_);
    const Index* const ends = starts_.data() + 1;
    const Index* found = std::upper_bound(ends + index_[bucket], ends + index_[bucket + 1], row);
    return static_cast<std::size_t>(found - ends);
}

bool ChunkedColumn::locate(const std::vector<Index>& rows, std::vector<Span>& spans) const {
    spans.reserve(rows.size());
    // Two passes, so that the offsets of shuffled rows are fetched side by side.
    for (const Index row : rows) {
        const std::size_t at = chunk_of(row);
        const Chunk& chunk = chunks_[at];
        spans.push_back({&chunk, row - starts_[at], 1});
        if (chunk.offsets) prefetch(chunk.offsets + spans.back().first * chunk.offset_size);
    }
    for (Span& span : spans) {
        const Chunk& chunk = *span.chunk;
        if (!chunk.offsets) continue;
        const Index begin = offset_at(chunk.offsets, chunk.offset_size, span.first);
        const Index end = offset_at(chunk.offsets, chunk.offset_size, span.first + 1);
        if (begin < chunk.origin || end < begin || end - chunk.origin > chunk.items) return false;
        span.first = begin - chunk.origin;
        span.items = end - begin;
    }
    return true;
}

Index offset_at(const char* offsets, int size, Index position) {
    if (size == 4) {
        std::int32_t offset;
        std::memcpy(&offset, offsets + position * 4, sizeof offset);
        return offset;
    }
    Index offset;
    std::memcpy(&offset, offsets + position * 8, sizeof offset);
    return offset;
}

void unpack_bits(const char* bits, Index first, Index count, char* out) {
    for (Index i = 0; i < count; ++i) {
        const Index bit = first + i;
        out[i] = static_cast<char>((static_cast<unsigned char>(bits[bit >> 3]) >> (bit & 7)) & 1);
    }
}

}  // namespace castwise
