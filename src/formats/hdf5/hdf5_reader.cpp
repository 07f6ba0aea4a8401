#include "dekko/io/hdf5_reader.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <set>

#include "core/near_names.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "formats/event_files.hpp"
#include "formats/file_list.hpp"
#include "formats/hdf5/dataset_reader.hpp"

namespace dekko::io {

using core::concat;

struct Hdf5Reader::File {
  std::string path;
  Handle id;
  /// Naming one of these calls HDF5, which needs the lock.
  hid_t float_type = H5T_NATIVE_FLOAT, double_type = H5T_NATIVE_DOUBLE;
  LinkedFiles links;
  Datasets datasets{links};
  std::map<std::string, DatasetReader> readers;
  std::map<std::string, bool> presence;
  std::map<std::string, std::set<std::string>> sought;  ///< Names, by their group.
  Units unlabelled;
  std::map<std::string, core::Conversion> conversions;  ///< Those that change values.

  [[noreturn]] void refuse(const std::string& place, const std::string& cause) const {
    core::refuse(path, ": ", place, ": ", cause);
  }

  std::optional<ObjectPlace> find(const std::string& name) {
    const std::size_t slash = name.rfind('/');
    if (slash != std::string::npos) sought[name.substr(0, slash)].insert(name.substr(slash + 1));
    return links.find({path, name});
  }

  /// Those of a dataset of records; none for any other object.
  std::vector<std::string> fields_of(const ObjectPlace& place) {
    const Handle object = links.open(place);
    const Handle type(H5Iget_type(object) == H5I_DATASET ? H5Dget_type(object) : -1);
    std::vector<std::string> names;
    for (int i = 0; type >= 0 && H5Tget_class(type) == H5T_COMPOUND && i < H5Tget_nmembers(type);
         ++i) {
      const std::unique_ptr<char, herr_t (*)(void*)> name(H5Tget_member_name(type, i),
                                                          H5free_memory);
      if (name) names.emplace_back(name.get());
    }
    return names;
  }

  /// The object, or the dataset of which `name` is a field, with that field.
  std::optional<std::pair<ObjectPlace, std::string>> locate(const std::string& name) {
    const std::size_t slash = name.rfind('/');
    if (slash != std::string::npos && slash > 0) {
      const auto parent = locate(name.substr(0, slash));
      if (!parent || !parent->second.empty()) return std::nullopt;
      if (const auto fields = fields_of(parent->first); !fields.empty()) {
        const std::string field = name.substr(slash + 1);
        sought[name.substr(0, slash)].insert(field);
        return std::ranges::count(fields, field) > 0
                   ? std::optional(std::pair(parent->first, field))
                   : std::nullopt;
      }
    }
    const std::optional<ObjectPlace> place = find(name);
    return place ? std::optional(std::pair(*place, std::string())) : std::nullopt;
  }

  bool has(const std::string& name) {
    const auto known = presence.find(name);
    if (known != presence.end()) return known->second;
    return presence.emplace(name, locate(name).has_value()).first->second;
  }

  DatasetReader& open(const std::string& name) {
    const Hdf5Lock lock;
    if (const auto known = readers.find(name); known != readers.end()) return known->second;
    const auto found = locate(name);
    if (!found) refuse(name, "is missing");
    return readers.try_emplace(name, datasets, datasets.at(found->first), found->second)
        .first->second;
  }

  Handle type_of(const std::string& name) {
    const Hdf5Lock lock;
    return open(name).value_type();
  }

  /// Of n entries of the first dimension.
  Run run_of(const std::string& name, std::int64_t first, std::int64_t n) {
    const Dataset& dataset = open(name).dataset();
    if (dataset.extents.empty()) refuse(name, "must be an array");
    if (first < 0 || n > dataset.extents[0] - first)
      refuse(name, concat("has only ", dataset.extents[0], " rows"));
    const std::int64_t each = dataset.size / std::max<std::int64_t>(dataset.extents[0], 1);
    return {first * each, n * each, 0};
  }

  template <class T>
  void read_floats(const std::string& name, const Run& run, T* values) {
    open(name).read({run}, sizeof(T) == 4 ? float_type : double_type, values);
    const auto found = conversions.find(name);
    if (found == conversions.end()) return;
    core::rows_on_threads(run.length, usable_threads(), [&](std::int64_t first, std::int64_t end) {
      std::transform(values + first, values + end, values + first, found->second);
    });
  }

  /// As 64 bits.
  void read_integers(const std::string& name, const Run& run, std::int64_t* values) {
    const Handle type = type_of(name);
    hid_t wanted = -1;
    double exact_below = 0;
    if (const Hdf5Lock lock; H5Tget_class(type) == H5T_FLOAT) {
      exact_below = H5Tget_size(type) >= 8 ? 0x1p53 : 0x1p24;
    } else {
      wanted = H5Tget_sign(type) == H5T_SGN_NONE ? H5T_NATIVE_UINT64 : H5T_NATIVE_INT64;
    }
    if (wanted >= 0) return open(name).read({run}, wanted, values);
    const Staged<double> reals(run.length);
    read_floats(name, run, reals.data());
    for (std::int64_t i = 0; i < run.length; ++i) {
      if (!(std::abs(reals[i]) < exact_below) || reals[i] != std::floor(reals[i])) {
        refuse(concat(name, "[", run.index + i, "]"),
               concat(reals[i], " is not an exact integer; store the column as int64"));
      }
      values[i] = static_cast<std::int64_t>(reals[i]);
    }
  }

  bool holds(const std::string& name, NumberType integer) {
    const Hdf5Lock lock;
    return H5Tequal(type_of(name), integer_type(integer.bytes, integer.kind == 'i')) > 0;
  }

  /// Of a type of under 64 bits.
  void read_narrow(const std::string& name, const Run& run, NumberType type, void* values,
                   const Refusal& refuse_row) {
    constexpr std::int64_t block = 1 << 20;  // Bounds the memory of the wide copy.
    const std::int64_t count = std::int64_t{1} << 8 * type.bytes;
    const std::int64_t lowest = type.kind == 'i' ? -count / 2 : 0;
    const Staged<std::int64_t> wide(std::min(block, run.length));
    for (std::int64_t done = 0; done < run.length; done += block) {
      const std::int64_t n = std::min(block, run.length - done);
      read_integers(name, {run.index + done, n, 0}, wide.data());
      const std::int64_t lost = first_bad_row(
          n, [&](std::int64_t i) { return wide[i] < lowest || wide[i] >= lowest + count; });
      if (lost < n) {
        const std::string cause = concat(wide[lost], " is out of range");
        if (refuse_row) refuse_row(done + lost, cause);
        refuse(concat(name, "[", run.index + done + lost, "]"), cause);
      }
      core::rows_on_threads(n, usable_threads(), [&](std::int64_t first, std::int64_t end) {
        const auto narrow = [&]<class T>(T /*zero*/) {
          std::copy(&wide[first], wide.data() + end, static_cast<T*>(values) + done + first);
        };
        type.bytes == 4   ? narrow(std::uint32_t{})
        : type.bytes == 2 ? narrow(std::uint16_t{})
                          : narrow(std::uint8_t{});
      });
    }
  }

  core::Conversion conversion_of(const Dataset& dataset, std::string_view unit) const {
    const auto from = [&](const Dataset& part) {
      // A virtual dataset seldom repeats the unit of its sources, or they its.
      const std::string& label = part.unit.empty() ? dataset.unit : part.unit;
      const std::string given = label.empty() ? unlabelled.spelled(unit) : label;
      const std::optional<core::Conversion> found = core::conversion(given, unit);
      if (!found) part.place.refuse(core::unit_fault(given, unit));
      return found.value_or(core::Conversion{});
    };
    const bool is_told = !dataset.unit.empty() || dataset.mappings.empty();
    const core::Conversion common = from(is_told ? dataset : *dataset.mappings[0].source);
    for (const Dataset::Mapping& mapping : dataset.mappings) {
      if (from(*mapping.source) == common) continue;
      mapping.source->place.refuse("differs in its units from the rest of ", dataset.place.name);
    }
    return common;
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

Hdf5Reader::Hdf5Reader(const std::filesystem::path& path, const Units& unlabelled) {
  const Hdf5Lock lock;
  file_ = std::make_unique<File>();
  file_->path = path.string();
  file_->unlabelled = unlabelled;
  try {
    file_->id = open_hdf5_file(path);
  } catch (const InputError&) {
    refuse_other_formats(path);
    throw;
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

bool Hdf5Reader::is_table(const std::string& name) const {
  const Hdf5Lock lock;
  const std::optional<ObjectPlace> place = file_->links.find({file_->path, name});
  return place &&
         (H5Iget_type(file_->links.open(*place)) == H5I_GROUP || !file_->fields_of(*place).empty());
}

std::vector<std::string> Hdf5Reader::members(const std::string& group) const {
  const Hdf5Lock lock;
  std::vector<std::string> names;
  const std::optional<ObjectPlace> place = file_->has(group) ? file_->find(group) : std::nullopt;
  if (!place) return names;
  names = file_->fields_of(*place);
  std::ranges::sort(names);
  if (!names.empty()) return names;
  const Handle id = file_->links.open(*place);
  if (H5Iget_type(id) != H5I_GROUP)
    refuse(group, "must be a group of datasets, one for each column");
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
    if (!is_table(absolute)) continue;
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
  const DatasetReader& reader = file_->open(dataset);
  const H5T_class_t kind = H5Tget_class(reader.value_type());
  if (kind != H5T_INTEGER && kind != H5T_FLOAT) refuse(dataset, "must hold numbers");
  const Extents& extents = reader.dataset().extents;
  if (std::ssize(extents) != rank) {
    refuse(dataset, concat("must have ", rank, rank == 1 ? " dimension" : " dimensions",
                           ", but has ", extents.size()));
  }
  if (unit.empty()) return extents;
  const core::Conversion conversion = file_->conversion_of(reader.dataset(), unit);
  if (conversion.changes()) file_->conversions[dataset] = conversion;
  return extents;
}

std::filesystem::path Hdf5Reader::file_of(const std::string& name) const {
  const Hdf5Lock lock;
  const auto found = file_->locate(name);
  if (!found) refuse(name, "is missing");
  return found->first.file;
}

std::vector<std::filesystem::path> Hdf5Reader::files() const {
  std::vector<std::filesystem::path> files{file_->path};
  add_new(files, {file_->links.opened().begin(), file_->links.opened().end()});
  return files;
}

std::vector<std::string> Hdf5Reader::texts(const std::string& dataset) const {
  constexpr std::size_t most_bytes = 1 << 26;
  const Hdf5Lock lock;
  DatasetReader& reader = file_->open(dataset);
  const Handle type = reader.value_type();
  if (H5Tget_class(type) != H5T_STRING || reader.dataset().extents.size() != 1) {
    refuse(dataset, "must be a list of strings");
  }
  const std::size_t n = reader.dataset().size, width = H5Tget_size(type);
  if (n > most_bytes / std::max<std::size_t>(width, 64)) refuse(dataset, "has too much text");
  std::vector<char> bytes(n * width);
  const bool is_variable = H5Tis_variable_str(type) > 0;
  if (!is_variable) {
    reader.read({{0, reader.dataset().size, 0}}, type, bytes.data());
  } else if (n > 0) {
    // Their characters lie in a heap that only HDF5 can read.
    Handle wanted(H5Tcopy(type));
    if (H5Tget_class(reader.dataset().type) == H5T_COMPOUND) {
      wanted = Handle(H5Tcreate(H5T_COMPOUND, width));
      H5Tinsert(wanted, dataset.substr(dataset.rfind('/') + 1).c_str(), 0, type);
    }
    if (H5Dread(file_->datasets.open(reader.dataset()), wanted, H5S_ALL, H5S_ALL, H5P_DEFAULT,
                bytes.data()) < 0) {
      refuse(dataset, "cannot be read: " + hdf5_cause());
    }
  }
  std::vector<std::string> texts(n);
  for (std::size_t i = 0; i < n; ++i) {
    const char* const entry = bytes.data() + i * width;
    if (is_variable) {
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

void Hdf5Reader::require_rows(const std::string& dataset, std::int64_t first,
                              std::int64_t n) const {
  if (n > 0 && file_->run_of(dataset, first, n).length != n) length(dataset);
}

void Hdf5Reader::read(const std::string& dataset, std::int64_t first, std::int64_t n,
                      NumberType type, void* values, const Refusal& refuse) const {
  if (n == 0) return;
  File& file = *file_;
  const Run run = file.run_of(dataset, first, n);
  if (type == NumberType::of<float>()) {
    file.read_floats(dataset, run, static_cast<float*>(values));
  } else if (type == NumberType::of<double>()) {
    file.read_floats(dataset, run, static_cast<double*>(values));
  } else if (type.bytes == 8) {
    file.read_integers(dataset, run, static_cast<std::int64_t*>(values));
  } else if (file.holds(dataset, type)) {
    file.open(dataset).read({run}, file.type_of(dataset), values);
  } else {
    file.read_narrow(dataset, run, type, values, refuse);
  }
}

void Hdf5Reader::read(
    const std::vector<ColumnRead>& columns, std::int64_t first, std::int64_t n,
    const std::function<void(int, std::int64_t, const std::string&)>& refuse) const {
  /// Carries the refusal to the caller's thread.
  struct BadValue : std::runtime_error {
    BadValue(int column, std::int64_t place, const std::string& cause)
        : std::runtime_error(cause), column(column), place(place) {}
    int column;
    std::int64_t place;
  };
  const auto read_one = [&](int i) {
    const ColumnRead& column = columns[i];
    const Refusal refuse_value = [i](std::int64_t place, const std::string& cause) {
      throw BadValue(i, place, cause);
    };
    read(column.dataset, first, n, column.type, column.values, refuse_value);
    if (column.type.kind != 'f' || !column.is_finite) return;
    const std::int64_t size = file_->run_of(column.dataset, first, n).length;
    const auto first_not_finite = [size](const auto* values) {
      return first_bad_row(size, [values](std::int64_t at) { return !std::isfinite(values[at]); });
    };
    const std::int64_t place = column.type.bytes == 4
                                   ? first_not_finite(static_cast<const float*>(column.values))
                                   : first_not_finite(static_cast<const double*>(column.values));
    if (place < size) refuse_value(place, "is not finite");
  };
  const auto count = static_cast<int>(columns.size());
  constexpr std::int64_t rows_worth_a_thread = 1 << 14;
  try {
    if (n >= rows_worth_a_thread) return share_reading_threads(count, read_one);
    for (int i = 0; i < count && n > 0; ++i) read_one(i);
  } catch (const BadValue& bad) {
    refuse(bad.column, bad.place, bad.what());
  }
}

void Hdf5Reader::refuse(const std::string& place, const std::string& cause) const {
  file_->refuse(place, cause);
}

}  // namespace dekko::io
