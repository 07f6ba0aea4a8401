/// The stages of one pass over placed slices, in their order. None waits for the device.
#pragma once

#include "bragg/kernels/layout.hpp"

namespace dekko::bragg {

/// Makes each slice's stencil from the widths of its shell.
void shape_stencils(const ExecutionSpace& exec, const SliceBatch& batch);

/// Pass A, over a flat background.
void sum_slices(const ExecutionSpace& exec, const SliceBatch& batch, kernel::Buffer<int>& scratch,
                int words);

/// Finds the powder rings and each block's dispersion, gives each slice the variance of its
/// background, and lists the uneven and the crowded slices.
void judge_backgrounds(const ExecutionSpace& exec, const SliceBatch& batch, int blocks);

/// Fits a plane or a radial spline to the rings of the uneven slices.
void model_backgrounds(const ExecutionSpace& exec, const SliceBatch& batch,
                       kernel::Buffer<int>& scratch, int words);

/// Pass B, which writes the output, or stacks the residuals while the batch is learning.
void fit_slices(const ExecutionSpace& exec, const SliceBatch& batch, kernel::Buffer<int>& scratch,
                int words, const Slices<kernel::Spans>& out);

/// The same for the crowded slices.
void fit_crowded_slices(const ExecutionSpace& exec, const SliceBatch& batch,
                        kernel::Buffer<int>& scratch, int words, const Slices<kernel::Spans>& out);

inline constexpr kernel::Occupancy summing{tuning::resident_threads,
                                           SumScratch::on_chip + tuning::waiting_words};
inline constexpr kernel::Occupancy fitting{tuning::resident_threads,
                                           FitScratch::on_chip + tuning::waiting_words};
/// For the stages that few slices take.
inline constexpr kernel::Occupancy fitting_jointly{tuning::resident_threads * 2 / 3,
                                                   JointScratch::on_chip};

/// A background whose variance is this many times Poisson's has a noise of its own.
inline constexpr double noisy_dispersion = 1.5;

}  // namespace dekko::bragg
