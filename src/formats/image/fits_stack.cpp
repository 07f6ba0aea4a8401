/// The first image of a FITS file, through CFITSIO: scaled by BSCALE and BZERO, and in the file's
/// order of rows. An undefined pixel becomes NaN.
#include <fitsio.h>

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "core/text.hpp"
#include "formats/image/image_formats.hpp"

namespace dekko::io {
namespace {

class FitsStack final : public ImageStack {
 public:
  explicit FitsStack(const std::filesystem::path& path) : ImageStack(path.string()) {
    fitsfile* opened = nullptr;
    // This call reads no filter or address from the file's name.
    fits_open_diskfile(&opened, std::filesystem::absolute(path).c_str(), READONLY, &status_);
    file_.reset(opened);
    check();
    const int rank = move_to_first_image();
    std::vector<LONGLONG> lengths(std::max(rank, 3), 1);
    int bits = 0;
    fits_get_img_paramll(opened, rank, &bits, nullptr, lengths.data(), &status_);
    check();
    if (rank < 2 ||
        std::any_of(lengths.begin() + 3, lengths.end(), [](auto n) { return n != 1; })) {
      refuse(core::concat("its image must have 2 or 3 dimensions, but has ", rank));
    }
    const bool scaled = keyword("BSCALE", 1) != 1 || keyword("BZERO", 0) != 0;
    is_real_ = bits < 0;
    const int bytes = std::abs(bits) / 8;
    describe({lengths[2], lengths[1], lengths[0]}, is_real_ || (scaled && bytes < 8),
             scaled ? 8 : bytes);
  }

 private:
  struct Close {
    void operator()(fitsfile* file) const {
      int ignored = 0;
      fits_close_file(file, &ignored);
    }
  };

  void check() {
    if (status_ == 0) return;
    std::array<char, FLEN_STATUS> cause{};
    fits_get_errstatus(std::exchange(status_, 0), cause.data());
    refuse(core::concat("is truncated or damaged: ", cause.data()));
  }

  /// Returns its number of dimensions.
  int move_to_first_image() {
    while (true) {
      int kind = 0;
      int rank = 0;
      fits_get_hdu_type(file_.get(), &kind, &status_);
      if (kind == IMAGE_HDU) fits_get_img_dim(file_.get(), &rank, &status_);
      check();
      if (rank > 0) return rank;
      if (fits_movrel_hdu(file_.get(), 1, nullptr, &status_) == END_OF_FILE) refuse("has no image");
      check();
    }
  }

  double keyword(const char* name, double otherwise) {
    double value = otherwise;
    int missing = 0;
    fits_read_key(file_.get(), TDOUBLE, name, &value, nullptr, &missing);
    return value;
  }

  template <class T>
  void read_as(int type, const Slab& slab, T* values) {
    T undefined = std::numeric_limits<T>::quiet_NaN();
    int any_undefined = 0;
    // Plain reals hold their NaNs themselves, and the search for them would zero subnormals.
    const bool as_stored = is_real_ && fits_is_compressed_image(file_.get(), &status_) == 0;
    for (std::int64_t f = 0; f < slab.shape.frames; ++f) {
      const std::int64_t first =
          (slab.first_frame + f) * shape().sites() + slab.first_row * shape().columns;
      fits_read_img(file_.get(), type, first + 1, slab.shape.sites(),
                    as_stored ? nullptr : &undefined, values + f * slab.shape.sites(),
                    &any_undefined, &status_);
      check();
    }
  }

  void read_into(const Slab& slab, void* values) override {
    if (value_bytes() == 4) return read_as(TFLOAT, slab, static_cast<float*>(values));
    read_as(TDOUBLE, slab, static_cast<double*>(values));
  }

  bool is_real_ = false;
  int status_ = 0;
  std::unique_ptr<fitsfile, Close> file_;
};

}  // namespace

std::unique_ptr<ImageStack> open_fits(const std::filesystem::path& path) {
  return std::make_unique<FitsStack>(path);
}

}  // namespace dekko::io
