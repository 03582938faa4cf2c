// One sample's file, on its way from a path to its place in a batch.
//
// The pixels come from the cache, from libjpeg or, at any doubt, from Pillow.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernels/files/jpeg_file.hpp"
#include "kernels/files/pixel_cache.hpp"
#include "kernels/images/program.hpp"

namespace castwise::files {

using Size = std::array<Index, 2>;  // Height and width.

// `Image.open`, for one file. Both calls may throw.
class Pillow {
public:
    struct Opened {
        Size size;
        bool is_jpeg;
    };

    // Unless libjpeg `may_decode`, `load` is sure to follow.
    virtual Opened open(bool may_decode) const = 0;
    // Lends the whole image to `use`, converted, and of the size that `open` gave.
    virtual void load(const images::Shape& shape,
                      const std::function<void(const images::Image&)>& use) const = 0;

protected:
    ~Pillow() = default;
};

// How all the files of a batch are read.
struct Reading {
    const Libjpeg* library;  // Null if Pillow must decode everything.
    Index channels;
    bool converts;  // Otherwise a file must have that many channels already.
    double most_pixels;
    PixelCache* cache;  // May be null.
};

// Some transforms of a sample, and where their result goes.
struct Target {
    const images::Draws* draws;
    Index sample;
    images::Byte* out;
};

struct Buffers {
    Scratch decoded, reduced;
};

class ImageFile {
public:
    // The cache knows the file as `key`, which ends with its path.
    ImageFile(std::string key, std::size_t path_start)
        : key_(std::move(key)), path_start_(path_start) {}

    // Each gives the file its size. Only the first touches neither the disk nor Python.
    bool find_in_cache(const Reading& reading);
    void open(const Reading& reading, const Pillow& pillow);

    // The head: the transforms that come before the cache. An empty one only `copies`.
    void reduce_by(const images::Draws& head, Index sample, bool copies);

    const images::Shape& shape() const { return shape_; }
    Size size() const { return {shape_.height, shape_.width}; }

    void render(const Reading& reading, const Pillow& pillow, const std::vector<Target>& targets,
                Buffers& buffers);

private:
    const char* path() const { return key_.c_str() + path_start_; }

    // Calls `use(part, top, left)` with pixels that cover `wanted`.
    template <class Use>
    void decode(const Reading& reading, const Pillow& pillow, images::Box wanted, Scratch& scratch,
                Use use);

    std::string key_;
    std::size_t path_start_;
    images::Shape stored_{}, shape_{};  // As in the file, and after the head.
    PixelCache::Entry* cached_ = nullptr;
    std::optional<JpegFile> jpeg_;
    Target head_{};
    bool head_copies_ = false;
};

}  // namespace castwise::files
