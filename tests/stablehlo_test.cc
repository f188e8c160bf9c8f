// What StableHLO programs compute, where the importer does more than rename an operation.
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "tests/harness.h"

namespace thunkrt::test {
namespace {

using Arrays = std::vector<Numbers>;

// Types in the text may use !f, !i and !p for scalars, and !v for four floats.
Arrays RunMain(const std::string& signature, const std::string& body, Arrays inputs = {},
               int64_t replicas = 1) {
  const std::string text =
      absl::StrCat("!f = tensor<f32>\n!i = tensor<i32>\n!p = tensor<i1>\n!v = tensor<4xf32>\n",
                   "func.func @main", signature, " {", body, "\n}");
  return RunProgram(text, {.compile = {.replicas = replicas}, .inputs = std::move(inputs)});
}

void ExpectClose(const Arrays& actual, const Arrays& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    ASSERT_EQ(actual[i].size(), expected[i].size());
    for (size_t j = 0; j < actual[i].size(); ++j) {
      EXPECT_NEAR(actual[i][j], expected[i][j], 1e-5) << i << ", " << j;
    }
  }
}

TEST(StableHlo, BooleanConstantsInHexTakeAByteOrABitEach) {
  for (const char* digits : {"01000001010000000001", "1902"}) {
    EXPECT_EQ(RunMain("() -> tensor<2x5xi1>",
                      absl::StrCat("%c = stablehlo.constant dense<\"0x", digits,
                                   "\"> : tensor<2x5xi1>\n return %c : tensor<2x5xi1>")),
              (Arrays{{1, 0, 0, 1, 1, 0, 0, 0, 0, 1}}));
  }
}

TEST(StableHlo, AnExportTakesItsSizesFromInputsThatGoByName) {
  const char* text = R"(
      func.func @main(%arg0: tensor<?xf32>, %arg1: tensor<?xf32>) -> tensor<?xf32> {
        %n = stablehlo.get_dimension_size %arg0, dim = 0 : (tensor<?xf32>) -> tensor<i32>
        %r = call @_wrapped_jax_export_main(%n, %arg0, %arg1) : (tensor<i32>, tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
        return %r : tensor<?xf32>
      }
      func.func private @_wrapped_jax_export_main(%n: tensor<i32>, %a: tensor<?xf32> loc("x"), %b: tensor<?xf32> loc("y")) -> tensor<?xf32> {
        return %b : tensor<?xf32>
      })";
  const auto floats = [](int64_t count) { return Shape::Array(ElementType::kF32, {count}); };
  EXPECT_EQ(RunProgram(text, {.compile = {.input_shapes = {floats(1), floats(9), floats(2)},
                                          .input_names = {"y", "spare", "x"}},
                              .inputs = {{1, 2}, {3}}}),
            Arrays{{3}});
}

TEST(StableHlo, LoopsAndBranchesUseOuterValues) {
  EXPECT_EQ(RunMain("(%x: !v, %n: !i) -> !v", R"(
      %zero = stablehlo.constant dense<0> : !i
      %one = stablehlo.constant dense<1> : !i
      %pair = stablehlo.tuple %x, %n : tuple<!v, !i>
      %w:2 = stablehlo.while(%i = %zero, %sum = %x) : !i, !v cond {
        %more = stablehlo.compare LT, %i, %n, SIGNED : (!i, !i) -> !p
        stablehlo.return %more : !p
      } do {
        %term = "stablehlo.case"(%i) ({
          %twice = stablehlo.add %sum, %sum : !v
          stablehlo.return %twice : !v
        }, {
          %first = stablehlo.get_tuple_element %pair[0] : (tuple<!v, !i>) -> !v
          %added = stablehlo.add %sum, %first : !v
          stablehlo.return %added : !v
        }) : (!i) -> !v
        %next = stablehlo.add %i, %one : !i
        stablehlo.return %next, %term : !i, !v
      }
      return %w#1 : !v)",
                    {{1, 2, 3, 4}, {3}}),
            (Arrays{{4, 8, 12, 16}}));
}

TEST(StableHlo, BroadcastsReorderAndExpand) {
  EXPECT_EQ(RunMain("(%x: tensor<2x1x2xf32>, %y: tensor<2xf32>) -> tensor<2x2x2xf32>", R"(
      %b = stablehlo.broadcast_in_dim %x, dims = [2, 1, 0] : (tensor<2x1x2xf32>) -> tensor<2x2x2xf32>
      %r = chlo.broadcast_add %b, %y : (tensor<2x2x2xf32>, tensor<2xf32>) -> tensor<2x2x2xf32>
      return %r : tensor<2x2x2xf32>)",
                    {{1, 2, 3, 4}, {10, 20}}),
            (Arrays{{11, 23, 11, 23, 12, 24, 12, 24}}));
}

TEST(StableHlo, ReducersMayBeWider) {
  EXPECT_EQ(RunMain("(%x: tensor<3xi8>) -> !i", R"(
      %zero = stablehlo.constant dense<0> : tensor<i8>
      %r = stablehlo.reduce(%x init: %zero) across dimensions = [0] : (tensor<3xi8>, tensor<i8>) -> !i
        reducer(%a: !i, %b: !i) {
          %s = stablehlo.add %a, %b : !i
          stablehlo.return %s : !i
        }
      return %r : !i)",
                    {{100, 100, 100}}),
            (Arrays{{300}}));
}

TEST(StableHlo, EinsumAndIndexSelect) {
  EXPECT_EQ(RunMain("(%x: tensor<2x2xf32>, %i: tensor<2x1xi32>) -> (tensor<2x2xf32>, "
                    "tensor<2xf32>, tensor<2x1xf32>)",
                    R"(
      %e = stablehlo.einsum %x, %x, config = "ab,bc->ca" : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
      %u = stablehlo.unary_einsum %x, config = "ab->b" : (tensor<2x2xf32>) -> tensor<2xf32>
      %s = "stablehlo.torch_index_select"(%x, %i) {dim = 1, batch_dims = 1} : (tensor<2x2xf32>, tensor<2x1xi32>) -> tensor<2x1xf32>
      return %e, %u, %s : tensor<2x2xf32>, tensor<2xf32>, tensor<2x1xf32>)",
                    {{1, 2, 3, 4}, {1, 0}}),
            (Arrays{{7, 15, 10, 22}, {4, 6}, {2, 3}}));
}

// The mean is 2 and the variance 3, so that the deviation with epsilon is 2.
TEST(StableHlo, BatchNorm) {
  const std::string types = "tensor<4x1xf32>, tensor<1xf32>, tensor<1xf32>";
  ExpectClose(
      RunMain("(%x: tensor<4x1xf32>, %s: tensor<1xf32>, %o: tensor<1xf32>, %g: tensor<4x1xf32>)",
              absl::StrCat(R"(
      %t:3 = "stablehlo.batch_norm_training"(%x, %s, %o) {epsilon = 1.0 : f32, feature_index = 1} : ()",
                           types, ") -> (", types, R"()
      %d:3 = "stablehlo.batch_norm_grad"(%x, %s, %t#1, %t#2, %g) {epsilon = 1.0 : f32, feature_index = 1} : ()",
                           types, ", tensor<1xf32>, tensor<4x1xf32>) -> (", types, R"()
      return %t#0, %t#1, %t#2, %d#0, %d#1, %d#2 : )",
                           types, ", ", types),
              {{1, 1, 1, 5}, {4}, {10}, {4, 0, 0, 0}}),
      {{8, 8, 8, 16}, {2}, {3}, {5.5, -2.5, -2.5, -0.5}, {-2}, {4}});
}

TEST(StableHlo, ScanRunsBackwardsFromItsCarry) {
  EXPECT_EQ(RunMain("(%x: tensor<5xf32>, %c: !f) -> (tensor<5xf32>, !f)", R"(
      %r:2 = chlo.scan(%x) inits (%c) dimension=0 attributes {is_associative = true, is_reverse = true} {
      ^bb0(%a: !f, %b: !f):
        %s = stablehlo.add %a, %b : !f
        stablehlo.return %s, %s : !f, !f
      } : (tensor<5xf32>, !f) -> (tensor<5xf32>, !f)
      return %r#0, %r#1 : tensor<5xf32>, !f)",
                    {{1, 2, 3, 4, 5}, {100}}),
            (Arrays{{115, 114, 112, 109, 105}, {115}}));
}

TEST(StableHlo, SmallChloOperations) {
  EXPECT_EQ(RunMain("(%x: !v, %z: tensor<complex<f32>>)", R"(
      %i = chlo.is_inf %x : !v -> tensor<4xi1>
      %n = chlo.is_neg_inf %x : !v -> tensor<4xi1>
      %l = "chlo.constant_like"(%x) {value = 2.5 : f32} : (!v) -> !v
      %c = chlo.conj %z : tensor<complex<f32>> -> tensor<complex<f32>>
      %s = chlo.square %z : tensor<complex<f32>> -> tensor<complex<f32>>
      return %i, %n, %l, %c, %s : tensor<4xi1>, tensor<4xi1>, !v, tensor<complex<f32>>, tensor<complex<f32>>)",
                    {{kInf, -kInf, kNan, 1}, {3, 2}}),
            (Arrays{{1, 1, 0, 0}, {0, 1, 0, 0}, {2.5, 2.5, 2.5, 2.5}, {3, -2}, {5, 12}}));
}

TEST(StableHlo, HighHalvesOfProducts) {
  EXPECT_EQ(RunMain("(%a: tensor<3xi64>, %b: tensor<3xi64>, %c: !i)", R"(
      %w = "chlo.mulhi"(%a, %b) : (tensor<3xi64>, tensor<3xi64>) -> tensor<3xi64>
      %n = "chlo.mulhi"(%c, %c) : (!i, !i) -> !i
      return %w, %n : tensor<3xi64>, !i)",
                    {{0x3p40, -0x3p40, -1}, {0x5p30, 0x5p30, 1}, {-0x3p20}}),
            (Arrays{{960, -960, -1}, {2304}}));
}

TEST(StableHlo, FmaKeepsTheWholeProduct) {
  EXPECT_EQ(RunMain("(%a: !f, %c: !f, %x: tensor<2xf64>, %z: tensor<2xf64>)", R"(
      %s = stablehlo.fma %a, %a, %c : !f
      %d = stablehlo.fma %x, %x, %z : tensor<2xf64>
      return %s, %d : !f, tensor<2xf64>)",
                    {{1 + 0x1p-20}, {-1 - 0x1p-19}, {1 + 0x1p-40, kInf}, {-1 - 0x1p-39, 1}}),
            (Arrays{{0x1p-40}, {0x1p-80, kInf}}));
}

TEST(StableHlo, FmaRoundsOnce) {
  // The sum is just above a tie, and rounding it to f64 first would make it one.
  EXPECT_EQ(RunMain("(%a: !f, %b: !f, %c: !f)", R"(
      %s = stablehlo.fma %a, %b, %c : !f
      return %s : !f)",
                    {{1 + 0x1p-12}, {1 + 0x1p-12}, {0x1p-80}}),
            (Arrays{{1 + 0x1p-11 + 0x1p-23}}));
}

TEST(StableHlo, PowersOfTwoAreExact) {
  EXPECT_EQ(RunMain("(%x: !v)", R"(
      %e = stablehlo.exp2 %x : !v
      %l = stablehlo.log2 %e : !v
      return %e, %l : !v, !v)",
                    {{-3, 0, 13, 100}}),
            (Arrays{{0.125, 1, 8192, 0x1p100}, {-3, 0, 13, 100}}));
}

TEST(StableHlo, AllToAllJoinsAlongAnotherDimension) {
  EXPECT_EQ(RunMain("(%x: tensor<2x2xf32>)", R"(
      %r = "stablehlo.all_to_all"(%x) {split_dimension = 1, concat_dimension = 0, split_count = 2,
          replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>} : (tensor<2x2xf32>) -> tensor<4x1xf32>
      return %r : tensor<4x1xf32>)",
                    {{1, 2, 3, 4, 5, 6, 7, 8}}, 2),
            (Arrays{{1, 3, 5, 7, 2, 4, 6, 8}}));
}

TEST(StableHlo, BroadcastFromARootThatDataGives) {
  EXPECT_EQ(RunMain("(%x: !f, %root: tensor<1xi32>)", R"(
      %r = "stablehlo.collective_broadcast"(%x, %root) {has_dynamic_root,
          replica_groups = dense<[[0, 2], [3, 1]]> : tensor<2x2xi64>} : (!f, tensor<1xi32>) -> !f
      return %r : !f)",
                    {{10, 11, 12, 13}, {1}}, 4),
            (Arrays{{12, 11, 12, 11}}));
}

TEST(StableHlo, SizesFollowTheInputs) {
  const std::string text = R"(
      func.func @main(%x: tensor<?xf32>, %start: tensor<1xi32>) -> tensor<?xf32> {
        %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xf32>) -> tensor<i32>
        %half = call @halve(%n) : (tensor<i32>) -> tensor<1xi32>
        %limit = stablehlo.add %start, %half : tensor<1xi32>
        %one = stablehlo.constant dense<1> : tensor<1xi32>
        %r = stablehlo.real_dynamic_slice %x, %start, %limit, %one : (tensor<?xf32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<?xf32>
        return %r : tensor<?xf32>
      }
      func.func private @halve(%n: tensor<i32>) -> tensor<1xi32> {
        %two = stablehlo.constant dense<2> : tensor<i32>
        %half = stablehlo.divide %n, %two : tensor<i32>
        %r = stablehlo.reshape %half : (tensor<i32>) -> tensor<1xi32>
        return %r : tensor<1xi32>
      })";
  RunOptions options{.inputs = {{0, 1, 2, 3, 4, 5, 6}, {2}}};
  options.compile.input_shapes = {Shape::Array(ElementType::kF32, {7}),
                                  Shape::Array(ElementType::kS32, {1})};
  EXPECT_EQ(RunProgram(text, options), (Arrays{{2, 3, 4}}));
}

}  // namespace
}  // namespace thunkrt::test
