#include "dekko/io/hdf5_reader.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>
#include <set>

#include "core/near_names.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "formats/event_files.hpp"
#include "formats/hdf5/hdf5_storage.hpp"

namespace dekko::io {
namespace {

using core::concat;

std::string text_attribute(hid_t object, const char* name) {
  if (H5Aexists(object, name) <= 0) return {};
  const Handle attribute(H5Aopen(object, name, H5P_DEFAULT));
  const Handle type(H5Aget_type(attribute));
  if (H5Tget_class(type) != H5T_STRING ||
      H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute))) != 1) {
    return {};
  }
  if (H5Tis_variable_str(type) > 0) {
    char* characters = nullptr;
    if (H5Aread(attribute, type, &characters) < 0 || characters == nullptr) return {};
    std::string text = characters;
    H5free_memory(characters);
    return text;
  }
  std::string text(H5Tget_size(type), '\0');
  if (H5Aread(attribute, type, text.data()) < 0) return {};
  return text.substr(0, text.find('\0'));
}

}  // namespace

struct Hdf5Reader::File {
  std::string path;
  Handle id;
  /// Naming one of these calls HDF5, which needs the lock.
  hid_t float_type = H5T_NATIVE_FLOAT, double_type = H5T_NATIVE_DOUBLE;
  std::map<std::string, Handle> datasets;  ///< Kept open for their chunk caches.
  std::set<std::string> sound;             ///< Datasets whose storage has been checked.
  mutable std::map<std::string, std::set<std::string>> sought;  ///< Names, by their group.

  [[noreturn]] void refuse(const std::string& place, const std::string& cause) const {
    core::refuse(path, ": ", place, ": ", cause);
  }

  bool has(const std::string& name) const {
    const std::size_t slash = name.rfind('/');
    if (slash != std::string::npos && slash > 0 && !has(name.substr(0, slash))) return false;
    if (slash != std::string::npos) sought[name.substr(0, slash)].insert(name.substr(slash + 1));
    if (H5Lexists(id, name.c_str(), H5P_DEFAULT) <= 0) return false;
    if (H5Oexists_by_name(id, name.c_str(), H5P_DEFAULT) <= 0) {
      refuse(name, "is a link that leads nowhere" + external_target(name));
    }
    return true;
  }

  /// ": FILE, OBJECT" for an external link.
  std::string external_target(const std::string& name) const {
    H5L_info_t info{};
    if (H5Lget_info(id, name.c_str(), &info, H5P_DEFAULT) < 0 || info.type != H5L_TYPE_EXTERNAL) {
      return {};
    }
    std::vector<char> value(info.u.val_size);
    const char* file = nullptr;
    const char* object = nullptr;
    if (H5Lget_val(id, name.c_str(), value.data(), value.size(), H5P_DEFAULT) < 0 ||
        H5Lunpack_elink_val(value.data(), value.size(), nullptr, &file, &object) < 0) {
      return {};
    }
    return concat(": ", file, ", ", object);
  }

  std::vector<hsize_t> extents(const std::string& name) {
    return extents_of(Handle(H5Dget_space(open(name))));
  }

  Handle open_with_cache(const std::string& name, std::size_t bytes) const {
    const Handle access(H5Pcreate(H5P_DATASET_ACCESS));
    H5Pset_chunk_cache(access, H5D_CHUNK_CACHE_NSLOTS_DEFAULT, bytes, 1);
    Handle dataset(H5Dopen2(id, name.c_str(), access));
    if (dataset < 0) refuse(name, hdf5_cause());
    return dataset;
  }

  hid_t open(const std::string& name) {
    Handle& dataset = datasets[name];
    if (dataset >= 0) return dataset;
    if (!has(name)) refuse(name, "is missing");
    // Room for one large chunk, which every batch would otherwise unpack again.
    dataset = open_with_cache(name, 8 << 20);
    // Plain chunks go straight to their place.
    const Handle creation(H5Dget_create_plist(dataset));
    if (H5Pget_layout(creation) == H5D_CHUNKED && H5Pget_nfilters(creation) == 0 &&
        extents(name).size() == 1) {
      dataset = Handle();
      dataset = open_with_cache(name, 0);
    }
    return dataset;
  }

  hid_t open_for_reading(const std::string& name) {
    const hid_t dataset = open(name);
    if (sound.contains(name)) return dataset;
    if (const std::string fault = storage_of(dataset).fault; !fault.empty()) refuse(name, fault);
    sound.insert(name);
    return dataset;
  }

  /// The extents of n entries of the first dimension.
  std::vector<hsize_t> extents_of_part(const std::string& name, hsize_t n) {
    const Hdf5Lock lock;
    open_for_reading(name);
    std::vector<hsize_t> count = extents(name);
    if (count.empty()) refuse(name, "must be an array");
    count[0] = n;
    return count;
  }

  void read_into(const std::string& name, hid_t type, hsize_t first, hsize_t n, void* values) {
    const Hdf5Lock lock;
    const std::vector<hsize_t> count = extents_of_part(name, n);
    std::vector<hsize_t> start(count.size());
    start[0] = first;
    const hid_t dataset = open(name);
    const Handle in_file(H5Dget_space(dataset));
    const Handle in_memory(H5Screate_simple(static_cast<int>(count.size()), count.data(), nullptr));
    if (H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr) <
            0 ||
        H5Dread(dataset, type, in_memory, in_file, H5P_DEFAULT, values) < 0) {
      refuse(name, "cannot be read: " + hdf5_cause());
    }
  }

  /// Takes the memory without the lock, so that a writer need not wait for that.
  template <class T>
  std::vector<T> read(const std::string& name, hid_t type, hsize_t first, hsize_t n) {
    if (n == 0) return {};
    const std::vector<hsize_t> count = extents_of_part(name, n);
    std::vector<T> values(std::reduce(count.begin(), count.end(), hsize_t{1}, std::multiplies()));
    read_into(name, type, first, n, values.data());
    return values;
  }

  void check_format() const {
    if (H5Aexists(id, "dekko_format") <= 0) return;
    const Handle attribute(H5Aopen(id, "dekko_format", H5P_DEFAULT));
    double format = 0;
    if (H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute))) != 1 ||
        H5Aread(attribute, H5T_NATIVE_DOUBLE, &format) < 0) {
      refuse("dekko_format", "must be one number");
    }
    if (format != file_format) {
      refuse("dekko_format",
             concat("is ", format, ", but this release reads format ", file_format));
    }
  }
};

Hdf5Reader::Hdf5Reader(const std::filesystem::path& path) {
  const Hdf5Lock lock;
  file_ = std::make_unique<File>();
  const Handle access = file_access();
  file_->path = path.string();
  file_->id = Handle(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access));
  if (file_->id < 0) {
    refuse_other_formats(path);
    refuse("cannot be opened as HDF5", hdf5_cause());
  }
  file_->check_format();
}

Hdf5Reader::~Hdf5Reader() = default;

bool Hdf5Reader::is_hdf5(const std::filesystem::path& path) {
  const Hdf5Lock lock;
  return H5Fis_hdf5(path.c_str()) > 0;
}

const std::string& Hdf5Reader::path() const { return file_->path; }

bool Hdf5Reader::has(const std::string& name) const {
  const Hdf5Lock lock;
  return file_->has(name);
}

std::vector<std::string> Hdf5Reader::members(const std::string& group) const {
  const Hdf5Lock lock;
  std::vector<std::string> names;
  if (group != "/" && !file_->has(group)) return names;
  const Handle id(H5Gopen2(file_->id, group.c_str(), H5P_DEFAULT));
  if (id < 0) refuse(group, "must be a group of datasets, one for each column");
  const auto keep = [](hid_t, const char* name, const H5L_info_t*, void* list) -> herr_t {
    static_cast<std::vector<std::string>*>(list)->emplace_back(name);
    return 0;
  };
  if (H5Literate(id, H5_INDEX_NAME, H5_ITER_INC, nullptr, keep, &names) < 0) {
    refuse(group, "cannot be read: " + hdf5_cause());
  }
  return names;
}

std::vector<std::string> Hdf5Reader::warnings() const {
  const Hdf5Lock lock;
  std::vector<std::string> lines;
  for (const auto& [group, names] : std::map(file_->sought)) {
    const std::string absolute = group.empty() ? "/" : group;
    if (Handle(H5Gopen2(file_->id, absolute.c_str(), H5P_DEFAULT)) < 0) continue;
    for (const std::string& line :
         near_name_warnings(group, members(absolute), {names.begin(), names.end()})) {
      lines.push_back(concat(path(), ": ", line));
    }
  }
  return lines;
}

std::int64_t Hdf5Reader::length(const std::string& dataset, std::string_view unit) const {
  return shape(dataset, 1, unit)[0];
}

std::vector<std::int64_t> Hdf5Reader::shape(const std::string& dataset, int rank,
                                            std::string_view unit) const {
  const Hdf5Lock lock;
  const hid_t id = file_->open(dataset);
  const H5T_class_t kind = H5Tget_class(Handle(H5Dget_type(id)));
  if (kind != H5T_INTEGER && kind != H5T_FLOAT) refuse(dataset, "must hold numbers");
  const std::vector<hsize_t> extents = file_->extents(dataset);
  if (std::ssize(extents) != rank) {
    refuse(dataset, concat("must have ", rank, rank == 1 ? " dimension" : " dimensions",
                           ", but has ", extents.size()));
  }
  if (const auto fault = unit_fault(text_attribute(id, "units"), unit)) refuse(dataset, *fault);
  std::vector<std::int64_t> sizes(extents.begin(), extents.end());
  for (const std::int64_t size : sizes) {
    if (size < 0) refuse(dataset, "has an impossible length");
  }
  return sizes;
}

std::filesystem::path Hdf5Reader::file_of(const std::string& name) const {
  const Hdf5Lock lock;
  const Handle object(H5Oopen(file_->id, name.c_str(), H5P_DEFAULT));
  if (object < 0) refuse(name, hdf5_cause());
  return file_holding(object);
}

std::vector<std::filesystem::path> Hdf5Reader::files() const {
  const Hdf5Lock lock;
  std::vector<std::filesystem::path> files{file_->path};
  for (const auto& [name, dataset] : file_->datasets) {
    if (dataset >= 0) add_new(files, storage_of(dataset).files);
  }
  return files;
}

std::vector<std::string> Hdf5Reader::texts(const std::string& dataset) const {
  constexpr hsize_t most_bytes = 1 << 26;
  const Hdf5Lock lock;
  const Handle type(H5Dget_type(file_->open(dataset)));
  const std::vector<hsize_t> extents = file_->extents(dataset);
  if (H5Tget_class(type) != H5T_STRING || extents.size() != 1) {
    refuse(dataset, "must be a list of strings");
  }
  const hsize_t n = extents[0];
  const std::size_t width = H5Tget_size(type);
  if (n > most_bytes / std::max<std::size_t>(width, 64)) refuse(dataset, "has too much text");
  std::vector<char> bytes(n * width);
  if (n > 0 && H5Dread(file_->open_for_reading(dataset), type, H5S_ALL, H5S_ALL, H5P_DEFAULT,
                       bytes.data()) < 0) {
    refuse(dataset, "cannot be read: " + hdf5_cause());
  }
  std::vector<std::string> texts(n);
  for (hsize_t i = 0; i < n; ++i) {
    const char* const entry = bytes.data() + i * width;
    if (H5Tis_variable_str(type) > 0) {
      char* characters = nullptr;
      std::memcpy(&characters, entry, sizeof(characters));
      if (characters != nullptr) texts[i] = characters;
      H5free_memory(characters);
    } else {
      texts[i].assign(entry, std::find(entry, entry + width, '\0'));
    }
    texts[i].erase(texts[i].find_last_not_of(' ') + 1);
  }
  return texts;
}

std::vector<float> Hdf5Reader::floats(const std::string& dataset, std::int64_t first,
                                      std::int64_t n) const {
  return file_->read<float>(dataset, file_->float_type, first, n);
}

std::vector<double> Hdf5Reader::reals(const std::string& dataset, std::int64_t first,
                                      std::int64_t n) const {
  return file_->read<double>(dataset, file_->double_type, first, n);
}

std::vector<std::int64_t> Hdf5Reader::integers(const std::string& dataset, std::int64_t first,
                                               std::int64_t n) const {
  const Hdf5Lock lock;
  const Handle type(H5Dget_type(file_->open(dataset)));
  if (H5Tget_class(type) != H5T_FLOAT) {
    const bool is_unsigned = H5Tget_sign(type) == H5T_SGN_NONE;
    return file_->read<std::int64_t>(dataset, is_unsigned ? H5T_NATIVE_UINT64 : H5T_NATIVE_INT64,
                                     first, n);
  }
  const double exact_below = H5Tget_size(type) >= 8 ? 0x1p53 : 0x1p24;
  std::vector<std::int64_t> values;
  for (const double value : reals(dataset, first, n)) {
    if (!(std::abs(value) < exact_below) || value != std::floor(value)) {
      refuse(concat(dataset, "[", first + static_cast<std::int64_t>(values.size()), "]"),
             concat(value, " is not an exact integer; store the column as int64"));
    }
    values.push_back(static_cast<std::int64_t>(value));
  }
  return values;
}

bool Hdf5Reader::holds_integers(const std::string& dataset, std::size_t bytes,
                                bool is_signed) const {
  const Hdf5Lock lock;
  return file_->extents_of_part(dataset, 1).size() == 1 &&
         H5Tequal(Handle(H5Dget_type(file_->open(dataset))), integer_type(bytes, is_signed)) > 0;
}

void Hdf5Reader::read_unconverted(const std::string& dataset, std::int64_t first, std::int64_t n,
                                  void* values) const {
  const Hdf5Lock lock;
  file_->read_into(dataset, Handle(H5Dget_type(file_->open(dataset))), first, n, values);
}

void Hdf5Reader::refuse(const std::string& place, const std::string& cause) const {
  file_->refuse(place, cause);
}

}  // namespace dekko::io
