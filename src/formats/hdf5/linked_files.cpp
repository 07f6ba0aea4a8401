#include "formats/hdf5/linked_files.hpp"

#include <cstdlib>
#include <sstream>
#include <vector>

#include "formats/hdf5/postponed_transfers.hpp"

namespace dekko::io {
namespace {

/// The folders that a variable lists. ${ORIGIN} stands for the naming file's.
std::vector<std::filesystem::path> prefixes_in(const char* variable,
                                               const std::filesystem::path& origin) {
  const char* const text = std::getenv(variable);
  std::istringstream list(text != nullptr ? text : "");
  std::vector<std::filesystem::path> folders;
  constexpr std::string_view mark = "${ORIGIN}";
  for (std::string folder; std::getline(list, folder, ':');) {
    if (folder.starts_with(mark)) folder.replace(0, mark.size(), (origin / ".").string());
    folders.emplace_back(folder);
  }
  return folders;
}

bool is_file(const std::filesystem::path& path) {
  std::error_code unknown;
  return std::filesystem::is_regular_file(path, unknown);
}

}  // namespace

Handle open_hdf5_file(const std::filesystem::path& path) {
  const Handle access = file_access();
  H5Pset_driver(access, postponing_driver(), nullptr);
  Handle file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access));
  if (file >= 0) return file;
  std::string cause = hdf5_cause();
  file = Handle(H5Fopen(path.c_str(), H5F_ACC_RDONLY | H5F_ACC_SWMR_READ, access));
  // This mode would also overlook that a file is cut short.
  if (file >= 0 && cause.find("already open for write") != std::string::npos) return file;
  if (cause == std::generic_category().message(EAGAIN)) {
    cause = "it is locked, as another process has it open for writing; close it there";
  }
  core::refuse(path.string(), ": cannot be opened as HDF5: ", cause);
}

hid_t LinkedFiles::file_at(const std::filesystem::path& path) {
  if (current_ >= 0 && path == current_path_) return current_;
  Handle file = open_hdf5_file(path);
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
    at = follow(at, search(at, target_file, "HDF5_EXT_PREFIX"),
                relative ? parent + "/" + target : target, ++hops);
  }
  return at;
}

std::filesystem::path LinkedFiles::search(const ObjectPlace& naming,
                                          const std::filesystem::path& file,
                                          const char* variable) const {
  if (file == ".") return naming.file;
  if (file.is_absolute() && is_file(file)) return file;
  // Data that have moved keep their old absolute names.
  const std::filesystem::path relative = file.is_absolute() ? file.filename() : file;
  const std::filesystem::path own = naming.file.parent_path();
  std::vector<std::filesystem::path> folders = prefixes_in(variable, own);
  folders.push_back(own);
  if (searches_working_folder_) folders.emplace_back();
  std::error_code unknown;
  folders.push_back(std::filesystem::canonical(naming.file, unknown).parent_path());
  for (const std::filesystem::path& folder : folders) {
    if (is_file(folder / relative)) return folder / relative;
  }
  return own / relative;
}

bool LinkedFiles::has_source(const ObjectPlace& naming, const std::string& file,
                             const std::string& name) {
  const std::filesystem::path path = search(naming, file, "HDF5_VDS_PREFIX");
  return is_file(path) && find({path, name});
}

std::filesystem::path LinkedFiles::raw_file(const ObjectPlace& naming,
                                            const std::filesystem::path& file) {
  std::vector<std::filesystem::path> folders =
      prefixes_in("HDF5_EXTFILE_PREFIX", naming.file.parent_path());
  folders.insert(folders.end(), {{}, naming.file.parent_path()});
  for (const std::filesystem::path& folder : folders) {
    if (is_file(folder / file)) return *opened_.insert(folder / file).first;
  }
  naming.refuse("its data file ", file.string(), " is missing");
}

ObjectPlace LinkedFiles::follow(const ObjectPlace& naming, const std::filesystem::path& path,
                                const std::string& name, int hops) {
  if (hops > 16) naming.refuse("is a link that leads in a circle");
  if (!is_file(path)) naming.refuse("its data file ", path.string(), " is missing");
  const std::optional<ObjectPlace> found = find({path, name}, hops);
  if (!found) naming.refuse("refers to ", name, " in ", path.string(), ", which is missing");
  return *found;
}

Handle LinkedFiles::open(const ObjectPlace& place) {
  const hid_t file = file_at(place.file);
  const Handle access(H5Pcreate(H5P_DATASET_ACCESS));
  // DatasetReader keeps the chunks that it needs again.
  H5Pset_chunk_cache(access, 0, 0, 1);
  Handle object(H5Dopen2(file, place.name.c_str(), access));
  if (object >= 0) return object;
  const std::string cause = hdf5_cause();
  object = Handle(H5Gopen2(file, (place.name + "/").c_str(), H5P_DEFAULT));
  if (object < 0) place.refuse("cannot be opened: ", cause);
  return object;
}

}  // namespace dekko::io
