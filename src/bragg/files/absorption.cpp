// Attenuation coefficients after Hubbell and Seltzer's tables at NIST, at the densities that DIALS
// uses: 2.33 g/cm^3 for silicon and 6.2 for cadmium telluride.
#include <span>

#include "bragg/files/bragg_geometry.hpp"
#include "core/text.hpp"
#include "dekko/core/math.hpp"

namespace dekko::io {
namespace {

struct Attenuation {
  double energy;  ///< keV; an edge has two entries.
  double mu;      ///< 1/mm
};

// clang-format off
constexpr std::array<Attenuation, 12> silicon{{
    {5, 57.09}, {6, 34.25}, {8, 15.07}, {10, 7.896}, {15, 2.409}, {20, 1.040}, {30, 0.3346},
    {40, 0.1634}, {50, 0.1022}, {60, 0.07472}, {80, 0.05191}, {100, 0.04276}}};
constexpr std::array<Attenuation, 16> cadmium_telluride{{
    {5, 520.3}, {6, 327.7}, {8, 154.5}, {10, 85.62}, {15, 28.87}, {20, 13.29}, {26.711, 6.097},
    {26.711, 18.25}, {30, 13.53}, {31.814, 11.61}, {31.814, 21.65}, {40, 11.97}, {50, 6.615},
    {60, 4.056}, {80, 1.872}, {100, 1.036}}};
// clang-format on

}  // namespace

std::optional<double> absorption_coefficient(const std::string& material, double wavelength) {
  const std::string name = core::lower_case(material);
  std::span<const Attenuation> table;
  if (name == "si" || name == "silicon") table = silicon;
  if (name == "cdte" || name == "cadmium telluride") table = cadmium_telluride;
  const double energy = 12.398419843 / wavelength;
  for (std::size_t i = 1; i < table.size(); ++i) {
    const Attenuation low = table[i - 1], high = table[i];
    if (!(energy >= low.energy && energy < high.energy)) continue;
    const double power = core::log(high.mu / low.mu) / core::log(high.energy / low.energy);
    return low.mu * core::exp(power * core::log(energy / low.energy));
  }
  return std::nullopt;
}

}  // namespace dekko::io
