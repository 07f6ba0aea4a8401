#include "any_file.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <span>

#include "bragg/files/bragg_geometry.hpp"
#include "bragg/files/cbf.hpp"
#include "core/near_names.hpp"
#include "dekko/io/seeding_input.hpp"
#include "dekko/seeding/options.hpp"
#include "dekko/sensor/options.hpp"
#include "dekko/topo/options.hpp"
#include "formats/hdf5/filters.hpp"
#include "formats/image/image_stack.hpp"
#include "formats/text/option_text.hpp"

namespace dekko::test {
namespace {

void require(bool promise, const char* what) {
  if (!promise) throw std::logic_error(what);
}

void read_points(const std::filesystem::path& file) {
  const auto points = io::SeedingInput::open(file)->read(0, 1).points;
  for (const std::vector<float>* column : {&points.x, &points.y, &points.z}) {
    require(std::ssize(*column) == points.rows(), "a column has another length");
    for (const float value : *column) require(std::isfinite(value), "a value is not finite");
  }
}

void read_images(const std::filesystem::path& file) {
  const auto stack = io::ImageStack::open(file, 1 << 20);
  const Shape& shape = stack->shape();
  // The driver refuses a row that does not fit its memory.
  if (shape.columns > 1 << 16) return;
  const std::int64_t rows = std::min<std::int64_t>(shape.rows, 20);
  stack->read({0, 0, {1, rows, shape.columns}});
  stack->read({shape.frames - 1, shape.rows - rows, {1, rows, shape.columns}});
}

/// The first three bytes are a filter, bitshuffle's way of packing, and the width of an element.
void unpack_chunk(std::string_view bytes) {
  using io::Filter;
  constexpr std::array ids{Filter::deflate, Filter::shuffle,    Filter::fletcher32, Filter::lzf,
                           Filter::lz4,     Filter::bitshuffle, Filter::zstd};
  if (bytes.size() < 3) throw InputError("no chunk");
  const auto at = [&](int i) { return static_cast<unsigned char>(bytes[i]); };
  const Filter filter{ids[at(0) % ids.size()], {at(2), 0, at(2), 0, at(1)}};
  if (!filter.is_built_in()) throw InputError("no such filter");
  const auto chunk = std::as_bytes(std::span(bytes.substr(3)));
  require(io::unfiltered({chunk.begin(), chunk.end()}, {filter}, 0, 68).size() == 68,
          "another size");
}

void read_frame(const std::filesystem::path& file) {
  const io::CbfHeader header = io::read_cbf_header(file);
  // The driver refuses a frame that does not fit its memory.
  if (header.shape.sites() > 1 << 20) return;
  std::vector<std::byte> pixels(header.shape.sites() * header.type.bytes);
  io::read_cbf(file, header, pixels.data());
}

void predict_from(io::GeometryFile geometry) {
  for (bragg::Experiment& experiment : geometry.experiments) {
    bragg::override_model(experiment, {.sigma_m = 0.1});
    // A damaged cell or scan may be a valid job of minutes.
    const bragg::Share share{500, 1000};
    for (const double x : bragg::predict(experiment, {.d_min = 4}, share).rows.x)
      require(std::isfinite(x), "a position is not finite");
  }
}

template <class Set>
void with_all_options(const Set& set) {
  seeding::SeedOptions seeding;
  sensor::SensorOptions sensor;
  topo::ClusterOptions topo;
  std::vector<Option> all;
  for (const auto& options : {seeding.describe(), sensor.describe(), topo.describe()}) {
    all.insert(all.end(), options.begin(), options.end());
  }
  set(all);
  for (const Option& option : all) option.check();
}

void read_flag(std::string_view flag) {
  const std::string_view name = flag.substr(0, flag.find('='));
  const std::string_view value = flag.substr(std::min(name.size() + 1, flag.size()));
  if (name == "max-memory") return require(io::parse_byte_count(name, value) > 0, "no bytes");
  with_all_options([&](const std::vector<Option>& all) {
    const auto named = [&](const Option& option) { return option.name == name; };
    const auto option = std::find_if(all.begin(), all.end(), named);
    if (option == all.end()) throw InputError(io::suggestion(name, io::names_of(all)));
    io::set_from_text(*option, value);
  });
}

}  // namespace

ScratchFolder::ScratchFolder() {
  std::string name = std::filesystem::temp_directory_path() / "dekko.XXXXXX";
  require(mkdtemp(name.data()) != nullptr, "no scratch folder");
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path ScratchFolder::write(const std::string& name, std::string_view bytes) const {
  std::ofstream(path_ / name, std::ios::binary) << bytes;
  return path_ / name;
}

bool accepts(std::string_view input) try {
  static const ScratchFolder folder;
  if (input.empty()) return false;
  const std::string_view rest = input.substr(1);
  if (input[0] == 'p') {
    read_points(folder.write("points.csv", rest));
  } else if (input[0] == 'i') {
    read_images(folder.write("images", rest));
  } else if (input[0] == 'c') {
    unpack_chunk(rest);
  } else if (input[0] == 'e') {
    predict_from(io::read_experiments(folder.write("model.expt", rest)));
  } else if (input[0] == 'b') {
    read_frame(folder.write("frame.cbf", rest));
  } else if (input[0] == 'm') {
    for (const io::PanelMask& mask : io::read_dials_mask(folder.write("pixels.mask", rest)))
      require(std::ssize(mask.is_bad) == std::int64_t{mask.rows} * mask.columns, "another size");
  } else if (input[0] == 'x') {
    predict_from(io::read_xparm(folder.write("XPARM.XDS", rest), 10));
  } else if (input[0] == 'o') {
    with_all_options([&](const std::vector<Option>& all) {
      io::read_option_file(folder.write("options.toml", rest), "seed", {"sensor"}, all);
    });
  } else {
    read_flag(rest);
  }
  return true;
} catch (const InputError&) {
  return false;
}

}  // namespace dekko::test

extern "C" int LLVMFuzzerTestOneInput(  // NOLINT(readability-identifier-naming)
    const char* bytes, std::size_t size) {
  dekko::test::accepts({bytes, size});
  return 0;
}
