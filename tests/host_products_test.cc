// Products that the host's library takes, alone and in chains, against the unoptimised program,
// whose dots and convolutions are plain loops. Small whole numbers make every sum exact.
#include <random>

#include "absl/strings/match.h"
#include "absl/strings/substitute.h"
#include "gtest/gtest.h"
#include "tests/harness.h"

namespace thunkrt::test {
namespace {

using absl::Substitute;

// The thunks must mention `word`. `counts` has the elements of each parameter.
void ExpectAsUnoptimized(const std::string& body, const std::vector<int>& counts,
                         absl::string_view word) {
  const std::string text = Entry(body);
  const absl::StatusOr<std::string> thunks =
      DescribeStage(text, {}, Backend::kHost, Stage::kThunks);
  ASSERT_TRUE(thunks.ok()) << thunks.status();
  EXPECT_TRUE(absl::StrContains(*thunks, word)) << *thunks;
  RunOptions options{.threads = 3, .backend = Backend::kHost};
  std::minstd_rand random(1);
  for (const int count : counts) {
    for (double& number : options.inputs.emplace_back(count)) {
      number = static_cast<double>(random() % 4);
    }
  }
  const std::vector<Numbers> optimized = RunProgram(text, options);
  options.compile.optimize = false;
  EXPECT_TRUE(optimized == RunProgram(text, options)) << body;
}

TEST(HostProducts, TakeEveryRealType) {
  for (const auto& [from, to] : {std::pair("f64", "f64"),
                                 {"bf16", "bf16"},
                                 {"bf16", "f32"},
                                 {"f16", "f16"},
                                 {"f32", "bf16"},
                                 {"f8e4m3fn", "f32"},
                                 {"s8", "s32"},
                                 {"s8", "s8"},
                                 {"u8", "u32"},
                                 {"u16", "u16"},
                                 {"s32", "s64"},
                                 {"s8", "f32"}}) {
    ExpectAsUnoptimized(Substitute(R"(a = $0[19,75] parameter(0)
        b = $0[21,75] parameter(1)
        c = $1[19,21] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={1})",
                                   from, to),
                        {19 * 75, 21 * 75}, "gemm(");
    for (const int groups : {1, 6}) {
      ExpectAsUnoptimized(Substitute(R"(x = $0[2,11,6] parameter(0)
          w = $0[3,$3,6] parameter(1)
          y = $1[2,21,6] convolution(x, w), window={size=3 pad=1_1 lhs_dilate=2},
              dim_labels=b0f_0io->b0f, feature_group_count=$2)",
                                     from, to, groups, 6 / groups),
                          {2 * 11 * 6, 3 * 6 * 6 / groups}, "convolution(");
    }
  }
}

TEST(HostProducts, TakeManyTinyMatrices) {
  ExpectAsUnoptimized(R"(a = f32[1031,3,4] parameter(0)
      b = f32[1031,2,4] parameter(1)
      c = f32[1031,3,2] dot(a, b), lhs_batch_dims={0}, rhs_batch_dims={0},
          lhs_contracting_dims={2}, rhs_contracting_dims={2})",
                      {1031 * 12, 1031 * 8}, "gemm(");
}

TEST(HostProducts, VectorsMeetLargeMatricesWithoutATransposedCopy) {
  // Of each row with the vector, and of the rows weighted by it.
  for (const auto& [contracted, word] : {std::pair(0, "scratch 0"), {1, "gemm("}}) {
    ExpectAsUnoptimized(Substitute(R"(x = f32[751] parameter(0)
        w = f32[751,751] parameter(1)
        t = f32[751,751] transpose(w), dimensions={1,0}
        y = f32[751] dot(x, t), lhs_contracting_dims={0}, rhs_contracting_dims={$0})",
                                   contracted),
                        {751, 751 * 751}, word);
  }
}

TEST(HostProducts, DeepVectorProductsAreSummedInParts) {
  const RunOptions options{.inputs = {Numbers(300007, 0.1F), Numbers(900021, 1)},
                           .backend = Backend::kHost};
  const std::vector<Numbers> sums = RunProgram(Entry(R"(x = f32[300007] parameter(0)
      w = f32[300007,3] parameter(1)
      y = f32[3] dot(x, w), lhs_contracting_dims={0}, rhs_contracting_dims={0})"),
                                               options);
  for (const double sum : sums.at(0)) EXPECT_NEAR(sum, 30000.7, 1);
}

TEST(HostProducts, ReadNarrowOperandsWithoutACopy) {
  ExpectAsUnoptimized(R"(a = f32[9,40] parameter(0)
      b = bf16[40,33] parameter(1)
      wide = f32[40,33] convert(b)
      c = f32[9,33] dot(a, wide), lhs_contracting_dims={1}, rhs_contracting_dims={0})",
                      {9 * 40, 40 * 33}, "scratch 0");
}

// Attention over 2 x 3 heads of 5 features, with a row's maximum in place of the softmax.
std::string Scores(int queries, int keys, const char* type) {
  return Substitute(R"(q = $2[2,$0,3,5] parameter(0)
      k = $2[2,$1,3,5] parameter(1)
      v = $2[2,$1,3,5] parameter(2)
      s = f32[2,3,$0,$1] dot(q, k), lhs_batch_dims={0,2}, rhs_batch_dims={0,2},
          lhs_contracting_dims={3}, rhs_contracting_dims={3}
      row = f32[2,3,$0,$1] iota(), iota_dimension=2
      masked = f32[2,3,$0,$1] minimum(s, row)
      least = f32[] constant(-inf)
      most = f32[2,3,$0] reduce(masked, least), dimensions={3}, to_apply=max_f32
      spread = f32[2,3,$0,$1] broadcast(most), dimensions={0,1,2}
      shifted = f32[2,3,$0,$1] subtract(masked, spread)
      p = $2[2,3,$0,$1] convert(shifted)
      )",
                    queries, keys, type);
}

TEST(HostProducts, ChainsGoByRows) {
  const std::vector<int> counts = {30 * 401, 30 * 531, 30 * 531};
  for (const char* type : {"f32", "bf16"}) {
    ExpectAsUnoptimized(Scores(401, 531, type) + R"(
        o = f32[2,3,401,5] dot(p, v), lhs_batch_dims={0,1}, rhs_batch_dims={0,2},
            lhs_contracting_dims={3}, rhs_contracting_dims={1})",
                        counts, "18 slabs of gemm, then kernel #0, then gemm");
  }
  // The link is the rhs, and the kernel's results are used outside too.
  ExpectAsUnoptimized(Scores(401, 531, "f32") + R"(
      flat = f32[2406] reshape(most)
      o = f32[2,3,5,401] dot(v, p), lhs_batch_dims={0,2}, rhs_batch_dims={0,1},
          lhs_contracting_dims={1}, rhs_contracting_dims={3}
      all = (f32[2406], f32[2,3,5,401], f32[2,3,401,531]) tuple(flat, o, p))",
                      counts, "18 slabs of gemm, then kernel #0, then gemm");
}

TEST(HostProducts, VeryLongAttentionNeedsNoBufferForItsScores) {
  const absl::StatusOr<std::string> thunks = DescribeStage(Entry(Scores(70001, 70001, "f32") + R"(
      o = f32[2,3,70001,5] dot(p, v), lhs_batch_dims={0,1}, rhs_batch_dims={0,2},
          lhs_contracting_dims={3}, rhs_contracting_dims={1})"),
                                                           {}, Backend::kHost, Stage::kThunks);
  ASSERT_TRUE(thunks.ok()) << thunks.status();
  EXPECT_TRUE(absl::StrContains(*thunks, "scratch 0")) << *thunks;
}

TEST(HostProducts, TheWidestProductSetsAChainsSlabs) {
  ExpectAsUnoptimized(R"(x = f32[65536,8] parameter(0)
      down = f32[8,16] parameter(1)
      up = f32[16,256] parameter(2)
      thin = f32[65536,16] dot(x, down), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      wide = f32[65536,256] dot(thin, up), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      least = f32[] constant(-inf)
      most = f32[65536] reduce(wide, least), dimensions={1}, to_apply=max_f32)",
                      {65536 * 8, 8 * 16, 16 * 256},
                      "256 slabs of gemm, then gemm, then kernel #0");
}

TEST(HostProducts, ChainsTakeKernelsWhoseTilesAreSeveralShortRows) {
  ExpectAsUnoptimized(R"(a = f32[50,96,7] parameter(0)
      s = f32[50,96,96] dot(a, a), lhs_batch_dims={0}, rhs_batch_dims={0},
          lhs_contracting_dims={2}, rhs_contracting_dims={2}
      least = f32[] constant(-inf)
      most = f32[50,96] reduce(s, least), dimensions={2}, to_apply=max_f32)",
                      {50 * 96 * 7}, "50 slabs of gemm, then kernel #0");
}

TEST(HostProducts, ChainsGoByWholeMatricesIfALinkIsReadTransposed) {
  ExpectAsUnoptimized(R"(a = f32[13,150,7] parameter(0)
      b = f32[13,7,161] parameter(1)
      bias = f32[161] parameter(2)
      s = f32[13,150,161] dot(a, b), lhs_batch_dims={0}, rhs_batch_dims={0},
          lhs_contracting_dims={2}, rhs_contracting_dims={1}
      spread = f32[13,150,161] broadcast(bias), dimensions={2}
      t = f32[13,150,161] subtract(s, spread)
      down = f32[13,161,7] dot(t, a), lhs_batch_dims={0}, rhs_batch_dims={0},
          lhs_contracting_dims={1}, rhs_contracting_dims={1}
      across = f32[13,150,7] dot(t, b), lhs_batch_dims={0}, rhs_batch_dims={0},
          lhs_contracting_dims={2}, rhs_contracting_dims={2}
      both = (f32[13,161,7], f32[13,150,7]) tuple(down, across))",
                      {13 * 150 * 7, 13 * 7 * 161, 161},
                      "13 slabs of gemm, then kernel #0, then gemm, then gemm");
}

TEST(HostProducts, AChainEndsAtWhatNeedsOtherSlabs) {
  for (const char* next : {"reverse(p), dimensions={2}", "reverse(p), dimensions={1}"}) {
    ExpectAsUnoptimized(Scores(401, 531, "f32") + "r = f32[2,3,401,531] " + next + R"(
        o = f32[2,3,401,5] dot(r, v), lhs_batch_dims={0,1}, rhs_batch_dims={0,2},
            lhs_contracting_dims={3}, rhs_contracting_dims={1})",
                        {30 * 401, 30 * 531, 30 * 531}, "slabs of gemm, then kernel #0\n");
  }
}

}  // namespace
}  // namespace thunkrt::test
