// What the emitters need to know of a device. They write every kernel as tiles whose elements go by
// *lanes*: on the host the lanes of a vector, on a GPU also the threads of a team.
#pragma once

#include <functional>
#include <string>

#include "base/kernel_abi.h"
#include "codegen/ir.h"

namespace thunkrt::codegen {

// The independent pieces of an array kernel, and what each takes.
struct Tiles {
  int64_t count = 1;
  int threads = 1;           // 1 on the host. On a GPU 32, or a power of two from 128 to 1024.
  int64_t shared_bytes = 0;  // Only on a GPU. At most 48 KiB for each 128 threads or larger team.
};

// The threads that compute one tile together.
struct Team {
  int threads = 1;
  Value thread;  // This one's number, an i64.
  // Their on-chip memory, aligned to 16 bytes. All threads are done with it when a tile begins.
  Value memory;
  // Orders all their memory accesses before it ahead of those after it. Each must reach it.
  std::function<void()> synchronize = [] {};
};

class Target {
 public:
  struct Traits {
    int vector_lanes = 1;       // Of 32 bits each, in one register.
    int threads = 1;            // Of the smallest team.
    int64_t tile_elements = 1;  // How many elements of a plain loop make a tile.
    bool converts_f16 = false;  // In hardware.

    bool has_avx512() const { return vector_lanes == 16; }
    Platform platform() const { return threads > 1 ? Platform::kCuda : Platform::kHost; }
  };

  // Calls its argument with each tile that this invocation of the kernel has to compute.
  using ForEachTile = absl::FunctionRef<void(absl::FunctionRef<void(Value tile)>)>;
  using ArrayBody =
      absl::FunctionRef<void(const Values& buffers, const Team& team, ForEachTile for_each_tile)>;

  // A part of one fold job: on the host a range of one row's elements, on a GPU a range of tiles.
  struct FoldWork {
    Team team;
    Value destinations;
    Value sources;
    // Where a row of a destination starts, or of a source after them.
    absl::FunctionRef<Value(Value place, Value row)> address;
    Value begin;
    Value end;
  };

  explicit Target(Traits traits) : traits_(traits) {}
  virtual ~Target() = default;

  const Traits& traits() const { return traits_; }
  bool is_gpu() const { return traits_.platform() == Platform::kCuda; }

  // Functions with the signatures of base/kernel_abi.h.
  virtual void ArrayKernel(Ir& ir, absl::string_view name, int buffer_count, const Tiles& tiles,
                           ArrayBody body) const = 0;
  virtual void FoldKernel(Ir& ir, absl::string_view name, int64_t tiles_per_job,
                          absl::FunctionRef<void(const FoldWork&)> body) const = 0;

  // What the device's math library calls the C function `name`, such as "sinf".
  virtual std::string MathFunction(absl::string_view name) const = 0;

  // The `value` of the thread of our warp whose number is ours xor `distance`.
  virtual Value Exchange(Value value, int /*distance*/) const { return value; }

 private:
  Traits traits_;
};

}  // namespace thunkrt::codegen
