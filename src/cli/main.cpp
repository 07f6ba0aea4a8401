#include <cfenv>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <iostream>

#include "cli/actions.hpp"
#include "cli/backend.hpp"
#include "cli/report.hpp"
#include "core/affinity.hpp"
#include "dekko/core/error.hpp"

namespace dekko::cli {
namespace {

void dispatch(const std::vector<std::string>& arguments, Ranks& ranks) {
  std::vector<Area> areas;
  areas.push_back({seed_command(), simulate_seeding_command()});
  areas.push_back({cluster_command(), simulate_topo_command()});
  areas.push_back({sensor_command(), simulate_sensor_command()});
  areas.push_back({integrate_command(), simulate_bragg_command()});
  areas.push_back({segments_command(), simulate_muon_command()});

  std::optional<Invocation> invocation;
  try {
    invocation = parse_arguments(arguments, areas);
  } catch (const InputError&) {
    // So that the error is told once, and no rank with other arguments waits for ever.
    ranks.join(core::usable_cpus());
    throw;
  }
  if (!invocation) return;
  using Action = Invocation::Action;
  const Action action = invocation->action;
  if (action == Action::reference) return print_reference(*invocation->command);
  // A rank can start MPI only once, so what a script may ask before its job must leave MPI alone.
  if (action == Action::run || action == Action::bench) ranks.join(core::usable_cpus());
  // The first rank speaks for all.
  if (!ranks.is_first()) std::cout.setstate(std::ios::failbit);
  if (action == Action::bench && ranks.size() > 1) {
    throw InputError("bench times one process; start it without a launcher");
  }

  std::optional<NodeShare> share;
  if (ranks.size() > 1) share = ranks.network().node_share();
  const KokkosSession kokkos(invocation->kokkos_flags, share);
  if (action == Action::info) return print_info();
  if (action == Action::verify) return verify_build();
  if (action == Action::list_hashes) return print_hashes();
  io::PendingFile::remove_all_on_signals();
  if (action == Action::bench) return run_benchmark(*invocation);
  run_to_file(*invocation, ranks);
}

Outcome attempt(const std::vector<std::string>& arguments, Ranks& ranks) {
  try {
    dispatch(arguments, ranks);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      return {1, "standard output cannot be written"};
    }
  } catch (const Stopped&) {
    return {};
  } catch (const MemoryLimitError& error) {
    return {Outcome::bad_input, std::string(error.what()) + "; raise --max-memory"};
  } catch (const InputError& error) {
    return {Outcome::bad_input, error.what()};
  } catch (const std::bad_alloc&) {
    return {1, "out of memory; lower --max-memory or --batch-size"};
  } catch (const std::exception& error) {
    return {1, error.what()};
  }
  return {};
}

}  // namespace
}  // namespace dekko::cli

int main(int argc, char** argv) {
  using namespace dekko::cli;
  // So that a file size limit is a failed write, like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  // Linking with -ffast-math, as icpx does by default, has denormal numbers flushed to zero.
  std::fesetenv(FE_DFL_ENV);
  dekko::core::unbind_new_threads();
  Ranks ranks;
  const Outcome outcome = ranks.conclude(attempt({argv + 1, argv + argc}, ranks));
  if (outcome.status == 0) return 0;
  print_message(outcome.message);
  // Skips the libraries' exit handlers: HDF5's crashes on a file that could not be closed.
  std::fflush(nullptr);
  std::_Exit(outcome.status);
}
