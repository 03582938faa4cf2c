// Decodes with the libjpeg-turbo that Pillow has loaded, so that the pixels are Pillow's.
//
// The library is reached through addresses found at run time, and its state is treated as opaque
// bytes. Its default settings are the ones that Pillow uses, so no field needs to be set or read.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "kernels/files/jpeg_header.hpp"
#include "kernels/images/canvas.hpp"

namespace castwise::files {

using images::Box;
using images::Scratch;

// Packed rows of pixels, and where in their image they lie.
struct Decoded {
    unsigned char* data;
    Box region;
    Index channels, row_stride;
};

class Libjpeg {
public:
    static constexpr std::array kFunctions{
        "jpeg_std_error",      "jpeg_CreateDecompress", "jpeg_mem_src",
        "jpeg_read_header",    "jpeg_start_decompress", "jpeg_crop_scanline",
        "jpeg_skip_scanlines", "jpeg_read_scanlines",   "jpeg_destroy_decompress",
    };
    using Addresses = std::array<std::uintptr_t, kFunctions.size()>;

    // Throws std::invalid_argument if the library accepts no version and size for its state.
    explicit Libjpeg(const Addresses& addresses);

    // Pixels that cover `wanted`, in `scratch`. Nothing if the library fails or warns, or if there
    // is damage anywhere in the file that Pillow might refuse.
    std::optional<Decoded> decode(std::string_view file, const JpegHeader& header,
                                  Box wanted, Scratch& scratch) const;

private:
    struct Session;

    template <class Steps>
    bool attempt(Steps steps) const;

    void* (*set_up_errors_)(void* errors);
    void (*create_)(void* state, int version, std::size_t size);
    void (*read_from_)(void* state, const char* bytes, std::size_t count);
    int (*read_header_)(void* state, int needs_image);
    int (*start_)(void* state);
    void (*crop_)(void* state, unsigned* left, unsigned* width);
    unsigned (*skip_rows_)(void* state, unsigned count);
    unsigned (*read_rows_)(void* state, unsigned char** rows, unsigned count);
    void (*destroy_)(void* state);
    int version_ = 0;
    std::size_t state_size_ = 0;
};

}  // namespace castwise::files
