// How each element type is held in registers, and moved between them and memory.
//
// An element is one Value, or two for a complex number. pred is a bool, and floats narrower than
// f32 are held as f32, already rounded to their own precision. Integers narrower than a byte
// are extended to one.
#pragma once

#include "base/element_type.h"
#include "codegen/target.h"
#include "hlo/literal.h"

namespace thunkrt::codegen {

inline size_t ComponentCount(ElementType type) { return IsComplex(type) ? 2 : 1; }

// Of each component.
Type RegisterType(ElementType type);
Type MemoryType(ElementType type);

// The type in which a kernel sets values aside for itself, which needs no conversion.
inline ElementType HeldType(ElementType type) {
  return IsNarrowFloat(type) ? ElementType::kF32 : type;
}

// Between the two, for one component.
Value FromMemory(const Target& target, Value stored, ElementType type);
Value ToMemory(const Target& target, Value value, ElementType type);

// Rounds or wraps the result of arithmetic in the register type to `type`, if that is narrower.
Value RoundTo(const Target& target, Value value, ElementType type);
// The same for a sum, difference, product, quotient or exponential of numbers of that type.
Value RoundArithmetic(const Target& target, Value value, ElementType type);

// A logical shift by at least 1 that rounds to nearest, ties to even.
Value ShiftRightRounding(Value bits, int count);
// The number that the low `bits` of a byte stand for. Values without spare bits stay as they are.
Value Extend(Value value, int bits, bool is_signed);

// For a literal of one element.
Values ConstantElement(Ir& ir, const Target& target, const Literal& literal);
Values ZeroElement(Ir& ir, ElementType type);

// HLO's `convert`.
Values ConvertElement(const Target& target, const Values& element, ElementType from,
                      ElementType to);

}  // namespace thunkrt::codegen
