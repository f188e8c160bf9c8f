// What a program takes and gives, as its user sees it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "base/shape.h"
#include "base/sharding.h"

namespace thunkrt {

// What the shapes in a program's text describe; see docs/programs.md.
enum class ShapeScope : uint8_t {
  kLocal,   // One device's arrays: a per-device program.
  kGlobal,  // Arrays that a mesh shares: a whole-mesh program.
};

struct Signature {
  // Where a per-device program states no sharding, the global array is one device's.
  struct Array {
    Shape global;
    Sharding sharding;     // No manual groups, and addends only with CompileOptions::keep_shards.
    std::string name;      // Of a parameter's instruction.
    std::string jax_name;  // Of a parameter, if the text has it: "params['w']".
    // As the text states it, such as "pinned_host", or empty. It does not change where data lies.
    std::string memory_kind;
    bool donor = false;  // The text offers this parameter's memory for results.
    // In a data-parallel step, the result that is this parameter's argument in the next step.
    std::optional<int64_t> fed_by;

    Shape local() const { return sharding.TileShape(global); }
  };

  ShapeScope scope = ShapeScope::kLocal;
  // Some of a whole-mesh program computes on arrays that XLA would have split among the devices.
  bool unpartitioned = false;
  // With tuples flattened depth first, and tokens left out.
  std::vector<Array> parameters;
  std::vector<Array> results;
  // Where the tokens were, counted among the arrays and tokens together, in increasing order.
  std::vector<int64_t> token_parameters;
  std::vector<int64_t> token_results;

  // By parameter: whether all devices must get the same array. A per-device program takes whatever
  // its caller deals out.
  std::vector<bool> EqualParameters() const;

  // For each parameter, the position of the one of `names` that means it, or -1.
  std::vector<int64_t> FindParameters(absl::Span<const std::string> names) const;

  // "parameter 2 (params['w'])".
  std::string SpellParameter(size_t parameter) const;

  // One line for each array.
  std::string ToString() const;
};

}  // namespace thunkrt
