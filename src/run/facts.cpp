#include "run/facts.hpp"

#include <fmt/chrono.h>
#include <libdeflate.h>
#include <sys/stat.h>

#include <fstream>
#include <numeric>

#include "core/text.hpp"
#include "dekko/version.hpp"
#include "run/words.hpp"

namespace dekko::run {
namespace {

constexpr std::int64_t sample_bytes = 4096;

/// Of that many samples, spread evenly from the first byte to the last.
std::uint32_t checksum(const std::filesystem::path& path, std::int64_t size, std::int64_t samples) {
  const bool whole = samples * sample_bytes >= size;
  std::vector<char> buffer(whole ? 1 << 17 : sample_bytes + 1);
  std::ifstream file;
  file.rdbuf()->pubsetbuf(buffer.data(), std::ssize(buffer));
  file.open(path, std::ios::binary);
  std::vector<char> sample(std::min(size, sample_bytes));
  const std::int64_t last = size - std::ssize(sample);
  std::uint32_t crc = 0;
  for (std::int64_t i = 0; i < samples && i * sample_bytes < size; ++i) {
    const std::int64_t spread = i + 1 == samples ? last : i * (last / (samples - 1));
    // A seek empties the stream's buffer.
    if (!whole || i * sample_bytes > last) file.seekg(whole ? last : spread);
    if (!file.read(sample.data(), std::ssize(sample))) {
      core::refuse(path.string(), ": cannot be read");
    }
    crc = libdeflate_crc32(crc, sample.data(), sample.size());
  }
  return crc;
}

std::vector<Fact> facts_of_files(const std::vector<std::filesystem::path>& files,
                                 Evidence evidence) {
  std::vector<struct stat> status(files.size());
  for (std::size_t i = 0; i < files.size(); ++i) ::stat(files[i].c_str(), &status[i]);
  std::vector<std::size_t> by_size(files.size());
  std::iota(by_size.begin(), by_size.end(), 0);
  std::stable_sort(by_size.begin(), by_size.end(), [&](std::size_t a, std::size_t b) {
    return status[a].st_size < status[b].st_size;
  });

  const std::int64_t samples = std::clamp<std::int64_t>(1024 / (files.size() + 1), 3, 64);
  std::int64_t bytes_to_read_whole = evidence == Evidence::strict ? 64 << 20 : 0;
  std::vector<Fact> facts(files.size());
  for (const std::size_t i : by_size) {
    const std::int64_t size = status[i].st_size;
    const bool whole = (bytes_to_read_whole -= size) >= 0;
    std::string value = fmt::format("{} with the checksum {:08x}", counted(size, "byte"),
                                    checksum(files[i], size, whole ? size + 2 : samples));
    if (!whole && evidence == Evidence::strict) {
      // Whole seconds, as tar and some file systems keep no more.
      value += fmt::format(" from {:%F %T} UTC", fmt::gmtime(status[i].st_mtime));
    }
    facts[i] = {"the input", value, files[i].filename().string()};
  }
  return facts;
}

}  // namespace

std::string option_fact(const std::string& name) { return "the option " + name; }

std::vector<Fact> facts_of(Pipeline& pipeline, const Plan& plan,
                           std::vector<std::filesystem::path> inputs, Evidence evidence) {
  std::erase_if(inputs, [](const auto& input) { return !std::filesystem::is_regular_file(input); });
  std::vector<Fact> facts{{"the version of dekko", DEKKO_VERSION},
                          {"the subcommand", pipeline.name()},
                          {"the number of input files", core::to_text(inputs.size())}};
  for (Fact& fact : facts_of_files(inputs, evidence)) facts.push_back(std::move(fact));
  for (const Option& option : pipeline.options_in_force()) {
    // A path names an input, which is known by its content, or an output, which changes no batch.
    if (!option.is_path) facts.push_back({option_fact(option.name), option.text()});
  }
  facts.push_back(
      {"the job, as max-memory and part cut it,",
       core::concat(counted(plan.items.count, plan.item_name), " from ", plan.items.first)});
  return facts;
}

Array as_array(const std::vector<Fact>& facts) {
  std::vector<std::string> texts;
  for (const Fact& fact : facts) texts.insert(texts.end(), {fact.name, fact.value});
  return Array::of_texts("facts", texts);
}

std::vector<Fact> facts_in(const Arrays& arrays) {
  const std::vector<std::string> texts = arrays.at("facts").texts();
  std::vector<Fact> facts;
  for (std::size_t i = 0; i + 1 < texts.size(); i += 2) facts.push_back({texts[i], texts[i + 1]});
  return facts;
}

}  // namespace dekko::run
