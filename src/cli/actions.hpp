/// What the program can be asked to do. Kokkos must be initialized for all but `print_reference`.
#pragma once

#include "arguments/arguments.hpp"

namespace dekko::cli {

void run_to_file(const Invocation& invocation, run::Ranks& ranks);
void run_benchmark(const Invocation& invocation);
void print_info();
/// Throws, naming the first column that differs from the list in the program.
void verify_build();
void print_hashes();
void print_reference(run::Pipeline& pipeline);

}  // namespace dekko::cli
