#include "dekko/seeding/explain.hpp"
#include "dekko/seeding/seed_finder.hpp"
#include "run/event_pipeline.hpp"
#include "run/staging.hpp"
#include "seeding/files/seeding_formats.hpp"
#include "seeding/point_checks.hpp"
#include "seeding/warnings.hpp"

namespace dekko::seeding {

// clang-format off
#define DEKKO_POINT_ID_COLUMNS(COLUMN) \
  COLUMN(std::int64_t, id, required, "", "The input's ids, if it has any") \
  COLUMN(std::int64_t, id_2, optional, "", "Likewise, those of the second strips")

#define DEKKO_EXPLAIN_OPTIONS(OPTION) \
  OPTION(std::vector<std::int64_t>, explain, {}, "", valid::non_negative, \
         "EVENT,BOTTOM,MIDDLE,TOP, each counted from 0: name the first cut that removes this triplet")
// clang-format on

// Under nvcc, g++ warns of a table whose columns are in an anonymous namespace.
DEKKO_DECLARE_COLUMNS(PointIds, "spacepoints", many_per_event, DEKKO_POINT_ID_COLUMNS);

namespace {

using core::concat;
using run::counted;
using run::ItemRange;

struct ExplainOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_EXPLAIN_OPTIONS)
};

/// A point's share of the workspace and of the tables in flight: usually, and at the least.
constexpr std::int64_t usual_point_bytes = 1000;
constexpr std::int64_t least_point_bytes = 400;
/// A seed's row on the device, and on the host in this batch and the one being written.
constexpr std::int64_t seed_bytes = 144;

class PointFile final : public run::EventFile {
 public:
  PointFile(const std::filesystem::path& path, const io::SeedingInputOptions& options)
      : EventFile(path, options.units), input_(io::SeedingInput::open(path, options)) {}

  std::int64_t items() const override { return input_->events(); }
  std::vector<std::filesystem::path> files() const override { return input_->files(); }
  std::vector<std::string> warnings() const override { return input_->warnings(); }
  std::array<std::int64_t, 2> rows_of(std::int64_t event) override {
    return {input_->estimated_rows(event)};
  }

 private:
  Arrays own_schema() override {
    Arrays schema;
    if (input_->has_ids()) schema.add(Array{"spacepoints/id"});
    if (input_->has_second_ids()) schema.add(Array{"spacepoints/id_2"});
    if (input_->has_truth()) schema.add(Array{"particles"});
    if (input_->has_numbers()) schema.add(Array{"events/number"});
    return schema;
  }

  Arrays read_events(const run::Selection& selection) override {
    return input_->read_arrays(selection.items.first, selection.items.count);
  }

  std::unique_ptr<io::SeedingInput> input_;
};

class SeedPipeline final : public run::EventPipeline {
 public:
  std::string name() const override { return "seed"; }
  std::string description() const override { return "Find track seeds in space points"; }
  std::vector<Option> options() override {
    std::vector<Option> all = run::options_of(options_, asked_);
    run::append(all, input_options());
    return all;
  }

  std::vector<run::TableInfo> tables() const override {
    using enum run::TableInfo::Use;
    using run::table_info;
    run::TableInfo points = table_info<SpacePoints>(events, "Input");
    points.spellings = io::point_columns_among;
    return {points,
            table_info<Particles>(events, "Input, optional"),
            table_info<Seeds>(output, "Output"),
            table_info<Funnel>(output, "Output"),
            run::event_table(whole),
            run::event_table(output, "Input, optional, and output"),
            table_info<PointIds>(output, "Output"),
            table_info<Quality>(output, "Output, with truth")};
  }

  std::int64_t item_bytes(std::int64_t event) override {
    return (source().rows_of(event)[0] + 1) * usual_point_bytes;
  }

  void load(const Arrays& in, ItemRange events) override {
    in_ = &in;
    events_ = events;
    std::set<std::string_view> needed{"x", "y", "z", "variance_r", "variance_z", "volume_id"};
    if (in.has_group("particles")) needed.insert("particle_id");
    if (has_time_cuts(options_)) needed.insert({"t", "variance_t"});
    if (options_.strips) needed.insert(strip_columns.begin(), strip_columns.end());
    device_->points = device_->in.table<SpacePoints>(in, needed);
    device_->out.next();
  }

  void run() override {
    Device& d = *device_;
    d.finder.run(d.in.exec(), d.points, d.out->seeds, d.out->funnel);
  }

  Arrays collect() override {
    Device& d = *device_;
    const std::int64_t seeds = d.out->seeds.rows();
    if (seeds * seed_bytes > setting().max_memory) {
      throw MemoryLimitError(concat("has ", counted(seeds, "seed"), ", which need ",
                                    core::mebibytes(seeds * seed_bytes)));
    }
    Arrays results;
    d.out.list(d.out->seeds, results);
    d.out.list(d.out->funnel, results);
    // A caller who has the ids in memory needs no copy of them there.
    for (const char* const name : {"spacepoints/id", "spacepoints/id_2"}) {
      const Array* const ids = in_->find(name);
      if (ids == nullptr || (setting().output.empty() && origin_of(0).name.empty())) continue;
      results.add({in_->at("spacepoints/offsets"), *ids}, "");
    }
    if (in_->has_group("particles")) {
      d.finder.measure_quality(d.in.exec(), d.points, d.in.table<Particles>(*in_), d.out->seeds,
                               d.out->quality);
      d.out.list(d.out->quality, results);
    }
    explain_triplet(results);
    return results;
  }

  void release_memory() override {
    device_.reset();
    device_ = std::make_unique<Device>(options_, setting().max_memory);
  }

  bool merge_reads(const Array& array) const override {
    return array.group() != "seeds" || array.column() == "pt";
  }

  void merge(ItemRange /*events*/, Arrays& results) override {
    for (const Array& told : results.take("explanation")) totals_.explanation = told.texts().at(0);
    totals_.seeds += results.at("seeds/pt").size();
    // Reading the funnel back would slow a call on a GPU.
    if (totals_.seeds > 0 && !setting().summarizes) return;
    totals_.has_truth |= results.has_group("quality");
    const auto add_up = [&](auto& table) {
      table.each_column(
          [&](const ColumnInfo& info, std::int64_t& total) {
            total += run::sum_of(results, concat(table.group, "/", info.name));
          },
          table);
    };
    add_up(totals_.funnel);
    add_up(totals_.quality);
  }

  void report(run::Notes& notes) override {
    const auto& [funnel, quality, seeds, has_truth, explanation] = totals_;
    for (const auto& warning :
         {seeds == 0 ? funnel_warning(funnel) : std::nullopt, limit_warning_}) {
      if (warning) notes.warnings.push_back(*warning);
    }
    if (!explanation.empty()) notes.answers.emplace_back("explain", explanation);
    if (!setting().summarizes) return;
    notes.summary.emplace_back(
        "funnel",
        core::join(
            std::vector{counted(funnel.n_points, "point"),
                        counted(funnel.n_accepted, "accepted point"),
                        counted(funnel.n_middles, "middle"), counted(funnel.n_doublets, "doublet"),
                        counted(funnel.n_triplets, "triplet"), counted(seeds, "seed")},
            " > "));
    if (!has_truth) return;
    notes.summary.emplace_back(
        "quality", concat("efficiency ", run::percentage(quality.n_found, quality.n_particles),
                          " of ", counted(quality.n_particles, "particle"), ", fake rate ",
                          run::percentage(seeds - quality.n_true, seeds), ", duplicate rate ",
                          run::percentage(quality.n_duplicate, quality.n_true)));
  }

 private:
  struct Results {
    Table<Seeds> seeds;
    Table<Funnel> funnel;
    Table<Quality> quality;
  };

  struct Device {
    Device(const SeedOptions& options, std::int64_t max_memory) : finder(options, max_memory / 2) {}

    SeedFinder finder;
    run::Staging in;
    TableView<SpacePoints> points;
    run::OutputPool<Results> out;
  };

  struct Counts {
    Funnel<Totals> funnel;
    Quality<Totals> quality;
    std::int64_t seeds;
    bool has_truth;
    std::string explanation;
  };

  void check_options() const override { validate(options_); }

  std::unique_ptr<run::Source> open_events(const std::filesystem::path& path) override {
    const auto wanted = [&](bool needed) {
      if (needed) return io::Wanted::yes;
      return setting().shows_input ? io::Wanted::if_present : io::Wanted::no;
    };
    return std::make_unique<PointFile>(
        path,
        io::SeedingInputOptions{!options_.volumes.empty(), setting().max_memory / least_point_bytes,
                                units(), wanted(has_time_cuts(options_)), wanted(options_.strips),
                                options_.allow_missing_times});
  }

  void set_up() override {
    release_memory();
    limit_warning_ = limit_warning(options_, given());
    if (!asked_.explain.empty() && asked_.explain.size() != 4) {
      core::refuse("explain must be EVENT,BOTTOM,MIDDLE,TOP, got ",
                   core::join(asked_.explain, ","));
    }
  }

  run::Plan plan() override {
    if (!setting().continues) totals_ = {};
    if (!asked_.explain.empty() && setting().is_open_ended) {
      core::refuse("explain needs all the input at once, not batch by batch");
    }
    if (!asked_.explain.empty() && asked_.explain[0] >= source().items()) {
      core::refuse("explain: there is no event ", asked_.explain[0], " in an input of ",
                   counted(source().items(), "event"),
                   "; they count from 0, whatever their numbers");
    }
    return {chosen_events()};
  }

  void explain_triplet(Arrays& results) const {
    const std::vector<std::int64_t>& asked = asked_.explain;
    if (asked.empty() || asked[0] < events_.first || asked[0] >= events_.end()) return;
    const TripletIndices triplet{asked[0] - events_.first, asked[1], asked[2], asked[3]};
    const Array* const numbers = in_->find("events/number");
    const std::string number =
        numbers != nullptr ? concat(" (number ", numbers->span<std::int64_t>()[triplet.event], ")")
                           : "";
    const std::string verdict = explain(options_, run::host_table<HostTable<SpacePoints>>(*in_),
                                        run::host_table<HostTable<Seeds>>(results), triplet);
    results.add(
        Array::of_texts("explanation", {concat("event ", asked[0], number, ", points ", asked[1],
                                               ", ", asked[2], ", ", asked[3], ": ", verdict)}));
  }

  SeedOptions options_;
  ExplainOptions asked_;
  std::optional<std::string> limit_warning_;
  std::unique_ptr<Device> device_;
  const Arrays* in_ = nullptr;
  ItemRange events_;
  Counts totals_{};
};

}  // namespace

std::unique_ptr<run::Pipeline> algorithm() { return std::make_unique<SeedPipeline>(); }

}  // namespace dekko::seeding
