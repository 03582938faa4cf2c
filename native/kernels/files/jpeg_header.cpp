#include "kernels/files/jpeg_header.hpp"

namespace castwise::files {
namespace {

using namespace std::string_view_literals;

// The markers of ITU-T T.81, table B.1.
enum Marker : int {
    kStuffing = 0x00,
    kBaseline = 0xc0, kExtended = 0xc1, kProgressive = 0xc2, kHuffmanTables = 0xc4,
    kFirstRestart = 0xd0, kLastRestart = 0xd7, kEnd = 0xd9, kScan = 0xda,
    kQuantisationTables = 0xdb, kRestartInterval = 0xdd,
    kFirstApplication = 0xe0, kLastApplication = 0xef, kComment = 0xfe,
};

int byte_at(std::string_view bytes, std::size_t at) {
    return static_cast<unsigned char>(bytes[at]);
}

int word_at(std::string_view bytes, std::size_t at) {
    return byte_at(bytes, at) << 8 | byte_at(bytes, at + 1);
}

bool starts_with(std::string_view bytes, std::string_view prefix) {
    return bytes.substr(0, prefix.size()) == prefix;
}

bool read_frame(std::string_view frame, JpegHeader& header) {
    if (header.channels || frame.size() < 6 || byte_at(frame, 0) != 8) return false;
    header.height = word_at(frame, 1);
    header.width = word_at(frame, 3);
    header.channels = byte_at(frame, 5);
    if (!header.height || !header.width || (header.channels != 1 && header.channels != 3) ||
        static_cast<Index>(frame.size()) != 6 + 3 * header.channels) {
        return false;
    }
    const int first = byte_at(frame, 7);
    const bool usual = header.channels == 1
                           ? first == 0x11
                           : (first == 0x11 || first == 0x21 || first == 0x22) &&
                                 byte_at(frame, 10) == 0x11 && byte_at(frame, 13) == 0x11;
    if (usual) header.across = first >> 4, header.down = first & 15;
    return true;
}

bool gives_dots_per_inch(int marker, std::string_view segment) {
    return marker == kFirstApplication && starts_with(segment, "JFIF") && segment.size() >= 14 &&
           byte_at(segment, 7) == 1;
}

// Pillow reads fixed fields from the first three kinds, and parses the others. It turns to Exif
// only for a resolution that it has not been given yet.
bool can_trouble_pillow(std::string_view segment, bool has_resolution) {
    return (starts_with(segment, "JFIF") && segment.size() < 14) ||
           (starts_with(segment, "ICC_PROFILE") && segment.size() < 14) ||
           (starts_with(segment, "Adobe") && segment.size() < 12) ||
           (starts_with(segment, "Exif") && !has_resolution) ||
           starts_with(segment, "Photoshop") || starts_with(segment, "MPF");
}

}  // namespace

std::optional<JpegHeader> read_jpeg_header(std::string_view file) {
    if (!starts_with(file, "\xff\xd8"sv)) return {};
    JpegHeader header;
    bool progressive = false, has_resolution = false;
    for (std::size_t at = 2; at + 4 <= file.size() && byte_at(file, at) == 0xff;) {
        const int marker = byte_at(file, at + 1);
        const auto length = static_cast<std::size_t>(word_at(file, at + 2));
        if (length < 2 || length > file.size() - at - 2) return {};
        const std::string_view segment = file.substr(at + 4, length - 2);
        at += 2 + length;
        if (marker == kScan) {
            if (!header.channels || segment.empty()) return {};
            if (!progressive && byte_at(segment, 0) == header.channels) {
                header.only_scan = static_cast<Index>(at);
            }
            return header;
        }
        if (marker == kBaseline || marker == kExtended || marker == kProgressive) {
            if (!read_frame(segment, header)) return {};
            progressive = marker == kProgressive;
        } else if (marker >= kFirstApplication && marker <= kLastApplication) {
            has_resolution |= gives_dots_per_inch(marker, segment);
            header.has_metadata |= can_trouble_pillow(segment, has_resolution);
        } else if (marker != kHuffmanTables && marker != kQuantisationTables &&
                   marker != kRestartInterval && marker != kComment) {
            return {};
        }
    }
    return {};
}

bool scan_ends_cleanly(std::string_view scan) {
    for (std::size_t at = 0; (at = scan.find('\xff', at)) != scan.npos && ++at < scan.size();) {
        const int marker = byte_at(scan, at);
        if (marker != kStuffing && (marker < kFirstRestart || marker > kLastRestart)) {
            return marker == kEnd;
        }
    }
    return false;
}

}  // namespace castwise::files
