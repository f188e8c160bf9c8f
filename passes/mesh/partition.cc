#include "passes/mesh/partition.h"

#include <algorithm>
#include <deque>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "passes/builder.h"
#include "passes/mesh/reshard.h"
#include "passes/mesh/stated_shardings.h"

namespace thunkrt {
namespace {

using enum Opcode;

// How the devices hold a value: in these tiles, or whole if null. Being whole says more than a
// replicated sharding, whose copies may differ: a region need not keep its word.
using Layout = const Sharding*;
using Layouts = std::vector<Layout>;

bool Same(Layout a, Layout b) { return a == b || (a && b && *a == *b); }

Shape LocalShape(const Shape& shape, Layout layout) {
  return layout ? layout->TileShape(shape) : shape;
}

// A value of the whole-mesh program.
struct Value {
  Shape shape;
  // The first is how it was made, and the others are what has been made from that.
  std::vector<std::pair<Layout, Instruction*>> forms;
  Layouts uses;  // Without repeats.

  Layout layout() const { return forms[0].first; }
  Instruction* local() const { return forms[0].second; }

  Instruction* Find(Layout wanted) const {
    for (const auto& [known, form] : forms) {
      if (Same(known, wanted)) return form;
    }
    return nullptr;
  }

  void NoteUse(Layout wanted) {
    if (std::ranges::none_of(uses, [&](Layout use) { return Same(use, wanted); })) {
      uses.push_back(wanted);
    }
  }
  // The layout in which it had best arrive.
  Layout Preferred() const {
    return uses.empty() ? layout() : uses.size() == 1 ? uses[0] : nullptr;
  }
};
using Values = std::vector<Value*>;

Layouts LayoutsOf(absl::Span<Value* const> values) {
  Layouts layouts;
  for (const Value* value : values) layouts.push_back(value->layout());
  return layouts;
}

// How the users of a value may want it.
struct Demand {
  bool tiles = false;
  bool whole = false;
};

// A computation's per-device code, but for its root.
struct Draft {
  Builder builder;
  Values parameters;
  Values results;
};

class Partitioner {
 public:
  Partitioner(Module& module, MeshPlan& plan) : module_(module), plan_(plan) {
    for (const Computation* computation : ThunkComputations(module)) {
      if (std::ranges::any_of(computation->instructions(),
                              [&](const Instruction* inner) { return HoldsRegion(*inner); })) {
        with_regions_.insert(computation);
      }
    }
  }

  void Run() {
    const Layouts parameters = ChooseParameterLayouts();
    Draft entry = Translate(*module_.entry, parameters);
    Layouts results;
    for (size_t i = 0; i < entry.results.size(); ++i) {
      const std::optional<Sharding>& stated = plan_.result_shardings[i];
      const Layout own = entry.results[i]->layout();
      const Layout wanted = stated ? AsStated(*stated) : ForCaller(own);
      const bool stays_as_held = plan_.keep_shards && own && own->is_replicated() && !wanted;
      results.push_back(stays_as_held ? own : wanted);
    }
    module_.entry = Finish(entry, results);
    Publish(parameters, plan_.signature.parameters);
    Publish(results, plan_.signature.results);
  }

 private:
  // The caller's replicated arrays really are.
  static Layout AsStated(const Sharding& sharding) {
    return sharding.is_replicated() ? nullptr : &sharding;
  }

  // Where the text states nothing, the caller's arrays are plain tiles.
  static Layout ForCaller(Layout layout) {
    const bool is_plain = layout && layout->addends == 1 && layout->manual_groups == 1;
    return is_plain ? AsStated(*layout) : nullptr;
  }

  static void Publish(const Layouts& layouts, std::vector<Signature::Array>& arrays) {
    for (size_t i = 0; i < arrays.size(); ++i) {
      if (layouts[i]) arrays[i].sharding = *layouts[i];
    }
  }

  Layouts ChooseParameterLayouts() {
    const auto& stated = plan_.parameter_shardings;
    Layouts layouts;
    for (const std::optional<Sharding>& sharding : stated) {
      layouts.push_back(sharding ? AsStated(*sharding) : nullptr);
    }
    if (plan_.edges.empty() || std::ranges::count(stated, std::optional<Sharding>()) == 0) {
      return layouts;
    }
    const Draft trial = Translate(*module_.entry, layouts);
    for (size_t i = 0; i < stated.size(); ++i) {
      if (!stated[i]) layouts[i] = ForCaller(trial.parameters[i]->Preferred());
    }
    return layouts;
  }

  bool HoldsRegion(const Instruction& instruction) const {
    return CallTarget(instruction) == kRegionEdge ||
           std::ranges::any_of(instruction.callees,
                               [&](const auto* callee) { return with_regions_.contains(callee); });
  }

  Value* NewValue(const Shape& shape, Layout layout, Instruction* local) {
    return &values_.emplace_back(Value{shape, {{layout, local}}});
  }

  Instruction* Use(Builder& builder, Value& value, Layout layout) {
    value.NoteUse(layout);
    return Form(builder, value, layout);
  }

  // Collectives are never merged or dropped later, so each form is made once and only on demand.
  Instruction* Form(Builder& builder, Value& value, Layout layout) {
    if (Instruction* known = value.Find(layout)) return known;
    Instruction* local = layout
                             ? CutTile(builder, Form(builder, value, nullptr), *layout)
                             : GatherTiles(module_, builder, value.local(), *value.layout(),
                                           value.shape, plan_.counts.partitions, plan_.keep_copies);
    return value.forms.emplace_back(layout, local).second;
  }

  Draft Translate(const Computation& source, const Layouts& parameters) {
    Draft draft{Builder(module_.AddComputation(source.name()))};
    Builder& builder = draft.builder;
    std::vector<Values> made(source.size());  // By id. What holds a region has one for each array.
    for (const Instruction* parameter : source.parameters()) {
      const Layout layout = parameters[parameter->index()];
      builder.set_origin(parameter);
      Instruction* local = builder.Parameter(LocalShape(parameter->shape, layout));
      made[parameter->id] = {
          draft.parameters.emplace_back(NewValue(parameter->shape, layout, local))};
    }
    const std::vector<Demand> demands = FindDemands(source);
    for (const Instruction* instruction : source.instructions()) {
      const Opcode opcode = instruction->opcode;
      if (opcode == kParameter || (opcode == kTuple && instruction == source.root())) continue;
      if (opcode == kGetTupleElement && HoldsRegion(*instruction->operands[0])) {
        made[instruction->id] = {made[instruction->operands[0]->id][instruction->index()]};
        continue;
      }
      Values operands;
      for (const Instruction* operand : instruction->operands) {
        operands.push_back(made[operand->id][0]);
      }
      builder.set_origin(instruction);
      const Layout tiles = ChooseTiles(*instruction, operands, demands[instruction->id]);
      made[instruction->id] = tiles ? Values{ComputeInTiles(builder, *instruction, operands, tiles)}
                                    : TranslateInstruction(builder, *instruction, operands);
    }
    for (const Instruction* result : source.Results()) draft.results.push_back(made[result->id][0]);
    builder.set_origin(source.root());
    return draft;
  }

  // By id. Elementwise operations hand their users' demands on.
  std::vector<Demand> FindDemands(const Computation& source) const {
    std::vector<Demand> demands(source.size());
    const Instructions results = source.Results();
    for (size_t i = 0; i < results.size(); ++i) {
      const auto* stated = &source == module_.entry ? &plan_.result_shardings[i] : nullptr;
      const bool is_whole = stated && *stated && !AsStated(**stated);
      (is_whole ? demands[results[i]->id].whole : demands[results[i]->id].tiles) = true;
    }
    for (const Instruction* user : source.instructions() | std::views::reverse) {
      if (user->opcode == kTuple) continue;
      const Demand demand = IsElementwise(user->opcode)
                                ? demands[user->id]
                                : Demand{HoldsRegion(*user), !HoldsRegion(*user)};
      for (const Instruction* operand : user->operands) {
        demands[operand->id].tiles |= demand.tiles;
        demands[operand->id].whole |= demand.whole;
      }
    }
    return demands;
  }

  // Elementwise work goes on in the tiles of its operands if that may spare them a gather. Null if
  // it is done on whole arrays. Padding must stay zero, and addends are not the array's values.
  static Layout ChooseTiles(const Instruction& instruction, const Values& operands, Demand demand) {
    if (!IsElementwise(instruction.opcode) || !demand.tiles) return nullptr;
    Layout tiles = nullptr;
    bool spares_gather = false;
    for (const Value* operand : operands) {
      const Layout own = operand->layout();
      if (!own || own->addends > 1 || own->tile_count() == 1 ||
          own->WholeShape(own->TileShape(operand->shape)) != operand->shape) {
        continue;
      }
      if (!tiles || (!spares_gather && !operand->Find(nullptr))) tiles = own;
      spares_gather |= !operand->Find(nullptr);
    }
    return spares_gather || !demand.whole ? tiles : nullptr;
  }

  Value* ComputeInTiles(Builder& builder, const Instruction& instruction, const Values& operands,
                        Layout tiles) {
    Instructions locals;
    for (Value* operand : operands) {
      locals.push_back(Use(builder, *operand, operand->shape.rank() > 0 ? tiles : nullptr));
    }
    return NewValue(instruction.shape, tiles,
                    builder.Add(instruction.opcode, tiles->TileShape(instruction.shape),
                                std::move(locals), instruction.attributes));
  }

  Computation* Finish(Draft& draft, const Layouts& layouts) {
    Instructions results;
    for (size_t i = 0; i < layouts.size(); ++i) {
      results.push_back(Form(draft.builder, *draft.results[i], layouts[i]));
    }
    draft.builder.computation()->set_root(draft.builder.Tuple(std::move(results)));
    return draft.builder.computation();
  }

  Values TranslateInstruction(Builder& builder, const Instruction& instruction,
                              const Values& operands) {
    if (!HoldsRegion(instruction)) {
      Instructions wholes;
      for (Value* operand : operands) wholes.push_back(Use(builder, *operand, nullptr));
      return {NewValue(instruction.shape, nullptr, builder.Clone(instruction, std::move(wholes)))};
    }
    if (instruction.opcode == kWhile) return TranslateLoop(builder, instruction, operands);
    if (instruction.opcode == kConditional) {
      return TranslateBranches(builder, instruction, operands);
    }
    return CrossEdge(builder, instruction, operands);
  }

  // To the code inside a region, its tiles are whole arrays.
  Values CrossEdge(Builder& builder, const Instruction& call, const Values& operands) {
    const RegionEdge& edge = plan_.edges[MarkNumber(call)];
    const std::vector<Shape> shapes = call.shape.Leaves();
    Values results;
    for (size_t i = 0; i < operands.size(); ++i) {
      Layout from = &edge.shardings[i];
      Layout to = nullptr;
      if (!edge.enters) std::swap(from, to);
      if (from && from->is_replicated() && !operands[i]->layout()) from = nullptr;
      results.push_back(NewValue(shapes[i], to, Use(builder, *operands[i], from)));
    }
    return results;
  }

  // State that changes is kept as the body makes it, and the rest as the loop uses it. A trial
  // shows both. Its outcome is kept, or nested loops would take exponential time.
  Layouts ChooseState(const Instruction& loop, const Values& initial) {
    if (const auto found = states_.find(&loop); found != states_.end()) return found->second;
    const Draft condition = Translate(*loop.callees[0], LayoutsOf(initial));
    const Draft body = Translate(*loop.callees[1], LayoutsOf(initial));
    Layouts state = LayoutsOf(body.results);
    for (size_t i = 0; i < state.size(); ++i) {
      if (!IsLoopInvariant(loop, i)) continue;
      for (Layout use : condition.parameters[i]->uses) body.parameters[i]->NoteUse(use);
      state[i] = body.parameters[i]->Preferred();
    }
    return states_[&loop] = std::move(state);
  }

  Values TranslateLoop(Builder& builder, const Instruction& loop, const Values& initial) {
    const Layouts state = ChooseState(loop, initial);
    Draft condition = Translate(*loop.callees[0], state);
    condition.builder.computation()->set_root(
        Use(condition.builder, *condition.results[0], nullptr));
    Draft body = Translate(*loop.callees[1], state);
    Instructions operands;
    for (size_t i = 0; i < state.size(); ++i) {
      operands.push_back(Use(builder, *initial[i], state[i]));
    }
    Values results = AddControlFlow(builder, loop, std::move(operands), state,
                                    {condition.builder.computation(), Finish(body, state)});
    for (size_t i = 0; i < state.size(); ++i) {
      if (IsLoopInvariant(loop, i)) results[i] = initial[i];
    }
    return results;
  }

  // A result stays in tiles if any branch makes it so, since cutting is cheaper than gathering.
  Values TranslateBranches(Builder& builder, const Instruction& conditional, const Values& inputs) {
    Instructions operands = {Use(builder, *inputs[0], nullptr)};
    std::vector<Draft> drafts;
    Layouts results(conditional.shape.elements.size());
    for (const Computation* branch : conditional.callees) {
      const auto own = absl::MakeSpan(inputs).subspan(operands.size(), branch->parameters().size());
      const Draft& draft = drafts.emplace_back(Translate(*branch, LayoutsOf(own)));
      for (size_t i = 0; i < own.size(); ++i) {
        operands.push_back(own[i]->local());
        for (Layout use : draft.parameters[i]->uses) own[i]->NoteUse(use);
      }
      for (size_t i = 0; i < results.size(); ++i) {
        if (!results[i]) results[i] = draft.results[i]->layout();
      }
    }
    std::vector<Computation*> branches;
    branches.reserve(drafts.size());
    for (Draft& draft : drafts) branches.push_back(Finish(draft, results));
    return AddControlFlow(builder, conditional, std::move(operands), results, std::move(branches));
  }

  Values AddControlFlow(Builder& builder, const Instruction& original, Instructions operands,
                        const Layouts& layouts, std::vector<Computation*> callees) {
    const std::vector<Shape>& shapes = original.shape.elements;
    Shape shape = Shape::Tuple({});
    for (size_t i = 0; i < shapes.size(); ++i) {
      shape.elements.push_back(LocalShape(shapes[i], layouts[i]));
    }
    Instruction* added =
        builder.Add(original.opcode, std::move(shape), std::move(operands), {}, std::move(callees));
    Values results;
    for (int64_t i = 0; i < std::ssize(shapes); ++i) {
      results.push_back(NewValue(shapes[i], layouts[i], builder.Element(added, i)));
    }
    return results;
  }

  Module& module_;
  MeshPlan& plan_;
  absl::flat_hash_set<const Computation*> with_regions_;
  absl::flat_hash_map<const Instruction*, Layouts> states_;  // By loop.
  std::deque<Value> values_;
};

}  // namespace

void Partition(Module& module, MeshPlan& plan) { Partitioner(module, plan).Run(); }

void DropNeedlessBroadcasts(Module& module, const Uniformity& uniformity) {
  for (const Computation* computation : ThunkComputations(module)) {
    for (Instruction* instruction : computation->instructions()) {
      if (instruction->opcode != kCollectiveBroadcast || !uniformity.IsUniform(*instruction) ||
          !uniformity.IsUniform(*instruction->operands[0])) {
        continue;
      }
      instruction->opcode = kReshape;  // To the same shape, which is no work.
      instruction->attributes = {};
    }
  }
}

void CompleteGathers(const Module& module) {
  const auto complete = [](Builder& builder, const Instruction& gather,
                           const Instructions& operands) -> Instruction* {
    if (gather.opcode != Opcode::kAllGather) return nullptr;
    const auto& attr = gather.attr<CollectiveAttr>();
    if (!attr.use_global_device_ids || attr.groups.empty()) return nullptr;
    const int64_t dimension = attr.dimension.value_or(0);
    Instruction* whole = builder.Clone(gather, operands);
    whole->shape.dims[dimension] = operands[0]->dims()[dimension] * std::ssize(attr.groups[0]);
    return builder.Slice(whole, dimension, 0, gather.dims()[dimension]);
  };
  for (Computation* computation : ThunkComputations(module)) Rewrite(*computation, complete);
}

}  // namespace thunkrt
