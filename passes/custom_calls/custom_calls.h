// Turns custom calls into ordinary HLO. docs/custom_calls.md lists the targets.
#pragma once

#include <optional>

#include "absl/status/status.h"
#include "base/host_call.h"
#include "hlo/module.h"

namespace thunkrt {

// For a module in flat form, which it keeps. The only custom calls left are those to the embedder's
// `functions`, and callbacks without results, which print their operands; all count as having side
// effects. Unknown targets are refused, all in one error. With `keeps_solvers`, there are also
// those of passes/libraries/lapack.h, which have none.
absl::Status LowerCustomCalls(Module& module, const HostFunctions& functions, int64_t partitions,
                              bool keeps_solvers);

// The one device that makes such a call, if its sharding names one.
std::optional<int64_t> CallingDevice(const Instruction& callback);

}  // namespace thunkrt
