/// What a resumed run must have in common with the first, and each rank with the others.
#pragma once

#include "cli/arguments.hpp"

namespace dekko::cli {

/// In words, for the refusal.
struct Fact {
  std::string name;
  std::string value;
  std::string file = {};  ///< Only for messages, as an input may have another name each time.

  std::string subject() const { return file.empty() ? name : name + " " + file; }
  bool operator==(const Fact& other) const { return name == other.name && value == other.value; }
  void list_results(Archive& archive) { archive(name, value); }
};

enum class Evidence {
  samples,  ///< Of each input's content. Quick, and the same for any copy.
  strict    ///< The whole content of small inputs, and samples and the time of the others.
};

/// The subcommand, its input, its options and its items. `inputs` are the job's.
std::vector<Fact> facts_of(const Invocation& invocation, const Job& job,
                           std::vector<std::filesystem::path> inputs, Evidence evidence);

std::string option_fact(const std::string& name);

}  // namespace dekko::cli
