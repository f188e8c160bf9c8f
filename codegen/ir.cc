#include "codegen/ir.h"

#include <algorithm>
#include <array>
#include <utility>

#include "codegen/ir_state.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace thunkrt::codegen {
namespace {

namespace LLVM = mlir::LLVM;
using enum Type;

llvm::StringRef Ref(absl::string_view text) { return {text.data(), text.size()}; }

mlir::Type TypeOf(Ir& ir, Type type, int lanes = 1) {
  mlir::OpBuilder& builder = ir.state().builder;
  if (lanes > 1) return mlir::VectorType::get({lanes}, TypeOf(ir, type));
  switch (type) {
    case kF16:
      return builder.getF16Type();
    case kBF16:
      return builder.getBF16Type();
    case kF32:
      return builder.getF32Type();
    case kF64:
      return builder.getF64Type();
    case kPointer:
      return LLVM::LLVMPointerType::get(builder.getContext());
    default:
      return builder.getIntegerType(BitWidth(type));
  }
}

mlir::Value Raw(Value value) { return mlir::Value::getFromOpaquePointer(value.handle); }

llvm::SmallVector<mlir::Value> Raw(const Values& values) {
  llvm::SmallVector<mlir::Value> raw;
  for (const Value& value : values) raw.push_back(Raw(value));
  return raw;
}

Value Wrap(Ir& ir, mlir::Value value, Type type, int lanes = 1) {
  return {&ir, value.getAsOpaquePointer(), type, lanes};
}

template <typename Op, typename... Arguments>
Op Create(Ir& ir, Arguments&&... arguments) {
  return Op::create(ir.state().builder, ir.state().location, std::forward<Arguments>(arguments)...);
}

// For the operations whose builders take the result type first.
template <typename Op, typename... Arguments>
Value Make(Ir& ir, Type type, int lanes, Arguments&&... arguments) {
  Op op = Create<Op>(ir, TypeOf(ir, type, lanes), std::forward<Arguments>(arguments)...);
  return Wrap(ir, op->getResult(0), type, lanes);
}

template <typename Op>
Value MakeBinary(Value a, Value b) {
  return Make<Op>(*a.ir, a.type, a.lanes, Raw(a), Raw(b));
}

template <typename Op>
Value MakeCast(Value value, Type type) {
  return Make<Op>(*value.ir, type, value.lanes, Raw(value));
}

void MatchLanes(Value& a, Value& b) {
  const int lanes = std::max(a.lanes, b.lanes);
  a = a.ir->Splat(a, lanes);
  b = b.ir->Splat(b, lanes);
}

// Index arithmetic is full of constants, and what is never emitted costs LLVM nothing.
std::optional<Value> Fold(BinaryOp op, Value a, Value b) {
  using enum BinaryOp;
  if (a.known && b.known && op <= kMul) {
    const auto x = static_cast<uint64_t>(*a.known);
    const auto y = static_cast<uint64_t>(*b.known);
    return a.Int(static_cast<int64_t>(op == kAdd ? x + y : op == kSub ? x - y : x * y));
  }
  if (a.known && (op == kAdd || op == kMul || op == kAnd)) std::swap(a, b);
  if (b.known == 0 && (op == kAdd || op == kSub)) return a;
  if (b.known == 0 && op == kAnd) return b;
  if (b.known == 1 && (op == kMul || op == kUDiv)) return a;
  if (b.known == -1 && op == kAnd) return a;
  if (a.known && b.known && op == kXor) return a.Int(*a.known ^ *b.known);
  return std::nullopt;
}

mlir::Block* NewBlock(Ir& ir) {
  return &ir.state().builder.getInsertionBlock()->getParent()->emplaceBlock();
}

Values AddArguments(Ir& ir, mlir::Block* block, const Values& like) {
  Values arguments;
  for (const Value& value : like) {
    const mlir::Type type = TypeOf(ir, value.type, value.lanes);
    arguments.push_back(
        Wrap(ir, block->addArgument(type, ir.state().location), value.type, value.lanes));
  }
  return arguments;
}

Values SplatLike(Values values, const Values& like) {
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = values[i].ir->Splat(values[i], like[i].lanes);
  }
  return values;
}

uint32_t Alignment(Type type, int known) { return std::max(BitWidth(type) / 8, known); }

LLVM::LLVMFuncOp CurrentFunction(Ir& ir) {
  return mlir::cast<LLVM::LLVMFuncOp>(ir.state().builder.getBlock()->getParentOp());
}

}  // namespace

int BitWidth(Type type) {
  constexpr auto kWidths = std::to_array({1, 8, 16, 32, 64, 16, 16, 32, 64, 64});
  return kWidths[static_cast<size_t>(type)];
}

Type IntegerType(int bits) {
  return bits == 8 ? kI8 : bits == 16 ? kI16 : bits == 32 ? kI32 : kI64;
}

Ir::Ir() : state_(std::make_unique<State>()) { state_->context.loadDialect<LLVM::LLVMDialect>(); }

Ir::~Ir() = default;

std::string Ir::ToString() const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  state_->module->print(stream);
  return text;
}

void Ir::Function(absl::string_view name, absl::Span<const Type> parameters,
                  absl::FunctionRef<void(const Values&)> body) {
  llvm::SmallVector<mlir::Type> types;
  for (Type type : parameters) types.push_back(TypeOf(*this, type));
  state_->builder.setInsertionPointToEnd(state_->module->getBody());
  auto function = Create<LLVM::LLVMFuncOp>(
      *this, Ref(name),
      LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(&state_->context), types));
  mlir::Block* entry = function.addEntryBlock(state_->builder);
  state_->builder.setInsertionPointToEnd(entry);
  Values arguments;
  for (unsigned i = 0; i < parameters.size(); ++i) {
    arguments.push_back(Wrap(*this, entry->getArgument(i), parameters[i]));
  }
  InScope([&] {
    body(arguments);
    return Values{};
  });
  Create<LLVM::ReturnOp>(*this, mlir::ValueRange{});
}

void Ir::SetFunctionAttribute(absl::string_view name, absl::string_view value) {
  LLVM::LLVMFuncOp function = CurrentFunction(*this);
  llvm::SmallVector<mlir::Attribute> all = {
      state_->builder.getStrArrayAttr({Ref(name), Ref(value)})};
  if (const mlir::ArrayAttr earlier = function.getPassthroughAttr()) {
    all.append(earlier.begin(), earlier.end());
  }
  function.setPassthroughAttr(state_->builder.getArrayAttr(all));
}

Value Ir::Int(Type type, int64_t value) {
  const int spare_bits = 64 - BitWidth(type);
  value = static_cast<int64_t>(static_cast<uint64_t>(value) << spare_bits) >> spare_bits;
  Value constant = Make<LLVM::ConstantOp>(
      *this, type, 1,
      mlir::IntegerAttr::get(TypeOf(*this, type), llvm::APInt(BitWidth(type), value, true)));
  constant.known = value;
  return constant;
}

Value Ir::Float(Type type, double value) {
  return Make<LLVM::ConstantOp>(*this, type, 1, mlir::FloatAttr::get(TypeOf(*this, type), value));
}

Value Ir::Ramp(Type type, int lanes, int64_t step) {
  llvm::SmallVector<llvm::APInt> elements;
  for (int lane = 0; lane < lanes; ++lane) {
    elements.emplace_back(BitWidth(type), lane * step, true, true);
  }
  const auto vector = mlir::cast<mlir::ShapedType>(TypeOf(*this, type, lanes));
  return Make<LLVM::ConstantOp>(*this, type, lanes, mlir::DenseElementsAttr::get(vector, elements));
}

Value Ir::Binary(BinaryOp op, Value a, Value b) {
  if (const std::optional<Value> folded = Fold(op, a, b)) return *folded;
  MatchLanes(a, b);
  const bool is_float = IsFloat(a.type);
  switch (op) {
    case BinaryOp::kAdd:
      return is_float ? MakeBinary<LLVM::FAddOp>(a, b) : MakeBinary<LLVM::AddOp>(a, b);
    case BinaryOp::kSub:
      return is_float ? MakeBinary<LLVM::FSubOp>(a, b) : MakeBinary<LLVM::SubOp>(a, b);
    case BinaryOp::kMul:
      return is_float ? MakeBinary<LLVM::FMulOp>(a, b) : MakeBinary<LLVM::MulOp>(a, b);
    case BinaryOp::kDiv:
      return is_float ? MakeBinary<LLVM::FDivOp>(a, b) : MakeBinary<LLVM::SDivOp>(a, b);
    case BinaryOp::kUDiv:
      return MakeBinary<LLVM::UDivOp>(a, b);
    case BinaryOp::kRem:
      return MakeBinary<LLVM::SRemOp>(a, b);
    case BinaryOp::kURem:
      return MakeBinary<LLVM::URemOp>(a, b);
    case BinaryOp::kAnd:
      return MakeBinary<LLVM::AndOp>(a, b);
    case BinaryOp::kOr:
      return MakeBinary<LLVM::OrOp>(a, b);
    case BinaryOp::kXor:
      return MakeBinary<LLVM::XOrOp>(a, b);
    case BinaryOp::kShl:
      return MakeBinary<LLVM::ShlOp>(a, b);
    case BinaryOp::kShr:
      return MakeBinary<LLVM::AShrOp>(a, b);
    case BinaryOp::kUShr:
      return MakeBinary<LLVM::LShrOp>(a, b);
  }
}

Value Ir::Compare(Predicate predicate, Value a, Value b) {
  if (a.known && b.known && predicate == Predicate::kLt) {
    return Int(kBool, *a.known < *b.known ? 1 : 0);
  }
  MatchLanes(a, b);
  const auto index = static_cast<size_t>(predicate);
  if (IsFloat(a.type)) {
    using enum LLVM::FCmpPredicate;
    constexpr std::array kFloat = {oeq, une, olt, ole, ogt, oge};
    return Wrap(*this, Create<LLVM::FCmpOp>(*this, kFloat[index], Raw(a), Raw(b)), kBool, a.lanes);
  }
  using enum LLVM::ICmpPredicate;
  constexpr std::array kInteger = {eq, ne, slt, sle, sgt, sge, ult, ule, ugt, uge};
  return Wrap(*this, Create<LLVM::ICmpOp>(*this, kInteger[index], Raw(a), Raw(b)), kBool, a.lanes);
}

Value Ir::Select(Value condition, Value a, Value b) {
  if (condition.known) return *condition.known != 0 ? a : b;
  a = Splat(a, std::max(a.lanes, condition.lanes));
  MatchLanes(a, b);
  return Make<LLVM::SelectOp>(*this, a.type, a.lanes, Raw(Splat(condition, a.lanes)), Raw(a),
                              Raw(b));
}

Value Ir::Negate(Value a) {
  return IsFloat(a.type) ? Make<LLVM::FNegOp>(*this, a.type, a.lanes, Raw(a)) : a.Int(0) - a;
}

Value Ir::Convert(Value value, Type type, bool is_signed) {
  if (value.type == type) return value;
  const bool widens = BitWidth(type) > BitWidth(value.type);
  if (IsFloat(value.type) && IsFloat(type)) {
    return widens ? MakeCast<LLVM::FPExtOp>(value, type) : MakeCast<LLVM::FPTruncOp>(value, type);
  }
  if (IsFloat(value.type)) {
    return is_signed ? MakeCast<LLVM::FPToSIOp>(value, type)
                     : MakeCast<LLVM::FPToUIOp>(value, type);
  }
  if (IsFloat(type)) {
    return is_signed ? MakeCast<LLVM::SIToFPOp>(value, type)
                     : MakeCast<LLVM::UIToFPOp>(value, type);
  }
  if (value.known && (is_signed || !widens || *value.known >= 0)) return Int(type, *value.known);
  if (!widens) return MakeCast<LLVM::TruncOp>(value, type);
  return is_signed ? MakeCast<LLVM::SExtOp>(value, type) : MakeCast<LLVM::ZExtOp>(value, type);
}

Value Ir::Bitcast(Value value, Type type) {
  return value.type == type ? value : MakeCast<LLVM::BitcastOp>(value, type);
}

Value Ir::Splat(Value value, int lanes) {
  if (value.lanes == lanes) return value;
  const Value blank = Make<LLVM::PoisonOp>(*this, value.type, lanes);
  const Value first = Make<LLVM::InsertElementOp>(*this, value.type, lanes, Raw(blank), Raw(value),
                                                  Raw(Int(kI32, 0)));
  return Shuffle(first, blank, std::vector<int32_t>(lanes, 0));
}

Value Ir::Shuffle(Value a, Value b, absl::Span<const int32_t> picks) {
  if (picks.size() == 1) {
    return Make<LLVM::ExtractElementOp>(*this, a.type, 1, Raw(picks[0] < a.lanes ? a : b),
                                        Raw(Int(kI32, picks[0] % a.lanes)));
  }
  return Make<LLVM::ShuffleVectorOp>(*this, a.type, static_cast<int>(picks.size()), Raw(a), Raw(b),
                                     llvm::ArrayRef<int32_t>(picks.data(), picks.size()));
}

Value Ir::Any(Value mask) {
  return mask.lanes == 1 ? mask : Call("llvm.vector.reduce.or", kBool, {mask});
}

Value Ir::Lane(Value value, int lane) {
  return value.lanes == 1 ? value : Shuffle(value, value, {lane});
}

Value Ir::Pack(const Values& scalars) {
  const int lanes = static_cast<int>(scalars.size());
  if (lanes == 1) return scalars[0];
  Value vector = Make<LLVM::PoisonOp>(*this, scalars[0].type, lanes);
  for (int lane = 0; lane < lanes; ++lane) {
    vector = Make<LLVM::InsertElementOp>(*this, vector.type, lanes, Raw(vector), Raw(scalars[lane]),
                                         Raw(Int(kI32, lane)));
  }
  return vector;
}

Value Ir::PerLane(const Values& arguments, absl::FunctionRef<Value(const Values&)> function) {
  Values results(std::ranges::max(arguments, {}, &Value::lanes).lanes);
  for (int lane = 0; lane < std::ssize(results); ++lane) {
    Values scalars = arguments;
    for (Value& scalar : scalars) scalar = Lane(scalar, lane);
    results[lane] = function(scalars);
  }
  return Pack(results);
}

Value Ir::Map(absl::string_view intrinsic, Values arguments) {
  const int lanes = std::ranges::max(arguments, {}, &Value::lanes).lanes;
  for (Value& argument : arguments) argument = Splat(argument, lanes);
  return Call(intrinsic, arguments[0].type, arguments, lanes);
}

Value Ir::Call(absl::string_view name, std::optional<Type> result, const Values& arguments,
               int result_lanes) {
  const llvm::SmallVector<mlir::Value> raw = Raw(arguments);
  if (Ref(name).starts_with("llvm.")) {
    const mlir::StringAttr intrinsic = state_->builder.getStringAttr(Ref(name));
    if (result) return Make<LLVM::CallIntrinsicOp>(*this, *result, result_lanes, intrinsic, raw);
    Create<LLVM::CallIntrinsicOp>(*this, intrinsic, raw);
    return {};
  }
  auto function = state_->module->lookupSymbol<LLVM::LLVMFuncOp>(Ref(name));
  if (!function) {
    const mlir::OpBuilder::InsertionGuard guard(state_->builder);
    state_->builder.setInsertionPointToStart(state_->module->getBody());
    const auto types = llvm::to_vector(mlir::ValueRange(raw).getTypes());
    function = Create<LLVM::LLVMFuncOp>(
        *this, Ref(name), LLVM::LLVMFunctionType::get(TypeOf(*this, *result, result_lanes), types));
  }
  return Wrap(*this, Create<LLVM::CallOp>(*this, function, raw).getResult(), *result, result_lanes);
}

Value Ir::Assembly(absl::string_view text, absl::string_view constraints,
                   std::optional<Type> result, const Values& arguments) {
  auto op = Create<LLVM::InlineAsmOp>(*this, result ? TypeOf(*this, *result) : mlir::Type(),
                                      Raw(arguments), Ref(text), Ref(constraints), true, false,
                                      LLVM::TailCallKind::None, nullptr, nullptr);
  return result ? Wrap(*this, op.getRes(), *result) : Value();
}

// LLVM follows the cast back, and picks that address space's own instructions.
Value Ir::PointerInto(int address_space, Value address) {
  const mlir::Value pointer = Create<LLVM::IntToPtrOp>(
      *this, LLVM::LLVMPointerType::get(&state_->context, address_space), Raw(address));
  return Make<LLVM::AddrSpaceCastOp>(*this, kPointer, 1, pointer);
}

Value Ir::AllocateIn(int address_space, int64_t bytes) {
  LLVM::GlobalOp variable;
  {
    const mlir::OpBuilder::InsertionGuard guard(state_->builder);
    state_->builder.setInsertionPointToStart(state_->module->getBody());
    variable = Create<LLVM::GlobalOp>(
        *this, LLVM::LLVMArrayType::get(TypeOf(*this, kI8), bytes), false, LLVM::Linkage::Internal,
        "memory_" + std::to_string(state_->variables++), mlir::Attribute(), 16, address_space);
  }
  const mlir::Value pointer = Create<LLVM::AddressOfOp>(*this, variable);
  return Make<LLVM::AddrSpaceCastOp>(*this, kPointer, 1, pointer);
}

Value Ir::Allocate(Type type, int64_t count) {
  const mlir::OpBuilder::InsertionGuard guard(state_->builder);
  state_->builder.setInsertionPointToStart(&state_->builder.getBlock()->getParent()->front());
  // As one array, or else LLVM would not move it to registers.
  const mlir::Type array = LLVM::LLVMArrayType::get(TypeOf(*this, type), count);
  return Make<LLVM::AllocaOp>(*this, kPointer, 1, array, Raw(Index(1)), 64U);
}

Value Ir::Offset(Value pointer, Type type, Value index) {
  if (index.known == 0) return pointer;
  return Make<LLVM::GEPOp>(*this, kPointer, index.lanes, TypeOf(*this, type), Raw(pointer),
                           mlir::ValueRange{Raw(index)});
}

Value Ir::Load(Value pointer, Type type, int lanes, Value mask, int alignment) {
  const uint32_t aligned = Alignment(type, alignment);
  if (pointer.lanes == 1 && !mask) {
    return Make<LLVM::LoadOp>(*this, type, lanes, Raw(pointer), aligned);
  }
  if (!mask) mask = Splat(Int(kBool, 1), lanes);
  // Idle lanes get zeros, not leftovers that could slow arithmetic down or index out of bounds.
  const mlir::Value idle = Raw(Splat(Zero(type), lanes));
  if (pointer.lanes == 1) {
    return Make<LLVM::MaskedLoadOp>(*this, type, lanes, Raw(pointer), Raw(mask), idle, aligned);
  }
  return Make<LLVM::masked_gather>(*this, type, lanes, Raw(pointer), Raw(mask),
                                   mlir::ValueRange{idle}, aligned);
}

void Ir::Store(Value value, Value pointer, Value mask, int alignment) {
  const uint32_t aligned = Alignment(value.type, alignment);
  if (pointer.lanes > 1) {
    if (!mask) mask = Splat(Int(kBool, 1), value.lanes);
    Create<LLVM::masked_scatter>(*this, Raw(value), Raw(pointer), Raw(mask), aligned);
  } else if (mask) {
    Create<LLVM::MaskedStoreOp>(*this, Raw(value), Raw(pointer), Raw(mask), aligned);
  } else {
    Create<LLVM::StoreOp>(*this, Raw(value), Raw(pointer), aligned);
  }
}

Value Ir::Poll(Value pointer) {
  const Value byte = Load(pointer, kI8);
  Raw(byte).getDefiningOp<LLVM::LoadOp>().setOrdering(LLVM::AtomicOrdering::monotonic);
  return byte;
}

Values Ir::InScope(absl::FunctionRef<Values()> body) {
  const int outer = std::exchange(scope_, static_cast<int>(open_.size()));
  open_.push_back(true);
  Values results = body();
  open_[scope_] = false;
  scope_ = outer;
  return results;
}

Values Ir::For(Value begin, Value end, Value step, Values carried, LoopBody body) {
  const Value enters = Less(begin, end);
  if (enters.known == 0) return carried;
  if (enters.known && step.known && *begin.known + *step.known >= *end.known) {
    return SplatLike(InScope([&] { return body(begin, carried); }), carried);
  }
  mlir::Block* loop = NewBlock(*this);
  mlir::Block* exit = NewBlock(*this);
  const Values results = AddArguments(*this, exit, carried);
  Values inside = AddArguments(*this, loop, carried);
  const Value counter = AddArguments(*this, loop, {begin})[0];
  const auto branch = [&](Value goes_on, Values values, Value next) {
    const llvm::SmallVector<mlir::Value> leaving = Raw(values);
    values.push_back(next);
    if (goes_on.known) {
      Create<LLVM::BrOp>(*this, Raw(values), loop);
    } else {
      Create<LLVM::CondBrOp>(*this, Raw(goes_on), loop, Raw(values), exit, leaving);
    }
  };
  branch(enters, carried, begin);
  state_->builder.setInsertionPointToEnd(loop);
  inside = SplatLike(InScope([&] { return body(counter, inside); }), carried);
  const Value next = counter + step;
  branch(Less(next, end), inside, next);
  state_->builder.setInsertionPointToEnd(exit);
  return results;
}

void Ir::For(Value begin, Value end, Value step, absl::FunctionRef<void(Value)> body) {
  For(begin, end, step, {}, [&](Value counter, const Values&) {
    body(counter);
    return Values{};
  });
}

Values Ir::Repeat(const Values& carried, absl::FunctionRef<Values(const Values&)> body) {
  mlir::Block* loop = NewBlock(*this);
  mlir::Block* exit = NewBlock(*this);
  Create<LLVM::BrOp>(*this, Raw(carried), loop);
  state_->builder.setInsertionPointToEnd(loop);
  Values next = InScope([&] { return body(AddArguments(*this, loop, carried)); });
  const Value goes_on = next.back();
  next.pop_back();
  const llvm::SmallVector<mlir::Value> raw = Raw(SplatLike(next, carried));
  Create<LLVM::CondBrOp>(*this, Raw(goes_on), loop, raw, exit, raw);
  state_->builder.setInsertionPointToEnd(exit);
  return AddArguments(*this, exit, carried);
}

void Ir::While(absl::FunctionRef<Value()> condition, absl::FunctionRef<void()> body) {
  mlir::Block* head = NewBlock(*this);
  mlir::Block* inside = NewBlock(*this);
  mlir::Block* exit = NewBlock(*this);
  Create<LLVM::BrOp>(*this, head);
  state_->builder.setInsertionPointToEnd(head);
  InScope([&] {
    Create<LLVM::CondBrOp>(*this, Raw(condition()), inside, exit);
    state_->builder.setInsertionPointToEnd(inside);
    body();
    return Values{};
  });
  Create<LLVM::BrOp>(*this, head);
  state_->builder.setInsertionPointToEnd(exit);
}

void Ir::If(Value condition, absl::FunctionRef<void()> then) {
  const auto without_values = [&] {
    then();
    return Values{};
  };
  If(condition, without_values, [] { return Values{}; });
}

Values Ir::If(Value condition, absl::FunctionRef<Values()> then,
              absl::FunctionRef<Values()> otherwise) {
  if (condition.known) return InScope(*condition.known != 0 ? then : otherwise);
  std::array<mlir::Block*, 2> blocks = {NewBlock(*this), NewBlock(*this)};
  Create<LLVM::CondBrOp>(*this, Raw(condition), blocks[0], blocks[1]);
  std::array<Values, 2> results;
  for (size_t side = 0; side < 2; ++side) {
    state_->builder.setInsertionPointToEnd(blocks[side]);
    results[side] = InScope(side == 0 ? then : otherwise);
    blocks[side] = state_->builder.getInsertionBlock();
  }
  Values widest = results[0];
  for (size_t i = 0; i < widest.size(); ++i) {
    widest[i].lanes = std::max(widest[i].lanes, results[1][i].lanes);
  }
  mlir::Block* join = NewBlock(*this);
  for (size_t side = 0; side < 2; ++side) {
    state_->builder.setInsertionPointToEnd(blocks[side]);
    Create<LLVM::BrOp>(*this, Raw(SplatLike(results[side], widest)), join);
  }
  state_->builder.setInsertionPointToEnd(join);
  return AddArguments(*this, join, widest);
}

}  // namespace thunkrt::codegen
