// The contract between generated code and the runtime that calls it.
//
// There are two kinds of kernel. An *array kernel* computes one replica's fusion, cut into
// independent tiles. A *fold kernel* carries out collectives: for each job it folds the sources
// element by element, in order, and writes the result to every destination. With no source it
// writes zeros.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace thunkrt {

enum class Platform : uint8_t { kHost, kCuda };

// Computes the tiles [begin, end). `buffers` holds the operands, then the results. For a whole loop
// one more points at a byte, and the kernel returns early once that is not zero.
using HostArrayKernel = void (*)(void* const* buffers, int64_t begin, int64_t end);

// Folds the elements [begin, end). `places` holds the destinations, then at least one source.
// `begin` is a multiple of kHostFoldStep.
using HostFoldKernel = void (*)(void* const* places, int64_t destinations, int64_t sources,
                                int64_t begin, int64_t end);
inline constexpr int64_t kHostFoldStep = 64;

// On CUDA, kernels find buffers through the slice's *address table* in device memory: a u64 for
// each (position in the slice, allocation), position first. Blocks and grids have one dimension.
// A block is made of *teams* of threads. Each team takes the work items t, t + T, t + 2T, ...,
// where T counts the grid's teams, so any grid size is right.
inline constexpr int kCudaWarpSize = 32;
inline constexpr int kCudaMinBlockSize = 128;
inline constexpr int kCudaMaxBlockSize = 1024;

// An array kernel has `position_count * tiles` work items, and these 8-byte parameters:
//   address table, allocations per position, positions (an s32 array in device memory, or null for
//   0, 1, 2, ...), position_count, then one PackCudaBuffer for each buffer.
inline constexpr int kCudaArrayFixedParameters = 4;
inline constexpr int kCudaOffsetBits = 44;
constexpr uint64_t PackCudaBuffer(int32_t allocation, int64_t offset) {
  return static_cast<uint64_t>(allocation) << kCudaOffsetBits | static_cast<uint64_t>(offset);
}

// A fold kernel is made for one shape of job. It has `job_count * items_per_job` work items, and
// these 8-byte parameters: address table, CudaFoldJob array, CudaFoldPlace array, job_count.
struct CudaFoldJob {
  int64_t first_place;  // The destinations, then the sources.
  int64_t destinations;
  int64_t sources;
};
struct CudaFoldPlace {
  int64_t slot;  // Indexes the address table.
  int64_t offset;
  int64_t row_stride;  // In bytes, like `offset`.
};

// A *merged kernel* does the work of several others for a whole slice, on a grid of its own choice.
// Its 8-byte parameters are these, then a PackCudaBuffer for each buffer, then the first job and
// the job count of each fold.
enum CudaMergedParameter : uint8_t {
  kMergedTable,
  kMergedAllocations,
  kMergedPositionCount,
  kMergedJobs,  // Of all its folds, like the places.
  kMergedJobCount,
  kMergedPlaces,
  kMergedPlaceCount,
  kMergedBarrier,  // A u64 that starts as 0, and that no other kernel touches.
  kCudaMergedFixedParameters,
};
inline constexpr int kCudaMaxParameters = 512;

// The compiled kernels of one program, indexed by KernelId.
using KernelId = int32_t;
inline constexpr KernelId kNoKernel = -1;

struct CudaLaunchShape {
  int block_threads = kCudaMinBlockSize;
  int team_threads = kCudaWarpSize;
  int64_t items_per_job = 0;  // Of a fold kernel.
  int64_t blocks = 0;         // Of a merged kernel.
  bool cooperative = false;   // Its blocks wait for one another.
  // It may start before the kernel ahead of it has ended, and touches no buffer until then.
  bool starts_early = false;
};

struct KernelLibrary {
  struct Kernel {
    std::string name;  // Empty if it is only a part of merged kernels.
    void* host_function = nullptr;
    int module = 0;
    CudaLaunchShape cuda;
  };
  std::vector<Kernel> kernels;
  std::shared_ptr<void> host_code;   // Keeps the host functions alive.
  std::vector<std::string> modules;  // Object files for the host, PTX for CUDA.
};

}  // namespace thunkrt
