// Loops that the host compiles whole, and what is computed ahead of them.
#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "tests/harness.h"

namespace thunkrt::test {
namespace {

using testing::HasSubstr;
using testing::Not;

// The computations `NAME_test` and `NAME_body` of a loop whose state is `i`, an s32, then `v0`,
// `v1` and so on. The lines of `test` end with the predicate. Those of `body` make the values that
// `next` lists, and may use `j`, which is `i` + 1.
struct Loop {
  std::vector<std::string> shapes;
  std::string test;
  std::string body;
  std::string next;
  std::string name = "loop";

  std::string State() const { return absl::StrCat("(s32[], ", absl::StrJoin(shapes, ", "), ")"); }
  std::string Computations() const {
    std::string head =
        absl::StrCat("t = ", State(), " parameter(0) i = s32[] get-tuple-element(t), index=0\n");
    for (size_t k = 0; k < shapes.size(); ++k) {
      absl::SubstituteAndAppend(&head, "v$0 = $1 get-tuple-element(t), index=$2\n", k, shapes[k],
                                k + 1);
    }
    return absl::Substitute(R"(
        $0_test { $1 $2 }
        $0_body { $1 one = s32[] constant(1) j = s32[] add(i, one)
                  $3
                  ROOT next = $4 tuple(j, $5) })",
                            name, head, test, body, State(), next);
  }
  // Lines that run it from `i` = 0, as `NAME`.
  std::string From(const std::string& start) const {
    return absl::Substitute(R"(
        $0_zero = s32[] constant(0)
        $0_start = $1 tuple($0_zero, $2)
        $0 = $1 while($0_start), condition=$0_test, body=$0_body
        )",
                            name, State(), start);
  }
};

std::string Rounds(int count) {
  return absl::StrCat("n = s32[] constant(", count, ") go = pred[] compare(i, n), direction=LT");
}

std::string HostStage(const std::string& text, Stage stage, int replicas = 1) {
  const auto described = DescribeStage(text, {.replicas = replicas}, Backend::kHost, stage);
  EXPECT_TRUE(described.ok()) << described.status();
  return described.value_or("");
}

void ExpectWhole(const std::string& text, int replicas = 1) {
  EXPECT_THAT(HostStage(text, Stage::kThunks, replicas),
              testing::AllOf(HasSubstr("a whole loop"), Not(HasSubstr(": while "))));
}

TEST(WholeLoops, KeepSmallArraysOfAnyLengthAndType) {
  for (const char* type : {"s8", "u16", "f32", "f64", "bf16"}) {
    for (const int length : {2, 3, 7, 16, 19, 40}) {
      // Each round rotates the array by one, and swaps it with its neighbour.
      const std::string shape = absl::StrCat(type, "[", length, "]");
      const Loop loop{{shape, shape},
                      Rounds(5),
                      absl::Substitute(R"(head = $0[1] slice(v0), slice={[0:1]}
                                          tail = $0[$1] slice(v0), slice={[1:$2]}
                                          turned = $3 concatenate(tail, head), dimensions={0})",
                                       type, length - 1, length, shape),
                      "v1, turned"};
      Numbers input;
      std::vector<Numbers> expected = {{5}, {}, {}};
      for (int k = 0; k < length; ++k) {
        input.push_back(k);
        expected[1].push_back((k + 2) % length);
        expected[2].push_back((k + 3) % length);
      }
      const std::string text = Entry(
          absl::StrCat("x = ", shape, " parameter(0)", loop.From("x, x")), loop.Computations());
      ExpectWhole(text);
      EXPECT_EQ(RunProgram(text, {.inputs = {input}}), expected) << shape;
    }
  }
}

// The last vector of the update has one active lane, and was computed in a wider type.
TEST(WholeLoops, NarrowedStoresSpareTheirNeighbours) {
  for (const char* type : {"s8", "s16", "bf16"}) {
    const std::string shape = absl::StrCat(type, "[200]");
    const Loop loop{{shape, "s32[17]"},
                    Rounds(2),
                    absl::Substitute(R"(js = s32[17] broadcast(j), dimensions={}
                                        sums = s32[17] add(v1, js)
                                        narrow = $0[17] convert(sums)
                                        y = $1 dynamic-update-slice(v0, narrow, i))",
                                     type, shape),
                    "y, v1"};
    Numbers expected(200, 9);
    expected[0] = 2;
    std::fill_n(expected.begin() + 1, 17, 3);
    Expect(absl::StrCat("x = ", shape, " parameter(0) u = s32[17] parameter(1)", loop.From("x, u"),
                        "y = ", shape, " get-tuple-element(loop), index=1"),
           {Numbers(200, 9), Numbers(17, 1)}, {expected}, loop.Computations());
  }
}

TEST(WholeLoops, MayNeverGoRound) {
  const Loop loop{{"s32[]", "f32[3]"},
                  "go = pred[] compare(i, v0), direction=LT",
                  "y = f32[] convert(i) ys = f32[3] broadcast(y), dimensions={}",
                  "v0, ys"};
  const std::string body = R"(n = s32[] parameter(0) seven = f32[] constant(7)
                              x = f32[3] broadcast(seven), dimensions={})" +
                           loop.From("n, x");
  Expect(body, {{0}}, {{0}, {0}, {7, 7, 7}}, loop.Computations());
  Expect(body, {{3}}, {{3}, {3}, {2, 2, 2}}, loop.Computations());
}

TEST(WholeLoops, NestAndBranchAtEachReplicasOwnPace) {
  // Sums the lengths of the Collatz sequences from the replica's number plus 1, 2 and 3.
  const std::string branches = R"(
      even { x = s32[] parameter(0) two = s32[] constant(2) y = s32[] divide(x, two) }
      odd { x = s32[] parameter(0) one = s32[] constant(1) three = s32[] constant(3)
            y = s32[] multiply(x, three) z = s32[] add(y, one) })";
  // -1 is out of range, and so takes the last branch.
  const Loop inner{{"s32[]"},
                   "end = s32[] constant(1) go = pred[] compare(v0, end), direction=NE",
                   R"(bit = s32[] and(v0, one) which = s32[] negate(bit)
                      y = s32[] conditional(which, v0, v0, v0), branch_computations={even, even, odd})",
                   "y",
                   "inner"};
  const Loop outer{{"s32[]", "s32[]"},
                   Rounds(3),
                   "first = s32[] add(v0, j)" + inner.From("first") +
                       "steps = s32[] get-tuple-element(inner), index=0 sum = s32[] add(v1, steps)",
                   "v0, sum"};
  const std::string text =
      Entry("id = u32[] replica-id() x = s32[] convert(id) none = s32[] constant(0)" +
                outer.From("x, none") + "total = s32[] get-tuple-element(loop), index=2",
            branches + inner.Computations() + outer.Computations());
  constexpr int kReplicas = 96;
  Numbers expected(kReplicas);
  for (int replica = 0; replica < kReplicas; ++replica) {
    for (int first = replica + 1; first <= replica + 3; ++first) {
      for (int n = first; n != 1; n = n % 2 == 0 ? n / 2 : 3 * n + 1) ++expected[replica];
    }
  }
  ExpectWhole(text, kReplicas);
  EXPECT_EQ(RunProgram(text, {.compile = {.replicas = kReplicas}}), std::vector<Numbers>{expected});
}

// The counter and a stack of its values are shared, and each replica sums something of its own.
TEST(WholeLoops, ComputeSharedStateOnce) {
  constexpr int kRounds = 1000;
  for (const bool reads_stack : {false, true}) {
    const Loop loop{{"s32[1000]", "s32[1]"},
                    Rounds(kRounds),
                    absl::StrCat(R"(js = s32[1] reshape(j)
                                    stack = s32[1000] dynamic-update-slice(v0, js, i)
                                    top = s32[1] dynamic-slice(stack, i), dynamic_slice_sizes={1}
                                    sum = s32[1] add(v1, )",
                                 reads_stack ? "top)" : "js)"),
                    "stack, sum"};
    const std::string text = Entry(R"(x = s32[1] parameter(0) none = s32[] constant(0)
                                      empty = s32[1000] broadcast(none), dimensions={})" +
                                       loop.From("empty, x"),
                                   loop.Computations());
    if (!reads_stack) ExpectWhole(text, 3);
    std::vector<Numbers> expected = {Numbers(3, kRounds), {}, {500500, 500501, 500502}};
    for (int k = 0; k < 3 * kRounds; ++k) expected[1].push_back(k % kRounds + 1);
    EXPECT_EQ(RunProgram(text, {.compile = {.replicas = 3}, .inputs = {{0, 1, 2}}}), expected);
  }
}

TEST(WholeLoops, LeaveLongRoundsToAllThreads) {
  const Loop loop{{"f32[1000000]"}, Rounds(2), "y = f32[1000000] add(v0, v0)", "y"};
  const std::string text =
      Entry("x = f32[1000000] parameter(0)" + loop.From("x"), loop.Computations());
  EXPECT_THAT(HostStage(text, Stage::kThunks), Not(HasSubstr("a whole loop")));
}

TEST(LoopInvariants, AreComputedOnce) {
  // v2 becomes (v0 + v0) x v2 + v1 x v2.
  const Loop loop{{"f32[3,3]", "f32[3,3]", "f32[3]"},
                  Rounds(2),
                  R"(twice = f32[3,3] add(v0, v0)
                     a = f32[3] dot(twice, v2), lhs_contracting_dims={1}, rhs_contracting_dims={0}
                     b = f32[3] dot(v2, v1), lhs_contracting_dims={0}, rhs_contracting_dims={1}
                     y = f32[3] add(a, b))",
                  "v0, v1, y"};
  const std::string body =
      "p = f32[3,3] parameter(0) q = f32[3,3] parameter(1) x = f32[3] parameter(2)" +
      loop.From("p, q, x") + "y = f32[3] get-tuple-element(loop), index=3";
  Expect(body, {{0, 1, 0, 0, 0, 1, 1, 0, 0}, {1, 0, 0, 1, 0, 0, 0, 0, 0}, {1, 2, 3}}, {{19, 9, 10}},
         loop.Computations());
  EXPECT_THAT(HostStage(Entry(body, loop.Computations()), Stage::kHlo),
              testing::AllOf(HasSubstr("dimensions={0}, to_apply"),
                             Not(HasSubstr("dimensions={1}, to_apply"))));
}

TEST(LoopState, NeedsNoFirstValueIfTheFirstRoundReplacesIt) {
  for (const int rounds : {0, 1}) {
    const Loop loop{{"f32[3]", "f32[3]"}, Rounds(rounds), "y = f32[3] add(v0, v0)", "v0, y"};
    const std::string body = R"(x = f32[3] parameter(0) seven = f32[] constant(7)
                                sevens = f32[3] broadcast(seven), dimensions={})" +
                             loop.From("x, sevens") + "y = f32[3] get-tuple-element(loop), index=2";
    Expect(body, {{1, 2, 3}}, {rounds == 0 ? Numbers{7, 7, 7} : Numbers{2, 4, 6}},
           loop.Computations());
    const std::string thunks = HostStage(Entry(body, loop.Computations()), Stage::kThunks);
    EXPECT_EQ(thunks.find("sevens:") == std::string::npos, rounds == 1);
  }
}

}  // namespace
}  // namespace thunkrt::test
