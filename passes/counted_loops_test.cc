#include "passes/counted_loops.h"

#include "absl/strings/substitute.h"
#include "gtest/gtest.h"
#include "hlo/parser.h"
#include "passes/flatten.h"

namespace thunkrt {
namespace {

constexpr const char* kCalled = "call(given), to_apply=count";
constexpr const char* kChosen =
    "conditional(given, given, given), branch_computations={count, skip}";

// Each of the first three is `fixed`, a constant, or `given`, which comes from the argument.
bool IsCounted(const char* start, const char* bound, const char* step, const char* use = kCalled) {
  constexpr const char* kText = R"(HloModule loop
    condition {
      state = (s32[], s32[]) parameter(0)
      i = s32[] get-tuple-element(state), index=0
      given = s32[] get-tuple-element(state), index=1
      fixed = s32[] constant(9)
      ROOT below = pred[] compare(i, $1), direction=LT
    }
    body {
      state = (s32[], s32[]) parameter(0)
      i = s32[] get-tuple-element(state), index=0
      given = s32[] get-tuple-element(state), index=1
      fixed = s32[] constant(1)
      next = s32[] add(i, $2)
      ROOT both = (s32[], s32[]) tuple(next, given)
    }
    count {
      given = s32[] parameter(0)
      fixed = s32[] constant(0)
      both = (s32[], s32[]) tuple($0, given)
      ROOT last = (s32[], s32[]) while(both), condition=condition, body=body
    }
    skip {
      given = s32[] parameter(0)
      ROOT both = (s32[], s32[]) tuple(given, given)
    }
    ENTRY main {
      given = s32[] parameter(0)
      ROOT last = (s32[], s32[]) $3
    })";
  Module module = ParseModule(absl::Substitute(kText, start, bound, step, use), "loop").value();
  Flatten(module);
  return AllLoopsAreCounted(module);
}

TEST(CountedLoops, HaveAConstantStartBoundAndStep) {
  EXPECT_TRUE(IsCounted("fixed", "fixed", "fixed"));
  EXPECT_FALSE(IsCounted("given", "fixed", "fixed"));
  EXPECT_FALSE(IsCounted("fixed", "given", "fixed"));
  EXPECT_FALSE(IsCounted("fixed", "fixed", "given"));
}

TEST(CountedLoops, LieInNoBranch) { EXPECT_FALSE(IsCounted("fixed", "fixed", "fixed", kChosen)); }

}  // namespace
}  // namespace thunkrt
