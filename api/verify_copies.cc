// Comparing the replicas' copies of a result.
#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "api/impl.h"
#include "api/verify.h"
#include "base/status.h"

namespace thunkrt {
namespace {

// Between processes, each reading takes a round trip.
constexpr int64_t kBatchBytes = int64_t{16} << 20;

absl::Status ReadParts(const ShardedArray& array, absl::Span<const ReplicaId> replicas,
                       absl::Span<std::byte> out) {
  if (array.placement->cluster() != nullptr) return array.Collect(replicas, out);
  const int64_t bytes = array.shape.byte_size();
  for (size_t i = 0; i < replicas.size(); ++i) {
    RETURN_IF_ERROR(array.ReadOne(replicas[i], out.subspan(i * bytes, bytes)));
  }
  return absl::OkStatus();
}

// The replicas, so ordered that the copies of each tile are neighbours.
std::vector<ReplicaId> ByTile(const Sharding& sharding, int64_t replicas) {
  const int64_t tiles = sharding.tile_count();
  std::vector<ReplicaId> order;
  order.reserve(replicas);
  for (int64_t tile = 0; tile < tiles; ++tile) {
    for (int64_t i = tile; i < replicas; i += tiles) {
      order.push_back(static_cast<ReplicaId>(sharding.is_replicated() ? i : sharding.devices[i]));
    }
  }
  return order;
}

// Describes the first two copies that differ.
absl::StatusOr<std::string> CompareCopies(const DeviceArray::Impl& result, const Sharding& sharding,
                                          Tolerance tolerance) {
  RETURN_IF_ERROR(result.ready.Wait());
  const ShardedArray& array = result.array;
  const Topology& topology = array.placement->topology;
  const int64_t bytes = array.shape.byte_size();
  const int64_t copies = topology.size() / sharding.tile_count();
  if (bytes == 0 || copies == 1 || (result.one_for_all && topology.slice_count() == 1)) return "";

  const std::vector<ReplicaId> order = ByTile(sharding, topology.size());
  const int64_t batch_size = std::clamp<int64_t>(kBatchBytes / bytes, 1, topology.size());
  std::vector<std::byte> batch;
  HostArray first(array.shape), other(array.shape);
  for (int64_t i = 0; i < std::ssize(order); ++i) {
    if (i % batch_size == 0) {
      const absl::Span<const ReplicaId> replicas = absl::MakeSpan(order).subspan(i, batch_size);
      batch.resize(replicas.size() * bytes);
      RETURN_IF_ERROR(ReadParts(array, replicas, absl::MakeSpan(batch)));
    }
    const bool is_first = i % copies == 0;
    std::copy_n(&batch[i % batch_size * bytes], bytes, (is_first ? first : other).bytes().begin());
    if (is_first || std::ranges::equal(first.bytes(), other.bytes())) continue;
    if (const std::optional<Mismatch> mismatch = Compare(other, first, tolerance)) {
      return absl::StrCat("index [", absl::StrJoin(mismatch->index, ","), "] of ",
                          array.shape.ToString(), ": replica ", order[i - i % copies], " has ",
                          mismatch->expected, ", replica ", order[i], " has ", mismatch->actual,
                          " (", mismatch->SpellCount(), ")");
    }
  }
  return "";
}

}  // namespace

absl::Status CheckCopiesCanBeCompared(const Executable& executable,
                                      absl::Span<const int64_t> chosen) {
  const Signature& signature = executable.signature();
  if (signature.scope == ShapeScope::kGlobal && !executable.impl().keeps_copies) {
    return absl::FailedPreconditionError(
        "to compare the copies of a whole-mesh program's results, compile it with keep_copies");
  }
  for (const int64_t result : chosen) {
    if (result < 0 || result >= std::ssize(signature.results)) {
      return InvalidArgument("there is no result ", result, ": '", executable.name(), "' has ",
                             signature.results.size(), ", numbered from 0");
    }
    const Sharding& sharding = signature.results[result].sharding;
    if (!sharding.is_replicated() && sharding.tile_count() == executable.topology().size()) {
      return InvalidArgument("result ", result, " has no copies to compare: its sharding, ",
                             sharding.ToString(), ", gives each device a tile of its own");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> FindUnequalCopies(const Executable& executable,
                                              absl::Span<const DeviceArray> results,
                                              absl::Span<const int64_t> chosen,
                                              Tolerance tolerance) {
  RETURN_IF_ERROR(CheckCopiesCanBeCompared(executable, chosen));
  const std::shared_ptr<const Placement>& placement = executable.impl().program().placement();
  const auto is_result = [&](const DeviceArray& array, const Shape& shape) {
    return array.shape() == shape && array.impl()->array.placement->Matches(*placement);
  };
  if (!std::ranges::equal(results, executable.results(), is_result)) {
    return InvalidArgument("the arrays are not the results of '", executable.name(), "'");
  }
  std::string lines;
  for (int64_t i = 0; i < std::ssize(results); ++i) {
    if (!chosen.empty() && std::ranges::count(chosen, i) == 0) continue;
    const absl::StatusOr<std::string> difference =
        CompareCopies(*results[i].impl(), executable.signature().results[i].sharding, tolerance);
    RETURN_IF_ERROR(TellPeers(placement->cluster(), difference.status()));
    if (!difference->empty()) absl::StrAppend(&lines, "\n  result ", i, ", ", *difference);
  }
  if (lines.empty()) return lines;
  return "results differ among replicas, which is the sign of a forgotten all-reduce:" + lines;
}

}  // namespace thunkrt
