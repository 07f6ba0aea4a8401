#include "sensor/pipeline/frames.hpp"

#include "sensor/files/sensor_input.hpp"
#include "sensor/pipeline/image_output.hpp"
#include "sensor/pipeline/remedies.hpp"
#include "sensor/rules.hpp"

namespace dekko::sensor {
namespace {

using core::concat;
using core::refuse;

constexpr NumberType any_real{'f', 0};

Image image_of(run::Staging& staging, const Array* array) {
  if (array == nullptr) return {};
  if (array->type.bytes == 4) return {staging.view<float>(*array), array->stack()};
  return {staging.view<double>(*array), array->stack()};
}

Scene scene_of(run::Staging& staging, const Arrays& in, const std::vector<std::string>& extra) {
  Scene scene{image_of(staging, in.find("photo")),
              image_of(staging, in.find("dark")),
              {},
              image_of(staging, in.find("response")),
              image_of(staging, in.find("offset")),
              image_of(staging, in.find("read_noise")),
              image_of(staging, in.find("gain")),
              image_of(staging, in.find("black"))};
  for (const std::string& name : extra)
    scene.extra.push_back(image_of(staging, in.find("extra/" + name)));
  return scene;
}

std::vector<io::Keyword> keywords_of(const SensorOptions& o, const Arrays& schema) {
  std::vector<io::Keyword> all{{"SEED", o.seed.value_or(0), "of the temporal noise"}};
  if (o.mode == Mode::counting) {
    all.push_back({"SATURATE", o.count_limit, "largest count"});
    return all;
  }
  // Both count photo-electrons, which the register multiplies.
  const double gain = o.gain / o.digital_gain.value_or(1) / o.em_gain;
  double noise = 0;
  for (const double sigma : o.read_noise) noise += sigma * sigma;
  const bool has_gain = schema.find("gain") == nullptr;
  if (has_gain) all.push_back({"GAIN", gain, "[electron/adu]"});
  if (schema.find("read_noise") == nullptr) {
    all.push_back({"RDNOISE", std::sqrt(noise) / o.em_gain, "[electron] rms read noise"});
  }
  if (o.black_level)
    all.push_back({"BLACKLEV", std::int64_t{*o.black_level}, "[adu] code of no signal"});
  double saturation = o.white_level.value_or(0);
  const auto limit_to = [&](const std::optional<double>& electrons, double multiplied) {
    if (!electrons || !has_gain || !o.black_level) return;
    saturation = std::min(saturation, *o.black_level + *electrons / multiplied / gain);
  };
  limit_to(o.full_well, 1);
  limit_to(o.em_full_well, o.em_gain);
  limit_to(o.pre_adc_limit, o.em_gain);
  all.push_back({"SATURATE", saturation, "[adu] code of a saturated site"});
  return all;
}

}  // namespace

std::vector<run::TableInfo> FramePipeline::tables() const {
  using enum run::TableInfo::Use;
  using run::table_info;
  run::TableInfo images{frames, "", {}};
  for (const std::string& name : image_names(options_)) images.fields.push_back({name, any_real});
  std::vector<run::TableInfo> all{
      table_info<Exposures>(whole, "Input, with emva", "One row for each frame."),
      table_info<Tallies>(output, "Output", "One row for each frame."),
      table_info<TransferCurve>(output, "Output, with emva", "One row for each bright pair."),
      table_info<DarkCurve>(output, "Output, with emva", "One row for each dark pair."),
      table_info<EmvaResults>(output, "Output, with emva", "One row for each phase of the mosaic."),
      table_info<Phases>(output, "Output, with emva", "One row for each row of `/emva`."),
      {output,
       "",
       {{"codes", {}},
        {"counts", {}},
        {"flags", {}},
        {"emva_reasons", {}},
        {"emva_dark_image", {}},
        {"emva_bright_image", {}}}}};
  if (file_options_.emva) images.fields.push_back({"codes", NumberType::of<std::uint16_t>()});
  all.push_back(images);
  return all;
}

std::unique_ptr<run::Source> FramePipeline::open_file(const std::filesystem::path& path) {
  validate(options_, given());
  return std::make_unique<io::SensorInput>(path, options_, io::ImageChoice{file_options_.hdu},
                                           setting().max_memory / 4);
}

std::unique_ptr<run::FileSink> FramePipeline::open_output(const std::filesystem::path& path) {
  const std::optional<io::ImageFormat> format = io::image_format_named_by(path);
  if (!format) return nullptr;
  if (file_options_.emva) refuse(path.string(), ": the tables of emva need an HDF5 output");
  auto output = std::make_unique<ImageOutput>(path, *format, warnings_);
  output->keywords = keywords_of(in_force_, schema_);
  // Several files have no one heading.
  if (const auto* const file = dynamic_cast<const io::SensorInput*>(&source())) {
    output->heading = file->first_image().heading();
    output->input_shape = file->first_image().shape();
  }
  return output;
}

Arrays FramePipeline::whole_input() {
  Arrays all = source().read({{0, source().items()}});
  schema_ = source().schema();
  open_maps();
  all.add(maps_.read({}));
  if (source().schema().has_group("exposures"))
    all.add(source().read({.items = {}, .only = "exposures"}));
  return all;
}

void FramePipeline::set_up() {
  validate(options_, given());
  if (!file_options_.emva && given().contains("emva-pattern")) refuse("emva-pattern needs emva");
  if (file_options_.emva && options_.mode != Mode::adc)
    refuse("emva has no meaning in counting mode");
  const SensorOptions drawn = seeded(options_, setting().drawn_seed);
  options_.seed = drawn.seed;
  SensorOptions compared = drawn;
  compared.first_frame = 0;
  std::string text;
  for (const Option& option : compared.describe()) text += option.text() + "\n";
  if (std::exchange(device_options_, text) != text) device_.reset();
}

void FramePipeline::open_maps() {
  maps_ = io::SceneImages::of_maps(file_options_, setting().max_memory / 4);
  run::append(warnings_, maps_.warnings());
  for (const Array& map : maps_.schema()) {
    if (has_codes() || schema_.find(map.name) != nullptr) {
      refuse(source().origin(0).prefix(), "the option ", detail::hyphenated(map.name),
             "-map cannot be given with /", has_codes() ? "codes" : map.name);
    }
    schema_.add(map);
  }
}

void FramePipeline::find_chips() {
  chips_ = chip_frames_ = 1;
  for (const Array& chips : schema_.take(io::SensorInput::chips_name)) {
    chips_ = chips.shape[0];
    chip_frames_ = chips.shape[1];
  }
  const bool has_several_files = source().origin(0).items.end() < source().items();
  if (!schema_.take(io::SensorInput::set_name).empty() && has_several_files) {
    refuse("brings all the files of its OME set, so it must be the only input");
  }
}

void FramePipeline::check_maps() const {
  for (const std::string name : {"dark", "offset", "read_noise", "gain", "black"}) {
    if (schema_.find(name) == nullptr) continue;
    const std::string option = name == "black" ? "black-level" : detail::hyphenated(name);
    if (given().contains(option)) refuse("the option ", option, " cannot be given with /", name);
    if (options_.mode == Mode::counting && name != "dark") {
      refuse("/", name, ": has no meaning in counting mode");
    }
  }
  if (options_.read_noise_spread > 0 && options_.read_noise.empty() &&
      schema_.find("read_noise") == nullptr) {
    refuse("read-noise-spread needs read-noise");
  }
}

void FramePipeline::find_shape() {
  find_chips();
  if (has_codes() && !file_options_.emva)
    refuse("/photo: is missing; to analyse /codes, give --emva");
  if (!has_codes()) check_maps();
  std::vector<NamedShape> shapes;
  std::vector<std::string> unread;
  const std::vector<std::string> names =
      has_codes() ? std::vector<std::string>{"codes"} : image_names(options_);
  for (const std::string& name : names) {
    const bool is_needed = name == names[0] || name.starts_with("extra/");
    const Array* const image = is_needed ? &schema_.at(name) : schema_.find(name);
    if (image == nullptr) continue;
    if (image->size() == 0) refuse("/", name, " is empty");
    if (is_map(name) && image->stack().frames != 1) {
      refuse("/", name, " must be one image for all frames");
    }
    shapes.push_back({"/" + name, image->stack()});
  }
  for (const Array& array : Arrays(schema_)) {
    if (std::ranges::count(names, array.name) > 0 || array.group() == "exposures") continue;
    unread.push_back("/" + array.name);
    schema_.take(array.name);
  }
  std::ranges::sort(unread);
  if (!unread.empty() && !has_codes()) warnings_.push_back(unread_warning(unread));
  if (const Shape first = shapes[0].shape; (first.columns == 3 || first.columns == 4) &&
                                           std::min(first.frames, first.rows) >= 16 &&
                                           options_.size.empty()) {
    warnings_.push_back(concat(shapes[0].name, " is read as ", first.frames, " frames of ",
                               first.columns, " columns; if those are colours, put them first"));
  }
  SensorOptions sized = options_;
  // Each of several files has the option's frames.
  if (source().origin(0).items.end() < source().items()) sized.frames = source().items();
  shape_ = broadcast_shape(sized, shapes);
  validate_region(sized, shape_);
  if (has_codes() && shape_ != shapes[0].shape)
    refuse("/codes must have the options' frames and size");
}

/// The default black level makes room for the extremes of the maps, which no band knows by itself.
std::vector<run::Selection> FramePipeline::surveyed() {
  schema_ = source().schema();
  open_maps();
  run::naming(source().origin(0), [&] { find_shape(); });
  // One output has one black level.
  if (setting().continues) return {};
  extremes_ = {};
  if (options_.black_level || schema_.find("black") != nullptr) return {};
  std::vector<run::Selection> bands;
  for (const char* name : {"offset", "read_noise", "gain"}) {
    if (schema_.find(name) == nullptr) continue;
    const Shape map = schema_.at(name).stack();
    const std::int64_t band = std::max<std::int64_t>(setting().max_memory / 64 / map.columns, 1);
    const bool has_own_file = maps_.schema().find(name) != nullptr;
    for (std::int64_t row = 0; row < map.rows && has_own_file; row += band) {
      FramePipeline::survey(maps_.read({{0, 1}, {row, std::min(band, map.rows - row)}, name}));
    }
    for (std::int64_t frame = 0; frame < source().items() && !has_own_file;
         frame = source().origin(frame).items.end()) {
      for (std::int64_t row = 0; row < map.rows; row += band) {
        bands.push_back({{frame, 1}, {row, std::min(band, map.rows - row)}, name});
      }
    }
  }
  return bands;
}

void FramePipeline::survey(const Arrays& in) {
  run::Staging own;
  run::Staging& staging = device_ ? device_->in : own;
  find_extremes(staging.exec(), scene_of(staging, in, {}), extremes_);
}

void FramePipeline::prepare_sensor() {
  const SensorOptions before = in_force_;
  if (!setting().continues) {
    totals_ = {};
    earlier_frames_ = 0;
    in_force_ = seeded(options_);
    in_force_.size = {shape_.columns, shape_.rows};
    if (in_force_.sensor_size.empty()) in_force_.sensor_size = in_force_.size;
    if (has_codes()) {
      if (!given().contains("seed")) in_force_.seed.reset();
    } else if (options_.mode == Mode::adc) {
      in_force_.white_level = options_.white_level.value_or((1 << options_.bits) - 1);
      if (schema_.find("black") == nullptr)
        in_force_.black_level = black_level_for(options_, extremes_);
    }
  } else if (in_force_.size != std::vector{shape_.columns, shape_.rows}) {
    refuse("the batches of one run must have frames of one size");
  }
  tallies_ = {};
  frames_ = setting().part_of({0, shape_.frames});
  in_force_.frames = earlier_frames_ + shape_.frames;
  if (!device_ || before.size != in_force_.size || before.black_level != in_force_.black_level) {
    release_memory();
  }
  device_->sensor.set_next_frame(options_.first_frame);
}

std::int64_t FramePipeline::row_bytes(bool changing) const {
  std::int64_t bytes = 0;
  for (const Array& image : schema_) {
    if (image.group() == "exposures" || (image.stack().frames > 1) != changing) continue;
    bytes += image.stack().columns * image.type.bytes;
  }
  // The copies, their marks, and the flags that get those.
  return has_remedy(file_options_) ? 2 * bytes + (changing ? 2 * shape_.columns : 0) : bytes;
}

std::int64_t FramePipeline::margin_rows() const {
  return 2 * (diffusion_radius(options_) + (has_coupling(options_) ? 1 : 0));
}

run::Plan FramePipeline::plan() {
  prepare_sensor();
  const std::int64_t output_row = shape_.columns * (options_.mode == Mode::adc ? 3 : 5);
  banding_ = std::make_unique<Banding>(shape_, bytes_in_flight(row_bytes(true) + output_row),
                                       bytes_in_flight(row_bytes(false)), setting().max_memory,
                                       margin_rows());
  if (frames_.count == 0)
    refuse("part: ", run::counted(shape_.frames, "frame"), " make no ", setting().parts, " parts");
  run::Plan plan = banding_->plan(frames_);
  // Joining batches in memory would cost as much as making them.
  if (setting().output.empty()) plan.ample_batch_bytes *= 4;
  return plan;
}

run::Origin FramePipeline::origin_of(std::int64_t item) const {
  const std::int64_t bands = banding_->bands();
  run::Origin file = source().origin(item / bands);
  if (chips_ > 1) file.items = {item / bands / chip_frames_ * chip_frames_, chip_frames_};
  file.items = {file.items.first * bands, std::min(file.items.count, shape_.frames) * bands};
  return file;
}

Arrays FramePipeline::read_slab(const Slab& slab) {
  const Margin margin = margin_of(in_force_, slab);
  const Slab wide = has_codes() ? slab : margin.around(slab, margin_of(in_force_));
  const run::Selection selection{{wide.first_frame, wide.shape.frames},
                                 {wide.first_row, wide.shape.rows}};
  Arrays images = source().read(selection);
  images.add(maps_.read(selection));
  if (has_remedy(file_options_)) zero_bad_values(images, slab.shape, margin, file_options_);
  return images;
}

/// The copies are further frames, with noise of their own.
Arrays FramePipeline::replicate(const Arrays& in, std::int64_t copies) {
  copies_ = copies;
  Arrays longer;
  for (const Array& image : in) {
    longer.add(image.stack().frames > 1 ? run::joined(std::vector(copies, Arrays{image}))
                                        : Arrays{image});
  }
  return longer;
}

void FramePipeline::load_slab(const Arrays& in, const Slab& slab) {
  Device& d = *device_;
  slab_ = slab;
  slab_.shape.frames *= copies_;
  const Array* const zeroed = in.find("zeroed");
  zeroed_ = zeroed != nullptr ? std::optional(*zeroed) : std::nullopt;
  if (const std::int64_t chip = slab.first_frame / chip_frames_ % chips_; chip != d.chip) {
    d.sensor = Sensor(options_of_chip(chip), setting().max_memory / 8);
    d.chip = chip;
  }
  d.scene = scene_of(d.in, in, options_.extra);
  d.out.next();
}

void FramePipeline::run() {
  try {
    device_->sensor.run(device_->in.exec(), device_->scene, slab_, *device_->out);
  } catch (const InputError& error) {
    // The sensor itself does not know the pipeline's options.
    const std::string_view cause = error.what();
    if (cause.find("] is negative") != cause.npos) refuse(cause, "; see the option negative");
    if (cause.find("] is not finite:") != cause.npos) refuse(cause, "; see the option undefined");
    throw;
  }
}

Arrays FramePipeline::collect() {
  const run::OutputPool<Frames>& out = device_->out;
  const Shape whole{setting().is_open_ended ? 0 : frames_.count, shape_.rows, shape_.columns};
  Arrays results{options_.mode == Mode::adc ? out.held("codes", out->codes, "DN")
                                            : out.held("counts", out->counts),
                 out.held("flags", out->flags)};
  for (Array& image : results) {
    image.shape = lengths_of(slab_.shape);
    image.place = {whole, earlier_frames_ + slab_.first_frame - frames_.first, slab_.first_row};
  }
  if (zeroed_) flag_zeroed_sites(*std::exchange(zeroed_, {}), file_options_, results);
  out.list(out->tallies, results);
  const std::int64_t guarded = out->precision == Precision::guarded ? 1 : 0;
  results.add(Array::of<std::int64_t>(
      "sites", {slab_.shape.size(), guarded * slab_.shape.size(), guarded * out->redone}));
  return results;
}

SensorOptions FramePipeline::options_of_chip(std::int64_t chip) const {
  SensorOptions settled = in_force_;
  settled.frames.reset();
  settled.first_frame = options_.first_frame;
  settled.sensor_seed = (settled.sensor_seed + chip) & max_word;
  return settled;
}

void FramePipeline::release_memory() {
  device_.reset();
  device_ = std::make_unique<Device>(options_of_chip(0), setting().max_memory);
}

void FramePipeline::add_tallies(Arrays& results, std::int64_t first) {
  const auto band = run::host_table<HostTable<Tallies>>(results.take("frames"));
  while (tallies_.rows() < first + band.rows()) tallies_.offsets.push_back(tallies_.rows() + 1);
  std::size_t column = 0;
  tallies_.each_column(
      [&](const ColumnInfo&, auto& sum, const auto& part) {
        sum.resize(tallies_.rows());
        for (std::size_t f = 0; f < part.size(); ++f) {
          // The first column is the frame's number.
          sum[first + f] = part[f] + (column > 0 ? sum[first + f] : 0);
          if (column > 0) totals_.flagged[column - 1] += part[f];
        }
        ++column;
      },
      tallies_, band);
  const auto sites = run::values_of<std::int64_t>(results.take("sites").at("sites"));
  totals_.sites += sites[0];
  totals_.guarded += sites[1];
  totals_.uncertain += sites[2];
  for (const Array& zeroed : results.take("zeroed_sites")) {
    for (int i = 0; i < 2; ++i) totals_.zeroed[i] += zeroed.span<std::int64_t>()[i];
  }
}

void FramePipeline::merge(run::ItemRange items, Arrays& results) {
  // Reading the tallies back would slow a call on a GPU.
  if (banding_->bands() == 1 && !setting().summarizes) {
    results.take("sites");
    results.take("zeroed_sites");
    return;
  }
  add_tallies(results, 0);
  if (items.end() % banding_->bands() == 0) results.add_table(std::exchange(tallies_, {}));
}

Arrays FramePipeline::finish() {
  earlier_frames_ += shape_.frames;
  options_.first_frame += shape_.frames;
  frames_made_ += shape_.frames;
  if (frames_made_ >= 2 * frames_checked_) {
    frames_checked_ = frames_made_;
    SensorOptions all = in_force_;
    all.first_frame = std::max<std::int64_t>(options_.first_frame - frames_made_, 0);
    run::append(warnings_, generator_warnings(all, {frames_made_, shape_.rows, shape_.columns}));
  }
  return {};
}

void FramePipeline::report(run::Notes& notes) {
  run::append(notes.warnings, std::exchange(warnings_, {}));
  notes.chosen = {{"seed", in_force_.seed.value_or(0)}, {"first-frame", in_force_.first_frame}};
  if (in_force_.black_level) notes.chosen["black-level"] = std::int64_t{*in_force_.black_level};
  if (!setting().summarizes) return;
  notes.summary.emplace_back("seed", core::to_text(in_force_.seed.value_or(0)));
  if (in_force_.black_level && !given().contains("black-level")) {
    notes.summary.emplace_back("black",
                               concat(*in_force_.black_level, " DN is the code of no signal"));
  }
  const auto& [flagged, sites, guarded, uncertain, zeroed] = totals_;
  notes.summary.emplace_back(
      "flags", concat(run::counted(sites, "site"), ": ", flagged[0], " full well, ", flagged[1],
                      " pre-ADC limit, ", flagged[2], " white, ", flagged[3], " below zero"));
  if (has_remedy(file_options_)) {
    notes.summary.emplace_back("zeroed", concat(run::counted(zeroed[0], "negative site"), ", ",
                                                run::counted(zeroed[1], "undefined site")));
  }
  if (guarded == 0) return;
  const double share = 100 * static_cast<double>(uncertain) / static_cast<double>(guarded);
  notes.summary.emplace_back("guarded",
                             concat(run::rounded(share, 3), " % of ", run::counted(guarded, "site"),
                                    " uncertain and redone"));
}

}  // namespace dekko::sensor
