#include "dekko/core/math.hpp"

#include <gtest/gtest.h>

#include <array>
#include <climits>
#include <cmath>
#include <iostream>

#include "dekko/core/random.hpp"

namespace dekko::core {
namespace {

double ulps(double got, long double exact) {
  const auto rounded = std::abs(static_cast<double>(exact));
  return static_cast<double>(std::abs(got - exact) / (std::nextafter(rounded, INFINITY) - rounded));
}

/// The worst of a million seeded trials against long double, which it also prints.
template <class Trial>
double worst(const Trial& trial) {
  RandomStream random(7, 0);
  double error = 0;
  for (int i = 0; i < 1'000'000; ++i) {
    const double one = trial(random);
    if (!(one <= error)) error = std::isnan(one) ? INFINITY : one;
  }
  std::cout << "largest error: " << error << '\n';
  return error;
}

/// Fills the low bits, which one uniform leaves empty.
double draw(RandomStream& random, double low, double high) {
  const double coarse = random.uniform(low, high);
  return coarse * (1 - 1e-9 * random.uniform());
}

TEST(Math, Atan2IsWithin2Ulp) {
  EXPECT_LE(worst([](RandomStream& random) {
              const double x = draw(random, -1, 1);
              const double y = std::ldexp(draw(random, -1, 1), random.below(9) - 4);
              return ulps(atan2(y, x), atan2l(y, x));
            }),
            2);
}

TEST(Math, Atan2MatchesCOnTheAxes) {
  for (const double y : {0., -0., 1., -1., 1e-300, 1e300}) {
    for (const double x : {0., -0., 1., -1.}) {
      EXPECT_EQ(bit_cast<std::int64_t>(atan2(y, x)), bit_cast<std::int64_t>(std::atan2(y, x)))
          << y << ", " << x;
    }
  }
}

TEST(Math, AsinIsWithin3Ulp) {
  EXPECT_LE(worst([](RandomStream& random) {
              const double x = draw(random, -1, 1);
              return ulps(asin(x), asinl(x));
            }),
            3);
  EXPECT_EQ(asin(1), pi / 2);
}

TEST(Math, LogIsWithin1Ulp) {
  EXPECT_LE(worst([](RandomStream& random) {
              const int exponent = random.below(2) == 0 ? 0 : random.below(2080) - 1060;
              const double x = std::ldexp(draw(random, 0.5, 2), exponent);
              return ulps(log(x), logl(x));
            }),
            1);
  EXPECT_EQ(log(1), 0);
}

TEST(Math, ExpIsWithinOneAndAHalfUlp) {
  EXPECT_LE(worst([](RandomStream& random) {
              const double x = std::ldexp(draw(random, -708, 708), -random.below(12));
              return ulps(exp(x), expl(x));
            }),
            1.5);
  EXPECT_EQ(exp(0), 1);
}

TEST(Math, SineAndCosineAreWithin2e16) {
  EXPECT_LE(worst([](RandomStream& random) {
              const double x = std::ldexp(draw(random, -1e6, 1e6), -random.below(24));
              const SinCos got = sincos(x);
              return static_cast<double>(
                  std::max(std::abs(got.sin - sinl(x)), std::abs(got.cos - cosl(x))));
            }),
            2e-16);
}

TEST(Math, ThereIsOneNan) {
  EXPECT_EQ(bit_cast<int>(stored(-std::nan("5"))), bit_cast<int>(stored(std::nan(""))));
}

TEST(Math, OrderedKeysOrderAsTheirFloats) {
  int last = INT_MIN;
  for (const float x : {-INFINITY, -3.F, -1e-40F, 0.F, 1e-40F, 2.F, INFINITY}) {
    EXPECT_GT(to_ordered(x), last);
    EXPECT_EQ(from_ordered(to_ordered(x)), x);
    last = to_ordered(x);
  }
}

TEST(Random, PhiloxGivesThePublishedBlock) {
  const PhiloxBlock block = philox({0, 0, 0, 0}, 0);
  EXPECT_EQ((std::array{block.a, block.b, block.c, block.d}),
            (std::array{0x6627E8D5U, 0xE169C58DU, 0xBC57AC4CU, 0x9B00DBD8U}));
}

TEST(Random, NormalsHaveUnitVariance) {
  RandomStream random(1, 2);
  constexpr int n = 200'000;
  double sum = 0, squares = 0;
  for (int i = 0; i < n; ++i) {
    const double z = random.normal();
    sum += z;
    squares += z * z;
  }
  EXPECT_NEAR(sum / n, 0, 4 / std::sqrt(n));
  EXPECT_NEAR(squares / n, 1, 4 * std::sqrt(2. / n));
}

}  // namespace
}  // namespace dekko::core
