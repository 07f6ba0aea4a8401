#include "bragg/pipeline/named_frames.hpp"

#include "core/text.hpp"

namespace dekko::bragg {

Arrays ExperimentFile::read(const run::Selection& /*selection*/) {
  core::refuse(path_.string(), ": holds no pixels; give one of the files that it names");
}

/// Answers what is asked on other threads than the reading one without the file.
class FrameOpener::Reopened final : public run::Source {
 public:
  Reopened(FrameOpener& opener, std::filesystem::path path)
      : opener_(opener),
        path_(std::move(path)),
        schema_(file().schema()),
        rows_(file().rows_of(0)) {}

  std::int64_t items() const override { return schema_.at("images").shape[0]; }
  run::Origin origin(std::int64_t /*frame*/) const override { return {path_.string()}; }
  Arrays schema() override { return schema_; }
  Arrays fixed() override { return file().fixed(); }
  std::array<std::int64_t, 2> rows_of(std::int64_t /*frame*/) override { return rows_; }
  Arrays read(const run::Selection& selection) override { return file().read(selection); }
  std::vector<std::filesystem::path> files() const override { return file().files(); }
  std::vector<std::string> warnings() const override { return file().warnings(); }

 private:
  ImageFile& file() const { return opener_.opened(path_); }

  FrameOpener& opener_;
  std::filesystem::path path_;
  Arrays schema_;
  std::array<std::int64_t, 2> rows_;
};

ImageFile& FrameOpener::opened(const std::filesystem::path& path) {
  if (open_ && open_path_ == path) return *open_;
  close();
  open_ = std::make_unique<ImageFile>(path, GeometrySource::experiments, threads_);
  open_path_ = path;
  return *open_;
}

std::shared_ptr<run::Source> FrameOpener::hdf5(const std::filesystem::path& path) {
  return std::make_shared<Reopened>(*this, path);
}

std::shared_ptr<run::Source> FrameOpener::cbf(std::vector<std::filesystem::path> paths) const {
  return std::make_shared<CbfFiles>(std::move(paths), threads_);
}

}  // namespace dekko::bragg
