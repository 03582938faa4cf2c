// Decoded images by name, in one block of memory that threads and processes share.
//
// Nothing is ever removed, so it needs no lock, and a worker that is killed cannot hold one. An
// entry is written first and linked into its bucket last. The block holds offsets, not addresses.
#pragma once

#include <atomic>
#include <string_view>

#include "kernels/view.hpp"

namespace castwise::files {

class PixelCache {
public:
    // Followed in memory by its key, and then by its planes.
    struct Entry {
        std::uint64_t next, key_size;
        Index channels, height, width;

        std::string_view key() const { return {reinterpret_cast<const char*>(this + 1), key_size}; }
        std::uint8_t* planes() { return reinterpret_cast<std::uint8_t*>(this + 1) + key_size; }
    };

    // The memory must be aligned, and either zeroed or in use by another such cache.
    PixelCache(char* memory, std::size_t size);

    Entry* find(std::string_view key) const;

    bool has_room(std::string_view key, Index bytes) const;

    // Room for an image, which `find` does not see until it is published. Null if there is none.
    Entry* reserve(std::string_view key, Index channels, Index height, Index width);
    void publish(Entry* entry);

    std::uint64_t images() const { return buckets_ ? words_[kImages].load() : 0; }
    std::uint64_t bytes() const { return buckets_ ? words_[kBytes].load() : 0; }

private:
    using Word = std::atomic<std::uint64_t>;
    static_assert(Word::is_always_lock_free, "a lock would be private to one process");
    enum : std::size_t { kBytes, kImages, kFirstBucket };

    Word& bucket_of(std::string_view key) const;
    std::size_t table_size() const { return (kFirstBucket + buckets_) * sizeof(Word); }

    char* memory_;
    Word* words_;
    std::size_t size_, buckets_;
};

}  // namespace castwise::files
