#include "cli/launcher.hpp"

#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <initializer_list>

#include "formats/text/numbers.hpp"

namespace dekko::cli {
namespace {

/// That of the first variable that holds one.
std::optional<int> number_in(std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    const char* const text = std::getenv(variable);
    if (const auto number = io::parse_integer(text != nullptr ? text : "")) {
      return static_cast<int>(*number);
    }
  }
  return std::nullopt;
}

/// A command in the shell of `srun --pty` inherits the variables of that step's first task. The
/// tasks of a further srun inherit SLURM_PTY_PORT too, but have no terminal.
bool is_typed_in_slurm_shell() {
  const bool has_terminal = isatty(STDIN_FILENO) != 0 || std::ifstream("/dev/tty").is_open();
  return number_in({"SLURM_PTY_PORT"}) && has_terminal && number_in({"SLURM_TASK_PID"}) != getpid();
}

}  // namespace

std::optional<Launch> find_launch() {
  if (number_in({"DEKKO_ALONE"}).value_or(0) != 0) return std::nullopt;
  // Slurm sets none of these, so they come from a launcher that was started inside its step.
  const bool has_own_launcher =
      number_in({"OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS", "FLUX_JOB_SIZE"}).has_value();
  if (!has_own_launcher && is_typed_in_slurm_shell()) return std::nullopt;

  const std::optional<int> rank =
      number_in({"OMPI_COMM_WORLD_RANK", "FLUX_TASK_RANK", "PMIX_RANK", "PMI_RANK", "PALS_RANKID"});
  const std::optional<int> own_size =
      number_in({"OMPI_COMM_WORLD_SIZE", "FLUX_JOB_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE"});
  const std::optional<int> processes = own_size ? own_size : number_in({"SLURM_STEP_NUM_TASKS"});
  if (processes ? *processes <= 1 : !rank) return std::nullopt;
  return Launch{rank.value_or(number_in({"SLURM_PROCID"}).value_or(0)), processes,
                rank || own_size};
}

}  // namespace dekko::cli
