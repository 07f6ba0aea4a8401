/// Starting MPI, which only the program does.
#pragma once

#include "run/ranks.hpp"

namespace dekko::cli {

/// Null in a build without MPI. Linking MPI would add milliseconds to every start.
const run::Mpi* load_mpi();

/// Starts MPI only if a launcher may have started several processes.
void join_ranks(run::Ranks& ranks);

}  // namespace dekko::cli
