/// The files of DIALS and XDS, and unmerged MTZ. Bad files throw InputError, naming the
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

/// What a geometry file says of one panel's pixels.
struct PanelPixels {
  std::string name = {};  ///< For NXmx, the path of its module.
  Pair<int> offset{};     ///< Its first column and row in the frame, or zeros if that is not said.
  Pair<int> size{};       ///< Columns and rows.
  std::optional<Pair<std::int64_t>> trusted_range = {};
  std::int64_t pedestal = 0;
  std::vector<std::array<int, 4>> masked = {};  ///< Half-open rectangles x0, y0, x1, y1.

  bool operator==(const PanelPixels&) const = default;
};

struct PixelModel {
  std::optional<double> gain = {};
  std::vector<PanelPixels> panels = {};  ///< None if the file says nothing of them.
  std::filesystem::path mask_file = {};

  bool operator==(const PixelModel&) const = default;
};

/// Where an experiment's frames are.
struct Exposure {
  /// Empty if none is named. In a template, the last run of '#' stands for the image's number.
  std::filesystem::path file = {};
  bool is_template = false;
  int imageset = 0;
  int first_image = 1;  ///< DIALS's number for the experiment's first frame.
  int pixels = 0;       ///< Its PixelModel.
  /// Half-open ranges of frames, from the experiment's first, that the scan leaves out.
  std::vector<Pair<int>> excluded = {};
  std::string identifier = {};  ///< Differs from all the others.

  /// The file of the experiment's frame i.
  std::filesystem::path file_of(int i) const;
};

/// At least one experiment; all are stills, or none. bragg::validate has not seen them yet, as
/// options may fill in what the file lacks.
struct GeometryFile {
  std::vector<bragg::Experiment> experiments;
  std::vector<Exposure> exposures = {{}};  ///< One for each experiment.
  std::vector<PixelModel> pixels = {{}};   ///< All differ.
};

/// Judges by the name's ending, or else by the first character.
bool is_experiment_list(const std::filesystem::path& path);
/// A DIALS experiment list.
GeometryFile read_experiments(const std::filesystem::path& path);
/// XPARM.XDS or GXPARM.XDS, for a sweep of `frames`.
GeometryFile read_xparm(const std::filesystem::path& path, int frames);
/// The text of a DIALS experiment list, for detectors of one panel. `images` is the name of the
/// frames' file.
std::string experiment_list(const std::vector<bragg::Experiment>& experiments,
                            const bragg::Detector& detector, int pedestal,
                            const std::string& images);
/// The list that `geometry` was read from, with its identifiers, and with paths that hold in any
/// folder.
std::string copied_experiment_list(const std::filesystem::path& path, const GeometryFile& geometry);
/// Whether a file has come from `experiment_list`, and not from DIALS.
bool is_own_experiment_list(const std::filesystem::path& path);

/// One panel of a mask file of DIALS.
struct PanelMask {
  int columns, rows;
  std::vector<std::uint8_t> is_bad;  ///< Row by row.
};
/// The file is a Python pickle. It is only scanned: nothing in it is run.
std::vector<PanelMask> read_dials_mask(const std::filesystem::path& path);

/// In 1/mm, of silicon or cadmium telluride from 5 to 100 keV. Nothing for anything else.
std::optional<double> absorption_coefficient(const std::string& material, double wavelength);

/// Collects the rows of DIALS's reflection table.
class ReflectionTable {
 public:
  /// The geometry must outlive it.
  explicit ReflectionTable(const GeometryFile& geometry) : geometry_(geometry) {}

  /// The events are the next experiments.
  void add(const HostTable<bragg::Predictions>& predictions,
           const HostTable<bragg::Intensities>& intensities);
  std::int64_t rows() const { return predictions_.rows(); }
  /// The whole file.
  std::string bytes() const;

 private:
  const GeometryFile& geometry_;
  HostTable<bragg::Predictions> predictions_;
  HostTable<bragg::Intensities> intensities_;
};

/// Collects corrected intensities for a scaling program.
class UnmergedMtz {
 public:
  /// Throws InputError unless the experiments, which must outlive it, have one space group that
  /// MTZ can name.
  explicit UnmergedMtz(const std::vector<bragg::Experiment>& experiments);
  ~UnmergedMtz();
  UnmergedMtz(const UnmergedMtz&) = delete;
  UnmergedMtz& operator=(const UnmergedMtz&) = delete;

  /// Takes the fitted rows that are not doubtful, from a partiality of 0.4. The events are the next
  /// experiments.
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
