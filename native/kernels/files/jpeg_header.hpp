// Reads as much of a JPEG file as decides whether libjpeg alone will give what Pillow gives.
#pragma once

#include <optional>
#include <string_view>

#include "kernels/view.hpp"

namespace castwise::files {

struct JpegHeader {
    Index height = 0, width = 0, channels = 0;
    // How many pixels share one sample of color, across and down. Zero if the sampling is unusual.
    Index across = 0, down = 0;
    // All the data lies in one scan, which starts at this offset. Otherwise zero.
    Index only_scan = 0;
    // Pillow interprets some of the metadata, and may warn or refuse.
    bool has_metadata = false;
};

// Nothing unless `file` starts with a regular header for 8-bit gray or color, in Huffman codes.
std::optional<JpegHeader> read_jpeg_header(std::string_view file);

// Whether the scan runs to the end marker and holds no other that could fail. Pillow refuses a file
// that does not, which a decoder that stops below a crop would never find out.
bool scan_ends_cleanly(std::string_view scan);

}  // namespace castwise::files
