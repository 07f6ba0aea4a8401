#include "dekko/io/hdf5_writer.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <stdexcept>
#include <utility>

#include "core/host_threads.hpp"
#include "core/text.hpp"
#include "dekko/io/hdf5_reader.hpp"
#include "dekko/version.hpp"
#include "formats/hdf5/chunk_packer.hpp"
#include "formats/hdf5/filters.hpp"
#include "formats/hdf5/hdf5_handle.hpp"
#include "formats/hdf5/postponed_transfers.hpp"
#include "formats/pending_file.hpp"

namespace dekko::io {
namespace {

Handle string_type() {
  Handle type(H5Tcopy(H5T_C_S1));
  H5Tset_size(type, H5T_VARIABLE);
  H5Tset_cset(type, H5T_CSET_UTF8);
  return type;
}

std::vector<const char*> pointers_to(const std::vector<std::string>& texts) {
  std::vector<const char*> pointers(texts.size());
  std::transform(texts.begin(), texts.end(), pointers.begin(),
                 [](const std::string& text) { return text.c_str(); });
  return pointers;
}

Handle element_type(NumberType type) {
  if (type.kind != 'f') return integer_type(type.bytes, type.kind == 'i');
  return Handle(H5Tcopy(type.bytes == 4 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE));
}

std::array<hsize_t, 3> sizes_of(const Shape& shape) {
  return {static_cast<hsize_t>(shape.frames), static_cast<hsize_t>(shape.rows),
          static_cast<hsize_t>(shape.columns)};
}

/// Of a column's chunk. Each costs HDF5 as long as writing 30 kB, but the last takes its whole
/// size in the file.
hsize_t chunk_rows_for(hsize_t first_rows) {
  constexpr hsize_t usual = 1 << 15;
  return first_rows < 4 * usual ? std::clamp<hsize_t>(first_rows, 1024, usual)
                                : std::min(std::bit_floor(first_rows / 4), 8 * usual);
}

/// Values get their place with the extent, and what lies there stays.
void allocate_early(hid_t creation) {
  H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY);
  H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER);
}

/// Without time stamps, equal results are equal files.
Handle creation_list(hid_t kind) {
  Handle list(H5Pcreate(kind));
  H5Pset_obj_track_times(list, false);
  return list;
}

/// Links stay in the group's header. A heap for them would get its place only when the cache drops
/// it, and so move all later values by chance.
Handle group_creation_list(hid_t kind) {
  Handle list = creation_list(kind);
  H5Pset_link_phase_change(list, 65535, 0);
  return list;
}

template <class T>
std::vector<T> all_as(const OptionValue& value) {
  std::vector<T> items;
  for (const OptionScalar& scalar : value) items.push_back(std::get<T>(scalar));
  return items;
}

}  // namespace

struct Hdf5Writer::File {
  struct Dataset {
    Handle id;
    hsize_t length = 0;
    std::int64_t last_offset = 0;
    Shape shape = {};  ///< Of a stack.
    ChunkPacker::Target packed = {};
    hsize_t reserved = 0;  ///< A column's extent, which may run ahead of its length.
  };

  explicit File(const std::filesystem::path& path) : pending(std::make_unique<PendingFile>(path)) {}

  [[noreturn]] void fail(const std::string& cause) const {
    throw std::runtime_error(pending->path().string() + ": cannot be written: " + cause);
  }

  template <class Result>
  Result checked(Result result) const {
    if (result < 0) fail(hdf5_cause());
    return result;
  }

  /// A list if `length` is given, otherwise a scalar.
  void set_attribute(hid_t object, const std::string& name, hid_t stored, hid_t type,
                     const void* values, const hsize_t* length = nullptr) const {
    const Handle space(H5Screate_simple(length != nullptr ? 1 : 0, length, nullptr));
    const Handle attribute(
        checked(H5Acreate2(object, name.c_str(), stored, space, H5P_DEFAULT, H5P_DEFAULT)));
    checked(H5Awrite(attribute, type, values));
  }

  void set_text(hid_t object, const std::string& name, const std::vector<std::string>& texts,
                const hsize_t* length = nullptr) const {
    const Handle type = string_type();
    set_attribute(object, name, type, type, pointers_to(texts).data(), length);
  }

  void make_groups_above(const std::string& name) const {
    for (std::size_t slash = 0; (slash = name.find('/', slash + 1)) != std::string::npos;) {
      const std::string group = name.substr(0, slash);
      if (H5Lexists(id, group.c_str(), H5P_DEFAULT) > 0) continue;
      const Handle list = group_creation_list(H5P_GROUP_CREATE);
      const Handle made(checked(H5Gcreate2(id, group.c_str(), H5P_DEFAULT, list, H5P_DEFAULT)));
    }
  }

  Handle create(const std::string& name, std::string_view unit, hid_t type, hsize_t first_rows,
                bool is_compressed) {
    make_groups_above(name);
    const hsize_t empty = 0;
    const hsize_t unlimited = H5S_UNLIMITED;
    const hsize_t chunk = is_compressed ? ChunkPacker::column_rows : chunk_rows_for(first_rows);
    const Handle space(H5Screate_simple(1, &empty, &unlimited));
    const Handle list = creation_list(H5P_DATASET_CREATE);
    H5Pset_chunk(list, 1, &chunk);
    if (is_compressed) {
      ChunkPacker::set_filters(list);
    } else if (H5Tget_class(type) != H5T_STRING) {
      allocate_early(list);
    }
    // Without a cache, rows go straight from their column to the file.
    const Handle access(H5Pcreate(H5P_DATASET_ACCESS));
    H5Pset_chunk_cache(access, 0, 0, 1);
    Handle dataset(checked(H5Dcreate2(id, name.c_str(), type, space, H5P_DEFAULT, list, access)));
    if (!unit.empty()) set_text(dataset, "units", {std::string(unit)});
    return dataset;
  }

  Handle create_stack(const std::string& name, const Array& slab, const Shape& shape,
                      hsize_t chunk_rows) const {
    make_groups_above(name);
    const double bytes = 1. * shape.frames * shape.rows * shape.columns * slab.type.bytes;
    std::error_code unknown;
    const std::uintmax_t disk = std::filesystem::space(pending->temporary(), unknown).capacity;
    // gzip shrinks nothing to less than a thousandth.
    if (disk > 0 && bytes / (chunk_rows > 0 ? 1000 : 1) > static_cast<double>(disk)) {
      core::refuse(pending->path().string(), ": ", name, " would take ", bytes,
                   " bytes, more than its disk holds");
    }
    const auto rank = static_cast<int>(slab.shape.size());
    const std::array<hsize_t, 3> lengths = sizes_of(shape);
    std::array<hsize_t, 3> most = lengths;
    const Handle list = creation_list(H5P_DATASET_CREATE);
    if (shape.frames == 0 || slab.packed_bytes > 0) {
      // A chunk that is not packed stays within 64 MiB, which every reader takes.
      const hsize_t rows = slab.packed_bytes > 0 ? lengths[1] : (1 << 24) / lengths[2];
      const std::array chunk{hsize_t{1}, std::clamp<hsize_t>(rows, 1, lengths[1]), lengths[2]};
      H5Pset_chunk(list, 3, chunk.data());
      if (shape.frames == 0) most[0] = H5S_UNLIMITED;
    }
    if (chunk_rows > 0) {
      const std::array chunk{hsize_t{1}, chunk_rows, lengths[2]};
      H5Pset_chunk(list, 3, chunk.data());
      ChunkPacker::set_filters(list);
    }
    if (slab.packed_bytes > 0) {
      // The filter's version, the bytes of a pixel, its usual block, and LZ4. An installed plugin
      // puts the first three in front by itself.
      const std::array<unsigned, 5> parameters{0, 4, static_cast<unsigned>(slab.type.bytes), 0, 2};
      const std::size_t known = H5Zfilter_avail(Filter::bitshuffle) > 0 ? 3 : 0;
      checked(H5Pset_filter(list, Filter::bitshuffle, H5Z_FLAG_OPTIONAL, parameters.size() - known,
                            &parameters[known]));
    }
    if (H5Pget_layout(list) == H5D_CONTIGUOUS) allocate_early(list);
    const Handle space(H5Screate_simple(rank, lengths.data() + 3 - rank, most.data() + 3 - rank));
    Handle dataset(checked(H5Dcreate2(id, name.c_str(), element_type(slab.type), space, H5P_DEFAULT,
                                      list, H5P_DEFAULT)));
    if (!slab.unit.empty()) set_text(dataset, "units", {slab.unit});
    return dataset;
  }

  Dataset& stack_for(const std::string& name, const Array& slab, const Placement& place) {
    Dataset& state = datasets[name];
    if (state.id < 0) {
      const bool is_compressed =
          packing_threads > 0 && slab.place && slab.shape.size() == 3 && slab.packed_bytes == 0;
      const std::int64_t rows =
          is_compressed ? ChunkPacker::image_rows(slab.shape[1], place.whole, slab.type.bytes) : 0;
      state = {create_stack(name, slab, place.whole, rows), 0, 0, place.whole};
      state.packed = {
          state.id, static_cast<std::size_t>(slab.type.bytes), rows, place.whole.columns, {}};
    }
    if (place.whole != state.shape) core::refuse(name, ": the frames differ in size");
    return state;
  }

  void write_slab(const std::string& name, const Array& slab) {
    const Placement place = slab.place.value_or(Placement{slab.stack()});
    Dataset& state = stack_for(name, slab, place);
    if (place.whole.frames == 0) {
      std::array<hsize_t, 3> lengths = sizes_of(place.whole);
      lengths[0] = state.length =
          std::max<hsize_t>(state.length, place.first_frame + slab.shape[0]);
      checked(H5Dset_extent(state.id, lengths.data()));
    }
    if (slab.packed_bytes > 0) {
      const std::array<hsize_t, 3> corner{static_cast<hsize_t>(place.first_frame), 0, 0};
      checked(
          H5Dwrite_chunk(state.id, H5P_DEFAULT, 0, corner.data(), slab.packed_bytes, slab.data));
      return;
    }
    const Slab part{place.first_frame, place.first_row, slab.stack()};
    const std::span values(static_cast<const std::byte*>(slab.data), slab.bytes());
    if (!values.empty() && !packer.add_slab(state.packed, part, place.whole.rows, values)) {
      const Handle in_file(H5Dget_space(state.id));
      const Handle in_memory = select_slab(in_file, part);
      checked(
          H5Dwrite(state.id, element_type(slab.type), in_memory, in_file, H5P_DEFAULT, slab.data));
    }
  }

  Dataset& column_with_room(const std::string& name, std::string_view unit, hid_t type,
                            hsize_t count) {
    Dataset& state = datasets[name];
    if (state.id < 0) {
      const bool is_compressed = packing_threads > 0 && H5Tget_class(type) != H5T_STRING;
      state.id = create(name, unit, type, count, is_compressed);
      state.packed = {
          state.id, H5Tget_size(type), is_compressed ? ChunkPacker::column_rows : 0, 1, {}};
    }
    if (state.length + count > state.reserved) {
      state.reserved = state.length + count;
      checked(H5Dset_extent(state.id, &state.reserved));
    }
    return state;
  }

  /// Returns their space in memory.
  static Handle select_rows(hid_t in_file, hsize_t first, hsize_t count) {
    H5Sselect_hyperslab(in_file, H5S_SELECT_SET, &first, nullptr, &count, nullptr);
    return Handle(H5Screate_simple(1, &count, nullptr));
  }

  void append(const std::string& name, std::string_view unit, hid_t type, const void* values,
              hsize_t count) {
    Dataset& state = column_with_room(name, unit, type, count);
    if (count == 0) return;
    const hsize_t first = std::exchange(state.length, state.length + count);
    if (state.packed.rows > 0) {
      return packer.add_rows(state.packed, first,
                             {static_cast<const std::byte*>(values), count * state.packed.width});
    }
    const Handle in_file(H5Dget_space(state.id));
    const Handle in_memory = select_rows(in_file, first, count);
    checked(H5Dwrite(state.id, type, in_memory, in_file, H5P_DEFAULT, values));
  }

  /// The caller does not hold the lock.
  template <class Step>
  void writing(const Step& step) const {
    try {
      step();
    } catch (const std::runtime_error& error) {
      fail(error.what());
    }
  }
  void write_waiting_chunks() {
    writing([this] { packer.write(packing_threads); });
  }

  void append_offsets(const std::string& name, std::span<const std::int64_t> offsets) {
    Dataset& state = datasets[name];
    std::vector<std::int64_t> shifted(offsets.begin() + (state.length > 0 ? 1 : 0), offsets.end());
    for (std::int64_t& offset : shifted) offset += state.last_offset;
    state.last_offset += offsets.back();
    append(name, {}, H5T_NATIVE_INT64, shifted.data(), shifted.size());
  }

  /// A lone text is a scalar.
  void write_attribute(const Array& array) const {
    const std::string path = core::concat("/", array.group()), name(array.column());
    const Handle object(checked(H5Oopen(id, path.c_str(), H5P_DEFAULT)));
    if (array.type == text_type) {
      const std::vector<std::string> texts = array.texts();
      const hsize_t length = texts.size();
      return set_text(object, name, texts, length == 1 ? nullptr : &length);
    }
    const Handle type = element_type(array.type);
    const hsize_t length = array.size();
    set_attribute(object, name, type, type, array.data, &length);
  }

  void write(const Array& array) {
    const std::string name = "/" + array.name;
    if (array.is_attribute()) {
      write_attribute(array);
    } else if (array.is_offsets()) {
      append_offsets(name, array.span<std::int64_t>());
    } else if (array.type == text_type) {
      const std::vector<std::string> texts = array.texts();
      append(name, {}, string_type(), pointers_to(texts).data(), texts.size());
    } else if (array.shape.size() == 1) {
      append(name, array.unit, element_type(array.type), array.data, array.size());
    } else {
      write_slab(name, array);
    }
  }

  std::unique_ptr<PendingFile> pending;
  Handle id;
  int descriptor = -1;     ///< HDF5's.
  hsize_t kept_bytes = 0;  ///< Of the earlier file that this continues.
  std::map<std::string, Dataset> datasets;
  int packing_threads = 0;
  ChunkPacker packer;
};

Hdf5Writer::Hdf5Writer(const std::filesystem::path& path, int packing_threads)
    : file_(std::make_unique<File>(path)) {
  file_->packing_threads = packing_threads;
  const Hdf5Lock lock;
  const Handle access = file_access();
  const Handle creation = group_creation_list(H5P_FILE_CREATE);
  // 1.8 brought attributes over 64 KiB; 1.10 must be able to read the file.
  H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V110);
  H5Pset_driver(access, postponing_driver(), nullptr);
  H5Pset_sieve_buf_size(access, 0);  // Values must be in the file when `write` returns.
  file_->id =
      Handle(file_->checked(H5Fcreate(temporary().c_str(), H5F_ACC_TRUNC, creation, access)));
  void* descriptor = nullptr;
  file_->checked(H5Fget_vfd_handle(file_->id, access, &descriptor));
  file_->descriptor = *static_cast<int*>(descriptor);
  file_->pending->lock_through(file_->descriptor);
  // An empty file could be that of a run which has not yet locked it.
  file_->checked(H5Fflush(file_->id, H5F_SCOPE_LOCAL));
  const std::int64_t format = file_format;
  file_->set_attribute(file_->id, "dekko_format", H5T_STD_I64LE, H5T_NATIVE_INT64, &format);
  file_->set_text(file_->id, "dekko_version", {DEKKO_VERSION});
}

Hdf5Writer::~Hdf5Writer() {
  // HDF5 cuts a file off after what it knows of, and so would lose the batches not yet replayed.
  if (file_->id < 0) return;
  const Hdf5Lock lock;
  hsize_t known = 0;
  if (H5Fget_filesize(file_->id, &known) >= 0 && known < file_->kept_bytes) {
    H5Fincrement_filesize(file_->id, file_->kept_bytes - known);
  }
}

const std::filesystem::path& Hdf5Writer::temporary() const { return file_->pending->temporary(); }

void Hdf5Writer::record(const std::vector<Option>& options) {
  const Hdf5Lock lock;
  for (const Option& option : options) {
    const OptionValue value = option.get();
    if (value.empty()) continue;
    const hsize_t size = value.size();
    const hsize_t* const length = option.shape == Option::Shape::scalar ? nullptr : &size;
    const auto set = [&](hid_t stored, hid_t type, const void* values) {
      file_->set_attribute(file_->id, option.name, stored, type, values, length);
    };
    if (option.type == Option::Type::text) {
      file_->set_text(file_->id, option.name, all_as<std::string>(value), length);
    } else if (option.type == Option::Type::boolean) {
      // The enumeration that h5py reads as a bool.
      const Handle type(H5Tenum_create(H5T_NATIVE_INT8));
      const std::array<std::int8_t, 2> values{0, 1};
      H5Tenum_insert(type, "FALSE", &values[0]);
      H5Tenum_insert(type, "TRUE", &values[1]);
      set(type, type, &values[std::get<bool>(value[0]) ? 1 : 0]);
    } else if (std::holds_alternative<double>(value[0])) {
      set(option.type == Option::Type::float32 ? H5T_IEEE_F32LE : H5T_IEEE_F64LE, H5T_NATIVE_DOUBLE,
          all_as<double>(value).data());
    } else {
      set(H5T_STD_I64LE, H5T_NATIVE_INT64, all_as<std::int64_t>(value).data());
    }
  }
}

void Hdf5Writer::write(const Array& array) { write(Arrays{array}); }

void Hdf5Writer::write(const Arrays& arrays) {
  // One thread is in HDF5 while others write. HDF5 gets the arrays in order, as that sets their
  // places.
  constexpr std::int64_t bytes_worth_threads = 1 << 20;
  std::int64_t bytes = 0;
  for (const Array& array : arrays) bytes += array.bytes();
  auto next = arrays.begin();
  core::on_threads(
      arrays.end() - next, bytes < bytes_worth_threads ? 1 : 3, [&](std::int64_t /*turn*/) {
        PostponedTransfers transfers;
        {
          const Hdf5Lock lock;
          const Array& array = *next++;
          const std::span values(static_cast<const std::byte*>(array.data), array.bytes());
          transfers.collect(values, [&] { file_->write(array); });
        }
        file_->writing([&] { transfers.carry_out(); });
      });
  file_->write_waiting_chunks();
}

bool Hdf5Writer::keep_as(const std::filesystem::path& name) {
  return file_->packing_threads == 0 && file_->pending->link_as(name);
}

void Hdf5Writer::continue_in(const std::filesystem::path& kept) {
  file_->kept_bytes = std::filesystem::file_size(kept);
  file_->pending->take_over(kept, file_->descriptor);
}

bool Hdf5Writer::can_reserve(const Array& array) {
  if (array.is_attribute() || array.is_offsets() || array.type == text_type) return false;
  if (array.size() == 0 || array.packed_bytes > 0) return false;
  return array.shape.size() == 1 || (array.place && array.place->whole.frames > 0);
}

void Hdf5Writer::reserve(const Array& array) {
  const Hdf5Lock lock;
  if (array.shape.size() == 1) {
    file_->column_with_room("/" + array.name, array.unit, element_type(array.type), array.size());
  } else {
    file_->stack_for("/" + array.name, array, array.place.value_or(Placement{}));
  }
}

void Hdf5Writer::read_reserved(const Array& array, void* values) {
  const Hdf5Lock lock;
  const File::Dataset& state = file_->datasets.at("/" + array.name);
  const Placement place = array.place.value_or(Placement{});
  const Handle in_file(H5Dget_space(state.id));
  const Handle in_memory =
      array.shape.size() == 1
          ? File::select_rows(in_file, state.length, array.size())
          : select_slab(in_file, {place.first_frame, place.first_row, array.stack()});
  file_->checked(
      H5Dread(state.id, element_type(array.type), in_memory, in_file, H5P_DEFAULT, values));
}

void Hdf5Writer::commit() { PendingFile::commit(close()); }

std::unique_ptr<PendingFile> Hdf5Writer::close() {
  for (auto& [name, dataset] : file_->datasets)
    file_->packer.add_rest(dataset.packed, dataset.length);
  file_->write_waiting_chunks();
  const Hdf5Lock lock;
  for (auto& [name, dataset] : file_->datasets) {
    if (dataset.reserved > dataset.length)
      file_->checked(H5Dset_extent(dataset.id, &dataset.length));
    file_->checked(H5Dclose(dataset.id.release()));
  }
  file_->checked(H5Fclose(file_->id.release()));
  return std::move(file_->pending);
}

}  // namespace dekko::io
