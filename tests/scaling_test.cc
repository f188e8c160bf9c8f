// What must not grow with the replicas or with the executions, on the host.
#include <malloc.h>

#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "tests/harness.h"

namespace thunkrt::test {
namespace {

int64_t HeapBytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

int64_t Threads() {
  return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
}

// Element j of replica i starts as 1000 i + j. Each collective moves one element for each pair.
std::string Shuffles(int replicas) {
  return Entry(absl::Substitute(R"(
      id = u32[] replica-id()
      thousand = u32[] constant(1000)
      first = u32[] multiply(id, thousand)
      firsts = u32[$0] broadcast(first), dimensions={}
      places = u32[$0] iota(), iota_dimension=0
      x = u32[$0] add(firsts, places)
      turned = u32[$0] all-to-all(x), replica_groups={}, dimensions={0}
      total = u32[1] reduce-scatter(turned), replica_groups={}, dimensions={0}, to_apply=add_u32
      all = u32[$0] all-gather(total), replica_groups={}, dimensions={0}
      last = u32[1] slice(all), slice={[$1:$0]}
      r = (u32[1], u32[1]) tuple(total, last))",
                                replicas, replicas - 1),
               "add_u32 { a = u32[] parameter(0) b = u32[] parameter(1) c = u32[] add(a, b) }");
}

Client HostClient() { return Client::Create({.backend = Backend::kHost, .threads = 2}).value(); }

TEST(Scaling, AThousandReplicasShuffleSingleElements) {
  constexpr int kReplicas = 1000;
  Numbers totals;
  for (int i = 0; i < kReplicas; ++i) totals.push_back(1e6 * i + 499500);
  EXPECT_EQ(RunProgram(Shuffles(kReplicas),
                       {.compile = {.replicas = kReplicas}, .backend = Backend::kHost}),
            (std::vector<Numbers>{totals, Numbers(kReplicas, totals.back())}));
}

TEST(Scaling, PlansAndThreadsDoNotGrowWithPairsOfReplicas) {
  constexpr int kReplicas = 4096;
  const Client client = HostClient();
  ASSERT_TRUE(client.Compile(Shuffles(2), {.replicas = 2})->Execute({}).ok());
  const int64_t threads = Threads();
  const int64_t heap = HeapBytes();
  const Executable many = client.Compile(Shuffles(kReplicas), {.replicas = kReplicas}).value();
  EXPECT_LT(HeapBytes() - heap, 2048 * kReplicas);
  ASSERT_TRUE(many.Execute({}).ok());
  EXPECT_EQ(Threads(), threads);
}

TEST(Scaling, ExecutionsLeaveTheHeapAsItWas) {
  constexpr int kExecutions = 20000;
  const Executable executable =
      HostClient().Compile(Shuffles(8), {.replicas = 8, .slices = 2}).value();
  const auto heap_after = [&](int executions) {
    for (int i = 0; i < executions; ++i) EXPECT_TRUE(executable.Launch({})->done.Wait().ok());
    return HeapBytes();
  };
  const int64_t before = heap_after(1000);
  EXPECT_LT(heap_after(kExecutions) - before, kExecutions);
}

}  // namespace
}  // namespace thunkrt::test
