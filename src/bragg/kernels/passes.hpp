/// The stages that work on placed slices. None waits for the device.
#pragma once

#include "bragg/kernels/layout.hpp"

namespace dekko::bragg {

/// Makes each slice's stencil from the width of its shell, and readies the queue of pass A.
void shape_stencils(const ExecutionSpace& exec, const SliceBatch& batch);

/// Pass A. Unless it is the `last`, it only has to find the references.
void sum_slices(const ExecutionSpace& exec, const SliceBatch& batch, core::Buffer<int>& scratch,
                int words, bool last);

/// Pass B, which writes the output.
void fit_slices(const ExecutionSpace& exec, const SliceBatch& batch, core::Buffer<int>& scratch,
                int words, const Slices<core::Pointers>& out);

/// What a step of learning takes from the references.
enum class Lesson { widths, counts, tables };

/// Elements of the buffer that `learn` needs.
std::int64_t learning_words(const ExecutionSpace& exec, int shapes);

void learn(const ExecutionSpace& exec, const SliceBatch& batch, const FrameWindow& window,
           core::Buffer<std::int64_t>& sums, Lesson lesson);

inline constexpr core::Occupancy summing{768, SumScratch::on_chip};
inline constexpr core::Occupancy fitting{768, FitScratch::on_chip};
/// Slices that a wave draws at once.
inline constexpr int slices_per_draw = core::on_gpu ? 1 : 32;

}  // namespace dekko::bragg
