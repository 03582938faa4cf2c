#include "kernels/files/pixel_cache.hpp"

#include <cstring>
#include <functional>
#include <new>

#include "kernels/pages.hpp"

namespace castwise::files {
namespace {

// The table takes 0.4% of the budget, and has a bucket for every image of 32 x 32 pixels.
constexpr std::size_t kBytesPerBucket = 2048;

std::size_t room_for(std::string_view key, Index bytes) {
    constexpr std::size_t kAlignment = alignof(PixelCache::Entry);
    const std::size_t exact = sizeof(PixelCache::Entry) + key.size() + std::size_t(bytes);
    return (exact + kAlignment - 1) / kAlignment * kAlignment;
}

}  // namespace

PixelCache::PixelCache(char* memory, std::size_t size)
    : memory_(memory),
      words_(reinterpret_cast<Word*>(memory)),
      size_(size),
      buckets_(size / kBytesPerBucket) {}

PixelCache::Word& PixelCache::bucket_of(std::string_view key) const {
    return words_[kFirstBucket + std::hash<std::string_view>{}(key) % buckets_];
}

PixelCache::Entry* PixelCache::find(std::string_view key) const {
    if (!buckets_) return nullptr;
    for (std::uint64_t at = bucket_of(key).load(std::memory_order_acquire); at;) {
        Entry* const entry = reinterpret_cast<Entry*>(memory_ + at);
        if (entry->key() == key) return entry;
        at = entry->next;
    }
    return nullptr;
}

bool PixelCache::has_room(std::string_view key, Index bytes) const {
    return buckets_ && room_for(key, bytes) <= size_ - table_size() - words_[kBytes].load();
}

PixelCache::Entry* PixelCache::reserve(std::string_view key, Index channels, Index height,
                                       Index width) {
    if (!buckets_) return nullptr;
    const std::size_t table = table_size(), needed = room_for(key, channels * height * width);
    std::uint64_t used = words_[kBytes].load();
    do {
        if (needed > size_ - table - used) return nullptr;
    } while (!words_[kBytes].compare_exchange_weak(used, used + needed));
    fault_in(memory_ + table + used, needed);
    Entry* const entry = new (memory_ + table + used) Entry{0, key.size(), channels, height, width};
    std::memcpy(reinterpret_cast<char*>(entry + 1), key.data(), key.size());
    return entry;
}

void PixelCache::publish(Entry* entry) {
    Word& bucket = bucket_of(entry->key());
    const auto at = static_cast<std::uint64_t>(reinterpret_cast<char*>(entry) - memory_);
    entry->next = bucket.load();
    while (!bucket.compare_exchange_weak(entry->next, at)) {}
    ++words_[kImages];
}

}  // namespace castwise::files
