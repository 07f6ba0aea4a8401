#include "bragg/files/frame_sources.hpp"

#include <algorithm>

namespace dekko::io {
namespace {

/// H5Pget_virtual_filename or its like.
template <class Get>
std::string mapping_text(Get get, hid_t creation, std::size_t index) {
  std::string text =
      name_from([&](char* name, std::size_t size) { return get(creation, index, name, size); });
  for (std::size_t at = 0; (at = text.find("%%", at)) != std::string::npos;) text.erase(at++, 1);
  return text;
}

/// Nothing unless `space` selects whole frames of this shape.
std::optional<FrameSelection> whole_frames(hid_t space, const Shape& shape) {
  if (H5Sget_select_type(space) == H5S_SEL_ALL) {
    return FrameSelection{0, bragg::Blocks::max_frames, 1, bragg::Blocks::max_frames};
  }
  std::array<hsize_t, 3> start{}, stride{}, count{}, block{};
  if (H5Sget_simple_extent_ndims(space) != 3 || H5Sis_regular_hyperslab(space) <= 0 ||
      H5Sget_regular_hyperslab(space, start.data(), stride.data(), count.data(), block.data()) <
          0) {
    return std::nullopt;
  }
  const auto covers = [&](int axis, std::int64_t size) {
    return start[axis] == 0 && count[axis] * block[axis] == static_cast<hsize_t>(size) &&
           (count[axis] == 1 || stride[axis] == block[axis]);
  };
  if (!covers(1, shape.rows) || !covers(2, shape.columns) || block[0] == 0) return std::nullopt;
  const auto bounded = [](hsize_t n) {
    return static_cast<std::int64_t>(std::min<hsize_t>(n, bragg::Blocks::max_frames));
  };
  return FrameSelection{bounded(start[0]), bounded(std::max(stride[0], block[0])),
                        bounded(count[0]), bounded(block[0])};
}

bool is_bitshuffle_lz4(hid_t creation, hid_t type, const Shape& shape) {
  std::array<hsize_t, 3> chunk{};
  std::array<unsigned, 8> parameters{};
  std::size_t n = parameters.size();
  const auto size = [](std::int64_t length) { return static_cast<hsize_t>(length); };
  return H5Pget_layout(creation) == H5D_CHUNKED && H5Pget_chunk(creation, 3, chunk.data()) == 3 &&
         chunk == std::array{size(1), size(shape.rows), size(shape.columns)} &&
         H5Pget_nfilters(creation) == 1 &&
         H5Pget_filter2(creation, 0, nullptr, &n, parameters.data(), 0, nullptr, nullptr) ==
             bitshuffle_filter &&
         parameters[4] == 2 && parameters[2] == H5Tget_size(type) && H5Tget_size(type) <= 4 &&
         H5Tget_order(type) != H5T_ORDER_BE;
}

}  // namespace

FrameSources::FrameSources(LinkedFiles& files, const std::filesystem::path& master,
                           const std::vector<ObjectPlace>& datasets)
    : files_(files), joined_{{master, "frames"}, 0, false, true} {
  for (const ObjectPlace& place : datasets) {
    const FrameSource& source = add(place, 0);
    const std::int64_t n = source.frames;
    if (n > 0) joined_.mappings.push_back({{joined_.frames, n, 1, n}, {0, n, 1, n}, &source});
    joined_.frames += n;
  }
  shape_.frames = joined_.frames;
  if (shape_.frames < 1 || shape_.frames > bragg::Blocks::max_frames) {
    core::refuse(master.string(), ": has ", shape_.frames, " frames; the limits are 1 to ",
                 bragg::Blocks::max_frames);
  }
}

void FrameSources::check_frames(FrameSource& source, hid_t dataset) {
  const ObjectPlace& place = source.place;
  if (H5Iget_type(dataset) != H5I_DATASET) place.refuse("must be a dataset of frames");
  const Handle stored(H5Dget_type(dataset));
  if (H5Tget_class(stored) != H5T_INTEGER) {
    place.refuse("pixels must be integers",
                 H5Tget_class(stored) == H5T_FLOAT ? ", not floats" : "");
  }
  std::vector<hsize_t> extents = extents_of(Handle(H5Dget_space(dataset)));
  if (extents.size() == 2) extents.insert(extents.begin(), 1);
  if (extents.size() != 3)
    place.refuse("must be [frame, row, column], but has ", extents.size(), " dimensions");
  const auto length = [&](int axis) {
    return static_cast<std::int64_t>(std::min<hsize_t>(extents[axis], INT64_MAX));
  };
  const Shape shape{length(0), length(1), length(2)};
  // HDF5 narrows 64 bits to the nearest value, which is then out of the valid range.
  const bragg::PixelType type{static_cast<int>(std::min<std::size_t>(H5Tget_size(stored), 4)),
                              H5Tget_sign(stored) != H5T_SGN_NONE};
  try {
    bragg::check_format(type, shape);
  } catch (const InputError& error) {
    place.refuse(error.what());
  }
  if (shape_.rows == 0) {
    shape_ = shape;
    type_ = type;
  } else if (shape.rows != shape_.rows || shape.columns != shape_.columns || type != type_) {
    place.refuse("its frames differ in size or type from those of ", sources_.front().place.name,
                 " in ", sources_.front().place.file.string());
  }
  source.frames = shape.frames;
}

const FrameSource& FrameSources::add(const ObjectPlace& place, int depth) {
  // A virtual dataset may name one source for each of its frames.
  for (auto known = sources_.rbegin(); known != sources_.rend() && known - sources_.rbegin() < 64;
       ++known) {
    if (known->place.name == place.name && known->place.file == place.file) return *known;
  }
  if (depth > 8) place.refuse("virtual datasets are nested too deeply");
  FrameSource& source = sources_.emplace_back(FrameSource{place});
  const Handle dataset = files_.open(place);
  check_frames(source, dataset);
  const Handle creation(H5Dget_create_plist(dataset));
  if (H5Pget_layout(creation) == H5D_VIRTUAL) map(source, creation, depth);
  if (source.is_mapped) return source;

  source.is_packed = is_bitshuffle_lz4(creation, Handle(H5Dget_type(dataset)), shape_);
  any_packed_ |= source.is_packed;
  if (!source.is_packed) LinkedFiles::check_storage(place, dataset);
  const auto frames = static_cast<double>(source.frames);
  stored_frames_ += frames;
  stored_bytes_ += source.is_packed ? static_cast<double>(H5Dget_storage_size(dataset))
                                    : frames * static_cast<double>(shape_.sites() * type_.bytes);
  return source;
}

void FrameSources::map(FrameSource& source, hid_t creation, int depth) {
  std::size_t count = 0;
  H5Pget_virtual_count(creation, &count);
  std::vector<ObjectPlace> targets;
  source.is_mapped = true;
  for (std::size_t i = 0; i < count; ++i) {
    targets.push_back(files_.follow(source.place,
                                    mapping_text(H5Pget_virtual_filename, creation, i),
                                    mapping_text(H5Pget_virtual_dsetname, creation, i)));
    const auto here = whole_frames(Handle(H5Pget_virtual_vspace(creation, i)), shape_);
    const auto there = whole_frames(Handle(H5Pget_virtual_srcspace(creation, i)), shape_);
    if (here && there) source.mappings.push_back({*here, *there, nullptr});
    source.is_mapped &= here && there;
  }
  // Frames that are put together from parts are left to HDF5.
  if (!source.is_mapped) return source.mappings.clear();
  for (std::size_t i = 0; i < count; ++i) source.mappings[i].source = &add(targets[i], depth + 1);
}

std::int64_t FrameSources::mean_frame_bytes() const {
  const double most = 2. * static_cast<double>(shape_.sites() * type_.bytes);
  return static_cast<std::int64_t>(std::min(stored_bytes_ / std::max(stored_frames_, 1.), most));
}

FrameSources::Location FrameSources::locate(std::int64_t frame) const {
  Location at{&joined_, frame};
  for (int depth = 0; at.source->is_mapped; ++depth) {
    if (depth > 16) at.source->place.refuse("is a virtual dataset that leads in a circle");
    const std::vector<FrameSource::Mapping>& mappings = at.source->mappings;
    const auto holds = [&](const FrameSource::Mapping& m) { return m.here.rank_of(at.frame) >= 0; };
    // Mappings are mostly of one length and in order, so the search starts where that would put it.
    const auto guess = mappings.begin() + at.frame * std::ssize(mappings) / at.source->frames;
    auto found = std::find_if(guess, mappings.end(), holds);
    if (found == mappings.end()) found = std::find_if(mappings.begin(), mappings.end(), holds);
    if (found == mappings.end()) at.source->place.refuse("frame ", frame, " has no source");
    at = {found->source, found->there.nth(found->here.rank_of(at.frame))};
    if (at.frame >= at.source->frames) {
      at.source->place.refuse("ends after ", at.source->frames, " frames, so frame ", frame,
                              " is missing");
    }
  }
  return at;
}

}  // namespace dekko::io
