/// The planes of a TIFF file or of an OME set of them, with the values that their writer means.
#include <algorithm>
#include <cmath>
#include <fstream>
#include <map>
#include <numeric>
#include <utility>

#include "core/text.hpp"
#include "formats/image/tiff_description.hpp"
#include "formats/image/tiff_file.hpp"

namespace dekko::io {
namespace {

using core::concat;

class TiffStack final : public ImageStack {
 public:
  TiffStack(const ImageFile& file, std::int64_t memory_limit)
      : ImageStack(file.name), memory_limit_(memory_limit), files_{file} {
    const TiffFile::Directories own = opened(0).directories();
    open_->open_page(own.images[0]);
    page_ = open_->page();
    const std::array<double, 2> pixel = open_->pixel_size();
    const double metric_unit = open_->metric_unit();
    const std::int64_t stk_planes = open_->stk_planes();
    told_ = parsed(open_->description());
    if (!told_.ome_metadata.empty()) told_ = parsed(text_of(told_.ome_metadata));
    if (stk_planes > 0 && told_.planes == 0) {
      told_.is_of_microscope = true;
      told_.writer = "STK";
      told_.planes = stk_planes;
    }
    const std::int64_t frames = find_planes(own);

    std::vector<std::int64_t> lengths = told_.heading.axes;
    heading_ = told_.heading;
    if (std::accumulate(lengths.begin(), lengths.end(), 1., std::multiplies<>()) !=
        static_cast<double>(frames)) {
      lengths = {frames};
      heading_.axis_names.clear();
    }
    const double unit = told_.resolution_unit > 0 ? told_.resolution_unit : metric_unit;
    for (int axis = 0; axis < 2; ++axis) {
      if (heading_.pixel_size[axis] == 0) heading_.pixel_size[axis] = pixel[axis] * unit;
    }
    lengths.insert(lengths.end(), {page_.height, page_.width});
    const bool is_calibrated = !told_.calibration.empty();
    describe(lengths, is_calibrated || page_.number().kind == 'f',
             is_calibrated ? 8 : page_.number().bytes);
  }

  std::vector<std::filesystem::path> files() const override {
    std::vector<std::filesystem::path> paths;
    paths.reserve(files_.size());
    for (const ImageFile& file : files_) paths.push_back(file.path);
    return paths;
  }

 private:
  struct Plane {
    std::size_t file;
    std::uint64_t directory;
  };

  /// A set may have more files than a process can hold open.
  TiffFile& opened(std::size_t file) {
    if (!open_ || open_->file().path != files_[file].path) {
      open_ = std::make_unique<TiffFile>(files_[file]);
    }
    return *open_;
  }

  TiffDescription parsed(const std::string& text) const {
    try {
      return parse_tiff_description(text, told_.ome_identity);
    } catch (const InputError& error) {
      refuse(error.what());
    }
  }

  /// The index of a file of the set.
  std::size_t file_named(const std::string& name) {
    if (name.empty()) return 0;
    const std::filesystem::path path = files_[0].path.parent_path() / name;
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(path, ignored)) {
      refuse(concat("is one of an OME set, whose file ", core::quote(name), " is missing"));
    }
    if (std::filesystem::equivalent(path, files_[0].path, ignored)) return 0;
    const auto [known, is_new] = indices_.emplace(name, files_.size());
    if (is_new) files_.push_back({path});
    return known->second;
  }

  /// From a companion file, or from another TIFF of the set.
  std::string text_of(const std::string& name) {
    const std::size_t index = file_named(name);
    std::ifstream file(files_[index].readable(), std::ios::binary);
    if (file.peek() == 'I' || file.peek() == 'M') return opened(index).description();
    if (std::cmp_greater(std::filesystem::file_size(files_[index].path), memory_limit_)) {
      throw MemoryLimitError(
          concat(files_[index].name, ": needs more than ", core::mebibytes(memory_limit_)));
    }
    return {std::istreambuf_iterator<char>(file), {}};
  }

  void follow_ome_planes(const TiffFile::Directories& own) {
    std::ranges::stable_sort(told_.ome_planes, {}, &OmePlanes::first_plane);
    std::map<std::size_t, std::vector<std::uint64_t>> chains{{0, own.chain}};
    for (const OmePlanes& run : told_.ome_planes) {
      if (run.first_plane != std::ssize(planes_)) break;
      const std::size_t file = file_named(run.file);
      if (!chains.contains(file)) chains[file] = opened(file).directories().chain;
      const std::vector<std::uint64_t>& chain = chains[file];
      const std::int64_t end =
          std::min(run.first_directory +
                       std::min(run.count.value_or(told_.planes), told_.planes - run.first_plane),
                   std::ssize(chain));
      for (std::int64_t i = run.first_directory; i < end; ++i) planes_.push_back({file, chain[i]});
    }
    if (std::ssize(planes_) < told_.planes) {
      refuse(concat("is an OME stack of ", told_.planes, " planes, but plane ", planes_.size(),
                    " is missing"));
    }
    // Pages that were added to the file later are not lost.
    if (files_.size() == 1 && planes_.size() < own.images.size()) planes_.clear();
  }

  /// Returns how many there are.
  std::int64_t find_planes(const TiffFile::Directories& own) {
    if (!told_.ome_planes.empty()) follow_ome_planes(own);
    if (planes_.empty()) {
      for (const std::uint64_t directory : own.images) planes_.push_back({0, directory});
    }
    for (std::size_t i = 0; i < planes_.size(); ++i) {
      opened(planes_[i].file).open_page(planes_[i].directory);
      if (const TiffPage next = open_->page(); next != page_) {
        refuse(concat("has unequal pages: page ", i, " is ", next.text(), ", but page 0 is ",
                      page_.text()));
      }
      if (told_.writer == "tifffile" && planes_.size() > 1 &&
          parsed(open_->description()).planes > 1) {
        refuse("has several series, and not a page for each of their planes");
      }
    }
    if (told_.planes <= std::ssize(planes_)) return std::ssize(planes_);
    // MetaMorph, and ImageJ beyond 4 GiB, write a directory for the first plane only.
    is_one_block_ =
        planes_.size() == 1 && told_.writer != "OME" && open_->has_plain_planes(told_.planes);
    if (!is_one_block_) {
      refuse(concat("is truncated, or compressed in one block: this ", told_.writer, " stack of ",
                    told_.planes, " images has pages for only ", planes_.size()));
    }
    return told_.planes;
  }

  /// From the stored values of the open page to those that are meant.
  template <class T>
  void interpret(std::span<T> values) const {
    if (!told_.calibration.empty()) {
      for (T& value : values) {
        value = std::accumulate(told_.calibration.rbegin(), told_.calibration.rend(), 0.,
                                [&](double sum, double term) { return sum * value + term; });
      }
    }
    if (told_.is_of_microscope) return;
    if (open_->is_white_at_zero()) {
      if (page_.number().kind != 'u' || page_.bits > 32) {
        refuse(
            "its photometric interpretation is WhiteIsZero, but its type has no value for black");
      }
      // Writers of masks set it whatever they mean.
      if (page_.bits == 1) refuse("is a mask with WhiteIsZero; save it with BlackIsZero");
      const auto black = static_cast<T>(std::ldexp(1., page_.bits) - 1);
      for (T& value : values) value = black - value;
    } else if (const std::vector<float> greys = open_->palette(); !greys.empty()) {
      for (T& value : values) value = greys[static_cast<std::size_t>(value)];
    }
  }

  void read_into(const Slab& slab, void* values) override {
    const std::size_t sites = slab.shape.sites();
    for (std::int64_t f = 0; f < slab.shape.frames; ++f) {
      const std::int64_t frame = slab.first_frame + f;
      void* const band = static_cast<char*>(values) + f * sites * value_bytes();
      const Plane& plane = planes_[is_one_block_ ? 0 : frame];
      opened(plane.file).open_page(plane.directory);
      if (open_->page() != page_) refuse("has changed during the run");
      StoredNumber number = page_.number();
      if (is_one_block_) {
        open_->read_plain_rows(frame * shape().rows + slab.first_row, slab.shape.rows,
                               static_cast<char*>(band));
        number.big_endian = open_->is_big_endian();
      } else {
        open_->read_rows(slab.first_row, slab.shape.rows, static_cast<char*>(band), memory_limit_);
      }
      number.widen(band, sites, value_bytes());
      if (value_bytes() == 4) {
        interpret(std::span(static_cast<float*>(band), sites));
      } else {
        interpret(std::span(static_cast<double*>(band), sites));
      }
    }
  }

  std::int64_t memory_limit_;
  std::vector<ImageFile> files_;
  std::map<std::string, std::size_t> indices_;
  std::unique_ptr<TiffFile> open_;
  TiffPage page_{};
  TiffDescription told_;
  std::vector<Plane> planes_;
  bool is_one_block_ = false;
};

}  // namespace

std::unique_ptr<ImageStack> open_tiff(const ImageFile& file, std::int64_t memory_limit) {
  return std::make_unique<TiffStack>(file, memory_limit);
}

}  // namespace dekko::io
