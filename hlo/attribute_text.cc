#include "hlo/attribute_text.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "hlo/async.h"
#include "hlo/attribute_syntax.h"

namespace thunkrt {
namespace {

using attribute_fields::Field;
using attribute_fields::SyntaxOf;

// Attributes that never change a result.
constexpr auto kIgnored = std::to_array<absl::string_view>({
    "backend_config",
    "async_execution_thread",
    "async_group_id",
    "constrain_layout",
    "cross_program_prefetch_index",
    "indices_are_sorted",
    "inferred_dimension",
    "is_associative",
    "is_composite",
    "is_stable",
    "origin",
    "original_value",
    "output_to_operand_aliasing",
    "parameter_replication",
    "result_accuracy",
    "statistics",
    "unique_indices",
});

// They must come earlier, so that list order honours them.
void ReadControlPredecessors(AttributeReader& reader, Instruction& instruction) {
  reader.in.List('{', '}',
                 [&] { instruction.control_predecessors.push_back(ReadInstructionName(reader)); });
}

// A custom-call's window means nothing without dim_labels.
void DropUnlabelledGeometry(Instruction& instruction) {
  auto* call = std::get_if<CustomCallAttr>(&instruction.attributes);
  if (call && call->convolution &&
      call->convolution->input_batch == call->convolution->input_feature) {
    call->convolution.reset();
  }
}

}  // namespace

Instruction* ReadInstructionName(AttributeReader& reader) {
  const size_t start = reader.in.Mark();
  const absl::string_view name = reader.in.Name();
  const auto found = reader.instructions.find(name);
  if (found != reader.instructions.end()) return found->second;
  reader.in.Fail(start, absl::StrCat("no instruction '", name, "' is defined before this use"));
  return nullptr;
}

void ReadAttributes(AttributeReader& reader, size_t start, Instruction& instruction) {
  Scanner& in = reader.in;
  const auto& [defaults, fields] = SyntaxOf(instruction);
  if (!std::holds_alternative<std::monostate>(defaults)) instruction.attributes = defaults;
  uint32_t seen = 0;
  Annotations annotations;
  bool is_annotated = false;
  while (in.Consume(',')) {
    const size_t name_start = in.Mark();
    const absl::string_view name = in.Name();
    in.Expect('=');
    const size_t i = std::ranges::find(fields, name, &Field::name) - fields.begin();
    if (i < fields.size()) {
      if ((seen >> i) & 1) in.Fail(name_start, absl::StrCat("attribute '", name, "' is repeated"));
      seen |= uint32_t{1} << i;
      fields[i].read(reader, instruction);
    } else if (name == "control-predecessors") {
      ReadControlPredecessors(reader, instruction);
    } else if (reader.annotations.Read(name, annotations)) {
      is_annotated = true;
    } else if (absl::c_linear_search(kIgnored, name)) {
      in.SkipValue();
    } else {
      in.Fail(name_start,
              absl::StrCat("attribute '", name, "' of ", OpName(instruction), " is not supported"));
    }
  }
  for (size_t i = 0; i < fields.size(); ++i) {
    if (fields[i].presence == attribute_fields::kOptional || (seen >> i) & 1) continue;
    in.Fail(start,
            absl::StrCat(OpName(instruction), " needs the attribute '", fields[i].name, "'"));
  }
  if (absl::c_linear_search(instruction.callees, nullptr)) {
    in.Fail(start, "false_computation needs a true_computation");
  }
  DropUnlabelledGeometry(instruction);
  if (is_annotated) instruction.annotations = std::make_shared<Annotations>(std::move(annotations));
}

void WriteAttributes(const AttributeWriter& writer, const Instruction& instruction) {
  std::string& out = writer.out;
  for (const Field& field : SyntaxOf(instruction).fields) {
    if (field.write == nullptr) continue;
    const size_t before_name = out.size();
    absl::StrAppend(&out, ", ", field.name, "=");
    const size_t before_value = out.size();
    field.write(writer, instruction);
    if (out.size() == before_value) out.resize(before_name);
  }
}

}  // namespace thunkrt
