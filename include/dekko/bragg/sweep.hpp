#pragma once

#include "dekko/bragg/integrator.hpp"

namespace dekko::bragg {

/// Integrates a sweep whose frames arrive one by one, or in any runs. It holds the frames of its
/// `Survey` until that is done, and then those of one block at most. It gives the bits that
/// `Integrator::run` gives for all frames at once.
/// Calls fence `exec`. Destroy it before Kokkos is finalized.
class Sweep {
 public:
  /// `blocks` covers all frames of the sweep. `memory_limit` bounds the workspace, in bytes.
  Sweep(const IntegrateOptions& options, const Detector& detector, const Blocks& blocks,
        HostTable<Predictions> predictions, HostTable<Setups> setups,
        std::int64_t memory_limit = unlimited_memory);
  Sweep(Sweep&& other) noexcept;
  Sweep& operator=(Sweep&& other) noexcept;
  ~Sweep();

  /// The number of the frame that it waits for, and how many are still to come.
  int next_frame() const;
  int frames_left() const;

  /// Measures each block that these frames complete. Their memory is free again on return. Throws
  /// InputError unless `frames.first_frame` is `next_frame()` and all have one type and size.
  void add(const ExecutionSpace& exec, const Frames& frames);

  /// Once, after the last frame.
  void finish(const ExecutionSpace& exec, Integrated& out);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace dekko::bragg
