#include "thunks/control_thunks.h"

#include <cstring>
#include <utility>
#include <vector>

#include "base/status.h"
#include "runtime/branch_choice.h"
#include "runtime/executor.h"
#include "runtime/run.h"

namespace thunkrt {
namespace {

class JumpThunk final : public Thunk {
 public:
  void set_target(Step target) { target_ = target; }

  absl::Status Execute(Executor& executor) const override {
    executor.Jump(target_);
    return absl::OkStatus();
  }

 private:
  Step target_ = 0;
};

// Sends each replica to the target that its selector picks, as ConditionalSpec describes.
class BranchThunk final : public Thunk {
 public:
  BranchThunk(const BufferSlice& selector, ElementType type, bool uniform)
      : selector_{selector.allocation, selector.offset, ByteWidth(type)},
        is_pred_(type == ElementType::kPred),
        uniform_(uniform) {}

  void AddTarget(Step target) { targets_.push_back(target); }

  absl::Status Execute(Executor& executor) const override {
    const Positions positions = uniform_ ? executor.positions().first(1) : executor.positions();
    std::vector<std::byte>& values = executor.run().workspace();
    values.resize(positions.size() * selector_.size);
    RETURN_IF_ERROR(executor.stream().Read(selector_, positions, values.data()));

    const Step first = TargetOf(values, 0);
    size_t agreeing = 1;
    while (agreeing < positions.size() && TargetOf(values, agreeing) == first) ++agreeing;
    if (agreeing == positions.size()) {
      executor.Jump(first);
    } else {
      for (size_t i = 0; i < positions.size(); ++i) {
        executor.Move(positions[i], TargetOf(values, i));
      }
    }
    return absl::OkStatus();
  }

 private:
  Step TargetOf(const std::vector<std::byte>& values, size_t index) const {
    uint32_t selector = 0;
    if (is_pred_) {
      selector = std::to_integer<uint32_t>(values[index]);
    } else {
      std::memcpy(&selector, &values[index * sizeof(selector)], sizeof(selector));
    }
    return targets_[ChosenBranch(selector, is_pred_, targets_.size())];
  }

  BufferSlice selector_;
  bool is_pred_;
  bool uniform_;
  std::vector<Step> targets_;
};

}  // namespace

absl::Status AppendWhile(const WhileSpec& spec, Label label, SequenceBuilder& builder) {
  const Step start = builder.next_step();
  RETURN_IF_ERROR(builder.AppendBody(spec.condition, spec.uniform));
  auto& branch = builder.Append<BranchThunk>(spec.predicate, ElementType::kPred, spec.uniform);
  builder.LabelLast(std::move(label));
  branch.AddTarget(builder.next_step());
  RETURN_IF_ERROR(builder.AppendBody(spec.body, spec.uniform));
  builder.Append<JumpThunk>().set_target(start);
  branch.AddTarget(builder.next_step());
  return absl::OkStatus();
}

absl::Status AppendConditional(const ConditionalSpec& spec, Label label, SequenceBuilder& builder) {
  auto& branch = builder.Append<BranchThunk>(spec.selector, spec.selector_type, spec.uniform);
  builder.LabelLast(std::move(label));
  std::vector<JumpThunk*> exits;
  for (const ThunkSpecs& body : spec.branches) {
    branch.AddTarget(builder.next_step());
    RETURN_IF_ERROR(builder.AppendBody(body, spec.uniform));
    if (&body != &spec.branches.back()) exits.push_back(&builder.Append<JumpThunk>());
  }
  for (JumpThunk* exit : exits) exit->set_target(builder.next_step());
  return absl::OkStatus();
}

}  // namespace thunkrt
