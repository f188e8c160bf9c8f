#pragma once

#include <vector>

#include "hlo/module.h"

namespace thunkrt {

// Brings a verified module into the form that all later passes expect:
//  - Calls and fusions are inlined, and each loop and branch has computations of its own.
//  - Tuples are taken apart. Loops, branches and the entry take arrays and return one flat tuple.
//  - An asynchronous operation is the plain one, at the place of its start.
//  - A collective has one operand and one result (ragged-all-to-all keeps its six operands).
//  - A custom call gives a flat tuple, perhaps an empty one, whose elements keep their layouts.
//  - There are no copies, barriers, bitcasts or layouts. Communication happens in list order, and
//    the only tokens that matter are those that tie a send to an earlier receive.
void Flatten(Module& module);

// Unlike Shape::Leaves, this keeps the layouts.
std::vector<Shape> LeavesWithLayouts(const Shape& shape);

}  // namespace thunkrt
