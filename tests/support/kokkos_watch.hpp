#pragma once

#include <functional>
#include <string>
#include <vector>

namespace dekko::test {

/// Labels of what Kokkos reported to its tools.
struct KokkosActivity {
  std::vector<std::string> allocations;
  std::vector<std::string> global_fences;  ///< Empty unless kernel::kokkos_reports_fences.
};

KokkosActivity watch_kokkos(const std::function<void()>& work);

}  // namespace dekko::test
