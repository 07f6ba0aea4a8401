#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <iostream>

#include "cli/actions.hpp"
#include "cli/backend.hpp"
#include "cli/report.hpp"
#include "dekko/core/error.hpp"

namespace dekko::cli {
namespace {

void dispatch(const std::vector<std::string>& arguments, Ranks& ranks) {
  // The first rank speaks for all.
  if (!ranks.is_first()) std::cout.setstate(std::ios::failbit);

  std::vector<Area> areas;
  areas.push_back({seed_command(), simulate_seeding_command()});
  areas.push_back({cluster_command(), simulate_topo_command()});
  areas.push_back({sensor_command(), simulate_sensor_command()});
  areas.push_back({integrate_command(), simulate_bragg_command()});
  areas.push_back({segments_command(), simulate_muon_command()});

  const std::optional<Invocation> invocation = parse_arguments(arguments, areas);
  if (!invocation) return;
  using Action = Invocation::Action;
  if (invocation->action != Action::run && !ranks.is_first()) return;
  if (invocation->action == Action::reference) return print_reference(*invocation->command);
  if (invocation->action == Action::bench && ranks.size() > 1) {
    throw InputError("bench times one process; start it without a launcher");
  }

  const KokkosSession kokkos(invocation->kokkos_flags,
                             ranks.size() > 1 ? ranks.network().cpus() : 0);
  if (invocation->action == Action::info) return print_info();
  if (invocation->action == Action::bench) return run_benchmark(*invocation);
  run_to_file(*invocation, ranks);
}

Outcome attempt(const std::vector<std::string>& arguments, Ranks& ranks) {
  try {
    ranks.join();
    dispatch(arguments, ranks);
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
  Ranks ranks;
  const Outcome outcome = ranks.conclude(attempt({argv + 1, argv + argc}, ranks));
  if (outcome.status == 0) return 0;
  print_message(outcome.message);
  // Skips the libraries' exit handlers: HDF5's crashes on a file that could not be closed.
  std::fflush(nullptr);
  std::_Exit(outcome.status);
}
