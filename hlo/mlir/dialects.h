// Stand-ins for the StableHLO, CHLO, VHLO and Shardy dialects. They have no classes of their own:
// operations stay unregistered, and attributes and types come out as builtin ones.
//
// Both sets give the same forms:
//   enumerator     its name as a string
//   struct         a dictionary of its fields
//   token          an opaque type "token"
//   future         the type that it holds, or a tuple of several
//   mesh           {axes = [{name, size}], device_ids}
//   axis           {name, sub_axis_info = [size before it, size]}
//   sharding       {mesh, dimensions = [{axes, is_open, priority}],
//                   replicated, unreduced, reduction}
//   several shardings, or manual axes: a list
#pragma once

#include <cstddef>

namespace mlir {
class MLIRContext;
class ParserConfig;
}  // namespace mlir

namespace thunkrt::stablehlo {

void LoadTextDialects(mlir::MLIRContext& context);

// Also guards MLIR against malformed entries of its own dialect, and against cycles among entries.
void LoadBytecodeDialects(mlir::ParserConfig& config, size_t file_size);

}  // namespace thunkrt::stablehlo
