#include "cli/network.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "core/text.hpp"

namespace dekko::cli {

const Mpi* load_mpi() {
  if (DEKKO_HAS_MPI == 0) return nullptr;
  // Beside the program in a build folder, and apart from it once installed.
  const std::filesystem::path folder =
      std::filesystem::read_symlink("/proc/self/exe").parent_path();
  std::filesystem::path module = folder / "libdekko_mpi.so";
  if (!exists(module)) module = folder.parent_path() / "libexec/dekko" / module.filename();
  // MPI's own plugins look for its symbols.
  void* const handle = dlopen(module.c_str(), RTLD_NOW | RTLD_GLOBAL);
  const void* const entry = handle != nullptr ? dlsym(handle, "dekko_mpi") : nullptr;
  if (entry == nullptr) throw std::runtime_error(core::concat("MPI cannot be loaded: ", dlerror()));
  return static_cast<const Mpi*>(entry);
}

}  // namespace dekko::cli
