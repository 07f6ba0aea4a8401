// A geometry as a DIALS experiment list.
#include <fstream>

#include "bragg/files/bragg_geometry.hpp"
#include "bragg/files/dials_json.hpp"
#include "dekko/version.hpp"

namespace dekko::io {
namespace {

using bragg::as_eigen;
using bragg::plain_vector;

/// Marks a simulator's list. DIALS passes over it, and does not write it again.
constexpr const char* own_mark = "simulated_by";

Json panel_json(const bragg::Panel& p, const bragg::Detector& detector, int pedestal) {
  return {{"name", "Panel"},
          {"type", "SENSOR_PAD"},
          {"origin", p.origin},
          {"fast_axis", p.fast_axis},
          {"slow_axis", p.slow_axis},
          {"pixel_size", p.pixel_size},
          {"image_size", {p.columns, p.rows}},
          {"thickness", p.thickness},
          {"material", "Si"},
          {"mu", p.mu},
          {"gain", detector.gain},
          {"pedestal", 1. * pedestal},
          {"mask", Json::array()},
          {"trusted_range", {detector.min_valid, detector.max_valid}},
          {"px_mm_strategy",
           {{"type", p.parallax ? "ParallaxCorrectedPxMmStrategy" : "SimplePxMmStrategy"}}}};
}

Json crystal_json(const bragg::Experiment& e) {
  const bragg::Crystal& c = e.crystal;
  const auto row = [&](int i) { return plain_vector(as_eigen(c.cell).row(i)); };
  Json json{{"__id__", "crystal"},
            {"real_space_a", row(0)},
            {"real_space_b", row(1)},
            {"real_space_c", row(2)},
            {"space_group_hall_symbol", c.hall_symbol}};
  if (!c.scan_points.empty()) json["A_at_scan_points"] = c.scan_points;
  if (!e.scan)
    json.update(
        {{"ML_domain_size_ang", c.domain_size}, {"ML_half_mosaicity_deg", c.half_mosaicity}});
  return json;
}

}  // namespace

std::string experiment_list(const std::vector<bragg::Experiment>& experiments,
                            const bragg::Detector& detector, int pedestal,
                            const std::string& images) {
  Json list{{"__id__", "ExperimentList"}, {own_mark, "dekko " DEKKO_VERSION}};
  for (const bragg::Experiment& e : experiments) {
    Json entry{{"__id__", "Experiment"}};
    const auto add = [&](const char* kind, const Json& model) {
      if (list[kind].empty() || list[kind].back() != model) list[kind].push_back(model);
      entry[kind] = list[kind].size() - 1;
    };
    add("beam", {{"direction", plain_vector(-as_eigen(e.beam.direction))},
                 {"wavelength", e.beam.wavelength},
                 {"polarization_normal", e.beam.polarization_normal},
                 {"polarization_fraction", e.beam.polarization_fraction}});
    add("detector", {{"panels", Json::array({panel_json(e.panel, detector, pedestal)})}});
    add("crystal", crystal_json(e));
    if (e.scan) {
      add("imageset", {{"__id__", "ImageSequence"}, {"template", images}});
      add("goniometer", {{"rotation_axis", e.scan->axis}, {"fixed_rotation", e.scan->mounting}});
      const std::vector<double> untimed(e.scan->frames);
      add("scan", {{"image_range", {e.first_frame + 1, e.first_frame + e.scan->frames}},
                   {"oscillation", {e.scan->start, e.scan->oscillation}},
                   {"exposure_time", untimed},
                   {"epochs", untimed}});
      // DIALS needs a divergence. This one spreads a spot by a pixel.
      const double spread = e.panel.pixel_size[0] / std::abs(e.panel.origin[2]) / bragg::degree;
      add("profile", {{"__id__", "gaussian_rs"},
                      {"n_sigma", 3.},
                      {"sigma_b", spread},
                      {"sigma_m", e.crystal.sigma_m}});
    } else {
      add("imageset",
          {{"__id__", "ImageSet"}, {"images", {images}}, {"single_file_indices", {e.first_frame}}});
    }
    list["experiment"].push_back(entry);
  }
  return python_json_text(list);
}

std::string copied_experiment_list(const std::filesystem::path& path,
                                   const GeometryFile& geometry) {
  Json list = read_python_json(path);
  list.erase(own_mark);
  for (std::size_t i = 0; i < geometry.exposures.size(); ++i)
    list.at("experiment").at(i)["identifier"] = geometry.exposures[i].identifier;
  const auto anchor = [&](Json& name) {
    if (!name.is_string() || name.get_ref<const std::string&>().empty()) return;
    name = std::filesystem::absolute(path_in_list(path, name.get<std::string>())).string();
  };
  if (!list.contains("imageset")) return python_json_text(list);
  for (Json& imageset : list["imageset"]) {
    for (const char* key : {"template", "mask", "images"}) {
      if (!imageset.contains(key)) continue;
      // A text is a range of itself.
      for (Json& name : imageset[key]) anchor(name);
    }
  }
  return python_json_text(list);
}

bool is_own_experiment_list(const std::filesystem::path& path) {
  const Json list = Json::parse(std::ifstream(path), nullptr, false);
  // The first lists of dekko had no mark, and unlike DIALS's they named no class of imageset.
  return list.contains(own_mark) || (list.contains("/imageset/0/images"_json_pointer) &&
                                     !list.contains("/imageset/0/__id__"_json_pointer));
}

}  // namespace dekko::io
