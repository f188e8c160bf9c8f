#include "compiler/compiler.h"

#include <utility>

#include "base/status.h"
#include "compiler/compilation.h"
#include "hlo/printer.h"
#include "passes/assign_groups.h"
#include "passes/mesh/partition.h"
#include "passes/precision.h"
#include "thunks/describe.h"
#include "thunks/dot.h"

namespace thunkrt {
namespace {

std::string DescribeBuffers(const Program& program, const BufferAssignment& assignment) {
  std::string text = absl::StrCat(
      "temp: ", program.temp_bytes, " bytes for each replica\n", "scratch: ", program.scratch_bytes,
      " bytes for each worker\n", "shared: ", program.shared_bytes, " bytes for each slice\n",
      "constants: ", program.constants.size(), " bytes for each slice\n");
  for (const Buffer& buffer : assignment.buffers) {
    absl::StrAppend(&text, "  ", DescribeSlice(program, buffer.slice), "  ",
                    buffer.shape.ToString(), "  ", buffer.instruction->name, "\n");
  }
  return text;
}

}  // namespace

absl::StatusOr<Program> Compile(std::string text, const CompileOptions& options,
                                const CompileTarget& target, ThreadPool& pool,
                                const std::function<absl::Status(const Program&)>& meanwhile) {
  Compilation compilation(options, target);
  RETURN_IF_ERROR(compilation.Read(std::move(text)));
  RETURN_IF_ERROR(compilation.MakePerDevice());
  RETURN_IF_ERROR(compilation.Optimize());
  ASSIGN_OR_RETURN(Program program, compilation.LowerToThunks());
  compilation.Announce("generating code");
  const auto other_work = [&] { return meanwhile ? meanwhile(program) : absl::OkStatus(); };
  ASSIGN_OR_RETURN(program.library, compilation.kernels().Compile(pool, other_work));
  return program;
}

absl::StatusOr<Topology> TopologyFor(int64_t replicas, int64_t partitions,
                                     const CompileOptions& options) {
  return options.slice_map.empty()
             ? Topology::Blocks(replicas, partitions, options.slices.value_or(1))
             : Topology::FromMap(replicas, partitions, options.slice_map);
}

absl::StatusOr<Topology> FindTopology(std::string text, const CompileOptions& options) {
  Compilation compilation(options, {});
  RETURN_IF_ERROR(compilation.Read(std::move(text)));
  return compilation.topology();
}

absl::StatusOr<std::string> CanonicalText(std::string text, const CompileOptions& options) {
  Compilation compilation(options, {});
  RETURN_IF_ERROR(compilation.Read(std::move(text)));
  for (const std::unique_ptr<Computation>& computation : compilation.module().computations) {
    for (Instruction* instruction : computation->instructions()) {
      auto* call = std::get_if<CustomCallAttr>(&instruction->attributes);
      if (call && options.custom_calls.contains(call->target)) call->backend_config.clear();
    }
  }
  return PrintModule(compilation.module());
}

absl::Status Inspect(std::string text, const CompileOptions& options, const CompileTarget& target,
                     const std::function<absl::Status(const Module&, const Program&)>& inspect) {
  Compilation compilation(options, target);
  RETURN_IF_ERROR(compilation.Read(std::move(text)));
  RETURN_IF_ERROR(compilation.MakePerDevice());
  RETURN_IF_ERROR(compilation.Optimize());
  ASSIGN_OR_RETURN(const Program program, compilation.LowerToPlainThunks());
  return inspect(compilation.module(), program);
}

absl::StatusOr<std::vector<ResultPrecision>> FindPrecisions(std::string text,
                                                            const CompileOptions& options,
                                                            Platform platform) {
  Compilation compilation(options, {});
  RETURN_IF_ERROR(compilation.Read(std::move(text)));
  RETURN_IF_ERROR(compilation.MakePerDevice());
  std::vector<ResultPrecision> precisions;
  for (const int bits : LeastMantissaBits(compilation.module(), platform)) {
    precisions.push_back({compilation.signature().results[precisions.size()].global.type, bits});
  }
  return precisions;
}

absl::StatusOr<std::string> Describe(std::string text, const CompileOptions& options,
                                     CompileTarget target, Stage stage) {
  if (stage == Stage::kAsm) target.platform = Platform::kHost;
  if (stage == Stage::kPtx) target.platform = Platform::kCuda;
  Compilation compilation(options, target);
  RETURN_IF_ERROR(compilation.Read(std::move(text)));
  if (stage == Stage::kGroups) return DescribeGroups(compilation.module(), compilation.topology());
  RETURN_IF_ERROR(compilation.MakePerDevice());
  if (stage == Stage::kSignature) return compilation.signature().ToString();
  RETURN_IF_ERROR(compilation.Optimize());
  if (stage == Stage::kHlo) {
    CompleteGathers(compilation.module());
    return PrintModule(compilation.module());
  }
  // A drawing is for the flow of data, which a whole loop would hide.
  ASSIGN_OR_RETURN(const Program program, compilation.LowerToThunks(stage != Stage::kDot));
  switch (stage) {
    case Stage::kBuffers:
      return DescribeBuffers(program, compilation.buffers());
    case Stage::kThunks:
      return DescribeThunks(program);
    case Stage::kDot:
      return DrawThunks(program);
    case Stage::kMlir:
      return compilation.kernels().Describe(codegen::CodeForm::kMlir);
    case Stage::kLlvm:
      return compilation.kernels().Describe(codegen::CodeForm::kLlvm);
    default:
      return compilation.kernels().Describe(codegen::CodeForm::kAssembly);
  }
}

}  // namespace thunkrt
