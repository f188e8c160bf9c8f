// The work that a device does for one replica, as plain data.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "base/buffer_slice.h"
#include "base/kernel_abi.h"
#include "base/shape.h"
#include "base/window.h"

namespace thunkrt {

// A call of an array kernel.
struct KernelOp {
  KernelId kernel = kNoKernel;
  std::vector<BufferSlice> operands;
  std::vector<BufferSlice> results;  // A result may also be an operand.
  int64_t tiles = 1;
  int64_t nanoseconds = 0;  // A rough estimate for all tiles on one host core.
  bool is_loop = false;     // A whole loop on the host, which may run for any time.
};

// Only on the host; for CUDA the compiler makes a kernel.
struct CopyOp {
  BufferSlice source;
  BufferSlice destination;
};

// out = lhs x rhs, for each index of `batch`. Sizes are at least 1. The host takes no epilogue, and
// these types: any mix of f16, bf16 and f32, which it sums in f32; s8 into s32; and f64 or integers
// of 32 or 64 bits, the same for all three.
struct GemmOp {
  // In elements. One of the two matrix strides is 1, and the other is a valid BLAS leading
  // dimension: at least the size of the dimension whose stride is 1.
  struct Matrix {
    BufferSlice buffer;
    int64_t offset = 0;
    int64_t row_stride = 0;
    int64_t column_stride = 0;
    Dims batch_strides;
    ElementType type = ElementType::kF32;
  };
  // Makes it out = gelu(scale * lhs x rhs + addend + bias).
  struct Epilogue {
    double scale = 1;
    std::optional<BufferSlice> addend;  // Laid out like `out`.
    std::optional<BufferSlice> bias;    // One row, of the type of `out`.
    bool gelu = false;                  // The approximation by tanh.
  };
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Dims batch;
  Matrix lhs;                      // m x k.
  Matrix rhs;                      // k x n.
  Matrix out;                      // m x n, with a column stride of 1.
  bool highest_precision = false;  // Rules out TF32, and the short sums that f8 may use.
  Epilogue epilogue;

  // The transpose of a product is the product of the transposes, in the other order.
  void Transpose();
};

// A convolution of row-major arrays. The host computes only an output, in the types of a GemmOp. On
// CUDA each array has its features last and its spatial dimensions, one to three, before them;
// padding is symmetric, and there is no base dilation, reversal or batch group.
struct ConvolutionOp {
  // The array that is computed from the other two, which for a gradient is in place of its value.
  enum class Result : uint8_t { kOutput, kInputGradient, kKernelGradient };

  ConvolutionGeometry geometry;
  Dims input_dims;
  Dims kernel_dims;
  Dims output_dims;
  BufferSlice input;
  BufferSlice kernel;
  BufferSlice output;
  ElementType type = ElementType::kF32;
  Result result = Result::kOutput;
  ElementType operand_type = ElementType::kF32;  // On CUDA it is `type`.
};

// How many of the first `outputs` places of a window differ in which taps meet holes of the input.
int64_t PhaseCount(const WindowDim& window, int64_t outputs);

// Whether the host's library takes `op`. For the others the compiler makes a kernel.
bool LibraryCanConvolve(const ConvolutionOp& op);

// `batch` Fourier transforms, one after the other in memory. The host divides an inverse one by the
// product of its lengths, and CUDA does not.
struct FftOp {
  ElementType input_type = ElementType::kC64;  // If either is real, the other is half a spectrum.
  ElementType output_type = ElementType::kC64;
  bool inverse = false;
  Dims lengths;  // One to three.
  int64_t batch = 1;
  BufferSlice input;
  BufferSlice output;
};

// A stable sort of each line of arrays that are seen as [outer, length, inner]. The results hold
// the first `kept` of each line. Sizes are at least 1. Only on the host.
struct SortOp {
  struct Key {
    int32_t operand = 0;
    bool descending = false;
    // For floats, as in CompareAttr. Otherwise the zeros are equal, and NaNs equal and greatest.
    bool total_order = false;
  };
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
  int64_t kept = 1;
  std::vector<ElementType> types;  // Of the operands.
  std::vector<Key> keys;           // The most significant first.
  // For each result, the operand that it rearranges. With none, it gets the positions, as s32.
  std::vector<std::optional<int32_t>> sources;
  std::vector<BufferSlice> operands;
  std::vector<BufferSlice> results;
};

// Dense linear algebra on `batch` row-major matrices `a` of `rows` x `columns`, in the forms of
// LAPACK. Sizes are at least 1. Only on the host.
struct MatrixOp {
  enum class Kind : uint8_t {
    kCholesky,     // a -> the factor and the rest of a, info.
    kSolve,        // a, b -> x, where a is triangular and a x = b.
    kLu,           // a -> factors, pivots, info.
    kQr,           // a -> reflectors and r, taus.
    kFormQ,        // reflectors, taus -> the first columns of q.
    kMultiplyByQ,  // reflectors, taus, b -> q b.
    kEigh,         // a -> vectors, values, info.
    kSvd,          // a -> values, info, and then u and the adjoint of v if there are `vectors`.
  };
  enum class Vectors : uint8_t { kNone, kThin, kFull };

  Kind kind = Kind::kCholesky;
  ElementType type = ElementType::kF32;
  int64_t batch = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t right_columns = 0;  // Of b.
  int64_t reflectors = 0;     // That are read.
  bool lower = false;         // Which triangle of a is read.
  bool unit_diagonal = false;
  // What happens to the triangle, or to q, before it is used. To q, both happen or neither.
  bool transposed = false;
  bool conjugated = false;
  Vectors vectors = Vectors::kNone;
  std::vector<BufferSlice> operands;
  std::vector<BufferSlice> results;
};

// Steps that each read from those before, and that go through all of them a *slab* at a time: some
// rows of one matrix of a batch. What only the steps use has no buffer. Only on the host.
struct ChainOp {
  int64_t matrices = 1;  // In the batch of each product.
  int64_t rows = 1;      // The `m` of each product, or 1 if slabs are whole matrices.
  int64_t slab_rows = 1;
  // Their buffers' allocations number whole arrays: the operands, the results, then the inner ones.
  // A kernel has equally many tiles for each row, and a product's result may be column-major.
  std::vector<std::variant<KernelOp, GemmOp>> steps;
  std::vector<BufferSlice> operands;
  std::vector<BufferSlice> results;

  int64_t slabs() const;
};

using Operation =
    std::variant<KernelOp, CopyOp, GemmOp, ConvolutionOp, FftOp, SortOp, ChainOp, MatrixOp>;

struct OperationUses {
  std::vector<BufferSlice> reads;
  std::vector<BufferSlice> writes;
};

bool Overlap(const BufferSlice& a, const BufferSlice& b);
// Whether one writes a byte that the other reads or writes.
bool Conflict(const OperationUses& a, const OperationUses& b);
// Gives `uses` those of `more` that it lacks.
void AddUses(const OperationUses& more, OperationUses& uses);

// One word for people: "gemm", "cholesky".
const char* KindOf(const Operation& operation);
bool IsWholeLoop(const Operation& operation);

// All the buffers that it touches, for each replica.
OperationUses UsesOf(const Operation& operation);

}  // namespace thunkrt
