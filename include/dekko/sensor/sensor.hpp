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
  /// Each of one frame, in place of the options read-noise, gain and black-level.
  Image read_noise = {};
  Image gain = {};
  Image black = {};
};

/// The lowest finite value of a map of offsets, or 0 if that is lower. Fences `exec`.
double lowest_value(const ExecutionSpace& exec, const Image& map);

/// Widens `extremes` by the scene's maps, as far as their values are valid. Fences `exec`.
void find_extremes(const ExecutionSpace& exec, const Scene& scene, MapExtremes& extremes);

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
  int black_level = 0;                       ///< The one in force.

  /// The contents are undefined.
  void resize(const ExecutionSpace& exec, const Shape& new_shape, Mode mode);

 private:
  View<std::uint16_t> code_storage_;
  View<std::uint32_t> count_storage_;
  View<std::uint8_t> flag_storage_;
};

/// Turns mean electrons into raw frames.
///
/// A call works on `exec` and fences it. It allocates only when it outgrows all earlier ones.
/// One sensor serves one instance at a time; separate sensors run side by side. Destroy it before
/// Kokkos is finalized.
class Sensor {
 public:
  /// `memory_limit` bounds the workspace, in bytes. Throws InputError for bad options.
  explicit Sensor(const SensorOptions& options, std::int64_t memory_limit = unlimited_memory);
  Sensor(Sensor&& other) noexcept;
  Sensor& operator=(Sensor&& other) noexcept;
  ~Sensor();

  /// With the generator and the seed in force, which is drawn if none was given.
  const SensorOptions& options() const;

  /// The number of the first frame that the next call for the whole region makes.
  std::int64_t next_frame() const;
  /// Sets the option `first_frame` too. Throws InputError unless it is from 0 to 2^32 - 1.
  void set_next_frame(std::int64_t number);

  /// Allocates the workspace ahead, for scenes of this shape and with these images.
  void reserve(const ExecutionSpace& exec, const Scene& scene, const Shape& shape);

  /// Makes the next frames of the whole region, so that each call has noise of its own. Throws
  /// InputError for a bad shape or value, and MemoryLimitError if the workspace cannot hold one
  /// row; a call that throws uses up no frame.
  void run(const ExecutionSpace& exec, const Scene& scene, Frames& frames);

  /// Makes one slab of the region, from images that cover just that slab and its `margin_of`. Its
  /// frames count from the option `first_frame`, whatever was made before. All slabs need the same
  /// black level, so with a measured offset below 0, read noise or gain it must be set: see
  /// `black_level_for`.
  void run(const ExecutionSpace& exec, const Scene& scene, const Slab& slab, Frames& frames);

 private:
  struct Stages;
  std::unique_ptr<Stages> stages_;
};

}  // namespace dekko::sensor
