// A JPEG file on disk, read in two steps: its size is needed before the crop can be drawn.
#pragma once

#include <memory>

#include "kernels/files/libjpeg.hpp"

namespace castwise::files {

class JpegFile {
public:
    // Nothing if the file cannot be read or is not a regular JPEG. Pillow will then say why.
    static std::optional<JpegFile> open(const char* path);

    const JpegHeader& header() const { return header_; }

    // As `Libjpeg::decode`.
    std::optional<Decoded> decode(const char* path, const Libjpeg& library,
                                  Box wanted, Scratch& scratch) const;

private:
    JpegHeader header_;
    // The whole file, if it is small enough to be held for every sample of a batch.
    std::unique_ptr<char[]> bytes_;
    std::size_t size_ = 0;
};

// In place, as Pillow's `convert("L")`.
void convert_to_gray(Decoded& pixels);

}  // namespace castwise::files
