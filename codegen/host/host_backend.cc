#include "base/processor.h"
#include "codegen/backend.h"
#include "codegen/host/loader.h"
#include "codegen/host/loop_emitter.h"
#include "codegen/host/vector_variables.h"
#include "codegen/llvm_pipeline.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"

namespace thunkrt::codegen {
namespace {

using enum Type;

// The private buffers of a whole loop become registers. For that, unrolling must first make the
// places of their elements constant.
constexpr absl::string_view kLoopPasses =
    "early-cse,simplifycfg,loop-unroll<O3;no-partial;no-peeling;no-runtime;no-upperbound>,"
    "instsimplify,simplifycfg,vector-variables,sroa,early-cse,"
    "instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(loop-rotate,licm),loop-unroll<O3;no-partial;no-peeling;no-runtime;no-upperbound>,"
    "instcombine<no-verify-fixpoint>,simplifycfg";

LlvmTarget DescribeProcessor() {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  // The emitter has vectorised and hoisted already, so LLVM's expensive passes have little to add.
  return {.triple = llvm::sys::getProcessTriple(),
          .cpu = HostProcessor(),
          .passes = "function(early-cse,simplifycfg,loop-mssa(licm))",
          .own_passes = {{"vector-variables", MakeVectorVariables}},
          .loads_objects = true};
}

Target::Traits TraitsOf(const LlvmTarget& target) {
  const int lanes = target.cpu == "x86-64-v4" ? 16 : target.cpu == "x86-64-v3" ? 8 : 4;
  return {.vector_lanes = lanes, .tile_elements = 4096, .converts_f16 = lanes > 4};
}

class HostBackend : public Backend {
 public:
  explicit HostBackend(LlvmTarget target) : Backend(TraitsOf(target)), target_(std::move(target)) {}

  void ArrayKernel(Ir& ir, absl::string_view name, int buffer_count, const Tiles& tiles,
                   ArrayBody body) const override {
    ir.Function(name, {kPointer, kI64, kI64}, [&](const Values& parameters) {
      Values buffers;
      for (int i = 0; i < buffer_count; ++i) buffers.push_back(Entry(parameters[0], ir.Index(i)));
      body(buffers, {.thread = ir.Index(0)}, [&](absl::FunctionRef<void(Value)> tile_body) {
        if (tiles.count == 1) return tile_body(ir.Index(0));
        ir.For(parameters[1], parameters[2], ir.Index(1), tile_body);
      });
    });
  }

  void FoldKernel(Ir& ir, absl::string_view name, int64_t /*tiles_per_job*/,
                  absl::FunctionRef<void(const FoldWork&)> body) const override {
    ir.Function(name, {kPointer, kI64, kI64, kI64, kI64}, [&](const Values& parameters) {
      body({{.thread = ir.Index(0)},
            parameters[1],
            parameters[2],
            [&](Value i, Value) { return Entry(parameters[0], i); },
            parameters[3],
            parameters[4]});
    });
  }

  void EmitLoop(Ir& ir, absl::string_view name, const WholeLoop& plan,
                PartEmitter emit_part) const override {
    ir.Function(name, {kPointer, kI64, kI64}, [&](const Values& parameters) {
      ir.SetFunctionAttribute(kPassesAttribute, kLoopPasses);
      EmitWholeLoop(ir, *this, plan, emit_part,
                    [&](int64_t i) { return Entry(parameters[0], ir.Index(i)); });
    });
  }

  std::string MathFunction(absl::string_view name) const override { return std::string(name); }

  absl::StatusOr<std::string> Compile(Ir& ir, CodeForm form) const override {
    return CompileWithLlvm(ir, target_, form, [](llvm::Module& module) {
      for (llvm::Function& function : module) {
        if (function.isIntrinsic()) continue;
        function.setDoesNotThrow();
        // Otherwise LLVM halves AVX-512 vectors on the processors that once slowed down for them.
        function.addFnAttr("prefer-vector-width", "512");
      }
      return absl::OkStatus();
    });
  }

  absl::Status Link(KernelLibrary& library) const override { return LoadObjects(library); }

 private:
  static Value Entry(Value table, Value index) {
    return table.ir->Load(table.ir->Offset(table, kPointer, index), kPointer);
  }

  LlvmTarget target_;
};

}  // namespace

std::unique_ptr<Backend> MakeHostBackend() {
  static const LlvmTarget kTarget = DescribeProcessor();
  return std::make_unique<HostBackend>(kTarget);
}

}  // namespace thunkrt::codegen
