/// The images of a FITS file, through CFITSIO: scaled by BSCALE and BZERO, and in the file's order
/// of rows. An undefined pixel becomes NaN.
#include <algorithm>
#include <fstream>
#include <limits>
#include <regex>
#include <utility>

#include "core/text.hpp"
#include "formats/image/fits_file.hpp"
#include "formats/image/image_formats.hpp"

namespace dekko::io {
namespace {

/// A header and data unit that holds an image.
struct FitsUnit {
  int number;  ///< The primary one is 0.
  std::string name;
  int version;
  std::vector<LONGLONG> lengths;  ///< The fastest first.
  int bits;
  bool is_scaled, is_compressed;

  /// By the names that archives and pipelines give to errors, masks and tables of distortion.
  bool is_auxiliary() const {
    static const std::regex names(
        "dq|pixeldq|groupdq|err|error|errors|sigma|rms|uncert|uncertainty|stat|i?var|variance|"
        "var_.*|wht|weight|weights|mask|bpm|flags|qual|quality|ctx|con|samp|time|area|wcsdvarr|"
        "d2imarr");
    return std::regex_match(core::lower_case(name), names);
  }
  /// CCD1 and CCD2 are of one kind.
  std::string kind() const { return name.substr(0, name.find_first_of("0123456789")); }
  std::string text() const {
    return core::concat(number, " (", name, name.empty() ? "" : ", ", core::join(lengths, " x "),
                        ")");
  }
};

std::string listed_units(const std::vector<FitsUnit>& units) {
  constexpr std::size_t most_named = 8;
  std::vector<std::string> texts;
  for (const FitsUnit& unit : units) {
    if (texts.size() < most_named) texts.push_back(unit.text());
  }
  return core::join(texts, ", ") + (units.size() > most_named ? " and more" : "");
}

/// The first and the last pixel of some rows of a frame, counted from 1. The fastest axis is first.
struct FitsBand {
  FitsBand(const std::vector<LONGLONG>& lengths, std::int64_t frame, std::int64_t first_row,
           std::int64_t rows)
      : first{1, first_row + 1}, last{lengths[0], first_row + rows} {
    for (std::size_t axis = 2; axis < lengths.size(); frame /= lengths[axis++]) {
      first.push_back(frame % lengths[axis] + 1);
      last.push_back(first.back());
    }
  }

  std::vector<long> first, last;
};

class FitsStack final : public ImageStack {
 public:
  FitsStack(ImageFile file, const ImageChoice& choice)
      : ImageStack(file.name), source_(std::move(file)) {
    fitsfile* opened = nullptr;
    // This call reads no filter or address from the file's name.
    fits_open_diskfile(&opened, std::filesystem::absolute(source_.readable()).c_str(), READONLY,
                       &status_);
    file_.reset(opened);
    check();
    choose(all_images(), choice);
    bool has_long_integers = false;
    int bytes = 4;
    for (const FitsUnit& unit : units_) {
      has_long_integers |= unit.bits == 64;
      if (unit.is_scaled || unit.bits > 16 || unit.bits < -32) bytes = 8;
    }
    std::vector<std::int64_t> lengths(units_[0].lengths.rbegin(), units_[0].lengths.rend());
    if (units_.size() > 1) lengths.insert(lengths.begin(), std::ssize(units_));
    describe(lengths, !has_long_integers, bytes);
    if (units_[0].number > 0) heading_.primary_cards = cards_of(0);
    for (const FitsUnit& unit : units_) {
      if (units_.size() == 1 && unit.number == 0) {
        heading_.primary_cards = cards_of(0);
      } else {
        heading_.extension_cards.push_back(cards_of(unit.number));
        heading_.extension_cards.back().push_back("HISTORY from the input's HDU " + unit.text());
      }
    }
  }

 private:
  void check() {
    if (status_ != 0) refuse("is truncated or damaged: " + fits_cause(std::exchange(status_, 0)));
  }

  void move_to(int number) {
    fits_movabs_hdu(file_.get(), number + 1, nullptr, &status_);
    check();
  }

  double keyword(const char* name, double otherwise) {
    double value = otherwise;
    int missing = 0;
    fits_read_key(file_.get(), TDOUBLE, name, &value, nullptr, &missing);
    return value;
  }

  std::vector<FitsUnit> all_images() {
    std::vector<FitsUnit> images;
    LONGLONG end = 0;
    for (int number = 0, ended = 0; fits_movabs_hdu(file_.get(), number + 1, nullptr, &ended) == 0;
         ++number) {
      int kind = 0, rank = 0;
      fits_get_hduaddrll(file_.get(), nullptr, nullptr, &end, &status_);
      fits_get_hdu_type(file_.get(), &kind, &status_);
      if (kind == IMAGE_HDU) fits_get_img_dim(file_.get(), &rank, &status_);
      check();
      if (rank < 1) continue;
      std::array<char, FLEN_VALUE> name{};
      int missing = 0;
      fits_read_key(file_.get(), TSTRING, "EXTNAME", name.data(), nullptr, &missing);
      FitsUnit unit{number,
                    name.data(),
                    static_cast<int>(std::clamp(keyword("EXTVER", 1), -1e9, 1e9)),
                    std::vector<LONGLONG>(rank),
                    0,
                    keyword("BSCALE", 1) != 1 || keyword("BZERO", 0) != 0,
                    fits_is_compressed_image(file_.get(), &status_) != 0};
      fits_get_img_paramll(file_.get(), rank, &unit.bits, nullptr, unit.lengths.data(), &status_);
      check();
      if (std::ranges::count(unit.lengths, 0) == 0) images.push_back(std::move(unit));
    }
    // A file that is cut short must not pass for one of fewer images. Other bytes may follow them.
    std::string next(8, '\0');
    std::ifstream(source_.readable(), std::ios::binary).seekg(end).read(next.data(), 8);
    const auto size = static_cast<std::int64_t>(std::filesystem::file_size(source_.readable()));
    if (next == "XTENSION" || size <= end - fits_block) {
      refuse("is truncated or damaged in its last HDU");
    }
    if (images.empty()) refuse("has no image");
    return images;
  }

  static bool is_named(const FitsUnit& unit, const std::string& hdu) {
    const std::string wanted = core::lower_case(hdu), name = core::lower_case(unit.name);
    if (const auto number = parse_integer(wanted)) return unit.number == *number;
    return wanted == "all" || wanted == name || wanted == core::concat(name, ",", unit.version) ||
           (wanted == "primary" && unit.number == 0);
  }

  void choose(const std::vector<FitsUnit>& images, const ImageChoice& choice) {
    const auto is_science = [](const FitsUnit& unit) {
      return unit.lengths.size() > 1 && !unit.is_auxiliary();
    };
    const bool is_given =
        choice.hdu && !(choice.hdu_is_a_hint && std::ranges::count_if(images, is_science) < 2);
    const bool has_sci = std::ranges::any_of(images, [](auto& u) { return is_named(u, "sci"); });
    std::vector<FitsUnit> others;
    for (const FitsUnit& unit : images) {
      const bool is_chosen = is_given  ? is_named(unit, *choice.hdu)
                             : has_sci ? is_named(unit, "sci")
                                       : images.size() == 1 || is_science(unit);
      (is_chosen ? units_ : others).push_back(unit);
    }
    if (is_given && units_.empty()) {
      refuse(core::concat("hdu ", core::quote(*choice.hdu), " is none of its images, which are ",
                          listed_units(images)));
    }
    const auto differs = [&](const FitsUnit& unit) {
      return unit.lengths != units_[0].lengths || (!is_given && unit.kind() != units_[0].kind());
    };
    if (units_.empty() || std::ranges::any_of(units_, differs)) {
      refuse("has unlike images in the extensions " + listed_units(is_given ? units_ : images) +
             "; choose with hdu");
    }
    if (units_[0].lengths.size() < 2) refuse("its image must have 2 or more dimensions, but has 1");
    if (!is_given && !others.empty()) {
      warn("the images of the extensions " + listed_units(others) + " are not used; see hdu");
    }
  }

  ImageHeading::Cards cards_of(int number) {
    static const std::regex of_storage(
        "SIMPLE|XTENSION|BITPIX|NAXIS[0-9]*|EXTEND|NEXTEND|[PG]COUNT|GROUPS|EXT(NAME|VER|LEVEL)|"
        "BSCALE|BZERO|BLANK|BUNIT|DATAM(IN|AX)|CHECKSUM|DATASUM|TFIELDS|THEAP|T(TYPE|FORM)[0-9]+|"
        "Z(IMAGE|CMPTYPE|BITPIX|NAXIS[0-9]*|(TILE|NAME|VAL)[0-9]+|MASKCMP|SIMPLE|TENSION|EXTEND|"
        "BLOCKED|[PG]COUNT|HECKSUM|DATASUM|QUANTIZ|DITHER0|BLANK|SCALE|ZERO)");
    move_to(number);
    int count = 0;
    fits_get_hdrspace(file_.get(), &count, nullptr, &status_);
    ImageHeading::Cards cards;
    for (int i = 1; i <= count; ++i) {
      std::array<char, FLEN_CARD> card{};
      fits_read_record(file_.get(), i, card.data(), &status_);
      cards.emplace_back(card.data());
    }
    check();
    erase_cards(cards, [](const std::string& key) { return std::regex_match(key, of_storage); });
    return cards;
  }

  template <class T>
  void read_as(int type, const Slab& slab, T* values) {
    T undefined = std::numeric_limits<T>::quiet_NaN();
    int any_undefined = 0;
    const std::int64_t unit_frames = shape().frames / std::ssize(units_);
    for (std::int64_t f = 0; f < slab.shape.frames; ++f) {
      const FitsUnit& unit = units_[(slab.first_frame + f) / unit_frames];
      const std::int64_t frame = (slab.first_frame + f) % unit_frames;
      T* const to = values + f * slab.shape.sites();
      move_to(unit.number);
      if (unit.is_compressed) {
        // The other call takes no more than three axes.
        FitsBand band(unit.lengths, frame, slab.first_row, slab.shape.rows);
        std::vector<long> steps(unit.lengths.size(), 1);
        fits_read_subset(file_.get(), type, band.first.data(), band.last.data(), steps.data(),
                         &undefined, to, &any_undefined, &status_);
      } else {
        // Plain reals hold their NaNs themselves, and the search for them would zero subnormals.
        const std::int64_t first = frame * shape().sites() + slab.first_row * shape().columns;
        fits_read_img(file_.get(), type, first + 1, slab.shape.sites(),
                      unit.bits < 0 ? nullptr : &undefined, to, &any_undefined, &status_);
      }
      check();
    }
  }

  void read_into(const Slab& slab, void* values) override {
    if (value_bytes() == 4) return read_as(TFLOAT, slab, static_cast<float*>(values));
    read_as(TDOUBLE, slab, static_cast<double*>(values));
  }

  ImageFile source_;
  std::vector<FitsUnit> units_;
  int status_ = 0;
  FitsFile file_;
};

}  // namespace

std::unique_ptr<ImageStack> open_fits(const ImageFile& file, const ImageChoice& choice) {
  return std::make_unique<FitsStack>(file, choice);
}

}  // namespace dekko::io
