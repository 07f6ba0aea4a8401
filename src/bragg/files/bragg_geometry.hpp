/// The geometry files of DIALS and XDS, and unmerged MTZ. Bad files throw InputError, naming the
/// file and the field.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dekko/bragg/experiment.hpp"
#include "dekko/bragg/frames.hpp"

namespace dekko::io {

/// What a geometry file says of the pixels.
struct PixelModel {
  double gain = 1;
  std::optional<Pair<std::int64_t>> trusted_range;
  std::vector<std::array<int, 4>> masked;  ///< Half-open rectangles x0, y0, x1, y1.

  bool operator==(const PixelModel&) const = default;
  /// Replaces the detector's gain and valid range, and adds to its mask.
  void apply_to(bragg::Detector& detector) const;
};

/// At least one experiment. They are all stills, or all share one scan. bragg::validate has not
/// seen them yet, as options may fill in what the file lacks.
struct GeometryFile {
  std::vector<bragg::Experiment> experiments;
  PixelModel pixels;
  std::vector<std::string> warnings;
};

/// A DIALS experiment list.
GeometryFile read_experiments(const std::filesystem::path& path);
/// XPARM.XDS or GXPARM.XDS, for a sweep of `frames`.
GeometryFile read_xparm(const std::filesystem::path& path, int frames);
/// The text of a DIALS experiment list. `images` is the name of the frames' file.
std::string experiment_list(const GeometryFile& geometry, const std::string& images);
/// Whether a file has come from `experiment_list`, and not from DIALS.
bool is_own_experiment_list(const std::filesystem::path& path);

/// Collects corrected intensities for a scaling program.
class UnmergedMtz {
 public:
  /// Throws InputError unless the experiments, which must outlive it, have one space group that
  /// MTZ can name.
  explicit UnmergedMtz(const std::vector<bragg::Experiment>& experiments);
  ~UnmergedMtz();
  UnmergedMtz(const UnmergedMtz&) = delete;
  UnmergedMtz& operator=(const UnmergedMtz&) = delete;

  /// Takes the fitted rows with a partiality of at least 0.4. The events are the next experiments.
  void add(const HostTable<bragg::Predictions>& predictions,
           const HostTable<bragg::Intensities>& intensities);
  std::int64_t rows() const;
  /// The whole file.
  std::string bytes();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dekko::io
