#include "seeding/warnings.hpp"

#include "core/text.hpp"
#include "seeding/cuts.hpp"

namespace dekko::seeding {

std::optional<std::string> funnel_warning(const Funnel<Totals>& funnel) {
  if (funnel.n_points == 0) return std::nullopt;
  if (funnel.n_accepted == 0) {
    return "no point qualifies as a middle, as none is accepted; check r-max, the z range, "
           "volumes, strips, and that lengths are in mm";
  }
  if (funnel.n_middles == 0) {
    return "no point qualifies as a middle; check r-min-middle and r-max-middle, or the options "
           "that replace them, and that lengths are in mm";
  }
  // A few middles may lack partners by chance.
  constexpr std::int64_t many_middles = 100;
  if (funnel.n_doublets > 0 || funnel.n_middles < many_middles) return std::nullopt;
  return "no middle has both a bottom and a top; check the delta-r options, the collision region, "
         "and that lengths are in mm";
}

std::optional<std::string> limit_warning(const SeedOptions& options,
                                         const std::set<std::string>& given) {
  const int kept = make_cuts(options).selection.seeds_per_middle;
  const bool has_second_limit = options.seed_confirmation || options.max_seeds_per_spm_conf;
  if (!has_second_limit || !given.contains("max-seeds-per-spm") ||
      kept > options.max_seeds_per_spm) {
    return std::nullopt;
  }
  return core::concat("max-seeds-per-spm = ", options.max_seeds_per_spm, " would allow ",
                      options.max_seeds_per_spm + std::int64_t{1},
                      " seeds for a middle, but max-seeds-per-spm-conf limits them to ", kept);
}

}  // namespace dekko::seeding
