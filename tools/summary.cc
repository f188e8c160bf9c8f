#include "tools/summary.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/element_text.h"
#include "base/wording.h"

namespace thunkrt {
namespace {

using enum ElementType;

// Beyond this many, values give way to statistics.
constexpr int64_t kListedValues = 8;

// Of pred or an integer, extended to 64 bits. A u64 wraps.
int64_t IntegerAt(const HostArray& array, int64_t index) {
  const ElementType type = array.shape().type;
  const int spare_bits = 64 - BitWidth(type);
  const uint64_t top = WithUnsignedType(ByteWidth(type), [&]<typename Bits>(Bits) {
    return uint64_t{array.Get<Bits>(index)} << spare_bits;
  });
  return IsSigned(type) ? static_cast<int64_t>(top) >> spare_bits
                        : static_cast<int64_t>(top >> spare_bits);
}

// A complex element counts as two.
double NumberAt(const HostArray& array, int64_t index) {
  switch (const ElementType type = array.shape().type) {
    case kF32:
    case kC64:
      return array.Get<float>(index);
    case kF64:
    case kC128:
      return array.Get<double>(index);
    case kBF16:
      return std::bit_cast<float>(uint32_t{array.Get<uint16_t>(index)} << 16);
    case kF16:
      return DecodeFloat(type, array.Get<uint16_t>(index));
    case kU64:
      return static_cast<double>(array.Get<uint64_t>(index));
    default:
      if (IsFloat(type)) return DecodeFloat(type, array.Get<uint8_t>(index));
      return static_cast<double>(IntegerAt(array, index));
  }
}

std::string FormatElement(const HostArray& array, int64_t index) {
  const ElementType type = array.shape().type;
  return SpellElement(type, array.bytes().data() + index * ByteWidth(type));
}

// The first `count` elements, with a bar between replicas.
std::string ListValues(const HostArray& array, int64_t count, int64_t per_replica) {
  std::string text = FormatElement(array, 0);
  for (int64_t i = 1; i < count; ++i) {
    absl::StrAppend(&text, i % per_replica == 0 ? " | " : " ", FormatElement(array, i));
  }
  return text;
}

// Of the first `count` elements. NaNs are counted apart.
std::string Statistics(const HostArray& array, int64_t count) {
  const bool complex = IsComplex(array.shape().type);
  double min = std::numeric_limits<double>::infinity();
  double max = -min;
  double sum = 0;
  int64_t nans = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double value = complex ? std::hypot(NumberAt(array, 2 * i), NumberAt(array, 2 * i + 1))
                                 : NumberAt(array, i);
    if (std::isnan(value)) {
      ++nans;
      continue;
    }
    min = std::min(min, value);
    max = std::max(max, value);
    sum += value;
  }
  if (nans == count) return "all NaN";
  if (array.shape().type == kPred) return absl::StrFormat("%.0f of %d true", sum, count);
  return absl::StrFormat("%smin %g, mean %g, max %g%s", complex ? "magnitude " : "", min,
                         sum / static_cast<double>(count - nans), max,
                         nans > 0 ? absl::StrCat(", ", nans, " NaN") : "");
}

std::string DescribeValues(const HostArray& stacked, int64_t replicas) {
  const absl::Span<const std::byte> bytes = stacked.bytes();
  if (bytes.empty()) return "empty";
  const int64_t per_replica = stacked.shape().element_count() / replicas;
  const size_t stride = bytes.size() / replicas;
  // Compares every replica with the next one, bit for bit.
  const bool agree = std::memcmp(bytes.data(), bytes.data() + stride, bytes.size() - stride) == 0;
  const int64_t count = agree ? per_replica : per_replica * replicas;
  std::string values =
      count <= kListedValues ? ListValues(stacked, count, per_replica) : Statistics(stacked, count);
  if (replicas == 1) return values;
  return absl::StrCat(values, agree ? "  (replicas agree)" : "  (replicas differ)");
}

std::string DescribeResults(absl::Span<const HostArray> results, ShapeScope scope) {
  const int replica_axes = scope == ShapeScope::kLocal ? 1 : 0;
  std::vector<std::string> shapes;
  int width = 0;
  for (const HostArray& result : results) {
    const Dims& dims = result.shape().dims;
    shapes.push_back(
        Shape::Array(result.shape().type, {dims.begin() + replica_axes, dims.end()}).ToString());
    width = std::max(width, static_cast<int>(shapes.back().size()));
  }
  std::string text;
  for (size_t i = 0; i < results.size(); ++i) {
    absl::StrAppendFormat(
        &text, "  result %-2d  %-*s  %s\n", i, width, shapes[i],
        DescribeValues(results[i], replica_axes == 1 ? results[i].shape().dims[0] : 1));
  }
  return text;
}

std::string DescribeTopology(const Topology& topology, ShapeScope scope) {
  std::string text = Counted(topology.replica_count(), "replica");
  if (scope == ShapeScope::kGlobal) {
    text = absl::StrCat("a mesh of ", Counted(topology.size(), "device"));
  } else if (topology.partition_count() > 1) {
    absl::StrAppend(&text, " x ", topology.partition_count(), " partitions");
  }
  return absl::StrCat(text, " in ", Counted(topology.slice_count(), "slice"));
}

std::string DescribeRuns(std::vector<double> seconds) {
  if (seconds.size() == 1) return SpellSeconds(seconds[0]);
  std::ranges::sort(seconds);
  const double median = (seconds[(seconds.size() - 1) / 2] + seconds[seconds.size() / 2]) / 2;
  return absl::StrCat(SpellSeconds(median), " (median of ", seconds.size(), "; fastest ",
                      SpellSeconds(seconds[0]), ")");
}

}  // namespace

std::string Summary(const RunRecord& record, absl::Span<const HostArray> results) {
  results = results.subspan(0, kSummarizedResults);
  std::string text = absl::StrCat(
      record.program, " on ", record.device, ": ", DescribeTopology(record.topology, record.scope),
      record.processes > 1 ? absl::StrCat(" over ", record.processes, " processes") : "", "\n",
      DescribeResults(results, record.scope));
  if (const int64_t more = record.result_count - std::ssize(results); more > 0) {
    absl::StrAppend(&text, "  and ", Counted(more, "more result"), "; --output saves them all\n");
  }
  if (!record.unused_keys.empty()) {
    absl::StrAppend(&text, "unused inputs: ", absl::StrJoin(record.unused_keys, ", "), "\n");
  }
  if (record.unpartitioned) {
    absl::StrAppend(&text,
                    "ran unpartitioned: outside fully manual shard_map regions, arrays were "
                    "computed whole\n");
  }
  if (!record.why_recompiled.empty()) {
    absl::StrAppend(&text, "recompiled the stored executable: ", record.why_recompiled, "\n");
  }
  absl::StrAppend(&text, record.loaded ? "loaded in " : "compiled in ",
                  SpellSeconds(record.compile_seconds), ", ran in ",
                  DescribeRuns(record.run_seconds), "\n");
  return text;
}

}  // namespace thunkrt
