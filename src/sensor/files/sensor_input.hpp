/// The input of the sensor: an HDF5 file of images, or /photo alone as NPY, TIFF or FITS.
#pragma once

#include "dekko/run/source.hpp"
#include "dekko/sensor/options.hpp"
#include "formats/image/image_stack.hpp"

namespace dekko::io {

/// Its items are the frames to which the images and the options broadcast. A real camera's /codes
/// may stand in for /photo. An image that is the same as in the last read has the same values.
class SensorInput final : public run::Source {
 public:
  /// Unpacking may take `memory_limit` bytes.
  SensorInput(const std::filesystem::path& path, const sensor::SensorOptions& options,
              std::int64_t memory_limit);

  std::int64_t items() const override { return shape_.frames; }
  run::Origin origin(std::int64_t /*frame*/) const override { return {path_.string()}; }
  Arrays schema() override;
  /// The table "exposures" comes whole, and only if it is asked for.
  Arrays read(const run::Selection& selection) override;
  std::vector<std::filesystem::path> files() const override { return files_; }
  std::vector<std::string> warnings() const override { return warnings_; }

 private:
  struct Entry {
    std::string name;
    std::unique_ptr<ImageStack> stack;
    bool is_map = false;  ///< One image for all frames.
    Array kept = {};
    Slab kept_slab = {};
  };

  void open_datasets(const sensor::SensorOptions& options);
  Array read(Entry& image, const Slab& slab) const;
  HostTable<sensor::Exposures> read_exposures() const;

  std::filesystem::path path_;
  std::vector<std::filesystem::path> files_{path_};
  std::vector<Entry> images_;
  std::vector<std::string> warnings_;
  Shape shape_;
  bool has_exposures_ = false;
};

}  // namespace dekko::io
