#pragma once

#include "dekko/run/source.hpp"
#include "formats/image/image_stack.hpp"
#include "sensor/files/file_options.hpp"

namespace dekko::io {

/// Stacks under the names of a scene's images, which are read together. An image that is the same
/// as in the last read has the same values.
class SceneImages {
 public:
  struct Entry {
    std::string name;
    std::unique_ptr<ImageStack> stack;
    bool is_map = false;  ///< One image for all frames.
    Array kept = {};
    Slab kept_slab = {};
  };

  /// Those of the options NAME-map. Unpacking may take `memory_limit` bytes.
  static SceneImages of_maps(const sensor::FileOptions& options, std::int64_t memory_limit);

  void add(std::string name, std::unique_ptr<ImageStack> stack, bool is_map = false);

  const std::vector<Entry>& entries() const { return entries_; }
  const std::vector<std::filesystem::path>& files() const { return files_; }
  std::vector<std::string> warnings() const;
  Arrays schema() const;
  Arrays read(const run::Selection& selection);

 private:
  std::vector<Entry> entries_;
  std::vector<std::filesystem::path> files_;
};

}  // namespace dekko::io
