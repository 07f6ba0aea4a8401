/// Writing a stack of images as FITS, TIFF or NPY.
#pragma once

#include "dekko/core/arrays.hpp"
#include "dekko/core/option.hpp"
#include "formats/image/image_heading.hpp"
#include "formats/image/scratch_file.hpp"
#include "formats/pending_file.hpp"

namespace dekko::io {

enum class ImageFormat { fits, compressed_fits, tiff, ome_tiff, npy };

/// By the name's ending.
std::optional<ImageFormat> image_format_named_by(const std::filesystem::path& path);

/// A number with a keyword of its own in FITS.
struct Keyword {
  std::string name;
  std::variant<std::int64_t, double> value;
  std::string comment;
};

/// An image or a column that waits on the disk.
struct SpooledArray {
  std::string name;
  NumberType type;
  std::string unit;
  Shape shape;
  std::unique_ptr<ScratchFile> values;
};

/// All that an output holds. Only FITS has room for the flags and the table.
struct ImageContent {
  const SpooledArray* image = nullptr;
  const SpooledArray* flags = nullptr;
  std::vector<const SpooledArray*> table = {};
  ImageHeading heading = {};
  std::vector<std::pair<std::string, std::string>> options = {};  ///< In printable ASCII.
  std::vector<Keyword> keywords = {};
};

/// These formats begin with what is known only at the end, such as the number of frames. So the
/// batches wait in scratch files beside the output, which is then written in one pass.
class ImageWriter {
 public:
  /// Throws InputError if `path` cannot be written.
  ImageWriter(const std::filesystem::path& path, ImageFormat format);

  /// Takes slabs of images in any order, and the rows of one table.
  void write(const Arrays& batch);
  void record(const std::vector<Option>& options);
  /// `heading` is that of an input of the shape `input`. What is lost of it joins `warnings`.
  std::unique_ptr<PendingFile> close(const ImageHeading& heading, const Shape& input,
                                     std::vector<Keyword> keywords,
                                     std::vector<std::string>& warnings);

 private:
  SpooledArray& spool_of(const Array& array);

  std::string name_;
  ImageFormat format_;
  std::unique_ptr<PendingFile> file_;
  std::vector<SpooledArray> spools_;
  ImageContent content_;
};

/// Adds the values to the end of the file, in the host's byte order.
void append_values(PendingFile& file, const SpooledArray& array);

void write_npy(PendingFile& file, const ImageContent& content);
void write_tiff(PendingFile& file, const ImageContent& content, bool is_ome);
void write_fits(PendingFile& file, const ImageContent& content, bool is_compressed);

/// Removes the cards that point to tables of distortion in further extensions, which are not
/// copied. False if there are none.
bool drop_distortion_tables(ImageHeading& heading);

}  // namespace dekko::io
