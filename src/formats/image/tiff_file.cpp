#include "formats/image/tiff_file.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <mutex>

#include "core/text.hpp"
#include "formats/positioned_io.hpp"

namespace dekko::io {
namespace {

using core::concat;

/// Held around every call of libtiff that may complain, as its handlers are global. Keeps its first
/// error.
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

/// From values of fewer bits than they take in memory, with the highest bit first.
void unpack_bits(const char* packed, int bits, std::int64_t n, char* to) {
  std::uint32_t held = 0;
  for (int count = 0; n > 0; --n) {
    for (; count < bits; count += 8) held = held << 8 | static_cast<std::uint8_t>(*packed++);
    count -= bits;
    const auto value = static_cast<std::uint16_t>(held >> count & ((1U << bits) - 1));
    if (bits < 8) {
      *to++ = static_cast<char>(value);
    } else {
      to = std::copy_n(reinterpret_cast<const char*>(&value), sizeof(value), to);
    }
  }
}

}  // namespace

StoredNumber TiffPage::number() const {
  const char kind = format == SAMPLEFORMAT_IEEEFP ? 'f'
                    : format == SAMPLEFORMAT_INT  ? 'i'
                    : format == SAMPLEFORMAT_UINT ? 'u'
                                                  : '?';
  return {kind, (bits + 7) / 8, std::endian::native == std::endian::big};
}

std::string TiffPage::text() const {
  const char kind = number().kind;
  const char* const type = kind == 'f'   ? "float"
                           : kind == 'i' ? "int"
                           : kind == 'u' ? "uint"
                                         : "complex or untyped ";
  return concat(width, " x ", height, " ", type, bits);
}

TiffFile::TiffFile(ImageFile file) : file_(std::move(file)) {
  const TiffMessages messages;
  // "m": a mapped file would count as the program's memory.
  tiff_.reset(TIFFOpen(file_.readable().c_str(), "rm"));
  if (!tiff_) refuse(TiffMessages::cause());
}

void TiffFile::refuse(const std::string& cause) const { core::refuse(file_.name, ": ", cause); }

bool TiffFile::is_full_image() const {
  return (tag<std::uint32_t>(TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) == 0;
}

TiffFile::Directories TiffFile::directories() {
  const TiffMessages messages;
  Directories found;
  // Each with whether it is a SubIFD. Going to one would lose the place in the chain.
  std::vector<std::pair<std::uint64_t, bool>> candidates;
  if (TIFFSetDirectory(tiff(), 0) == 0) refuse(TiffMessages::cause());
  while (true) {
    found.chain.push_back(TIFFCurrentDirOffset(tiff()));
    std::uint16_t count = 0;
    const std::uint64_t* children = nullptr;
    if (is_full_image()) {
      candidates.emplace_back(found.chain.back(), false);
    } else if (TIFFGetField(tiff(), TIFFTAG_SUBIFD, &count, &children) != 0) {
      for (int i = 0; i < count; ++i) candidates.emplace_back(children[i], true);
    }
    if (TIFFLastDirectory(tiff()) != 0) break;
    if (TIFFReadDirectory(tiff()) == 0) refuse(TiffMessages::cause());
  }
  for (const auto& [place, is_child] : candidates) {
    if (is_child && TIFFSetSubDirectory(tiff(), place) == 0) refuse(TiffMessages::cause());
    if (!is_child || is_full_image()) found.images.push_back(place);
  }
  if (found.images.empty()) refuse("has only thumbnails or masks, and no full image");
  return found;
}

void TiffFile::open_page(std::uint64_t directory) {
  const TiffMessages messages;
  if (TIFFCurrentDirOffset(tiff()) == directory) return;
  if (TIFFSetSubDirectory(tiff(), directory) == 0) refuse(TiffMessages::cause());
}

TiffPage TiffFile::page() const {
  if (tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL) != 1) {
    refuse("is in colour, but must have one sample per pixel");
  }
  if (const auto depth = tag<std::uint32_t>(TIFFTAG_IMAGEDEPTH); depth > 1) {
    refuse(concat("has a volume of ", depth, " planes in one page; save it as a stack of pages"));
  }
  constexpr std::array<std::uint16_t, 5> plain{PHOTOMETRIC_MINISWHITE, PHOTOMETRIC_MINISBLACK,
                                               PHOTOMETRIC_PALETTE, PHOTOMETRIC_CFA,
                                               34892 /* DNG's linear raw */};
  if (const auto kind = tag<std::uint16_t>(TIFFTAG_PHOTOMETRIC);
      std::ranges::count(plain, kind) == 0) {
    refuse(concat("has the photometric interpretation ", kind, ", which is not brightness"));
  }
  const TiffPage page{
      tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH), tag<std::uint32_t>(TIFFTAG_IMAGELENGTH),
      tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE), tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT)};
  const StoredNumber number = page.number();
  if (!number.is_known() || (page.bits % 8 != 0 && (number.kind != 'u' || page.bits > 16))) {
    refuse("must hold unsigned numbers of up to 16 bits, or any of 8, 16, 32 or 64, but is " +
           page.text());
  }
  return page;
}

bool TiffFile::is_white_at_zero() const {
  std::uint16_t kind = PHOTOMETRIC_MINISBLACK;
  TIFFGetField(tiff(), TIFFTAG_PHOTOMETRIC, &kind);
  return kind == PHOTOMETRIC_MINISWHITE;
}

std::vector<float> TiffFile::palette() const {
  const int bits = page().bits;
  const std::uint16_t *red = nullptr, *green = nullptr, *blue = nullptr;
  // Beyond 8 bits a palette only sets the contrast on a screen.
  if (tag<std::uint16_t>(TIFFTAG_PHOTOMETRIC) != PHOTOMETRIC_PALETTE || bits > 8 ||
      TIFFGetField(tiff(), TIFFTAG_COLORMAP, &red, &green, &blue) == 0) {
    return {};
  }
  const int n = 1 << bits;
  if (page().number().kind != 'u') refuse("has a palette for signed values");
  if (!std::equal(red, red + n, green) || !std::equal(red, red + n, blue)) {
    const auto rises = [n](const std::uint16_t* shade) { return std::is_sorted(shade, shade + n); };
    if (rises(red) && rises(green) && rises(blue)) return {};
    refuse("is in colour: its palette is neither grey nor a rising ramp");
  }
  // Some writers fill only the low byte.
  const int used_bits = *std::max_element(red, red + n) < 256 ? 8 : 16;
  std::vector<float> greys(n);
  for (int i = 0; i < n; ++i) greys[i] = static_cast<float>(red[i] >> (used_bits - bits));
  return greys;
}

std::string TiffFile::description() const {
  const char* const text = tag<const char*>(TIFFTAG_IMAGEDESCRIPTION);
  return text != nullptr ? text : "";
}

std::array<double, 2> TiffFile::pixel_size() const {
  const auto size = [&](std::uint32_t name) {
    const double resolution = tag<float>(name);
    return resolution > 0 ? 1 / resolution : 0;
  };
  return {size(TIFFTAG_XRESOLUTION), size(TIFFTAG_YRESOLUTION)};
}

double TiffFile::metric_unit() const {
  return tag<std::uint16_t>(TIFFTAG_RESOLUTIONUNIT) == RESUNIT_CENTIMETER ? 1e4 : 0;
}

std::int64_t TiffFile::stk_planes() const {
  constexpr std::uint32_t uic2 = 33629;
  const TiffMessages messages;
  const TIFFField* const field = TIFFFindField(tiff(), uic2, TIFF_ANY);
  if (field == nullptr) return 0;
  std::uint32_t count = 0;
  const void* values = nullptr;
  if (TIFFFieldReadCount(field) != TIFF_VARIABLE2 ||
      TIFFGetField(tiff(), uic2, &count, &values) == 0) {
    refuse("is truncated or damaged: the planes of this STK stack cannot be counted");
  }
  return count;
}

/// A strip is a tile as wide as the page.
void TiffFile::read_rows(std::int64_t first_row, std::int64_t rows, char* to,
                         std::int64_t memory_limit) {
  const TiffPage whole = page();
  const TiffMessages messages;
  const bool tiled = TIFFIsTiled(tiff()) != 0;
  const std::int64_t bytes = whole.number().bytes, columns = whole.width;
  const std::int64_t width = tiled ? tag<std::uint32_t>(TIFFTAG_TILEWIDTH) : columns;
  const std::int64_t height =
      tiled ? tag<std::uint32_t>(TIFFTAG_TILELENGTH)
            : std::min(tag<std::uint32_t>(TIFFTAG_ROWSPERSTRIP), whole.height);
  if (width < 1 || height < 1) refuse("has empty strips or tiles");
  const std::int64_t row_bytes = (width * whole.bits + 7) / 8;
  if (height > memory_limit / row_bytes) {
    throw MemoryLimitError(concat(file_.name, ": a strip or tile of ", width, " x ", height,
                                  " needs more than ", core::mebibytes(memory_limit)));
  }
  std::vector<char> block(height * row_bytes);
  const std::int64_t end_row = first_row + rows;
  for (std::int64_t y = first_row / height * height; y < end_row; y += height) {
    const std::int64_t last = std::min(y + height, end_row);
    for (std::int64_t x = 0; x < columns; x += width) {
      const tmsize_t got =
          tiled ? TIFFReadTile(tiff(), block.data(), x, y, 0, 0)
                : TIFFReadEncodedStrip(tiff(), y / height, block.data(), std::ssize(block));
      if (got < (last - y) * row_bytes) refuse(TiffMessages::cause());
      for (std::int64_t row = std::max(y, first_row); row < last; ++row) {
        const char* const from = &block[(row - y) * row_bytes];
        char* const place = to + ((row - first_row) * columns + x) * bytes;
        const std::int64_t n = std::min(width, columns - x);
        if (whole.bits % 8 == 0) {
          std::memcpy(place, from, n * bytes);
        } else {
          unpack_bits(from, whole.bits, n, place);
        }
      }
    }
  }
}

std::int64_t TiffFile::first_value() const {
  const TiffMessages messages;
  const auto* const offsets = tag<const std::uint64_t*>(TIFFTAG_STRIPOFFSETS);
  if (offsets == nullptr) refuse(TiffMessages::cause());
  return static_cast<std::int64_t>(std::min(offsets[0], std::uint64_t{1} << 62));
}

bool TiffFile::has_plain_planes(std::int64_t planes) const {
  const TiffPage whole = page();
  if (tag<std::uint16_t>(TIFFTAG_COMPRESSION) != COMPRESSION_NONE || TIFFIsTiled(tiff()) != 0 ||
      whole.bits % 8 != 0 || whole.width == 0 || whole.height == 0) {
    return false;
  }
  const auto size = static_cast<std::int64_t>(std::filesystem::file_size(file_.readable()));
  return planes <= (size - first_value()) / whole.width / whole.height / (whole.bits / 8);
}

void TiffFile::read_plain_rows(std::int64_t first_row, std::int64_t rows, char* to) const {
  const std::int64_t row_bytes = std::int64_t{page().width} * page().number().bytes;
  const std::int64_t start = first_value() + first_row * row_bytes;
  if (transfer_at(TIFFFileno(tiff()), start, std::span<char>(to, rows * row_bytes)) != 0)
    refuse("is truncated");
}

}  // namespace dekko::io
