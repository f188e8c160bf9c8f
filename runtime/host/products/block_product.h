// The work on one block of a contraction, for each Contraction::Method.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "runtime/host/products/contraction.h"

namespace thunkrt {

struct Block {
  const std::byte* lhs = nullptr;
  const std::byte* rhs = nullptr;
  std::byte* out = nullptr;
  std::array<int64_t, Contraction::kBatch + 1> extents = {};  // By role.
  bool starts_depth = true;
  bool ends_depth = true;
  bool repeats_rhs = false;             // So its copy is still in the scratch.
  const std::byte* next_lhs = nullptr;  // Of the block after this one, if they are others.
  const std::byte* next_rhs = nullptr;
  std::byte* scratch = nullptr;  // The same for all blocks of a tile.
};

class BlockProduct {
 public:
  virtual ~BlockProduct() = default;

  virtual int64_t scratch_bytes() const = 0;
  virtual bool fetches_next() const { return false; }
  virtual void Run(const Block& block) const = 0;
};

std::unique_ptr<BlockProduct> PlanPanels(const Contraction& contraction);  // Or kLanewise.
std::unique_ptr<BlockProduct> PlanDots(const Contraction& contraction);
std::unique_ptr<BlockProduct> PlanAcrossBatch(const Contraction& contraction);

}  // namespace thunkrt
