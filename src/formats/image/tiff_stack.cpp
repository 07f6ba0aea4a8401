/// TIFF and BigTIFF, through libtiff. A page is a frame.
#include <tiffio.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <mutex>

#include "core/text.hpp"
#include "formats/image/image_formats.hpp"

namespace dekko::io {
namespace {

using core::concat;

/// Held around every use of libtiff, whose handlers are global. Keeps its first error.
class TiffMessages {
 public:
  TiffMessages()
      : lock_(mutex),
        errors_(TIFFSetErrorHandler(keep)),
        warnings_(TIFFSetWarningHandler(nullptr)) {
    first_error.clear();
  }
  ~TiffMessages() {
    TIFFSetErrorHandler(errors_);
    TIFFSetWarningHandler(warnings_);
  }
  TiffMessages(const TiffMessages&) = delete;
  TiffMessages& operator=(const TiffMessages&) = delete;

  static std::string cause() { return "is truncated or damaged: " + first_error; }

 private:
  static void keep(const char* /*module*/, const char* format, va_list arguments) {
    std::array<char, 200> text{};
    std::vsnprintf(text.data(), text.size(), format, arguments);
    if (first_error.empty()) first_error = text.data();
  }

  static inline std::mutex mutex;
  static inline thread_local std::string first_error;
  std::lock_guard<std::mutex> lock_;
  TIFFErrorHandler errors_;
  TIFFErrorHandler warnings_;
};

struct Page {
  std::uint32_t width, height;
  std::uint16_t bits, format;

  bool operator==(const Page&) const = default;
  char kind() const {
    if (format == SAMPLEFORMAT_IEEEFP) return 'f';
    return format == SAMPLEFORMAT_INT ? 'i' : format == SAMPLEFORMAT_UINT ? 'u' : '?';
  }
  std::string text() const {
    const char* const type = kind() == 'f'   ? "float"
                             : kind() == 'i' ? "int"
                             : kind() == 'u' ? "uint"
                                             : "complex or untyped ";
    return concat(width, " x ", height, " ", type, bits);
  }
};

class TiffStack final : public ImageStack {
 public:
  TiffStack(const std::filesystem::path& path, std::int64_t memory_limit)
      : ImageStack(path.string()), memory_limit_(memory_limit) {
    const TiffMessages messages;
    // "m": a mapped file would count as the program's memory.
    file_.reset(TIFFOpen(path.c_str(), "rm"));
    if (!file_) refuse(TiffMessages::cause());
    const Page first = page();
    number_ = {first.kind(), first.bits / 8, std::endian::native == std::endian::big};
    if (first.bits % 8 != 0 || !number_.is_known()) {
      refuse("must hold 8-, 16-, 32- or 64-bit numbers, but is " + first.text());
    }
    const std::int64_t announced = imagej_images();
    for (pages_.push_back(TIFFCurrentDirOffset(tiff())); TIFFLastDirectory(tiff()) == 0;) {
      if (TIFFReadDirectory(tiff()) == 0) refuse(TiffMessages::cause());
      if (const Page next = page(); next != first) {
        refuse(concat("has unequal pages: page ", pages_.size(), " is ", next.text(),
                      ", but page 0 is ", first.text()));
      }
      pages_.push_back(TIFFCurrentDirOffset(tiff()));
    }
    if (announced > std::ssize(pages_)) {
      refuse(concat("is an ImageJ stack of ", announced, " images, but has pages for only ",
                    pages_.size(), "; save it as BigTIFF"));
    }
    describe({std::ssize(pages_), first.height, first.width}, number_.kind == 'f', number_.bytes);
  }

 private:
  TIFF* tiff() const { return file_.get(); }

  template <class T>
  T tag(std::uint32_t name) const {
    T value{};
    TIFFGetFieldDefaulted(tiff(), name, &value);
    return value;
  }

  Page page() const {
    if (tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL) != 1 ||
        tag<std::uint16_t>(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_PALETTE) {
      refuse(concat("page ", pages_.size(), " is in colour, but must have one sample per pixel"));
    }
    return {tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH), tag<std::uint32_t>(TIFFTAG_IMAGELENGTH),
            tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE), tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT)};
  }

  /// ImageJ writes a stack of over 4 GiB as one page, which must not pass for the whole.
  std::int64_t imagej_images() const {
    const char* text = nullptr;
    TIFFGetField(tiff(), TIFFTAG_IMAGEDESCRIPTION, &text);
    if (text == nullptr || !std::string_view(text).starts_with("ImageJ=")) return 0;
    const char* const count = std::strstr(text, "images=");
    return count != nullptr ? std::strtoll(count + std::strlen("images="), nullptr, 10) : 0;
  }

  void read_into(const Slab& slab, void* values) override {
    {
      const TiffMessages messages;
      for (std::int64_t f = 0; f < slab.shape.frames; ++f) {
        if (TIFFSetSubDirectory(tiff(), pages_[slab.first_frame + f]) == 0) {
          refuse(TiffMessages::cause());
        }
        read_band(slab, static_cast<char*>(values) + f * slab.shape.sites() * number_.bytes);
      }
    }
    number_.widen(values, slab.shape.size(), value_bytes());
  }

  /// A strip is a tile as wide as the page.
  void read_band(const Slab& slab, char* band) {
    const bool tiled = TIFFIsTiled(tiff()) != 0;
    const std::int64_t bytes = number_.bytes;
    const std::int64_t columns = shape().columns;
    const std::int64_t width = tiled ? tag<std::uint32_t>(TIFFTAG_TILEWIDTH) : columns;
    const std::int64_t height =
        tiled ? tag<std::uint32_t>(TIFFTAG_TILELENGTH)
              : std::min<std::int64_t>(tag<std::uint32_t>(TIFFTAG_ROWSPERSTRIP), shape().rows);
    if (width < 1 || height < 1) refuse("has empty strips or tiles");
    if (height > memory_limit_ / bytes / width) {
      throw MemoryLimitError(concat(TIFFFileName(tiff()), ": a strip or tile of ", width, " x ",
                                    height, " needs more than ", core::mebibytes(memory_limit_)));
    }
    std::vector<char> block(width * height * bytes);
    const std::int64_t end_row = slab.first_row + slab.shape.rows;
    for (std::int64_t y = slab.first_row / height * height; y < end_row; y += height) {
      const std::int64_t last = std::min(y + height, end_row);
      for (std::int64_t x = 0; x < columns; x += width) {
        const tmsize_t got =
            tiled ? TIFFReadTile(tiff(), block.data(), x, y, 0, 0)
                  : TIFFReadEncodedStrip(tiff(), y / height, block.data(), std::ssize(block));
        if (got < (last - y) * width * bytes) refuse(TiffMessages::cause());
        for (std::int64_t row = std::max(y, slab.first_row); row < last; ++row) {
          std::memcpy(band + ((row - slab.first_row) * columns + x) * bytes,
                      &block[(row - y) * width * bytes], std::min(width, columns - x) * bytes);
        }
      }
    }
  }

  std::int64_t memory_limit_;
  std::unique_ptr<TIFF, decltype(&TIFFClose)> file_{nullptr, TIFFClose};
  StoredNumber number_{};
  std::vector<std::uint64_t> pages_;  ///< Offsets of their directories.
};

}  // namespace

std::unique_ptr<ImageStack> open_tiff(const std::filesystem::path& path,
                                      std::int64_t memory_limit) {
  return std::make_unique<TiffStack>(path, memory_limit);
}

}  // namespace dekko::io
