#include "dekko/sensor/samplers.hpp"

#include <gtest/gtest.h>

#include <numbers>

#include "sensor/oracle.hpp"

namespace dekko::sensor {
namespace {

constexpr int draws = 400'000;
constexpr double of_normals = -7;

/// One number for each item, from a kernel. `mean` may also be `of_normals`.
template <class Stream>
std::vector<double> draw_in_kernel(double mean, int n = draws) {
  const ExecutionSpace exec;
  const View<double> values("test::draws", n);
  Kokkos::parallel_for(
      "test::draw", Kokkos::RangePolicy<>(exec, 0, n), KOKKOS_LAMBDA(int item) {
        Stream stream(2024, item);
        values(item) = mean == of_normals ? normal(stream) : poisson(stream, mean);
      });
  std::vector<double> host;
  dekko::detail::copy_out(exec, host, values);
  exec.fence();
  return host;
}

/// Pearson's statistic in standard deviations from its expectation, for bins that end below
/// `edges`.
double chi_square_sigmas(const std::vector<double>& values, const std::vector<double>& edges,
                         std::vector<double> probabilities) {
  probabilities.push_back(1 - std::reduce(probabilities.begin(), probabilities.end()));
  std::vector<double> counts(probabilities.size());
  for (const double x : values)
    ++counts[std::upper_bound(edges.begin(), edges.end(), x) - edges.begin()];
  double sum = 0;
  for (std::size_t bin = 0; bin < counts.size(); ++bin) {
    sum += std::pow(counts[bin] - draws * probabilities[bin], 2) / (draws * probabilities[bin]);
  }
  const auto freedom = static_cast<double>(edges.size());
  return (sum - freedom) / std::sqrt(2 * freedom);
}

double poisson_misfit(const std::vector<double>& values, double mean) {
  std::vector<double> edges, probabilities;
  double open = 0, total = 0;
  const auto first = static_cast<std::int64_t>(std::max(0., mean - 9 * std::sqrt(mean)));
  for (std::int64_t k = first; total < 1 - 2e-4; ++k) {
    const auto p =
        static_cast<double>(std::exp(k * std::log(mean * 1.L) - mean - std::lgamma(k + 1.L)));
    open += p;
    total += p;
    if (open < std::min(0.01, 2e-4 + 0.3 * std::min(total, 1 - total)) || total > 1 - 2e-5)
      continue;
    edges.push_back(static_cast<double>(k + 1));
    probabilities.push_back(std::exchange(open, 0));
  }
  return chi_square_sigmas(values, edges, probabilities);
}

TEST(Samplers, GiveTheKnownAnswers) {
  XorshiftStream xorshift(12345, 7, 1);
  EXPECT_EQ(xorshift.word(), 0x3DCA0951);
  EXPECT_EQ(xorshift.word(), 0xE0E2F301);
  PhiloxStream philox(0, 0);
  for (const std::uint32_t word : {0x6627E8D5U, 0xE169C58DU, 0xBC57AC4CU, 0x9B00DBD8U}) {
    EXPECT_EQ(philox.word(), word);
  }
  const std::array means{0., 0.5, 29.5, 30., 1234.5, 1e9};
  for (std::uint32_t i = 0; i < means.size(); ++i) {
    XorshiftStream first(12345, i);
    PhiloxStream second(12345, i);
    EXPECT_EQ(poisson(first, means[i]), (std::array{0, 1, 29, 36, 1269, 1000003130}[i]));
    EXPECT_EQ(poisson(second, means[i]), (std::array{0, 0, 35, 36, 1171, 1000005262}[i]));
  }
}

TEST(Samplers, XorshiftNeverStartsAtZero) {
  // These three words hash to 0x9E3779B9.
  EXPECT_EQ(detail::xorshift_start(2049985538U, 4294836224U, 0U), 0x6D2B79F5U);
}

TEST(Samplers, LogFactorialsAreTheRunningSum) {
  for (int k = 0; k < 300; ++k)
    EXPECT_EQ(detail::log_factorial(1. * k), oracle::log_factorial(k)) << k;
}

TEST(Samplers, CosineIsWithinItsBound) {
  core::RandomStream random(1, 0);
  for (int i = 0; i < 200'000; ++i) {
    const double u = i <= 8 ? i / 8. : random.uniform();
    ASSERT_LT(std::abs(core::cos_of_turns(u) - std::cos(2 * std::numbers::pi_v<long double> * u)),
              1e-15)
        << u;
  }
}

TEST(Samplers, PoissonFollowsItsDistributionInEveryBranch) {
  for (const double mean : {0.01, 0.5, 7., 29.99, 30., 64., 250., 4000., 1e6, 9e8, 2e9}) {
    EXPECT_LT(poisson_misfit(draw_in_kernel<XorshiftStream>(mean), mean), 4) << mean;
    EXPECT_LT(poisson_misfit(draw_in_kernel<PhiloxStream>(mean), mean), 4) << mean;
  }
}

TEST(Samplers, TheFitNoticesARoundedNormal) {
  std::vector<double> values = draw_in_kernel<PhiloxStream>(of_normals);
  for (double& z : values) z = std::floor(64 + 8 * z + 0.5);
  EXPECT_GT(poisson_misfit(values, 64), 20);
}

TEST(Samplers, NormalFollowsItsDistribution) {
  std::vector<double> edges, probabilities;
  double below = 0;
  for (int step = -35; step <= 35; ++step) {
    edges.push_back(step / 10.);
    const double total = std::erfc(-edges.back() / std::sqrt(2.)) / 2;
    probabilities.push_back(total - std::exchange(below, total));
  }
  EXPECT_LT(chi_square_sigmas(draw_in_kernel<XorshiftStream>(of_normals), edges, probabilities), 4);
  EXPECT_LT(chi_square_sigmas(draw_in_kernel<PhiloxStream>(of_normals), edges, probabilities), 4);
}

TEST(Samplers, AKernelGivesTheBitsOfTheHost) {
  const std::vector<double> normals = draw_in_kernel<PhiloxStream>(of_normals, 2000);
  const std::vector<double> counts = draw_in_kernel<PhiloxStream>(77.7, 2000);
  for (int item = 0; item < 2000; ++item) {
    PhiloxStream first(2024, item), second(2024, item);
    ASSERT_EQ(normals[item], normal(first));
    ASSERT_EQ(counts[item], poisson(second, 77.7));
  }
}

TEST(Samplers, ABadMeanGivesNaN) {
  for (const double mean : {-1., core::double_infinity, std::nan("")}) {
    EXPECT_TRUE(std::isnan(draw_in_kernel<XorshiftStream>(mean, 1)[0])) << mean;
  }
}

}  // namespace
}  // namespace dekko::sensor
