/// Good files, damaged at random: a reader accepts them or names the fault, and never crashes.
#include <gtest/gtest.h>
#include <tiffio.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <random>

#include "any_file.hpp"
#include "dekko/io/bragg_frames.hpp"
#include "formats/hdf5/filters.hpp"

namespace dekko::test {
namespace {

std::string padded(std::string text, std::size_t size) {
  text.resize(size, ' ');
  return text;
}

std::string npy(const std::string& header) {
  return std::string("\x93NUMPY\1\0\x76\0", 10) + padded(header, 0x76) + std::string(96, '\1');
}

std::string fits() {
  std::string header;
  for (const char* card :
       {"SIMPLE  =                    T", "BITPIX  =                   16",
        "NAXIS   =                    2", "NAXIS1  =                    4",
        "NAXIS2  =                    3", "BZERO   =                32768", "END"}) {
    header += padded(card, 80);
  }
  return padded(header, 2 * 2880);
}

std::string tiff(bool tiled) {
  const ScratchFolder folder;
  const std::filesystem::path path = folder.write("sample.tif", "");
  TIFF* const file = TIFFOpen(path.c_str(), "w");
  for (int page = 0; page < 2; ++page) {
    for (const int tag : {TIFFTAG_IMAGEWIDTH, TIFFTAG_IMAGELENGTH, TIFFTAG_BITSPERSAMPLE}) {
      TIFFSetField(file, tag, 16);
    }
    TIFFSetField(file, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
    TIFFSetField(file, TIFFTAG_COMPRESSION, COMPRESSION_LZW);
    TIFFSetField(file, tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, 16);
    if (tiled) TIFFSetField(file, TIFFTAG_TILEWIDTH, 16);
    std::array<std::uint16_t, 256> values{1, 2, 3};
    (tiled ? TIFFWriteEncodedTile : TIFFWriteEncodedStrip)(file, 0, values.data(), sizeof(values));
    TIFFWriteDirectory(file);
  }
  TIFFClose(file);
  std::ifstream stream(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

/// Of 17 values of 4 bytes, under the filter that any_file.cpp numbers so.
std::string chunk(char filter) {
  using namespace std::string_literals;
  const std::string values(68, '\0');
  const std::vector<std::byte> shuffled = io::pack_chunk(std::vector(17, 5), {}, 32);
  const std::vector<std::byte> gzipped = io::deflated(std::as_bytes(std::span(values)), 4);
  const auto text = [](const std::vector<std::byte>& bytes) {
    return std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  };
  const std::array<std::string, 7> chunks{text(gzipped),
                                          values,
                                          values + "\0\0\0\0"s,
                                          "\0\0\xe0\x39\0\0\0"s,
                                          "\0\0\0\0\0\0\0\x44\0\0\0\x44\0\0\0\x44"s + values,
                                          text(shuffled),
                                          "\x28\xb5\x2f\xfd\x20\x44\x21\x02\0"s + values};
  return "c"s + filter + "\2\4" + chunks.at(filter);
}

/// With a difference of each width.
std::string cbf() {
  using namespace std::string_literals;
  return "b###CBF\r\n# Silicon sensor, thickness 0.00032 m\r\n# Count_cutoff 99 counts\r\n"
         "--CIF-BINARY-FORMAT-SECTION--\r\n conversions=\"x-CBF_BYTE_OFFSET\"\r\n"
         "X-Binary-Size: 46\r\nX-Binary-Element-Type: \"signed 32-bit integer\"\r\n"
         "X-Binary-Size-Fastest-Dimension: 6\r\nX-Binary-Size-Second-Dimension: 4\r\n\r\n"
         "\x0c\x1a\x04\xd5\x80\0\1\x80\0\x80\0\0\1\0\x80\0\x80\0\0\0\x80\1\0\0\0\0\0\0\0"s +
         std::string(21, '\1');
}

std::string pickled_mask() {
  return "m\x80\x04\x8c\x04"
         "bool\x94K\x02K\x03\x86\x94"
         "C\x08\x02\x06"
         "110111\x94\x86\x94"
         "b\x85\x94.";
}

std::vector<std::string> samples() {
  return {
      "phit_id,x,y,z\n1,30.5,-2,1e2\n2,\"60\",4,200\n",
      "pA title\r\n# Hit ID;X;Y;Z;Note\r\n1;30,5;-2;100;\"two\r\nlines\"\r\n;;;;\r\n",
      "pmeasurement_id\tx\ty\tz\tvar_r\tvar_z\n7\t1\t2\t3\t0.1\t0.2\n",
      "o[seed]\nmin-pt = 0.9\nbeam-position = [1.5, -2]\ngenerator = 'philox'\n[sensor]\nx = 1",
      "o[seed]\nextra = [\"a\", 'b']\nsplit = false\nsize = [4, 0x3]\nr-max = '2e2'\n",
      "fbeam-position=[-1.5, +2]", "fvolumes=7,8,9",
      R"(e{"experiment":[{"beam":0,"detector":0,"crystal":0,"scan":0,"goniometer":0}],)"
      R"("beam":[{"direction":[0,0,1],"wavelength":1}],"goniometer":[{"axes":[[1,0,0],[0,1,0]],)"
      R"("angles":[30,0],"scan_axis":1}],"scan":[{"image_range":[1,9],"oscillation":[0,2]}],)"
      R"("detector":[{"panels":[{"origin":[-9,9,-50],"fast_axis":[1,0,0],"slow_axis":[0,-1,0],)"
      R"("pixel_size":[0.2,0.2],"image_size":[90,90],"mu":3,"thickness":1}]}],"crystal":[{)"
      R"("real_space_a":[20,0,0],"real_space_b":[0,30,0],"real_space_c":[0,0,40],)"
      R"x("space_group_hall_symbol":"P 61 2 (0 0 -1)"}]})x",
      // NOLINTNEXTLINE(bugprone-suspicious-missing-comma): one file in two lines.
      "xXPARM.XDS\n1 0 2.0 1 0 0\n1 0 0 1\n146 30 30 40 90 90 120\n30 0 0\n-15 26 0\n0 0 40\n"
      "1 90 90 .2 .2\n45 45 50\n1 0 0\n0 1 0\n0 0 1\n1 1 90 1 90\n0 0 0 1 0 0 0 1 0\n",
      "fmax-memory=1.5 GiB",
      "i" + npy("{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3, 4), }"),
      "i" + npy("{'descr': '>u2', 'fortran_order': True, 'shape': (4, 3, 4), }"), "i" + fits(),
      "i" + tiff(false), "i" + tiff(true), chunk(0), chunk(1), chunk(2), chunk(3), chunk(4),
      chunk(5), chunk(6), cbf(), pickled_mask()};
}

void mutate(std::string& bytes, std::mt19937& random) {
  const std::array words{"\"",
                         "\n",
                         "\r",
                         ",",
                         ";",
                         "[",
                         "]",
                         "=",
                         "#",
                         ".",
                         "-",
                         "0",
                         "nan",
                         "1e999",
                         "4294967296",
                         "9223372036854775807",
                         "\xff\xff\xff\x7f"};
  // Headers come first, and the choice of reader stays.
  const std::size_t at = 1 + random() % std::min<std::size_t>(bytes.size(), 600);
  const std::size_t length = random() % 12;
  const std::string word = words[random() % words.size()];
  switch (random() % 5) {
    case 0:
      bytes.replace(at, 1, 1, static_cast<char>(random()));
      break;
    case 1:
      bytes.replace(at, word.size(), word);
      break;
    case 2:
      bytes.insert(at, word);
      break;
    case 3:
      bytes.insert(at, bytes.substr(at, length));
      break;
    default:
      bytes.erase(at, length > 0 ? length : std::string::npos);
  }
}

TEST(Readers, AcceptOrRefuseDamagedFiles) {
  constexpr int trials = 400;
  std::mt19937 random(8);
  int number = 0;
  for (const std::string& sample : samples()) {
    ASSERT_TRUE(accepts(sample)) << sample;
    // The samples start scripts/fuzz off.
    if (const char* corpus = std::getenv("DEKKO_FUZZ_CORPUS")) {
      std::ofstream(std::filesystem::path(corpus) / std::to_string(number++)) << sample;
    }
    int accepted = 0;
    for (int trial = 0; trial < trials; ++trial) {
      std::string bytes = sample;
      for (auto changes = 1 + random() % 3; changes > 0; --changes) mutate(bytes, random);
      ASSERT_NO_THROW(accepted += accepts(bytes) ? 1 : 0) << testing::PrintToString(bytes);
    }
    EXPECT_GT(accepted, 0) << sample;
    EXPECT_LT(accepted, trials) << sample;
  }
}

}  // namespace
}  // namespace dekko::test
