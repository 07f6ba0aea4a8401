/// Reading stacks of images, a slab at a time. Bad files throw InputError, naming the file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "dekko/core/error.hpp"
#include "dekko/core/shape.hpp"

namespace dekko::io {

/// Values in host memory, as [frame, row, column].
struct HostImage {
  Shape shape;
  std::variant<std::vector<float>, std::vector<double>> values;
};

/// Missing leading axes have length 1.
class ImageStack {
 public:
  /// The one stack of an NPY, TIFF or FITS file, which is known by its first bytes. Unpacking may
  /// take a buffer of up to `memory_limit` bytes.
  static std::unique_ptr<ImageStack> open(const std::filesystem::path& path,
                                          std::int64_t memory_limit);
  /// A dataset of an HDF5 file, which must have one of these numbers of dimensions.
  static std::unique_ptr<ImageStack> open(const std::filesystem::path& path,
                                          const std::string& dataset,
                                          std::initializer_list<int> ranks);
  virtual ~ImageStack() = default;

  const Shape& shape() const { return shape_; }
  /// 4 if a float holds every value of the file's type, otherwise 8.
  int value_bytes() const { return value_bytes_; }

  /// Of an HDF5 dataset: the files that hold its values.
  virtual std::vector<std::filesystem::path> files() const { return {}; }

  /// Widens exactly, and refuses an integer that a double would round.
  HostImage read(const Slab& slab);

 protected:
  explicit ImageStack(std::string name) : name_(std::move(name)) {}

  /// `bytes` is the size of a value in the file.
  void describe(const Shape& shape, bool is_real, int bytes);
  [[noreturn]] void refuse(const std::string& cause) const;

 private:
  /// Fills `values` with floats or doubles, as value_bytes() says.
  virtual void read_into(const Slab& slab, void* values) = 0;

  std::string name_;
  Shape shape_;
  int value_bytes_ = 0;
  bool has_long_integers_ = false;
};

}  // namespace dekko::io
