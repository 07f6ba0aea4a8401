/// What the environment says about the launcher that started this process.
#pragma once

#include <optional>

namespace dekko::cli {

struct Launch {
  int rank = 0;
  std::optional<int> processes;  ///< Some launchers tell only MPI.
  bool offers_pmi = true;        ///< srun without --mpi does not, and most MPI libraries need it.
};

/// Nothing for a process that is on its own.
std::optional<Launch> find_launch();

}  // namespace dekko::cli
