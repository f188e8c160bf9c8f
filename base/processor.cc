#include "base/processor.h"

#include <cstdlib>

namespace thunkrt {
namespace {

// The levels of x86-64 cover all that the emitter uses, and are much quicker for LLVM to set up
// than a list of features.
std::string ChooseProcessor() {
  if (const char* cpu = std::getenv("THUNKRT_CPU")) return cpu;
#ifdef __x86_64__
  if (__builtin_cpu_supports("x86-64-v4")) return "x86-64-v4";
  if (__builtin_cpu_supports("x86-64-v3")) return "x86-64-v3";
  return __builtin_cpu_supports("x86-64-v2") ? "x86-64-v2" : "x86-64";
#else
  return "generic";
#endif
}

}  // namespace

const std::string& HostProcessor() {
  static const std::string kProcessor = ChooseProcessor();
  return kProcessor;
}

int HostVectorBytes() {
#ifdef __x86_64__
  const std::string& level = HostProcessor();
  if (level != "x86-64" && level != "x86-64-v2" && __builtin_cpu_supports("x86-64-v3")) {
    return level != "x86-64-v3" && __builtin_cpu_supports("x86-64-v4") ? 64 : 32;
  }
#endif
  return 16;
}

}  // namespace thunkrt
