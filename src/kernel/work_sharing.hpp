#pragma once

#include <functional>

#include "dekko/core/table.hpp"

namespace dekko::kernel {

/// For a CPU only: run(begin, end) for ranges that cover the tasks, on the threads of `exec`. Each
/// thread works through its own share, and then helps with the others.
///
/// Kokkos's dynamic schedule does the same, but its threads first meet and yield, which takes 0.2
/// ms on 16 virtual cores.
void share_among_threads(const char* label, const ExecutionSpace& exec, int tasks,
                         const std::function<void(int, int)>& run);

}  // namespace dekko::kernel
