#include "bragg/files/dials_json.hpp"

#include <cstdlib>
#include <fstream>

#include "bragg/files/bragg_geometry.hpp"

namespace dekko::io {
namespace {

/// Starts the text that stands for a number which JSON lacks. No real text has this character.
constexpr std::string_view not_finite_mark = R"("\u0001)";

std::string with_not_finite_quoted(std::string_view text) {
  std::string quoted;
  bool is_inside = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    std::string_view bare;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!is_inside && text.substr(at).starts_with(word)) bare = word;
    }
    if (!bare.empty()) {
      quoted += core::concat(not_finite_mark, bare, "\"");
      at += bare.size() - 1;
    } else if (is_inside && text[at] == '\\') {
      quoted += text.substr(at++, 2);
    } else {
      is_inside ^= text[at] == '"';
      quoted += text[at];
    }
  }
  return quoted;
}

}  // namespace

Json read_python_json(const std::filesystem::path& path) {
  constexpr std::uintmax_t largest = std::uintmax_t{1} << 31;
  try {
    const std::uintmax_t size = std::filesystem::file_size(path);
    if (size > largest) core::refuse("has ", size, " bytes; the limit is ", largest);
    std::ifstream stream(path, std::ios::binary);
    std::string text(size, '\0');
    if (!stream.read(text.data(), std::ssize(text))) core::refuse("cannot be opened");
    if (text.find("NaN") != text.npos || text.find("Infinity") != text.npos)
      text = with_not_finite_quoted(text);
    return Json::parse(text);
  } catch (const std::filesystem::filesystem_error& error) {
    core::refuse("cannot be read: ", error.code().message());
  } catch (const Json::exception& error) {
    const std::string_view text = error.what();
    core::refuse("is not JSON in UTF-8: ", text.substr(text.find(']') + 2, 200));
  }
}

std::string python_json_text(const Json& json) {
  const std::string quoted = json.dump(1, ' ', true, Json::error_handler_t::replace);
  std::string text;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = quoted.find(not_finite_mark, done)) != quoted.npos;) {
    const std::size_t word = at + not_finite_mark.size(), end = quoted.find('"', word);
    text += quoted.substr(done, at - done) + quoted.substr(word, end - word);
    done = end + 1;
  }
  return text + quoted.substr(done) + "\n";
}

std::filesystem::path path_in_list(const std::filesystem::path& list, const std::string& text) {
  std::string name = text.starts_with("~/") ? "$HOME" + text.substr(1) : text;
  for (std::size_t at = 0; (at = name.find('$', at)) != name.npos; ++at) {
    const std::size_t brace = name[at + 1] == '{' ? 1 : 0, first = at + 1 + brace;
    std::size_t end = first;
    while (std::isalnum(static_cast<unsigned char>(name[end])) != 0 || name[end] == '_') ++end;
    const char* const value = std::getenv(name.substr(first, end - first).c_str());
    if (value == nullptr || (brace == 1 && name[end] != '}')) continue;
    name.replace(at, end + brace - at, value);
    at += std::string_view(value).size() - 1;
  }
  return list.parent_path() / name;
}

bool is_experiment_list(const std::filesystem::path& path) {
  return core::lower_case(path.extension().string()) == ".expt" ||
         std::ifstream(path).peek() == '{';
}

}  // namespace dekko::io
