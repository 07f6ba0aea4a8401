/// Where a NeXus file keeps its frames and describes their detector. NeXus fixes the classes of
/// groups and not their names. All calls need the Hdf5Lock.
#pragma once

#include "formats/hdf5/linked_files.hpp"

namespace dekko::io {

struct NexusLayout {
  std::vector<ObjectPlace> frames;  ///< Datasets that follow one another.
  std::optional<int> channel = {};
  std::optional<ObjectPlace> data_offset = {}, data_scale_factor = {};
  /// The channel's group, if it has one, and then the detector's.
  std::vector<ObjectPlace> detector = {};
  std::vector<ObjectPlace> masks = {}, modules = {};
};

/// Throws InputError if the file has no frames, or leaves open which are meant.
NexusLayout nexus_layout(LinkedFiles& links, const std::filesystem::path& path);

/// None if the attribute is missing, or is no text.
std::vector<std::string> attribute_texts(hid_t object, const char* name);
/// A dataset's first text, or an empty one.
std::string text_at(LinkedFiles& links, const ObjectPlace& place);

}  // namespace dekko::io
