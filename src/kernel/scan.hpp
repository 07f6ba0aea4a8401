#pragma once

#include "kernel/workspace.hpp"

namespace dekko::kernel {

/// Prefix sums on the device, with no wait for the host. Unlike Kokkos::parallel_scan, it uses a
/// CPU's vectors, and its memory is in the workspace and can be reserved.
class Scanner {
 public:
  explicit Scanner(Workspace& workspace) : tile_sums_(workspace, "dekko::scan::tile_sums") {}

  void reserve(const ExecutionSpace& exec);

  /// Replaces each of the n values by the sum of those before it. To get the total, scan one more
  /// element, which is 0. `values` must be followed by `lane_padding` elements, as a Buffer is.
  void exclusive(const ExecutionSpace& exec, Span<int> values, int n) {
    exclusive(exec, values, values, n);
  }
  /// The same into another such array.
  void exclusive(const ExecutionSpace& exec, Span<const int> values, Span<int> sums, int n);

 private:
  Buffer<int> tile_sums_;
};

}  // namespace dekko::kernel
