// The ", name=value" pairs after an instruction's operands.
#pragma once

#include <cstdint>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "hlo/annotation_text.h"
#include "hlo/module.h"
#include "hlo/scanner.h"

namespace thunkrt {

struct AttributeReader {
  Scanner& in;
  AnnotationReader& annotations;
  // Those defined so far.
  const absl::flat_hash_map<absl::string_view, Computation*>& computations;
  const absl::flat_hash_map<absl::string_view, Instruction*>& instructions;
  int64_t expanded_ids = 0;
};

struct AttributeWriter {
  std::string& out;
  absl::FunctionRef<void(const Computation&)> write_name;
};

// Null on failure.
Instruction* ReadInstructionName(AttributeReader& reader);

// Fills in the attributes, callees and annotations of an instruction that has its shape and
// operands. A missing attribute is reported at the offset `start`.
void ReadAttributes(AttributeReader& reader, size_t start, Instruction& instruction);
void WriteAttributes(const AttributeWriter& writer, const Instruction& instruction);

}  // namespace thunkrt
