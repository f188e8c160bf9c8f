#include "pjrt/reports.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "pjrt/messages.pb.h"

namespace thunkrt::pjrt {
namespace {

constexpr absl::string_view kUnpartitionedNote =
    "// Not partitioned: this program computes on whole arrays that XLA would split among the "
    "devices.\n";

int64_t TotalBytes(const std::vector<Shape>& shapes) {
  int64_t total = 0;
  for (const Shape& shape : shapes) total += shape.byte_size();
  return total;
}

// MLIR's escapes are a backslash and two hex digits, unlike C's.
std::string MlirString(absl::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char c : text) {
    if (absl::ascii_isprint(c) && c != '"' && c != '\\') {
      quoted.push_back(static_cast<char>(c));
    } else {
      absl::StrAppend(&quoted, "\\", absl::Hex(c, absl::kZeroPad2));
    }
  }
  return quoted + '"';
}

}  // namespace

std::string SerializeSharding(const Sharding& sharding) {
  proto::Sharding message;
  if (sharding.is_replicated()) return message.SerializeAsString();
  const int64_t tiles = sharding.tile_count();
  const int64_t holders = std::ssize(sharding.devices) / tiles;
  const int64_t copies = holders / sharding.addends;
  if (tiles == 1 && copies == 1) {
    message.set_kind(proto::Sharding::UNREDUCED);
    return message.SerializeAsString();
  }
  message.set_kind(proto::Sharding::TILED);
  message.mutable_dims()->Add(sharding.tiles.begin(), sharding.tiles.end());
  if (copies > 1) message.add_dims(copies);
  if (sharding.addends > 1) {
    if (copies > 1) message.add_extra_dims(proto::Sharding::REPLICATED);
    message.add_dims(sharding.addends);
    message.add_extra_dims(proto::Sharding::UNREDUCED);
  } else {
    message.set_last_dim_is_copies(copies > 1);
  }
  for (int64_t tile = 0; tile < tiles; ++tile) {
    for (int64_t holder = 0; holder < holders; ++holder) {
      message.add_devices(sharding.devices[holder * tiles + tile]);
    }
  }
  return message.SerializeAsString();
}

abi::MemoryStats MemoryStatsOf(const CompiledProgram& program) {
  const Executable& executable = program.executable;
  const MemoryUse& use = executable.memory_use();
  const int64_t replicas = std::max<int64_t>(std::ssize(executable.local_replicas()), 1);
  const double aliased_part =
      static_cast<double>(use.aliased) / static_cast<double>(std::max<int64_t>(use.results, 1));

  abi::MemoryStats stats{};
  abi::MemoryStats::Space& space = stats.device;
  space.code = use.constants;
  space.arguments = TotalBytes(executable.parameters());
  space.outputs = TotalBytes(executable.results());
  space.aliased = std::llround(aliased_part * static_cast<double>(space.outputs));
  space.temporaries = CeilDiv(use.temporaries, replicas);
  stats.peak = stats.total = space.arguments + space.outputs - space.aliased + space.temporaries;
  return stats;
}

absl::StatusOr<std::string> DescribeAsMlir(const CompiledProgram& program) {
  ASSIGN_OR_RETURN(std::string stored, program.executable.Serialize());
  ASSIGN_OR_RETURN(std::string hlo,
                   DescribeStage(std::move(stored), program.options, program.backend, Stage::kHlo));
  if (program.executable.signature().unpartitioned) hlo = absl::StrCat(kUnpartitionedNote, hlo);
  return absl::StrCat("module @", MlirString(program.executable.name()), R"( {
    func.func @main() {
      stablehlo.custom_call @thunkrt.program() {has_side_effect = true, backend_config = )",
                      MlirString(hlo), R"(} : () -> ()
      return
    }
  })");
}

}  // namespace thunkrt::pjrt
