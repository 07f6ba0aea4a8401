// seed_files OUTPUT INPUT...: does what `dekko seed` does, with dekko::run.
#include <Kokkos_Core.hpp>
#include <cstdio>
#include <dekko/run/run.hpp>

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  const Kokkos::ScopeGuard kokkos(argc, argv);
  if (argc < 3) return 2;

  const auto seeder = dekko::run::pipeline("seed");
  seeder->set("max-seeds-per-spm", {std::int64_t{5}});
  const dekko::run::Notes notes =
      dekko::run::run_files(*seeder, {argv + 2, argv + argc}, {.output = argv[1], .resume = true});

  for (const std::string& warning : notes.warnings) std::fprintf(stderr, "%s\n", warning.c_str());
  for (const auto& [label, text] : notes.summary)
    std::printf("%s: %s\n", label.c_str(), text.c_str());
}
