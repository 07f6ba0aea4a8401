#include <H5public.h>
#include <fmt/format.h>

#include "cli/actions.hpp"
#include "cli/join.hpp"
#include "cli/report.hpp"
#include "dekko/io/hdf5_reader.hpp"
#include "dekko/version.hpp"
#include "run/device.hpp"

namespace dekko::cli {

namespace {

std::string mpi_words() try {
  const run::Mpi* const mpi = load_mpi();
  return mpi != nullptr ? mpi->library() : "none";
} catch (const std::runtime_error& error) {
  return error.what();
}

}  // namespace

void print_info() {
  const run::BackendInfo backend = run::backend_info();
  unsigned major = 0, minor = 0, release = 0;
  H5get_libversion(&major, &minor, &release);
  const std::vector<std::pair<std::string, std::string>> lines{
      {"dekko", fmt::format("{} (file format {})", DEKKO_VERSION, io::file_format)},
      {"backend", backend.name},
      {"device", backend.device},
      {"threads", std::to_string(backend.threads)},
      {"lanes", std::to_string(backend.lanes)},
      {"Kokkos", backend.kokkos_version},
      {"HDF5", fmt::format("{}.{}.{}", major, minor, release)},
      {"MPI", mpi_words()},
      {"compiler", __VERSION__}};
  for (const auto& [label, text] : lines) fmt::print("{}", summary_line(label, text));
}

void print_reference(run::Pipeline& pipeline) {
  fmt::print(
      "# `dekko {0}`: options and tables\n\n"
      "This page is the output of `dekko info {0}`. In C++, an option's name has underscores.\n\n"
      "## Options\n\n| option | default | unit | valid | meaning |\n|---|---|---|---|---|\n",
      pipeline.name());
  for (const Option& option : pipeline.options()) {
    fmt::print("| `{}` | {} | {} | {} | {} |\n", option.name, option.text(), option.unit,
               option.valid_values(), option.help);
  }
  for (const run::TableInfo& table : pipeline.tables()) {
    if (table.heading.empty()) continue;
    fmt::print("\n## {}: `/{}`\n\n{}\n\n| column | type | unit | meaning |\n|---|---|---|---|\n",
               table.heading, table.group, table.rows);
    for (const auto& [name, type, info, unlabelled] : table.fields) {
      fmt::print("| `{}` | {}{} | {} | {} |\n", name, type.name(),
                 info.presence == Presence::optional ? ", optional" : "", info.unit, info.help);
    }
  }
}

}  // namespace dekko::cli
