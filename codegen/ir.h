// A small builder for MLIR's LLVM dialect. Emitters see only this header, so they compile quickly,
// and what they emit needs no conversion passes.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace thunkrt::codegen {

class Ir;

enum class Type : uint8_t { kBool, kI8, kI16, kI32, kI64, kF16, kBF16, kF32, kF64, kPointer };

int BitWidth(Type type);
Type IntegerType(int bits);
inline bool IsFloat(Type type) { return type >= Type::kF16 && type <= Type::kF64; }

// A scalar or a vector. Operations that mix the two repeat the scalar in each lane.
struct Value {
  Ir* ir = nullptr;
  void* handle = nullptr;
  Type type = Type::kBool;
  int lanes = 1;
  std::optional<int64_t> known;  // For a scalar integer constant.

  explicit operator bool() const { return handle != nullptr; }
  // A scalar constant of the same type.
  Value Int(int64_t value) const;
  Value Float(double value) const;
};

using Values = std::vector<Value>;

// On floats, kDiv and the signed comparisons are the float operations, and only kNe holds for NaN.
enum class BinaryOp : uint8_t {
  kAdd,
  kSub,
  kMul,
  kDiv,
  kUDiv,
  kRem,
  kURem,
  kAnd,
  kOr,
  kXor,
  kShl,
  kShr,
  kUShr,
};
enum class Predicate : uint8_t { kEq, kNe, kLt, kLe, kGt, kGe, kULt, kULe, kUGt, kUGe };

class Ir {
 public:
  struct State;  // In ir_state.h, for what lowers the module.

  Ir();
  ~Ir();
  State& state() const { return *state_; }
  std::string ToString() const;

  // A function without results. `body` gets its parameters.
  void Function(absl::string_view name, absl::Span<const Type> parameters,
                absl::FunctionRef<void(const Values&)> body);

  // An LLVM attribute for the function that is being emitted.
  void SetFunctionAttribute(absl::string_view name, absl::string_view value);

  Value Int(Type type, int64_t value);
  Value Index(int64_t value) { return Int(Type::kI64, value); }
  Value Float(Type type, double value);
  Value Zero(Type type) { return IsFloat(type) ? Float(type, 0) : Int(type, 0); }
  // The vector {0, step, 2 * step, ...}.
  Value Ramp(Type type, int lanes, int64_t step = 1);

  Value Binary(BinaryOp op, Value a, Value b);
  Value Compare(Predicate predicate, Value a, Value b);
  Value Select(Value condition, Value a, Value b);
  Value Negate(Value a);
  // Converts the value; `is_signed` is about whichever side is an integer, the source if both are.
  Value Convert(Value value, Type type, bool is_signed = true);
  Value Bitcast(Value value, Type type);

  Value Splat(Value value, int lanes);
  // Picks from the lanes of `a` followed by those of `b`. One lane gives a scalar.
  Value Shuffle(Value a, Value b, absl::Span<const int32_t> picks);
  Value Any(Value mask);
  // A scalar counts as all of its lanes.
  Value Lane(Value value, int lane);
  Value Pack(const Values& scalars);
  // Applies a function of scalars to each lane in turn.
  Value PerLane(const Values& arguments, absl::FunctionRef<Value(const Values&)> function);

  // An LLVM intrinsic that works lane by lane and returns its first argument's type.
  Value Map(absl::string_view intrinsic, Values arguments);
  // Any intrinsic, or a function from outside the module, on the arguments as they are.
  Value Call(absl::string_view name, std::optional<Type> result, const Values& arguments,
             int result_lanes = 1);

  // Has side effects, and no result unless `result` says so. Constraints are LLVM's.
  Value Assembly(absl::string_view text, absl::string_view constraints, std::optional<Type> result,
                 const Values& arguments);

  // A pointer to the i64 `address` in one of the target's address spaces.
  Value PointerInto(int address_space, Value address);
  // An uninitialised variable in one of them, aligned to 16 bytes.
  Value AllocateIn(int address_space, int64_t bytes);
  // On the stack, for the whole function.
  Value Allocate(Type type, int64_t count);
  // `pointer + index` elements. With a vector of indices, loads and stores gather and scatter.
  Value Offset(Value pointer, Type type, Value index);
  // Lanes outside `mask`, if there is one, touch no memory. The pointer is aligned to `alignment`
  // bytes, and at least to one element.
  Value Load(Value pointer, Type type, int lanes = 1, Value mask = {}, int alignment = 1);
  void Store(Value value, Value pointer, Value mask = {}, int alignment = 1);
  // Loads a byte that another thread may write at any time.
  Value Poll(Value pointer);

  using LoopBody = absl::FunctionRef<Values(Value counter, const Values& carried)>;
  // For counter = begin, begin + step, ... while below `end`. Returns the last carried values.
  Values For(Value begin, Value end, Value step, Values carried, LoopBody body);
  void For(Value begin, Value end, Value step, absl::FunctionRef<void(Value)> body);
  // Runs `body` at least once. It returns the next carried values, and then whether to go on.
  Values Repeat(const Values& carried, absl::FunctionRef<Values(const Values&)> body);
  void While(absl::FunctionRef<Value()> condition, absl::FunctionRef<void()> body);
  Values If(Value condition, absl::FunctionRef<Values()> then,
            absl::FunctionRef<Values()> otherwise);

  void If(Value condition, absl::FunctionRef<void()> then);

  // A value may be used for as long as the scope in which it was made is open.
  int scope() const { return scope_; }
  bool IsOpen(int scope) const { return open_[scope]; }

 private:
  Values InScope(absl::FunctionRef<Values()> body);

  std::unique_ptr<State> state_;
  std::vector<bool> open_ = {true};
  int scope_ = 0;
};

// Remembers what has been emitted, for as long as it may be used.
template <typename Key, typename Cached>
class ScopedCache {
 public:
  explicit ScopedCache(const Ir& ir) : ir_(ir) {}

  Cached GetOrEmit(const Key& key, absl::FunctionRef<Cached()> emit) {
    if (const auto found = entries_.find(key);
        found != entries_.end() && ir_.IsOpen(found->second.first)) {
      return found->second.second;
    }
    Cached made = emit();
    entries_[key] = {ir_.scope(), made};
    return made;
  }

 private:
  const Ir& ir_;
  absl::flat_hash_map<Key, std::pair<int, Cached>> entries_;
};

inline Value Value::Int(int64_t value) const { return ir->Int(type, value); }
inline Value Value::Float(double value) const { return ir->Float(type, value); }

inline Value operator+(Value a, Value b) { return a.ir->Binary(BinaryOp::kAdd, a, b); }
inline Value operator-(Value a, Value b) { return a.ir->Binary(BinaryOp::kSub, a, b); }
inline Value operator*(Value a, Value b) { return a.ir->Binary(BinaryOp::kMul, a, b); }
inline Value operator/(Value a, Value b) { return a.ir->Binary(BinaryOp::kDiv, a, b); }
inline Value operator&(Value a, Value b) { return a.ir->Binary(BinaryOp::kAnd, a, b); }
inline Value operator|(Value a, Value b) { return a.ir->Binary(BinaryOp::kOr, a, b); }
inline Value operator^(Value a, Value b) { return a.ir->Binary(BinaryOp::kXor, a, b); }
inline Value operator~(Value a) { return a ^ a.Int(-1); }
inline Value operator-(Value a) { return a.ir->Negate(a); }
inline Value ShiftLeft(Value a, int bits) { return a.ir->Binary(BinaryOp::kShl, a, a.Int(bits)); }
inline Value ShiftRight(Value a, int bits) { return a.ir->Binary(BinaryOp::kShr, a, a.Int(bits)); }
inline Value ShiftRightLogical(Value a, int bits) {
  return a.ir->Binary(BinaryOp::kUShr, a, a.Int(bits));
}
inline Value Equal(Value a, Value b) { return a.ir->Compare(Predicate::kEq, a, b); }
inline Value Less(Value a, Value b) { return a.ir->Compare(Predicate::kLt, a, b); }
inline Value IsNan(Value a) { return a.ir->Compare(Predicate::kNe, a, a); }
inline Value Select(Value condition, Value a, Value b) { return a.ir->Select(condition, a, b); }
inline Values SelectEach(Value condition, Values chosen, const Values& otherwise) {
  for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = Select(condition, chosen[i], otherwise[i]);
  return chosen;
}
// Of signed integers.
inline Value Min(Value a, Value b) { return Select(Less(a, b), a, b); }
inline Value Max(Value a, Value b) { return Select(Less(b, a), a, b); }
// Of floats.
inline Value Abs(Value a) { return a.ir->Map("llvm.fabs", {a}); }
inline Value CopySign(Value a, Value sign) { return a.ir->Map("llvm.copysign", {a, sign}); }

}  // namespace thunkrt::codegen
