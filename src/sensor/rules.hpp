/// What follows from the options, for the kernels, the readers and the pipeline.
#pragma once

#include "dekko/core/shape.hpp"
#include "dekko/sensor/options.hpp"

namespace dekko::sensor {

/// Whether the factors of `prnu`, and those of `dsnu`, are log-normal and not a clipped normal.
bool has_log_normal_response(const SensorOptions& options);
bool has_log_normal_dark(const SensorOptions& options);

/// The options that are on and need more than the fused chain.
std::vector<std::string> effects_in(const SensorOptions& options);
/// Throws InputError if they do not go together.
void check_effects(const SensorOptions& options);
/// The relative variance of one electron's gain in the multiplying register.
double em_excess(const SensorOptions& options);
bool has_coupling(const SensorOptions& options);
/// The weights of ipc, row by row.
std::array<double, 9> coupling_of(const SensorOptions& options);
int diffusion_radius(const SensorOptions& options);
/// The shares of a site's electrons that end in each site within that radius, along one axis.
std::vector<double> diffusion_taps(const SensorOptions& options);

/// The images that a scene may have, by their paths less the first slash.
std::vector<std::string> image_names(const SensorOptions& options);
/// Whether the image is one for all frames.
bool is_map(std::string_view name);

/// The shape of an input image, under the name that messages give it.
struct NamedShape {
  std::string name;
  Shape shape;
};

/// The shape to which the images, less their margin, `frames` and `size` broadcast. Throws
/// InputError if there is none.
Shape broadcast_shape(const SensorOptions& options, const std::vector<NamedShape>& images);

/// Throws InputError unless frames of this shape lie on the sensor, in the pattern and below 2^32.
void validate_region(const SensorOptions& options, const Shape& shape);

/// For images beside /photo that the sensor does not read, named by their paths.
std::string unread_warning(const std::vector<std::string>& paths);

/// Ways in which xorshift falls short for frames of this shape.
std::vector<std::string> generator_warnings(const SensorOptions& options, const Shape& shape);

}  // namespace dekko::sensor
