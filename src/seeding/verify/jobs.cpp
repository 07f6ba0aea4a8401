#include "dekko/seeding/seed_finder.hpp"
#include "dekko/seeding/simulate.hpp"
#include "verify/device.hpp"

namespace dekko::verify {
namespace {

Job seeding_job(const char* name, const seeding::SimulationOptions& collisions,
                const seeding::SeedOptions& options) {
  const auto run = [=](Hashes& hashes) {
    const ExecutionSpace exec;
    const seeding::Events events = seeding::simulate(collisions, 0, 2);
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
                      {.min_pt = 0.2F, .max_phi_bins = 3, .sigma_scattering = 30})};
}

}  // namespace dekko::verify
