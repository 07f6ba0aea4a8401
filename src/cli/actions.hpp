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

/// Throws InputError if the invocation's output is one of its inputs.
void protect_inputs(const Invocation& invocation, const Job& job);

}  // namespace dekko::cli
