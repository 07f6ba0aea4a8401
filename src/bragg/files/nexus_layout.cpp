#include "bragg/files/nexus_layout.hpp"

#include "formats/text/numbers.hpp"

namespace dekko::io {
namespace {

/// `read` fills a buffer with all values, in the stored type.
template <class Read>
std::vector<std::string> texts_from(hid_t type, hid_t space, const Read& read) {
  const hssize_t n = H5Sget_simple_extent_npoints(space);
  const std::size_t width = H5Tget_size(type);
  if (H5Tget_class(type) != H5T_STRING || n < 1 || n > 1024 || width > 4096) return {};
  std::vector<std::string> texts;
  if (H5Tis_variable_str(type) > 0) {
    std::vector<char*> values(n);
    if (read(static_cast<void*>(values.data())) < 0) return {};
    for (char* const value : values) {
      texts.emplace_back(trimmed(value != nullptr ? value : ""));
      H5free_memory(value);
    }
    return texts;
  }
  std::string values(n * width, '\0');
  if (read(values.data()) < 0) return {};
  for (hssize_t i = 0; i < n; ++i) {
    const std::string_view value = std::string_view(values).substr(i * width, width);
    texts.emplace_back(trimmed(value.substr(0, value.find('\0'))));
  }
  return texts;
}

std::vector<std::string> dataset_texts(hid_t dataset) {
  const Handle type(H5Dget_type(dataset));
  return texts_from(type, Handle(H5Dget_space(dataset)), [&](void* to) {
    return H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, to);
  });
}

bool is_numbered(std::string_view name, std::string_view stem) {
  return name.size() > stem.size() && name.starts_with(stem) &&
         name.find_first_not_of("0123456789", stem.size()) == name.npos;
}

class NexusSearch {
 public:
  explicit NexusSearch(LinkedFiles& links) : links_(links) {}

  NexusLayout in_file(const std::filesystem::path& path) {
    const ObjectPlace root{path, "/"};
    std::vector<ObjectPlace> entries;
    NexusLayout chosen;
    for (const ObjectPlace& entry : groups(root, "NXentry", "entry")) {
      NexusLayout found = in_entry(entry);
      for (const ObjectPlace& part : groups(entry, "NXsubentry", "")) {
        if (found.frames.empty() || found.detector.empty()) {
          if (NexusLayout inner = in_entry(part); !inner.frames.empty()) found = std::move(inner);
        }
      }
      if (found.frames.empty()) continue;
      if (entry.name == "/entry" || is_default(root, entry)) return found;
      chosen = std::move(found);
      entries.push_back(entry);
    }
    if (entries.empty()) {
      core::refuse(path.string(), ": has no frames: neither /images, nor an NXentry whose NXdata ",
                   "has a signal, data or data_000001");
    }
    require_one(entries, "entries with frames");
    return chosen;
  }

 private:
  std::optional<ObjectPlace> child(const ObjectPlace& group, const std::string& name) {
    if (name.empty()) return std::nullopt;
    return links_.find({group.file, name[0] == '/' ? name : group.name + "/" + name});
  }

  /// Shorter names first, so that numbers are in order.
  std::vector<std::string> names_in(const ObjectPlace& group) {
    std::vector<std::string> names;
    const auto keep = [](hid_t, const char* name, const H5L_info_t*, void* all) -> herr_t {
      static_cast<std::vector<std::string>*>(all)->emplace_back(name);
      return 0;
    };
    H5Literate(links_.open(group), H5_INDEX_NAME, H5_ITER_INC, nullptr, keep, &names);
    std::ranges::stable_sort(names, {}, &std::string::size);
    return names;
  }

  std::string attribute(const ObjectPlace& place, const char* name) {
    const std::vector<std::string> texts = attribute_texts(links_.open(place), name);
    return texts.empty() ? "" : texts[0];
  }

  bool is_default(const ObjectPlace& parent, const ObjectPlace& group) {
    const std::optional<ObjectPlace> named = child(parent, attribute(parent, "default"));
    return named && named->name == group.name && named->file == group.file;
  }

  /// Those of a class, after the parent's default among them and the group of the usual name, which
  /// needs no class.
  std::vector<ObjectPlace> groups(const ObjectPlace& parent, std::string_view kind,
                                  const std::string& usual) {
    std::vector<ObjectPlace> found;
    const auto add = [&](const ObjectPlace& group) {
      const auto same = [&](const ObjectPlace& g) {
        return g.name == group.name && g.file == group.file;
      };
      if (std::ranges::none_of(found, same)) found.push_back(group);
    };
    const auto add_if_of_kind = [&](const std::string& name) {
      try {
        const std::optional<ObjectPlace> group = child(parent, name);
        if (group && attribute(*group, "NX_class") == kind) add(*group);
      } catch (const InputError&) {  // NOLINT(bugprone-empty-catch)
        // Files link to much that is not needed, such as a camera's snapshots.
      }
    };
    add_if_of_kind(attribute(parent, "default"));
    if (const auto group = child(parent, usual);
        group && H5Iget_type(links_.open(*group)) == H5I_GROUP)
      add(*group);
    for (const std::string& name : names_in(parent)) add_if_of_kind(name);
    return found;
  }

  static void require_one(const std::vector<ObjectPlace>& groups, const char* what) {
    if (groups.size() < 2) return;
    core::refuse(groups[0].file.string(), ": has several ", what,
                 ", which is not supported: ", groups[0].name, " and ", groups[1].name);
  }

  std::vector<ObjectPlace> frames_of(const ObjectPlace& group) {
    const std::string signal = attribute(group, "signal");
    // DECTRIS's master files name the first part as the signal, or "data" though they lack it.
    if (!is_numbered(signal, "data_")) {
      if (const auto data = child(group, signal.empty() ? "data" : signal)) return {*data};
      if (!signal.empty() && signal != "data")
        group.refuse("its signal ", core::quote(signal), " is missing");
    }
    std::vector<ObjectPlace> parts;
    for (const std::string& name : names_in(group)) {
      if (is_numbered(name, "data_")) parts.push_back(child(group, name).value());
    }
    return parts;
  }

  /// Tells frames from a plot, such as a monitor's counts.
  bool are_images(const std::vector<ObjectPlace>& parts) {
    return !parts.empty() &&
           H5Sget_simple_extent_ndims(Handle(H5Dget_space(links_.open(parts[0])))) > 1;
  }

  std::optional<ObjectPlace> detector_of(const ObjectPlace& entry) {
    std::vector<ObjectPlace> all, imaging;
    for (const ObjectPlace& instrument : groups(entry, "NXinstrument", "instrument")) {
      for (const ObjectPlace& detector : groups(instrument, "NXdetector", "detector")) {
        all.push_back(detector);
        // A diode or a fluorescence counter is an NXdetector too.
        if (child(detector, "pixel_mask") || child(detector, "detectorSpecific") ||
            !groups(detector, "NXdetector_module", "").empty()) {
          imaging.push_back(detector);
        }
      }
    }
    const std::vector<ObjectPlace>& likely = imaging.empty() ? all : imaging;
    if (likely.empty()) return std::nullopt;
    if (!likely[0].name.ends_with("/detector")) require_one(likely, "detectors");
    return likely[0];
  }

  /// Returns its name.
  std::string choose_channel(const ObjectPlace& data, NexusLayout& layout) {
    const std::optional<ObjectPlace> axis = child(data, "channel");
    const auto names = axis ? dataset_texts(links_.open(*axis)) : std::vector<std::string>{};
    const std::vector<std::string> slice = attribute_texts(links_.open(data), "default_slice");
    for (int i = 0; i < std::ssize(names); ++i) {
      if (names.size() > 1 && (slice.size() != 4 || slice[1] != names[i])) continue;
      layout.channel = i;
      return names[i];
    }
    return "";
  }

  NexusLayout in_entry(const ObjectPlace& entry) {
    NexusLayout layout;
    std::vector<ObjectPlace> holding;
    for (const ObjectPlace& data : groups(entry, "NXdata", "data")) {
      std::vector<ObjectPlace> parts = frames_of(data);
      const bool is_usual = data.name.ends_with("/data") && !parts.empty();
      if (!is_usual && !are_images(parts)) continue;
      if (holding.empty()) layout.frames = std::move(parts);
      holding.push_back(data);
      if (is_usual || is_default(entry, data)) break;
    }
    if (!holding.empty() && !holding[0].name.ends_with("/data"))
      require_one(holding, "NXdata groups");
    const std::optional<ObjectPlace> detector = detector_of(entry);
    if (holding.empty() && detector) {
      layout.frames = frames_of(*detector);
      if (!are_images(layout.frames)) return {};
      holding = {*detector};
    }
    if (holding.empty()) return {};
    const std::string channel = choose_channel(holding[0], layout);
    layout.data_offset = child(holding[0], "data_offset");
    layout.data_scale_factor = child(holding[0], "data_scale_factor");
    if (!detector) return layout;

    const std::vector<ObjectPlace> channels = groups(*detector, "NXdetector_channel", "");
    if (const auto own = child(*detector, channel + "_channel")) {
      layout.detector = {*own};
    } else if (channels.size() == 1) {
      layout.detector = channels;
    }
    layout.detector.push_back(*detector);
    for (const ObjectPlace& group : layout.detector) {
      for (const std::string& name : names_in(group)) {
        if (name == "pixel_mask" || is_numbered(name, "pixel_mask_"))
          layout.masks.push_back(child(group, name).value());
      }
    }
    // Where a file has both, the older one is a copy.
    if (const auto older = child(*detector, "pixel_mask")
                               ? std::nullopt
                               : child(*detector, "detectorSpecific/pixel_mask"))
      layout.masks.push_back(*older);
    layout.modules = groups(*detector, "NXdetector_module", "");
    return layout;
  }

  LinkedFiles& links_;
};

}  // namespace

NexusLayout nexus_layout(LinkedFiles& links, const std::filesystem::path& path) {
  return NexusSearch(links).in_file(path);
}

std::vector<std::string> attribute_texts(hid_t object, const char* name) {
  if (H5Aexists(object, name) <= 0) return {};
  const Handle attribute(H5Aopen(object, name, H5P_DEFAULT));
  const Handle type(H5Aget_type(attribute));
  return texts_from(type, Handle(H5Aget_space(attribute)),
                    [&](void* to) { return H5Aread(attribute, type, to); });
}

std::string text_at(LinkedFiles& links, const ObjectPlace& place) {
  const std::vector<std::string> texts = dataset_texts(links.open(place));
  return texts.empty() ? "" : texts[0];
}

}  // namespace dekko::io
