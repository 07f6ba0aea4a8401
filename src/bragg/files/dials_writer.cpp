// A geometry as a DIALS experiment list.
#include <fstream>
#include <nlohmann/json.hpp>

#include "bragg/files/bragg_geometry.hpp"
#include "bragg/geometry.hpp"

namespace dekko::io {
namespace {

using bragg::as_eigen;
using bragg::plain_vector;
using Json = nlohmann::json;

Json panel_json(const bragg::Panel& p, const PixelModel& pixels) {
  Json json{{"origin", p.origin},
            {"fast_axis", p.fast_axis},
            {"slow_axis", p.slow_axis},
            {"pixel_size", p.pixel_size},
            {"image_size", {p.columns, p.rows}},
            {"thickness", p.thickness},
            {"mu", p.mu},
            {"gain", pixels.gain},
            {"mask", pixels.masked},
            {"px_mm_strategy",
             {{"type", p.parallax ? "ParallaxCorrectedPxMmStrategy" : "SimplePxMmStrategy"}}}};
  if (pixels.trusted_range) json["trusted_range"] = *pixels.trusted_range;
  return json;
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

std::string experiment_list(const GeometryFile& geometry, const std::string& images) {
  Json list{{"__id__", "ExperimentList"}};
  for (const bragg::Experiment& e : geometry.experiments) {
    Json entry{{"__id__", "Experiment"}};
    const auto add = [&](const char* kind, const Json& model) {
      if (list[kind].empty() || list[kind].back() != model) list[kind].push_back(model);
      entry[kind] = list[kind].size() - 1;
    };
    add("beam", {{"direction", plain_vector(-as_eigen(e.beam.direction))},
                 {"wavelength", e.beam.wavelength},
                 {"polarization_normal", e.beam.polarization_normal},
                 {"polarization_fraction", e.beam.polarization_fraction}});
    add("detector", {{"panels", Json::array({panel_json(e.panel, geometry.pixels)})}});
    add("crystal", crystal_json(e));
    add("imageset", {{"images", {images}}, {"single_file_indices", {e.first_frame}}});
    if (e.scan) {
      add("goniometer", {{"rotation_axis", e.scan->axis}, {"fixed_rotation", e.scan->mounting}});
      add("scan", {{"image_range", {e.first_frame + 1, e.first_frame + e.scan->frames}},
                   {"oscillation", {e.scan->start, e.scan->oscillation}}});
      add("profile", {{"__id__", "gaussian_rs"}, {"sigma_m", e.crystal.sigma_m}});
    }
    list["experiment"].push_back(entry);
  }
  return list.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

bool is_own_experiment_list(const std::filesystem::path& path) {
  // DIALS names the class of each image set, and dekko does not.
  const Json list = Json::parse(std::ifstream(path), nullptr, false);
  return list.contains("/imageset/0/images"_json_pointer) &&
         !list.contains("/imageset/0/__id__"_json_pointer);
}

}  // namespace dekko::io
