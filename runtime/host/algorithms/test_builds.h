// Runs an operation on each build that the processor allows.
#pragma once

#include <array>
#include <cstring>
#include <vector>

#include "base/processor.h"
#include "gtest/gtest.h"
#include "runtime/host/algorithms/entry_points.h"

namespace thunkrt {

// An array that a test owns.
struct TestArray {
  template <typename T>
  TestArray(std::vector<T>& elements)  // NOLINT(google-explicit-constructor)
      : data(elements.data()), bytes(elements.size() * sizeof(T)) {}

  void* data;
  size_t bytes;
};

// Calls `check` after each. The results must have the same bits on one thread as on three.
void RunOnEachBuild(const auto& op, const std::vector<TestArray>& operands,
                    const std::vector<TestArray>& results, const auto& check) {
  static ThreadPool one(1);
  static ThreadPool three(3);
  std::vector<Algorithm> builds = {portable::Prepare(op)};
  if (HostVectorBytes() >= 32) builds.push_back(avx2::Prepare(op));
  if (HostVectorBytes() >= 64) builds.push_back(avx512::Prepare(op));
  std::vector<void*> buffers;
  for (const auto* arrays : {&operands, &results}) {
    for (const TestArray& array : *arrays) {
      if (array.bytes > 0) buffers.push_back(array.data);
    }
  }
  for (const Algorithm& build : builds) {
    SCOPED_TRACE(testing::Message() << "build " << &build - builds.data());
    const auto run = [&](ThreadPool& pool, char filling) {
      std::string bits;
      for (const TestArray& array : results) {
        std::fill_n(static_cast<char*>(array.data), array.bytes, filling);
      }
      build.run(buffers.data(), pool);
      for (const TestArray& array : results) {
        bits.append(static_cast<char*>(array.data), array.bytes);
      }
      return bits;
    };
    EXPECT_TRUE(run(one, -1) == run(three, 1));
    check();
  }
}

}  // namespace thunkrt
