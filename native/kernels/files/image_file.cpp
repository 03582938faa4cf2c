#include "kernels/files/image_file.hpp"

namespace castwise::files {
namespace {

using images::Byte;
using images::Image;
using images::Shape;

Box box_for(const std::vector<Target>& targets) {
    Box all = targets[0].draws->box_of(targets[0].sample);
    for (std::size_t at = 1; at < targets.size(); ++at) {
        const Box box = targets[at].draws->box_of(targets[at].sample);
        const Index bottom = std::max(all.top + all.height, box.top + box.height);
        const Index right = std::max(all.left + all.width, box.left + box.width);
        all.top = std::min(all.top, box.top), all.left = std::min(all.left, box.left);
        all.height = bottom - all.top, all.width = right - all.left;
    }
    return all;
}

void render_each(const std::vector<Target>& targets, const Image& part, Index top, Index left) {
    for (const Target& target : targets) {
        target.draws->render(target.sample, part, top, left, target.out);
    }
}

}  // namespace

bool ImageFile::find_in_cache(const Reading& reading) {
    cached_ = reading.cache ? reading.cache->find(key_) : nullptr;
    if (cached_) shape_ = {cached_->channels, cached_->height, cached_->width, 1};
    return cached_ != nullptr;
}

void ImageFile::open(const Reading& reading, const Pillow& pillow) {
    if (reading.library) jpeg_ = JpegFile::open(path());
    if (jpeg_ && !reading.converts && jpeg_->header().channels != reading.channels) jpeg_.reset();
    if (jpeg_) {
        const JpegHeader& header = jpeg_->header();
        stored_ = shape_ = {reading.channels, header.height, header.width, 1};
        const bool is_huge = static_cast<double>(stored_.pixels()) > reading.most_pixels;
        if (!header.has_metadata && !is_huge) return;
    }
    // If Pillow accepts the header that was in doubt, libjpeg can still decode the rest.
    const Pillow::Opened opened = pillow.open(jpeg_.has_value());
    if (!opened.is_jpeg || opened.size != size()) jpeg_.reset();
    stored_ = shape_ = {reading.channels, opened.size[0], opened.size[1], 1};
}

void ImageFile::reduce_by(const images::Draws& head, Index sample, bool copies) {
    head_ = {&head, sample, nullptr}, head_copies_ = copies;
    shape_ = head.output_of(sample);
}

template <class Use>
void ImageFile::decode(const Reading& reading, const Pillow& pillow, Box wanted, Scratch& scratch,
                       Use use) {
    std::optional<Decoded> decoded;
    if (jpeg_) decoded = jpeg_->decode(path(), *reading.library, wanted, scratch);
    jpeg_.reset();
    if (!decoded) return pillow.load(stored_, [&](const Image& image) { use(image, 0, 0); });
    if (decoded->channels > stored_.channels) convert_to_gray(*decoded);
    const Box& box = decoded->region;
    const Index channel_stride = decoded->channels == 1 ? 0 : 1;
    use(Image{{stored_.channels, box.height, box.width, 1},
              decoded->data, channel_stride, decoded->row_stride, decoded->channels},
        box.top, box.left);
}

void ImageFile::render(const Reading& reading, const Pillow& pillow,
                       const std::vector<Target>& targets, Buffers& buffers) {
    if (cached_) return render_each(targets, Image::dense(shape_, cached_->planes()), 0, 0);
    // An earlier sample of this batch may have had the same file.
    const bool keeps = head_.draws && reading.cache &&
                       reading.cache->has_room(key_, shape_.bytes()) && !reading.cache->find(key_);
    if (!keeps && (!head_.draws || head_copies_)) {
        return decode(reading, pillow, box_for(targets), buffers.decoded,
                      [&](const Image& part, Index top, Index left) {
                          render_each(targets, part, top, left);
                      });
    }
    Byte* reduced = nullptr;
    const auto reduce = [&](const Image& part, Index top, Index left) {
        // Only now, so that a damaged file takes no room, however often it is tried.
        PixelCache::Entry* const entry =
            keeps ? reading.cache->reserve(key_, shape_.channels, shape_.height, shape_.width)
                  : nullptr;
        reduced = entry ? entry->planes() : buffers.reduced.take(shape_.bytes());
        head_.draws->render(head_.sample, part, top, left, reduced);
        if (entry) reading.cache->publish(entry);
    };
    decode(reading, pillow, head_.draws->box_of(head_.sample), buffers.decoded, reduce);
    render_each(targets, Image::dense(shape_, reduced), 0, 0);
}

}  // namespace castwise::files
