#pragma once

#include <string>
#include <vector>

#include "absl/types/span.h"
#include "base/topology.h"
#include "hlo/module.h"

namespace thunkrt {

// As in CompileOptions.
struct NanAllowances {
  absl::Span<const std::string> places;
  bool infinite_inputs = false;
};

// Whether allowing `place` would exempt any instruction of a flat module.
bool HasPlace(const Module& module, const std::string& place);

// Makes a flat per-device module end its run, through calls of kNanReportTarget, once it has made a
// NaN or an infinity. It goes before any expansion or simplification, so that it checks the
// source's instructions and no others. `equal_parameters` is as for Uniformity.
void AddNanChecks(Module& module, const Topology& topology,
                  const std::vector<bool>& equal_parameters, const NanAllowances& allowed);

}  // namespace thunkrt
