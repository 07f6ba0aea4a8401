/// The pages of one TIFF or BigTIFF file, through libtiff.
#pragma once

#include <tiffio.h>

#include "formats/image/image_formats.hpp"

namespace dekko::io {

struct TiffPage {
  std::uint32_t width, height;
  std::uint16_t bits, format;

  bool operator==(const TiffPage&) const = default;
  /// In memory, where packed values take whole bytes.
  StoredNumber number() const;
  std::string text() const;
};

/// Has one page open at a time, which is at first the first.
class TiffFile {
 public:
  explicit TiffFile(ImageFile file);

  const ImageFile& file() const { return file_; }

  /// The places of the directories.
  struct Directories {
    std::vector<std::uint64_t> chain;
    /// Without thumbnails and masks, and with the images that thumbnails keep in their SubIFDs.
    std::vector<std::uint64_t> images;
  };
  Directories directories();
  void open_page(std::uint64_t directory);

  /// These refuse a page that is not one plane of plain numbers.
  TiffPage page() const;
  /// The brightness of each stored value; empty if they are the same.
  std::vector<float> palette() const;
  bool is_white_at_zero() const;

  std::string description() const;
  /// Along x and y, in the resolution's unit; 0 if there is none.
  std::array<double, 2> pixel_size() const;
  /// That unit in micrometres, where it is the centimetre; otherwise 0.
  double metric_unit() const;
  /// How many planes MetaMorph has put behind the page; 0 in other files.
  std::int64_t stk_planes() const;

  /// Rows of the page, as its `number()`. A strip or a tile may take `memory_limit` bytes.
  void read_rows(std::int64_t first_row, std::int64_t rows, char* to, std::int64_t memory_limit);
  /// Whether that many planes lie one after another from the page's values on, unpacked.
  bool has_plain_planes(std::int64_t planes) const;
  /// Rows of those planes, in the file's byte order.
  void read_plain_rows(std::int64_t first_row, std::int64_t rows, char* to) const;
  bool is_big_endian() const { return TIFFIsBigEndian(tiff()) != 0; }

  [[noreturn]] void refuse(const std::string& cause) const;

 private:
  TIFF* tiff() const { return tiff_.get(); }
  template <class T>
  T tag(std::uint32_t name) const {
    T value{};
    TIFFGetFieldDefaulted(tiff(), name, &value);
    return value;
  }
  bool is_full_image() const;
  std::int64_t first_value() const;

  ImageFile file_;
  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_{nullptr, TIFFClose};
};

}  // namespace dekko::io
