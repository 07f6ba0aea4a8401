#include "bragg/pipeline/side_files.hpp"

#include "formats/output_paths.hpp"
#include "run/tables.hpp"

namespace dekko::bragg {

template <class Format>
class SideFiles::RowFile final : public run::FileSink {
 public:
  template <class Geometry>
  RowFile(const char* what, const std::filesystem::path& path, const Geometry& geometry)
      : FileSink(what, path), format(geometry) {}

  void write(const Arrays& batch) override {
    if (batch.find("reflections/flags") == nullptr) return;
    format.add(run::host_table<HostTable<Predictions>>(batch),
               run::host_table<HostTable<Intensities>>(batch));
  }
  std::unique_ptr<io::PendingFile> close() override {
    return io::pending_file_with(path, format.bytes());
  }
  std::string in_words() const {
    return run::counted(format.rows(), "row") + " to " + path.string();
  }

  Format format;
};

/// The experiment list that goes with a reflection file.
class SideFiles::ExperimentCopy final : public run::FileSink {
 public:
  ExperimentCopy(std::filesystem::path reflections, std::string text)
      : FileSink("the experiment list", reflections.replace_extension(".expt")),
        text_(std::move(text)) {}

  void write(const Arrays& /*batch*/) override {}
  std::unique_ptr<io::PendingFile> close() override { return io::pending_file_with(path, text_); }

 private:
  std::string text_;
};

void SideFiles::check(const FileOptions& options) {
  if (options.refl.empty()) return;
  if (!options.xparm.empty()) core::refuse("refl needs an experiment list, and not xparm");
  if (options.refl.extension() != ".refl")
    core::refuse("refl must end in .refl, got ", core::quote(options.refl.string()));
  for (const char* ending : {".refl", ".expt"}) {
    if (!options.mtz.empty() &&
        io::is_same_file(options.mtz,
                         std::filesystem::path(options.refl).replace_extension(ending)))
      core::refuse(options.mtz.string(), ": the MTZ file would replace a file of the option refl");
  }
}

SideFiles::SideFiles(const FileOptions& options, const Model& model, std::int64_t first) {
  if (!options.mtz.empty()) {
    mtz_ = std::make_unique<RowFile<io::UnmergedMtz>>("the MTZ file", options.mtz,
                                                      model.geometry.experiments);
    HostTable<Predictions> passed;
    passed.offsets.resize(first + 1);
    mtz_->format.add(passed, {});
  }
  if (options.refl.empty()) return;
  refl_ = std::make_unique<RowFile<io::ReflectionTable>>("the reflection file", options.refl,
                                                         model.geometry);
  list_ = std::make_unique<ExperimentCopy>(
      options.refl, io::copied_experiment_list(model.geometry_path, model.geometry));
}

SideFiles::~SideFiles() = default;

std::vector<run::FileSink*> SideFiles::sinks() const {
  std::vector<run::FileSink*> all{mtz_.get(), list_.get(), refl_.get()};
  std::erase(all, nullptr);
  return all;
}

void SideFiles::summarize(run::Notes::Lines& lines) const {
  if (mtz_) lines.emplace_back("mtz", mtz_->in_words());
  if (refl_) lines.emplace_back("refl", refl_->in_words() + ", with " + list_->path.string());
}

}  // namespace dekko::bragg
