/// What becomes of finished rows beside the HDF5 file: the MTZ file, DIALS's files and the summary.
#pragma once

#include "bragg/files/bragg_geometry.hpp"
#include "run/outputs.hpp"

namespace dekko::bragg {

class MtzFile final : public run::FileSink {
 public:
  /// The rows will start at experiment `first`. Throws InputError if MTZ cannot describe them.
  MtzFile(const std::filesystem::path& path, const std::vector<Experiment>& experiments,
          std::int64_t first);

  void write(const Arrays& batch) override;
  std::unique_ptr<io::PendingFile> close() override {
    return io::pending_file_with(path, mtz_.bytes());
  }
  std::int64_t rows() const { return mtz_.rows(); }

 private:
  io::UnmergedMtz mtz_;
};

class ReflectionFile final : public run::FileSink {
 public:
  /// The geometry must outlive it.
  ReflectionFile(const std::filesystem::path& path, const io::GeometryFile& geometry)
      : FileSink("the reflection file", path), table_(geometry) {}

  void write(const Arrays& batch) override;
  std::unique_ptr<io::PendingFile> close() override {
    return io::pending_file_with(path, table_.bytes());
  }
  std::int64_t rows() const { return table_.rows(); }

 private:
  io::ReflectionTable table_;
};

/// The experiment list that goes with a reflection file.
class ExperimentCopy final : public run::FileSink {
 public:
  ExperimentCopy(std::filesystem::path reflections, std::string text)
      : FileSink("the experiment list", reflections.replace_extension(".expt")),
        text_(std::move(text)) {}

  void write(const Arrays& /*batch*/) override {}
  std::unique_ptr<io::PendingFile> close() override { return io::pending_file_with(path, text_); }

 private:
  std::string text_;
};

/// Of these events: how many rows they have, how many are fitted, and their mean I/sigma.
std::string rows_in_words(const Arrays& rows, const std::vector<int>& events);

class RowTotals {
 public:
  void add(const Arrays& rows, bool by_resolution);

  std::int64_t rows() const { return rows_; }
  bool mostly_gaussian() const { return 2 * flagged_.back() > rows_; }
  /// The flags, and the table of resolution.
  void summarize(run::Notes::Lines& lines) const;

 private:
  struct Estimate {
    std::int64_t n = 0;
    double significance = 0;  ///< The sum of I/sigma.
  };
  struct Bin {
    std::int64_t rows = 0;
    double d_max = 0, d_min = infinity;
    Estimate summed, fitted;

    void merge(const Bin& other);
  };

  std::int64_t rows_ = 0;
  std::array<std::int64_t, 9> flagged_{};  ///< By bit.
  /// Narrow bins of log d from 2^10 angstrom down, as the range is not known ahead.
  std::vector<Bin> bins_;
};

}  // namespace dekko::bragg
