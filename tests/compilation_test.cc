// What the compiler makes of typical programs, judged by their thunks.
#include <cmath>

#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "tests/harness.h"

namespace thunkrt::test {
namespace {

using testing::HasSubstr;

std::string Thunks(const std::string& body, const std::string& computations = "", int slices = 1) {
  const absl::StatusOr<std::string> text = DescribeStage(
      Entry(body, computations), {.replicas = 4, .slices = slices}, Backend::kHost, Stage::kThunks);
  EXPECT_TRUE(text.ok()) << text.status();
  return text.value_or("");
}

size_t Count(const std::string& text, const char* word) {
  return std::vector<std::string>(absl::StrSplit(text, word)).size() - 1;
}

constexpr const char* kSoftmax = R"(
    low = f32[] constant(-inf)
    zero = f32[] constant(0)
    most = f32[300] reduce(x, low), dimensions={1}, to_apply=max_f32
    mosts = f32[300,300] broadcast(most), dimensions={0}
    shifted = f32[300,300] subtract(x, mosts)
    e = f32[300,300] exponential(shifted)
    sum = f32[300] reduce(e, zero), dimensions={1}, to_apply=add_f32
    sums = f32[300,300] broadcast(sum), dimensions={0}
    softmax = f32[300,300] divide(e, sums)
)";

TEST(Fusion, SoftmaxIsOneKernelWithoutTemporaries) {
  const std::string thunks = Thunks(absl::StrCat("x = f32[300,300] parameter(0)", kSoftmax));
  EXPECT_EQ(Count(thunks, "kernel #"), 1) << thunks;
  EXPECT_THAT(thunks, HasSubstr("temp 0, shared 0, scratch 0"));
}

TEST(Fusion, AProductAbsorbsSlicesAndTransposes) {
  const std::string thunks = Thunks(R"(x = f32[64,96] parameter(0)
      a = f32[64,32] slice(x), slice={[0:64], [0:32]}
      b = f32[64,48] slice(x), slice={[0:64], [48:96]}
      turned = f32[32,64] transpose(a), dimensions={1,0}
      product = f32[32,48] dot(turned, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      r = f32[48,32] transpose(product), dimensions={1,0})");
  EXPECT_EQ(Count(thunks, "gemm("), 1) << thunks;
  EXPECT_EQ(Count(thunks, "kernel #") + Count(thunks, "copy("), 0) << thunks;
}

TEST(Simplification, RepeatedWorkIsDoneOnce) {
  const std::string thunks = Thunks(R"(x = s32[100] parameter(0)
      a = s32[100] sort(x), dimensions={0}, to_apply=less_s32
      b = s32[100] sort(x), dimensions={0}, to_apply=less_s32
      r = (s32[100], s32[100]) tuple(a, b))");
  EXPECT_EQ(Count(thunks, ": sort("), 1) << thunks;
}

TEST(Sharing, WhatFollowsFromAnAllReduceIsComputedOnce) {
  const char* body = R"(x = f32[100] parameter(0)
      sum = f32[100] all-reduce(x), replica_groups=$0, to_apply=add_f32
      r = f32[100] tanh(sum))";
  EXPECT_EQ(Count(Thunks(absl::Substitute(body, "{}")), "once for each slice"), 1);
  EXPECT_EQ(Count(Thunks(absl::Substitute(body, "{{0,1},{2,3}}")), "once for each slice"), 0);
  EXPECT_EQ(Count(Thunks(absl::Substitute(body, "{{0,1},{2,3}}"), "", 2), "exchange"), 0);
  EXPECT_EQ(Count(Thunks(absl::Substitute(body, "{{0,2},{1,3}}"), "", 2), "exchange"), 1);
}

// Its rounds are too long for it to become one kernel.
TEST(Buffers, ALoopUpdatesItsStateInPlace) {
  const std::string thunks = Thunks(R"(log = f32[9,1048576] parameter(0)
      x = f32[1,1048576] parameter(1)
      zero = s32[] constant(0)
      start = (s32[], f32[9,1048576], f32[1,1048576], f32[1,1048576]) tuple(zero, log, x, x)
      end = (s32[], f32[9,1048576], f32[1,1048576], f32[1,1048576]) while(start), condition=more, body=step
      r = f32[9,1048576] get-tuple-element(end), index=1)",
                                    R"(more {
        s = (s32[], f32[9,1048576], f32[1,1048576], f32[1,1048576]) parameter(0)
        i = s32[] get-tuple-element(s), index=0
        n = s32[] constant(9)
        r = pred[] compare(i, n), direction=LT
      }
      step {
        s = (s32[], f32[9,1048576], f32[1,1048576], f32[1,1048576]) parameter(0)
        i = s32[] get-tuple-element(s), index=0
        log = f32[9,1048576] get-tuple-element(s), index=1
        x = f32[1,1048576] get-tuple-element(s), index=2
        rate = f32[1,1048576] get-tuple-element(s), index=3
        one = s32[] constant(1)
        next = s32[] add(i, one)
        y = f32[1,1048576] multiply(x, rate)
        logged = f32[9,1048576] dynamic-update-slice(log, y, i, one)
        r = (s32[], f32[9,1048576], f32[1,1048576], f32[1,1048576]) tuple(next, logged, y, rate)
      })");
  // The three parts of the state that change are set up by copies, and nothing else is copied.
  EXPECT_EQ(Count(thunks, "copy("), 3) << thunks;
  EXPECT_EQ(Count(thunks.substr(thunks.find("while")), "copy("), 0) << thunks;
}

TEST(Buffers, AConditionalUpdatesItsOperandInPlace) {
  const std::string thunks = Thunks(R"(x = f32[64] parameter(0)
      wanted = pred[] parameter(1)
      y = f32[64] negate(x)
      r = f32[64] conditional(wanted, y, y), true_computation=set, false_computation=keep)",
                                    R"(set {
        y = f32[64] parameter(0)
        one = f32[1] constant({1})
        at = s32[] constant(3)
        r = f32[64] dynamic-update-slice(y, one, at)
      }
      keep {
        y = f32[64] parameter(0)
      })");
  EXPECT_EQ(Count(thunks, "copy("), 0) << thunks;
}

TEST(Determinism, TheThreadCountChangesNoBit) {
  const std::string text = Entry(absl::StrCat(R"(a = f32[300,20] parameter(0)
      x = f32[300,300] dot(a, a), lhs_contracting_dims={1}, rhs_contracting_dims={1})",
                                              kSoftmax, R"(
      columns = f32[300] reduce(softmax, zero), dimensions={0}, to_apply=add_f32
      r = f32[300] all-reduce(columns), replica_groups={}, to_apply=add_f32)"));
  RunOptions options{.compile = {.replicas = 3}, .threads = 1, .inputs = {Numbers(3 * 300 * 20)}};
  for (size_t i = 0; i < options.inputs[0].size(); ++i) options.inputs[0][i] = std::sin(i);
  const std::vector<Numbers> expected = RunProgram(text, options);
  for (int threads : {2, 5}) {
    options.threads = threads;
    EXPECT_EQ(RunProgram(text, options), expected);
  }
}

TEST(Compilation, ReusesOnlyTheCodeOfEqualKernels) {
  const auto bits_of = [](const std::string& constant) {
    return RunProgram(Entry("x = s32[2] parameter(0)\nc = f32[] constant(" + constant + R"()
      all = f32[2] broadcast(c), dimensions={}
      yes = pred[2] compare(x, x), direction=EQ
      own = f32[2] convert(x)
      chosen = f32[2] select(yes, all, own)
      ROOT bits = u32[2] bitcast-convert(chosen))"),
                      {.inputs = {{1, 2}}})
        .at(0)
        .at(1);
  };
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(bits_of("0"), 0);
    EXPECT_EQ(bits_of("-0"), 0x80000000);
    EXPECT_EQ(bits_of("nan(0x400001)"), 0x7fc00001);
    EXPECT_EQ(bits_of("nan(0x400002)"), 0x7fc00002);
  }
}

}  // namespace
}  // namespace thunkrt::test
