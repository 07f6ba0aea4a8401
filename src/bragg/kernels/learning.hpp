/// The shapes of a batch's blocks, from the residuals that pass B stacks. Each pass takes one
/// Newton step, until a block has settled. None of this waits for the device.
#pragma once

#include "bragg/kernels/layout.hpp"

namespace dekko::bragg {

/// What is known before a block's own spots are seen.
struct Prior {
  Span<const SpotShape> shapes;  ///< By shell.
  Span<const float> tables;
  double spread;  ///< By which a block's widths may differ from these, relative.
  bool is_known;  ///< From a survey. Then a block settles sooner, and need not wait for its halo.
};

/// What one shell's residuals say by themselves.
struct Evidence {
  ShapeMatrix precision;
  ShapeVector pull;  ///< The precision times the best parameters, less the prior's.
  /// The best scale of the stack is `scale` less these times the step.
  ShapeVector scale_slopes;
  double scale;
  double information;
  double halo;  ///< That the residuals are from.
  double radial_share;
  ShapeVector step;
  double misfit;  ///< The step that the widths would have taken without the halo.
  /// Of the steps of the widths and of the halo. Each is halved when its step turns back.
  double damping, halo_damping;
  FixedArray<float, table_cells> departures;  ///< From the prior's table.
};

class Learner {
 public:
  explicit Learner(kernel::Workspace& workspace)
      : evidence_(workspace, "dekko::integrate::evidence") {}

  void reserve(const ExecutionSpace& exec, std::int64_t shapes) { evidence_.reserve(exec, shapes); }

  /// Gives each shell the prior's shape at its resolution.
  static void start(const ExecutionSpace& exec, const SliceBatch& batch, int blocks,
                    Span<const BlockRange> ranges, const Prior& prior);
  /// Clears the sums and the queues. If the batch is learning, lists a sample of the slices of the
  /// blocks that have not settled.
  static void open_pass(const ExecutionSpace& exec, const SliceBatch& batch,
                        const FrameWindow& window);
  /// Counts the blocks that go on learning in the status.
  void step(const ExecutionSpace& exec, const SliceBatch& batch, const FrameWindow& window,
            const Prior& prior, bool is_first) const;

 private:
  kernel::Buffer<Evidence> evidence_;
};

}  // namespace dekko::bragg
