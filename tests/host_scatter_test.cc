// The host's ways of going through a scatter, at sizes large enough to get each, against a loop.
#include <cmath>
#include <functional>
#include <random>

#include "absl/strings/substitute.h"
#include "gtest/gtest.h"
#include "tests/harness.h"

namespace thunkrt::test {
namespace {

struct Scatter {
  int outer = 1;  // The table is [outer, places, width], and the updates [outer, count, width].
  int places = 1;
  int width = 1;
  int count = 1;
  std::string reducer = "add_f32";
  std::function<float(float, float)> combine = std::plus();
  bool has_nans = false;
};

// The sums round, so only the right order gives the right bits. Some starts are out of bounds.
void Check(const Scatter& s) {
  const std::string text = Entry(absl::Substitute(R"(table = f32[$0,$1,$2] parameter(0)
      starts = s32[$3] parameter(1)
      updates = f32[$0,$3,$2] parameter(2)
      s = f32[$0,$1,$2] scatter(table, starts, updates), update_window_dims={0,2},
          inserted_window_dims={1}, scatter_dims_to_operand_dims={1}, index_vector_dim=1,
          to_apply=$4)",
                                                  s.outer, s.places, s.width, s.count, s.reducer));
  std::minstd_rand random(s.count);
  const auto numbers = [&](int count) {
    Numbers made(count);
    for (double& x : made) x = std::uniform_real_distribution<float>(-1, 1)(random);
    return made;
  };
  const Numbers table = numbers(s.outer * s.places * s.width);
  Numbers updates = numbers(s.outer * s.count * s.width);
  for (int i = 0; s.has_nans && i < 3; ++i) updates[random() % updates.size()] = kNan;
  Numbers starts(s.count);
  Numbers expected = table;
  for (int i = 0; i < s.count; ++i) {
    const int start = static_cast<int>(random() % (s.places + 4)) - 2;
    starts[i] = start;
    for (int k = 0; start >= 0 && start < s.places && k < s.outer * s.width; ++k) {
      double& place = expected[(k / s.width * s.places + start) * s.width + k % s.width];
      const double update = updates[(k / s.width * s.count + i) * s.width + k % s.width];
      place = s.combine(static_cast<float>(place), static_cast<float>(update));
    }
  }
  for (const int threads : {1, 3}) {
    const std::vector<Numbers> results = RunProgram(
        text, {.threads = threads, .inputs = {table, starts, updates}, .backend = Backend::kHost});
    ASSERT_EQ(results.size(), 1);
    EXPECT_TRUE(std::ranges::equal(results[0], expected, [](double a, double b) {
      return a == b || (std::isnan(a) && std::isnan(b));
    })) << text;
  }
}

TEST(HostScatter, RowsOfAnyWidth) {
  for (const int width : {1, 3, 12, 31, 100}) {
    Check({.places = 50, .width = width, .count = 90'000 / width});
  }
}

TEST(HostScatter, RowsOfALargeTable) { Check({.places = 23'000, .width = 13, .count = 9000}); }

TEST(HostScatter, LongRowsHaveOwners) {
  Check({.places = 37, .width = 301, .count = 400});
  Check({.places = 3, .width = 2100, .count = 50});
}

TEST(HostScatter, RowsOfTheWindowGoSideBySide) {
  Check({.outer = 33, .places = 70, .count = 501});
  Check({.outer = 5, .places = 9, .width = 7, .count = 40});
}

TEST(HostScatter, MaximumOfManyKeepsNan) {
  const auto maximum = [](float a, float b) { return std::isnan(a) || a > b ? a : b; };
  Check({.places = 20, .count = 5000, .reducer = "max_f32", .combine = maximum, .has_nans = true});
}

}  // namespace
}  // namespace thunkrt::test
