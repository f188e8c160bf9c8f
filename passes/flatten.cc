#include "passes/flatten.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "hlo/async.h"
#include "hlo/printer.h"
#include "passes/builder.h"

namespace thunkrt {
namespace {

using enum Opcode;

// The arrays of a value, depth first.
using Leaves = Instructions;

size_t LeafCount(const Shape& shape) {
  size_t count = shape.is_array() ? 1 : 0;
  for (const Shape& element : shape.elements) count += LeafCount(element);
  return count;
}

Leaves Concatenated(absl::Span<const Leaves> values) {
  Leaves all;
  for (const Leaves& leaves : values) all.insert(all.end(), leaves.begin(), leaves.end());
  return all;
}

Dims MajorToMinor(const Shape& shape) {
  if (shape.minor_to_major.empty()) return Sequence(shape.rank());
  return {shape.minor_to_major.rbegin(), shape.minor_to_major.rend()};
}

class Flattener {
 public:
  explicit Flattener(Module& module) : module_(module) {}

  Computation* FlattenWhole(const Computation& source, bool always_tuple) {
    Computation* flat = module_.AddComputation(source.name());
    Builder builder(flat);
    std::vector<Leaves> arguments;
    for (const Instruction* parameter : source.parameters()) {
      builder.set_origin(parameter);
      Leaves& leaves = arguments.emplace_back();
      for (const Shape& leaf : parameter->shape.Leaves()) leaves.push_back(builder.Parameter(leaf));
    }
    Messages outer = std::exchange(messages_, {});
    Leaves results = Inline(builder, source, arguments);
    messages_ = std::move(outer);
    builder.set_origin(source.root());
    flat->set_root(always_tuple || results.size() != 1 ? builder.Tuple(results) : results[0]);
    return flat;
  }

 private:
  // Of the flat computation that is being built.
  struct Messages {
    // The last flat recv-done that the current source instruction depends on, by any kind of edge.
    Instruction* awaited = nullptr;
    std::vector<const Instruction*> posted;  // Source recvs that have no message yet, in order.
    absl::flat_hash_map<const Instruction*, std::pair<Leaves, Instruction*>> received;
  };

  static Instruction* Later(Instruction* a, Instruction* b) {
    return !a || (b && b->id > a->id) ? b : a;
  }

  // JAX's own functions name no line of the user's, so their code takes that of the call.
  const Instruction* Origin(const Instruction& instruction) {
    if (user_code_ == nullptr || user_code_ == &instruction) return &instruction;
    Annotations annotations = instruction.annotations ? *instruction.annotations : Annotations{};
    annotations.user_source = std::string(user_code_->user_source());
    return &origins_.emplace_back(
        Instruction{.name = instruction.name,
                    .location = instruction.location,
                    .annotations = std::make_shared<const Annotations>(std::move(annotations))});
  }

  Leaves Inline(Builder& builder, const Computation& source, absl::Span<const Leaves> arguments) {
    std::vector<Leaves> values(source.size());
    // By id, for tuples: where each element's leaves start.
    std::vector<std::vector<size_t>> starts(source.size());
    Instruction* const awaited_by_call = messages_.awaited;
    Instructions awaited(source.size());
    const Instruction* const caller = user_code_;
    for (const Instruction* instruction : source.instructions()) {
      user_code_ = instruction->user_source().empty() ? caller : instruction;
      builder.set_origin(Origin(*instruction));
      messages_.awaited = instruction->opcode == kParameter ? awaited_by_call : nullptr;
      for (const Instructions* edges :
           {&instruction->operands, &instruction->control_predecessors}) {
        for (const Instruction* before : *edges) {
          messages_.awaited = Later(messages_.awaited, awaited[before->id]);
        }
      }
      if (instruction->shape.is_tuple()) {
        std::vector<size_t>& start = starts[instruction->id] = {0};
        for (const Shape& element : instruction->shape.elements) {
          start.push_back(start.back() + LeafCount(element));
        }
      }
      if (instruction->opcode == kParameter) {
        values[instruction->id] = arguments[instruction->index()];
      } else if (instruction->opcode == kGetTupleElement) {
        const int tuple = instruction->operands[0]->id;
        const size_t* start = &starts[tuple][instruction->index()];
        values[instruction->id].assign(values[tuple].data() + start[0],
                                       values[tuple].data() + start[1]);
      } else {
        std::vector<Leaves> operands;
        operands.reserve(instruction->operands.size());
        for (const Instruction* operand : instruction->operands) {
          operands.push_back(values[operand->id]);
        }
        values[instruction->id] = FlattenInstruction(builder, *instruction, operands);
      }
      awaited[instruction->id] = messages_.awaited;
    }
    user_code_ = caller;
    messages_.awaited = awaited[source.root()->id];
    return values[source.root()->id];
  }

  Leaves FlattenInstruction(Builder& builder, const Instruction& instruction,
                            const std::vector<Leaves>& operands) {
    if (FollowsStart(instruction)) return operands[0];
    Leaves arrays = Concatenated(operands);
    switch (instruction.opcode) {
      case kAsync:
      case kCall:
      case kFusion:
        return Inline(builder, *instruction.callees[0], operands);
      case kAddDependency:
        return operands[0];
      case kCopy:
      case kDomain:
      case kOptBarrier:
      case kTuple:
        return arrays;
      case kAfterAll:
      case kSendDone:
        return {};
      case kRecv:
        messages_.posted.push_back(&instruction);
        return {};
      case kSend:
        for (Instruction* array : arrays) Send(builder, instruction, array);
        return {};
      case kRecvDone:
        return FinishReceive(builder, *instruction.operands[0]);
      case kBitcast:
        return {Bitcast(builder, instruction, arrays[0])};
      default:
        break;
    }
    std::vector<Computation*> callees;
    callees.reserve(instruction.callees.size());
    for (const Computation* callee : instruction.callees) {
      callees.push_back(IsControlFlow(instruction)
                            ? FlattenWhole(*callee, !IsLoopCondition(instruction, callees.size()))
                            : FlattenScalar(*callee));
    }
    const Shape& shape = ResultShape(instruction);
    if (IsCollective(instruction.opcode)) {
      return Collective(builder, instruction, shape.Leaves(), arrays, callees);
    }
    if (instruction.opcode == kCustomCall) {
      return builder.Elements(builder.Add(kCustomCall, Shape::Tuple(LeavesWithLayouts(shape)),
                                          arrays, instruction.attributes, callees));
    }
    const bool is_tuple = IsControlFlow(instruction) || LeafCount(shape) > 1;
    return builder.Elements(builder.Add(instruction.opcode,
                                        is_tuple ? Shape::Tuple(shape.Leaves()) : shape.Leaves()[0],
                                        arrays, instruction.attributes, callees));
  }

  static bool IsLoopCondition(const Instruction& instruction, size_t callee) {
    return instruction.opcode == kWhile && callee == 0;
  }

  // Equal reducers become one computation, so that CSE sees through them.
  Computation* FlattenScalar(const Computation& source) {
    auto [found, is_new] = scalar_computations_.try_emplace(Fingerprint(source), nullptr);
    if (!is_new) return found->second;
    const std::string key = found->first;
    Computation* flat = FlattenWhole(source, false);
    return scalar_computations_[key] = flat;
  }

  static Leaves Collective(Builder& builder, const Instruction& instruction,
                           const std::vector<Shape>& results, const Leaves& arrays,
                           const std::vector<Computation*>& callees) {
    CollectiveAttr attr = instruction.attr<CollectiveAttr>();
    if (instruction.opcode == kRaggedAllToAll) {
      return {builder.Add(kRaggedAllToAll, results[0], arrays, attr)};
    }
    Leaves leaves;
    if (instruction.opcode == kAllToAll && !attr.dimension) {
      // The tuple form is the array form on the stacked operands.
      const Dims dims = arrays[0]->dims();
      Leaves rows;
      for (Instruction* array : arrays) rows.push_back(builder.Reshape(array, Join({1}, dims)));
      Instruction* stacked = builder.Concatenate(rows, 0);
      attr.dimension = 0;
      Instruction* exchanged = builder.Add(kAllToAll, stacked->shape, {stacked}, attr);
      for (int64_t i = 0; i < std::ssize(arrays); ++i) {
        leaves.push_back(builder.Reshape(builder.Slice(exchanged, 0, i, i + 1), dims));
      }
      return leaves;
    }
    for (size_t i = 0; i < arrays.size(); ++i) {
      // A reducer may be wider than the operand.
      const ElementType type = callees.empty() ? results[i].type : callees[0]->root()->type();
      Instruction* result = builder.Add(instruction.opcode, Shape::Array(type, results[i].dims),
                                        {builder.Convert(arrays[i], type)}, attr, callees);
      leaves.push_back(builder.Convert(result, results[i].type));
    }
    return leaves;
  }

  static Shape MessageShape(const Shape& array) {
    return Shape::Tuple({array, Shape::Array(ElementType::kU32), Shape::Token()});
  }

  // Its token keeps the scheduler from moving it above a receive that the source put first.
  void Send(Builder& builder, const Instruction& send, Instruction* array) const {
    Instruction* token = messages_.awaited ? builder.Element(messages_.awaited, 1)
                                           : builder.Add(kAfterAll, Shape::Token(), {});
    Instruction* start =
        builder.Add(kSend, MessageShape(array->shape), {array, token}, send.attributes);
    builder.Add(kSendDone, Shape::Token(), {start}, send.attributes);
  }

  // Only the done waits, so the whole receive stands in its place. Messages go to the receives of a
  // channel in the order of their starts, so any that were posted before it come first.
  Leaves FinishReceive(Builder& builder, const Instruction& recv) {
    std::erase_if(messages_.posted, [&](const Instruction* posted) {
      if (messages_.received.contains(&recv) || posted->attributes != recv.attributes) return false;
      Receive(builder, *posted);
      return true;
    });
    auto [leaves, done] = std::move(messages_.received.extract(&recv).mapped());
    messages_.awaited = Later(messages_.awaited, done);
    return leaves;
  }

  void Receive(Builder& builder, const Instruction& recv) {
    builder.set_origin(&recv);
    auto& [leaves, done] = messages_.received[&recv];
    for (const Shape& shape : recv.shape.elements[0].Leaves()) {
      Instruction* token = builder.Add(kAfterAll, Shape::Token(), {});
      Instruction* start = builder.Add(kRecv, MessageShape(shape), {token}, recv.attributes);
      done =
          builder.Add(kRecvDone, Shape::Tuple({shape, Shape::Token()}), {start}, recv.attributes);
      leaves.push_back(builder.Element(done, 0));
    }
  }

  // Reads the operand in the order of its layout, and fills the result in the order of its own.
  static Instruction* Bitcast(Builder& builder, const Instruction& bitcast, Instruction* array) {
    const Dims order = MajorToMinor(bitcast.shape);
    array = builder.Transpose(array, MajorToMinor(bitcast.operand_shape(0)));
    const int from = ByteWidth(array->type());
    const int to = ByteWidth(bitcast.type());
    if (array->type() != bitcast.type()) {
      const int64_t words = bitcast.shape.byte_size() / std::max(from, to);
      const auto dims = [&](int width, int other) {
        return width < other ? Dims{words, other / width} : Dims{words};
      };
      array = builder.Add(kBitcastConvert, Shape::Array(bitcast.type(), dims(to, from)),
                          {builder.Reshape(array, dims(from, to))});
    }
    return builder.Transpose(builder.Reshape(array, Pick(bitcast.dims(), order)),
                             InversePermutation(order));
  }

  Module& module_;
  Messages messages_;
  const Instruction* user_code_ = nullptr;  // The innermost with a user's line, among the callers.
  std::deque<Instruction> origins_;
  absl::flat_hash_map<std::string, Computation*> scalar_computations_;
};

}  // namespace

std::vector<Shape> LeavesWithLayouts(const Shape& shape) {
  if (shape.is_array()) return {shape};
  std::vector<Shape> leaves;
  for (const Shape& element : shape.elements) {
    for (Shape& leaf : LeavesWithLayouts(element)) leaves.push_back(std::move(leaf));
  }
  return leaves;
}

void Flatten(Module& module) {
  const std::vector<std::unique_ptr<Computation>> originals =
      std::exchange(module.computations, {});
  module.entry = Flattener(module).FlattenWhole(*module.entry, true);
}

}  // namespace thunkrt
