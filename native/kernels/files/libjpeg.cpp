#include "kernels/files/libjpeg.hpp"

#include <csetjmp>
#include <cstring>
#include <stdexcept>

namespace castwise::files {
namespace {

constexpr std::size_t kLargestState = 1024;
constexpr Index kBlock = 8;

template <class Function>
void take(const std::uintptr_t*& address, Function& function) {
    function = reinterpret_cast<Function>(*address++);
}

// What must be decoded to get `wanted` right. Subsampled color is interpolated from its
// neighbours, so a crop needs one more block on each side. Progressive files may be smoothed across
// blocks, and so they are not cropped, nor is any sampling that the probe does not cover.
Box region_for(const JpegHeader& header, Box wanted) {
    if (!header.only_scan || !header.across) {
        return {0, 0, wanted.top + wanted.height, header.width};
    }
    const Index margin = header.across > 1 ? kBlock * header.across : 0;
    const Index left = std::max<Index>(0, wanted.left - margin);
    const Index right = std::min(header.width, wanted.left + wanted.width + margin);
    return {wanted.top, left, wanted.height, right - left};
}

}  // namespace

// All that is assumed of the library's layout: its state starts with a pointer to its error
// manager, which starts with the handlers for errors and for messages. Every release has it so.
struct Libjpeg::Session {
    alignas(16) unsigned char state[kLargestState];
    alignas(16) unsigned char errors[kLargestState];
    std::jmp_buf way_out;

    [[noreturn]] static void on_error(void* state) {
        std::longjmp(static_cast<Session*>(state)->way_out, 1);
    }

    static void on_message(void* state, int level) {
        if (level < 0) on_error(state);  // A warning. The other levels are traces.
    }
};

// `steps(state)` may be left by a long jump, so it must own nothing that has a destructor. Each
// attempt has a new state, or a file without tables would be decoded with those of the last.
template <class Steps>
bool Libjpeg::attempt(Steps steps) const {
    Session session{};
    const void* errors = set_up_errors_(session.errors);
    const auto on_error = &Session::on_error;
    const auto on_message = &Session::on_message;
    std::memcpy(session.errors, &on_error, sizeof on_error);
    std::memcpy(session.errors + sizeof on_error, &on_message, sizeof on_message);
    std::memcpy(session.state, &errors, sizeof errors);
    volatile bool done = false;
    if (setjmp(session.way_out) == 0) {
        create_(session.state, version_, state_size_);
        done = steps(session.state);
    }
    destroy_(session.state);
    return done;
}

Libjpeg::Libjpeg(const Addresses& addresses) {
    const std::uintptr_t* next = addresses.data();
    take(next, set_up_errors_), take(next, create_), take(next, read_from_);
    take(next, read_header_), take(next, start_), take(next, crop_);
    take(next, skip_rows_), take(next, read_rows_), take(next, destroy_);
    // The library refuses any version and size but its own.
    for (const int version : {62, 70, 80}) {
        version_ = version;
        for (state_size_ = 256; state_size_ <= kLargestState; state_size_ += sizeof(void*)) {
            if (attempt([](void*) { return true; })) return;
        }
    }
    throw std::invalid_argument("this libjpeg has an unknown interface");
}

std::optional<Decoded> Libjpeg::decode(std::string_view file, const JpegHeader& header,
                                       Box wanted, Scratch& scratch) const {
    // With several scans, the library reads the whole file before it gives the first row.
    const auto scan = static_cast<std::size_t>(header.only_scan);
    if (scan && !scan_ends_cleanly(file.substr(scan))) return {};

    Box region = region_for(header, wanted);
    // The library moves the left edge back to the start of a block, of at most 32 pixels.
    const Index widest = region.width + 4 * kBlock;
    // It writes aligned rows past the processor's cache, but these are read again at once.
    const Index stride = (widest * header.channels + 15) / 16 * 16;
    unsigned char* const pixels = scratch.take(stride * region.height + 4) + 4;

    const bool decoded = attempt([&](void* state) {
        read_from_(state, file.data(), file.size());
        read_header_(state, 1);
        start_(state);
        auto left = static_cast<unsigned>(region.left), width = static_cast<unsigned>(region.width);
        crop_(state, &left, &width);  // Also for whole rows: it bounds what the library writes.
        region.left = left, region.width = width;
        if (region.width > widest) return false;
        const auto top = static_cast<unsigned>(region.top);
        if (top && skip_rows_(state, top) != top) return false;
        for (Index done = 0; done < region.height;) {
            unsigned char* rows[2 * kBlock];
            const Index count = std::min(2 * kBlock, region.height - done);
            for (Index row = 0; row < count; ++row) rows[row] = pixels + (done + row) * stride;
            const unsigned read = read_rows_(state, rows, static_cast<unsigned>(count));
            if (!read) return false;
            done += read;
        }
        return true;
    });
    if (!decoded) return {};
    return Decoded{pixels, region, header.channels, stride};
}

}  // namespace castwise::files
