// Comparing with expected results, and with those of the reference.
#include "api/verify.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_format.h"
#include "api/platform.h"
#include "base/status.h"
#include "compiler/compiler.h"
#include "stored/request.h"

namespace thunkrt {
namespace {

constexpr int64_t kMaxSamples = 4096;
// A result that is all rounding error shows nothing of the size of its terms.
constexpr double kLeastMagnitude = 0.01;

double DefaultRtol(ElementType result, int least_mantissa_bits) {
  // Two right results may be neighbours.
  const double step = IsFloat(result) ? std::ldexp(1, -FormatOf(result).mantissa_bits) : 0;
  if (least_mantissa_bits >= 52) return std::max(step, 1e-9);
  if (least_mantissa_bits >= 23) return std::max(step, 1e-4);
  return std::max(step, least_mantissa_bits >= 10 ? 1e-2 : 4e-2);
}

// Of the numbers that are finite and not zero.
double MedianMagnitude(const HostArray& array) {
  const int64_t count = FloatCount(array);
  std::vector<double> samples;
  // An odd step does not keep to one column, or to real parts.
  for (int64_t i = 0; i < count; i += count / kMaxSamples | 1) {
    const double magnitude = std::abs(FloatAt(array, i));
    if (std::isfinite(magnitude) && magnitude > 0) samples.push_back(magnitude);
  }
  if (samples.empty()) return 0;
  const auto median = samples.begin() + (std::ssize(samples) - 1) / 2;
  std::ranges::nth_element(samples, median);
  return *median;
}

}  // namespace

absl::StatusOr<ResultComparer> ResultComparer::Create(std::string text,
                                                      const CompileOptions& compile,
                                                      Backend backend, const Options& options) {
  ASSIGN_OR_RETURN(const stored::Request request, stored::Request::Open(std::move(text), compile));
  ASSIGN_OR_RETURN(const std::vector<ResultPrecision> precisions,
                   FindPrecisions(request.source(), request.options(), PlatformOf(backend)));
  ResultComparer comparer;
  comparer.atol_ = options.atol;
  for (const auto& [type, bits] : precisions) {
    comparer.rtols_.push_back(options.rtol.value_or(DefaultRtol(RealType(type), bits)));
  }
  return comparer;
}

std::string ResultComparer::Differences(const Executable& executable,
                                        absl::Span<const HostArray> actual,
                                        absl::Span<const HostArray> expected) const {
  CHECK(actual.size() == rtols_.size() && expected.size() == rtols_.size());
  const bool by_replica = executable.signature().scope == ShapeScope::kLocal;
  std::string lines;
  for (size_t i = 0; i < actual.size(); ++i) {
    const bool has_floats = IsFloat(RealType(expected[i].shape().type));
    Tolerance tolerance;
    if (has_floats) {
      tolerance = {rtols_[i],
                   atol_.value_or(rtols_[i] * (MedianMagnitude(expected[i]) + kLeastMagnitude))};
    }
    const std::optional<Mismatch> mismatch = Compare(actual[i], expected[i], tolerance);
    if (!mismatch) continue;
    absl::StrAppend(&lines, lines.empty() ? "" : "\n", "  result ", i, ", ",
                    mismatch->ToString(by_replica));
    if (has_floats) {
      absl::StrAppendFormat(&lines, " with rtol %.2g and atol %.2g", tolerance.rtol,
                            tolerance.atol);
    }
  }
  return lines;
}

absl::StatusOr<Executable> CompileReference(const Executable& executable, std::string text,
                                            CompileOptions options, int threads) {
  ASSIGN_OR_RETURN(const stored::Request request,
                   stored::Request::Open(std::move(text), std::move(options)));
  CompileOptions plain = request.options();
  plain.optimize = false;
  plain.check_nans = false;
  plain.serializable = false;
  plain.slice_devices.clear();
  // One slice folds every collective in group order, with no exchange to go wrong.
  plain.slices = 1;
  plain.slice_map.clear();
  plain.replicas = executable.topology().replica_count();
  plain.partitions = executable.topology().partition_count();
  ASSIGN_OR_RETURN(const Client host,
                   Client::Create({.backend = Backend::kHost, .threads = threads}));
  return host.Compile(request.source(), plain);
}

}  // namespace thunkrt
