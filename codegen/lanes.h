// Loops, conditions and memory accesses for code that runs on several lanes at once.
#pragma once

#include "base/element_type.h"
#include "codegen/index.h"
#include "codegen/target.h"

namespace thunkrt::codegen {

// The widest access of one GPU thread.
inline constexpr int kVectorBytes = 16;

// Lanes [first, first + count), going round again after the last.
Value LaneRange(Value value, int first, int count);

// Applies `function` to exactly one of the host's registers at a time. Spare lanes repeat others.
Value ByRegisters(const Target& target, Values arguments,
                  absl::FunctionRef<Value(const Values&)> function);

// Folds the lanes of `carried` into one.
Values CombineLanes(Values carried, absl::FunctionRef<Values(const Values&)> combine_pair);

// Outside a loop over lanes, all the threads of a tile compute the same scalars.
class LaneBuilder {
 public:
  using Body = absl::FunctionRef<Values(const Affine& position, const Values& carried)>;
  using IndexBody = absl::FunctionRef<Values(const Index& index, const Values& carried)>;

  LaneBuilder(Ir& ir, const Target& target, const Team& team)
      : ir_(ir), target_(target), team_(team), indices_(ir) {}

  Ir& ir() const { return ir_; }
  const Target& target() const { return target_; }
  const Team& team() const { return team_; }
  IndexSpace& indices() { return indices_; }

  // From now on, ForLanes emits a last, partial round apart, so that the others need no mask. That
  // doubles the code.
  void PeelLastRounds() { peels_ = true; }
  bool peels() const { return peels_; }

  // The vector width for a loop of `size` elements: up to `registers` registers.
  int WidthFor(int64_t size, int registers = 1) const;

  // Goes through [0, size), or through all indices of `dims`, in order.
  Values ForEach(int64_t size, const Values& carried, Body body);
  Values ForEachIndex(const Dims& dims, const Values& carried, IndexBody body);

  // Deals [begin, end), a part of [0, size), out to lanes. Each lane carries values of its own.
  // `begin` is a multiple of `width`, and so is `end` unless it is `size`.
  Values ForLanes(Value begin, Value end, int64_t size, int width, const Values& carried,
                  Body body);
  // One round of that, from `first` on.
  Values OnLanes(Value first, Value end, int64_t size, int width, const Values& carried, Body body);
  // ForLanes on all of [0, size).
  void ForLanes(int64_t size, absl::FunctionRef<void(const Affine&)> body);
  // One round in which the first `count` of `width` lanes are active, each with its own number.
  void OnFirstLanes(Value count, int width, absl::FunctionRef<void(const Affine&)> body);
  // Runs `body`, whose positions come from IndexSpace::Lanes(), with `width` lanes, all active.
  void OnVectors(int width, absl::FunctionRef<void()> body);

  // `then()` in the lanes where `condition` holds, which alone touch memory; else `otherwise`.
  Values Guard(Value condition, absl::FunctionRef<Values()> then, const Values& otherwise);

  // On a GPU, a buffer that several lanes use is aligned to kVectorBytes.
  Values Load(Value buffer, ElementType type, const Affine& position);
  // The same from all of an array, which if it fits in registers needs no gather.
  Values Load(Value buffer, const Shape& array, const Affine& position);
  // `element` may hold a group of neighbours, and then `position` counts such groups.
  void Store(const Values& element, Value buffer, ElementType type, const Affine& position);

  // Each of `values` in all `width` lanes.
  Values Widen(Values values, int width) const;

 private:
  // Null if that is known to be all of them.
  Value FirstLanes(Value count, int width);
  Value Pointer(Value buffer, Type type, const Address& address);
  // In bytes, of an access whose lanes are `stride` apart.
  int Alignment(Type type, const Address& address, int64_t stride) const;
  // A scalar if all lanes read one place.
  Value LoadLanes(Value buffer, Type type, const Address& address);
  Value LoadNearby(Value buffer, Type type, const Address& address);
  void StoreInterleaved(const Values& parts, Value first, int alignment);

  Ir& ir_;
  const Target& target_;
  const Team& team_;
  IndexSpace indices_;
  bool peels_ = false;
  int width_ = 1;
  Value mask_;  // Null if all lanes are active. At least one always is.
};

}  // namespace thunkrt::codegen
