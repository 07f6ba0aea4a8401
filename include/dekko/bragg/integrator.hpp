#pragma once

#include <cstdint>
#include <memory>

#include "dekko/bragg/columns.hpp"
#include "dekko/bragg/decoder.hpp"
#include "dekko/bragg/options.hpp"
#include "dekko/bragg/survey.hpp"

namespace dekko::bragg {

/// What is to be measured. Only x, y, z, d, zeta and the frame ranges are read; the other columns
/// may be empty.
struct Targets {
  TableView<Predictions> predictions;
  TableView<Setups> setups;
};

struct Integrated {
  Table<Intensities> intensities;
  Table<Rocking> rocking;
  Table<Profiles> profiles;
};

/// Measures predicted reflections on frames.
///
/// Calls work on `exec` and may fence it. Row counts are valid on return, and contents are ordered
/// on `exec`. A call allocates only when a batch outgrows all earlier ones, in its number of
/// slices or the size of its spots. Bad input throws InputError, and a batch that does not fit
/// MemoryLimitError. Destroy the object before Kokkos is finalized.
class Integrator {
 public:
  /// Most predictions, and most slices, in one call.
  static constexpr std::int64_t max_batch_size = std::int64_t{1} << 30;

  /// `memory_limit` bounds the workspace, in bytes.
  Integrator(const IntegrateOptions& options, const Detector& detector,
             std::int64_t memory_limit = unlimited_memory);
  Integrator(Integrator&& other) noexcept;
  Integrator& operator=(Integrator&& other) noexcept;
  ~Integrator();

  /// Allocates the workspace ahead, for spots of any size.
  void reserve(const ExecutionSpace& exec, const Blocks& blocks, std::int64_t experiments,
               std::int64_t slices);

  /// `survey`, `measure` and `combine`, for predictions whose frames are all there. The survey
  /// starts at the first of these frames.
  void run(const ExecutionSpace& exec, const Frames& frames, const Blocks& blocks,
           const Targets& targets, Integrated& out);

  /// Adds the frames that `survey` asks for to it. They must be among `frames`.
  void survey(const ExecutionSpace& exec, const Frames& frames, const Targets& targets,
              Survey& survey);

  /// Measures the slices that lie on `frames`, which must be whole blocks. A long sweep takes a
  /// call for each few blocks, all with the same survey.
  void measure(const ExecutionSpace& exec, const Frames& frames, const Blocks& blocks,
               const Targets& targets, Table<Slices>& slices, Table<Profiles>& profiles,
               const Survey& survey = {});

  /// Fits the rocking curves and joins each prediction's slices, one for each of its frames.
  void combine(const ExecutionSpace& exec, const Targets& targets, const TableView<Slices>& slices,
               Table<Intensities>& intensities, Table<Rocking>& rocking);

 private:
  struct Stages;
  std::unique_ptr<Stages> stages_;
};

}  // namespace dekko::bragg
