#include "sensor/files/emva_descriptor.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "core/text.hpp"
#include "dekko/sensor/emva.hpp"
#include "formats/text/line_reader.hpp"
#include "formats/text/numbers.hpp"

namespace dekko::io {
namespace {

/// A file for each frame.
class ListedImages final : public ImageStack {
 public:
  ListedImages(const std::string& name, std::vector<std::filesystem::path> paths, std::int64_t rows,
               std::int64_t columns, std::int64_t memory_limit)
      : ImageStack(name + ": /codes"), paths_(std::move(paths)), memory_limit_(memory_limit) {
    describe({std::ssize(paths_), rows, columns}, true, sizeof(float));
  }

  std::vector<std::filesystem::path> files() const override { return paths_; }

 private:
  void read_into(const Slab& slab, void* values) override {
    auto* next = static_cast<float*>(values);
    for (std::int64_t f = 0; f < slab.shape.frames; ++f) {
      const std::filesystem::path& path = paths_[slab.first_frame + f];
      const std::unique_ptr<ImageStack> image = open(path, memory_limit_);
      const auto [frames, rows, columns] = image->shape();
      if (frames > 1) core::refuse(path.string(), ": must be one image, but has ", frames);
      if (rows != shape().rows || columns != shape().columns) {
        core::refuse(path.string(), ": is ", columns, " x ", rows, ", but the descriptor says ",
                     shape().columns, " x ", shape().rows);
      }
      const HostImage band = image->read({0, slab.first_row, {1, slab.shape.rows, columns}});
      std::visit([&](const auto& own) { next = std::ranges::copy(own, next).out; }, band.values);
    }
  }

  std::vector<std::filesystem::path> paths_;
  std::int64_t memory_limit_;
};

/// A letter, and what follows it.
struct DescriptorLine {
  char kind;
  std::string_view rest;
};

/// Passes over comments and empty lines. The kind is 0 if the first word is no single letter.
std::optional<DescriptorLine> next_entry(LineReader& lines) {
  while (const std::optional<std::string_view> line = lines.next()) {
    const std::string_view text = trimmed(*line);
    if (text.empty() || text[0] == '#') continue;
    if (text.find_first_of(" \t") != 1) return DescriptorLine{0, text};
    return DescriptorLine{core::lower_case(text.substr(0, 1))[0], trimmed(text.substr(1))};
  }
  return {};
}

class DescriptorReader {
 public:
  explicit DescriptorReader(const std::filesystem::path& path) : path_(path), lines_(path) {}

  EmvaDataSet read(std::int64_t memory_limit) {
    while (const std::optional<DescriptorLine> line = next_entry(lines_)) {
      if (line->kind == 'n') {
        read_size(line->rest);
      } else if (line->kind == 'b' || line->kind == 'd') {
        end_group();
        start_group(*line);
      } else if (line->kind == 'i') {
        add_image(line->rest);
      } else if (line->kind != 'v') {
        refuse("must be one of v, n, b, d and i with its values, or a comment after #");
      }
    }
    end_group();
    if (size_.empty()) core::refuse(path_.string(), ": has no line n with bits, width and height");
    if (images_.empty()) core::refuse(path_.string(), ": lists no image");
    return {std::move(exposures_),
            std::make_unique<ListedImages>(path_.string(), std::move(images_),
                                           static_cast<std::int64_t>(size_[2]),
                                           static_cast<std::int64_t>(size_[1]), memory_limit)};
  }

 private:
  void refuse_at(std::int64_t line, const std::string& cause) const {
    core::refuse(path_.string(), ": line ", line, ": ", cause);
  }
  void refuse(const std::string& cause) const { refuse_at(lines_.line_number(), cause); }

  std::vector<double> numbers_in(std::string_view text, std::size_t count, const char* meaning) {
    std::vector<double> numbers;
    for (text = trimmed(text.substr(0, text.find('#'))); !text.empty();) {
      const std::string_view word = text.substr(0, text.find_first_of(" \t"));
      text = trimmed(text.substr(word.size()));
      // A decimal comma, unless it could part thousands.
      std::string spelt(word);
      const std::size_t comma = spelt.find(',');
      if (comma != std::string::npos &&
          (comma + 4 != spelt.size() || comma > 3 || spelt[0] == '0')) {
        spelt[comma] = '.';
      }
      const double value = parse_real(spelt).value_or(-1);
      if (!(value >= 0 && std::isfinite(value))) {
        refuse(core::quote(word) + " must be a number of 0 or more, with a decimal point if any");
      }
      numbers.push_back(value);
    }
    if (numbers.size() != count) refuse(core::concat("must give ", meaning));
    return numbers;
  }

  void read_size(std::string_view text) {
    const std::vector<double> size = numbers_in(text, 3, "bits, width and height");
    if (!size_.empty() && size != size_) refuse("differs from the earlier line n");
    size_ = size;
    if (std::ranges::any_of(size,
                            [](double x) { return x < 1 || x > 1e9 || x != std::floor(x); })) {
      refuse("bits, width and height must be whole numbers from 1 to 10^9");
    }
    if (size[0] > 16) refuse(core::concat("the codes may have 16 bits, but have ", size[0]));
  }

  void start_group(const DescriptorLine& line) {
    const bool is_bright = line.kind == 'b';
    const std::vector<double> numbers =
        is_bright ? numbers_in(line.rest, 2, "the time in nanoseconds and the photons")
                  : numbers_in(line.rest, 1, "the time in nanoseconds");
    if (is_bright && numbers[1] == 0) refuse("a bright group must have more than 0 photons");
    group_ = {numbers[0] / 1e9, is_bright ? numbers[1] : 0, lines_.line_number()};
  }

  void add_image(std::string_view text) {
    if (!group_) refuse("an image must follow a line b or d");
    if (std::ssize(images_) == sensor::max_emva_frames) {
      refuse(core::concat("emva takes up to ", sensor::max_emva_frames, " frames"));
    }
    if (text.size() > 1 && text.starts_with('"') && text.ends_with('"')) {
      text = text.substr(1, text.size() - 2);
    }
    std::string name(text);
    std::ranges::replace(name, '\\', '/');
    const std::filesystem::path image = path_.parent_path() / name;
    if (std::error_code ignored; !std::filesystem::is_regular_file(image, ignored)) {
      refuse("the image " + image.string() + " is missing");
    }
    // The same image twice would pass for a camera without noise.
    const auto [known, is_new] = group_lines_.emplace(image, group_->line);
    if (!is_new && std::exchange(known->second, group_->line) == group_->line) {
      refuse("the group has the image " + core::quote(text) + " twice");
    }
    images_.push_back(image);
  }

  /// Two images are a pair, and more a spatial group.
  void end_group() {
    if (!group_) return;
    const std::int64_t frames = std::ssize(images_) - exposures_.rows();
    if (frames < 2) {
      refuse_at(group_->line, core::concat("a group needs 2 or more images, but has ", frames));
    }
    for (std::int64_t i = 0; i < frames; ++i) {
      exposures_.offsets.push_back(exposures_.rows() + 1);
      exposures_.time.push_back(group_->time);
      exposures_.photons.push_back(group_->photons);
      exposures_.spatial.push_back(frames > 2 ? 1 : 0);
    }
  }

  struct Group {
    double time, photons;
    std::int64_t line;
  };

  std::filesystem::path path_;
  LineReader lines_;
  std::vector<double> size_;
  std::optional<Group> group_;
  std::vector<std::filesystem::path> images_;
  std::map<std::filesystem::path, std::int64_t> group_lines_;  ///< Of each image's last group.
  HostTable<sensor::Exposures> exposures_;
};

}  // namespace

bool is_emva_descriptor(const std::filesystem::path& path) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return false;
  try {
    LineReader lines(path);
    const std::optional<DescriptorLine> first = next_entry(lines);
    return first && std::string_view("vnbd").find(first->kind) != std::string_view::npos;
  } catch (const InputError&) {
    return false;
  }
}

EmvaDataSet read_emva_descriptor(const std::filesystem::path& path, std::int64_t memory_limit) {
  return DescriptorReader(path).read(memory_limit);
}

}  // namespace dekko::io
