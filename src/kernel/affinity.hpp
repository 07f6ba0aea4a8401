/// With OMP_PROC_BIND set, OpenMP binds a process's first thread to one CPU before `main`, and each
/// thread that it starts inherits that CPU.
#pragma once

#include <vector>

namespace dekko::kernel {

/// The CPUs that the process may run on, in rising order.
std::vector<int> usable_cpus();

/// Lets the threads that are started from now on, other than OpenMP's, run on all of those.
void unbind_new_threads();

/// The same for a team of OpenMP's threads. For processes that share their CPUs, as OpenMP would
/// bind the threads of each to the same ones.
void unbind_openmp_threads();

}  // namespace dekko::kernel
