#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "cli/actions.hpp"
#include "cli/backend.hpp"
#include "cli/report.hpp"
#include "dekko/core/error.hpp"

namespace dekko::cli {
namespace {

void dispatch(const std::vector<std::string>& arguments) {
  std::vector<Area> areas;
  areas.push_back({seed_command(), simulate_seeding_command()});
  areas.push_back({cluster_command(), simulate_topo_command()});
  areas.push_back({sensor_command(), simulate_sensor_command()});
  areas.push_back({segments_command(), simulate_muon_command()});

  const std::optional<Invocation> invocation = parse_arguments(arguments, areas);
  if (!invocation) return;
  using Action = Invocation::Action;
  if (invocation->action == Action::reference) return print_reference(*invocation->command);

  const KokkosSession kokkos(invocation->kokkos_flags);
  if (invocation->action == Action::info) return print_info();
  if (invocation->action == Action::bench) return run_benchmark(*invocation);
  run_to_file(*invocation);
}

/// Skips the libraries' exit handlers: HDF5's crashes on a file that could not be closed.
[[noreturn]] void fail(int status, const std::string& message) {
  print_message(message);
  std::fflush(nullptr);
  std::_Exit(status);
}

}  // namespace
}  // namespace dekko::cli

int main(int argc, char** argv) {
  using dekko::cli::fail;
  // So that a file size limit is a failed write, like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    dekko::cli::dispatch({argv + 1, argv + argc});
  } catch (const dekko::MemoryLimitError& error) {
    fail(2, std::string(error.what()) + "; raise --max-memory");
  } catch (const dekko::InputError& error) {
    fail(2, error.what());
  } catch (const std::bad_alloc&) {
    fail(1, "out of memory; lower --max-memory or --batch-size");
  } catch (const std::exception& error) {
    fail(1, error.what());
  }
  return 0;
}
