#include "hlo/attribute_syntax.h"

#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "hlo/async.h"

namespace thunkrt::attribute_fields {
namespace {

using enum Opcode;

constexpr absl::string_view kPairsKey = "_xla_send_recv_source_target_pairs";

// "{1}", into the member `dimension`.
template <typename Attr>
void ReadDimension(Scanner& in, Attr& attr) {
  in.Expect('{');
  attr.dimension = in.Integer();
  in.Expect('}');
}

template <typename Attr>
void WriteDimension(const Attr& attr, std::string& out) {
  if (const std::optional<int64_t> dimension = attr.dimension) {
    absl::StrAppend(&out, "{", *dimension, "}");
  }
}

// Callees.

void ReadCalleeAt(Reader& reader, Instruction& to, size_t slot) {
  const size_t start = reader.in.Mark();
  const absl::string_view name = reader.in.Name();
  const auto found = reader.computations.find(name);
  if (slot >= to.callees.size()) to.callees.resize(slot + 1);
  if (found == reader.computations.end()) {
    reader.in.Fail(start, absl::StrCat("no computation '", name, "' is defined before this use"));
  } else if (to.callees[slot] != nullptr) {
    reader.in.Fail(start, "this branch is given twice");
  } else {
    to.callees[slot] = found->second;
  }
}

template <size_t kSlot>
Field Callee(absl::string_view name) {
  return {name, kRequired, [](Reader& reader, Instruction& to) { ReadCalleeAt(reader, to, kSlot); },
          [](const Writer& writer, const Instruction& from) {
            writer.write_name(*from.callees[kSlot]);
          }};
}

bool BranchesOnPred(const Instruction& conditional) {
  return conditional.callees.size() == 2 && !conditional.operands.empty() &&
         conditional.operands[0]->type() == ElementType::kPred;
}

template <size_t kSlot>
Field PredBranch(absl::string_view name) {
  return {name, kOptional, Callee<kSlot>(name).read,
          [](const Writer& writer, const Instruction& from) {
            if (BranchesOnPred(from)) writer.write_name(*from.callees[kSlot]);
          }};
}

void ReadCallees(Reader& reader, Instruction& to) {
  size_t slot = 0;
  reader.in.List('{', '}', [&] { ReadCalleeAt(reader, to, slot++); });
}

void WriteCallees(const Writer& writer, const Instruction& from) {
  if (from.callees.empty()) return;
  writer.out += '{';
  for (size_t i = 0; i < from.callees.size(); ++i) {
    if (i > 0) writer.out += ", ";
    writer.write_name(*from.callees[i]);
  }
  writer.out += '}';
}

void WriteBranches(const Writer& writer, const Instruction& from) {
  if (!BranchesOnPred(from)) WriteCallees(writer, from);
}

// Communication.

void ReadChannel(Scanner& in, CollectiveAttr& attr) {
  // XLA's serialised form and StableHLO both take 0 for no channel.
  if (const int64_t channel = in.Integer(); channel > 0) attr.channel = channel;
}

void WriteChannel(const CollectiveAttr& attr, std::string& out) {
  if (attr.channel) absl::StrAppend(&out, *attr.channel);
}

void ReadReplicaGroups(Reader& reader, Instruction& to) {
  Mutable<CollectiveAttr>(to).groups = ReadGroups(reader.in, reader.expanded_ids);
}

void ReadFrontendPairs(Scanner& in, CollectiveAttr& attr) {
  const size_t start = in.Mark();
  bool found = false;
  in.List('{', '}', [&] {
    const bool is_pairs = in.Name() == kPairsKey;
    in.Expect('=');
    if (!is_pairs) {
      in.SkipValue();
      return;
    }
    found = true;
    const bool is_quoted = in.Consume('"');
    attr.groups = ReadGroupLists(in);
    if (is_quoted) in.Expect('"');
  });
  if (!found) in.Fail(start, absl::StrCat("frontend_attributes must hold ", kPairsKey));
}

void WriteFrontendPairs(const CollectiveAttr& attr, std::string& out) {
  absl::StrAppend(&out, "{", kPairsKey, "=");
  WriteGroupLists(attr.groups, out);
  out += '}';
}

void ReadHostTransfer(Reader& reader, Instruction& /*to*/) {
  const size_t start = reader.in.Mark();
  if (ReadChoice(reader.in, kBools) != 0) reader.in.Fail(start, "host transfers are not supported");
}

void RefuseInPlacePermute(Reader& reader, Instruction& /*to*/) {
  reader.in.Fail(reader.in.Mark(), "the in-place form of collective-permute is not supported");
}

// Arithmetic.

// Only TOTALORDER says anything that the operands' type does not.
void ReadCompareType(Reader& reader, Instruction& to) {
  const ElementType type = to.operands.empty() ? ElementType::kF32 : to.operands[0]->type();
  const absl::string_view usual = IsFloat(RealType(type)) ? "FLOAT"
                                  : IsSigned(type)        ? "SIGNED"
                                                          : "UNSIGNED";
  Mutable<CompareAttr>(to).total_order =
      ReadChoice(reader.in, {usual, "TOTALORDER"}) == 1 && IsFloat(type);
}

// Newer versions of XLA write this in place of the type.
void ReadCompareOrder(Reader& reader, Instruction& to) {
  const size_t choice = ReadChoice(reader.in, {"TOTAL", "TOTALORDER", "PARTIAL", "PARTIALORDER"});
  Mutable<CompareAttr>(to).total_order =
      choice < 2 && !to.operands.empty() && IsFloat(to.operands[0]->type());
}

void WriteCompareType(const Writer& writer, const Instruction& from) {
  if (from.attr<CompareAttr>().total_order) writer.out += "TOTALORDER";
}

template <typename Attr>
void ReadPrecision(Scanner& in, Attr& product) {
  in.List('{', '}', [&] {
    const size_t choice =
        ReadChoice(in, {"highest", "HIGHEST", "high", "HIGH", "default", "DEFAULT"});
    product.highest_precision |= choice < 2;
  });
}

template <typename Attr>
void WritePrecision(const Attr& product, std::string& out) {
  if (product.highest_precision) out += "{highest,highest}";
}

void ReadAlgorithm(Scanner& in, DotAttr& dot) {
  constexpr auto kNames = std::to_array<absl::string_view>(
      {"unset", "dot_any_f8_any_f8_f32", "dot_any_f8_any_f8_f32_fast_accum", "dot_f16_f16_f16",
       "dot_f16_f16_f32", "dot_bf16_bf16_bf16", "dot_bf16_bf16_f32", "dot_bf16_bf16_f32_x3",
       "dot_bf16_bf16_f32_x6", "dot_bf16_bf16_f32_x9", "dot_tf32_tf32_f32", "dot_tf32_tf32_f32_x3",
       "dot_f32_f32_f32", "dot_f64_f64_f64"});
  if (const size_t choice = ReadChoice(in, kNames); choice > 0) {
    dot.algorithm = std::string(kNames[choice]);
  }
  dot.highest_precision |= dot.algorithm == "dot_f32_f32_f32";
}

void WriteAlgorithm(const DotAttr& dot, std::string& out) { out += dot.algorithm; }

// "s32[2]{0} {1, 2}", or a tuple of such in parentheses.
void SkipLiteral(Reader& reader, Instruction& /*to*/) {
  Scanner& in = reader.in;
  if (in.Peek() != '(') {
    in.Name();
    in.SkipValue();
    if (in.ConsumeAdjacent('{')) in.SkipToClose();
  }
  in.SkipValue();
}

void ReadDynamicSliceSizes(Reader& reader, Instruction& to) {
  const size_t start = reader.in.Mark();
  if (reader.in.Integers('{', '}') == to.dims()) return;
  reader.in.Fail(start, absl::StrCat("the sizes differ from the shape ", to.shape.ToString()));
}

void WriteDynamicSliceSizes(const Writer& writer, const Instruction& from) {
  WritePlain(from.dims(), writer.out);
}

// The table.

Syntax CommunicationSyntax(Opcode opcode) {
  using Attr = CollectiveAttr;
  const Field channel = Whole<Attr, ReadChannel, WriteChannel>("channel_id", kOptional);
  const Field groups = {"replica_groups", kOptional, ReadReplicaGroups,
                        Member<&Attr::groups>("").write};
  const Field global_ids = Member<&Attr::use_global_device_ids, kOptional>("use_global_device_ids");
  const Field dimension = Whole<Attr, ReadDimension<Attr>, WriteDimension<Attr>>(
      "dimensions", opcode == kAllToAll ? kOptional : kRequired);
  const Field mode = Skipped("mode");  // It follows from the channel and the kind of ids.
  const Field host_transfer = {"is_host_transfer", kOptional, ReadHostTransfer};
  switch (opcode) {
    case kAllGather:
      return {Attr(), {channel, groups, global_ids, dimension}};
    case kAllReduce:
      return {Attr(), {channel, groups, global_ids, Callee<0>("to_apply"), mode}};
    case kReduceScatter:
      return {Attr(), {channel, groups, global_ids, dimension, Callee<0>("to_apply"), mode}};
    case kAllToAll:
      return {Attr(), {channel, groups, dimension}};
    case kRaggedAllToAll:
      return {Attr(), {channel, groups, Skipped("dimensions")}};
    case kCollectivePermute:
      return {Attr(),
              {channel,
               Member<&Attr::groups>("source_target_pairs"),
               {"slice_sizes", kOptional, RefuseInPlacePermute}}};
    case kSend:
    case kRecv:
      return {
          Attr(),
          {channel, host_transfer,
           Whole<Attr, ReadFrontendPairs, WriteFrontendPairs>("frontend_attributes", kRequired)}};
    case kSendDone:
    case kRecvDone:
      return {Attr(), {channel, host_transfer}};
    default:
      return {Attr(), {channel, groups}};
  }
}

Syntax GatherSyntax() {
  using Attr = IndexingAttr;
  return {Attr(),
          {Member<&Attr::window_dims>("offset_dims"),
           Member<&Attr::collapsed_dims>("collapsed_slice_dims"),
           Member<&Attr::index_map>("start_index_map"),
           Member<&Attr::operand_batching, kOptional>("operand_batching_dims"),
           Member<&Attr::indices_batching, kOptional>("start_indices_batching_dims"),
           Member<&Attr::index_vector_dim>("index_vector_dim"),
           Member<&Attr::slice_sizes>("slice_sizes")}};
}

Syntax ScatterSyntax() {
  using Attr = IndexingAttr;
  return {Attr(),
          {Member<&Attr::window_dims>("update_window_dims"),
           Member<&Attr::collapsed_dims>("inserted_window_dims"),
           Member<&Attr::index_map>("scatter_dims_to_operand_dims"),
           Member<&Attr::operand_batching, kOptional>("input_batching_dims"),
           Member<&Attr::indices_batching, kOptional>("scatter_indices_batching_dims"),
           Member<&Attr::index_vector_dim>("index_vector_dim"), Callee<0>("to_apply")}};
}

template <typename Attr>
Field OperandPrecision() {
  return Whole<Attr, ReadPrecision<Attr>, WritePrecision<Attr>>("operand_precision", kOptional);
}

Syntax DotSyntax() {
  return {DotAttr(),
          {Member<&DotAttr::lhs_batch, kOptional>("lhs_batch_dims"),
           Member<&DotAttr::lhs_contracting, kOptional>("lhs_contracting_dims"),
           Member<&DotAttr::rhs_batch, kOptional>("rhs_batch_dims"),
           Member<&DotAttr::rhs_contracting, kOptional>("rhs_contracting_dims"),
           OperandPrecision<DotAttr>(),
           Whole<DotAttr, ReadAlgorithm, WriteAlgorithm>("algorithm", kOptional)}};
}

Syntax RaggedDotSyntax() {
  std::vector<Field> fields = DotSyntax().fields;
  fields.push_back(Member<&RaggedDotAttr::lhs_ragged>("lhs_ragged_dims"));
  fields.push_back(Member<&RaggedDotAttr::rhs_group, kOptional>("rhs_group_dims"));
  return {RaggedDotAttr(), std::move(fields)};
}

Syntax ConvolutionSyntax(Presence labels) {
  using Attr = ConvolutionGeometry;
  return {Attr(),
          {Member<&Attr::window, kOptional>("window"),
           Whole<Attr, ReadDimLabels, WriteDimLabels>("dim_labels", labels),
           Member<&Attr::feature_group_count, kOptional>("feature_group_count"),
           Member<&Attr::batch_group_count, kOptional>("batch_group_count"), Skipped("algorithm"),
           Skipped("conv_kind"), Skipped("convolution_kind"), OperandPrecision<Attr>()}};
}

Syntax CustomCallSyntax() {
  using Attr = CustomCallAttr;
  std::vector<Field> fields = ConvolutionSyntax(kOptional).fields;
  fields.insert(fields.end(),
                {Member<&Attr::target>("custom_call_target"),
                 Member<&Attr::has_side_effect, kOptional>("custom_call_has_side_effect"),
                 {"called_computations", kOptional, ReadCallees, WriteCallees},
                 {"to_apply", kOptional, Callee<0>("").read},
                 Member<&Attr::backend_config, kOptional>("backend_config"),
                 {"literal", kOptional, SkipLiteral},
                 Skipped("api_version"),
                 Skipped("operand_layout_constraints"),
                 Skipped("padding_type"),
                 Skipped("schedule")});
  return {Attr(), std::move(fields)};
}

Syntax TriangularSolveSyntax() {
  using Attr = TriangularAttr;
  return {
      Attr(),
      {Member<&Attr::left_side, kOptional>("left_side"), Member<&Attr::lower, kOptional>("lower"),
       Member<&Attr::unit_diagonal, kOptional>("unit_diagonal"),
       Member<&Attr::transpose, kOptional>("transpose_a")}};
}

Syntax MakeSyntax(Opcode opcode) {
  if (Communicates(opcode)) return CommunicationSyntax(opcode);
  const Field dimensions = Member<&DimensionsAttr::dimensions>("dimensions");
  const Field window = Whole<Window, ReadWindow, WriteWindow>("window", kOptional);
  const Field to_apply = Callee<0>("to_apply");
  switch (opcode) {
    case kAsync:
      return {{}, {Callee<0>("calls")}};
    case kBatchNormGrad:
    case kBatchNormInference:
    case kBatchNormTraining:
      return {BatchNormAttr(),
              {Member<&BatchNormAttr::epsilon>("epsilon"),
               Member<&BatchNormAttr::feature_index>("feature_index")}};
    case kBroadcast:
      return {DimensionsAttr(), {{dimensions.name, kOptional, dimensions.read, dimensions.write}}};
    case kConcatenate:
    case kGetDimensionSize:
    case kReverse:
    case kTranspose:
      return {DimensionsAttr(), {dimensions}};
    case kCall:
      return {{}, {to_apply}};
    case kCholesky:
      return {TriangularAttr(), {Member<&TriangularAttr::lower, kOptional>("lower")}};
    case kCompare:
      return {CompareAttr(),
              {Member<&CompareAttr::direction>("direction"),
               {"type", kOptional, ReadCompareType, WriteCompareType},
               {"order", kOptional, ReadCompareOrder}}};
    case kConditional:
      return {{},
              {PredBranch<0>("true_computation"),
               PredBranch<1>("false_computation"),
               {"branch_computations", kOptional, ReadCallees, WriteBranches}}};
    case kConvolution:
      return ConvolutionSyntax(kRequired);
    case kCustomCall:
      return CustomCallSyntax();
    case kDomain:
      return {{}, {Skipped("domain")}};
    case kDot:
      return DotSyntax();
    case kDynamicSlice:
      return {{},
              {{"dynamic_slice_sizes", kRequired, ReadDynamicSliceSizes, WriteDynamicSliceSizes}}};
    case kFft:
      return {FftAttr(),
              {Member<&FftAttr::kind>("fft_type"), Member<&FftAttr::lengths>("fft_length")}};
    case kFusion:
      return {FusionAttr(), {Member<&FusionAttr::kind>("kind"), Callee<0>("calls")}};
    case kGather:
      return GatherSyntax();
    case kGetTupleElement:
      return {IndexAttr(), {Member<&IndexAttr::index>("index")}};
    case kIota:
      return {IndexAttr(), {Member<&IndexAttr::index>("iota_dimension")}};
    case kMap:
      return {DimensionsAttr(),
              {Member<&DimensionsAttr::dimensions, kOptional>("dimensions"), to_apply}};
    case kPad:
      return {PadAttr(), {Whole<PadAttr, ReadPadding, WritePadding>("padding", kOptional)}};
    case kRaggedDot:
      return RaggedDotSyntax();
    case kReducePrecision:
      return {PrecisionAttr(),
              {Member<&PrecisionAttr::exponent_bits>("exponent_bits"),
               Member<&PrecisionAttr::mantissa_bits>("mantissa_bits")}};
    case kRng:
      return {RngAttr(), {Member<&RngAttr::kind>("distribution")}};
    case kRngBitGenerator:
      return {RngAttr(), {Member<&RngAttr::kind>("algorithm")}};
    case kRngGetAndUpdateState:
      return {{}, {Skipped("delta")}};
    case kReduce:
    case kSort:
      return {DimensionsAttr(), {dimensions, to_apply}};
    case kReduceWindow:
      return {Window(), {window, to_apply}};
    case kScan:
      return {ScanAttr(),
              {Whole<ScanAttr, ReadDimension<ScanAttr>, WriteDimension<ScanAttr>>("dimensions",
                                                                                  kRequired),
               Member<&ScanAttr::carry_count>("num_carries"),
               Member<&ScanAttr::reverse, kOptional>("is_reverse"), to_apply}};
    case kScatter:
      return ScatterSyntax();
    case kSelectAndScatter:
      return {Window(), {window, Callee<0>("select"), Callee<1>("scatter")}};
    case kSlice:
      return {SliceAttr(), {Whole<SliceAttr, ReadSlice, WriteSlice>("slice", kRequired)}};
    case kTopK:
      return {TopKAttr(),
              {Member<&TopKAttr::k>("k"), Member<&TopKAttr::largest, kOptional>("largest")}};
    case kTriangularSolve:
      return TriangularSolveSyntax();
    case kWhile:
      return {{}, {Callee<0>("condition"), Callee<1>("body")}};
    default:
      return {};
  }
}

}  // namespace

const Syntax& SyntaxOf(const Instruction& instruction) {
  static const std::vector<Syntax> kByOpcode = [] {
    std::vector<Syntax> table(kOpcodeCount);
    for (int i = 0; i < kOpcodeCount; ++i) table[i] = MakeSyntax(static_cast<Opcode>(i));
    return table;
  }();
  // Some versions of XLA repeat these from the start.
  static const Syntax kAfterStart = {{}, {Skipped("calls"), Skipped("channel_id")}};
  if (FollowsStart(instruction)) return kAfterStart;
  return kByOpcode[static_cast<size_t>(instruction.opcode)];
}

}  // namespace thunkrt::attribute_fields
