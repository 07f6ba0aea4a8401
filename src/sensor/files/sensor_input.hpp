/// The input of the sensor: an HDF5 file of images, or /photo alone as NPY, TIFF or FITS.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "dekko/sensor/options.hpp"
#include "formats/image/image_stack.hpp"

namespace dekko::io {

/// Bad files throw InputError, naming the file and the place.
class SensorInput {
 public:
  /// Places in `Images`. The extra components follow, in the order of the option.
  enum Role { photo, dark, response, offset, first_extra };
  /// Null for an image that the input lacks.
  using Images = std::vector<std::shared_ptr<const HostImage>>;

  /// With `accept_codes`, /codes may stand in for /photo. Unpacking may take `memory_limit` bytes.
  SensorInput(const std::filesystem::path& path, const sensor::SensorOptions& options,
              bool accept_codes, std::int64_t memory_limit);

  /// That to which the images and the options broadcast.
  const Shape& shape() const { return shape_; }
  bool has(Role role) const { return stacks_[role] != nullptr; }
  /// Whether these are the frames of a real camera.
  bool has_codes() const { return has_codes_; }

  /// Every file that is read.
  const std::vector<std::filesystem::path>& files() const { return files_; }

  /// Of what the file holds beside /photo that is not read.
  const std::vector<std::string>& warnings() const { return warnings_; }

  /// The lowest finite value of /offset, or 0 if that is lower. Reads all of the map.
  double lowest_offset();

  /// The bytes of a row in all images that differ from frame to frame, or in all that do not.
  std::int64_t row_bytes(bool changing) const;

  /// An image that is the same as in the last call is the same object.
  Images read(const Slab& slab);
  std::vector<std::uint16_t> read_codes(const Slab& slab);
  HostTable<sensor::Exposures> read_exposures() const;

 private:
  void open_datasets(const sensor::SensorOptions& options, bool accept_codes);

  std::filesystem::path path_;
  std::vector<std::filesystem::path> files_{path_};
  std::vector<std::string> names_{"/photo", "/dark", "/response", "/offset"};
  std::vector<std::unique_ptr<ImageStack>> stacks_;
  std::vector<std::string> warnings_;
  Shape shape_;
  bool has_codes_ = false;
  Images kept_;
  std::vector<Slab> kept_slabs_;
};

}  // namespace dekko::io
