// Runs programs in GoogleTest; see docs/install.md.
//
//   EXPECT_TRUE(RunHlo(kAllReduce, {.replicas = 4}, {{1, 2, 3, 4}}).Gives({{10}}));
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "api/compare.h"
#include "api/host_array.h"
#include "api/thunkrt.h"
#include "api/verify.h"
#include "gtest/gtest.h"

namespace thunkrt::test {

// The row-major elements of an array. Its shape and type come from the program: floats round to
// nearest, and an integer or pred needs the exact value.
//
// A whole-mesh program takes and gives global arrays. For a per-device program, there are either
// one replica's elements, which stand for all, or those of every replica in turn.
class Values {
 public:
  // NOLINTBEGIN(google-explicit-constructor): tests write lists of numbers.
  Values(std::initializer_list<double> values) : Values(std::vector<double>(values)) {}
  template <typename T>
  Values(std::initializer_list<T> values) : Values(std::vector<T>(values)) {}

  // T is bool, or an integer, floating-point or std::complex type.
  template <typename T>
  Values(const std::vector<T>& values) {
    HostArray array(Shape::Array(WideType<T>(), {std::ssize(values)}));
    for (size_t i = 0; i < values.size(); ++i) array.Set<Wide<T>>(i, values[i]);
    array_ = std::make_shared<const HostArray>(std::move(array));
  }

  // For exact bits. Only the number of its elements matters, not its dimensions.
  Values(HostArray array) : array_(std::make_shared<const HostArray>(std::move(array))) {}
  // NOLINTEND(google-explicit-constructor)

  int64_t size() const { return array_->shape().element_count(); }
  // `shape` has size() elements, or a multiple of that, in which case they repeat.
  absl::StatusOr<HostArray> As(const Shape& shape) const;

 private:
  template <typename T>
  using Wide = std::conditional_t<
      std::is_integral_v<T>, int64_t,
      std::conditional_t<std::is_floating_point_v<T>, double, std::complex<double>>>;

  template <typename T>
  static constexpr ElementType WideType() {
    if (!std::is_arithmetic_v<T>) return ElementType::kC128;
    if (std::is_floating_point_v<T>) return ElementType::kF64;
    return std::is_unsigned_v<T> && sizeof(T) == 8 ? ElementType::kU64 : ElementType::kS64;
  }

  std::shared_ptr<const HostArray> array_;
};

// What came of compiling and running a program.
struct Outcome {
  absl::Status status;
  bool whole_mesh = false;
  // Global arrays for a whole-mesh program, and otherwise each with a leading axis of replicas.
  std::vector<HostArray> results;
  // What ran, and its results on the devices.
  std::optional<Executable> executable;
  std::vector<DeviceArray> arrays;

  // A line for each result that differs from `expected`, or the error, or else nothing.
  std::string Differences(const std::vector<Values>& expected, Tolerance tolerance = {}) const;

  ::testing::AssertionResult Gives(const std::vector<Values>& expected,
                                   Tolerance tolerance = {}) const {
    const std::string differences = Differences(expected, tolerance);
    return ::testing::AssertionResult(differences.empty()) << differences;
  }

  // As FindUnequalCopies, or the error.
  std::string UnequalCopies(const std::vector<int64_t>& chosen, Tolerance tolerance) const;

  // Whether the `chosen` results, or all, are equal on the replicas that have copies of them.
  ::testing::AssertionResult IsReplicated(const std::vector<int64_t>& chosen = {},
                                          Tolerance tolerance = {}) const {
    const std::string unequal = UnequalCopies(chosen, tolerance);
    return ::testing::AssertionResult(unequal.empty()) << unequal;
  }

  ::testing::AssertionResult FailsWith(const std::string& words) const {
    const std::string message(status.message());
    return ::testing::AssertionResult(!status.ok() && message.find(words) != std::string::npos)
           << (status.ok() ? "the program succeeded" : "the error is: " + message);
  }
};

// The host, unless $THUNKRT_TEST_BACKEND is "cuda".
Backend TestBackend();
// The defaults, on that back end.
Client::Options TestClientOptions();

// `text` is HLO or StableHLO, and `inputs` has an entry for each parameter.
Outcome RunHlo(std::string text, const CompileOptions& options = {},
               const std::vector<Values>& inputs = {},
               const Client::Options& client = TestClientOptions());

// For a program that is compiled already.
Outcome RunExecutable(const Executable& executable, const std::vector<Values>& inputs = {});

// A line for each result that differs from that of the unoptimised host run, or the error.
std::string DifferencesFromReference(const std::string& text, const CompileOptions& options,
                                     const std::vector<Values>& inputs,
                                     const ResultComparer::Options& tolerances);

// Like `thunkrt run --verify`, on TestBackend().
inline ::testing::AssertionResult MatchesReference(const std::string& text,
                                                   const CompileOptions& options = {},
                                                   const std::vector<Values>& inputs = {},
                                                   const ResultComparer::Options& tolerances = {}) {
  const std::string differences = DifferencesFromReference(text, options, inputs, tolerances);
  return ::testing::AssertionResult(differences.empty()) << differences;
}

}  // namespace thunkrt::test
