#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <limits>
#include <new>
#include <random>
#include <thread>
#include <vector>

#include "base/element_type.h"
#include "base/group_assignment.h"
#include "base/shape.h"
#include "base/thread_pool.h"
#include "base/topology.h"

namespace thunkrt {
namespace {

using enum ElementType;
using Ids = std::vector<ReplicaId>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr auto kNarrowFloats = {kF4E2M1FN,   kF8E3M4, kF8E4M3,     kF8E4M3B11FNUZ, kF8E4M3FN,
                                kF8E4M3FNUZ, kF8E5M2, kF8E5M2FNUZ, kF16,           kBF16};

TEST(Floats, EveryNarrowValueSurvivesDecoding) {
  for (const ElementType type : kNarrowFloats) {
    for (uint64_t bits = 0; bits < uint64_t{1} << (BitWidth(type)); ++bits) {
      const double value = DecodeFloat(type, bits);
      const uint64_t again = EncodeFloat(type, value);
      if (std::isnan(value)) {
        ASSERT_TRUE(std::isnan(DecodeFloat(type, again))) << Name(type) << " " << bits;
      } else {
        ASSERT_EQ(again, bits) << Name(type);
      }
    }
  }
}

TEST(Floats, EveryNarrowMidpointRoundsToEven) {
  for (const ElementType type : kNarrowFloats) {
    for (uint64_t bits = 0; bits < FormatOf(type).largest(); ++bits) {
      const double middle = (DecodeFloat(type, bits) + DecodeFloat(type, bits + 1)) / 2;
      ASSERT_EQ(EncodeFloat(type, middle), bits + bits % 2) << Name(type);
      ASSERT_EQ(EncodeFloat(type, std::nextafter(middle, 0)), bits) << Name(type);
      ASSERT_EQ(EncodeFloat(type, std::nextafter(middle, kInfinity)), bits + 1) << Name(type);
    }
  }
}

TEST(Floats, Bf16IsTheTopOfF32AndE5m2TheTopOfF16) {
  const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  for (uint32_t bits = 0; bits < 0x10000; ++bits) {
    ASSERT_TRUE(same(DecodeFloat(kBF16, bits), std::bit_cast<float>(bits << 16))) << bits;
  }
  for (uint32_t bits = 0; bits < 0x100; ++bits) {
    ASSERT_TRUE(same(DecodeFloat(kF8E5M2, bits), DecodeFloat(kF16, bits << 8))) << bits;
  }
}

TEST(Floats, EndsOfTheRanges) {
  EXPECT_EQ(DecodeFloat(kF16, 0x0001), 0x1p-24);
  EXPECT_EQ(DecodeFloat(kF16, 0x7BFF), 65504);
  EXPECT_EQ(EncodeFloat(kF16, 65519), 0x7BFFU);
  EXPECT_EQ(EncodeFloat(kF16, 65520), 0x7C00U);
  EXPECT_EQ(EncodeFloat(kF16, -1e300), 0xFC00U);
  EXPECT_EQ(EncodeFloat(kF16, -1e-300), 0x8000U);
  // f8e4m3fn has no infinity, and overflows to NaN.
  EXPECT_EQ(DecodeFloat(kF8E4M3FN, 0x01), 0x1p-9);
  EXPECT_EQ(DecodeFloat(kF8E4M3FN, 0x7E), 448);
  EXPECT_EQ(EncodeFloat(kF8E4M3FN, 464), 0x7EU);
  EXPECT_EQ(EncodeFloat(kF8E4M3FN, 465), 0x7FU);
  EXPECT_EQ(EncodeFloat(kF8E4M3FN, -kInfinity), 0xFFU);
}

TEST(Floats, F32AgreesWithTheHardware) {
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> fraction(-1, 1);
  for (int i = 0; i < 100000; ++i) {
    const double value = std::ldexp(fraction(random), static_cast<int>(random() % 285) - 158);
    const auto rounded = static_cast<float>(value);
    ASSERT_EQ(EncodeFloat(kF32, value), std::bit_cast<uint32_t>(rounded));
    ASSERT_EQ(DecodeFloat(kF32, std::bit_cast<uint32_t>(rounded)), rounded);
  }
}

TEST(Shape, LeavesSkipTokensAndEqualitySkipsLayout) {
  const Shape matrix = Shape::Array(kF32, {2, 3});
  Shape by_columns = matrix;
  by_columns.minor_to_major = {0, 1};
  const Shape tuple = Shape::Tuple({Shape::Token(), Shape::Tuple({by_columns}), Shape::Array(kS8)});
  EXPECT_EQ(tuple.ToString(), "(token[], (f32[2,3]), s8[])");
  EXPECT_TRUE(tuple.Leaves() == (std::vector{by_columns, Shape::Array(kS8)}));
  EXPECT_EQ(matrix.byte_size(), 24);
}

TEST(Shape, ListsOfDimensions) {
  EXPECT_EQ(RowMajorStrides({2, 3, 4}), (Dims{12, 4, 1}));
  EXPECT_EQ(Pick({7, 8, 9}, {2, 0}), (Dims{9, 7}));
  EXPECT_EQ(OtherDims(5, {3}, {0, 1}), (Dims{2, 4}));
  EXPECT_EQ(InversePermutation({2, 0, 1}), (Dims{1, 2, 0}));
}

TEST(Topology, EarlierBlocksTakeTheRemainder) {
  const Topology topology = Topology::Blocks(4, 2, 3).value();
  EXPECT_EQ(topology.replica_count(), 4);
  EXPECT_EQ(topology.partition_count(), 2);
  ASSERT_EQ(topology.slice_count(), 3);
  EXPECT_EQ(topology.members(0), (Ids{0, 1, 2}));
  EXPECT_EQ(topology.members(1), (Ids{3, 4, 5}));
  EXPECT_EQ(topology.members(2), (Ids{6, 7}));
  EXPECT_EQ(Topology::Blocks(2, 1, 5).value().slice_count(), 2);
}

TEST(Topology, AMapMayInterleave) {
  const Topology topology = Topology::FromMap(5, 1, {1, 0, 1, 0, 1}).value();
  EXPECT_EQ(topology.members(1), (Ids{0, 2, 4}));
  EXPECT_EQ(topology.slice_of(3), 0);
  EXPECT_EQ(topology.position_of(3), 1);
}

TEST(Topology, RefusesBadCountsAndMaps) {
  EXPECT_FALSE(Topology::Blocks(0, 1, 1).ok());
  EXPECT_FALSE(Topology::Blocks(1, 1, 0).ok());
  EXPECT_FALSE(Topology::Blocks(int64_t{1} << 32, int64_t{1} << 32, 1).ok());
  EXPECT_FALSE(Topology::FromMap(3, 1, {0, 0}).ok());
  EXPECT_FALSE(Topology::FromMap(2, 1, {0, -1}).ok());
  EXPECT_EQ(Topology::FromMap(3, 1, {0, 2, 2}).status().message(),
            "the slice map puts no replica on slice 1");
}

TEST(GroupAssignment, SplitsBySliceAndKeepsRanks) {
  const Topology topology = Topology::FromMap(5, 1, {0, 1, 0, 1, 2}).value();
  const GroupAssignment split = GroupAssignment::Split({{3, 0, 1}, {2}}, topology);
  EXPECT_FALSE(split.stays_inside_slices);
  EXPECT_EQ(split.leaders, (std::vector<Ids>{{3, 0}, {2}}));
  ASSERT_EQ(split.slice_groups[0].size(), 2U);
  EXPECT_EQ(split.slice_groups[0][0].ranks, std::vector{1});
  EXPECT_EQ(split.slice_groups[0][1].group, 1);
  ASSERT_EQ(split.slice_groups[1].size(), 1U);
  EXPECT_EQ(split.slice_groups[1][0].ranks, (std::vector{0, 2}));
  EXPECT_TRUE(split.slice_groups[2].empty());
  EXPECT_TRUE(GroupAssignment::Split({{2, 0}, {1, 3}}, topology).stays_inside_slices);
}

// Whether each of `count` tasks ran once, and no worker ran two at a time.
bool RunsEachTaskOnce(ThreadPool& pool, int64_t count) {
  std::vector<std::atomic<int>> runs(count);
  std::vector<std::atomic<bool>> is_busy(pool.size());
  std::atomic<bool> overlapped = false;
  pool.ParallelFor(count, [&](int64_t task, int worker) {
    if (is_busy.at(worker).exchange(true)) overlapped = true;
    ++runs.at(task);
    is_busy[worker] = false;
  });
  return !overlapped && std::ranges::all_of(runs, [](const auto& n) { return n == 1; });
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int size : {1, 2, 5}) {
    ThreadPool pool(size);
    for (int count = 0; count < 200; ++count) ASSERT_TRUE(RunsEachTaskOnce(pool, count));
  }
}

TEST(ThreadPool, OneWorkerStaysOnTheCallersThread) {
  const std::thread::id caller = std::this_thread::get_id();
  ThreadPool(1).ParallelFor(9,
                            [&](int64_t, int) { EXPECT_EQ(std::this_thread::get_id(), caller); });
}

TEST(ThreadPool, WorkersRunSideBySide) {
  ThreadPool pool(3);
  std::atomic<int> arrived = 0;
  std::atomic<int> workers_seen = 0;
  pool.ParallelFor(3, [&](int64_t, int worker) {
    workers_seen |= 1 << worker;
    ++arrived;
    while (arrived < 3) std::this_thread::yield();
  });
  EXPECT_EQ(workers_seen, 0b111);
}

TEST(ThreadPool, HandsAWorkersLackOfMemoryToTheCaller) {
  ThreadPool pool(3);
  for (const int failing : {0, 2, 1}) {
    std::atomic<int> arrived = 0;
    const auto task = [&](int64_t, int worker) {
      ++arrived;
      while (arrived < 3) std::this_thread::yield();
      if (worker == failing) throw std::bad_alloc();
    };
    EXPECT_THROW(pool.ParallelFor(3, task), std::bad_alloc);
  }
  EXPECT_TRUE(RunsEachTaskOnce(pool, 10));
}

TEST(ThreadPool, TakesNestedAndConcurrentCalls) {
  ThreadPool pool(3);
  const auto call = [&] {
    for (int i = 0; i < 50; ++i) {
      pool.ParallelFor(4, [&](int64_t, int) { EXPECT_TRUE(RunsEachTaskOnce(pool, 10)); });
    }
  };
  const std::jthread other(call);
  call();
}

}  // namespace
}  // namespace thunkrt
