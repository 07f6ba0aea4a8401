#include "formats/hdf5/hdf5_storage.hpp"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "core/text.hpp"

namespace dekko::io {
namespace {

namespace fs = std::filesystem;

/// A dataset may consist of fill values, but not of so many that a few bytes ask for days of work.
constexpr double most_unwritten_values = 1 << 30;
/// HDF5 unpacks a whole chunk to read any part of it.
constexpr std::int64_t most_chunk_bytes = 256 << 20;
constexpr int most_virtual_levels = 16;

/// In HDF5's order of search.
fs::path find_source(const fs::path& name, const fs::path& parent) {
  if (name == ".") return parent;
  const fs::path relative = name.is_absolute() ? name.filename() : name;
  const char* const prefix = std::getenv("HDF5_VDS_PREFIX");
  std::error_code ignored;
  for (const fs::path& place :
       {name.is_absolute() ? name : "", prefix != nullptr ? prefix / relative : "",
        parent.parent_path() / relative, relative,
        fs::canonical(parent, ignored).parent_path() / relative}) {
    if (fs::is_regular_file(place, ignored)) return place;
  }
  return {};
}

class Survey {
 public:
  /// Throws the fault as an InputError.
  void visit(hid_t dataset, int level) {
    const fs::path file = file_holding(dataset);
    add_new(files, {file});
    const Handle creation(H5Dget_create_plist(dataset));
    const H5D_layout_t layout = H5Pget_layout(creation);
    double written = layout == H5D_VIRTUAL ? visit_sources(creation, file, level) : 0;
    const Handle space(H5Dget_space(dataset));
    const double declared = volume(
        [&](hsize_t* lengths) { return H5Sget_simple_extent_dims(space, lengths, nullptr); });
    if (layout == H5D_CHUNKED) {
      const double chunk =
          volume([&](hsize_t* lengths) { return H5Pget_chunk(creation, H5S_MAX_RANK, lengths); });
      const auto bytes =
          static_cast<std::int64_t>(chunk * H5Tget_size(Handle(H5Dget_type(dataset))));
      if (bytes > most_chunk_bytes && H5Pget_nfilters(creation) > 0) {
        core::refuse("has compressed chunks of ", core::mebibytes(bytes), "; the limit is ",
                     core::mebibytes(most_chunk_bytes), ", so make them smaller with h5repack");
      }
      hsize_t chunks = 0;
      if (declared > most_unwritten_values) H5Dget_num_chunks(dataset, space, &chunks);
      written = chunk * static_cast<double>(chunks);
    } else if (layout != H5D_VIRTUAL && H5Dget_storage_size(dataset) > 0) {
      written = declared;
    }
    if (declared - written > most_unwritten_values) {
      core::refuse("declares ", declared, " values, but only ", written,
                   " were written; the limit is 2^30 fill values");
    }
  }

  std::vector<fs::path> files;

 private:
  template <class GetLengths>
  static double volume(const GetLengths& get) {
    std::array<hsize_t, H5S_MAX_RANK> lengths{};
    double product = 1;
    for (int axis = get(lengths.data()); axis > 0;) product *= static_cast<double>(lengths[--axis]);
    return product;
  }

  /// Returns the number of values that they supply.
  double visit_sources(hid_t creation, const fs::path& parent, int level) {
    if (level == most_virtual_levels) core::refuse("is a virtual dataset that contains itself");
    std::size_t sources = 0;
    H5Pget_virtual_count(creation, &sources);
    double values = 0;
    for (std::size_t i = 0; i < sources; ++i) {
      const std::string file_name = name_from([&](char* name, std::size_t size) {
        return H5Pget_virtual_filename(creation, i, name, size);
      });
      const std::string dataset_name = name_from([&](char* name, std::size_t size) {
        return H5Pget_virtual_dsetname(creation, i, name, size);
      });
      values += static_cast<double>(
          static_cast<hsize_t>(H5Sget_select_npoints(Handle(H5Pget_virtual_vspace(creation, i)))));
      // A pattern stands for as many sources as there are.
      if ((file_name + dataset_name).find('%') != std::string::npos) continue;
      const std::pair source(find_source(file_name, parent), dataset_name);
      if (visited_.contains(source)) continue;
      const Handle access = file_access();
      const Handle file(H5Fopen(source.first.c_str(), H5F_ACC_RDONLY, access));
      const Handle dataset(H5Dopen2(file, dataset_name.c_str(), H5P_DEFAULT));
      if (dataset < 0) core::refuse("its source cannot be read: ", file_name, ", ", dataset_name);
      visit(dataset, level + 1);
      visited_.insert(source);
    }
    return values;
  }

  std::set<std::pair<fs::path, std::string>> visited_;
};

}  // namespace

fs::path file_holding(hid_t object) {
  return name_from([&](char* name, std::size_t size) { return H5Fget_name(object, name, size); });
}

Storage storage_of(hid_t dataset) {
  Survey survey;
  try {
    survey.visit(dataset, 0);
  } catch (const InputError& fault) {
    return {survey.files, fault.what()};
  }
  return {survey.files, {}};
}

}  // namespace dekko::io
