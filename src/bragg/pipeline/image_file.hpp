/// Frames as arrays. "images" has their type and shape. If they are still packed it has no values,
/// and "images/stored" and "images/pieces" are the bytes and pieces of a StoredFrames.
#pragma once

#include "bragg/files/cbf.hpp"
#include "dekko/io/bragg_frames.hpp"
#include "dekko/run/source.hpp"

namespace dekko::bragg {

/// Of frames on the host.
StoredView stored_view(const Arrays& frames, int first_frame);
Arrays joined_frames(const std::vector<Arrays>& parts);

/// What tells where the spots are, which decides what else is read from a file of frames.
enum class GeometrySource { predictions, experiments, xparm };

/// `rows_of` gives a frame's listed predictions, and the memory that its pixels take.
class ImageFile final : public run::Source {
 public:
  ImageFile(const std::filesystem::path& path, GeometrySource geometry, int threads);

  std::int64_t items() const override { return file_.shape().frames; }
  run::Origin origin(std::int64_t /*frame*/) const override { return {name_}; }
  Arrays schema() override;
  Arrays fixed() override;
  std::array<std::int64_t, 2> rows_of(std::int64_t frame) override;
  /// With `only` "predictions", gives "reflections" and "setups" and no frames.
  Arrays read(const run::Selection& selection) override;
  std::vector<std::filesystem::path> files() const override { return file_.files(); }
  std::vector<std::string> warnings() const override { return file_.warnings(); }

 private:
  std::string name_;
  io::FrameFile file_;
  GeometrySource geometry_;
  bool lists_predictions_;
  int threads_;
};

/// A frame in each file. Its schema has "format/cbf".
class CbfFiles final : public run::Source {
 public:
  CbfFiles(std::vector<std::filesystem::path> paths, int threads);

  std::int64_t items() const override { return std::ssize(paths_); }
  run::Origin origin(std::int64_t frame) const override;
  Arrays schema() override;
  Arrays fixed() override;
  std::array<std::int64_t, 2> rows_of(std::int64_t frame) override;
  Arrays read(const run::Selection& selection) override;
  std::vector<std::filesystem::path> files() const override { return paths_; }

 private:
  std::vector<std::filesystem::path> paths_;
  io::CbfHeader first_;
  int threads_;
};

/// Throws InputError unless it is a file.
std::filesystem::path existing_file(const std::filesystem::path& path);

}  // namespace dekko::bragg
