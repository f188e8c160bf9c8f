#include "codegen/llvm_pipeline.h"

#include <functional>
#include <set>

#include "base/status.h"
#include "codegen/ir_state.h"
#include "llvm/CodeGen/TargetLowering.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Target/TargetMachine.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"

namespace thunkrt::codegen {
namespace {

absl::StatusOr<std::unique_ptr<llvm::TargetMachine>> MakeMachine(const LlvmTarget& target) {
  const llvm::Triple triple(target.triple);
  std::string error;
  const llvm::Target* found = llvm::TargetRegistry::lookupTarget(triple, error);
  if (!found) return absl::InternalError(error);
  const std::unique_ptr<llvm::MCSubtargetInfo> known(found->createMCSubtargetInfo(triple, "", ""));
  if (!known->isCPUStringValid(target.cpu)) {
    return InvalidArgument("unknown processor '", target.cpu, "'");
  }
  llvm::TargetOptions options;
  // Only where the emitter asks for it, so that fusing instructions never changes their results.
  options.AllowFPOpFusion = llvm::FPOpFusion::Standard;
  return std::unique_ptr<llvm::TargetMachine>(
      found->createTargetMachine(triple, target.cpu, target.features, options, llvm::Reloc::PIC_,
                                 std::nullopt, llvm::CodeGenOptLevel::Less));
}

// For x86, LLVM 22 turns a masked store that also truncates, and has one active lane, into a store
// of the wider element, which overwrites its neighbour (llvm-project issue 179489). Such stores
// only arise during instruction selection, so that is told that the processor has none.
void ForbidTruncatingVectorStores(const llvm::TargetMachine& machine, const llvm::Module& module) {
  struct Exposed : llvm::TargetLoweringBase {
    using TargetLoweringBase::setTruncStoreAction;
  };
  std::set<const llvm::TargetLowering*> lowerings;
  for (const llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    lowerings.insert(machine.getSubtargetImpl(function)->getTargetLowering());
  }
  for (const llvm::TargetLowering* lowering : lowerings) {
    for (const llvm::MVT wide : llvm::MVT::integer_fixedlen_vector_valuetypes()) {
      for (const llvm::MVT narrow : llvm::MVT::integer_fixedlen_vector_valuetypes()) {
        std::invoke(&Exposed::setTruncStoreAction, const_cast<llvm::TargetLowering*>(lowering),
                    wide, narrow, llvm::TargetLowering::Expand);
      }
    }
  }
}

struct OwnPass : llvm::PassInfoMixin<OwnPass> {
  // NOLINTNEXTLINE(readability-identifier-naming): LLVM's name.
  llvm::PreservedAnalyses run(llvm::Function& function, llvm::FunctionAnalysisManager&) const {
    transform(function);
    return llvm::PreservedAnalyses::none();
  }
  void (*transform)(llvm::Function&);
};

void RunPasses(llvm::Module& module, llvm::TargetMachine& machine, const LlvmTarget& target) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(call_graph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, call_graph, modules);
  builder.registerPipelineParsingCallback(
      [&](llvm::StringRef name, llvm::FunctionPassManager& passes, auto /*inner*/) {
        const auto own = target.own_passes.find(name.str());
        if (own == target.own_passes.end()) return false;
        passes.addPass(OwnPass{.transform = own->second});
        return true;
      });
  for (llvm::Function& function : module) {
    const llvm::Attribute further = function.getFnAttribute(kPassesAttribute.data());
    if (!further.isValid()) continue;
    llvm::FunctionPassManager passes;
    llvm::cantFail(builder.parsePassPipeline(passes, further.getValueAsString()));
    passes.run(function, functions);
  }
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, target.passes));
  passes.run(module, modules);
}

}  // namespace

absl::StatusOr<std::string> CompileWithLlvm(
    Ir& ir, const LlvmTarget& target, CodeForm form,
    absl::FunctionRef<absl::Status(llvm::Module&)> prepare) {
  ASSIGN_OR_RETURN(const std::unique_ptr<llvm::TargetMachine> machine, MakeMachine(target));
  mlir::registerBuiltinDialectTranslation(ir.state().context);
  mlir::registerLLVMDialectTranslation(ir.state().context);
  llvm::LLVMContext context;
  // Translation also runs LLVM's verifier.
  const std::unique_ptr<llvm::Module> module =
      mlir::translateModuleToLLVMIR(*ir.state().module, context, "kernels");
  if (!module) return absl::InternalError("internal error: the emitter made invalid code");
  module->setTargetTriple(machine->getTargetTriple());
  module->setDataLayout(machine->createDataLayout());
  RETURN_IF_ERROR(prepare(*module));
  RunPasses(*module, *machine, target);
  if (machine->getTargetTriple().isX86()) ForbidTruncatingVectorStores(*machine, *module);

  llvm::SmallString<0> output;
  llvm::raw_svector_ostream stream(output);
  if (form == CodeForm::kLlvm) {
    module->print(stream, nullptr);
  } else {
    const bool wants_object = form == CodeForm::kLoadable && target.loads_objects;
    llvm::legacy::PassManager emitter;
    CHECK(!machine->addPassesToEmitFile(
        emitter, stream, nullptr,
        wants_object ? llvm::CodeGenFileType::ObjectFile : llvm::CodeGenFileType::AssemblyFile));
    emitter.run(*module);
  }
  return std::string(output);
}

}  // namespace thunkrt::codegen
