// Each replica carries its first finding along as a value, and reports it now and then.
//
// A report is an effect, and effects keep their order, which decides how far up a send can move. So
// a loop or branch without effects gets no report, and gives its finding as one more result.
//
// Where all replicas go together, they report only at the end, and around loops and branches that
// have effects. They compare their findings then, so the message does not depend on the slices.
// Elsewhere each reports before it waits for others, since they might make a NaN of its infinity.
#include "passes/nans/check_nans.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "passes/nans/probe.h"
#include "passes/uniformity.h"

namespace thunkrt {
namespace nans {
namespace {

using enum Opcode;
using expr::Array;

constexpr size_t kMaxLineBytes = 160;

bool IsNanConstant(const Instruction& instruction) {
  if (instruction.opcode != kConstant || !HoldsFloats(instruction.shape)) return false;
  const int64_t count = instruction.shape.element_count() * (IsComplex(instruction.type()) ? 2 : 1);
  for (int64_t i = 0; i < count; ++i) {
    if (std::isnan(instruction.literal().AsDouble(i))) return true;
  }
  return false;
}

// If so, a NaN may keep it from ever ending.
bool FloatsDecideEnd(const Instruction& loop) {
  std::vector<const Instruction*> pending = {loop.callees[0]->root()};
  absl::flat_hash_set<const Instruction*> seen;
  while (!pending.empty()) {
    const Instruction* next = pending.back();
    pending.pop_back();
    if (!seen.insert(next).second) continue;
    if (HoldsFloats(next->shape)) return true;
    pending.insert(pending.end(), next->operands.begin(), next->operands.end());
    if (next->opcode == kParameter) {
      pending.push_back(loop.callees[1]->root()->operands[next->index()]);
    }
  }
  return false;
}

// A function such as erfc arrives as elementwise code with one place in the user's source. It
// computes several formulas and selects one, so only what leaves it counts. By id: the one float
// result of that code through which an instruction's value leaves, or else the instruction.
std::vector<const Instruction*> FindExits(const Computation& computation) {
  const std::vector<Instructions> users = computation.Users();
  std::vector<const Instruction*> exits(computation.size());
  for (int id = computation.size() - 1; id >= 0; --id) {
    const Instruction* instruction = exits[id] = computation.instructions()[id];
    if (!IsElementwise(instruction->opcode) || instruction->user_source().empty() ||
        users[id].empty()) {
      continue;
    }
    const Instruction* exit = exits[users[id][0]->id];
    const auto leads_there = [&](const Instruction* user) {
      return IsElementwise(user->opcode) && user->dims() == instruction->dims() &&
             user->user_source() == instruction->user_source() && exits[user->id] == exit;
    };
    if (HoldsFloats(exit->shape) && std::ranges::all_of(users[id], leads_there)) exits[id] = exit;
  }
  return exits;
}

Instructions ArraysOf(const Values& values) {
  Instructions arrays;
  arrays.reserve(values.size());
  for (const Value& value : values) arrays.push_back(value.array);
  return arrays;
}

bool IsAt(const Instruction& instruction, const std::string& place) {
  if (place.empty()) return false;
  return place == instruction.name ||
         (instruction.annotations && place == instruction.annotations->op_name) ||
         absl::StrContains(absl::StrCat("/", instruction.user_source(), ":"),
                           absl::StrCat("/", absl::StripPrefix(place, "/"), ":"));
}

// What is the same throughout the module.
struct Context {
  Module& module;
  const Topology& topology;
  const Uniformity& uniformity;
  const NanAllowances& allowed;
  const std::vector<absl::string_view> lines = absl::StrSplit(module.source->text, '\n');

  std::string SourceLine(const Instruction& instruction) const {
    const int number = instruction.location.line;
    if (number < 1 || number > std::ssize(lines)) return "";
    const absl::string_view line = absl::StripAsciiWhitespace(lines[number - 1]);
    std::string shown(line.substr(0, kMaxLineBytes));
    std::ranges::replace_if(shown, [](char c) { return !absl::ascii_isprint(c); }, ' ');
    return line.size() > kMaxLineBytes ? shown + "..." : shown;
  }

  bool Allows(const Instruction& instruction) const {
    return std::ranges::any_of(allowed.places,
                               [&](const std::string& place) { return IsAt(instruction, place); });
  }
};

// Those that the next report is about.
struct Sites {
  int64_t count = 0;
  std::string lines;
};

// Where a computation stands among the others.
struct Setting {
  Sites* sites = nullptr;
  bool together = false;         // All replicas run it, in step.
  std::string loop;              // Whose iterations its findings count.
  std::optional<int64_t> stage;  // Inside a loop without effects.
};

// Builds the checked form of one computation.
class Checker {
 public:
  Checker(const Context& context, const Computation& source, Setting setting)
      : context_(context),
        setting_(std::move(setting)),
        builder_(context.module.AddComputation(source.name())),
        tracer_(context.module, builder_),
        iteration_(tracer_.Scalar(ElementType::kF64, 0)) {}

  Computation* CheckEntry(const Computation& entry) {
    Values parameters;
    for (const Instruction* parameter : entry.parameters()) {
      builder_.set_origin(parameter);
      Instruction* array = parameters.emplace_back(builder_.Parameter(parameter->shape)).array;
      if (!HoldsFloats(array->shape)) continue;
      Probe probe = ProbeArray(tracer_, array, !context_.allowed.infinite_inputs);
      probe.kind = NanSite::Kind::kInput;
      AddSite(*parameter, probe);
    }
    Values results = Walk(entry, parameters);
    for (Value& result : results) LetIn(result);
    Report();
    return Finish(builder_.Tuple(ArraysOf(results)));
  }

 private:
  Computation* Finish(Instruction* root) {
    builder_.computation()->set_root(root);
    return builder_.computation();
  }

  Values AddParameters(const Computation& source, absl::Span<const Value> arguments) {
    Values parameters;
    for (const Instruction* parameter : source.parameters()) {
      builder_.set_origin(parameter);
      parameters.push_back(
          {builder_.Parameter(parameter->shape), arguments[parameter->index()].is_nan_constant});
    }
    return parameters;
  }

  Values Walk(const Computation& source, const Values& parameters) {
    std::vector<Values> made(source.size());  // By id. A loop or branch has one for each result.
    const auto operands_of = [&](const Instruction& instruction) {
      Values operands;
      operands.reserve(instruction.operands.size());
      for (const Instruction* operand : instruction.operands) {
        operands.push_back(made[operand->id][0]);
      }
      return operands;
    };
    const std::vector<const Instruction*> exits = FindExits(source);
    std::vector<std::vector<const Instruction*>> leaving(source.size());  // By the exit's id.
    for (const Instruction* instruction : source.instructions()) {
      builder_.set_origin(instruction);
      Values& values = made[instruction->id];
      if (instruction->opcode == kParameter) {
        values = {parameters[instruction->index()]};
      } else if (instruction->opcode == kWhile) {
        values = AddLoop(*instruction, operands_of(*instruction));
      } else if (instruction->opcode == kConditional) {
        values = AddBranches(*instruction, operands_of(*instruction));
      } else if (instruction->opcode != kGetTupleElement) {
        values = {AddPlain(*instruction, operands_of(*instruction))};
        leaving[exits[instruction->id]->id].push_back(instruction);
        for (const Instruction* inner : leaving[instruction->id]) {
          Check(*inner, made[inner->id][0], operands_of(*inner), values[0]);
        }
      } else if (const Instruction& tuple = *instruction->operands[0]; IsControlFlow(tuple)) {
        values = {made[tuple.id][instruction->index()]};
      } else {
        values = {{builder_.Element(made[tuple.id][0].array, instruction->index())}};
        Check(tuple, values[0], operands_of(tuple), values[0]);
      }
    }
    Values results;
    for (const Instruction* result : source.Results()) results.push_back(made[result->id][0]);
    return results;
  }

  Value AddPlain(const Instruction& instruction, Values operands) {
    if (Communicates(instruction.opcode)) {
      for (Value& operand : operands) LetIn(operand);
      const bool waits = IsCollective(instruction.opcode) || instruction.opcode == kRecvDone;
      if (waits && !setting_.together) Report();
      builder_.set_origin(&instruction);
    }
    const bool is_nan_constant =
        IsNanConstant(instruction) ||
        (!operands.empty() && std::ranges::all_of(operands, &Value::is_nan_constant));
    return {builder_.Clone(instruction, ArraysOf(operands)),
            is_nan_constant && HoldsFloats(instruction.shape) && !context_.Allows(instruction)};
  }

  void Check(const Instruction& instruction, const Value& result, const Values& operands,
             const Value& exit) {
    const bool may_pick_nan =
        !Communicates(instruction.opcode) && std::ranges::any_of(operands, &Value::is_nan_constant);
    if (!HoldsFloats(result.array->shape) || result.is_nan_constant ||
        !(CanMakeNans(instruction) || may_pick_nan)) {
      return;
    }
    builder_.set_origin(&instruction);
    Probe probe = ProbeResult(tracer_, instruction, result.array, operands);
    if (exit.array != result.array) {
      probe.made = probe.made & ProbeArray(tracer_, exit.array, true).made;
    }
    AddSite(instruction, probe);
  }

  // For a value that leaves for where NaN constants are not followed.
  void LetIn(Value& value) {
    if (std::exchange(value.is_nan_constant, false)) {
      AddSite(*value.array, ProbeArray(tracer_, value.array, false));
    }
  }

  void AddSite(const Instruction& instruction, const Probe& probe) {
    if (context_.Allows(instruction)) return;
    const bool is_input = probe.kind == NanSite::Kind::kInput;
    const std::string& name =
        is_input && instruction.annotations && !instruction.annotations->op_name.empty()
            ? instruction.annotations->op_name
            : instruction.name;
    const NanSite site = {
        .kind = probe.kind,
        .subject = absl::StrCat(
            is_input ? absl::StrCat("the input for parameter ", instruction.index(), ", ") : "",
            "'", name, "' (", context_.module.source->Where(instruction), ")", is_input ? "," : ""),
        .operation = instruction.opcode == kCustomCall ? instruction.attr<CustomCallAttr>().target
                                                       : std::string(Name(instruction.opcode)),
        .source_line = context_.SourceLine(instruction),
        .loop = setting_.loop,
        .shape = probe.result.shape()};
    Sites& sites = *setting_.sites;
    sites.lines += site.ToLine();
    Note(FindingOf(probe, setting_.stage.value_or(sites.count), iteration_, sites.count + 1));
    ++sites.count;
  }

  void Note(const Array& finding) {
    first_ = first_ ? Select(IsFound(*first_), *first_, finding) : finding;
  }

  Array Finding() { return first_ ? *first_ : NoFinding(tracer_); }

  void Report() {
    if (!first_) return;
    static const Instruction& origin = *new Instruction{.name = kCheckName};
    builder_.set_origin(&origin);
    Array findings = *std::exchange(first_, std::nullopt);
    if (const int64_t replicas = context_.topology.size();
        setting_.together && context_.topology.slice_count() > 1) {
      findings =
          tracer_.Emit(kAllGather, Shape::Array(findings.type(), {replicas, kNanFindingSize}),
                       {Reshape(findings, {1, kNanFindingSize})},
                       CollectiveAttr{kCompilerChannel, true, {Sequence(replicas)}, 0});
    }
    tracer_.Emit(kCustomCall, Shape::Tuple({}), {findings},
                 CustomCallAttr{std::string(kNanReportTarget),
                                std::exchange(*setting_.sites, {}).lines, true});
  }

  // For the computations of a loop or branch that `predicate` steers.
  Setting SettingInside(const Instruction& instruction, const Instruction& predicate,
                        bool reports) {
    if (reports) Report();
    builder_.set_origin(&instruction);
    Setting inner = setting_;
    inner.together &= context_.uniformity.IsUniform(predicate);
    if (instruction.opcode == kWhile && !inner.stage) {
      inner.loop = instruction.name;
      if (!reports) inner.stage = inner.sites->count;
    }
    return inner;
  }

  // A branch also takes the iteration, and without `reports` it also gives its finding.
  Computation* CheckBranch(const Computation& branch, absl::Span<const Value> arguments,
                           bool reports) {
    const Values parameters = AddParameters(branch, arguments);
    iteration_ = tracer_.Wrap(builder_.Parameter(iteration_.shape()));
    Values results = Walk(branch, parameters);
    for (Value& result : results) LetIn(result);
    if (reports) {
      Report();
    } else {
      results.push_back({tracer_.Use(Finding())});
    }
    return Finish(builder_.Tuple(ArraysOf(results)));
  }

  Values AddBranches(const Instruction& conditional, const Values& inputs) {
    const bool reports = HasEffects(conditional);
    const Setting inner = SettingInside(conditional, *conditional.operands[0], reports);
    Instructions operands = {inputs[0].array};
    std::vector<Computation*> branches;
    absl::Span<const Value> rest = absl::MakeSpan(inputs).subspan(1);
    for (const Computation* branch : conditional.callees) {
      const absl::Span<const Value> own = rest.first(branch->parameters().size());
      rest.remove_prefix(own.size());
      branches.push_back(Checker(context_, *branch, inner).CheckBranch(*branch, own, reports));
      for (const Value& argument : own) operands.push_back(argument.array);
      operands.push_back(tracer_.Use(iteration_));
    }
    const Shape shape = branches[0]->root()->shape;
    Values results = ResultsOf(builder_.Add(kConditional, shape, operands, {}, branches));
    if (!reports) Note(tracer_.Wrap(results.back().array));
    return results;
  }

  // A loop's state gains the iteration and the finding, which stays empty if the loop `reports`.
  Values AddState(const Computation& source, const Values& initial) {
    Values state = AddParameters(source, initial);
    iteration_ = tracer_.Wrap(builder_.Parameter(iteration_.shape()));
    carried_ = tracer_.Wrap(builder_.Parameter(Shape::Array(ElementType::kF64, {kNanFindingSize})));
    return state;
  }

  Computation* CheckBody(const Computation& body, const Values& initial, bool reports) {
    Values next = Walk(body, AddState(body, initial));
    for (size_t i = 0; i < next.size(); ++i) {
      if (!initial[i].is_nan_constant) LetIn(next[i]);
    }
    if (reports) Report();
    if (first_) carried_ = Select(IsFound(carried_), carried_, WithIteration(*first_, iteration_));
    next.push_back({tracer_.Use(iteration_ + 1)});
    next.push_back({tracer_.Use(carried_)});
    return Finish(builder_.Tuple(ArraysOf(next)));
  }

  Computation* CheckCondition(const Instruction& loop, const Values& initial, bool reports) {
    const Computation& condition = *loop.callees[0];
    Array goes_on = tracer_.Wrap(Walk(condition, AddState(condition, initial))[0].array);
    if (reports) {
      Report();
    } else if (FloatsDecideEnd(loop)) {
      goes_on = goes_on & ~IsFound(carried_) & ~IsFound(Finding());
    }
    return Finish(tracer_.Use(goes_on));
  }

  Values AddLoop(const Instruction& loop, const Values& initial) {
    const Computation& condition = *loop.callees[0];
    const Computation& body = *loop.callees[1];
    const bool reports = HasEffects(loop);
    Setting inner = SettingInside(loop, *condition.root(), reports);
    Computation* checked_body = Checker(context_, body, inner).CheckBody(body, initial, reports);
    Sites in_condition;
    inner.sites = &in_condition;
    Computation* checked_condition =
        Checker(context_, condition, inner).CheckCondition(loop, initial, reports);

    Instructions operands = ArraysOf(initial);
    operands.push_back(tracer_.Use(tracer_.Scalar(ElementType::kF64, 0)));
    operands.push_back(tracer_.Use(NoFinding(tracer_)));
    Values results = ResultsOf(builder_.Add(kWhile, checked_body->root()->shape, operands, {},
                                            {checked_condition, checked_body}));
    for (size_t i = 0; i < initial.size(); ++i) {
      results[i].is_nan_constant = initial[i].is_nan_constant;
    }
    if (reports) return results;
    Note(tracer_.Wrap(results.back().array));
    // A condition cannot give its finding. It stops the loop, and here it is found again.
    if (in_condition.count > 0) Walk(condition, results);
    return results;
  }

  Values ResultsOf(Instruction* tuple) {
    Values results;
    for (Instruction* element : builder_.Elements(tuple)) results.push_back({element});
    return results;
  }

  const Context& context_;
  const Setting setting_;
  Builder builder_;
  expr::Tracer tracer_;
  Array iteration_;
  Array carried_;               // In a loop: the finding of earlier iterations.
  std::optional<Array> first_;  // Since the last report.
};

}  // namespace
}  // namespace nans

bool HasPlace(const Module& module, const std::string& place) {
  return std::ranges::any_of(ThunkComputations(module), [&](const Computation* computation) {
    return std::ranges::any_of(computation->instructions(), [&](const Instruction* instruction) {
      return nans::IsAt(*instruction, place);
    });
  });
}

void AddNanChecks(Module& module, const Topology& topology,
                  const std::vector<bool>& equal_parameters, const NanAllowances& allowed) {
  RemoveDeadCode(module);  // A check would bring it to life.
  const Uniformity uniformity(module, topology, equal_parameters);
  const nans::Context context = {module, topology, uniformity, allowed};
  nans::Sites sites;
  module.entry = nans::Checker(context, *module.entry, {&sites, uniformity.lockstep()})
                     .CheckEntry(*module.entry);
  RemoveDeadCode(module);
}

}  // namespace thunkrt
