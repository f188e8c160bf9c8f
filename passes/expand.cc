#include "passes/expand.h"

#include <algorithm>

#include "base/status.h"
#include "passes/builder.h"
#include "passes/expand_parallel.h"
#include "passes/expand_selection.h"
#include "passes/kernel_shape.h"
#include "passes/patterns.h"

namespace thunkrt {
namespace {

using enum Opcode;

constexpr size_t kMaxConcatenateOperands = 16;
constexpr int64_t kMinSplitReductionElements = 1 << 18;
constexpr int64_t kMaxSplitReductionResults = 1 << 14;
constexpr int64_t kMaxColumnSumLength = 4096;
constexpr int64_t kMaxReductionParts = 256;

// Where an instruction will run.
struct Launch {
  Platform platform;
  int64_t replicas;
};

bool IsEmpty(const Instruction* instruction) {
  return instruction->shape.is_array() && instruction->shape.element_count() == 0;
}

// Gives each array of `shape` from `make`, as a tuple if `shape` is one.
Instruction* ForEachResult(Builder& builder, const Shape& shape,
                           const std::function<Instruction*(size_t, const Shape&)>& make) {
  if (!shape.is_tuple()) return make(0, shape);
  Instructions results;
  for (const Shape& element : shape.elements) results.push_back(make(results.size(), element));
  return builder.Tuple(results);
}

// After this, no kernel writes an empty array or depends on the contents of one.
Instruction* ExpandEmpty(Builder& builder, const Instruction& instruction,
                         const Instructions& operands) {
  const Shape& shape = instruction.shape;
  const auto fill = [&](const std::function<Instruction*(size_t)>& scalar) {
    return ForEachResult(builder, shape, [&](size_t i, const Shape& result) {
      return builder.Broadcast(builder.Convert(scalar(i), result.type), result.dims, {});
    });
  };
  if (Product(ResultDims(instruction)) == 0) {
    return ForEachResult(builder, shape, [&](size_t, const Shape& result) {
      return builder.Constant({Shape::Array(result.type, result.dims), ""});
    });
  }
  if (std::ranges::none_of(operands, IsEmpty)) return nullptr;
  switch (instruction.opcode) {
    case kReduce:
    case kReduceWindow:
    case kPad:
      return fill([&](size_t i) { return operands[operands.size() / 2 + i]; });
    case kSelectAndScatter:
      return fill([&](size_t) { return operands[2]; });
    case kGather:
      if (!IsEmpty(operands[0])) return nullptr;
      [[fallthrough]];
    case kDot:
    case kConvolution:
      return builder.Splat(Literal::FromInteger(shape.type, 0), shape.dims);
    case kScatter:
      if (!IsEmpty(operands.back())) return nullptr;
      [[fallthrough]];
    case kDynamicUpdateSlice:
      return ForEachResult(builder, shape, [&](size_t i, const Shape&) { return operands[i]; });
    default:
      return nullptr;
  }
}

Instruction* ExpandConcatenate(Builder& builder, Instructions pieces, int64_t dimension) {
  std::erase_if(pieces, IsEmpty);
  while (pieces.size() > kMaxConcatenateOperands) {
    Instructions joined;
    for (size_t i = 0; i < pieces.size(); i += kMaxConcatenateOperands) {
      const size_t end = std::min(pieces.size(), i + kMaxConcatenateOperands);
      joined.push_back(builder.Concatenate({pieces.data() + i, pieces.data() + end}, dimension));
    }
    pieces = joined;
  }
  return builder.Concatenate(pieces, dimension);
}

Instruction* ExpandElementwise(Builder& builder, const Instruction& instruction,
                               Instructions operands) {
  for (Instruction*& operand : operands) {
    if (operand->shape.rank() == 0) operand = builder.Broadcast(operand, instruction.dims(), {});
  }
  return builder.Clone(instruction, operands);
}

// The narrow elements are the wide one's digits, least significant first.
Instruction* ExpandBitcastConvert(Module& module, Builder& builder, const Instruction& bitcast,
                                  Instruction* operand) {
  if (operand->dims() == bitcast.dims()) return nullptr;
  const int from = BitWidth(operand->type());
  const int to = BitWidth(bitcast.type());
  const ElementType from_bits = UnsignedTypeLike(operand->type());
  const ElementType to_bits = UnsignedTypeLike(bitcast.type());
  const ElementType wide = from > to ? from_bits : to_bits;
  const Dims& digits = from > to ? bitcast.dims() : operand->dims();
  const int64_t last = std::ssize(digits) - 1;
  Instruction* shifts =
      builder.WithInteger(kMultiply, builder.Iota(wide, digits, last), std::min(from, to));
  Instruction* bits = builder.Convert(builder.BitcastConvert(operand, from_bits), wide);
  if (from > to) {
    bits = builder.Elementwise(kShiftRightLogical,
                               {builder.Broadcast(bits, digits, Sequence(last)), shifts});
  } else {
    bits = builder.Reduce(builder.Elementwise(kShiftLeft, {bits, shifts}),
                          builder.Constant(Literal::FromInteger(wide, 0)), {last},
                          BuildReducer(module, kOr, wide));
  }
  return builder.BitcastConvert(builder.Convert(bits, to_bits), bitcast.type());
}

// Enough to keep all cores busy, and to keep the rounding errors of a long column from piling up.
int64_t WantedParts(const Instruction& reduce, const Shape& input, int64_t split) {
  const int64_t elements = input.element_count();
  const int64_t results = reduce.shape.element_count();
  const int64_t outer = Product(absl::MakeSpan(input.dims).first(split));
  const bool is_long_sum = IsFloat(input.type) && SimpleReducer(*reduce.callees[0]) == kAdd &&
                           !ReducedRows(reduce) && elements / results > kMaxColumnSumLength;
  if (is_long_sum) return elements / results / 256;
  if (elements < kMinSplitReductionElements || outer >= 8 || results > kMaxSplitReductionResults) {
    return 1;
  }
  return elements / std::max<int64_t>(1 << 14, 256 * results);
}

// Enough to fill a GPU, if one team for each row, or for each 32 columns, would be at it for longer
// than another launch takes.
int64_t WantedGpuParts(const Instruction& reduce, int64_t replicas) {
  const int64_t results = reduce.shape.element_count() * replicas;
  const int64_t trips = Trips(reduce);
  if (ReducedRows(reduce)) {
    return trips <= 1 << 15 || results >= 128 ? 1 : std::min<int64_t>(trips / 4096, 4096);
  }
  if (trips <= 2048 || results >= 8192) return 1;
  return std::min({trips / 64, (1 << 16) / results, int64_t{2048}});
}

// Makes one dimension of the outermost reduced ones that are neighbours.
void MergeReduced(Builder& builder, Instruction*& input, Dims& reduced) {
  Dims dims = input->dims();
  while (reduced.size() > 1 && reduced[1] == reduced[0] + 1) {
    dims[reduced[0]] *= dims[reduced[1]];
    dims.erase(dims.begin() + reduced[1]);
    reduced.erase(reduced.begin() + 1);
    for (size_t i = 1; i < reduced.size(); ++i) --reduced[i];
  }
  input = builder.Reshape(input, dims);
}

// Reduces parts of the outermost reduced dimension side by side, then the parts.
Instruction* SplitReduction(Builder& builder, const Instruction& reduce, Instruction* input,
                            Instruction* init, const Launch& launch) {
  Dims reduced = WithoutUnitDims(reduce.dimensions(), input->dims());
  std::ranges::sort(reduced);
  if (reduced.empty()) return nullptr;
  const int64_t split = reduced.front();
  const bool on_gpu = launch.platform == Platform::kCuda;
  const int64_t wanted =
      on_gpu ? WantedGpuParts(reduce, launch.replicas)
             : std::min(kMaxReductionParts, WantedParts(reduce, input->shape, split));
  if (wanted < 2) return nullptr;
  if (on_gpu) MergeReduced(builder, input, reduced);
  const int64_t size = input->dims()[split];
  const int64_t most = std::min(size, wanted);
  // A count that leaves no remainder saves padding.
  int64_t parts = most;
  while (size % parts != 0 && parts > std::max<int64_t>(most / 2, 2)) --parts;
  Dims dims = input->dims();
  if (size % parts != 0) {
    // Parts that are rows then start on cache lines, and are whole vectors long.
    dims[split] = RoundUp(size, split + 1 == input->shape.rank() ? 64 * parts : parts);
    input = PadDimension(builder, input, init, split, 0, dims[split] - size);
  }
  dims[split] /= parts;
  dims.insert(dims.begin() + split, parts);
  for (int64_t& d : reduced) ++d;
  Computation* reducer = reduce.callees[0];
  Instruction* partial = builder.Reduce(builder.Reshape(input, dims), init, reduced, reducer);
  return builder.Reshape(builder.Reduce(partial, init, {split}, reducer), reduce.dims());
}

// Lanes could not walk through the results of a reduction that takes the last dimension and one
// further out. So the trailing dimensions go first, as rows.
Instruction* ReduceRowsFirst(Builder& builder, const Instruction& reduce, Instruction* input,
                             Instruction* init) {
  const Dims kept =
      WithoutUnitDims(OtherDims(input->shape.rank(), reduce.dimensions()), input->dims());
  if (kept.empty()) return nullptr;
  Dims trailing;
  Dims leading;
  for (int64_t d : reduce.dimensions()) (d > kept.back() ? trailing : leading).push_back(d);
  if (Product(Pick(input->dims(), trailing)) < 8 || Product(Pick(input->dims(), leading)) == 1) {
    return nullptr;
  }
  Instruction* rows = builder.Reduce(input, init, trailing, reduce.callees[0]);
  return builder.Reduce(rows, init, leading, reduce.callees[0]);
}

// For reduce and reduce-window.
Instruction* ExpandReduction(Module& module, Builder& builder, const Instruction& reduce,
                             Instructions operands, const Launch& launch) {
  const size_t count = operands.size() / 2;
  const std::optional<Opcode> simple = SimpleReducer(*reduce.callees[0]);
  if (IsNarrowFloat(reduce.type()) && (simple == kAdd || simple == kMultiply)) {
    // A long sum in 16 bits soon stops growing, so it is taken in f32 and rounded once.
    constexpr ElementType kWide = ElementType::kF32;
    const Literal* init = SplatValue(*operands[1]);
    operands = {builder.Convert(operands[0], kWide),
                init ? builder.Constant(Literal::FromDouble(kWide, init->AsDouble()))
                     : builder.Convert(operands[1], kWide)};
    Instruction* wide = builder.Add(reduce.opcode, Shape::Array(kWide, reduce.dims()), operands,
                                    reduce.attributes, {BuildReducer(module, *simple, kWide)});
    return builder.Convert(ExpandReduction(module, builder, *wide, operands, launch),
                           reduce.type());
  }
  for (size_t i = 0; i < count; ++i) {
    operands[i] = builder.Convert(operands[i], operands[count + i]->type());
  }
  if (reduce.opcode == kReduce && StartsFromIdentity(reduce)) {
    Instruction* made = ReduceRowsFirst(builder, reduce, operands[0], operands[1]);
    if (!made) made = SplitReduction(builder, reduce, operands[0], operands[1], launch);
    if (made) return made;
  } else if (launch.platform == Platform::kCuda && AsScan(reduce) && StartsFromIdentity(reduce)) {
    Instruction* made = SplitScan(builder, reduce, operands[0], operands[1], launch.replicas);
    if (made) return made;
  }
  return builder.Clone(reduce, operands);
}

// One side of a dot, with its dimensions by their part in the product.
struct DotOperand {
  Instruction* array;
  Dims batch;
  Dims contracting;
  Dims free;

  int64_t free_elements() const { return Product(Pick(array->dims(), free)); }
  bool minor_is_free() const {
    const Dims dims = WithoutUnitDims(Sequence(array->shape.rank()), array->dims());
    return !dims.empty() && std::ranges::count(free, dims.back()) > 0;
  }
  DotOperand UnderTranspose() const {
    if (array->opcode != kTranspose) return *this;
    const Dims& order = array->dimensions();
    return {array->operands[0], Pick(order, batch), Pick(order, contracting), Pick(order, free)};
  }
};

// reduce(multiply(broadcast, broadcast)), which fusion makes one kernel.
Instruction* ExpandDot(Module& module, Builder& builder, const Instruction& dot,
                       const Instructions& operands, const Launch& launch) {
  const auto& attr = dot.attr<DotAttr>();
  const auto side = [](Instruction* array, const Dims& batch, const Dims& contracting) {
    return DotOperand{array, batch, contracting,
                      OtherDims(array->shape.rank(), batch, contracting)};
  };
  DotOperand lhs = side(operands[0], attr.lhs_batch, attr.lhs_contracting);
  DotOperand rhs = side(operands[1], attr.rhs_batch, attr.rhs_contracting);
  // What meets a vector is read once, so a transposed copy would cost more than the product.
  if (launch.platform == Platform::kHost && rhs.free_elements() == 1) lhs = lhs.UnderTranspose();
  if (launch.platform == Platform::kHost && lhs.free_elements() == 1) rhs = rhs.UnderTranspose();
  // The contracting dimensions go where the last dimension of the product is contiguous in memory.
  int64_t place = dot.shape.rank();
  if (rhs.minor_is_free()) {
    place -= std::ssize(rhs.free);
  } else if (lhs.minor_is_free() && rhs.free_elements() == 1) {
    place = std::ssize(attr.lhs_batch);
  }
  const Dims contracted = Pick(lhs.array->dims(), lhs.contracting);
  Dims space = dot.dims();
  space.insert(space.begin() + place, contracted.begin(), contracted.end());
  Dims reduced = Sequence(std::ssize(contracted));
  for (int64_t& d : reduced) d += place;
  const Dims kept = OtherDims(std::ssize(space), reduced);

  const ElementType type = IsNarrowFloat(dot.type()) ? ElementType::kF32 : dot.type();
  const auto spread = [&](const DotOperand& operand, size_t first_free) {
    const auto& [array, batch, contracting, free] = operand;
    const absl::Span<const int64_t> places = kept;
    const Dims targets =
        Join(places.first(batch.size()), places.subspan(first_free, free.size()), reduced);
    return builder.Broadcast(builder.Convert(array, type), space,
                             Pick(targets, InversePermutation(Join(batch, free, contracting))));
  };
  const size_t batch_rank = attr.lhs_batch.size();
  Instruction* product = builder.Elementwise(
      kMultiply, {spread(lhs, batch_rank), spread(rhs, batch_rank + lhs.free.size())});
  if (!reduced.empty()) {
    product = builder.Reduce(product, builder.Constant(Literal::FromInteger(type, 0)), reduced,
                             BuildReducer(module, kAdd, type));
    product = ExpandReduction(module, builder, *product, product->operands, launch);
  }
  return builder.Convert(product, dot.type());
}

Instruction* ExpandConvolution(Builder& builder, const Instruction& convolution,
                               const Instructions& operands) {
  const ElementType type =
      IsNarrowFloat(convolution.type()) ? ElementType::kF32 : convolution.type();
  return builder.Convert(
      builder.Add(kConvolution, Shape::Array(type, convolution.dims()),
                  {builder.Convert(operands[0], type), builder.Convert(operands[1], type)},
                  convolution.attributes),
      convolution.type());
}

Instruction* ExpandInstruction(Module& module, Builder& builder, const Instruction& instruction,
                               const Instructions& operands, const Launch& launch) {
  const Opcode opcode = instruction.opcode;
  if (opcode == kParameter || opcode == kTuple || opcode == kGetTupleElement ||
      IsControlFlow(instruction) || HasEffects(instruction)) {
    return nullptr;
  }
  if (Instruction* without_empties = ExpandEmpty(builder, instruction, operands)) {
    return without_empties;
  }
  switch (opcode) {
    case kBitcastConvert:
      return ExpandBitcastConvert(module, builder, instruction, operands[0]);
    case kClamp:
    case kSelect:
      return ExpandElementwise(builder, instruction, operands);
    case kConcatenate:
      return ExpandConcatenate(builder, operands, instruction.dimensions()[0]);
    case kConvolution:
      return ExpandConvolution(builder, instruction, operands);
    case kDot:
      return ExpandDot(module, builder, instruction, operands, launch);
    case kReduce:
    case kReduceWindow:
      return ExpandReduction(module, builder, instruction, operands, launch);
    case kScatter:
      return ExpandScatter(module, builder, instruction, operands, launch.platform);
    case kSelectAndScatter:
      return ExpandSelectAndScatter(module, builder, instruction, operands, launch.platform);
    case kSlice: {
      const auto& slice = instruction.attr<SliceAttr>();
      const bool is_dense =
          std::ranges::all_of(slice.strides, [](int64_t step) { return step == 1; });
      return launch.platform == Platform::kCuda && is_dense
                 ? SliceThroughBorder(builder, operands[0], slice)
                 : nullptr;
    }
    case kTopK:
      return ExpandTopK(module, builder, instruction, operands[0], launch.platform);
    default:
      return nullptr;
  }
}

absl::Status CheckSupported(const Source& source, const Instruction& instruction) {
  if (IsControlFlow(instruction) || instruction.opcode == kFusion) return absl::OkStatus();
  for (const Computation* callee : instruction.callees) {
    for (const Instruction* inner : callee->instructions()) {
      const bool is_scalar = inner->shape.is_array() && inner->shape.element_count() == 1;
      const Opcode opcode = inner->opcode;
      if (opcode == kTuple || (is_scalar && (IsElementwise(opcode) || opcode == kParameter ||
                                             opcode == kConstant || opcode == kBitcastConvert ||
                                             opcode == kReshape || opcode == kBroadcast))) {
        continue;
      }
      return source.Error(*inner,
                          absl::StrCat("'", instruction.name, "' applies '", callee->name(),
                                       "' to single elements, so that may hold only "
                                       "elementwise operations, conditionals and small arrays"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Expand(Module& module, Platform platform,
                    absl::FunctionRef<int64_t(const Instruction&)> replicas) {
  for (const Computation* computation : ReachableComputations(module.entry)) {
    for (const Instruction* instruction : computation->instructions()) {
      RETURN_IF_ERROR(CheckSupported(*module.source, *instruction));
    }
  }
  for (Computation* computation : ThunkComputations(module)) {
    Rewrite(*computation,
            [&](Builder& builder, const Instruction& instruction, const Instructions& operands) {
              return ExpandInstruction(module, builder, instruction, operands,
                                       {platform, replicas(instruction)});
            });
  }
  return absl::OkStatus();
}

}  // namespace thunkrt
