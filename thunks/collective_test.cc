#include <algorithm>
#include <random>
#include <tuple>
#include <vector>

#include "gtest/gtest.h"
#include "thunks/collective_jobs.h"
#include "thunks/describe.h"
#include "thunks/test_programs.h"

namespace thunkrt::test {
namespace {

using enum CollectiveKind;

struct Case {
  CollectiveKind kind = kAllReduce;
  int replicas = 0;
  std::vector<ReplicaGroup> groups;
  int64_t rows = 0;
  int64_t length = 0;
  int64_t operand_blocks = 1;
  int64_t result_blocks = 1;
  bool commutes = false;
  bool shared = false;

  int64_t operand_size() const { return rows * operand_blocks * length; }
  int64_t result_size() const { return rows * result_blocks * length; }
};

Case RandomCase(CollectiveKind kind, bool lockstep, std::mt19937& random) {
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  const bool splits = kind == kReduceScatter || kind == kAllToAll;
  const bool joins = kind == kAllGather || kind == kAllToAll;
  const int size = 1 + below(8);
  Case c{kind, splits || joins ? size * (1 + below(3)) : size + below(10)};
  c.shared = lockstep && (kind == kAllReduce || kind == kAllGather) && below(3) == 0;
  c.groups = RandomGroups(c.replicas, c.shared ? c.replicas : size, random);
  if (kind == kPermute) {
    const ReplicaGroup targets = RandomGroups(c.replicas, c.replicas, random)[0];
    c.groups.clear();
    for (ReplicaId source = 0; source < c.replicas; ++source) {
      if (below(4) > 0) c.groups.push_back({source, targets[source]});
    }
  }
  if (kind == kBroadcast) c.groups.resize(1 + below(static_cast<int>(c.groups.size())));
  if (splits) c.operand_blocks = std::ssize(c.groups[0]);
  if (joins) c.result_blocks = std::ssize(c.groups[0]);
  // Now and then enough to be cut into pieces, of a row or of many, and shared among threads.
  const int scale = below(16);
  c.rows = scale == 0 ? 1500 : scale == 1 ? 0 : 1 + below(3);
  c.length = scale == 2 ? 4200 : below(6);
  c.commutes = below(2) == 0;
  return c;
}

uint32_t ExpectedElement(const Case& c, const ReplicaGroup& group, const PerReplica& operands,
                         int64_t rank, int64_t index) {
  const int64_t row = index / c.length / c.result_blocks;
  const int64_t block = index / c.length % c.result_blocks;
  const auto at = [&](int64_t member, int64_t part) {
    return operands[group[member]][(row * c.operand_blocks + part) * c.length + index % c.length];
  };
  if (c.kind == kPermute || c.kind == kBroadcast) return at(0, 0);
  if (c.kind == kAllGather) return at(block, 0);
  if (c.kind == kAllToAll) return at(block, rank);
  const int64_t part = c.kind == kReduceScatter ? rank : 0;
  uint32_t value = at(0, part);
  for (int64_t member = 1; member < std::ssize(group); ++member) {
    value = c.commutes ? value + at(member, part) : Mix(value, at(member, part));
  }
  return value;
}

PerReplica Expected(const Case& c, const PerReplica& operands) {
  PerReplica results(c.replicas, Values(c.result_size()));
  for (const ReplicaGroup& group : c.groups) {
    for (int64_t rank = c.kind == kPermute ? 1 : 0; rank < std::ssize(group); ++rank) {
      for (int64_t i = 0; i < c.result_size(); ++i) {
        results[group[rank]][i] = ExpectedElement(c, group, operands, rank, i);
      }
    }
  }
  return results;
}

// Takes the operand, junk for the result to start from, and a selector. Out of lockstep that picks
// one of two instructions with different buffers.
Program ProgramFor(const Case& c, const Topology& topology, bool lockstep) {
  ProgramBuilder b(topology, lockstep);
  const BufferSlice operand = b.Parameter(c.operand_size());
  const BufferSlice junk = b.Parameter(c.result_size());
  const BufferSlice selector = b.Parameter(1);
  const BufferSlice result = b.Result(c.result_size(), c.shared);
  const auto collective = [&](const BufferSlice& from, const BufferSlice& to, bool reversed) {
    std::vector<ReplicaGroup> groups = c.groups;
    if (reversed) std::ranges::reverse(groups);
    CollectiveSpec spec = b.Collective(c.kind, groups, from, to);
    spec.rows = c.rows;
    spec.row_length = c.length;
    spec.shared_result = c.shared;
    if (!c.commutes) spec.folds = {.reduce = kMixFold};
    return Named("collective", spec);
  };
  const ThunkSpecs direct = {c.shared ? Once(Copy(junk, result)) : Copy(junk, result),
                             collective(operand, result, false)};
  if (lockstep) return b.Build(direct);
  const BufferSlice from = b.Temp(c.operand_size());
  const BufferSlice to = b.Temp(c.result_size());
  return b.Build({Switch(selector, {direct,
                                    {Copy(operand, from), Copy(junk, to),
                                     collective(from, to, true), Copy(to, result)}})});
}

PerReplica RandomSelectors(int replicas, std::mt19937& random) {
  PerReplica selectors = RandomValues(replicas, 1, random);
  for (Values& selector : selectors) selector[0] %= 2;
  return selectors;
}

class CollectiveTest : public testing::TestWithParam<std::tuple<CollectiveKind, bool>> {};

TEST_P(CollectiveTest, MatchesReferenceOnRandomGroupsAndSlices) {
  const auto [kind, lockstep] = GetParam();
  for (int seed = 0; seed < 150; ++seed) {
    std::mt19937 random(seed);
    const Case c = RandomCase(kind, lockstep, random);
    const Program program = ProgramFor(c, RandomTopology(c.replicas, random), lockstep);
    const auto loaded = Load(program, 1 + seed % 3).value();
    for (int run = 0; run < 2; ++run) {
      const PerReplica operands = RandomValues(c.replicas, c.operand_size(), random);
      const auto results =
          Execute(*loaded, {operands, RandomValues(c.replicas, c.result_size(), random),
                            RandomSelectors(c.replicas, random)});
      ASSERT_TRUE(results.ok()) << results.status();
      ASSERT_TRUE((*results)[0] == Expected(c, operands)) << "seed " << seed << "\n"
                                                          << DescribeThunks(program);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(AllKinds, CollectiveTest,
                         testing::Combine(testing::Values(kAllReduce, kReduceScatter, kAllGather,
                                                          kAllToAll, kPermute, kBroadcast),
                                          testing::Bool()));

// Some slices sit an exchange out and run ahead, and all collectives use one staging buffer.
TEST(CollectiveChainTest, ManyInALoop) {
  for (int seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    constexpr int kReplicas = 12;
    constexpr int kTrips = 3;
    ProgramBuilder b(RandomTopology(kReplicas, random), seed % 2 == 0);
    const BufferSlice input = b.Parameter(5);
    const BufferSlice value = b.Result(5);
    const BufferSlice sum = b.Temp(5);
    std::vector<Case> cases;
    ThunkSpecs body;
    for (int size : {2, 12, 1, 3}) {
      cases.push_back({kAllReduce, kReplicas, RandomGroups(kReplicas, size, random), 1, 5});
      cases.back().commutes = true;
      body.push_back(b.AllReduce("sum", cases.back().groups, value, sum));
      body.push_back(Compute(kMix, {value, sum}, value));
    }
    const Program program =
        b.Build(Concat({{Copy(input, value)}, b.Repeat(b.Constant(kTrips), body)}));

    PerReplica values = RandomValues(kReplicas, 5, random);
    const PerReplica result = LoadAndExecute(program, {values}).value()[0];
    for (size_t step = 0; step < kTrips * cases.size(); ++step) {
      const PerReplica sums = Expected(cases[step % cases.size()], values);
      for (int r = 0; r < kReplicas; ++r) {
        std::ranges::transform(values[r], sums[r], values[r].begin(), Mix);
      }
    }
    ASSERT_EQ(result, values) << "seed " << seed;
  }
}

// Long enough for the slices to fold a part each, and the last part is shorter.
TEST(LargeAllReduceTest, MatchesReferenceOnRandomGroupsAndSlices) {
  for (int seed = 0; seed < 24; ++seed) {
    std::mt19937 random(seed);
    Case c{kAllReduce, 12, RandomGroups(12, seed % 2 == 0 ? 12 : 6, random), 1};
    c.length = 17000 + static_cast<int64_t>(random() % 40000);
    c.commutes = seed % 3 != 0;
    const Topology topology = seed % 4 < 2 ? Slices(12, 3 + seed / 4) : RandomTopology(12, random);
    const PerReplica operands = RandomValues(c.replicas, c.length, random);
    const auto results = LoadAndExecute(
        ProgramFor(c, topology, seed % 5 != 0),
        {operands, RandomValues(c.replicas, c.length, random), RandomSelectors(12, random)});
    ASSERT_TRUE(results.value()[0] == Expected(c, operands)) << "seed " << seed;
  }
}

CollectivePlan PlanAllReduce(int replicas, int slices, int64_t length = 8) {
  const Topology topology = Slices(replicas, slices);
  ProgramBuilder b(topology, true);
  const CollectiveSpec spec =
      b.Collective(kAllReduce, {Everyone(replicas)}, b.Temp(length), b.Temp(length));
  return PlanCollective(spec, WholeParty(spec.groups, topology), topology, spec.operand,
                        spec.result)
      .value();
}

TEST(CollectivePlanTest, InsideASliceIsOneFold) {
  const CollectivePlan plan = PlanAllReduce(8, 1);
  ASSERT_EQ(plan.rounds.size(), 1);
  EXPECT_EQ(plan.rounds[0].stage.size(), 1);
  EXPECT_TRUE(plan.rounds[0].exchange.empty());
  EXPECT_TRUE(plan.staging_bytes.empty());
}

TEST(CollectivePlanTest, ManySlicesMoveALinearNumberOfArrays) {
  const CollectivePlan plan = PlanAllReduce(128, 64);
  ASSERT_EQ(plan.rounds.size(), 3);
  EXPECT_EQ(plan.rounds[0].exchange.transfers.size(), 63);
  EXPECT_EQ(plan.rounds[1].exchange.transfers.size(), 63);
  EXPECT_EQ(plan.staging_bytes.at(1), 2 * kBufferAlignment);
}

// One of u64 partial results, and one of u32 results.
TEST(CollectivePlanTest, ALargeAllReduceSendsUnderTwoArraysFromEachSliceWhateverItsReplicas) {
  constexpr int64_t kLength = 3 << 18;
  for (const int slices : {2, 3, 4, 16}) {
    for (const int replicas_in_each : {1, 4, 32}) {
      std::vector<int64_t> sent(slices);
      for (const auto& round : PlanAllReduce(slices * replicas_in_each, slices, kLength).rounds) {
        for (const StagedTransfer& transfer : round.exchange.transfers) {
          sent[transfer.source] += transfer.bytes;
        }
      }
      EXPECT_EQ(sent, std::vector<int64_t>(slices, (8 + 4) * kLength * (slices - 1) / slices));
    }
  }
}

TEST(CollectivePlanTest, RefusesMoreBlocksThanItCanPlan) {
  constexpr int kReplicas = 8192;
  ProgramBuilder b(Slices(kReplicas, 2), true);
  CollectiveSpec spec = b.Collective(kAllToAll, {Everyone(kReplicas)}, {}, {});
  spec.row_length = 1;
  EXPECT_EQ(ErrorOf(b.Build({Named("shuffle", spec)}), {}),
            "'shuffle' (t.hlo:1:2): all-to-all among 8192 replicas in groups of 8192 would move "
            "more than 16777216 separate blocks");
}

TEST(MeetingTest, InstructionsMustAgree) {
  ProgramBuilder b(Slices(2, 1), false);
  const BufferSlice selector = b.Parameter(1);
  const auto sum = [&](const char* name, int64_t size) {
    return b.AllReduce(name, {{0, 1}}, b.Temp(size), b.Temp(size));
  };
  const ThunkSpec first = sum("first", 2);
  const ThunkSpec longer = sum("longer", 3);
  ThunkSpec product = sum("product", 2);
  std::get<CollectiveSpec>(product.what).reducer_fingerprint = "product";
  const Program program = b.Build({Switch(selector, {{first}, {longer}, {product}})});
  EXPECT_EQ(ErrorOf(program, {Scalars({0, 1})}),
            "replica 0 in 'first' (t.hlo:1:2) meets replica 1 in 'longer' (t.hlo:1:2), but one has "
            "u32[2] and the other u32[3]");
  EXPECT_EQ(ErrorOf(program, {Scalars({0, 2})}),
            "replica 0 in 'first' (t.hlo:1:2) meets replica 1 in 'product' (t.hlo:1:2), but their "
            "reducers differ");
}

TEST(MeetingTest, APermuteWaitsOnlyForConnectedPairs) {
  ProgramBuilder b(Slices(4, 2), false);
  const BufferSlice value = b.Parameter(1);
  const BufferSlice result = b.Result(1);
  const ThunkSpec permute = Named("p", b.Collective(kPermute, {{0, 2}, {1, 3}}, value, result));
  const Program program = b.Build({Switch(value, {{Copy(value, result)}, {permute}})});
  EXPECT_EQ(LoadAndExecute(program, {Scalars({7, 0, 9, 0})}).value()[0], Scalars({0, 0, 7, 0}));
}

// Takes the input, the output to start from, and the four index arrays. A row is two elements.
Program RaggedProgram(const Topology& topology, bool lockstep, std::vector<ReplicaGroup> groups,
                      int64_t entries, int64_t rows) {
  ProgramBuilder b(topology, lockstep);
  RaggedAllToAllSpec spec{.groups = GroupAssignment::Split(std::move(groups), topology),
                          .row_bytes = 8,
                          .input = b.Parameter(2 * rows),
                          .index_type = ElementType::kS32};
  const BufferSlice initial = b.Parameter(2 * rows);
  for (BufferSlice* array :
       {&spec.input_offsets, &spec.send_sizes, &spec.output_offsets, &spec.receive_sizes}) {
    *array = b.Parameter(entries);
  }
  spec.output = b.Result(2 * rows);
  return b.Build({Copy(initial, spec.output), Named("ragged", spec)});
}

TEST(RaggedTest, MatchesReferenceOnRandomGroupsAndSlices) {
  for (int seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    const int size = 1 + seed % 4;
    const int replicas = size * (1 + seed % 3);
    const int per_peer = 1 + seed % 5 / 3;
    const int entries = size * per_peer;
    const int rows = 3 * entries;
    const std::vector<ReplicaGroup> groups = RandomGroups(replicas, size, random);
    const PerReplica input = RandomValues(replicas, 2 * rows, random);
    const PerReplica initial = RandomValues(replicas, 2 * rows, random);
    PerReplica expected = initial;
    PerReplica from(replicas, Values(entries));
    PerReplica sent = from;
    PerReplica to = from;
    PerReplica received = from;
    for (const ReplicaGroup& group : groups) {
      for (int i = 0; i < size * entries; ++i) {
        const int entry = i % entries;
        const ReplicaId sender = group[i / entries];
        const ReplicaId receiver = group[entry / per_peer];
        const int slot = i / entries * per_peer + entry % per_peer;
        const uint32_t count = sent[sender][entry] = received[receiver][slot] = random() % 4;
        from[sender][entry] = random() % (rows - count + 1);
        to[sender][entry] = 3 * slot;
        std::copy_n(input[sender].data() + 2 * from[sender][entry], 2 * count,
                    expected[receiver].data() + 6 * slot);
      }
    }
    const Program program =
        RaggedProgram(RandomTopology(replicas, random), random() % 2 == 0, groups, entries, rows);
    ASSERT_EQ(LoadAndExecute(program, {input, initial, from, sent, to, received}).value()[0],
              expected)
        << "seed " << seed;
  }
}

TEST(RaggedTest, BadIndicesAreErrors) {
  const Program program = RaggedProgram(Slices(1, 1), true, {{0}}, 1, 4);
  const auto error = [&](uint32_t from, uint32_t sent, uint32_t to, uint32_t received) {
    return ErrorOf(program, {{Values(8)}, {Values(8)}, {{from}}, {{sent}}, {{to}}, {{received}}});
  };
  const std::string entry = "'ragged' (t.hlo:1:2): entry 0 of replica 0 ";
  EXPECT_EQ(error(2, 2, 2, 2), "");
  EXPECT_EQ(error(3, 2, 0, 2),
            entry + "has 2 rows at offset 3, but the input of replica 0 has 4 rows");
  EXPECT_EQ(error(0, 2, -1, 2),
            entry + "has 2 rows at offset -1, but the output of replica 0 has 4 rows");
  EXPECT_EQ(error(0, -1, 0, -1),
            entry + "has -1 rows at offset 0, but the input of replica 0 has 4 rows");
  EXPECT_EQ(error(0, 2, 0, 1), entry + "sends 2 rows, but replica 0 expects 1");
}

TEST(DescribeTest, ShowsControlFlowStagesAndExchanges) {
  ProgramBuilder b(Slices(3, 2), true);
  const BufferSlice input = b.Parameter(2);
  const ThunkSpec sum = b.AllReduce("sum", {Everyone(3)}, input, b.Result(2));
  EXPECT_EQ(DescribeThunks(b.Build({b.Repeat(b.Constant(2), {sum})[1]})),
            R"(program test: 3 replicas on 2 slices, in lockstep
bytes: constants 192, temp 128, shared 0, scratch 0
  loop: while temp[64:68], uniform
    condition:
      compute: kernel less(temp[0:4], constants[0:4]) -> temp[64:68], 1 tile
    body:
      sum: all-reduce(parameter0[0:8]) -> result0[0:8] among {{0,1,2}}
        stage:
          slice 0: reduce to partials, 1 job, 2 sources -> 1 destination of 2 elements
          slice 1: reduce to partials, 1 job, 1 source -> 1 destination of 2 elements
        exchange:
          slice 0 -> slice 1: 16 bytes
          slice 1 -> slice 0: 16 bytes
        stage:
          slice 0: reduce partials, 1 job, 2 sources -> 2 destinations of 2 elements
          slice 1: reduce partials, 1 job, 2 sources -> 1 destination of 2 elements
      compute: kernel add(temp[0:4], constants[64:68]) -> temp[0:4], 1 tile
)");
}

}  // namespace
}  // namespace thunkrt::test
