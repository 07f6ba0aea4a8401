#include "arguments/arguments.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "core/near_names.hpp"
#include "core/text.hpp"
#include "dekko/version.hpp"
#include "formats/event_files.hpp"
#include "formats/output_paths.hpp"
#include "formats/text/numbers.hpp"
#include "formats/text/option_text.hpp"
#include "run/conversion.hpp"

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
  bool converts = false;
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

/// Kokkos aborts on a bad number, so those are checked here.
std::string checked_flag(const std::string& flag) {
  const std::size_t equals = std::min(flag.find('='), flag.size());
  const std::string name = flag.substr(0, equals);
  const bool threads = name == "--kokkos-num-threads" || name == "--kokkos-threads";
  if (!threads && name != "--kokkos-device-id") return flag;
  const std::string text = flag.substr(std::min(equals + 1, flag.size()));
  const std::int64_t value = io::parse_integer(text).value_or(-1);
  constexpr int most = 4096;
  if (value < (threads ? 1 : 0) || value > most) {
    core::refuse(name, " must be an integer from ", threads ? 1 : 0, " to ", most, ", got ",
                 core::quote(text));
  }
  return core::concat(threads ? "--kokkos-num-threads" : name, "=", value);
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
    for_kokkos ? kokkos_flags.push_back(checked_flag(word)) : rest.push_back(word);
  }
  return rest;
}

class Parser {
 public:
  Parser(const std::vector<std::string>& arguments, const std::vector<run::Area>& areas)
      : arguments_(arguments) {
    app_.set_version_flag("--version", "dekko " DEKKO_VERSION);
    app_.allow_extras();
    app_.require_subcommand(0, 1);
    app_.footer("Kokkos's flags, such as --kokkos-num-threads=N, may stand anywhere.");
    for (const run::Area& area : areas) {
      add_route(app_, Action::run, *area.algorithm, true)
          .app->add_option("--picture", picture_, "Also draw the result, as PNG, PDF or SVG");
    }
    CLI::App& simulate = *app_.add_subcommand("simulate", "Make input with truth");
    CLI::App& bench = *app_.add_subcommand("bench", "Time a subcommand on resident input");
    CLI::App& convert = *app_.add_subcommand("convert", "Write a subcommand's events as HDF5");
    for (const run::Area& area : areas) {
      add_route(simulate, Action::run, *area.simulator, false);
      add_route(bench, Action::bench, *area.algorithm, true);
      if (dynamic_cast<run::EventPipeline*>(area.algorithm.get()) == nullptr) continue;
      add_route(convert, Action::run, *area.algorithm, true).converts = true;
    }
    info_ = app_.add_subcommand("info", "Show the backend, the device and versions");
    info_->add_option("SUBCOMMAND", reference_, "Show its options and tables instead, in Markdown");
    verify_ = app_.add_subcommand("verify", "Check that this build gives the right bits here");
    verify_->add_flag("--list")->description("Print the hash of each column instead");
  }

  std::optional<Invocation> parse(const std::vector<run::Area>& areas) {
    std::vector<std::string> rest =
        without_kokkos_flags(arguments_, switches_, result_.kokkos_flags);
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
      return std::move(result_);
    }
    result_.action = reference_.empty() ? Action::info : Action::reference;
    for (const run::Area& area : areas) {
      if (area.algorithm->name() == reference_) result_.pipeline = area.algorithm.get();
    }
    if (!reference_.empty() && result_.pipeline == nullptr) {
      core::refuse("info: ", core::quote(reference_), " is not an algorithm's subcommand");
    }
    return std::move(result_);
  }

 private:
  bool is_named(const CLI::App& subcommand) const {
    return std::ranges::count(arguments_, subcommand.get_name()) > 0;
  }

  Route& add_route(CLI::App& parent, Action action, run::Pipeline& pipeline, bool takes_input) {
    const std::string name = pipeline.name();
    CLI::App& app = *parent.add_subcommand(name.substr(name.find(' ') + 1), pipeline.description());
    Route route{&app, action, &pipeline, name.substr(0, name.find(' ')), {}, takes_input};
    if (takes_input) app.add_option("INPUT", inputs_, "Files or directories, taken in order");
    if (action == Action::run)
      app.add_option("-o,--output", output_, "The file to write; its ending picks the format");
    app.add_option("--config", config_, "A TOML file of options under [" + route.section + "]");
    // CLI11 takes milliseconds for the flags of all routes, which a short run would notice.
    if (is_named(app) && (&parent == &app_ || is_named(parent))) {
      if (action == Action::bench) add_flags(route, result_.bench.describe(), "Benchmark");
      add_flags(route, result_.run.describe(), "Common");
      add_flags(route, pipeline.options(), "Algorithm");
    }
    sections_.push_back(route.section);
    return routes_.emplace_back(std::move(route));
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
      added->group(group)->multi_option_policy(
          option.accumulates ? CLI::MultiOptionPolicy::TakeAll : CLI::MultiOptionPolicy::TakeLast);
      route.options.push_back(option);
    }
  }

  [[noreturn]] void refuse_subcommand() {
    const CLI::App* level = &app_;
    if (!app_.get_subcommands().empty()) level = app_.get_subcommands()[0];
    std::vector<std::string> names;
    for (const CLI::App* sub : level->get_subcommands({})) names.push_back(sub->get_name());
    const std::vector<std::string> extras = app_.remaining(true);
    if (!extras.empty()) io::refuse_other_formats(extras[0]);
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
      io::set_from_text(option, option.accumulates ? core::join(texts, ",") : texts.back());
      given.insert(option.name);
    }
    result_.action = route.action;
    result_.pipeline = route.pipeline;
    for (const std::string& name : given) route.pipeline->mark_given(name);
    result_.inputs.assign(inputs_.begin(), inputs_.end());
    result_.run.output = output_;
    result_.run.spared = {config_};
    result_.run.setting(true);  // Refuses a bad size or part before anything starts.
    route.pipeline->units();
    result_.picture = picture_;
    if (!picture_.empty()) result_.needs_python = "a picture is drawn in Python";
    if (auto* const events = dynamic_cast<run::EventPipeline*>(route.pipeline)) {
      if (route.action == Action::run) look_for_trees(route.options);
      if (route.converts) {
        result_.converter = run::conversion_for(*events);
        result_.pipeline = result_.converter.get();
      }
    }
    return std::move(result_);
  }

  void look_for_trees(const std::vector<Option>& options) {
    if (io::names_a_tree(output_)) {
      result_.needs_python =
          core::concat(output_, ": ", io::format_named_by(output_), " is written in Python");
    }
    std::vector<std::string> files = inputs_;
    for (const Option& option : options) {
      if (option.is_path) files.push_back(option.text());
    }
    for (const std::string& file : files) {
      const std::string_view format = io::tree_format_of(file);
      if (format.empty()) continue;
      result_.needs_python = core::concat(file, ": is ", format, " file, which is read in Python");
      return;
    }
  }

  const std::vector<std::string>& arguments_;
  CLI::App app_{"dekko: detector kernels on Kokkos", "dekko"};
  CLI::App* info_ = nullptr;
  CLI::App* verify_ = nullptr;
  std::vector<Route> routes_;
  std::vector<std::string> sections_;
  std::set<std::string> switches_;
  std::vector<std::string> inputs_;
  std::string output_, config_, picture_, reference_;
  Invocation result_;
};

}  // namespace

std::optional<Invocation> parse_arguments(const std::vector<std::string>& arguments,
                                          const std::vector<run::Area>& areas) {
  return Parser(arguments, areas).parse(areas);
}

}  // namespace dekko::cli
