/// The effects that the fused chain does not have. With any of them, the chain only counts the
/// electrons, and other kernels stand before and after it.
#pragma once

#include "dekko/sensor/sensor.hpp"
#include "sensor/kernels/pattern.hpp"
#include "sensor/kernels/window.hpp"

namespace dekko::sensor {

/// The purposes of their streams, which are all Philox's. The last three take the sensor's seed.
inline constexpr std::uint32_t induced_stream = 2;
inline constexpr std::uint32_t multiplication_stream = 3;
inline constexpr std::uint32_t row_noise_stream = 4;
inline constexpr std::uint32_t cosmic_stream = 5;
inline constexpr std::uint32_t dead_time_stream = 6;
inline constexpr std::uint32_t noise_spread_stream = 22;
inline constexpr std::uint32_t gain_spread_stream = 23;
inline constexpr std::uint32_t column_gain_stream = 24;

/// Diffusion: the means of `photo` in the window, blurred. Reports those that no mean can be.
struct Blur {
  Window window;
  std::int64_t slab_rows;
  Plane photo;
  double scale;
  int radius;
  Span<const double> taps;
  Span<double> halfway, blurred;
  Span<Status> status;
};
void blur(const ExecutionSpace& exec, const Blur& plan);

/// Sets `charge` to the electrons that cosmic rays leave in the window.
struct CosmicRays {
  Window window;
  Bearings bearings;
  double hits, depth, charge_per_length;
  Span<double> charge;
};
void strike(const ExecutionSpace& exec, const CosmicRays& plan);

/// From the counted electrons to the charge at the output node.
struct Collection {
  Window window;
  Bearings bearings;
  Span<const int> counts;  ///< Unsigned.
  bool is_struck;          ///< Then `charge` starts as that of the cosmic rays.
  double induced;
  double none_induced;  ///< A first uniform up to this means that there is none.
  Span<double> ramp;    ///< What each site has gathered; null without ramps.
  bool starts_ramp;
  double full_well;
  double em_gain, em_excess, em_full_well;
  Span<double> charge;
  Span<std::uint8_t> flags;
};
void collect_charge(const ExecutionSpace& exec, const Collection& plan);

/// What the values of the maps must be.
DEKKO_INLINE kernel::DoubleMask is_noise_factor(kernel::Doubles x) {
  return (x >= 0) & (8 * x < core::double_infinity);
}
DEKKO_INLINE kernel::DoubleMask is_gain(kernel::Doubles x) {
  return (x > 0) & (x < core::double_infinity);
}

/// The counter's unsigned words.
DEKKO_INLINE kernel::Doubles electrons_of(kernel::Ints counts) {
  return kernel::to_double(kernel::centred(kernel::as_words(counts))) + 0x1p31;
}

/// Each site's factor on the read noise, and its gain, for one frame of a window.
struct Amplifiers {
  Window window;
  kernel::PhiloxKeys keys;  ///< Of the sensor's seed.
  std::uint32_t x, y;       ///< In the pattern, of the widened slab's first site.
  Plane read_noise, gain;
  double noise_spread, gain_spread, column_gain_spread;
  Span<double> column_factors, noise_factors, gains;
  Span<Status> status;
};
void make_amplifiers(const ExecutionSpace& exec, const Amplifiers& plan);

/// From charge to codes or counts, for the rows and columns of a window that the slab has.
struct Readout {
  Window from;
  Window to;  ///< In the slab itself.
  int top, left;
  std::int64_t slab_rows;
  Bearings bearings;
  Span<const double> charge;  ///< Null if it is just the counts, up to the full well.
  Span<const std::uint8_t> flags;
  Span<const int> counts;  ///< Unsigned.
  double full_well;
  bool is_coupled;
  Kokkos::Array<double, 9> coupling;
  bool has_amplifiers;  ///< Whether any of the next three differs from site to site.
  Plane noise_factor, gain, black;
  std::int64_t first_made_row;  ///< Where the first two start, if they were made for the window.
  double row_noise;
  Span<double> row_noises;
  double dead_time;
  bool is_guarded;
  Plan chain;  ///< Its offsets are those of `from`.
};
void read_out(const ExecutionSpace& exec, const Readout& plan, Generator generator);

class Effects {
 public:
  /// Whether the options or the scene ask for any.
  static bool are_wanted(const SensorOptions& options, const Scene& scene);

  Effects(kernel::Workspace& workspace, const SensorOptions& options);

  /// For a widened slab. Returns the largest window.
  Window reserve(const ExecutionSpace& exec, const Scene& scene, const Shape& wide);

  /// `plan` is the fused chain's for this slab, with cleared tallies. Faults that the chain does
  /// not throw for are left in its status, by their place in the widened slab.
  void run(const ExecutionSpace& exec, const Scene& scene, const Slab& slab, const Margin& margin,
           const Plan& plan, Frames& frames);

 private:
  struct Job;

  bool has_spreads() const;
  bool changes_charge() const;
  Scene counted_part(const Scene& scene, const Window& window) const;
  void prepare_rows(const Job& job, Readout& readout);
  void gather(const Job& job, const Window& window, bool is_first);

  SensorOptions options_;
  Margin region_;
  std::int64_t memory_;
  Sensor counter_;
  Frames counted_;
  Pattern offsets_;
  kernel::Buffer<double> taps_, halfway_, blurred_, ramp_, charge_;
  kernel::Buffer<double> column_factors_, noise_factors_, gains_, row_noises_;
};

}  // namespace dekko::sensor
