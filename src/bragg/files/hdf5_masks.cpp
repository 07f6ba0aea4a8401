#include "bragg/files/hdf5_masks.hpp"

namespace dekko::io {
namespace {

template <class T>
void add_mask_of(DatasetReader& reader, hid_t type, std::uint64_t bad_bits, int frame,
                 std::vector<std::uint8_t>& mask) {
  std::vector<T> values(mask.size());
  // A mask may well be written only where it marks pixels. One of modules has gaps between them.
  const T gap = 1;
  reader.read({{frame * std::ssize(mask), std::ssize(mask), 0}}, type, values.data(), {&gap, true});
  std::transform(values.begin(), values.end(), mask.begin(), mask.begin(),
                 [=](T value, std::uint8_t bad) {
                   if constexpr (std::is_integral_v<T>) value &= static_cast<T>(bad_bits);
                   return bad | (value != 0 ? 1 : 0);
                 });
}

}  // namespace

void add_mask(Datasets& datasets, const ObjectPlace& place, std::uint64_t bad_bits,
              bragg::Detector& detector, std::optional<int> of_frame) {
  const int frame = of_frame.value_or(0);
  DatasetReader reader(datasets, datasets.at(place));
  Extents extents = reader.dataset().extents;
  if (extents.size() == 3 && (of_frame || extents[0] == 1)) extents.erase(extents.begin());
  if (extents != Extents{detector.rows, detector.columns}) {
    place.refuse("the mask is [", core::join(extents, ", "), "], but a frame is [", detector.rows,
                 ", ", detector.columns, "]");
  }
  detector.mask.resize(static_cast<std::size_t>(detector.rows) * detector.columns);
  const Handle stored = reader.value_type();
  const Handle own(H5Tget_native_type(stored, H5T_DIR_ASCEND));
  const bool whole = H5Tget_class(stored) == H5T_INTEGER;
  if (!whole) return add_mask_of<float>(reader, H5T_NATIVE_FLOAT, 0, frame, detector.mask);
  // In its own type, as a conversion would turn -1 into 0.
  switch (H5Tget_size(own)) {
    case 1:
      return add_mask_of<std::uint8_t>(reader, own, bad_bits, frame, detector.mask);
    case 2:
      return add_mask_of<std::uint16_t>(reader, own, bad_bits, frame, detector.mask);
    case 4:
      return add_mask_of<std::uint32_t>(reader, own, bad_bits, frame, detector.mask);
    case 8:
      return add_mask_of<std::uint64_t>(reader, own, bad_bits, frame, detector.mask);
    default:
      place.refuse("has integers of an unknown width");
  }
}

std::vector<std::filesystem::path> add_mask_file(const std::filesystem::path& path,
                                                 bragg::Detector& detector) {
  const Hdf5Lock lock;
  LinkedFiles links(false);
  Datasets datasets(links);
  const std::optional<ObjectPlace> mask = links.find({path, "/mask"});
  if (!mask) core::refuse(path.string(), ": /mask: is missing");
  add_mask(datasets, *mask, ~std::uint64_t{0}, detector);
  return {links.opened().begin(), links.opened().end()};
}

}  // namespace dekko::io
