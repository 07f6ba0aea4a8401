#include "formats/text/option_text.hpp"

#include <toml++/toml.h>

#include <algorithm>
#include <cmath>

#include "core/near_names.hpp"
#include "core/text.hpp"
#include "formats/text/line_reader.hpp"
#include "formats/text/numbers.hpp"

namespace dekko::io {
namespace {

/// Text that is not of the option's type stays text, for Option::set to refuse by name.
OptionScalar scalar_from_text(const Option& option, std::string_view text) {
  if (option.type == Option::Type::text) return std::string(text);
  if (option.type == Option::Type::boolean) {
    const std::string word = core::lower_case(text);
    if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
    if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  } else if (option.type == Option::Type::float32 || option.type == Option::Type::float64) {
    if (const auto real = parse_real(text)) return *real;
  } else if (const auto integer = parse_integer(text)) {
    return *integer;
  }
  return std::string(text);
}

OptionScalar scalar_from_toml(const Option& option, const toml::node& node) {
  if (const auto* text = node.as_string()) return scalar_from_text(option, text->get());
  if (const auto* integer = node.as_integer()) {
    return scalar_from_text(option, core::to_text(integer->get()));
  }
  if (const auto* real = node.as_floating_point()) {
    if (option.type == Option::Type::text) return core::to_text(real->get());
    return real->get();
  }
  if (const auto* boolean = node.as_boolean()) return boolean->get();
  core::refuse(option.name, " must be ", option.valid_values(),
               node.is_array() ? ", in one flat list" : "");
}

void set_from_toml(const Option& option, const toml::node& node) {
  OptionValue value;
  if (const toml::array* items = node.as_array()) {
    for (const toml::node& item : *items) value.push_back(scalar_from_toml(option, item));
  } else {
    value.push_back(scalar_from_toml(option, node));
  }
  option.set(std::move(value));
}

toml::table parse_toml(const std::filesystem::path& path) {
  constexpr std::size_t max_bytes = 16 << 20;
  LineReader lines(path);
  std::string text;
  while (const auto line = lines.next()) {
    text.append(*line).push_back('\n');
    if (text.size() > max_bytes) {
      core::refuse(path.string(), ": is larger than ", core::mebibytes(max_bytes));
    }
    // toml++ recurses once for each dot of a key.
    const std::string_view key = line->substr(0, line->find_first_of("=#,"));
    if (std::count(key.begin(), key.end(), '.') > 100) {
      core::refuse(path.string(), ": line ", lines.line_number(), ": the key nests too deeply");
    }
  }
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    core::refuse(path.string(), ": line ", error.source().begin.line, ": ", error.description());
  }
}

}  // namespace

void set_from_text(const Option& option, std::string_view text) {
  if (option.shape == Option::Shape::scalar) return option.set({scalar_from_text(option, text)});
  text = trimmed(text);
  if (text.starts_with('[') && text.ends_with(']')) text = trimmed(text.substr(1, text.size() - 2));
  OptionValue value;
  for (std::size_t start = 0; !text.empty() && start <= text.size();) {
    const std::size_t end = std::min(text.find(',', start), text.size());
    value.push_back(scalar_from_text(option, trimmed(text.substr(start, end - start))));
    start = end + 1;
  }
  option.set(std::move(value));
}

std::vector<std::string> read_option_file(const std::filesystem::path& path,
                                          const std::string& section,
                                          const std::vector<std::string>& other_sections,
                                          const std::vector<Option>& options) {
  const toml::table file = parse_toml(path);
  const auto place = [&](const toml::key& key) {
    return core::concat(path.string(), ": line ", key.source().begin.line, ": ");
  };
  for (const auto& [key, node] : file) {
    if (!node.is_table()) {
      core::refuse(place(key), core::quote(key.str()), " must stand under a [", section,
                   "] header");
    }
    if (key != section &&
        std::count(other_sections.begin(), other_sections.end(), key.str()) == 0) {
      core::refuse(place(key), "unknown section ", core::quote(key.str()), "; did you mean [",
                   section, "]?");
    }
  }
  const toml::table* const table = file[section].as_table();
  if (table == nullptr) {
    core::refuse(path.string(), ": has no [", section, "] section");
  }
  std::vector<std::string> given;

  for (const auto& [key, node] : *table) {
    given.emplace_back(key.str());
    try {
      const Option option = option_named(given.back(), options);
      set_from_toml(option, node);
      if (option.is_path && !option.text().empty()) {
        option.set({(path.parent_path() / option.text()).string()});
      }
    } catch (const InputError& error) {
      core::refuse(place(key), error.what());
    }
  }
  return given;
}

Option option_named(const std::string& name, const std::vector<Option>& options) {
  const auto found = std::ranges::find(options, name, &Option::name);
  if (found != options.end()) return *found;
  core::refuse("unknown option ", core::quote(name), suggestion(name, names_of(options)));
}

std::vector<std::string> names_of(const std::vector<Option>& options) {
  std::vector<std::string> names(options.size());
  std::transform(options.begin(), options.end(), names.begin(),
                 [](const Option& option) { return option.name; });
  return names;
}

std::int64_t parse_byte_count(std::string_view option_name, std::string_view text) {
  const std::size_t digits = text.find_last_of("0123456789.") + 1;
  const std::string unit = core::lower_case(trimmed(text.substr(digits)));
  double scale = unit.empty() || unit == "b" ? 1 : 0;
  int power = 0;
  for (const std::string letter : {"k", "m", "g", "t"}) {
    ++power;
    if (unit == letter || unit == letter + "ib" || unit == letter + "i")
      scale = std::pow(1024, power);
    if (unit == letter + "b") scale = std::pow(1000, power);
  }
  const double bytes = scale * parse_real(trimmed(text.substr(0, digits))).value_or(0);
  if (!(bytes >= 0x1p20 && bytes < 0x1p60)) {
    core::refuse(option_name, " must be a size of at least 1MiB, such as 512MiB or 4GiB, got ",
                 core::quote(text));
  }
  return static_cast<std::int64_t>(bytes);
}

}  // namespace dekko::io
