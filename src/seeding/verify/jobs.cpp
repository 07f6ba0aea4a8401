#include "dekko/seeding/seed_finder.hpp"
#include "dekko/seeding/simulate.hpp"
#include "verify/device.hpp"

namespace dekko::verify {
namespace {

Job job_of(const char* name, const std::function<seeding::Events()>& make_events,
           const seeding::SeedOptions& options) {
  const auto run = [=](Hashes& hashes) {
    const ExecutionSpace exec;
    const seeding::Events events = make_events();
    const auto points = upload(events.points, hashes);
    const auto particles = upload(events.particles, hashes);
    Table<seeding::Seeds> seeds;
    Table<seeding::Funnel> funnel;
    Table<seeding::Quality> quality;
    seeding::SeedFinder finder(options);
    finder.run(exec, points, seeds, funnel);
    finder.measure_quality(exec, points, particles, seeds, quality);
    add_tables(hashes, seeds, funnel, quality);
  };
  return {name, run};
}

Job seeding_job(const char* name, const seeding::SimulationOptions& collisions,
                const seeding::SeedOptions& options) {
  return job_of(
      name, [collisions] { return seeding::simulate(collisions, 0, 2); }, options);
}

/// Two bottoms, a middle, and tops in two layers: too many of one slope to compare all with all.
seeding::Events points_on_a_line() {
  seeding::Events events;
  HostTable<seeding::SpacePoints>& points = events.points;
  points.x = {30, 40, 72};
  for (int i = 0; i < 150; ++i) points.x.push_back(static_cast<float>(130 + 20 * (i % 2) + i % 7));
  points.y = points.z = std::vector<float>(points.x.size());
  points.particle_id.resize(points.x.size());
  points.offsets.push_back(std::ssize(points.x));
  events.particles.offsets.push_back(0);
  return events;
}

}  // namespace

std::vector<Job> seeding_jobs() {
  return {seeding_job("seed-defaults", {.pile_up = 8}, {}),
          seeding_job("seed-pixels", {.pile_up = 40},
                      {.min_pt = 0.5F,
                       .beam_position = {0.1F, -0.2F},
                       .impact_max = 3,
                       .r_max = 200,
                       .theta_estimate = seeding::ThetaEstimate::chord,
                       .variance_r = 1e-3F,
                       .variance_z = 2e-3F}),
          seeding_job("seed-confirmation", {.pile_up = 12},
                      {.variable_middle_range = true,
                       .interaction_point_cut = true,
                       .use_delta_r_instead_of_top_radius = true,
                       .seed_confirmation = true,
                       .conf_n_top_large_r = {1, 1},
                       .conf_n_top_small_r = {2, 2}}),
          seeding_job("seed-exhaustive", {.pile_up = 5, .b_field = -2},
                      {.b_field = -2,
                       .triplet_search = seeding::TripletSearch::exhaustive,
                       .compat_seed_limit = 5,
                       .max_seeds_per_spm = 70,
                       .max_seeds_per_spm_conf = 80}),
          // Each middle has more partners than fit on a GPU's chip.
          seeding_job("seed-dense", {.pile_up = 2, .eta_max = 0.3, .beam_sigma_z = 1},
                      {.min_pt = 0.2F, .max_phi_bins = 3, .sigma_scattering = 30}),
          seeding_job("seed-times", {.pile_up = 3, .time_resolution = 0.03},
                      {.r_max = 200, .doublet_time_sigmas = 4, .triplet_time_chi2 = 12}),
          seeding_job("seed-no-field", {.pile_up = 1, .particles_per_collision = 30, .b_field = 0},
                      {.b_field = 0}),
          seeding_job(
              "seed-strips", {.pile_up = 2, .eta_max = 2.5, .time_resolution = 0.1, .strips = true},
              {.r_max = 1000, .r_max_middle = 800, .triplet_time_chi2 = 12, .strips = true}),
          // Too many pairs for the prefilter.
          seeding_job("seed-dense-strips",
                      {.pile_up = 1,
                       .particles_per_collision = 20,
                       .mean_pt = 3,
                       .eta_max = 0.01,
                       .noise_fraction = 0,
                       .strips = true},
                      {.min_pt = 0.01F,
                       .impact_max = 1e5F,
                       .r_max = 1000,
                       .r_min_middle = 500,
                       .r_max_middle = 570,
                       .delta_r_max = 500,
                       .strips = true,
                       .strip_tolerance = 1e4F}),
          job_of("seed-collinear", points_on_a_line,
                 {.min_pt = 0.05F, .compat_seed_limit = 3, .max_seeds_per_spm = 300})};
}

}  // namespace dekko::verify
