#include <algorithm>

#include "dekko/sensor/frame_sums.hpp"
#include "sensor/mosaic_series.hpp"
#include "sensor/pipeline/frames.hpp"

namespace dekko::sensor {
namespace {

using run::ItemRange;

/// Adds the option emva. With it, an item is a band of all the frames of one group, wherever they
/// stand in the input, so that its sums are complete and small. A batch's arrays then stand under
/// "GROUP/phase PHASE/" and "GROUP/FIRST FRAME/".
class SensorPipeline final : public FramePipeline {
 public:
  run::Origin origin_of(std::int64_t item) const override {
    return file_options_.emva ? run::Origin{source().origin(0).name}
                              : FramePipeline::origin_of(item);
  }

  Arrays read(ItemRange items) override {
    if (!file_options_.emva) return FramePipeline::read(items);
    Arrays in;
    for (const Band& band : bands_of(items)) {
      for (const Slab& slab : band.slabs) in.add(read_slab(slab), band.prefix(slab));
    }
    return in;
  }

  Arrays replicate(const Arrays& in, std::int64_t copies) override {
    if (!file_options_.emva) return FramePipeline::replicate(in, copies);
    repeats_ = copies;
    return in;
  }

  void load(const Arrays& in, ItemRange items) override {
    if (!file_options_.emva) return FramePipeline::load(in, items);
    in_ = &in;
    items_ = items;
  }

  /// Groups pass over the device one at a time, so this includes their transfers.
  void run() override {
    if (!file_options_.emva) return FramePipeline::run();
    for (std::int64_t repeat = 0; repeat < repeats_; ++repeat) {
      results_ = {};
      for (const Band& band : bands_of(items_)) sum_up(band);
    }
  }

  Arrays collect() override {
    return file_options_.emva ? std::exchange(results_, {}) : FramePipeline::collect();
  }

  bool merge_reads(const Array& array) const override { return !array.place; }

  void merge(ItemRange items, Arrays& results) override {
    if (!file_options_.emva) return FramePipeline::merge(items, results);
    const Arrays all = std::exchange(results, {});
    for (const Band& band : bands_of(items)) {
      add_sums(band, all, results);
      for (const Slab& slab : band.slabs) {
        if (has_codes()) break;
        Arrays frames = all.under(band.prefix(slab));
        add_tallies(frames, slab.first_frame);
        results.add(frames);
      }
    }
  }

  Arrays finish() override {
    if (!file_options_.emva) return FramePipeline::finish();
    found_ = run::naming(source().origin(0), [&] { return series_->characterise(); });
    Arrays results;
    if (!has_codes()) {
      FramePipeline::finish();
      results.add_table(std::exchange(tallies_, {}));
    }
    results.add_table(found_.curve);
    results.add_table(found_.darks);
    results.add_table(found_.results);
    results.add_table(series_->phase_table());
    if (!found_.reasons().empty()) results.add(Array::of_texts("emva_reasons", found_.reasons()));
    return results;
  }

  void report(run::Notes& notes) override {
    if (!has_codes()) FramePipeline::report(notes);
    if (!file_options_.emva) return;
    if (has_codes()) warn_of_unused_options(notes);
    for (const std::string& warning : found_.warnings) notes.warnings.push_back("emva: " + warning);
    if (!setting().summarizes) return;
    std::string label = "emva";
    found_.results.each_column(
        [&](const ColumnInfo& info, const std::vector<double>& value) {
          std::string line(info.name);
          for (const double of_phase : value) line += " " + run::rounded(of_phase, 5);
          if (!info.unit.empty()) line += core::concat(" ", info.unit);
          notes.summary.emplace_back(std::exchange(label, ""), line);
        },
        found_.results);
    for (const std::string& note : found_.notes) notes.summary.emplace_back("", note);
  }

 private:
  struct Band {
    std::size_t group;
    std::int64_t first_row;
    Shape shape;
    std::vector<Slab> slabs = {};  ///< Frames that follow each other in one file.

    std::string prefix(std::size_t phase) const {
      return core::concat(group, "/phase ", phase, "/");
    }
    std::string prefix(const Slab& slab) const {
      return core::concat(group, "/", slab.first_frame, "/");
    }
  };

  std::vector<Band> bands_of(ItemRange items) const {
    // Here the banding's "frames" are groups.
    const auto [first, first_row, shape] = banding_->slab(items);
    std::vector<Band> bands;
    for (std::size_t group = first; std::ssize(bands) < shape.frames; ++group) {
      const std::vector<std::int64_t>& frames = series_->groups()[group].frames;
      Band& band = bands.emplace_back(
          Band{group, first_row, {std::ssize(frames), shape.rows, shape.columns}});
      for (std::size_t i = 0; i < frames.size(); ++i) {
        if (i > 0 && frames[i] == frames[i - 1] + 1 &&
            source().origin(frames[i]).items.first < frames[i]) {
          ++band.slabs.back().shape.frames;
        } else {
          band.slabs.push_back({frames[i], first_row, {1, shape.rows, shape.columns}});
        }
      }
    }
    return bands;
  }

  void sum_up(const Band& band) {
    const ExecutionSpace& exec = device_->in.exec();
    if (!summing_) summing_ = std::make_unique<Summing>();
    const View<std::uint16_t> codes =
        detail::front_of(exec, summing_->codes, band.shape.size(), "dekko::sensor::group");
    std::int64_t filled = 0;
    for (const Slab& slab : band.slabs) {
      const Arrays in = in_->under(band.prefix(slab));
      const View<std::uint16_t> part(codes.data() + filled, slab.shape.size());
      filled += slab.shape.size();
      if (has_codes()) {
        Kokkos::deep_copy(exec, part, device_->in.view<std::uint16_t>(in.at("codes")));
        continue;
      }
      load_slab(in, slab);
      FramePipeline::run();
      Kokkos::deep_copy(exec, part, device_->out->codes);
      Arrays made = FramePipeline::collect();
      // Copies, as the next slab needs the tables.
      for (Array& array : made) {
        Array borrowed = array;
        borrowed.owner.reset();
        array = run::owned(borrowed);
      }
      results_.add(made, band.prefix(slab));
    }
    for (std::size_t i = 0; i < series_->phases().size(); ++i) {
      FrameSums sums;
      summing_->summer.run(exec, codes, band.shape, sums,
                           series_->phases()[i].from_row(band.first_row));
      std::vector<std::uint64_t> rows(sums.rows.size() * sizeof(RowSums) / sizeof(std::uint64_t));
      std::ranges::copy(std::as_bytes(std::span(sums.rows)),
                        std::as_writable_bytes(std::span(rows)).begin());
      results_.add(
          {Array::of("rows", std::move(rows)), Array::of("columns", std::move(sums.columns)),
           Array::of("site_sums", std::move(sums.sites))},
          band.prefix(i));
    }
  }

  /// Moves a band's sums to the series, and adds a spatial group's mean image to the results.
  void add_sums(const Band& band, const Arrays& all, Arrays& results) {
    std::vector<FrameSums> found(series_->phases().size());
    for (std::size_t i = 0; i < found.size(); ++i) {
      const Arrays sums = all.under(band.prefix(i));
      const auto rows = std::as_bytes(sums.at("rows").span<std::uint64_t>());
      found[i] = {std::vector<RowSums>(rows.size() / sizeof(RowSums)),
                  run::values_of<std::uint64_t>(sums.at("columns")),
                  run::values_of<std::uint32_t>(sums.at("site_sums"))};
      std::ranges::copy(rows, std::as_writable_bytes(std::span(found[i].rows)).begin());
    }
    std::vector<float> means = series_->add(band.group, {0, band.first_row, band.shape}, found);
    if (means.empty()) return;
    const bool is_bright = series_->groups()[band.group].photons > 0;
    Array image = Array::of(is_bright ? "emva_bright_image" : "emva_dark_image", std::move(means),
                            lengths_of({1, band.shape.rows, band.shape.columns}));
    image.unit = "DN";
    image.place = {{1, shape_.rows, shape_.columns}, 0, band.first_row};
    results.add(image);
  }

  void warn_of_unused_options(run::Notes& notes) const {
    std::vector<std::string> unused;
    SensorOptions all;
    for (const Option& option : all.describe()) {
      if (option.name != "precision" && given().contains(option.name))
        unused.push_back(option.name);
    }
    if (unused.empty()) return;
    notes.warnings.push_back("/codes is only analysed, so these options change nothing: " +
                             core::join(unused, ", "));
  }

  std::vector<run::Selection> surveyed() override {
    std::vector<run::Selection> all = FramePipeline::surveyed();
    if (!file_options_.emva) return all;
    if (setting().is_open_ended || setting().continues || setting().parts > 1) {
      core::refuse("emva needs the whole series in one run and one part");
    }
    exposures_ = {};
    for (std::int64_t frame = 0; frame < source().items();
         frame = source().origin(frame).items.end()) {
      all.push_back({.items = {frame, 1}, .only = "exposures"});
    }
    return all;
  }

  void survey(const Arrays& in) override {
    if (!in.has_group("exposures")) return FramePipeline::survey(in);
    exposures_.append(run::host_table<HostTable<Exposures>>(in));
  }

  run::Plan plan() override {
    if (!file_options_.emva) return FramePipeline::plan();
    prepare_sensor();
    run::naming(source().origin(0), [&] {
      if (exposures_.rows() != shape_.frames) {
        core::refuse("/exposures: has ", exposures_.rows(), " rows for ", shape_.frames, " frames");
      }
      series_ = std::make_unique<MosaicSeries>(exposures_, shape_, file_options_.emva_pattern);
    });
    // Every group is given the room of the longest, which is one of the last two.
    const auto last = series_->groups().rbegin();
    const std::int64_t frames = std::max(std::ssize(last[0].frames), std::ssize(last[1].frames));
    const std::int64_t frame_row = row_bytes(true) + 4 * shape_.columns;
    const std::int64_t site_sums_row = shape_.columns * (sizeof(std::uint32_t) + sizeof(float));
    const std::int64_t groups = std::ssize(series_->groups());
    banding_ = std::make_unique<Banding>(
        Shape{groups, shape_.rows, shape_.columns},
        bytes_in_flight(frames * frame_row + site_sums_row) +
            bytes_in_flight(file_options_.emva_pattern[0] * sizeof(RowSums)),
        bytes_in_flight(row_bytes(false) + 2 * shape_.columns), setting().max_memory,
        margin_rows());
    run::Plan plan = banding_->plan({0, groups});
    if (banding_->bands() == 1) plan.item_name = "group";
    // Arrays are looked up one by one, so a batch has few groups however small the frames.
    plan.ample_batch_bytes = std::min(plan.ample_batch_bytes, 32 * banding_->item_bytes());
    return plan;
  }

  struct Summing {
    FrameSummer summer;
    View<std::uint16_t> codes;
  };

  HostTable<Exposures> exposures_;
  std::unique_ptr<MosaicSeries> series_;
  std::unique_ptr<Summing> summing_;
  Characterisation found_;
  const Arrays* in_ = nullptr;
  ItemRange items_;
  std::int64_t repeats_ = 1;
  Arrays results_;
};

}  // namespace

std::unique_ptr<run::Pipeline> algorithm() { return std::make_unique<SensorPipeline>(); }

}  // namespace dekko::sensor
