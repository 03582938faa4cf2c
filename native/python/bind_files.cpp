// Image files: the decoder, the cache, and the files of a batch, read on several threads.
#include <nanobind/stl/array.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstring>

#include "kernels/files/image_file.hpp"
#include "python/bindings.hpp"
#include "python/images.hpp"
#include "python/threads.hpp"

namespace castwise {
namespace {

using namespace files;
using images::Draws;
using images::Output;
using images::require;

// Reading and decoding even a small file takes as long as moving this many bytes.
constexpr Index kBytesLikeAFile = 64 * 1024;

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

nb::object decode_part(const Libjpeg& library, const nb::bytes& file, std::array<Index, 4> edges,
                       bool gray) {
    const auto header = read_jpeg_header(view_of(file));
    if (!header) return nb::none();
    const Box box{edges[0], edges[1], edges[2], edges[3]};
    require(box.top >= 0 && box.left >= 0 && box.height > 0 && box.width > 0 &&
                box.height <= header->height - box.top && box.width <= header->width - box.left,
            "the box lies outside the image");
    Scratch scratch;
    auto decoded = library.decode(view_of(file), *header, box, scratch);
    if (!decoded) return nb::none();
    if (gray && decoded->channels == 3) convert_to_gray(*decoded);
    std::vector<unsigned char> packed;
    for (Index y = 0; y < box.height; ++y) {
        const unsigned char* const row = decoded->data +
                                         (box.top - decoded->region.top + y) * decoded->row_stride +
                                         (box.left - decoded->region.left) * decoded->channels;
        packed.insert(packed.end(), row, row + box.width * decoded->channels);
    }
    return nb::bytes(packed.data(), packed.size());
}

nb::object header_of(const nb::bytes& file) {
    const auto header = read_jpeg_header(view_of(file));
    if (!header) return nb::none();
    return nb::make_tuple(header->height, header->width, header->channels, header->has_metadata);
}

// A cache, and the export of its memory, which stops that from being closed or resized.
class HeldCache {
public:
    explicit HeldCache(nb::handle memory) : cache(hold(memory)) {}
    HeldCache(const HeldCache&) = delete;
    ~HeldCache() { PyBuffer_Release(&buffer_); }

private:
    PixelCache hold(nb::handle memory) {
        if (PyObject_GetBuffer(memory.ptr(), &buffer_, PyBUF_WRITABLE) != 0) throw nb::python_error();
        return {static_cast<char*>(buffer_.buf), static_cast<std::size_t>(buffer_.len)};
    }

    Py_buffer buffer_;

public:
    PixelCache cache;
};

// Calls Python from whichever thread has the file.
class PythonPillow final : public Pillow {
public:
    PythonPillow(nb::handle opener, Index sample) : opener_(opener), sample_(sample) {}

    Opened open(bool may_decode) const override {
        const nb::gil_scoped_acquire gil;
        const auto [height, width, is_jpeg] =
            nb::cast<std::tuple<Index, Index, bool>>(opener_.attr("open")(sample_, may_decode));
        return {{height, width}, is_jpeg};
    }

    void load(const images::Shape& shape,
              const std::function<void(const images::Image&)>& use) const override {
        const nb::gil_scoped_acquire gil;
        const nb::object pixels = opener_.attr("load")(sample_);
        View view;
        images::Image image;
        require(read_array(pixels, view) && as_image(view, 0, true, shape, image) && image == shape,
                "the image is not of the size that its header gave");
        without_gil(shape.bytes() / 4, [&] { use(image); });
    }

private:
    nb::handle opener_;
    Index sample_;
};

class ImageFiles {
public:
    ImageFiles(const nb::list& paths, const Libjpeg* library, Index channels, bool converts,
               double most_pixels, HeldCache* cache, const nb::bytes& prefix,
               const nb::bytes& folder)
        : reading_{library, channels, converts, most_pixels, cache ? &cache->cache : nullptr} {
        require(channels == 1 || channels == 3, "files are read as gray or as RGB");
        files_.reserve(paths.size());
        for (const nb::handle path : nb::tuple(paths)) {
            PyObject* encoded = nullptr;  // As `open` would: it refuses null bytes and other types.
            if (!PyUnicode_FSConverter(path.ptr(), &encoded)) throw nb::python_error();
            const auto bytes = nb::steal<nb::bytes>(encoded);
            // A relative path names another file once the working directory has changed.
            const std::string_view base = bytes.c_str()[0] == '/' ? "" : view_of(folder);
            std::string key;
            key.reserve(prefix.size() + base.size() + bytes.size());
            key.append(view_of(prefix)).append(base).append(view_of(bytes));
            files_.emplace_back(std::move(key), prefix.size() + base.size());
            if (!files_.back().find_in_cache(reading_)) missing_.push_back(files_.size() - 1);
        }
    }

    ImageFiles(const ImageFiles&) = delete;

    std::vector<Size> open(nb::handle opener) {
        const auto count = static_cast<Index>(missing_.size());
        if (!count) return {};
        for_each_interruptibly<Buffers>(count, count * kBytesLikeAFile, [&](Index at, Buffers&) {
            files_[missing_[at]].open(reading_, PythonPillow(opener, missing_[at]));
        });
        std::vector<Size> sizes;
        for (const std::size_t sample : missing_) sizes.push_back(files_[sample].size());
        return sizes;
    }

    void reduce_by(const Draws& head, bool copies) {
        require(head.size() == static_cast<Index>(missing_.size()), "the draws do not fit");
        for (Index at = 0; at < head.size(); ++at) {
            ImageFile& file = files_[missing_[at]];
            require(head.input_of(at) == file.shape() && head.output_of(at).element == 1,
                    "the draws do not fit");
            file.reduce_by(head, at, copies);
        }
    }

    std::vector<Size> sizes() const {
        std::vector<Size> sizes;
        for (const ImageFile& file : files_) sizes.push_back(file.size());
        return sizes;
    }

    void render(const std::vector<std::tuple<const Draws*, nb::object>>& runs, nb::handle opener) {
        const auto count = static_cast<Index>(files_.size());
        require(count && !runs.empty(), "there is nothing to render");
        std::vector<Output> outputs;
        Index bytes = static_cast<Index>(missing_.size()) * kBytesLikeAFile;
        for (const auto& [draws, out] : runs) {
            require(draws && draws->size() == count, "the draws do not fit");
            for (Index sample = 0; sample < count; ++sample) {
                require(draws->input_of(sample) == files_[sample].shape(), "the draws do not fit");
            }
            outputs.push_back(batch_output(*draws, out));
            bytes += outputs.back().each * count;
        }
        struct Local : Buffers {
            std::vector<Target> targets;
        };
        for_each_interruptibly<Local>(count, bytes, [&](Index sample, Local& local) {
            local.targets.clear();
            for (std::size_t run = 0; run < runs.size(); ++run) {
                local.targets.push_back({std::get<0>(runs[run]), sample, outputs[run].at(sample)});
            }
            files_[sample].render(reading_, PythonPillow(opener, sample), local.targets, local);
        });
    }

private:
    Reading reading_;
    std::vector<ImageFile> files_;
    std::vector<std::size_t> missing_;  // From the cache.
};

}  // namespace

void bind_files(nb::module_& module) {
    using nb::arg;
    nb::list functions;
    for (const char* name : Libjpeg::kFunctions) functions.append(name);
    module.attr("LIBJPEG_FUNCTIONS") = nb::tuple(functions);
    module.def("read_jpeg_header", &header_of);
    nb::class_<Libjpeg>(module, "Libjpeg")
        .def(nb::init<const Libjpeg::Addresses&>())
        .def("decode", &decode_part);
    nb::class_<HeldCache>(module, "PixelCache")
        .def(nb::init<nb::handle>())
        .def_prop_ro("images", [](const HeldCache& held) { return held.cache.images(); })
        .def_prop_ro("bytes", [](const HeldCache& held) { return held.cache.bytes(); });
    nb::class_<ImageFiles>(module, "ImageFiles")
        .def(nb::init<const nb::list&, const Libjpeg*, Index, bool, double, HeldCache*,
                      const nb::bytes&, const nb::bytes&>(),
             arg(), arg().none(), arg(), arg(), arg(), arg().none(), arg(), arg(),
             nb::keep_alive<1, 3>(), nb::keep_alive<1, 7>())
        .def("open", &ImageFiles::open)
        .def("reduce_by", &ImageFiles::reduce_by, nb::keep_alive<1, 2>())
        .def("sizes", &ImageFiles::sizes)
        .def("render", &ImageFiles::render);
}

}  // namespace castwise
