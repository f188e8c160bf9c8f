#include "codegen/host/loader.h"

#include <dlfcn.h>

#include "llvm/ExecutionEngine/RuntimeDyld.h"
#include "llvm/ExecutionEngine/SectionMemoryManager.h"
#include "llvm/Object/ObjectFile.h"

namespace thunkrt::codegen {
namespace {

// Room for the addresses of 256 functions, which is more than all kernels together know.
constexpr uintptr_t kCallTableBytes = 2048;

class KernelMemory final : public llvm::SectionMemoryManager {
 public:
  // Code reaches its constants by 32-bit offsets, so each object's sections must lie together.
  KernelMemory() : SectionMemoryManager(nullptr, /*ReserveAlloc=*/true) {}

  // So must the table through which it calls libraries, but LLVM leaves that out of the sizes.
  void reserveAllocationSpace(uintptr_t code_bytes, llvm::Align code_alignment,
                              uintptr_t constant_bytes, llvm::Align constant_alignment,
                              uintptr_t data_bytes, llvm::Align data_alignment) override {
    SectionMemoryManager::reserveAllocationSpace(code_bytes, code_alignment, constant_bytes,
                                                 constant_alignment, data_bytes + kCallTableBytes,
                                                 data_alignment);
  }

  // Kernels call libm, libmvec and libgcc. LLVM's own lookup sees only what the main program has
  // loaded, and so misses them when we are a plugin.
  uint64_t getSymbolAddress(const std::string& name) override {
    if (name.starts_with("_ZGV")) {
      static void* const kVectorMath = dlopen("libmvec.so.1", RTLD_LAZY);
      return reinterpret_cast<uint64_t>(dlsym(kVectorMath, name.c_str()));
    }
    return reinterpret_cast<uint64_t>(dlsym(RTLD_DEFAULT, name.c_str()));
  }
};

}  // namespace

absl::Status LoadObjects(KernelLibrary& library) {
  if (library.modules.empty()) return absl::OkStatus();  // RuntimeDyld cannot finalize nothing.
  auto memory = std::make_shared<KernelMemory>();
  llvm::RuntimeDyld linker(*memory, *memory);
  for (const std::string& bytes : library.modules) {
    auto object = llvm::object::ObjectFile::createObjectFile({bytes, "kernels"});
    if (!object) return absl::InternalError(llvm::toString(object.takeError()));
    linker.loadObject(**object);
  }
  linker.finalizeWithMemoryManagerLocking();
  if (linker.hasError()) return absl::InternalError(linker.getErrorString().str());
  for (KernelLibrary::Kernel& kernel : library.kernels) {
    kernel.host_function = linker.getSymbolLocalAddress(kernel.name);
  }
  library.host_code = std::move(memory);
  return absl::OkStatus();
}

}  // namespace thunkrt::codegen
