/// What the driver can be asked to do. Kokkos must be initialized for all but `print_reference`.
#pragma once

#include "cli/arguments.hpp"
#include "cli/ranks.hpp"

namespace dekko::cli {

void run_to_file(const Invocation& invocation, Ranks& ranks);
void run_benchmark(const Invocation& invocation);
void print_info();
/// Throws, naming the first column that differs from the list in the program.
void verify_build();
void print_hashes();
void print_reference(Command& command);

/// Throws InputError if an output would replace an input or another output, or if a side output
/// could not be written at the end.
void check_outputs(const Invocation& invocation, Job& job);

}  // namespace dekko::cli
