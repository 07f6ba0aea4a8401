// DIALS's experiment lists: JSON in which each experiment holds indices into lists of models.
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "bragg/files/bragg_geometry.hpp"
#include "bragg/files/space_groups.hpp"
#include "bragg/geometry.hpp"
#include "core/text.hpp"
#include "formats/text/numbers.hpp"

namespace dekko::io {
namespace {

using bragg::as_eigen;
using bragg::Matrix3;
using bragg::plain_matrix;
using bragg::plain_vector;
using Json = nlohmann::json;

/// A value, and the way to it for messages.
class Field {
 public:
  Field(const Json& value, std::string name) : value_(&value), name_(std::move(name)) {}

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    core::refuse(name_, name_.empty() ? "" : " ", parts...);
  }

  /// A null, an empty list and an empty text count as absent.
  std::optional<Field> find(const std::string& key) const {
    if (!value_->is_object()) refuse("must be a JSON object");
    const auto found = value_->find(key);
    if (found == value_->end() || found->empty()) return std::nullopt;
    if (found->is_string() && found->get_ref<const std::string&>().empty()) return std::nullopt;
    return Field(*found, name_.empty() ? key : name_ + "." + key);
  }
  Field operator[](const std::string& key) const {
    if (auto found = find(key)) return *found;
    refuse("has no ", key);
  }
  std::int64_t size() const {
    if (!value_->is_array()) refuse("must be a list");
    return std::ssize(*value_);
  }
  Field at(std::int64_t index) const {
    if (index < 0 || index >= size()) refuse("has no entry ", index);
    return {(*value_)[index], core::concat(name_, "[", index, "]")};
  }

  bool is_number() const { return value_->is_number(); }
  double number() const {
    if (!is_number()) refuse("must be a number");
    return value_->get<double>();
  }
  double number_or(const std::string& key, double otherwise) const {
    const std::optional<Field> found = find(key);
    return found ? found->number() : otherwise;
  }
  int integer() const {
    const double value = number();
    if (!(std::abs(value) <= 1e9) || value != std::floor(value))
      refuse("must be an integer of up to 9 digits");
    return static_cast<int>(value);
  }
  template <std::size_t N>
  std::array<double, N> numbers() const {
    if (size() != N) refuse("must be ", N, " numbers");
    std::array<double, N> values{};
    for (std::size_t i = 0; i < N; ++i) {
      values[i] = (*value_)[i].is_number() ? (*value_)[i].get<double>() : at(i).number();
    }
    return values;
  }
  bragg::Vector3 vector() const { return as_eigen(numbers<3>()); }
  std::string text() const {
    if (!value_->is_string()) refuse("must be text");
    return value_->get<std::string>();
  }

 private:
  const Json* value_;
  std::string name_;
};

bragg::Beam beam_of(const Field& field) {
  if (field.find("s0_at_scan_points")) field.refuse("is scan-varying, which is not supported");
  bragg::Beam beam;
  beam.direction = plain_vector(-field["direction"].vector());
  beam.wavelength = field["wavelength"].number();
  if (const auto normal = field.find("polarization_normal"))
    beam.polarization_normal = normal->numbers<3>();
  beam.polarization_fraction = field.number_or("polarization_fraction", beam.polarization_fraction);
  return beam;
}

/// Moves the panel from the frame of `node`'s children into that of its parent. False if the panel
/// is not below this node.
bool lift(const Field& node, bragg::Panel& panel, int depth) {
  if (depth > 64) node.refuse("is nested too deeply");
  if (node.find("panel")) return true;
  const std::optional<Field> children = node.find("children");
  bool below = depth == 0 && !children;
  for (std::int64_t i = 0; children && !below && i < children->size(); ++i) {
    below = lift(children->at(i), panel, depth + 1);
  }
  if (!below) return false;
  const bragg::Vector3 fast = node["fast_axis"].vector().normalized(),
                       slow = node["slow_axis"].vector().normalized();
  Matrix3 frame;
  frame << fast, slow, fast.cross(slow);
  panel.fast_axis = plain_vector(frame * as_eigen(panel.fast_axis));
  panel.slow_axis = plain_vector(frame * as_eigen(panel.slow_axis));
  panel.origin = plain_vector(frame * as_eigen(panel.origin) + node["origin"].vector());
  return true;
}

bragg::Panel panel_of(const Field& detector) {
  const Field panels = detector["panels"];
  if (panels.size() != 1)
    panels.refuse("lists ", panels.size(), " panels; several panels are not supported");
  const Field field = panels.at(0);
  if (field.number_or("pedestal", 0) != 0) field.refuse("has a pedestal, which is not supported");
  bragg::Panel panel{field["origin"].numbers<3>(),        field["fast_axis"].numbers<3>(),
                     field["slow_axis"].numbers<3>(),     field["pixel_size"].numbers<2>(),
                     field["image_size"].at(0).integer(), field["image_size"].at(1).integer(),
                     field.number_or("thickness", 0),     field.number_or("mu", 0)};
  const std::optional<Field> strategy = field.find("px_mm_strategy");
  panel.parallax = strategy && (*strategy)["type"].text() == "ParallaxCorrectedPxMmStrategy";
  if (const auto root = detector.find("hierarchy"); root && !lift(*root, panel, 0)) {
    root->refuse("does not hold the panel");
  }
  return panel;
}

PixelModel pixels_of(const Field& detector) {
  const Field field = detector["panels"].at(0);
  PixelModel pixels;
  pixels.gain = field.number_or("gain", 1);
  if (const auto range = field.find("trusted_range")) {
    const auto [low, high] = range->numbers<2>();
    // Older files have exclusive bounds.
    pixels.trusted_range = {low == -1 ? 0 : as_count(std::ceil(low)), as_count(std::floor(high))};
  }
  const std::optional<Field> mask = field.find("mask");
  for (std::int64_t i = 0; mask && i < mask->size(); ++i) {
    const Field box = mask->at(i);
    pixels.masked.push_back(
        {box.at(0).integer(), box.at(1).integer(), box.at(2).integer(), box.at(3).integer()});
  }
  return pixels;
}

void mount(const Field& field, bragg::Scan& scan) {
  if (field.find("setting_rotation_at_scan_points"))
    field.refuse("is scan-varying, which is not supported");
  Matrix3 fixed = Matrix3::Identity(), setting = fixed;
  bragg::Vector3 axis;
  if (const auto axes = field.find("axes")) {
    const int scanned = field["scan_axis"].integer();
    axis = axes->at(scanned).vector();
    for (std::int64_t i = 0; i < axes->size(); ++i) {
      if (i == scanned) continue;
      const double angle = std::fmod(field["angles"].at(i).number(), 360) * bragg::degree;
      Matrix3& side = i < scanned ? fixed : setting;
      side = bragg::rotation_about(axes->at(i).vector(), angle) * side;
    }
  } else {
    axis = field["rotation_axis"].vector();
    if (const auto given = field.find("fixed_rotation")) fixed = as_eigen(given->numbers<9>());
    if (const auto given = field.find("setting_rotation")) setting = as_eigen(given->numbers<9>());
  }
  scan.axis = plain_vector(setting * axis);
  scan.mounting = plain_matrix(setting * fixed);
}

/// Leaves the experiment a still if the scan does not turn.
void set_scan(const Field& field, bragg::Experiment& experiment) {
  bragg::Scan scan;
  const int first = field["image_range"].at(0).integer();
  scan.frames = field["image_range"].at(1).integer() - first + 1;
  if (first < 1 || scan.frames < 1) field["image_range"].refuse("must rise from 1 or more");
  experiment.first_frame = first - 1;
  if (const auto older = field.find("oscillation")) {
    scan.start = older->numbers<2>()[0];
    scan.oscillation = older->numbers<2>()[1];
  } else if (const auto properties = field.find("properties");
             properties && properties->find("oscillation")) {
    const Field starts = (*properties)["oscillation"];
    scan.start = starts.at(0).number();
    if (starts.size() > 1) {
      scan.oscillation = starts.at(1).number() - scan.start;
    } else if (const auto widths = properties->find("oscillation_width")) {
      scan.oscillation = widths->at(0).number();
    }
  }
  if (scan.oscillation != 0) experiment.scan = scan;
}

class ExperimentList {
 public:
  explicit ExperimentList(const Json& json) : root_(json, "") {}

  GeometryFile read() {
    const Field list = root_["experiment"];
    for (std::int64_t i = 0; i < list.size(); ++i) {
      const Field entry = list.at(i);
      const bragg::Experiment experiment = experiment_of(entry);
      const PixelModel pixels = pixels_of(model(entry, "detector"));
      if (i == 0) out_.pixels = pixels;
      if (i > 0) check_company(entry, experiment, pixels);
      out_.experiments.push_back(experiment);
    }
    return std::move(out_);
  }

 private:
  Field model(const Field& entry, const std::string& kind) const {
    return root_[kind].at(entry[kind].integer());
  }

  bragg::Crystal crystal_of(const Field& field) {
    const Field symbol = field["space_group_hall_symbol"];
    const std::string hall(trimmed(symbol.text()));
    if (!groups_.contains(hall)) {
      try {
        set_space_group(groups_[hall], hall);
      } catch (const InputError& error) {
        symbol.refuse(error.what());
      }
    }
    bragg::Crystal crystal = groups_[hall];
    for (int row = 0; row < 3; ++row) {
      const bragg::Vector side = field[std::string("real_space_") + "abc"[row]].numbers<3>();
      std::copy(side.begin(), side.end(), crystal.cell.begin() + 3 * row);
    }
    const std::optional<Field> points = field.find("A_at_scan_points");
    for (std::int64_t i = 0; points && i < points->size(); ++i) {
      crystal.scan_points.push_back(points->at(i).numbers<9>());
    }
    crystal.domain_size = field.number_or("ML_domain_size_ang", 0);
    crystal.half_mosaicity = field.number_or("ML_half_mosaicity_deg", 0);
    return crystal;
  }

  bragg::Experiment experiment_of(const Field& entry) {
    bragg::Experiment e{beam_of(model(entry, "beam")), panel_of(model(entry, "detector")),
                        crystal_of(model(entry, "crystal"))};
    if (entry.find("scan")) set_scan(model(entry, "scan"), e);
    if (entry.find("imageset")) warn_of_maps(model(entry, "imageset"));
    if (!e.scan) {
      // The stills of a sequence share one imageset, in which a scan picks the frame.
      const Field frames = model(entry, "imageset")["single_file_indices"];
      e.first_frame = frames.at(frames.size() > 1 ? e.first_frame : 0).integer();
      return e;
    }
    mount(model(entry, "goniometer"), *e.scan);
    const std::optional<Field> width =
        entry.find("profile") ? model(entry, "profile").find("sigma_m") : std::nullopt;
    if (width && width->is_number()) e.crystal.sigma_m = width->number();
    return e;
  }

  void warn_of_maps(const Field& imageset) {
    for (const std::string map : {"mask", "gain", "pedestal", "dx", "dy"}) {
      const std::string warning =
          "the imageset's " + map + " file is a Python pickle, which is not read" +
          (map == "mask" ? "; give the option mask an HDF5 file with /mask" : "");
      if (imageset.find(map) &&
          std::count(out_.warnings.begin(), out_.warnings.end(), warning) == 0) {
        out_.warnings.push_back(warning);
      }
    }
  }

  void check_company(const Field& entry, const bragg::Experiment& e,
                     const PixelModel& pixels) const {
    const bragg::Experiment& first = out_.experiments[0];
    if (e.scan.has_value() != first.scan.has_value())
      entry.refuse("mixes stills with rotation, which is not supported");
    const auto range = [](const bragg::Experiment& of) {
      return std::tuple(of.first_frame, of.scan->frames, of.scan->start, of.scan->oscillation);
    };
    if (e.scan && range(e) != range(first))
      entry.refuse("has another scan; different scans are not supported");
    if (pixels != out_.pixels)
      entry.refuse("has another gain, trusted_range or mask than the first");
  }

  Field root_;
  std::map<std::string, bragg::Crystal> groups_;
  GeometryFile out_;
};

}  // namespace

void PixelModel::apply_to(bragg::Detector& detector) const {
  detector.gain = gain;
  if (trusted_range)
    std::tie(detector.min_valid, detector.max_valid) = std::tuple_cat(*trusted_range);
  const std::int64_t columns = detector.columns;
  for (const auto& [left, top, right, bottom] : masked) {
    detector.mask.resize(detector.rows * columns);
    const auto first = std::clamp<std::int64_t>(left, 0, columns);
    for (int row = std::max(top, 0); row < std::min(bottom, detector.rows); ++row) {
      std::fill_n(detector.mask.begin() + row * columns + first,
                  std::min<std::int64_t>(right, columns) - first, 1);
    }
  }
}

GeometryFile read_experiments(const std::filesystem::path& path) {
  constexpr std::uintmax_t largest = std::uintmax_t{1} << 31;
  try {
    const std::uintmax_t size = std::filesystem::file_size(path);
    if (size > largest) core::refuse("has ", size, " bytes; the limit is ", largest);
    std::ifstream stream(path, std::ios::binary);
    if (!stream) core::refuse("cannot be opened");
    return ExperimentList(Json::parse(stream)).read();
  } catch (const std::filesystem::filesystem_error& error) {
    core::refuse(path.string(), ": cannot be read: ", error.code().message());
  } catch (const Json::exception& error) {
    const std::string_view text = error.what();
    core::refuse(path.string(), ": is not JSON in UTF-8: ", text.substr(text.find(']') + 2, 200));
  } catch (const InputError& error) {
    core::refuse(path.string(), ": ", error.what());
  }
}

}  // namespace dekko::io
