#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/host_call.h"
#include "base/shape.h"
#include "base/signature.h"
#include "passes/data_parallel/options.h"

namespace thunkrt {

// A new field also needs its line in stored/settings.cc.
struct CompileOptions {
  std::string source_name = "<text>";  // What errors call the program.
  // Each count defaults to the header's, else to what the groups imply, else to 1.
  std::optional<int64_t> replicas;
  std::optional<int64_t> partitions;
  // Whether the program is for a whole mesh or one device. Needed only where nothing shows it.
  std::optional<ShapeScope> shapes;
  // Of the arrays that the caller will pass, if it knows them. They give symbolic dimensions their
  // sizes, and may settle `shapes`. They are in the parameters' order, unless they have names.
  std::vector<Shape> input_shapes;
  std::vector<std::string> input_names;
  std::optional<int64_t> slices;  // 1 by default.
  std::vector<int> slice_map;     // Each replica's slice. Overrides `slices` unless empty.
  // Each slice's device, among the client's in this process. By default slice s has device s if
  // there are enough for all, and otherwise they share the first.
  std::vector<int> slice_devices;
  // Lets results take over the memory of the parameters that the text marks as donors, and of these
  // further ones. See Executable::Launch.
  bool donate_marked = false;
  std::vector<int64_t> donate;
  // A whole-mesh program takes and gives what each device holds, as in XLA: its addend of an
  // unreduced array, and its own copy of a result that a region claims to be replicated. This is
  // about parameters and results alone; `keep_copies` is about the values in between too.
  bool keep_shards = false;
  // What the program's own custom calls do. These come before the built-in targets.
  HostFunctions custom_calls;
  DataParallelOptions data_parallel;
  // Without this there is no simplification, fusion, sharing or library call: a reference to
  // compare with.
  bool optimize = true;
  // For timing: gives seeded random values to the constants that a dump printed as {...}.
  bool fill_elided_constants = false;
  // Keeps what Executable::Serialize needs: the kernels' code and the source. A source of many
  // megabytes is kept in a nameless temporary file.
  bool serializable = true;
  // On CUDA, lets small kernels and whole loops become one. No fault can be injected inside a loop
  // that has.
  bool merge_kernels = true;
  // Is told, on the calling thread, of each stage as it begins: "optimising".
  std::function<void(const char* stage)> on_stage;
  // Is told, on the calling thread, of an option that comes to nothing in this program.
  std::function<void(const std::string& warning)> on_warning;

  // For debugging; see docs/debugging.md.
  //
  // A run fails with kOutOfRange if an instruction makes a NaN or an infinity, or an input holds
  // one.
  bool check_nans = false;
  // Where that is no error: names of instructions or parameters, or the user's "model.py:12".
  std::vector<std::string> allow_nans;
  bool allow_infinite_inputs = false;
  // Where a region of a whole-mesh program claims that devices have copies of an array, each keeps
  // its own, rather than taking the lowest device's. FindUnequalCopies needs this.
  bool keep_copies = false;
};

// What `Describe` can show of a compilation.
enum class Stage : uint8_t {
  kSignature,
  kHlo,
  kGroups,
  kBuffers,
  kThunks,
  kMlir,
  kLlvm,
  kAsm,
  kPtx,
  kDot
};

}  // namespace thunkrt
