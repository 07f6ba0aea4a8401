/// An experiment list as the input, and the frames that it names.
#pragma once

#include "bragg/pipeline/image_file.hpp"

namespace dekko::bragg {

/// Its schema has "format/expt", and the Model opens its frames.
class ExperimentFile final : public run::Source {
 public:
  explicit ExperimentFile(std::filesystem::path path) : path_(std::move(path)) {}

  std::int64_t items() const override { return 1; }
  run::Origin origin(std::int64_t /*item*/) const override { return {path_.string()}; }
  Arrays schema() override { return {Array{"format/expt"}}; }
  Arrays read(const run::Selection& selection) override;
  std::vector<std::filesystem::path> files() const override { return {path_}; }

 private:
  std::filesystem::path path_;
};

/// Opens the files that a geometry names. They may be thousands, so only one HDF5 file is open at a
/// time. It must outlive the sources that it gives.
class FrameOpener {
 public:
  explicit FrameOpener(int threads) : threads_(threads) {}

  std::shared_ptr<run::Source> hdf5(const std::filesystem::path& path);
  std::shared_ptr<run::Source> cbf(std::vector<std::filesystem::path> paths) const;
  void close() { open_.reset(); }

 private:
  class Reopened;
  ImageFile& opened(const std::filesystem::path& path);

  int threads_;
  std::filesystem::path open_path_;
  std::unique_ptr<ImageFile> open_;
};

}  // namespace dekko::bragg
