#pragma once

#include "codegen/backend.h"

namespace thunkrt::codegen {

// Emits into the open function, whose table of buffers `argument` reads.
void EmitWholeLoop(Ir& ir, const Backend& target, const WholeLoop& plan,
                   Backend::PartEmitter emit_part, absl::FunctionRef<Value(int64_t)> argument);

}  // namespace thunkrt::codegen
