// The one table of operations. It drives parsing, printing and arity checks.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>

#include "absl/strings/string_view.h"

namespace thunkrt {

inline constexpr int kVariadic = -1;

// Columns: enumerator, HLO name, operand count, class, and for elementwise operations the operand
// types that they accept (Pred, Integer, Float, Complex). The special functions that only CHLO has,
// such as lgamma, take its names.
// clang-format off
#define THUNKRT_OPCODES(X) \
  X(kAbs, "abs", 1, kElementwise, "IFC") \
  X(kAcos, "acos", 1, kElementwise, "FC") \
  X(kAcosh, "acosh", 1, kElementwise, "FC") \
  X(kAdd, "add", 2, kElementwise, "PIFC") \
  X(kAddDependency, "add-dependency", 2, kOther, "") \
  X(kAfterAll, "after-all", kVariadic, kOther, "") \
  X(kAllGather, "all-gather", kVariadic, kCollective, "") \
  X(kAllReduce, "all-reduce", kVariadic, kCollective, "") \
  X(kAllToAll, "all-to-all", kVariadic, kCollective, "") \
  X(kAnd, "and", 2, kElementwise, "PI") \
  X(kAsin, "asin", 1, kElementwise, "FC") \
  X(kAsinh, "asinh", 1, kElementwise, "FC") \
  X(kAsync, "async", kVariadic, kOther, "") \
  X(kAtan, "atan", 1, kElementwise, "FC") \
  X(kAtan2, "atan2", 2, kElementwise, "FC") \
  X(kAtanh, "atanh", 1, kElementwise, "FC") \
  X(kBatchNormGrad, "batch-norm-grad", 5, kOther, "") \
  X(kBatchNormInference, "batch-norm-inference", 5, kOther, "") \
  X(kBatchNormTraining, "batch-norm-training", 3, kOther, "") \
  X(kBesselI1e, "bessel-i1e", 1, kElementwise, "F") \
  X(kBitcast, "bitcast", 1, kOther, "") \
  X(kBitcastConvert, "bitcast-convert", 1, kOther, "") \
  X(kBroadcast, "broadcast", 1, kOther, "") \
  X(kCall, "call", kVariadic, kOther, "") \
  X(kCbrt, "cbrt", 1, kElementwise, "FC") \
  X(kCeil, "ceil", 1, kElementwise, "F") \
  X(kCholesky, "cholesky", 1, kOther, "") \
  X(kClamp, "clamp", 3, kElementwise, "PIFC") \
  X(kClz, "count-leading-zeros", 1, kElementwise, "I") \
  X(kCollectiveBroadcast, "collective-broadcast", kVariadic, kCollective, "") \
  X(kCollectivePermute, "collective-permute", kVariadic, kCollective, "") \
  X(kCompare, "compare", 2, kElementwise, "PIFC") \
  X(kComplex, "complex", 2, kElementwise, "F") \
  X(kConcatenate, "concatenate", kVariadic, kOther, "") \
  X(kConditional, "conditional", kVariadic, kOther, "") \
  X(kConstant, "constant", 0, kOther, "") \
  X(kConvert, "convert", 1, kElementwise, "PIFC") \
  X(kConvolution, "convolution", 2, kOther, "") \
  X(kCopy, "copy", 1, kOther, "") \
  X(kCos, "cosine", 1, kElementwise, "FC") \
  X(kCosh, "cosh", 1, kElementwise, "FC") \
  X(kCustomCall, "custom-call", kVariadic, kOther, "") \
  X(kDigamma, "digamma", 1, kElementwise, "F") \
  X(kDivide, "divide", 2, kElementwise, "IFC") \
  X(kDomain, "domain", 1, kOther, "") \
  X(kDot, "dot", 2, kOther, "") \
  X(kDynamicSlice, "dynamic-slice", kVariadic, kOther, "") \
  X(kDynamicUpdateSlice, "dynamic-update-slice", kVariadic, kOther, "") \
  X(kErf, "erf", 1, kElementwise, "F") \
  X(kErfc, "erfc", 1, kElementwise, "F") \
  X(kErfInv, "erf-inv", 1, kElementwise, "F") \
  X(kExp, "exponential", 1, kElementwise, "FC") \
  X(kExpm1, "exponential-minus-one", 1, kElementwise, "FC") \
  X(kFft, "fft", 1, kOther, "") \
  X(kFloor, "floor", 1, kElementwise, "F") \
  X(kFma, "fma", 3, kElementwise, "F") \
  X(kFusion, "fusion", kVariadic, kOther, "") \
  X(kGather, "gather", 2, kOther, "") \
  X(kGetDimensionSize, "get-dimension-size", 1, kOther, "") \
  X(kGetTupleElement, "get-tuple-element", 1, kOther, "") \
  X(kImag, "imag", 1, kElementwise, "FC") \
  X(kIota, "iota", 0, kOther, "") \
  X(kIsFinite, "is-finite", 1, kElementwise, "F") \
  X(kLgamma, "lgamma", 1, kElementwise, "F") \
  X(kLog, "log", 1, kElementwise, "FC") \
  X(kLog1p, "log-plus-one", 1, kElementwise, "FC") \
  X(kLogistic, "logistic", 1, kElementwise, "FC") \
  X(kMap, "map", kVariadic, kOther, "") \
  X(kMaximum, "maximum", 2, kElementwise, "PIFC") \
  X(kMinimum, "minimum", 2, kElementwise, "PIFC") \
  X(kMulhi, "mulhi", 2, kElementwise, "I") \
  X(kMultiply, "multiply", 2, kElementwise, "PIFC") \
  X(kNegate, "negate", 1, kElementwise, "IFC") \
  X(kNextAfter, "next-after", 2, kElementwise, "F") \
  X(kNot, "not", 1, kElementwise, "PI") \
  X(kOptBarrier, "opt-barrier", 1, kOther, "") \
  X(kOr, "or", 2, kElementwise, "PI") \
  X(kPad, "pad", 2, kOther, "") \
  X(kParameter, "parameter", 0, kOther, "") \
  X(kPartitionId, "partition-id", 0, kOther, "") \
  X(kPolygamma, "polygamma", 2, kElementwise, "F") \
  X(kPopcnt, "popcnt", 1, kElementwise, "I") \
  X(kPower, "power", 2, kElementwise, "IFC") \
  X(kRaggedAllToAll, "ragged-all-to-all", 6, kCollective, "") \
  X(kRaggedDot, "ragged-dot", 3, kOther, "") \
  X(kReal, "real", 1, kElementwise, "FC") \
  X(kRecv, "recv", 1, kOther, "") \
  X(kRecvDone, "recv-done", 1, kOther, "") \
  X(kReduce, "reduce", kVariadic, kOther, "") \
  X(kReducePrecision, "reduce-precision", 1, kElementwise, "F") \
  X(kReduceScatter, "reduce-scatter", kVariadic, kCollective, "") \
  X(kReduceWindow, "reduce-window", kVariadic, kOther, "") \
  X(kRemainder, "remainder", 2, kElementwise, "IF") \
  X(kReplicaId, "replica-id", 0, kOther, "") \
  X(kReshape, "reshape", 1, kOther, "") \
  X(kReverse, "reverse", 1, kOther, "") \
  X(kRng, "rng", 2, kOther, "") \
  X(kRngBitGenerator, "rng-bit-generator", 1, kOther, "") \
  X(kRngGetAndUpdateState, "rng-get-and-update-state", 0, kOther, "") \
  X(kRoundAway, "round-nearest-afz", 1, kElementwise, "F") \
  X(kRoundEven, "round-nearest-even", 1, kElementwise, "F") \
  X(kRsqrt, "rsqrt", 1, kElementwise, "FC") \
  X(kScan, "scan", kVariadic, kOther, "") \
  X(kScatter, "scatter", kVariadic, kOther, "") \
  X(kSelect, "select", 3, kElementwise, "PIFC") \
  X(kSelectAndScatter, "select-and-scatter", 3, kOther, "") \
  X(kSend, "send", 2, kOther, "") \
  X(kSendDone, "send-done", 1, kOther, "") \
  X(kShiftLeft, "shift-left", 2, kElementwise, "I") \
  X(kShiftRightArithmetic, "shift-right-arithmetic", 2, kElementwise, "I") \
  X(kShiftRightLogical, "shift-right-logical", 2, kElementwise, "I") \
  X(kSign, "sign", 1, kElementwise, "IFC") \
  X(kSin, "sine", 1, kElementwise, "FC") \
  X(kSinh, "sinh", 1, kElementwise, "FC") \
  X(kSlice, "slice", 1, kOther, "") \
  X(kSort, "sort", kVariadic, kOther, "") \
  X(kSqrt, "sqrt", 1, kElementwise, "FC") \
  X(kSubtract, "subtract", 2, kElementwise, "IFC") \
  X(kTan, "tan", 1, kElementwise, "FC") \
  X(kTanh, "tanh", 1, kElementwise, "FC") \
  X(kTopK, "topk", 1, kOther, "") \
  X(kTranspose, "transpose", 1, kOther, "") \
  X(kTriangularSolve, "triangular-solve", 2, kOther, "") \
  X(kTuple, "tuple", kVariadic, kOther, "") \
  X(kWhile, "while", kVariadic, kOther, "") \
  X(kXor, "xor", 2, kElementwise, "PI") \
  X(kZeta, "zeta", 2, kElementwise, "F")
// clang-format on

enum class Opcode : uint8_t {
#define THUNKRT_ENUMERATOR(enumerator, ...) enumerator,
  THUNKRT_OPCODES(THUNKRT_ENUMERATOR)
#undef THUNKRT_ENUMERATOR
};

#define THUNKRT_COUNT_ONE(...) 1,
inline constexpr int kOpcodeCount =
    std::initializer_list<int>{THUNKRT_OPCODES(THUNKRT_COUNT_ONE)}.size();
#undef THUNKRT_COUNT_ONE

enum class OpClass : uint8_t { kElementwise, kCollective, kOther };

struct OpInfo {
  absl::string_view name;
  int operand_count;
  OpClass op_class;
  absl::string_view operand_types;
};

const OpInfo& Info(Opcode opcode);
std::optional<Opcode> OpcodeNamed(absl::string_view name);

inline absl::string_view Name(Opcode opcode) { return Info(opcode).name; }
inline bool IsElementwise(Opcode opcode) { return Info(opcode).op_class == OpClass::kElementwise; }
inline bool IsCollective(Opcode opcode) { return Info(opcode).op_class == OpClass::kCollective; }
// Whether other replicas take part.
inline bool Communicates(Opcode opcode) {
  return IsCollective(opcode) || opcode == Opcode::kSend || opcode == Opcode::kRecv ||
         opcode == Opcode::kSendDone || opcode == Opcode::kRecvDone;
}

}  // namespace thunkrt
