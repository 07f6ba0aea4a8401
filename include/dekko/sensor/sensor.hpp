#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "dekko/core/error.hpp"
#include "dekko/core/table.hpp"
#include "dekko/sensor/columns.hpp"
#include "dekko/sensor/options.hpp"

namespace dekko::sensor {

/// Values that someone else owns, as [frame, row, column]. An axis of length 1 is repeated.
struct Image {
  Image() = default;
  Image(View<const float> values, Shape shape) : floats(std::move(values)), shape(shape) {}
  Image(View<const double> values, Shape shape) : doubles(std::move(values)), shape(shape) {}

  bool empty() const { return floats.size() == 0 && doubles.size() == 0; }

  View<const float> floats;
  View<const double> doubles;
  Shape shape;
};

/// Mean electrons and measured maps. All but `photo` may be empty.
struct Scene {
  Image photo = {};
  Image dark = {};
  std::vector<Image> extra = {};  ///< One for each name in the option `extra`.
  Image response = {};            ///< Of one frame.
  Image offset = {};              ///< Of one frame; electrons, signed.
};

/// Raw frames, as [frame, row, column]. It owns its memory, which only grows.
class Frames {
 public:
  Shape shape;
  View<std::uint16_t> codes;   ///< Empty in counting mode.
  View<std::uint32_t> counts;  ///< Empty in adc mode.
  View<std::uint8_t> flags;
  Table<Tallies> tallies;
  /// Sites that were computed a second time: those that a guard found uncertain, and huge means.
  std::int64_t redone = 0;
  Precision precision = Precision::float64;  ///< The path that made them.

  /// The contents are undefined.
  void resize(const ExecutionSpace& exec, const Shape& new_shape, Mode mode);

 private:
  View<std::uint16_t> code_storage_;
  View<std::uint32_t> count_storage_;
  View<std::uint8_t> flag_storage_;
};

/// Turns mean electrons into raw frames.
///
/// A call works on `exec` and fences it once. It allocates only when it outgrows all earlier ones.
/// One sensor serves one instance at a time; separate sensors run side by side. Destroy it before
/// Kokkos is finalized.
class Sensor {
 public:
  /// `memory_limit` bounds the workspace, in bytes. Throws InputError for bad options.
  explicit Sensor(const SensorOptions& options, std::int64_t memory_limit = unlimited_memory);
  Sensor(Sensor&& other) noexcept;
  Sensor& operator=(Sensor&& other) noexcept;
  ~Sensor();

  /// Allocates the workspace ahead, for scenes of this shape and with these images.
  void reserve(const ExecutionSpace& exec, const Scene& scene, const Shape& shape);

  /// Makes all frames of the region. Throws InputError for a bad shape or value, and
  /// MemoryLimitError if the workspace cannot hold one row.
  void run(const ExecutionSpace& exec, const Scene& scene, Frames& frames);

  /// Makes one slab of the region, from images that cover just that slab.
  void run(const ExecutionSpace& exec, const Scene& scene, const Slab& slab, Frames& frames);

 private:
  struct Stages;
  std::unique_ptr<Stages> stages_;
};

}  // namespace dekko::sensor
