#include "bragg/files/frame_sources.hpp"

#include <bit>
#include <climits>
#include <cmath>
#include <cstring>

namespace dekko::io {
namespace {

/// In place, from float32 to int32. Halves go to the even count, so that they add no bias.
void round_to_counts(std::byte* pixels, std::int64_t n) {
  for (; n > 0; --n, pixels += 4) {
    float value = 0;
    std::memcpy(&value, pixels, 4);
    const std::int32_t count = !(value > -0x1p31F) ? INT_MIN
                               : value >= 0x1p31F  ? INT_MAX
                                                   : static_cast<std::int32_t>(std::rint(value));
    std::memcpy(pixels, &count, 4);
  }
}

}  // namespace

FrameSources::FrameSources(Datasets& datasets, const std::filesystem::path& master,
                           const std::vector<ObjectPlace>& places, std::optional<int> channel,
                           bool widens)
    : datasets_(datasets), channel_(channel), widens_(widens) {
  std::set<const Dataset*> seen;
  for (const ObjectPlace& place : places) {
    const Dataset& dataset = *parts_.emplace_back(&datasets.at(place));
    check_frames(dataset);
    add_stored(dataset, seen);
    starts_.push_back(starts_.back() + dataset.size / shape_.sites() / channels_);
  }
  shape_.frames = starts_.back();
  if (shape_.frames < 1 || shape_.frames > bragg::Blocks::max_frames) {
    core::refuse(master.string(), ": has ", shape_.frames, " frames; the limits are 1 to ",
                 bragg::Blocks::max_frames);
  }
}

void FrameSources::check_frames(const Dataset& dataset) {
  const ObjectPlace& place = dataset.place;
  if (dataset.has_mixed_types) place.refuse("its sources differ in type");
  if (const H5T_class_t kind = H5Tget_class(dataset.type);
      kind != H5T_INTEGER && kind != H5T_FLOAT) {
    place.refuse("pixels must be integers or floats");
  }
  const bool has_floats = H5Tget_class(dataset.type) == H5T_FLOAT;
  Extents extents = dataset.extents;
  if (extents.size() == 2) extents.insert(extents.begin(), 1);
  const std::int64_t channels = extents.size() == 4 ? extents[1] : 1;
  if (extents.size() == 4) {
    if (channel_ ? *channel_ >= channels : channels != 1) {
      place.refuse("has ", channels, " channels or modules on its second axis, and the attribute ",
                   "default_slice names none of them");
    }
    extents.erase(extents.begin() + 1);
  }
  if (extents.size() != 3)
    place.refuse("must be [frame, row, column], but has ", extents.size(), " dimensions");
  const Shape shape{extents[0], extents[1], extents[2]};
  // HDF5 narrows 64 bits to the nearest value, which is then out of the valid range.
  const std::size_t width = H5Tget_size(dataset.type);
  const bragg::PixelType type{has_floats ? 4 : static_cast<int>(std::min<std::size_t>(width, 4)),
                              has_floats || H5Tget_sign(dataset.type) != H5T_SGN_NONE};
  try {
    bragg::check_format(type, shape);
  } catch (const InputError& error) {
    place.refuse(error.what());
  }
  is_widened_ |= dataset.declared_width > width;
  if (shape_.rows == 0) {
    shape_ = shape;
    type_ = type;
    channels_ = channels;
    has_floats_ = has_floats;
    widens_ |= has_floats;
  } else if (shape.rows != shape_.rows || shape.columns != shape_.columns || type != type_ ||
             channels != channels_ || has_floats != has_floats_) {
    place.refuse("its frames differ in size or type from those of ", parts_[0]->place.name, " in ",
                 parts_[0]->place.file.string());
  }
}

void FrameSources::add_stored(const Dataset& dataset, std::set<const Dataset*>& seen) {
  if (!seen.insert(&dataset).second) return;
  for (const Dataset::Mapping& mapping : dataset.mappings) add_stored(*mapping.source, seen);
  if (dataset.layout == Dataset::Layout::mapped) return;
  Extents frame{1, shape_.rows, shape_.columns};
  if (dataset.extents.size() == 4) frame.insert(frame.begin(), 1);
  const bool is_packed = !widens_ && dataset.chunk == frame &&
                         std::equal(frame.end() - 2, frame.end(), dataset.extents.end() - 2) &&
                         dataset.filters.size() == 1 &&
                         dataset.filters[0].id == Filter::bitshuffle &&
                         dataset.filters[0].parameters[4] == 2 &&
                         dataset.filters[0].parameters[2] == dataset.declared_width &&
                         dataset.declared_width <= 4 && H5Tget_order(dataset.type) != H5T_ORDER_BE;
  if (is_packed) packed_.insert(&dataset);
  stored_values_ += static_cast<double>(dataset.size);
  stored_bytes_ += is_packed ? static_cast<double>(H5Dget_storage_size(datasets_.open(dataset)))
                             : static_cast<double>(dataset.size) * type().bytes;
}

std::int64_t FrameSources::mean_frame_bytes() const {
  const double each = std::min(stored_bytes_ / std::max(stored_values_, 1.), 2. * type().bytes);
  return static_cast<std::int64_t>(each * static_cast<double>(shape_.sites()));
}

std::size_t FrameSources::part_holding(std::int64_t frame) const {
  return std::ranges::upper_bound(starts_, frame) - starts_.begin() - 1;
}

std::int64_t FrameSources::start_of(std::int64_t frame, std::size_t part) const {
  const int channel = channels_ > 1 ? channel_.value_or(0) : 0;
  return ((frame - starts_[part]) * channels_ + channel) * shape_.sites();
}

std::optional<FrameSources::Location> FrameSources::packed_at(std::int64_t frame) const {
  if (packed_.empty()) return std::nullopt;
  const std::size_t part = part_holding(frame);
  const std::int64_t sites = shape_.sites();
  Dataset::Stored stored;
  std::vector<Run> unmapped;
  parts_[part]->locate({{start_of(frame, part), sites, 0}}, stored, unmapped);
  if (stored.size() != 1 || !packed_.contains(stored[0].first)) return std::nullopt;
  const Run run = stored[0].second[0];
  if (run.length != sites || run.index % sites != 0) return std::nullopt;
  return Location{stored[0].first, run.index / sites};
}

void FrameSources::read(std::int64_t first, std::int64_t count, std::byte* to) {
  const std::int64_t sites = shape_.sites();
  const bragg::PixelType pixel = type();
  const Handle type = [&] {
    const Hdf5Lock lock;
    return has_floats_ ? Handle(H5Tcopy(H5T_NATIVE_FLOAT))
                       : integer_type(pixel.bytes, pixel.is_signed);
  }();
  // On a little-endian machine, its first bytes serve any width.
  const std::int64_t invalid = has_floats_       ? std::bit_cast<std::int32_t>(std::nanf(""))
                               : pixel.is_signed ? pixel.lowest()
                                                 : pixel.highest();
  bool has_gaps = false;
  for (const std::int64_t end = first + count; first < end;) {
    const std::size_t part = part_holding(first);
    const Dataset& dataset = *parts_[part];
    const std::int64_t start = start_of(first, part);
    std::int64_t n = channels_ > 1 ? 1 : std::min(end, starts_[part + 1]) - first;
    if (n > 1 && !has_gaps) {
      Dataset::Stored stored;
      std::vector<Run> unmapped;
      dataset.locate({{start, n * sites, 0}}, stored, unmapped);
      has_gaps = !unmapped.empty();
    }
    // A frame that has no source at all is an error, so frames with gaps go one by one.
    if (has_gaps) n = 1;
    if (!reader_ || &reader_->dataset() != &dataset) reader_.emplace(datasets_, dataset);
    reader_->read({{start, n * sites, 0}}, type, to, {&invalid});
    if (has_floats_) round_to_counts(to, n * sites);
    first += n;
    to += n * sites * pixel.bytes;
  }
}

}  // namespace dekko::io
