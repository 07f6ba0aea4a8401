/// The stages that work on placed slices. None waits for the device.
#pragma once

#include "bragg/kernels/layout.hpp"

namespace dekko::bragg {

/// Makes each slice's stencil from the width of its shell, and readies the queue of pass A.
void shape_stencils(const ExecutionSpace& exec, const SliceBatch& batch);

/// Pass A. Unless it is the `last`, it only has to find the references.
void sum_slices(const ExecutionSpace& exec, const SliceBatch& batch, kernel::Buffer<int>& scratch,
                int words, bool last);

/// Pass B, which writes the output.
void fit_slices(const ExecutionSpace& exec, const SliceBatch& batch, kernel::Buffer<int>& scratch,
                int words, const Slices<kernel::Spans>& out);

/// What a step of learning takes from the references.
enum class Learned { widths, counts, tables };

/// Elements of the buffer that `learn` needs.
std::int64_t learning_words(const ExecutionSpace& exec, int shapes);

void learn(const ExecutionSpace& exec, const SliceBatch& batch, const FrameWindow& window,
           kernel::Buffer<std::int64_t>& sums, Learned learned);

inline constexpr kernel::Occupancy summing{tuning::resident_threads, SumScratch::on_chip};
inline constexpr kernel::Occupancy fitting{tuning::resident_threads, FitScratch::on_chip};

}  // namespace dekko::bragg
