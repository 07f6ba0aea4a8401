#include "formats/hdf5/linked_files.hpp"

#include <vector>

#include "formats/hdf5/hdf5_storage.hpp"

namespace dekko::io {

hid_t LinkedFiles::file_at(const std::filesystem::path& path) {
  if (current_ >= 0 && path == current_path_) return current_;
  const Handle access = file_access();
  Handle file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access));
  if (file < 0) core::refuse(path.string(), ": cannot be opened as HDF5: ", hdf5_cause());
  opened_.insert(path);
  current_path_ = path;
  current_ = std::move(file);
  return current_;
}

std::optional<ObjectPlace> LinkedFiles::find(const ObjectPlace& place, int hops) {
  ObjectPlace at{place.file, ""};
  for (const std::filesystem::path& part : std::filesystem::path(place.name).relative_path()) {
    if (part.empty() || part == ".") continue;
    const hid_t file = file_at(at.file);
    const std::string parent = std::exchange(at.name, at.name + "/" + part.string());
    H5L_info_t link{};
    if (H5Lget_info(file, at.name.c_str(), &link, H5P_DEFAULT) < 0) return std::nullopt;
    if (link.type == H5L_TYPE_HARD) continue;

    std::vector<char> value(link.u.val_size + 1);
    const char* target_file = ".";
    const char* target = value.data();
    if (H5Lget_val(file, at.name.c_str(), value.data(), link.u.val_size, H5P_DEFAULT) < 0 ||
        (link.type != H5L_TYPE_SOFT &&
         H5Lunpack_elink_val(value.data(), link.u.val_size, nullptr, &target_file, &target) < 0)) {
      at.refuse("cannot be read: ", hdf5_cause());
    }
    const bool relative = link.type == H5L_TYPE_SOFT && *target != '/';
    at = follow(at, target_file, relative ? parent + "/" + target : target, ++hops);
  }
  return at;
}

ObjectPlace LinkedFiles::follow(const ObjectPlace& naming, const std::string& file,
                                const std::string& name, int hops) {
  if (hops > 16) naming.refuse("is a link that leads in a circle");
  std::filesystem::path path = file == "." ? naming.file : naming.file.parent_path() / file;
  std::error_code unknown;
  // Data that have moved keep their old absolute names.
  if (!std::filesystem::exists(path, unknown) && std::filesystem::path(file).is_absolute()) {
    path = naming.file.parent_path() / path.filename();
  }
  if (!std::filesystem::is_regular_file(path, unknown)) {
    naming.refuse("its data file ", path.string(), " is missing");
  }
  const std::optional<ObjectPlace> found = find({path, name}, hops);
  if (!found) naming.refuse("refers to ", name, " in ", path.string(), ", which is missing");
  return *found;
}

void LinkedFiles::check_storage(const ObjectPlace& place, hid_t dataset) {
  const Storage storage = storage_of(dataset);
  if (!storage.fault.empty()) place.refuse(storage.fault);
}

Handle LinkedFiles::open(const ObjectPlace& place) {
  const hid_t file = file_at(place.file);
  const Handle access(H5Pcreate(H5P_DATASET_ACCESS));
  H5Pset_virtual_prefix(access, std::filesystem::absolute(place.file).parent_path().c_str());
  // Room for a chunk of several frames, which each would otherwise unpack again.
  H5Pset_chunk_cache(access, H5D_CHUNK_CACHE_NSLOTS_DEFAULT, 128 << 20, 1);
  Handle object(H5Dopen2(file, place.name.c_str(), access));
  if (object < 0) object = Handle(H5Oopen(file, (place.name + "/").c_str(), H5P_DEFAULT));
  if (object < 0) place.refuse("cannot be opened: ", hdf5_cause());
  return object;
}

}  // namespace dekko::io
