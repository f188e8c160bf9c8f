// The host's ways of filling vectors, at sizes large enough to get each, against plain loops. The
// inputs are small whole numbers, so every order of summing gives the same result.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>
#include <span>
#include <vector>

#include "absl/strings/substitute.h"
#include "gtest/gtest.h"
#include "tests/harness.h"

namespace thunkrt::test {
namespace {

using absl::Substitute;

Numbers Random(int count, int seed = 0, int below = 10) {
  std::minstd_rand random(seed + 1);
  Numbers numbers(count);
  for (double& number : numbers) number = static_cast<double>(random() % below);
  return numbers;
}

Numbers Table(int rows, int columns, const std::function<double(int, int)>& element) {
  Numbers numbers(static_cast<size_t>(rows) * columns);
  for (int i = 0; i < rows * columns; ++i) numbers[i] = element(i / columns, i % columns);
  return numbers;
}

void ExpectOnHost(const std::string& body, const std::vector<Numbers>& inputs,
                  const std::vector<Numbers>& expected, const std::string& computations = "") {
  const RunOptions options{.inputs = inputs, .backend = Backend::kHost};
  EXPECT_TRUE(RunProgram(Entry(body, computations), options) == expected) << body;
}

TEST(HostKernels, TransposesOfAnyDepthFuseWithWhatFollows) {
  for (const char* type : {"u8", "bf16", "f32", "f64"}) {
    for (const auto& [m, n] : {std::pair(2, 9001),
                               {3, 7001},
                               {7, 333},
                               {9001, 3},
                               {4001, 5},
                               {131, 257},
                               {12, 9001},
                               {9001, 10},
                               {320, 512},
                               {517, 301}}) {
      const Numbers x = Random(m * n);
      const Numbers y = Random(m * n, 1);
      ExpectOnHost(Substitute(R"(x = $0[$1,$2] parameter(0)
          y = $0[$2,$1] parameter(1)
          t = $0[$2,$1] transpose(x), dimensions={1,0}
          z = $0[$2,$1] add(t, y))",
                              type, m, n),
                   {x, y},
                   {Table(n, m, [&](int i, int j) { return x[j * n + i] + y[i * m + j]; })});
    }
  }
}

TEST(HostKernels, AnArrayMeetsItsOwnTranspose) {
  constexpr int kSide = 75;
  const Numbers x = Random(kSide * kSide);
  ExpectOnHost(R"(x = f32[75,75] parameter(0)
      twice = f32[75,75] add(x, x)
      t = f32[75,75] transpose(twice), dimensions={1,0}
      z = f32[75,75] subtract(twice, t))",
               {x}, {Table(kSide, kSide, [&](int i, int j) {
                 return 2 * (x[i * kSide + j] - x[j * kSide + i]);
               })});
}

TEST(HostKernels, StridedSlicesStayInsideTheirArray) {
  for (const char* type : {"s8", "f16", "f32", "s64"}) {
    for (const int stride : {2, 3, 5, 12, 13}) {
      for (const int count : {5, 37, 70001}) {
        const int size = (count - 1) * stride + 1;
        const Numbers x = Random(size);
        ExpectOnHost(Substitute(R"(x = $0[$1] parameter(0)
            s = $0[$2] slice(x), slice={[0:$1:$3]}
            r = $0[$2] reverse(s), dimensions={0}
            z = $0[$2] subtract(s, r))",
                                type, size, count, stride),
                     {x}, {Table(1, count, [&](int, int i) {
                       const int place = i * stride;
                       return x[place] - x[size - 1 - place];
                     })});
      }
    }
  }
}

TEST(HostKernels, EachPieceOfALineGetsItsOwnElements) {
  constexpr int kRows = 1501;
  for (const auto& [a, b] : {std::pair(1, 1), {1, 2}, {1, 63}, {21, 50}, {32, 17}}) {
    const Numbers x = Random(kRows * a);
    const Numbers y = Random(kRows * b, 1);
    const auto element = [&](int i, int j) {
      return j < 2 || j >= 2 + a + b ? -1 : j < 2 + a ? x[i * a + j - 2] : y[i * b + j - 2 - a];
    };
    ExpectOnHost(Substitute(R"(x = f32[$0,$1] parameter(0)
        y = f32[$0,$2] parameter(1)
        joined = f32[$0,$3] concatenate(x, y), dimensions={1}
        edge = f32[] constant(-1)
        z = f32[$0,$4] pad(joined, edge), padding=0_0x2_1)",
                            kRows, a, b, a + b, a + b + 3),
                 {x, y}, {Table(kRows, a + b + 3, element)});
  }
}

TEST(HostKernels, RowsOfAnyLengthKeepCostlyValuesBetweenPasses) {
  for (const int length : {3, 8, 10, 33, 192, 193, 1001}) {
    for (const int rows : {64, 333}) {
      const Numbers x = Random(rows * length);
      const auto root = [&](int i, int j) { return x[i * length + j]; };
      const Numbers totals = Table(rows, 1, [&](int i, int) {
        double total = 0;
        for (int j = 0; j < length; ++j) total += root(i, j);
        return -total;
      });
      ExpectOnHost(
          Substitute(R"(x = f32[$0,$1] parameter(0)
          e = f32[$0,$1] exponential(x)
          l = f32[$0,$1] log(e)
          r = f32[$0,$1] round-nearest-even(l)
          zero = f32[] constant(0)
          sums = f32[$0] reduce(r, zero), dimensions={1}, to_apply=add_f32
          totals = f32[$0] negate(sums)
          spread = f32[$0,$1] broadcast(totals), dimensions={0}
          z = f32[$0,$1] add(r, spread)
          both = (f32[$0,$1], f32[$0]) tuple(z, totals))",
                     rows, length),
          {x}, {Table(rows, length, [&](int i, int j) { return root(i, j) + totals[i]; }), totals});
    }
  }
}

TEST(HostKernels, ArgmaxOfShortRowsTakesTheFirst) {
  const char* const pick = R"(pick {
      a = f32[] parameter(0)
      i = s32[] parameter(1)
      b = f32[] parameter(2)
      j = s32[] parameter(3)
      above = pred[] compare(a, b), direction=GT
      level = pred[] compare(a, b), direction=EQ
      earlier = pred[] compare(i, j), direction=LT
      tie = pred[] and(level, earlier)
      wins = pred[] or(above, tie)
      value = f32[] select(wins, a, b)
      place = s32[] select(wins, i, j)
      ROOT both = (f32[], s32[]) tuple(value, place)
    })";
  constexpr int kRows = 101;
  for (const int length : {10, 32, 50}) {
    const Numbers x = Random(kRows * length);
    const Numbers places = Table(kRows, 1, [&](int i, int) {
      const auto row = absl::MakeSpan(x).subspan(static_cast<size_t>(i) * length, length);
      return static_cast<double>(std::ranges::max_element(row) - row.begin());
    });
    ExpectOnHost(Substitute(R"(x = f32[$0,$1] parameter(0)
        counts = s32[$0,$1] iota(), iota_dimension=1
        low = f32[] constant(-inf)
        zero = s32[] constant(0)
        best = (f32[$0], s32[$0]) reduce(x, counts, low, zero), dimensions={1}, to_apply=pick
        z = s32[$0] get-tuple-element(best), index=1)",
                            kRows, length),
                 {x}, {places}, pick);
  }
}

TEST(HostKernels, SmallTablesAreLookedUp) {
  for (const char* type : {"f32", "s64"}) {
    for (const int size : {3, 16, 17, 32, 33}) {
      const Numbers table = Random(size, 1, 100);
      const Numbers places = Random(101, 2, size + 2);
      ExpectOnHost(Substitute(R"(table = $0[$1] parameter(0)
          places = s32[101] parameter(1)
          z = $0[101] gather(table, places), offset_dims={}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, slice_sizes={1})",
                              type, size),
                   {table, places}, {Table(1, 101, [&](int, int i) {
                     return table[std::min(static_cast<int>(places[i]), size - 1)];
                   })});
    }
  }
}

TEST(HostKernels, ArithmeticInBf16KeepsEveryNan) {
  ExpectOnHost(R"(counts = u16[65536] iota(), iota_dimension=0
      x = bf16[65536] bitcast-convert(counts)
      nothing = bf16[65536] subtract(x, x)
      one = bf16[65536] exponential(nothing)
      z = pred[65536] compare(one, one), direction=NE)",
               {}, {Table(1, 65536, [](int, int bits) { return (bits & 0x7f80) == 0x7f80; })});
}

TEST(HostKernels, VectorsOfIntegersDivideExactly) {
  const Numbers corners = {0, 1, -1, 2, 3, -7, 46341, 2147483646, 2147483647, -2147483647};
  const int count = static_cast<int>(corners.size());
  const Numbers x = Table(count, count, [&](int i, int) { return corners[i]; });
  const Numbers y = Table(count, count, [&](int, int j) { return corners[j]; });
  const auto expected = [&](bool remainder) {
    return Table(count, count, [&](int i, int j) -> double {
      const auto a = static_cast<int>(corners[i]);
      const auto b = static_cast<int>(corners[j]);
      if (b == 0) return remainder ? a : -1;
      return remainder ? a % b : a / b;
    });
  };
  ExpectOnHost(R"(x = s32[100] parameter(0)
      y = s32[100] parameter(1)
      q = s32[100] divide(x, y)
      r = s32[100] remainder(x, y)
      both = (s32[100], s32[100]) tuple(q, r))",
               {x, y}, {expected(false), expected(true)});
}

// As in a process that holds large arrays: a single page gets a place far from any larger block.
TEST(HostKernels, ReachLibrariesFromAFragmentedAddressSpace) {
  const size_t page = sysconf(_SC_PAGESIZE);
  std::vector<std::span<char>> blocks;
  const auto reserve = [&](size_t bytes) {
    void* start = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return blocks.emplace_back(static_cast<char*>(start), bytes);
  };
  const std::span<char> wall = reserve(size_t{8} << 30);
  ASSERT_NE(wall.data(), MAP_FAILED);
  // Linux gives the highest place that fits, so this fills the gaps above the wall.
  for (size_t bytes = size_t{1} << 30; bytes > page; bytes /= 2) {
    for (int i = 0; i < 64; ++i) {
      if (reserve(bytes).data() < wall.data()) break;
    }
  }
  for (size_t hole = 1; hole < 64; hole += 2) munmap(&wall[wall.size() - (hole + 1) * page], page);
  blocks[0] = wall.first(wall.size() - 64 * page);  // The holes may get other owners.

  ExpectOnHost(R"(x = f64[3] parameter(0)
      places = f64[3] iota(), iota_dimension=0
      y = f64[3] cosh(x)
      z = f64[3] add(y, places))",
               {{0, 0, 0}}, {{1, 2, 3}});
  for (const std::span<char> block : blocks) munmap(block.data(), block.size());
}

}  // namespace
}  // namespace thunkrt::test
