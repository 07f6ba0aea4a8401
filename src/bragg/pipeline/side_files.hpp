/// What becomes of finished rows beside the HDF5 file: the MTZ file, and DIALS's two files.
#pragma once

#include "bragg/pipeline/model.hpp"
#include "run/outputs.hpp"

namespace dekko::bragg {

class SideFiles {
 public:
  /// Throws InputError for options that name no files that could be written.
  static void check(const FileOptions& options);

  /// The model must outlive it. The rows will start at experiment `first`. Throws InputError if a
  /// format cannot describe them.
  SideFiles(const FileOptions& options, const Model& model, std::int64_t first);
  ~SideFiles();
  SideFiles(const SideFiles&) = delete;
  SideFiles& operator=(const SideFiles&) = delete;

  std::vector<run::FileSink*> sinks() const;
  void summarize(run::Notes::Lines& lines) const;

 private:
  template <class Format>
  class RowFile;
  class ExperimentCopy;

  std::unique_ptr<RowFile<io::UnmergedMtz>> mtz_;
  std::unique_ptr<RowFile<io::ReflectionTable>> refl_;
  std::unique_ptr<ExperimentCopy> list_;
};

}  // namespace dekko::bragg
