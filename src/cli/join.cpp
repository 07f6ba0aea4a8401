#include "cli/join.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "cli/launcher.hpp"
#include "cli/report.hpp"
#include "core/text.hpp"
#include "kernel/affinity.hpp"

namespace dekko::cli {

const run::Mpi* load_mpi() {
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
  return static_cast<const run::Mpi*>(entry);
}

void join_ranks(run::Ranks& ranks) {
  const std::optional<Launch> launch = find_launch();
  if (!launch) return;
  const std::string started = launch->processes
                                  ? core::concat("started as ", *launch->processes, " processes")
                                  : core::concat("started by a launcher as rank ", launch->rank);
  const char* const or_alone = ", or set DEKKO_ALONE=1 if each has a job of its own";
  // With no size, the first rank may be the only one. Any other will refuse.
  const bool may_be_alone = !launch->processes && launch->rank == 0;
  const run::Mpi* const mpi = load_mpi();
  if (mpi == nullptr) {
    if (may_be_alone) return;
    core::refuse(started, ", but built without MPI; build with -DDEKKO_MPI=ON", or_alone);
  }
  // Beforehand, as Open MPI ends the process with no word of --mpi.
  if (!launch->offers_pmi && launch->rank == 0) {
    print_message(core::concat("warning: srun offers no PMI; if ", mpi->library(),
                               " does not start, give srun --mpi=pmix or --mpi=pmi2", or_alone));
  }
  std::unique_ptr<run::Network> network = mpi->connect(kernel::usable_cpus());
  const int size = network->size();
  if (size != launch->processes.value_or(size) || size <= launch->rank) {
    core::refuse(started, ", but ", mpi->library(), " joins ", size, "; use its own launcher",
                 or_alone);
  }
  ranks.join(std::move(network));
}

}  // namespace dekko::cli
