#include "codegen/evaluator.h"

#include <algorithm>
#include <limits>

#include "base/status.h"
#include "codegen/elements.h"
#include "codegen/elementwise.h"
#include "passes/patterns.h"

namespace thunkrt::codegen {
namespace {

using enum Opcode;

Index PickEntries(const Index& index, const Dims& dimensions) {
  Index picked;
  for (int64_t d : dimensions) picked.push_back(index[d]);
  return picked;
}

Dims ReducedInOrder(const Instruction& reduce) {
  Dims reduced = reduce.dimensions();
  std::ranges::sort(reduced);
  return reduced;
}

}  // namespace

Evaluator::Evaluator(LaneBuilder& lanes, const Computation& fusion, Values buffers)
    : lanes_(lanes),
      ir_(lanes.ir()),
      indices_(lanes.indices()),
      buffers_(std::move(buffers)),
      overrides_(fusion.size()),
      cache_(lanes.ir()) {}

Values Evaluator::At(const Instruction& instruction, const Index& index) {
  const Affine position = Linearize(index, ResultDims(instruction));
  return cache_.GetOrEmit({instruction.id, position}, [&] {
    const auto compute = [&] {
      if (instruction.opcode != kParameter) return Compute(instruction, index);
      return lanes_.Load(buffers_[instruction.index()], instruction.shape, position);
    };
    const Override& rule = overrides_[instruction.id];
    return rule ? rule(position, compute) : compute();
  });
}

Values Evaluator::AtPosition(const Instruction& instruction, const Affine& position) {
  // Going through the result's dimensions could only lose what is known of the position.
  if (instruction.opcode == kReshape && !overrides_[instruction.id]) {
    return AtPosition(*instruction.operands[0], position);
  }
  return At(instruction, indices_.Delinearize(position, ResultDims(instruction)));
}

Values Evaluator::AllAt(absl::Span<Instruction* const> instructions, const Index& index) {
  Values all;
  for (const Instruction* instruction : instructions) {
    all = Concatenate(all, At(*instruction, index));
  }
  return all;
}

Values Evaluator::AllAtPosition(absl::Span<Instruction* const> instructions,
                                const Affine& position) {
  Values all;
  for (const Instruction* instruction : instructions) {
    all = Concatenate(all, AtPosition(*instruction, position));
  }
  return all;
}

Value Evaluator::IndexValue(const Instruction& instruction, const Index& index) {
  const Value value =
      ir_.Convert(At(instruction, index)[0], Type::kI64, IsSigned(instruction.type()));
  if (instruction.type() != ElementType::kU64) return value;
  return Select(Less(value, value.Int(0)), value.Int(std::numeric_limits<int64_t>::max()), value);
}

Affine Evaluator::ClampedIndex(const Instruction& instruction, const Index& index,
                               int64_t highest) {
  if (highest == 0) return 0;
  const bool stays_narrow =
      instruction.type() == ElementType::kS32 && highest <= std::numeric_limits<int32_t>::max();
  const Value value = stays_narrow ? At(instruction, index)[0] : IndexValue(instruction, index);
  return indices_.Variable(Min(Max(value, value.Int(0)), value.Int(highest)), highest + 1);
}

Values Evaluator::Compute(const Instruction& instruction, const Index& index) {
  const Instruction* operand = instruction.operands.empty() ? nullptr : instruction.operands[0];
  Index moved = index;
  switch (instruction.opcode) {
    case kConstant:
      return ConstantElement(ir_, lanes_.target(), instruction.literal());
    case kIota: {
      const Value value = indices_.Emit(index[instruction.index()]);
      return ConvertElement(lanes_.target(), {value}, SignedType(BitWidth(value.type) / 8),
                            instruction.type());
    }
    case kBroadcast:
      return At(*operand, PickEntries(index, instruction.dimensions()));
    case kReshape:
      return At(*operand, indices_.Reshape(index, instruction.dims(), operand->dims()));
    case kTranspose:
      PlaceEntries(index, instruction.dimensions(), moved);
      return At(*operand, moved);
    case kReverse:
      for (int64_t d : instruction.dimensions()) moved[d] = instruction.dims()[d] - 1 - index[d];
      return At(*operand, moved);
    case kSlice:
      for (size_t d = 0; d < index.size(); ++d) {
        const auto& slice = instruction.attr<SliceAttr>();
        moved[d] = index[d] * (instruction.dims()[d] > 1 ? slice.strides[d] : 0) + slice.starts[d];
      }
      return At(*operand, moved);
    case kDynamicSlice:
      for (size_t d = 0; d < index.size(); ++d) {
        moved[d] = index[d] + ClampedIndex(*instruction.operands[d + 1], {},
                                           operand->dims()[d] - instruction.dims()[d]);
      }
      return At(*operand, moved);
    case kConcatenate:
      return Concatenation(instruction, index, 0, instruction.operands.size());
    case kPad:
      return Pad(instruction, index);
    case kGather:
      return Gather(instruction, index);
    case kReduce:
      return Reduce(instruction, index);
    case kReduceWindow:
      return ReduceWindow(instruction, index);
    case kConvolution:
      return Convolution(instruction, index);
    default: {
      CHECK(IsElementwise(instruction.opcode) || instruction.opcode == kBitcastConvert);
      std::vector<Values> operands;
      operands.reserve(instruction.operands.size());
      for (const Instruction* each : instruction.operands) operands.push_back(At(*each, index));
      return EmitElementwise(lanes_.target(), instruction, operands);
    }
  }
}

// A binary search among the operands [begin, end). `index` counts from the start of the first.
Values Evaluator::Concatenation(const Instruction& instruction, Index index, size_t begin,
                                size_t end) {
  if (end - begin == 1) return At(*instruction.operands[begin], index);
  const int64_t d = instruction.dimensions()[0];
  const size_t middle = (begin + end) / 2;
  int64_t boundary = 0;
  for (size_t i = begin; i < middle; ++i) boundary += instruction.operand_shape(i).dims[d];
  Index shifted = index;
  shifted[d] = index[d] - boundary;
  const auto left = [&] { return Concatenation(instruction, index, begin, middle); };
  const auto right = [&] { return Concatenation(instruction, shifted, middle, end); };
  const Value is_left = indices_.IsBelow(index[d], boundary);
  if (is_left.lanes == 1) return ir_.If(is_left, left, right);
  return lanes_.Guard(is_left, left,
                      lanes_.Guard(~is_left, right, ZeroElement(ir_, instruction.type())));
}

Evaluator::Bounds Evaluator::NoBounds() {
  const Value always = ir_.Int(Type::kBool, 1);
  return {always, always};
}

Affine Evaluator::Undilate(const Affine& place, int64_t size, int64_t dilation, Bounds& bounds) {
  const auto require = [&](Value condition) {
    Value& all = condition.lanes == 1 ? bounds.scalar : bounds.vector;
    all = all & condition;
  };
  require(~indices_.IsBelow(place, 0));
  require(indices_.IsBelow(place, (size - 1) * dilation + 1));
  Affine element = indices_.Divide(place, dilation);
  require(indices_.IsBelow(place - element * dilation, 1));
  return element;
}

Affine Evaluator::WindowElement(const WindowDim& window, const Affine& output, const Affine& offset,
                                int64_t size, Bounds& bounds) {
  return Undilate(output * window.stride + offset * window.window_dilation - window.pad_low, size,
                  window.base_dilation, bounds);
}

Values Evaluator::Within(const Bounds& bounds, absl::FunctionRef<Values()> then,
                         const Values& otherwise) {
  return lanes_.Guard(
      bounds.scalar, [&] { return lanes_.Guard(bounds.vector, then, otherwise); }, otherwise);
}

Values Evaluator::Pad(const Instruction& pad, const Index& index) {
  const auto& attr = pad.attr<PadAttr>();
  Bounds bounds = NoBounds();
  Index inner = index;
  for (size_t d = 0; d < index.size(); ++d) {
    if (attr.low[d] == 0 && attr.high[d] == 0 && attr.interior[d] == 0) continue;
    inner[d] = Undilate(index[d] - attr.low[d], pad.operand_shape(0).dims[d], attr.interior[d] + 1,
                        bounds);
  }
  return Within(bounds, [&] { return At(*pad.operands[0], inner); }, At(*pad.operands[1], {}));
}

Index Evaluator::BatchIndex(const IndexingAttr& attr, const Index& index) {
  return PickEntries(index, OtherDims(std::ssize(index), attr.window_dims));
}

Index Evaluator::StartIndexPlace(const IndexingAttr& attr, int64_t indices_rank, Index batch,
                                 int64_t component) {
  if (attr.index_vector_dim < indices_rank) {
    batch.emplace(batch.begin() + attr.index_vector_dim, component);
  }
  return batch;
}

Index Evaluator::WindowIndex(const IndexingAttr& attr, int64_t operand_rank, const Index& index) {
  Index inner(operand_rank);
  PlaceEntries(PickEntries(index, attr.window_dims),
               OtherDims(operand_rank, attr.collapsed_dims, attr.operand_batching), inner);
  const Index batch = BatchIndex(attr, index);
  for (size_t i = 0; i < attr.operand_batching.size(); ++i) {
    const int64_t d = attr.indices_batching[i];
    inner[attr.operand_batching[i]] = batch[d > attr.index_vector_dim ? d - 1 : d];
  }
  return inner;
}

Values Evaluator::Gather(const Instruction& gather, const Index& index) {
  const auto& attr = gather.attr<IndexingAttr>();
  const Instruction& operand = *gather.operands[0];
  const Instruction& starts = *gather.operands[1];
  Index inner = WindowIndex(attr, operand.shape.rank(), index);
  for (int64_t k = 0; k < std::ssize(attr.index_map); ++k) {
    const int64_t d = attr.index_map[k];
    const Index place = StartIndexPlace(attr, starts.shape.rank(), BatchIndex(attr, index), k);
    inner[d] =
        inner[d] +
        ClampedIndex(starts, place, operand.dims()[d] - std::max<int64_t>(attr.slice_sizes[d], 1));
  }
  return At(operand, inner);
}

Dims Evaluator::ReducedSizes(const Instruction& reduce) {
  return Pick(reduce.operand_shape(0).dims, ReducedInOrder(reduce));
}

Values Evaluator::ReduceInputs(const Instruction& reduce, const Index& index, const Index& step) {
  Index inner(reduce.operand_shape(0).rank());
  PlaceEntries(index, OtherDims(std::ssize(inner), reduce.dimensions()), inner);
  PlaceEntries(step, ReducedInOrder(reduce), inner);
  return AllAt(absl::MakeConstSpan(reduce.operands).first(reduce.operands.size() / 2), inner);
}

Values Evaluator::ReduceStep(const Instruction& reduce, const Index& index, const Index& step,
                             const Values& folded) {
  return ApplyScalarComputation(lanes_.target(), *reduce.callees[0],
                                Concatenate(folded, ReduceInputs(reduce, index, step)));
}

// Each lane folds its own result, in order.
Values Evaluator::Reduce(const Instruction& reduce, const Index& index) {
  const auto inits = absl::MakeConstSpan(reduce.operands).last(reduce.operands.size() / 2);
  return lanes_.ForEachIndex(ReducedSizes(reduce), AllAt(inits, {}),
                             [&](const Index& step, const Values& folded) {
                               return ReduceStep(reduce, index, step, folded);
                             });
}

Values Evaluator::ReduceWindow(const Instruction& reduce, const Index& index) {
  const auto operands = absl::MakeConstSpan(reduce.operands);
  const size_t count = operands.size() / 2;
  const auto& window = reduce.attr<Window>();
  Dims sizes;
  for (const WindowDim& dim : window) sizes.push_back(dim.size);
  return lanes_.ForEachIndex(
      sizes, AllAt(operands.last(count), {}), [&](const Index& offset, const Values& folded) {
        Bounds bounds = NoBounds();
        Index inner = index;
        for (size_t d = 0; d < index.size(); ++d) {
          const WindowDim& dim = window[d];
          if (dim.pad_low > 0 || dim.pad_high > 0 || dim.base_dilation > 1) {
            inner[d] =
                WindowElement(dim, index[d], offset[d], reduce.operand_shape(0).dims[d], bounds);
          } else {
            inner[d] = index[d] * dim.stride + offset[d] * dim.window_dilation - dim.pad_low;
          }
        }
        const auto fold = [&] {
          return ApplyScalarComputation(lanes_.target(), *reduce.callees[0],
                                        Concatenate(folded, AllAt(operands.first(count), inner)));
        };
        return Within(bounds, fold, folded);
      });
}

Values Evaluator::Convolution(const Instruction& convolution, const Index& index) {
  const auto& geometry = convolution.attr<ConvolutionGeometry>();
  const Instruction& input = *convolution.operands[0];
  const Instruction& kernel = *convolution.operands[1];
  const int64_t outputs = kernel.dims()[geometry.kernel_output_feature];
  const int64_t inputs = kernel.dims()[geometry.kernel_input_feature];
  const Affine& feature = index[geometry.output_feature];
  const auto group = [&](int64_t count) {
    return count == 1 ? Affine(0) : indices_.Divide(feature, outputs / count);
  };
  Index in(index.size());
  Index tap(index.size());
  in[geometry.input_batch] =
      index[geometry.output_batch] +
      group(geometry.batch_group_count) * convolution.dims()[geometry.output_batch];
  tap[geometry.kernel_output_feature] = feature;

  Instruction arithmetic{.shape = convolution.shape, .operands = convolution.operands};
  const auto apply = [&](Opcode opcode, const Values& a, const Values& b) {
    arithmetic.opcode = opcode;
    return EmitElementwise(lanes_.target(), arithmetic, {a, b});
  };
  const auto add_features = [&](const Values& sum) {
    return lanes_.ForEach(inputs, sum, [&](const Affine& channel, const Values& partial) {
      in[geometry.input_feature] = channel + group(geometry.feature_group_count) * inputs;
      tap[geometry.kernel_input_feature] = channel;
      return apply(kAdd, partial, apply(kMultiply, At(input, in), At(kernel, tap)));
    });
  };
  return lanes_.ForEachIndex(
      Pick(kernel.dims(), geometry.kernel_spatial), ZeroElement(ir_, convolution.type()),
      [&](const Index& offset, const Values& sum) {
        Bounds bounds = NoBounds();
        for (size_t s = 0; s < offset.size(); ++s) {
          const WindowDim& dim = geometry.window[s];
          const int64_t d = geometry.input_spatial[s];
          in[d] = WindowElement(dim, index[geometry.output_spatial[s]], offset[s], input.dims()[d],
                                bounds);
          tap[geometry.kernel_spatial[s]] = dim.reversed ? dim.size - 1 - offset[s] : offset[s];
        }
        return Within(bounds, [&] { return add_features(sum); }, sum);
      });
}

}  // namespace thunkrt::codegen
