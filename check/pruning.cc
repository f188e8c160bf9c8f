#include "check/pruning.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_set.h"

namespace thunkrt::check {
namespace {

using enum Op::Kind;

// An all-reduce of data gives data, whatever else goes into it. So the model that computes a loss
// need not be followed to see that all replicas get the same sum.
void ForgetDataThatIsMixed(ControlProgram& program) {
  std::vector<bool> is_data(program.slot_count);
  for (Op& op : program.ops) {
    const bool reads_data =
        op.kind == kData || (op.kind == kCompute && op.instruction->opcode == Opcode::kParameter) ||
        std::ranges::any_of(op.inputs, [&](Slot input) { return is_data[input]; });
    if (!reads_data || op.output == kNoSlot) continue;
    is_data[op.output] = true;
    if (op.kind != kCommunicate) continue;
    const CollectiveSpec* spec = program.sites[op.index].collective();
    const bool forwards = spec != nullptr && (spec->kind == CollectiveKind::kPermute ||
                                              spec->kind == CollectiveKind::kBroadcast);
    if (!forwards) op.inputs.clear();
  }
}

class Needs {
 public:
  explicit Needs(const ControlProgram& program)
      : program_(program),
        slots_(program.slot_count),
        regions_(program.regions.size()),
        writers_(program.slot_count) {
    for (const Op& op : program.ops) {
      if (op.output != kNoSlot) writers_[op.output].push_back(&op);
      if (op.kind != kCommunicate) continue;
      NeedRegion(op.region);
      if (!op.inputs.empty()) brought_[KeyOf(op)].push_back(op.inputs[0]);
    }
    for (Slot slot = 0; slot < kFixedSlots; ++slot) NeedSlot(slot);
    while (!pending_.empty()) {
      const Slot slot = pending_.back();
      pending_.pop_back();
      for (const Op* writer : writers_[slot]) NeedSourcesOf(*writer);
    }
  }

  bool Has(Slot slot) const { return slot != kNoSlot && slots_[slot]; }
  bool Has(const Op& op) const {
    if (op.kind == kJump || op.kind == kBranch) return regions_[op.region];
    return op.kind == kCommunicate || Has(op.output);
  }

 private:
  // Only sites with the same key can pass a value to each other.
  using Key = std::tuple<MeetingKind, std::optional<int64_t>, std::string>;
  Key KeyOf(const Op& op) const {
    const Site& site = program_.sites[op.index];
    return {site.kind, site.channel, site.terms.data};
  }

  void NeedSlot(Slot slot) {
    if (slot == kNoSlot || slots_[slot]) return;
    slots_[slot] = true;
    pending_.push_back(slot);
  }

  void NeedRegion(int index) {
    for (; index != kNone && !regions_[index]; index = program_.regions[index].parent) {
      regions_[index] = true;
      NeedSlot(program_.ops[program_.regions[index].gate()].inputs[0]);
      NeedSlot(program_.regions[index].trips);
    }
  }

  void NeedSourcesOf(const Op& op) {
    NeedRegion(op.region);
    if (op.kind == kCommunicate) {
      for (const Slot slot : std::exchange(brought_[KeyOf(op)], {})) NeedSlot(slot);
    } else {
      for (const Slot slot : op.inputs) NeedSlot(slot);
    }
  }

  const ControlProgram& program_;
  std::vector<bool> slots_;
  std::vector<bool> regions_;
  std::vector<std::vector<const Op*>> writers_;  // By slot.
  std::map<Key, std::vector<Slot>> brought_;
  std::vector<Slot> pending_;
};

void Compact(ControlProgram& program) {
  const Needs needs(program);
  std::vector<Slot> new_slots(program.slot_count, kNoSlot);
  program.slot_count = 0;
  for (Slot slot = 0; slot < std::ssize(new_slots); ++slot) {
    if (needs.Has(slot)) new_slots[slot] = program.slot_count++;
  }
  const auto renumber = [&](Slot slot) { return slot == kNoSlot ? kNoSlot : new_slots[slot]; };
  const auto renumber_all = [&](auto& slots) {
    std::ranges::transform(slots, slots.begin(), renumber);
    slots.erase(std::remove(slots.begin(), slots.end(), kNoSlot),
                slots.end());  // NOLINT(modernize-use-ranges)
  };

  std::vector<Op> kept;
  std::vector<Step> new_steps = {0};
  for (const Op& op : program.ops) {
    if (needs.Has(op)) kept.push_back(op);
    new_steps.push_back(static_cast<Step>(kept.size()));
  }
  for (Op& op : kept) {
    renumber_all(op.inputs);
    op.output = renumber(op.output);
    if (op.kind == kJump) op.index = new_steps[op.index];
  }
  program.ops = std::move(kept);
  for (Region& region : program.regions) {
    region.begin = new_steps[region.begin];
    region.end = new_steps[region.end];
    for (Step& target : region.targets) target = new_steps[target];
    if (region.any_branch != kNone) region.any_branch = new_steps[region.any_branch];
    renumber_all(region.carried);
    region.trips = renumber(region.trips);
  }
}

void Survey(absl::Span<const Op> ops, Region& region) {
  const auto has = [&](Op::Kind kind) { return std::ranges::count(ops, kind, &Op::kind) > 0; };
  region.communicates = has(kCommunicate);
  region.is_pure = !region.communicates && !has(kData);
  if (!region.is_pure) return;
  if (region.is_loop()) region.inputs = region.carried;
  absl::flat_hash_set<Slot> seen;
  for (const Op& op : ops) seen.insert(op.output);
  for (const Op& op : ops) {
    for (const Slot input : op.inputs) {
      if (seen.insert(input).second) region.inputs.push_back(input);
    }
  }
}

}  // namespace

void DropWhatControlIgnores(ControlProgram& program) {
  ForgetDataThatIsMixed(program);
  Compact(program);
  for (Region& region : program.regions) {
    Survey(absl::MakeSpan(program.ops).subspan(region.begin, region.end - region.begin), region);
  }
}

}  // namespace thunkrt::check
