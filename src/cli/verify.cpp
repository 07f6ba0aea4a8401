#include "verify/verify.hpp"

#include <cstdio>

#include "cli/actions.hpp"
#include "cli/report.hpp"
#include "run/words.hpp"

namespace dekko::cli {

void verify_build() {
  print_info();
  std::fflush(stdout);  // A kernel that was compiled wrongly may crash.
  const std::vector<verify::Job> jobs = verify::all_jobs();
  const verify::Verdict verdict = verify::compare(jobs);
  if (!verdict.difference.empty()) {
    throw std::runtime_error("do not use this build: " + verdict.difference);
  }
  const std::string finding =
      core::concat(run::counted(verdict.columns, "column"), " of ",
                   run::counted(std::ssize(jobs), "job"), " have the right bits");
  std::fputs(summary_line("verified", finding).c_str(), stdout);
}

void print_hashes() { std::fputs(verify::list_hashes(verify::all_jobs()).c_str(), stdout); }

}  // namespace dekko::cli
