#include "cli/arguments.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "core/near_names.hpp"
#include "core/text.hpp"
#include "dekko/version.hpp"
#include "formats/text/numbers.hpp"
#include "formats/text/option_text.hpp"

namespace dekko::cli {
namespace {

using Action = Invocation::Action;

/// One way to reach a command: `seed`, `bench seed` or `simulate seeding`.
struct Route {
  CLI::App* app;
  Action action;
  run::Pipeline* pipeline;
  std::string section;
  std::vector<Option> options;
  bool takes_input;
};

std::string help_line(const Option& option) {
  const std::string value = option.text();
  const bool shown = !value.empty() && value != "false";
  return core::concat(option.help, shown ? " [" + value : "",
                      shown && !option.unit.empty() ? " " : "", shown ? option.unit : "",
                      shown ? "]" : "");
}

std::string type_label(const Option& option) {
  if (!option.choices.empty()) return core::join(option.choices, "|");
  if (option.is_path) return "FILE";
  std::string item = option.type == Option::Type::text ? "TEXT" : "N";
  if (option.shape == Option::Shape::scalar) return item;
  return item + (option.shape == Option::Shape::pair ? "," + item : ",...");
}

/// Takes out Kokkos's flags, and joins "--switch true" into one word.
std::vector<std::string> without_kokkos_flags(const std::vector<std::string>& arguments,
                                              const std::set<std::string>& switches,
                                              std::vector<std::string>& kokkos_flags) {
  std::vector<std::string> rest;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    std::string word = arguments[i];
    const std::string next = i + 1 < arguments.size() ? core::lower_case(arguments[i + 1]) : "";
    const bool for_kokkos = word.starts_with("--kokkos-");
    if (for_kokkos ? word.find('=') == std::string::npos && io::parse_integer(next)
                   : switches.contains(word) && (next == "true" || next == "false")) {
      word += "=" + next;
      ++i;
    }
    if (!for_kokkos && word.starts_with("--") && word.find('=') + 1 == word.size()) {
      // CLI11 would take the next word for the empty value.
      rest.push_back(word.substr(0, word.size() - 1));
      word.clear();
    }
    (for_kokkos ? kokkos_flags : rest).push_back(word);
  }
  return rest;
}

class Parser {
 public:
  explicit Parser(const std::vector<run::Area>& areas) {
    app_.set_version_flag("--version", "dekko " DEKKO_VERSION);
    app_.allow_extras();
    app_.require_subcommand(0, 1);
    app_.footer("Kokkos's flags, such as --kokkos-num-threads=N, may stand anywhere.");
    for (const run::Area& area : areas) add_route(app_, Action::run, *area.algorithm, true);
    CLI::App& simulate = *app_.add_subcommand("simulate", "Make input with truth");
    CLI::App& bench = *app_.add_subcommand("bench", "Time a subcommand on resident input");
    for (const run::Area& area : areas) {
      add_route(simulate, Action::run, *area.simulator, false);
      add_route(bench, Action::bench, *area.algorithm, true);
    }
    info_ = app_.add_subcommand("info", "Show the backend, the device and versions");
    info_->add_option("SUBCOMMAND", reference_, "Show its options and tables instead, in Markdown");
    verify_ = app_.add_subcommand("verify", "Check that this build gives the right bits here");
    verify_->add_flag("--list")->description("Print the hash of each column instead");
  }

  std::optional<Invocation> parse(const std::vector<std::string>& arguments,
                                  const std::vector<run::Area>& areas) {
    std::vector<std::string> rest =
        without_kokkos_flags(arguments, switches_, result_.kokkos_flags);
    std::reverse(rest.begin(), rest.end());
    try {
      app_.parse(rest);
    } catch (const CLI::Success& request) {
      app_.exit(request);
      return std::nullopt;
    } catch (const CLI::ParseError& error) {
      core::refuse(error.what());
    }
    for (const Route& route : routes_) {
      if (route.app->parsed()) return follow(route);
    }
    if (!info_->parsed() && !verify_->parsed()) refuse_subcommand();
    refuse_extras({});
    if (verify_->parsed()) {
      result_.action = verify_->count("--list") > 0 ? Action::list_hashes : Action::verify;
      return result_;
    }
    result_.action = reference_.empty() ? Action::info : Action::reference;
    for (const run::Area& area : areas) {
      if (area.algorithm->name() == reference_) result_.pipeline = area.algorithm.get();
    }
    if (!reference_.empty() && result_.pipeline == nullptr) {
      core::refuse("info: ", core::quote(reference_), " is not an algorithm's subcommand");
    }
    return result_;
  }

 private:
  void add_route(CLI::App& parent, Action action, run::Pipeline& pipeline, bool takes_input) {
    const std::string name = pipeline.name();
    CLI::App& app = *parent.add_subcommand(name.substr(name.find(' ') + 1), pipeline.description());
    Route route{&app, action, &pipeline, name.substr(0, name.find(' ')), {}, takes_input};
    if (takes_input) app.add_option("INPUT", inputs_, "Files or directories, taken in order");
    if (action == Action::run) app.add_option("-o,--output", output_, "The HDF5 file to write");
    app.add_option("--config", config_, "A TOML file of options under [" + route.section + "]");
    if (action == Action::bench) add_flags(route, result_.bench.describe(), "Benchmark");
    add_flags(route, result_.run.describe(), "Common");
    add_flags(route, pipeline.options(), "Algorithm");
    sections_.push_back(route.section);
    routes_.push_back(std::move(route));
  }

  void add_flags(Route& route, const std::vector<Option>& options, const std::string& group) {
    for (const Option& option : options) {
      const std::string flag = "--" + option.name;
      CLI::Option* added = nullptr;
      if (option.type == Option::Type::boolean) {
        switches_.insert(flag);
        added = route.app->add_flag(flag)->description(help_line(option));
      } else {
        added = route.app->add_option(flag, CLI::callback_t{}, help_line(option));
        added->type_name(type_label(option))->expected(1);
      }
      added->group(group)->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
      route.options.push_back(option);
    }
  }

  [[noreturn]] void refuse_subcommand() {
    const CLI::App* level = &app_;
    if (!app_.get_subcommands().empty()) level = app_.get_subcommands()[0];
    std::vector<std::string> names;
    for (const CLI::App* sub : level->get_subcommands({})) names.push_back(sub->get_name());
    const std::vector<std::string> extras = app_.remaining(true);
    core::refuse(
        extras.empty() ? "a subcommand is needed" : "unknown subcommand " + core::quote(extras[0]),
        "; choose from ", core::join(names, ", "), ", or see dekko --help");
  }

  void refuse_extras(const std::vector<Option>& options) const {
    const std::vector<std::string> extras = app_.remaining(true);
    for (const std::string& extra : extras) {
      if (!extra.starts_with("--") || extra == "--") continue;
      const std::string name = extra.substr(0, extra.find('='));
      std::vector<std::string> names = io::names_of(options);
      if (!names.empty()) names.insert(names.end(), {"config", "output"});
      core::refuse("unknown option ", core::quote(name),
                   io::suggestion(name.substr(2), names, "--"));
    }
    for (const std::string& extra : extras) {
      if (extra != "--") core::refuse("unexpected argument ", core::quote(extra));
    }
  }

  Invocation follow(const Route& route) {
    refuse_extras(route.options);
    if (route.takes_input && (inputs_.empty() || std::ranges::count(inputs_, "") > 0))
      core::refuse("INPUT is missing");
    if (route.action == Action::run && output_.empty()) core::refuse("-o OUTPUT is missing");
    if (route.action == Action::bench) result_.run.max_memory = "16GiB";

    std::set<std::string> given;
    if (route.app->count("--config") > 0) {
      const auto names = io::read_option_file(config_, route.section, sections_, route.options);
      given.insert(names.begin(), names.end());
    }
    for (const Option& option : route.options) {
      const CLI::results_t& texts = route.app->get_option("--" + option.name)->results();
      if (texts.empty()) continue;
      io::set_from_text(option, texts.back());
      given.insert(option.name);
    }
    result_.action = route.action;
    result_.pipeline = route.pipeline;
    for (const std::string& name : given) route.pipeline->mark_given(name);
    result_.inputs.assign(inputs_.begin(), inputs_.end());
    result_.run.output = output_;
    result_.run.spared = {config_};
    result_.run.setting(true);  // Refuses a bad size or part before anything starts.
    return result_;
  }

  CLI::App app_{"dekko: detector kernels on Kokkos", "dekko"};
  CLI::App* info_ = nullptr;
  CLI::App* verify_ = nullptr;
  std::vector<Route> routes_;
  std::vector<std::string> sections_;
  std::set<std::string> switches_;
  std::vector<std::string> inputs_;
  std::string output_, config_, reference_;
  Invocation result_;
};

}  // namespace

std::optional<Invocation> parse_arguments(const std::vector<std::string>& arguments,
                                          const std::vector<run::Area>& areas) {
  return Parser(areas).parse(arguments, areas);
}

}  // namespace dekko::cli
