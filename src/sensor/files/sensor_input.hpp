/// The input of the sensor: named images in HDF5 or NPZ, /photo alone in an image file, or the
/// descriptor of an EMVA 1288 data set.
#pragma once

#include "dekko/sensor/options.hpp"
#include "sensor/files/scene_images.hpp"

namespace dekko::io {

/// Its items are the frames to which the images and the options broadcast. A real camera's /codes
/// may stand in for /photo.
class SensorInput final : public run::Source {
 public:
  /// In the schema, with the shape [chips, frames of each], if the frames are of several chips.
  static constexpr const char* chips_name = "extensions";
  /// In the schema if the file has drawn in the others of its set.
  static constexpr const char* set_name = "OME set";

  /// Unpacking may take `memory_limit` bytes.
  SensorInput(const std::filesystem::path& path, const sensor::SensorOptions& options,
              const ImageChoice& choice, std::int64_t memory_limit);

  std::int64_t items() const override { return shape_.frames; }
  run::Origin origin(std::int64_t /*frame*/) const override { return {path_.string()}; }
  Arrays schema() override;
  /// The table "exposures" comes whole, and only if it is asked for.
  Arrays read(const run::Selection& selection) override;
  std::vector<std::filesystem::path> files() const override { return files_; }
  std::vector<std::string> warnings() const override { return warnings_; }

  /// /photo, or /codes.
  const ImageStack& first_image() const { return *images_.entries()[0].stack; }

 private:
  /// An HDF5 or NPZ file.
  struct Archive {
    std::vector<std::string> members;
    std::function<bool(const std::string&)> has;
    std::function<std::unique_ptr<ImageStack>(const std::string&, Ranks)> open;
  };

  void open_hdf5(const sensor::SensorOptions& options);
  void open_npz(const sensor::SensorOptions& options);
  void open_members(const Archive& archive, const sensor::SensorOptions& options);
  void check_leading_axes() const;
  HostTable<sensor::Exposures> read_exposures() const;

  std::filesystem::path path_;
  std::vector<std::filesystem::path> files_{path_};
  SceneImages images_;
  std::vector<std::string> warnings_;
  Shape shape_;
  bool has_exposures_ = false;
  bool is_set_ = false;
  std::optional<HostTable<sensor::Exposures>> listed_exposures_;
};

}  // namespace dekko::io
