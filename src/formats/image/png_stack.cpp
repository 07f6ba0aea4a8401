/// A grey PNG image, through libpng. Its values are those stored, whatever its gamma.
#include <png.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <fstream>

#include "core/text.hpp"
#include "formats/image/image_formats.hpp"

namespace dekko::io {
namespace {

/// One pass through a file, from its top.
class PngDecoder {
 public:
  explicit PngDecoder(const ImageFile& file)
      : png(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, keep_error, ignore_warning)),
        info(png_create_info_struct(png)),
        name_(file.name),
        file_(file.readable(), std::ios::binary) {
    if (info == nullptr) throw std::bad_alloc();
    png_set_read_fn(png, this, read_bytes);
  }
  ~PngDecoder() { png_destroy_read_struct(&png, &info, nullptr); }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;

  /// libpng leaves `calls` by longjmp, so they must own nothing.
  template <class Calls>
  void attempt(const Calls& calls) {
    if (setjmp(png_jmpbuf(png)) != 0) {
      core::refuse(name_, ": is truncated or damaged: ", error_.data());
    }
    calls();
  }

  png_structp png;
  png_infop info;
  std::int64_t next_row = 0;

 private:
  static void keep_error(png_structp png, const char* message) {
    auto& error = static_cast<PngDecoder*>(png_get_error_ptr(png))->error_;
    std::snprintf(error.data(), error.size(), "%s", message);
    png_longjmp(png, 1);
  }
  static void ignore_warning(png_structp /*png*/, const char* /*message*/) {}
  static void read_bytes(png_structp png, png_bytep to, std::size_t n) {
    std::ifstream& file = static_cast<PngDecoder*>(png_get_io_ptr(png))->file_;
    if (!file.read(reinterpret_cast<char*>(to), n)) png_error(png, "it ends early");
  }

  std::string name_;
  std::ifstream file_;
  std::array<char, 200> error_{};
};

/// libpng would give the first frame alone.
bool is_animated_png(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::array<png_byte, 8> chunk{};
  for (std::int64_t at = 8; file.seekg(at).read(reinterpret_cast<char*>(chunk.data()), 8);
       at += std::int64_t{12} + png_get_uint_32(chunk.data())) {
    if (std::memcmp(&chunk[4], "acTL", 4) == 0) return true;
    if (std::memcmp(&chunk[4], "IDAT", 4) == 0) break;
  }
  return false;
}

class PngStack final : public ImageStack {
 public:
  explicit PngStack(ImageFile file) : ImageStack(file.name), file_(std::move(file)) {
    start();
    png_structp png = decoder_->png;
    png_infop info = decoder_->info;
    if (png_get_color_type(png, info) != PNG_COLOR_TYPE_GRAY) {
      refuse("is in colour or has an alpha channel, but must be plain grey");
    }
    if (is_animated_png(file_.readable())) refuse("is an animated PNG; save its frames as TIFF");
    number_ = {'u', png_get_bit_depth(png, info) == 16 ? 2 : 1, true};
    describe({png_get_image_height(png, info), png_get_image_width(png, info)}, false,
             number_.bytes);
  }

 private:
  void start() {
    decoder_ = std::make_unique<PngDecoder>(file_);
    decoder_->attempt([&] {
      png_read_info(decoder_->png, decoder_->info);
      png_set_packing(decoder_->png);
      passes_ = png_set_interlace_handling(decoder_->png);
      png_read_update_info(decoder_->png, decoder_->info);
    });
  }

  void read_into(const Slab& slab, void* values) override {
    if (!decoder_ || decoder_->next_row > slab.first_row) start();
    // A decoder that has failed is not used again.
    std::unique_ptr<PngDecoder> decoder = std::move(decoder_);
    const std::int64_t row_bytes = shape().columns * number_.bytes;
    const std::int64_t end = passes_ > 1 ? shape().rows : slab.first_row + slab.shape.rows;
    std::vector<png_byte> unwanted(row_bytes);
    decoder->attempt([&] {
      for (int pass = 0; pass < passes_; ++pass) {
        for (std::int64_t row = decoder->next_row; row < end; ++row) {
          const std::int64_t own = row - slab.first_row;
          const bool is_wanted = own >= 0 && own < slab.shape.rows;
          png_read_row(
              decoder->png,
              is_wanted ? static_cast<png_bytep>(values) + own * row_bytes : unwanted.data(),
              nullptr);
        }
      }
      // The last checksums.
      if (end == shape().rows) png_read_end(decoder->png, nullptr);
    });
    decoder->next_row = end;
    decoder_ = std::move(decoder);
    number_.widen(values, slab.shape.size(), value_bytes());
  }

  ImageFile file_;
  std::unique_ptr<PngDecoder> decoder_;
  StoredNumber number_{};
  int passes_ = 1;
};

}  // namespace

std::unique_ptr<ImageStack> open_png(const ImageFile& file) {
  return std::make_unique<PngStack>(file);
}

}  // namespace dekko::io
