#include "bragg/pipeline/series.hpp"

#include <climits>
#include <map>
#include <numeric>

#include "core/text.hpp"
#include "formats/text/numbers.hpp"

namespace dekko::bragg {
namespace {

namespace fs = std::filesystem;

/// Without its folder, and as it is called once it is unpacked.
fs::path bare_name(const fs::path& path) {
  return path.extension() == ".gz" || path.extension() == ".bz2" ? path.stem() : path.filename();
}

std::optional<std::int64_t> image_number(const fs::path& path) {
  const std::string stem = bare_name(path).stem().string();
  return io::parse_integer(stem.substr(stem.find_last_not_of("0123456789") + 1));
}

class SeriesFinder {
 public:
  SeriesFinder(io::GeometryFile& geometry, const fs::path& path, run::Source& source,
               FrameOpener& opener)
      : experiments_(geometry.experiments),
        exposures_(geometry.exposures),
        path_(path),
        opener_(opener) {
    const Arrays schema = source.schema();
    is_list_ = schema.find("format/expt") != nullptr;
    for (std::int64_t i = 0; schema.find("format/cbf") != nullptr && i < source.items(); ++i) {
      inputs_.emplace_back(source.origin(i).name);
      by_name_.emplace(bare_name(inputs_.back()), inputs_.back());
    }
    // Files of CBF that have the names in the list take the places of those.
    follows_names_ = is_list_ || by_name_.contains(bare_name(exposures_[0].file_of(0)));
  }

  std::vector<Series> all() {
    if (experiments_.empty()) return {Series{}};
    if (!follows_names_) require_one_file();
    std::vector<Series> found = groups();
    for (Series& one : found) {
      if (follows_names_) {
        open_named(one);
      } else if (!inputs_.empty()) {
        open_inputs(one);
      }
    }
    return found;
  }

 private:
  void require_one_file() const {
    const fs::path first = exposures_[0].file.lexically_normal();
    for (const io::Exposure& exposure : exposures_) {
      if (exposure.file.empty() || first.empty() || exposure.file.lexically_normal() == first)
        continue;
      core::refuse(path_.string(), ": its imagesets name several files, such as ", first.string(),
                   " and ", exposure.file.string(),
                   "; give it as the input, in place of the frames");
    }
  }

  bool is_cbf(int experiment) {
    const io::Exposure& exposure = exposures_[experiment];
    if (exposure.file.empty()) {
      core::refuse(
          path_.string(), ": experiment ", experiment,
          " names no file of frames; give the frames as the input, and this as experiments");
    }
    if (exposure.is_template || !is_list_) return true;
    const auto [known, is_new] = is_cbf_.try_emplace(exposure.file);
    if (is_new) known->second = io::is_cbf(existing_file(exposure.file));
    return known->second;
  }

  std::vector<Series> groups() {
    using Key = std::tuple<fs::path, int, std::vector<Pair<int>>>;
    std::map<Key, std::vector<int>> alike;
    for (int i = 0; i < std::ssize(experiments_); ++i) {
      const io::Exposure& exposure = exposures_[i];
      std::vector<Pair<int>> excluded = exposure.excluded;
      for (Pair<int>& range : excluded)
        range = {range[0] + experiments_[i].first_frame, range[1] + experiments_[i].first_frame};
      // Stills in CBF go together, whatever their files are called.
      const bool by_file =
          follows_names_ && (!is_cbf(i) || experiments_[i].scan || !excluded.empty());
      alike[{by_file ? exposure.file : fs::path(), exposure.pixels, excluded}].push_back(i);
    }
    std::vector<Series> found;
    for (auto& entry : alike) {
      std::ranges::stable_sort(entry.second, {},
                               [this](int i) { return experiments_[i].first_frame; });
      int end = INT_MIN;
      for (const int i : entry.second) {
        // Lattices whose scans overlap are one sweep, so that their spots make way for each other.
        const Experiment& e = experiments_[i];
        if (e.first_frame >= end) found.emplace_back();
        found.back().experiments.push_back(i);
        end = e.scan ? std::max(end, e.first_frame + e.frames()) : INT_MAX;
      }
    }
    for (Series& one : found) std::ranges::sort(one.experiments);
    std::ranges::sort(found, {}, [](const Series& one) { return one.experiments[0]; });
    return found;
  }

  fs::path file_for(const io::Exposure& exposure, int frame) const {
    fs::path named = exposure.file_of(frame);
    if (is_list_) return existing_file(named);
    const auto given = by_name_.find(bare_name(named));
    if (given == by_name_.end())
      core::refuse(path_.string(), ": names ", named.string(), ", which is not among the inputs");
    if (by_name_.size() < inputs_.size())
      core::refuse(path_.string(),
                   ": the inputs repeat a name; give this file as the input in their place");
    return given->second;
  }

  void open_named(Series& one) {
    const int first = one.experiments[0];
    if (!is_cbf(first)) {
      one.frames = opener_.hdf5(exposures_[first].file);
      return;
    }
    std::vector<fs::path> files;
    if (experiments_[first].scan) {
      const Pair<int> range = frames_of(one, experiments_);
      if (!exposures_[first].is_template && range[1] - range[0] > 1)
        core::refuse(path_.string(), ": experiment ", first,
                     " has a sweep in CBF, whose template needs a '#'");
      one.first_frame = range[0];
      for (int frame = range[0]; frame < range[1]; ++frame)
        files.push_back(file_for(exposures_[first], frame - experiments_[first].first_frame));
    } else {
      std::map<fs::path, int> frames;
      for (const int i : one.experiments) {
        const auto [at, is_new] = frames.emplace(file_for(exposures_[i], 0), std::ssize(files));
        if (is_new) files.push_back(at->first);
        experiments_[i].first_frame = at->second;
      }
    }
    one.frames = opener_.cbf(std::move(files));
  }

  /// Numbered files say which images of a sweep they are.
  void open_inputs(Series& one) const {
    one.frames = opener_.cbf(inputs_);
    const std::optional<std::int64_t> first = image_number(inputs_[0]);
    if (!experiments_[0].scan || !first) return;
    for (std::int64_t i = 1; i < std::ssize(inputs_); ++i) {
      if (image_number(inputs_[i]) != *first + i)
        core::refuse(inputs_[i].string(), ": its number does not follow that of ",
                     inputs_[i - 1].string());
    }
    if (*first > Blocks::max_frames)
      core::refuse(inputs_[0].string(), ": its number is past ", Blocks::max_frames);
    if (*first == 0 && exposures_[0].file.empty())
      core::refuse(inputs_[0].string(), ": is image 0, but ", path_.string(),
                   " counts images from 1");
    const int lead = exposures_[0].first_image == 0 ? 0 : 1;
    one.first_frame = static_cast<int>(*first) - lead;
  }

  std::vector<Experiment>& experiments_;
  const std::vector<io::Exposure>& exposures_;
  const fs::path& path_;
  FrameOpener& opener_;
  bool is_list_ = false, follows_names_ = false;
  std::vector<fs::path> inputs_;  ///< If they are CBF.
  std::map<fs::path, fs::path> by_name_;
  std::map<fs::path, bool> is_cbf_;
};

}  // namespace

std::vector<Series> series_of(io::GeometryFile& geometry, const fs::path& geometry_path,
                              run::Source& source, FrameOpener& opener) {
  return SeriesFinder(geometry, geometry_path, source, opener).all();
}

Pair<int> frames_of(const Series& series, const std::vector<Experiment>& experiments) {
  Pair<int> range{INT_MAX, 0};
  for (const int i : series.experiments) {
    range[0] = std::min(range[0], experiments[i].first_frame);
    range[1] = std::max(range[1], experiments[i].first_frame + experiments[i].frames());
  }
  return range;
}

}  // namespace dekko::bragg
