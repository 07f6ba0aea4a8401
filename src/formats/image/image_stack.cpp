#include "formats/image/image_stack.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include "core/text.hpp"
#include "formats/event_files.hpp"
#include "formats/hdf5/dataset_reader.hpp"
#include "formats/image/image_formats.hpp"
#include "formats/packed_file.hpp"

namespace dekko::io {
namespace {

using core::concat;

hid_t value_type(int value_bytes) {
  return value_bytes == 4 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
}

class Hdf5Stack final : public ImageStack {
 public:
  Hdf5Stack(const std::filesystem::path& path, const std::string& name, Ranks ranks)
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
    const Extents& lengths = dataset.extents;
    if (lengths.empty() && dataset.size == 0) refuse("is empty");
    describe({lengths.begin(), lengths.end()}, kind == H5T_FLOAT,
             static_cast<int>(H5Tget_size(type)), ranks);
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

/// The libraries read at any place, which a packed stream does not allow.
std::shared_ptr<ScratchFile> unpacked_copy(const std::filesystem::path& path) {
  PackedFile packed(path);
  auto copy = std::make_shared<ScratchFile>(path.string());
  std::vector<char> piece(1 << 16);
  while (const std::size_t n = packed.read(piece)) copy->append({piece.data(), n});
  return copy;
}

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
                                             std::int64_t memory_limit, const ImageChoice& choice) {
  using namespace std::string_view_literals;
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) {
    core::refuse(path.string(), ": ", error ? error.message() : "is not a regular file");
  }
  PackedFile start(path);
  std::string magic(9, '\0');
  start.read(magic);
  const auto file = [&] {
    return ImageFile{path, path.string(), start.is_packed() ? unpacked_copy(path) : nullptr};
  };
  if (magic == "SIMPLE  =") return open_fits(file(), choice);
  if (magic.starts_with("\x93NUMPY")) return open_npy(file(), Ranks::stack);
  if (magic.starts_with("\x89PNG")) return open_png(file());
  for (const std::string_view tiff : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (magic.starts_with(tiff)) return open_tiff(file(), memory_limit);
  }
  refuse_other_formats(path, magic);
  if (start.is_packed()) {
    core::refuse(path.string(), ": holds no NPY, TIFF, PNG or FITS file; unpack it first");
  }
  core::refuse(path.string(), ": is not an HDF5, NPY, NPZ, TIFF, PNG or FITS file");
}

std::unique_ptr<ImageStack> ImageStack::open(const std::filesystem::path& path,
                                             const std::string& dataset, Ranks ranks) {
  return std::make_unique<Hdf5Stack>(path, dataset, ranks);
}

void ImageStack::describe(std::vector<std::int64_t> lengths, bool is_real, int bytes, Ranks ranks) {
  const std::size_t rank = lengths.size();
  const auto require = [&](Ranks these, bool fits, const char* wanted) {
    if (ranks == these && !fits) refuse(concat("must have ", wanted, ", but has ", rank));
  };
  require(Ranks::column, rank == 1, "1 dimension");
  require(Ranks::map, rank == 0 || rank == 2, "0 or 2 dimensions");
  require(Ranks::stack, rank >= 2, "2 or more dimensions");
  require(Ranks::scene, rank != 1, "0, or 2 or more dimensions");
  const std::string text = concat("[", core::join(lengths, ", "), "]");
  std::int64_t size = 1;
  for (const std::int64_t length : lengths) {
    if (length < 1) refuse("has an empty axis: its shape is " + text);
    if (length > (std::int64_t{1} << 56) / size) refuse("has the impossible shape " + text);
    size *= length;
  }
  if (rank < 2) lengths.insert(lengths.begin(), 2 - rank, 1);
  heading_.axes.assign(lengths.begin(), lengths.end() - 2);
  shape_ = {size / lengths.end()[-2] / lengths.back(), lengths.end()[-2], lengths.back()};
  value_bytes_ = bytes <= (is_real ? 4 : 2) ? 4 : 8;
  has_long_integers_ = !is_real && bytes > 4;
}

void ImageStack::refuse(const std::string& cause) const { core::refuse(name_, ": ", cause); }

HostImage ImageStack::read(const Slab& slab) {
  const auto filled = [&](auto values) {
    read_into(slab, values.data());
    return HostImage{slab.shape, std::move(values)};
  };
  if (value_bytes_ == 4) return filled(Staged<float>(slab.shape.size()));
  HostImage image = filled(Staged<double>(slab.shape.size()));
  if (!has_long_integers_) return image;
  const auto& values = std::get<Staged<double>>(image.values);
  const double* const rounded =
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
