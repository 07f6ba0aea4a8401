/// What a resumed run must have in common with the first, and each rank with the others.
#pragma once

#include "dekko/run/pipeline.hpp"

namespace dekko::run {

/// In words, for the refusal.
struct Fact {
  std::string name;
  std::string value;
  std::string file = {};  ///< Only for messages, as an input may have another name each time.

  std::string subject() const { return file.empty() ? name : name + " " + file; }
  bool operator==(const Fact& other) const { return name == other.name && value == other.value; }
};

enum class Evidence {
  samples,  ///< Of each input's content. Quick, and the same for any copy.
  strict    ///< The whole content of small inputs, and samples and the time of the others.
};

/// The subcommand, its input, its options and its items.
std::vector<Fact> facts_of(Pipeline& pipeline, const Plan& plan,
                           std::vector<std::filesystem::path> inputs, Evidence evidence);

std::string option_fact(const std::string& name);

Array as_array(const std::vector<Fact>& facts);
std::vector<Fact> facts_in(const Arrays& arrays);

}  // namespace dekko::run
