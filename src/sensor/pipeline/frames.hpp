#pragma once

#include "dekko/sensor/sensor.hpp"
#include "run/staging.hpp"
#include "sensor/files/scene_images.hpp"
#include "sensor/pipeline/banding.hpp"

namespace dekko::sensor {

/// An image is in two batches on the host, and on the device with an eighth to spare.
inline std::int64_t bytes_in_flight(std::int64_t bytes) { return 3 * bytes + bytes / 8; }

/// Makes frames from scenes. Each run goes on from the last one's frames.
class FramePipeline : public run::Pipeline {
 public:
  std::string name() const override { return "sensor"; }
  std::string description() const override { return "Make noisy frames from mean electrons"; }
  std::vector<Option> options() override { return run::options_of(options_, file_options_); }
  std::vector<Option> options_in_force() override {
    return run::options_of(in_force_, file_options_);
  }
  std::vector<run::TableInfo> tables() const override;

  std::int64_t item_bytes(std::int64_t /*item*/) override { return banding_->item_bytes(); }
  run::Origin origin_of(std::int64_t item) const override;
  Arrays read(run::ItemRange items) override { return read_slab(banding_->slab(items)); }
  Arrays replicate(const Arrays& in, std::int64_t copies) override;

  void load(const Arrays& in, run::ItemRange items) override {
    load_slab(in, banding_->slab(items));
  }
  void run() override;
  Arrays collect() override;
  void release_memory() override;

  void merge(run::ItemRange items, Arrays& results) override;
  Arrays finish() override;
  std::unique_ptr<run::FileSink> open_output(const std::filesystem::path& path) override;
  std::vector<std::filesystem::path> files() const override { return maps_.files(); }
  void report(run::Notes& notes) override;

 protected:
  struct Device {
    Device(const SensorOptions& options, std::int64_t max_memory)
        : sensor(options, max_memory / 8) {}

    Sensor sensor;
    run::Staging in;
    Scene scene;
    run::OutputPool<Frames> out;
    std::int64_t chip = 0;  ///< Whose fixed pattern the sensor has.
  };

  std::vector<run::Selection> surveyed() override;
  void survey(const Arrays& in) override;
  run::Plan plan() override;

  /// Whether these are the frames of a real camera.
  bool has_codes() const { return schema_.find("photo") == nullptr && schema_.find("codes"); }
  /// The bytes of a row in all images that differ from frame to frame, or in all that do not.
  std::int64_t row_bytes(bool changing) const;
  /// The most rows that a band reads beside its own.
  std::int64_t margin_rows() const;
  /// Settles the options in force, and the sensor.
  void prepare_sensor();
  Arrays read_slab(const Slab& slab);
  void load_slab(const Arrays& in, const Slab& slab);
  /// Moves a slab's tallies to those of its frames, which start at row `first` of `tallies_`.
  void add_tallies(Arrays& results, std::int64_t first);

  FileOptions file_options_;
  Arrays schema_;
  Shape shape_;
  std::unique_ptr<Banding> banding_;
  std::unique_ptr<Device> device_;
  HostTable<Tallies> tallies_;  ///< Of the frames that have not been written.
  std::int64_t copies_ = 1;     ///< Of a benchmark's batch.

 private:
  struct Totals {
    std::array<std::int64_t, 4> flagged;
    std::int64_t sites, guarded, uncertain;
    std::array<std::int64_t, 2> zeroed;
  };

  std::unique_ptr<run::Source> open_file(const std::filesystem::path& path) override;
  Arrays whole_input() override;
  void set_up() override;
  void open_maps();
  void find_chips();
  void find_shape();
  void check_maps() const;
  SensorOptions options_of_chip(std::int64_t chip) const;

  SensorOptions options_, in_force_;
  std::string device_options_;  ///< Those of `device_`, as text.
  MapExtremes extremes_;
  run::ItemRange frames_;            ///< Of the source, in this run's part.
  std::int64_t earlier_frames_ = 0;  ///< Of this run's earlier sources.
  io::SceneImages maps_;
  std::int64_t chips_ = 1, chip_frames_ = 1;  ///< The extensions of a FITS file take turns.
  Slab slab_;
  std::optional<Array> zeroed_;  ///< Of `slab_`.
  Totals totals_{};
  std::vector<std::string> warnings_;
  /// The generator's faults add up over the runs. They are costly to find, so they are sought
  /// whenever the frames have doubled.
  std::int64_t frames_made_ = 0, frames_checked_ = 0;
};

}  // namespace dekko::sensor
