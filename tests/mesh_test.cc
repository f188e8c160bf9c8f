// Whole-mesh programs. The harness passes and returns their global arrays.
#include <numeric>
#include <string>

#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/harness.h"

namespace thunkrt::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

Numbers Count(int count) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

// In all of these, ' stands for the quotes of Shardy's text.
std::string OnMesh(const std::string& body, const std::string& computations = "",
                   const std::string& mesh = "['x'=2, 'y'=2]") {
  const std::string header =
      absl::Substitute("HloModule test, frontend_attributes={xla.sdy.meshes={m = #sdy.mesh<$0>}}",
                       absl::StrReplaceAll(mesh, {{"'", "\""}}));
  return absl::StrReplaceAll(Entry(body, computations),
                             {{"HloModule test", header}, {"'", "\\\""}});
}

std::string Edge(const char* target, const char* side, const std::string& operand,
                 const std::string& sharding, const std::string& axes) {
  return absl::Substitute(
      R"(custom-call($0), custom_call_target="xla.sdy.$1", frontend_attributes={)"
      R"(xla.sdy.$2_shardings="#sdy.sharding_per_value<[<@m, $3>]>",)"
      R"(xla.sdy.manual_axes="#sdy<manual_axes{$4}>"})",
      operand, target, side, sharding, axes);
}

// `to`, of shape `whole`, is a shard_map of `body` over `from`.
struct Region {
  std::string from = "p";
  std::string to = "out";
  std::string body = "add_id";
  std::string tile = "f32[2]";
  std::string whole = "f32[8]";
  std::string in = "[{'x', 'y'}]";
  std::string out = in;
  std::string axes = "'x', 'y'";

  std::string Text() const {
    return absl::Substitute("\n$0.in = $1 $2\n$0.call = $1 call($0.in), to_apply=$3\n$0 = $4 $5\n",
                            to, tile, Edge("GlobalToLocalShape", "in", from, in, axes), body, whole,
                            Edge("LocalToGlobalShape", "out", to + ".call", out, axes));
  }
};

// Adds 100 times the device's number.
constexpr const char* kAddId = R"(
add_id {
  a = f32[2] parameter(0)
  id = u32[] partition-id()
  f = f32[] convert(id)
  hundred = f32[] constant(100)
  scaled = f32[] multiply(f, hundred)
  wide = f32[2] broadcast(scaled), dimensions={}
  ROOT sum = f32[2] add(a, wide)
})";

constexpr const char* kTiledParameter = "p = f32[8] parameter(0), sharding={devices=[4]<=[4]}\n";

void ExpectResult(const std::string& text, const Numbers& input, const Numbers& expected) {
  for (const bool optimize : {true, false}) {
    EXPECT_THAT(RunProgram(text, {.compile = {.slices = optimize ? 2 : 1, .optimize = optimize},
                                  .inputs = {input}}),
                ElementsAre(expected));
  }
}

std::string Compiled(const std::string& text, Stage stage = Stage::kHlo) {
  const absl::StatusOr<std::string> described = DescribeStage(text, {}, Backend::kHost, stage);
  EXPECT_TRUE(described.ok()) << described.status();
  return described.value_or("");
}

std::string Refusal(const std::string& text) {
  return std::string(TryRun(text).status().message());
}

TEST(Mesh, RegionsWithTheSameTilesNeedNoGather) {
  const std::string regions = Region{.to = "mid"}.Text() + Region{.from = "mid"}.Text();
  for (const char* parameter : {kTiledParameter, "p = f32[8] parameter(0)"}) {
    const std::string text = OnMesh(parameter + regions, kAddId);
    ExpectResult(text, Count(8), {0, 1, 202, 203, 404, 405, 606, 607});
    EXPECT_THAT(Compiled(text), Not(HasSubstr("all-gather")));
    EXPECT_THAT(Compiled(text), Not(HasSubstr("dynamic-slice")));
  }
}

TEST(Mesh, TilesFollowTheOrderOfAxesAndDevices) {
  const Numbers swapped = {0, 1, 202, 203, 104, 105, 306, 307};
  ExpectResult(OnMesh(kTiledParameter + Region{.in = "[{'y', 'x', ?}p1]"}.Text(), kAddId), Count(8),
               swapped);
  ExpectResult(
      OnMesh(kTiledParameter + Region{}.Text(), kAddId, "['x'=2, 'y'=2], device_ids=[0, 2, 1, 3]"),
      Count(8), swapped);
  ExpectResult(
      OnMesh(kTiledParameter + Region{.in = "[{'x':(2)2, 'x':(1)2}]", .axes = "'x'"}.Text(), kAddId,
             "['x'=4]"),
      Count(8), swapped);
}

TEST(Mesh, GspmdSpellsRegionsToo) {
  ExpectResult(Entry(R"(
    p = f32[8] parameter(0), sharding={replicated}
    a = f32[8] custom-call(p), custom_call_target="Sharding", sharding={devices=[4]3,2,1,0}
    b = f32[2] custom-call(a), custom_call_target="SPMDFullToShardShape", sharding={manual}
    c = f32[2] call(b), to_apply=add_id
    d = f32[2] custom-call(c), custom_call_target="Sharding", sharding={manual}
    e = f32[4] custom-call(d), custom_call_target="SPMDShardToFullShape",
        sharding={devices=[2,2]<=[2,2]T(1,0) last_tile_dim_replicate}
    ROOT f = f32[4] custom-call(e), custom_call_target="Sharding", sharding={unknown shard_as 0})",
                     kAddId),
               Count(8), {6, 7, 104, 105});
}

TEST(Mesh, UnevenTilesArePadded) {
  const std::string text = Entry(R"(
    p = f32[3,3] parameter(0), sharding={devices=[2,4]<=[8]}
    t = f32[3,3] transpose(p), dimensions={1,0}
    ROOT r = f32[3,3] custom-call(t), custom_call_target="Sharding",
        sharding={devices=[2,2,2]<=[2,4]T(1,0) last_tile_dims={replicated}})");
  ExpectResult(text, Count(9), {0, 3, 6, 1, 4, 7, 2, 5, 8});
  EXPECT_THAT(Compiled(text, Stage::kSignature), HasSubstr("f32[3,3] in 2x4 tiles of f32[2,1]"));
}

TEST(Mesh, AGatherOfTilesWithCopiesIsPrintedAsValidInput) {
  const std::string text = Entry(R"(
    p = f32[4] parameter(0), sharding={devices=[2,2]<=[4] last_tile_dim_replicate}
    s = f32[4] custom-call(p), custom_call_target="Sharding", sharding={replicated}
    ROOT r = f32[4] reverse(s), dimensions={0}, sharding={replicated})");
  RunOptions options = {.compile = {.partitions = 4, .shapes = ShapeScope::kLocal},
                        .inputs = {{0, 1, 0, 1, 2, 3, 2, 3}}};
  EXPECT_THAT(RunProgram(Compiled(text, Stage::kHlo), options),
              ElementsAre(Numbers{3, 2, 1, 0, 3, 2, 1, 0, 3, 2, 1, 0, 3, 2, 1, 0}));
}

TEST(Mesh, CodeOutsideRegionsTakesNoMemoryForEachDevice) {
  const std::string text = Entry(R"(
    p = f32[64,64] parameter(0), sharding={devices=[8,8]<=[64]}
    w = f32[64,64] parameter(1), sharding={replicated}
    d = f32[64,64] dot(p, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    s = f32[64,64] custom-call(d), custom_call_target="Sharding", sharding={replicated}
    ROOT t = f32[64,64] tanh(s), sharding={devices=[64,1]<=[64]})");
  const std::string buffers = Compiled(text, Stage::kBuffers);
  EXPECT_THAT(buffers, HasSubstr("temp: 0 bytes"));
  EXPECT_THAT(buffers, Not(HasSubstr("shared: 0 bytes")));
  const Client client = Client::Create({.backend = Backend::kHost}).value();
  const Executable executable = client.Compile(text, {}).value();
  EXPECT_TRUE(executable.signature().unpartitioned);
  std::vector<DeviceArray> dealt_out;
  for (const Shape& shape : executable.parameters()) {
    dealt_out.push_back(
        executable.Upload(shape, std::vector<std::byte>(shape.byte_size() * 64)).value());
  }
  EXPECT_THAT(executable.Execute(dealt_out).status().message(), HasSubstr("must be one array"));
}

TEST(Mesh, AFalseClaimOfCopiesGivesTheFirstDevicesValue) {
  const auto text = [](const char* whole, const char* out) {
    return OnMesh(kTiledParameter + Region{.whole = whole, .out = out}.Text() +
                      absl::StrCat("ROOT n = ", whole, " negate(out)"),
                  kAddId);
  };
  ExpectResult(text("f32[2]", "[{}]"), Count(8), {0, -1});
  ExpectResult(text("f32[4]", "[{'x'}]"), Count(8), {0, -1, -204, -205});
}

TEST(Mesh, AProvenClaimNeedsNoBroadcast) {
  const std::string text =
      OnMesh(kTiledParameter + Region{.body = "psum", .whole = "f32[2]", .out = "[{}]"}.Text(), R"(
    psum {
      a = f32[2] parameter(0)
      ROOT s = f32[2] all-reduce(a), channel_id=1, replica_groups={{0,1,2,3}},
          use_global_device_ids=true, to_apply=add_f32
    })");
  ExpectResult(text, Count(8), {12, 16});
  EXPECT_THAT(Compiled(text), Not(HasSubstr("collective-broadcast")));
}

TEST(Mesh, UnreducedArraysAreSums) {
  const Region region = {.whole = "f32[4]", .in = "[{'x'}], unreduced={'y'}"};
  ExpectResult(OnMesh("p = f32[4] parameter(0)" + region.Text(), kAddId), Count(4),
               {100, 101, 502, 503});
}

TEST(Mesh, ANestedRegionGathersWithinItsOuterTile) {
  const std::string outer = "outer {\np = f32[4] parameter(0)" +
                            Region{.whole = "f32[4]", .in = "[{'y'}]", .axes = "'y'"}.Text() +
                            "ROOT r = f32[4] reverse(out), dimensions={0}\n}";
  const Region region = {.body = "outer", .tile = "f32[4]", .in = "[{'x', 'y'}]", .axes = "'x'"};
  ExpectResult(OnMesh(kTiledParameter + region.Text(), kAddId + outer), Count(8),
               {103, 102, 1, 0, 307, 306, 205, 204});
}

TEST(Mesh, TilesPassThroughLoopsAndBranches) {
  const std::string computations =
      absl::StrCat(kAddId, "\nmapped {\np = f32[8] parameter(0)", Region{}.Text(), "}", R"(
    same { ROOT p = f32[8] parameter(0) }
    more {
      s = (s32[], f32[8]) parameter(0)
      i = s32[] get-tuple-element(s), index=0
      three = s32[] constant(3)
      ROOT less = pred[] compare(i, three), direction=LT
    }
    step {
      s = (s32[], f32[8]) parameter(0)
      i = s32[] get-tuple-element(s), index=0
      a = f32[8] get-tuple-element(s), index=1
      b = f32[8] conditional(i, a, a), branch_computations={same, mapped}
      one = s32[] constant(1)
      next = s32[] add(i, one)
      ROOT t = (s32[], f32[8]) tuple(next, b)
    })");
  const std::string text = OnMesh(absl::StrCat(kTiledParameter, R"(
    zero = s32[] constant(0)
    start = (s32[], f32[8]) tuple(zero, p)
    end = (s32[], f32[8]) while(start), condition=more, body=step
    ROOT r = f32[8] get-tuple-element(end), index=1)"),
                                  computations);
  ExpectResult(text, Count(8), {0, 1, 202, 203, 404, 405, 606, 607});
  EXPECT_THAT(Compiled(text), Not(HasSubstr("all-gather")));
}

TEST(Mesh, ElementwiseWorkStaysInTiles) {
  const std::string text = OnMesh(
      absl::StrCat(kTiledParameter, R"(
    two = f32[] constant(2)
    twos = f32[8] broadcast(two), dimensions={}
    doubled = f32[8] multiply(p, twos))",
                   Region{.from = "doubled"}.Text(), "ROOT r = f32[8] clamp(two, out, doubled)"),
      kAddId);
  ExpectResult(text, Count(8), {0, 2, 4, 6, 8, 10, 12, 14});
  EXPECT_THAT(Compiled(text), Not(HasSubstr("all-gather")));
  EXPECT_THAT(Compiled(text), Not(HasSubstr("dynamic-slice")));
}

TEST(Mesh, AGatherMovesOneCopyOfEachTile) {
  const std::string text = Entry(R"(
    p = f32[3,2] parameter(0), sharding={devices=[1,2,32]<=[32,2]T(1,0) last_tile_dim_replicate}
    r = f32[3,2] reverse(p), dimensions={1}
    ROOT s = f32[3,2] custom-call(r), custom_call_target="Sharding", sharding={replicated})");
  EXPECT_THAT(RunProgram(text, {.compile = {.slices = 4}, .inputs = {Count(6)}}),
              ElementsAre(Numbers{1, 0, 3, 2, 5, 4}));
  const std::string buffers = Compiled(text, Stage::kBuffers);
  EXPECT_THAT(buffers, HasSubstr("f32[3,2,1]"));
  EXPECT_THAT(buffers, Not(HasSubstr("f32[3,64,1]")));
}

// A program for 6 devices, and its signature. python/tests compares many more with XLA's.
std::string Propagated(const std::string& body) {
  return Compiled(Entry(R"(
    x = f32[6,12] parameter(0), sharding={devices=[3,2]<=[6]}
    p = f32[6,12] custom-call(x), custom_call_target="Sharding", sharding={unknown}
    )" + body),
                  Stage::kSignature);
}

TEST(Propagation, FollowsDimensions) {
  for (const auto& [body, expected] : std::vector<std::pair<std::string, std::string>>{
           {"f32[12,6] transpose(p), dimensions={1,0}", "f32[12,6] in 2x3 tiles"},
           {"f32[6,2,6] reshape(p)", "f32[6,2,6] in 3x2x1 tiles"},
           {"f32[72] reshape(p)", "f32[72] in 3 tiles"},
           {"f32[6,3,4] reshape(p)", "f32[6,3,4] in 3x1x1 tiles"},
           {"f32[6,4,12] broadcast(p), dimensions={0,2}", "f32[6,4,12] in 3x1x2 tiles"},
           {"f32[4,12] slice(p), slice={[0:4], [0:12]}", "f32[4,12] in 1x2 tiles"},
           {"f32[6,6] dot(p, p), lhs_contracting_dims={1}, rhs_contracting_dims={1}",
            "f32[6,6] in 3x1 tiles"}}) {
    EXPECT_THAT(Propagated("ROOT r = " + body), HasSubstr("result 0  " + expected));
  }
}

TEST(Propagation, ReachesParametersAndOpenDimensionsOnly) {
  const auto hinted = [](const char* config) {
    return Propagated(absl::Substitute(R"(q = f32[6,12] parameter(1)
        s = f32[6,12] add(p, q)
        t = f32[6,12] custom-call(s), custom_call_target="Sharding", sharding={replicated},
            backend_config="$0"
        ROOT r = f32[6,12] negate(t))",
                                       config));
  };
  EXPECT_THAT(hinted("unspecified_dims=[1]"), HasSubstr("result 0  f32[6,12] in 1x2 tiles"));
  EXPECT_THAT(hinted("unspecified_dims=[1]"), HasSubstr("q  f32[6,12] in 3x2 tiles"));
  EXPECT_THAT(hinted(""), HasSubstr("q  f32[6,12]\nresult 0  f32[6,12]\n"));
}

TEST(Propagation, DevicesInNoMeshOrderKeepTheirTiles) {
  const std::string text = Entry(R"(
    p = f32[8] parameter(0), sharding={devices=[4]3,0,1,2}
    s = f32[8] custom-call(p), custom_call_target="Sharding", sharding={unknown}
    ROOT r = f32[8] negate(s))");
  ExpectResult(text, Count(8), {0, -1, -2, -3, -4, -5, -6, -7});
  EXPECT_THAT(Compiled(text), Not(HasSubstr("all-gather")));
}

TEST(Mesh, ARegionInAReducerIsRefused) {
  const Region region = {.body = "same", .tile = "f32[]", .whole = "f32[]", .in = "[]"};
  const std::string computations = absl::StrCat(
      "same { ROOT p = f32[] parameter(0) }\nfold {\np = f32[] parameter(0)\nq = f32[] "
      "parameter(1)",
      region.Text(), "}");
  EXPECT_THAT(Refusal(OnMesh(absl::StrCat(kTiledParameter, R"(zero = f32[] constant(0)
                  ROOT r = f32[] reduce(p, zero), dimensions={0}, to_apply=fold)"),
                             computations)),
              HasSubstr("in 'out.in': a shard_map or pmap region cannot stand in"));
}

TEST(Signature, HasTheDonorsAndTokensOfHlo) {
  const Client client = Client::Create({.backend = Backend::kHost}).value();
  const Signature signature = client
                                  .Compile(R"(
    HloModule m, input_output_alias={ {0}: (1, {2}, may-alias) }, buffer_donor={ (2, {}), (7, {}) }
    ENTRY e {
      t = token[] parameter(0)
      p = (f32[2], token[], f32[2]) parameter(1)
      q = f32[2] parameter(2)
      ROOT r = (f32[2], token[]) tuple(q, t)
    })",
                                           {})
                                  .value()
                                  .signature();
  EXPECT_THAT(signature.token_parameters, ElementsAre(0, 2));
  EXPECT_THAT(signature.token_results, ElementsAre(1));
  const auto donates = [](bool donor) { return testing::Field(&Signature::Array::donor, donor); };
  EXPECT_THAT(signature.parameters, ElementsAre(donates(false), donates(true), donates(true)));
}

TEST(Signature, HasTheDonorsAndMemoryKindsOfStablehlo) {
  const Client client = Client::Create({.backend = Backend::kHost}).value();
  const Signature signature = client
                                  .Compile(R"(
    func.func @main(%t: !stablehlo.token, %a: tensor<2xf32> {tf.aliasing_output = 0 : i32},
                    %b: tensor<2xf32> {jax.buffer_donor = true},
                    %c: tensor<2xf32> {mhlo.memory_kind = "pinned_host"})
        -> (!stablehlo.token, tensor<2xf32> {mhlo.memory_kind = "device"}) {
      return %t, %a : !stablehlo.token, tensor<2xf32>
    })",
                                           {})
                                  .value()
                                  .signature();
  ASSERT_EQ(signature.parameters.size(), 3);
  EXPECT_TRUE(signature.parameters[0].donor && signature.parameters[1].donor);
  EXPECT_FALSE(signature.parameters[2].donor);
  EXPECT_EQ(signature.parameters[2].memory_kind, "pinned_host");
  EXPECT_EQ(signature.results[0].memory_kind, "device");
  EXPECT_THAT(signature.token_results, ElementsAre(0));
}

TEST(Errors, NameTheUsersInnermostLineThroughCalls) {
  const auto refusal = [](const char* op) {
    return Refusal(absl::Substitute(R"mlir(
      func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
        %0 = call @inner(%x) : (tensor<2xf32>) -> tensor<2xf32> loc("jit(inner)"(callsite(
            "f"("/lib/jax/_src/lax.py":9:1) at callsite("g"("model.py":4:2) at "h"("a.py":1:1)))))
        return %0 : tensor<2xf32>
      }
      func.func private @inner(%x: tensor<2xf32>) -> tensor<2xf32> {
        %0 = $0 : (tensor<2xf32>) -> tensor<2xf32> loc("jit(inner)/magic")
        return %0 : tensor<2xf32>
      })mlir",
                                    op));
  };
  EXPECT_THAT(refusal(R"("stablehlo.add"(%x))"),
              HasSubstr(":8:14: in 'magic.0' (from model.py:4:2)"));
  EXPECT_THAT(refusal("stablehlo.custom_call @nothing(%x)"),
              HasSubstr(":8:14, from model.py:4:2)"));
}

TEST(Mesh, BadShardingsAreRefused) {
  for (const auto& [sharding, cause] :
       std::vector<std::pair<std::string, std::string>>{{"[{'z'}]", "no such axis"},
                                                        {"[{'x', 'x'}]", "twice"},
                                                        {"[{'x'}]", "into f32[4], not f32[2]"},
                                                        {"[{'x'}, {'y'}]", "rank 2"},
                                                        {"[{'x':(1)3}]", "does not divide"},
                                                        {"[{'x'", "expected"}}) {
    EXPECT_THAT(Refusal(OnMesh(kTiledParameter + Region{.in = sharding}.Text(), kAddId)),
                testing::AllOf(HasSubstr("out.in"), HasSubstr(cause)));
  }
  for (const auto& [sharding, cause] : std::vector<std::pair<std::string, std::string>>{
           {"{devices=[4]0,1,2,2}", "once"},
           {"{devices=[4]<=[2]}", "once"},
           {"{devices=[0]<=[0]}", "positive"},
           {"{devices=[2]<=[2]}", "2 devices, but the program has 4"},
           {"{devices=[4]<=[4] last_tile_dims={manual, replicated}}", "too few"},
           {"{{replicated}, {replicated}}", "2 shardings"},
           {"{scattered}", "expected"}}) {
    EXPECT_THAT(
        Refusal(OnMesh("p = f32[8] parameter(0), sharding=" + sharding + Region{}.Text(), kAddId)),
        testing::AllOf(HasSubstr("'p'"), HasSubstr(cause)));
  }
}

TEST(ProgramKind, PerDeviceCodeBesideAPartitioningCallIsNotGuessed) {
  const std::string text = Entry(R"(id = u32[] partition-id()
      r = u32[] custom-call(id), custom_call_target="Sharding", sharding={replicated})");
  EXPECT_THAT(TryRun(text, {.compile = {.partitions = 2}}).status().message(),
              HasSubstr("--shapes"));
  EXPECT_THAT(RunProgram(text, {.compile = {.partitions = 2, .shapes = ShapeScope::kLocal}}),
              ElementsAre(Numbers{0, 1}));
}

}  // namespace
}  // namespace thunkrt::test
