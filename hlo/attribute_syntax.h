// The table of each operation's attributes. It serves both the parser and the printer.
#pragma once

#include <vector>

#include "hlo/attribute_fields.h"

namespace thunkrt::attribute_fields {

struct Syntax {
  Attributes defaults;
  std::vector<Field> fields;  // At most 32.
};

const Syntax& SyntaxOf(const Instruction& instruction);

}  // namespace thunkrt::attribute_fields
