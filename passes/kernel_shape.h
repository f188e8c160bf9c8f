// How a fused kernel walks its arrays. Fusion, buffer assignment and the emitters agree on this.
#pragma once

#include <optional>
#include <vector>

#include "base/kernel_abi.h"
#include "hlo/module.h"

namespace thunkrt {

// Arrays of count * length elements seen as rows, and arrays of `count` elements, one for each.
struct Rows {
  int64_t count = 0;
  int64_t length = 0;
  bool operator==(const Rows&) const = default;
};

// The rows that `instruction` folds, if it reduces the trailing dimensions and should go by rows.
std::optional<Rows> ReducedRows(const Instruction& instruction);

// Whether `instruction` reads its array operands only at the row-major position that it writes, or,
// going between rows and their single values, only within the row.
bool KeepsPosition(const Instruction& instruction, const std::optional<Rows>& rows);

// For a reduce-window that is a running fold along one dimension, such as a cumulative sum.
struct Scan {
  int64_t dimension = 0;
  bool reversed = false;
};
std::optional<Scan> AsScan(const Instruction& instruction);
// Whether parts of a scan may be folded apart, each from the reducer's identity.
bool CanScanInParts(const Instruction& scan);

// A transpose that moves the last dimension, and is large enough to go by square tiles.
bool IsTiledTranspose(const Instruction& instruction, Platform platform);
// A kernel has at most one, among other work. Null for none.
const Instruction* FindTiledTranspose(const Computation& fusion, Platform platform);

// A transpose in which dimensions that stay together count as one.
struct SimpleTranspose {
  Dims dims;       // Of the result.
  Dims to_result;  // For each dimension of the operand.
};
SimpleTranspose Simplified(const Instruction& transpose);

// For each dimension of a scatter's result, how far one window reaches.
Dims ScatterWindow(const Instruction& scatter);

// The dimensions of a scatter's updates that are not in the window.
struct UpdateDimRoles {
  Dims batching;  // Updates that differ in these never meet.
  Dims listing;   // The others.
};
UpdateDimRoles RolesOfUpdateDims(const Instruction& scatter);

// How a scatter's kernel keeps the updates of one place in order. The middle two need windows that
// are either the same or apart.
enum class ScatterOrder : uint8_t {
  kWindowByWindow,    // One after another.
  kElementByElement,  // Each thread goes through all the updates, of which there are few.
  // Expand() has sorted the updates by their start, along one listing dimension. The runs of equal
  // starts go side by side.
  kRunByRun,
  kAtomic,  // Any order gives the same integers.
};
ScatterOrder OrderOf(const Instruction& scatter, Platform platform);

// A reduce that keeps the last dimension, of an array too large for the first-level cache.
bool IsLargeColumnReduce(const Instruction& instruction);

// A reduce of so few elements for each result that the host computes it wherever it is used.
bool IsShortReduce(const Instruction& instruction);

// How many leading operands it overwrites with its results: dynamic-update-slice and scatter.
size_t InPlaceOperandCount(const Instruction& instruction);

// Whether it is an update in place of a single element, which it writes after all its reads.
bool WritesOneElement(const Instruction& instruction);

// Whether it must be the root of its kernel and the only result, having loops of its own.
bool StandsAlone(const Instruction& instruction, Platform platform);

// What is known of a fusion's computation.
class KernelShape {
 public:
  explicit KernelShape(const Computation& fusion);

  // Set if the kernel goes row by row.
  const std::optional<Rows>& rows() const { return rows_; }

  // Whether every path from `member` to a result KeepsPosition(). An element of it is then only
  // needed while the kernel is at that element, or at that row.
  bool IsAligned(const Instruction& member) const { return aligned_[member.id]; }

  // The aligned parameters that have `count` elements.
  std::vector<const Instruction*> AlignedParameters(int64_t count) const;

  // Of the extra buffer that follows the results, or 0.
  int64_t workspace_bytes() const { return workspace_bytes_; }

 private:
  const Computation& fusion_;
  std::optional<Rows> rows_;
  std::vector<bool> aligned_;
  int64_t workspace_bytes_ = 0;
};

}  // namespace thunkrt
