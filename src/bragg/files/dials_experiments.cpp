// DIALS's experiment lists: JSON in which each experiment holds indices into lists of models.
#include <map>
#include <set>

#include "bragg/files/bragg_geometry.hpp"
#include "bragg/files/dials_json.hpp"
#include "bragg/files/space_groups.hpp"
#include "formats/text/numbers.hpp"

namespace dekko::io {
namespace {

using bragg::as_eigen;
using bragg::Matrix3;
using bragg::plain_matrix;
using bragg::plain_vector;
using Field = JsonField;

bragg::Beam beam_of(const Field& field) {
  if (const std::string kind = field.text_or("__id__", "monochromatic"); kind != "monochromatic")
    field.refuse("is ", core::quote(kind), "; only a monochromatic beam is supported");
  bragg::Beam beam;
  const std::string probe = field.text_or("probe", "x-ray");
  if (probe != "x-ray" && probe != "electron" && probe != "neutron")
    field.refuse("has the probe ", core::quote(probe), ", which is not supported");
  beam.is_x_ray = probe == "x-ray";
  const std::optional<Field> points = field.find("s0_at_scan_points");
  for (std::int64_t i = 0; points && i < points->size(); ++i)
    beam.scan_points.push_back(points->at(i).numbers<3>());
  beam.direction = plain_vector(-field["direction"].vector());
  beam.wavelength = field["wavelength"].number();
  if (const auto normal = field.find("polarization_normal"))
    beam.polarization_normal = normal->numbers<3>();
  beam.polarization_fraction = field.number_or("polarization_fraction", beam.polarization_fraction);
  return beam;
}

/// Moves the panels below `node` from the frame of its children into that of its parent, and
/// returns their numbers.
std::vector<int> lift(const Field& node, std::vector<bragg::Panel>& panels, int depth) {
  if (depth > 64) node.refuse("is nested too deeply");
  if (const auto leaf = node.find("panel")) {
    if (leaf->integer() < 0 || leaf->integer() >= std::ssize(panels)) leaf->refuse("is no panel");
    return {leaf->integer()};
  }
  const std::optional<Field> children = node.find("children");
  std::vector<int> below;
  for (int i = 0; depth == 0 && !children && i < std::ssize(panels); ++i) below.push_back(i);
  for (std::int64_t i = 0; children && i < children->size(); ++i) {
    const std::vector<int> some = lift(children->at(i), panels, depth + 1);
    below.insert(below.end(), some.begin(), some.end());
  }
  if (below.empty()) return below;
  const bragg::Vector3 fast = node["fast_axis"].vector().normalized(),
                       slow = node["slow_axis"].vector().normalized(),
                       origin = node["origin"].vector();
  Matrix3 frame;
  frame << fast, slow, fast.cross(slow);
  for (const int i : below) {
    bragg::Panel& panel = panels[i];
    panel.fast_axis = plain_vector(frame * as_eigen(panel.fast_axis));
    panel.slow_axis = plain_vector(frame * as_eigen(panel.slow_axis));
    panel.origin = plain_vector(frame * as_eigen(panel.origin) + origin);
  }
  return below;
}

bragg::Panel panel_of(const Field& field) {
  bragg::Panel panel{field["origin"].numbers<3>(),        field["fast_axis"].numbers<3>(),
                     field["slow_axis"].numbers<3>(),     field["pixel_size"].numbers<2>(),
                     field["image_size"].at(0).integer(), field["image_size"].at(1).integer(),
                     field.number_or("thickness", 0),     field.number_or("mu", 0)};
  if (field.find("dx") || field.find("dy"))
    field.refuse("has distortion maps, which are not supported");
  const std::optional<Field> strategy = field.find("px_mm_strategy");
  const std::string type = strategy ? (*strategy)["type"].text() : "SimplePxMmStrategy";
  // "Offset" only adds the maps dx and dy, which are refused where they are named.
  panel.parallax =
      type == "ParallaxCorrectedPxMmStrategy" || type == "OffsetParallaxCorrectedPxMmStrategy";
  if (!strategy) return panel;
  if (!panel.parallax && type != "SimplePxMmStrategy" && type != "OffsetPxMmStrategy")
    strategy->refuse("is ", core::quote(type), ", which is not supported");
  // Older files keep the sensor here.
  panel.mu = strategy->number_or("mu", panel.mu);
  panel.thickness = strategy->number_or("t0", panel.thickness);
  return panel;
}

PanelPixels pixels_of(const Field& field, const bragg::Panel& panel) {
  PanelPixels pixels{field.text_or("name", ""), {}, {panel.columns, panel.rows}};
  if (const auto offset = field.find("raw_image_offset"))
    pixels.offset = {offset->at(0).integer(), offset->at(1).integer()};
  if (const auto range = field.find("trusted_range")) {
    const auto [low, high] = range->numbers<2>();
    // Older files have exclusive bounds.
    pixels.trusted_range = {low == -1 ? 0 : as_count(std::ceil(low)), as_count(std::floor(high))};
  }
  // The background takes up a fraction of a count.
  const double pedestal = std::round(field.number_or("pedestal", 0));
  if (!(std::abs(pedestal) <= 1e9)) field["pedestal"].refuse("must have at most 9 digits");
  pixels.pedestal = as_count(pedestal);
  const std::optional<Field> mask = field.find("mask");
  for (std::int64_t i = 0; mask && i < mask->size(); ++i) {
    const Field box = mask->at(i);
    pixels.masked.push_back(
        {box.at(0).integer(), box.at(1).integer(), box.at(2).integer(), box.at(3).integer()});
  }
  return pixels;
}

struct ListedDetector {
  explicit ListedDetector(const Field& detector) {
    const Field list = detector["panels"];
    pixels.gain = list.at(0).number_or("gain", 1);
    for (std::int64_t i = 0; i < list.size(); ++i) {
      const Field field = list.at(i);
      panels.push_back(panel_of(field));
      pixels.panels.push_back(pixels_of(field, panels.back()));
      if (field.number_or("gain", 1) != pixels.gain)
        field.refuse("has another gain than the first panel, which is not supported");
    }
    const std::optional<Field> root = detector.find("hierarchy");
    if (!root) return;
    const std::vector<int> held = lift(*root, panels, 0);
    if (held.size() != panels.size() || std::set(held.begin(), held.end()).size() != held.size())
      root->refuse("does not hold each panel once");
  }

  std::vector<bragg::Panel> panels;
  PixelModel pixels;
};

void mount(const Field& field, bragg::Scan& scan) {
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
  const std::optional<Field> points = field.find("setting_rotation_at_scan_points");
  for (std::int64_t i = 0; points && i < points->size(); ++i) {
    scan.scan_points.push_back(
        plain_matrix(as_eigen(points->at(i).numbers<9>()) * setting.transpose()));
  }
}

/// Leaves the experiment a still if the scan does not turn.
void set_scan(const Field& field, bragg::Experiment& experiment) {
  bragg::Scan scan;
  const int first = field["image_range"].at(0).integer();
  scan.frames = field["image_range"].at(1).integer() - first + 1;
  if (first < 0 || scan.frames < 1) field["image_range"].refuse("must rise from 0 or more");
  if (const auto properties = field.find("properties");
      properties && properties->find("time_of_flight")) {
    field.refuse("is a time-of-flight scan, which is not supported");
  }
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

/// The frames of a scan that lie in none of the inclusive ranges of image numbers.
std::vector<Pair<int>> frames_outside(const Field& valid, int first_image, int frames) {
  std::vector<Pair<int>> kept, outside;
  for (std::int64_t i = 0; i < valid.size(); ++i) {
    kept.push_back({std::clamp(valid.at(i).at(0).integer() - first_image, 0, frames),
                    std::clamp(valid.at(i).at(1).integer() - first_image + 1, 0, frames)});
  }
  kept.push_back({frames, frames});
  std::ranges::sort(kept);
  int next = 0;
  for (const auto& [begin, end] : kept) {
    if (begin > next) outside.push_back({next, begin});
    next = std::max({next, begin, end});
  }
  return outside;
}

/// In the form of a UUID, as DIALS's own. The same models always get the same one.
std::string identifier_for(const bragg::Experiment& e, const Exposure& exposure,
                           std::int64_t index) {
  std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const char c :
       core::concat(core::join(e.crystal.cell, " "), exposure.file.filename().string()))
    hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  std::string text;
  for (const std::uint64_t half : {hash, static_cast<std::uint64_t>(index)}) {
    for (int shift = 60; shift >= 0; shift -= 4) text += "0123456789abcdef"[half >> shift & 15];
  }
  for (const int at : {20, 16, 12, 8}) text.insert(at, "-");
  return text;
}

class ExperimentList {
 public:
  ExperimentList(const Json& json, std::filesystem::path path)
      : root_(json, ""), path_(std::move(path)) {}

  GeometryFile read() {
    const Field list = root_["experiment"];
    for (std::int64_t i = 0; i < list.size(); ++i) {
      const Field entry = list.at(i);
      if (entry.find("scan") && model(entry, "scan")["image_range"].at(0).integer() == 0)
        from_image_zero_.insert(imageset_of(entry));
    }
    std::set<std::string> identifiers;
    for (std::int64_t i = 0; i < list.size(); ++i) {
      const Field entry = list.at(i);
      bragg::Experiment& e = out_.experiments.emplace_back(experiment_of(entry));
      if (e.scan.has_value() != out_.experiments[0].scan.has_value())
        entry.refuse("mixes stills with rotation, which is not supported");
      Exposure& exposure = out_.exposures.emplace_back(locate(entry, e));
      if (exposure.identifier.empty() || !identifiers.insert(exposure.identifier).second)
        exposure.identifier = identifier_for(e, exposure, i);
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

  static int imageset_of(const Field& entry) {
    return entry.find("imageset") ? entry["imageset"].integer() : -1;
  }

  const ListedDetector& detector_of(const Field& entry) {
    const int index = entry["detector"].integer();
    if (!detector_ || index != detector_index_) detector_.emplace(model(entry, "detector"));
    detector_index_ = index;
    return *detector_;
  }

  bragg::Experiment experiment_of(const Field& entry) {
    const std::vector<bragg::Panel>& panels = detector_of(entry).panels;
    bragg::Experiment e{beam_of(model(entry, "beam")), panels[0],
                        crystal_of(model(entry, "crystal"))};
    e.more_panels.assign(panels.begin() + 1, panels.end());
    if (entry.find("scan")) set_scan(model(entry, "scan"), e);
    if (!e.scan) return e;
    mount(model(entry, "goniometer"), *e.scan);
    const std::optional<Field> width =
        entry.find("profile") ? model(entry, "profile").find("sigma_m") : std::nullopt;
    if (width && width->is_number()) e.crystal.sigma_m = width->number();
    return e;
  }

  static void refuse_maps(const Field& imageset) {
    for (const std::string map : {"gain", "pedestal", "dx", "dy"}) {
      if (imageset.find(map)) imageset[map].refuse("names a map of pixels, which is not supported");
    }
    const std::optional<Field> parameters = imageset.find("params");
    const auto shadowing = parameters ? parameters->find("dynamic_shadowing") : std::nullopt;
    if (shadowing && shadowing->is_true())
      shadowing->refuse("asks for the goniometer's shadow, which is not supported");
  }

  /// Also sets the experiment's first frame.
  Exposure locate(const Field& entry, bragg::Experiment& e) {
    Exposure found{.imageset = imageset_of(entry), .identifier = entry.text_or("identifier", "")};
    PixelModel pixels = detector_of(entry).pixels;
    if (entry.find("scan")) {
      const Field scan = model(entry, "scan");
      found.first_image = scan["image_range"].at(0).integer();
      const std::optional<Field> ranges = scan.find("valid_image_ranges");
      if (const auto valid = ranges ? ranges->find(found.identifier) : std::nullopt)
        found.excluded = frames_outside(*valid, found.first_image, e.frames());
      if (!e.scan && scan["image_range"].at(1).integer() != found.first_image)
        scan.refuse("has several images but no oscillation; give each still an experiment");
    }
    e.first_frame = found.first_image - (from_image_zero_.contains(found.imageset) ? 0 : 1);
    if (!e.scan || entry.find("imageset")) {
      const Field imageset = model(entry, "imageset");
      refuse_maps(imageset);
      if (const auto mask = imageset.find("mask"))
        pixels.mask_file = path_in_list(path_, mask->text());
      name_frames(imageset, entry.find("scan").has_value(), found, e);
    }
    if (e.first_frame < 0 || e.first_frame > bragg::Blocks::max_frames)
      entry.refuse("starts at frame ", e.first_frame, "; the limits are 0 and ",
                   bragg::Blocks::max_frames);
    found.pixels = static_cast<int>(std::ranges::find(out_.pixels, pixels) - out_.pixels.begin());
    if (found.pixels == std::ssize(out_.pixels)) out_.pixels.push_back(pixels);
    return found;
  }

  void name_frames(const Field& imageset, bool has_scan, Exposure& exposure,
                   bragg::Experiment& e) const {
    const std::optional<Field> indices = imageset.find("single_file_indices");
    if (const auto pattern = imageset.find("template")) {
      exposure.file = path_in_list(path_, pattern->text());
      exposure.is_template = exposure.file.filename().string().find('#') != std::string::npos;
      if (exposure.is_template && !has_scan) imageset.refuse("has a template, which needs a scan");
      // In a sequence, image n is frame n - 1 of the file, whatever part has been imported.
      if (indices && (!has_scan || from_image_zero_.contains(exposure.imageset)))
        e.first_frame += indices->at(0).integer();
      return;
    }
    const auto own = [&](const Field& list) {
      return list.at(list.size() > 1 ? e.first_frame : 0);
    };
    const std::optional<Field> images = imageset.find("images");
    if (images && e.scan && images->size() > 1)
      images->refuse("lists the files of a sweep, which needs a template");
    if (images) exposure.file = path_in_list(path_, own(*images).text());
    if (e.scan) return;
    e.first_frame = indices || !images ? own(imageset["single_file_indices"]).integer() : 0;
  }

  Field root_;
  std::filesystem::path path_;
  std::map<std::string, bragg::Crystal> groups_;
  std::set<int> from_image_zero_;  ///< Imagesets.
  std::optional<ListedDetector> detector_;
  int detector_index_ = 0;
  GeometryFile out_{{}, {}, {}};
};

}  // namespace

std::filesystem::path Exposure::file_of(int i) const {
  if (!is_template) return file;
  std::string name = file.filename().string(),
              number = core::to_text(std::int64_t{first_image} + i);
  const std::size_t end = name.rfind('#') + 1, begin = name.find_last_not_of('#', end - 1) + 1;
  number.insert(0, end - begin - std::min(number.size(), end - begin), '0');
  return file.parent_path() / name.replace(begin, end - begin, number);
}

GeometryFile read_experiments(const std::filesystem::path& path) {
  try {
    return ExperimentList(read_python_json(path), path).read();
  } catch (const InputError& error) {
    core::refuse(path.string(), ": ", error.what());
  }
}

}  // namespace dekko::io
