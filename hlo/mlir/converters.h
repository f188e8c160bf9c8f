// What the op table points to. Each gives the results of the scope's current operation.
#pragma once

#include "hlo/mlir/op_table.h"

namespace thunkrt::stablehlo {

// convert_elementwise.cc
Values Elementwise(Scope& s);
Values Broadcasting(Scope& s);
Values Conjugate(Scope& s);
Values ConstantLike(Scope& s);
Values Exp2(Scope& s);
Values Log2(Scope& s);
Values IsInfinite(Scope& s);  // Whether the row's opcode turns the operand into +inf.
Values Square(Scope& s);

// convert_arrays.cc
Values Plain(Scope& s);  // The row's opcode, which has no attributes.
Values Constant(Scope& s);
Values Iota(Scope& s);
Values BroadcastInDim(Scope& s);
Values BroadcastLeading(Scope& s);
Values Concatenate(Scope& s);
Values Pad(Scope& s);
Values Reshape(Scope& s);
Values Reverse(Scope& s);
Values Transpose(Scope& s);
Values Slice(Scope& s);
Values DynamicSlice(Scope& s);
Values RealDynamicSlice(Scope& s);
Values Gather(Scope& s);
Values TorchIndexSelect(Scope& s);
Values GetDimensionSize(Scope& s);
Values SetDimensionSize(Scope& s);

// convert_numeric.cc
Values Dot(Scope& s);
Values DotGeneral(Scope& s);
Values RaggedDot(Scope& s);
Values Einsum(Scope& s);
Values Fft(Scope& s);
Values Triangular(Scope& s);
Values Rng(Scope& s);
Values RngBitGenerator(Scope& s);
Values BatchNorm(Scope& s);

// convert_reductions.cc
// `operands` in the types that `reducer` returns, in turn: StableHLO lets those be wider.
Values Promoted(Scope& s, Values operands, const Computation& reducer);
Values Convolution(Scope& s);
Values Map(Scope& s);
Values Reduce(Scope& s);
Values ReduceWindow(Scope& s);
Values DynamicReduceWindow(Scope& s);  // A custom call.
Values Scan(Scope& s);
Values Scatter(Scope& s);
Values SelectAndScatter(Scope& s);
Values Sort(Scope& s);
Values TopK(Scope& s);

// convert_control_flow.cc
Values Identity(Scope& s);
Values InlineRegion(Scope& s);
Values AsyncStart(Scope& s);
Values AsyncDone(Scope& s);
Values GetTupleElement(Scope& s);
Values OptimizationBarrier(Scope& s);
Values Conditional(Scope& s);
Values While(Scope& s);

// convert_calls.cc
Values Call(Scope& s);
Values Composite(Scope& s);
Values CustomCall(Scope& s);
// The functions that the current custom call names, imported for the types that they declare.
std::vector<Computation*> CalledComputations(Scope& s);

// convert_communication.cc
Values Collective(Scope& s);
Values CollectiveBroadcast(Scope& s);
Values AllToAll(Scope& s);
Values RaggedAllToAll(Scope& s);  // A custom call.
Values Send(Scope& s);
Values Recv(Scope& s);

// convert_sharding.cc
Values ManualComputation(Scope& s);
Values ShardingConstraint(Scope& s);
Values ShardingGroup(Scope& s);

}  // namespace thunkrt::stablehlo
