#include "formats/image/image_stack.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <fstream>
#include <stdexcept>

#include "core/text.hpp"
#include "formats/event_files.hpp"
#include "formats/hdf5/dataset_reader.hpp"
#include "formats/image/image_formats.hpp"

namespace dekko::io {
namespace {

using core::concat;

hid_t value_type(int value_bytes) {
  return value_bytes == 4 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
}

class Hdf5Stack final : public ImageStack {
 public:
  Hdf5Stack(const std::filesystem::path& path, const std::string& name,
            std::initializer_list<int> ranks)
      : ImageStack(concat(path.string(), ": ", name)) {
    const Hdf5Lock lock;
    const std::optional<ObjectPlace> place = links_.find({path, name});
    if (!place) refuse("is missing");
    const Dataset& dataset = datasets_.at(*place);
    reader_ = std::make_unique<DatasetReader>(datasets_, dataset);
    // h5py stores a bool as an enumeration.
    const Handle type = reader_->value_type();
    const H5T_class_t kind = H5Tget_class(type);
    if (kind != H5T_INTEGER && kind != H5T_FLOAT) refuse("must hold integers or real numbers");
    Extents lengths = dataset.extents;
    if (lengths.empty() && dataset.size == 0) refuse("is empty");
    if (std::ranges::count(ranks, std::ssize(lengths)) == 0) {
      refuse(
          concat("must have ", core::join(ranks, " or "), " dimensions, but has ", lengths.size()));
    }
    lengths.insert(lengths.begin(), 3 - lengths.size(), 1);
    describe({lengths[0], lengths[1], lengths[2]}, kind == H5T_FLOAT,
             static_cast<int>(H5Tget_size(type)));
    type_ = value_type(value_bytes());
  }

  std::vector<std::filesystem::path> files() const override {
    return {links_.opened().begin(), links_.opened().end()};
  }

 private:
  void read_into(const Slab& slab, void* values) override {
    const bool is_band = slab.shape.rows < shape().rows;
    std::vector<Run> runs(is_band ? slab.shape.frames : 1);
    for (std::int64_t i = 0; i < std::ssize(runs); ++i) {
      runs[i] = {(slab.first_frame + i) * shape().sites() + slab.first_row * shape().columns,
                 is_band ? slab.shape.sites() : slab.shape.size(), i * slab.shape.sites()};
    }
    reader_->read(std::move(runs), type_, values);
  }

  LinkedFiles links_;
  Datasets datasets_{links_};
  std::unique_ptr<DatasetReader> reader_;
  hid_t type_ = -1;
};

}  // namespace

bool StoredNumber::is_known() const {
  const bool whole = kind == 'i' || kind == 'u';
  return (whole || (kind == 'f' && bytes > 1)) && bytes <= 8 &&
         std::has_single_bit(static_cast<unsigned>(bytes));
}

void StoredNumber::widen(void* values, std::size_t n, int value_bytes) const {
  const Hdf5Lock lock;
  const hid_t real = bytes == 8 ? H5T_IEEE_F64LE : H5T_IEEE_F32LE;
  const Handle type(H5Tcopy(kind == 'f' ? real : kind == 'i' ? H5T_STD_I64LE : H5T_STD_U64LE));
  if (kind == 'f' && bytes == 2) {
    H5Tset_fields(type, 15, 10, 5, 0, 10);
    H5Tset_ebias(type, 15);
  }
  H5Tset_size(type, bytes);
  H5Tset_order(type, big_endian ? H5T_ORDER_BE : H5T_ORDER_LE);
  if (H5Tconvert(type, value_type(value_bytes), n, values, nullptr, H5P_DEFAULT) < 0) {
    throw std::runtime_error("numbers cannot be converted: " + hdf5_cause());
  }
}

std::unique_ptr<ImageStack> ImageStack::open(const std::filesystem::path& path,
                                             std::int64_t memory_limit) {
  using namespace std::string_view_literals;
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) {
    core::refuse(path.string(), ": ", error ? error.message() : "is not a regular file");
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) core::refuse(path.string(), ": ", std::strerror(errno));
  std::string magic(9, '\0');
  file.read(magic.data(), std::ssize(magic));
  if (magic.starts_with("\x93NUMPY")) return open_npy(path);
  if (magic == "SIMPLE  =") return open_fits(path);
  for (const std::string_view tiff : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (magic.starts_with(tiff)) return open_tiff(path, memory_limit);
  }
  refuse_other_formats(path, magic);
  core::refuse(path.string(), ": is not an HDF5, NPY, TIFF or FITS file",
               magic.starts_with("\x1f\x8b") || magic.starts_with("PK") ? "; unpack it first" : "");
}

std::unique_ptr<ImageStack> ImageStack::open(const std::filesystem::path& path,
                                             const std::string& dataset,
                                             std::initializer_list<int> ranks) {
  return std::make_unique<Hdf5Stack>(path, dataset, ranks);
}

void ImageStack::describe(const Shape& shape, bool is_real, int bytes) {
  const std::string text = concat("[", shape.frames, ", ", shape.rows, ", ", shape.columns, "]");
  if (std::min({shape.frames, shape.rows, shape.columns}) < 1) {
    refuse("has an empty axis: its shape is " + text);
  }
  if (shape.frames > (std::int64_t{1} << 56) / shape.rows / shape.columns) {
    refuse("has the impossible shape " + text);
  }
  shape_ = shape;
  value_bytes_ = bytes <= (is_real ? 4 : 2) ? 4 : 8;
  has_long_integers_ = !is_real && bytes > 4;
}

void ImageStack::refuse(const std::string& cause) const { core::refuse(name_, ": ", cause); }

HostImage ImageStack::read(const Slab& slab) {
  const auto filled = [&](auto values) {
    read_into(slab, values.data());
    return HostImage{slab.shape, std::move(values)};
  };
  if (value_bytes_ == 4) return filled(std::vector<float>(slab.shape.size()));
  HostImage image = filled(std::vector<double>(slab.shape.size()));
  if (!has_long_integers_) return image;
  const auto& values = std::get<std::vector<double>>(image.values);
  const auto rounded =
      std::find_if(values.begin(), values.end(), [](double x) { return std::abs(x) >= 0x1p53; });
  if (rounded != values.end()) {
    refuse("the integer at " + place_in(slab, rounded - values.begin()) +
           " is 2^53 or more, and float64 may round it");
  }
  return image;
}

std::string place_in(const Slab& slab, std::int64_t index) {
  return concat("[", slab.first_frame + index / slab.shape.sites(), ", ",
                slab.first_row + index % slab.shape.sites() / slab.shape.columns, ", ",
                index % slab.shape.columns, "]");
}

}  // namespace dekko::io
