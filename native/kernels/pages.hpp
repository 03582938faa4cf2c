// Advice to the system about memory that is about to be filled. It changes only the speed.
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace castwise {

// One fault then brings in 2 MB, not 4 KB.
inline void prefer_huge_pages([[maybe_unused]] std::uintptr_t start,
                              [[maybe_unused]] std::size_t size) {
#ifdef MADV_HUGEPAGE
    static const auto page = static_cast<std::uintptr_t>(::sysconf(_SC_PAGESIZE));
    const std::uintptr_t first = (start + page - 1) / page * page, end = (start + size) / page * page;
    if (first < end) ::madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
#endif
}

// One call in place of a fault for each page, for memory that is all about to be written.
inline void fault_in([[maybe_unused]] void* start, [[maybe_unused]] std::size_t size) {
#ifdef MADV_POPULATE_WRITE
    static const auto page = static_cast<std::uintptr_t>(::sysconf(_SC_PAGESIZE));
    if (size < 8 * page) return;
    const std::size_t before = reinterpret_cast<std::uintptr_t>(start) % page;
    ::madvise(static_cast<char*>(start) - before, before + size, MADV_POPULATE_WRITE);
#endif
}

}  // namespace castwise
