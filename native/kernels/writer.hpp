// Appends scattered elements to a contiguous batch, casting and checking them on the way.
//
// Short or strided runs are first packed into a buffer that stays in the L1 cache. The casts then
// always work on long runs, and only this class deals with strides.
#pragma once

#include <algorithm>
#include <cstring>

#include "kernels/convert.hpp"
#include "kernels/isa.hpp"

namespace castwise {

inline constexpr Index kCacheLine = 64;

// The axes of one sample, with those of size 1 dropped and adjacent ones merged.
struct Runs {
    int axes = 0;
    Index shape[kMaxAxes];
    Index strides[kMaxAxes];

    Runs(const View& view, int first_axis) {
        for (int axis = first_axis; axis < view.axes; ++axis) {
            const Index size = view.shape[axis], stride = view.strides[axis];
            if (size == 1) continue;
            const bool merges = axes > 0 && strides[axes - 1] == size * stride;
            if (!merges) shape[axes++] = 1;
            shape[axes - 1] *= size;
            strides[axes - 1] = stride;
        }
        if (axes == 0) shape[axes] = 1, strides[axes++] = size_of(view.type);
    }
};

class Writer {
public:
    static constexpr Index kShortRun = 256;

    Writer(Type from, Type to, char* out)
        : convert_(converter(from, to)), in_size_(size_of(from)), out_size_(size_of(to)),
          copies_(from == to), out_(out) {}

    // `next` is where the following run starts, or null; its head is fetched during this one's tail.
    CASTWISE_INLINE void append(const char* in, Index count, const char* next = nullptr) {
        const Index bytes = count * in_size_;
        if (bytes > kShortRun) return append_long(in, bytes, next);
        copy_short(reserve(bytes), in, bytes);
    }

    void append(const char* in, const Runs& runs, int axis = 0) {
        const Index size = runs.shape[axis], stride = runs.strides[axis];
        if (axis + 1 < runs.axes) {
            for (Index i = 0; i < size; ++i) append(in + i * stride, runs, axis + 1);
        } else if (stride == in_size_) {
            append(in, size);
        } else {
            append_each(size, [=](Index i) { return in + i * stride; });
        }
    }

    // Appends the single elements at `address(0)` to `address(count - 1)`.
    template <class Address>
    void append_each(Index count, Address address) {
        switch (in_size_) {
            case 1: return pick<1>(count, address);
            case 2: return pick<2>(count, address);
            case 4: return pick<4>(count, address);
            default: return pick<8>(count, address);
        }
    }

    // Appends the runs at `address(0)` to `address(count - 1)`, each of at most `kShortRun` bytes.
    template <class Address>
    void append_short_runs(Index count, Index bytes, Address address) {
        constexpr Index kAhead = 24;
        const auto fetch = [=](Index i) {
            const char* run = address(i);
            for (Index at = 0; at < bytes; at += kCacheLine) prefetch(run + at);
            prefetch(run + bytes - 1);
        };
        for (Index i = 0; i < std::min(kAhead, count); ++i) fetch(i);
        const Index most = kStage / bytes;
        for (Index i = 0; i < count;) {
            const Index end = std::min(count, i + most);
            for (char* room = reserve((end - i) * bytes); i < end; ++i, room += bytes) {
                if (i + kAhead < count) fetch(i + kAhead);
                copy_short(room, address(i), bytes);
            }
        }
    }

    // Appends `count` copies of an element that already has the output's type.
    void fill(const char* element, Index count) {
        flush();
        const Index bytes = count * out_size_;
        if (bytes == 0) return;
        copy(out_, element, out_size_);
        for (Index done = out_size_; done < bytes; done *= 2) {
            copy(out_ + done, out_, std::min(done, bytes - done));
        }
        out_ += bytes;
    }

    void seek(char* out) {
        flush();
        out_ = out;
    }

    Harm finish() {
        flush();
        return harm_;
    }

private:
    static constexpr Index kBlock = 1024, kLead = 3072, kStage = 2048;

    static CASTWISE_INLINE void copy(char* out, const char* in, Index bytes) {
        std::memcpy(out, in, static_cast<std::size_t>(bytes));
    }

    // A call to memcpy would cost more than the copy.
    static CASTWISE_INLINE void copy_short(char* out, const char* in, Index bytes) {
        if (bytes >= 16) {
            for (Index at = 0; at < bytes - 16; at += 16) copy(out + at, in + at, 16);
            copy(out + bytes - 16, in + bytes - 16, 16);
        } else if (bytes >= 8) {
            copy(out, in, 8);
            copy(out + bytes - 8, in + bytes - 8, 8);
        } else if (bytes > 0) {
            copy(out, in, bytes);
        }
    }

    // Room for raw elements: in the batch itself when there is nothing to cast.
    CASTWISE_INLINE char* reserve(Index bytes) {
        if (copies_) return (out_ += bytes) - bytes;
        if (staged_ + bytes > kStage) flush();
        return stage_ + (staged_ += bytes) - bytes;
    }

    template <Index Size, class Address>
    void pick(Index count, Address address) {
        for (Index begin = 0; begin < count; begin += kStage / Size) {
            const Index some = std::min(kStage / Size, count - begin);
            char* room = reserve(some * Size);
#pragma GCC unroll 8
            for (Index i = 0; i < some; ++i) copy(room + i * Size, address(begin + i), Size);
        }
    }

    void append_long(const char* in, Index bytes, const char* next) {
        flush();
        const Index lead = std::min(kLead, bytes);
        for (Index at = 0; at < bytes; at += kBlock) {
            const Index block = std::min(kBlock, bytes - at);
            // Hardware prefetchers stop at each page, and cannot guess the next row.
            for (Index ahead = at + lead; ahead < at + lead + block; ahead += kCacheLine) {
                if (ahead < bytes) {
                    prefetch_once(in + ahead);
                } else if (next) {
                    prefetch_once(next + (ahead - bytes));
                }
            }
            write(in + at, block);
        }
    }

    void write(const char* in, Index bytes) {
        const Index count = bytes >> (in_size_ == 8 ? 3 : in_size_ >> 1);  // A division is slower.
        harm_ |= convert_(in, out_, count);
        out_ += count * out_size_;
    }

    void flush() {
        if (staged_ > 0) write(stage_, staged_);
        staged_ = 0;
    }

    const Convert convert_;
    const Index in_size_, out_size_;
    const bool copies_;
    char* out_;
    Index staged_ = 0;
    Harm harm_ = 0;
    alignas(kCacheLine) char stage_[kStage];
};

}  // namespace castwise
