/// Reading stacks of images, a slab at a time. Bad files throw InputError, naming the file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "dekko/core/error.hpp"
#include "dekko/core/shape.hpp"
#include "dekko/core/staged.hpp"
#include "formats/image/image_heading.hpp"

namespace dekko::io {

/// Values in host memory, as [frame, row, column].
struct HostImage {
  Shape shape;
  std::variant<Staged<float>, Staged<double>> values;
};

/// The numbers of dimensions that an array may have.
enum class Ranks {
  column,  ///< 1
  map,     ///< 0 or 2
  stack,   ///< 2 or more
  scene    ///< 0, or 2 or more
};

struct ImageChoice {
  /// Only for FITS: a number, a name, "NAME,VERSION" or "all". By default all the science images.
  std::optional<std::string> hdu = {};
  /// Then it is used only for a FITS file with several science images.
  bool hdu_is_a_hint = false;
};

/// All axes before the rows count as frames, in C order. Missing ones have length 1.
class ImageStack {
 public:
  /// The stack of an NPY, TIFF, PNG or FITS file, which is known by its first bytes and may be
  /// packed with gzip or bzip2. Unpacking may take a buffer of up to `memory_limit` bytes.
  static std::unique_ptr<ImageStack> open(const std::filesystem::path& path,
                                          std::int64_t memory_limit,
                                          const ImageChoice& choice = {});
  /// A dataset of an HDF5 file.
  static std::unique_ptr<ImageStack> open(const std::filesystem::path& path,
                                          const std::string& dataset, Ranks ranks);
  virtual ~ImageStack() = default;

  const std::string& name() const { return name_; }
  const Shape& shape() const { return shape_; }
  /// 4 if a float holds every value of the file's type, otherwise 8.
  int value_bytes() const { return value_bytes_; }

  const ImageHeading& heading() const { return heading_; }
  const std::vector<std::string>& warnings() const { return warnings_; }
  /// The files that hold its values, where there may be more than one.
  virtual std::vector<std::filesystem::path> files() const { return {}; }

  /// Widens exactly, and refuses an integer that a double would round.
  HostImage read(const Slab& slab);

 protected:
  explicit ImageStack(std::string name) : name_(std::move(name)) {}

  /// `bytes` is the size of a value in the file.
  void describe(std::vector<std::int64_t> lengths, bool is_real, int bytes,
                Ranks ranks = Ranks::stack);
  [[noreturn]] void refuse(const std::string& cause) const;
  void warn(const std::string& text) { warnings_.push_back(name_ + ": " + text); }

  ImageHeading heading_;

 private:
  /// Fills `values` with floats or doubles, as value_bytes() says.
  virtual void read_into(const Slab& slab, void* values) = 0;

  std::string name_;
  std::vector<std::string> warnings_;
  Shape shape_;
  int value_bytes_ = 0;
  bool has_long_integers_ = false;
};

}  // namespace dekko::io
