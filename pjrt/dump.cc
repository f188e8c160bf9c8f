#include "pjrt/dump.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <system_error>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "api/host_array.h"
#include "base/status.h"
#include "base/wording.h"
#include "tools/files.h"
#include "tools/npz.h"

namespace thunkrt::pjrt {
namespace {

constexpr size_t kMaxNameLength = 100;
constexpr absl::string_view kBytecodeMagic = "ML\xEFR";

std::string AsFileName(absl::string_view name) {
  std::string file(name.substr(0, kMaxNameLength));
  std::ranges::replace_if(file, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  return file;
}

// Makes an empty program file, and returns its path without the suffix.
absl::StatusOr<std::string> Reserve(const std::string& folder, absl::string_view name,
                                    absl::string_view suffix) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return InvalidArgument(error.message());
  static std::atomic<int> next_number = 0;
  while (true) {
    std::string stem =
        absl::StrCat(folder, "/", absl::Dec(next_number++, absl::kZeroPad4), ".", AsFileName(name));
    if (File(std::fopen(absl::StrCat(stem, suffix).c_str(), "wxe"))) return stem;
    if (errno != EEXIST) return InvalidArgument(std::generic_category().message(errno));
  }
}

absl::Status Save(const std::string& path, const FileWriter& write) {
  return WithPlace("THUNKRT_DUMP", WriteWhole(path, write));
}

std::optional<HostArray> StackedInput(absl::Span<const DeviceBuffer> shards) {
  const Shape& shape = shards[0].shape();
  HostArray array(Stacked(shape, std::ssize(shards)));
  for (size_t i = 0; i < shards.size(); ++i) {
    const size_t size = shape.byte_size();
    if (!shards[i].Read(array.bytes().subspan(i * size, size)).ok()) return std::nullopt;
  }
  return array;
}

std::optional<HostArray> GlobalInput(const Signature::Array& parameter,
                                     const std::vector<ReplicaId>& replicas,
                                     absl::Span<const DeviceBuffer> shards) {
  const Sharding& sharding = parameter.sharding;
  HostArray array(parameter.global);
  if (sharding.is_replicated()) {
    if (!shards[0].Read(array.bytes()).ok()) return std::nullopt;
    return array;
  }
  const std::vector<Sharding::Holding> holdings = sharding.Holdings();
  std::vector<bool> has_tile(sharding.tile_count());
  HostArray part(shards[0].shape());
  for (size_t i = 0; i < shards.size(); ++i) {
    const int64_t tile = holdings[replicas[i]].tile;
    if (has_tile[tile]) continue;
    if (!shards[i].Read(part.bytes()).ok()) return std::nullopt;
    sharding.PasteTile(parameter.global, tile, part.bytes().data(), array.bytes().data());
    has_tile[tile] = true;
  }
  if (std::ranges::count(has_tile, false) > 0) return std::nullopt;
  return array;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Dump>> Dump::Start(const std::string& folder, absl::string_view name,
                                                  absl::string_view source) {
  const char* const suffix = absl::StartsWith(source, kBytecodeMagic) ? ".mlirbc" : ".thunkrt";
  const absl::StatusOr<std::string> stem = Reserve(folder, name, suffix);
  RETURN_IF_ERROR(WithPlace("THUNKRT_DUMP: " + folder, stem.status()));
  RETURN_IF_ERROR(Save(absl::StrCat(*stem, suffix),
                       [&](const std::string& path) { return WriteFile(path, source); }));
  return std::make_unique<Dump>(*stem);
}

absl::Status Dump::AddInputs(const Executable& executable, absl::Span<const DeviceBuffer> shards) {
  if (has_run_.exchange(true)) return absl::OkStatus();
  const Signature& signature = executable.signature();
  const std::vector<ReplicaId>& replicas = executable.local_replicas();
  const bool is_global = signature.scope == ShapeScope::kGlobal;
  if (!is_global && std::ssize(replicas) < executable.topology().size()) return absl::OkStatus();
  std::vector<HostArray> inputs;
  for (size_t i = 0; i < signature.parameters.size(); ++i) {
    const auto parts = shards.subspan(i * replicas.size(), replicas.size());
    std::optional<HostArray> input =
        is_global ? GlobalInput(signature.parameters[i], replicas, parts) : StackedInput(parts);
    if (!input) return absl::OkStatus();
    inputs.push_back(*std::move(input));
  }
  return Save(stem_ + ".npz", [&](const std::string& path) { return WriteNpz(path, inputs); });
}

}  // namespace thunkrt::pjrt
