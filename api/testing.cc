// The library does not link GoogleTest, so only the header may call it.
#include "api/testing.h"

#include <algorithm>
#include <cstdlib>

#include "api/argument_rules.h"
#include "api/convert.h"
#include "api/transfer.h"
#include "base/status.h"

namespace thunkrt::test {
namespace {

absl::StatusOr<DeviceArray> Upload(const Executable& executable, size_t parameter,
                                   const Values& values) {
  const Signature& signature = executable.signature();
  const std::string name = signature.SpellParameter(parameter);
  const auto accepted =
      AcceptedShapes::OfParameter(signature, parameter, executable.topology().size());
  for (const AcceptedShapes::Choice& choice : accepted.choices()) {
    if (choice.shape.element_count() != values.size()) continue;
    const absl::StatusOr<HostArray> array = values.As(choice.shape);
    if (!array.ok()) return InvalidArgument(name, ": ", array.status().message());
    return UploadArgument(executable, parameter, choice.shape, array->bytes());
  }
  return InvalidArgument(values.size(), " value(s) were given, but ", name, " takes ",
                         accepted.ToString());
}

absl::StatusOr<Outcome> Execute(const Executable& executable, const std::vector<Values>& inputs) {
  if (inputs.size() != executable.parameters().size()) {
    return InvalidArgument("the program has ", executable.parameters().size(),
                           " parameter(s), but ", inputs.size(), " input(s) were given");
  }
  std::vector<DeviceArray> arguments;
  for (const Values& input : inputs) {
    ASSIGN_OR_RETURN(DeviceArray argument, Upload(executable, arguments.size(), input));
    arguments.push_back(std::move(argument));
  }
  ASSIGN_OR_RETURN(const std::vector<DeviceArray> arrays, executable.Execute(arguments));
  std::vector<HostArray> results;
  for (size_t i = 0; i < arrays.size(); ++i) {
    HostArray& result = results.emplace_back(ResultShape(executable, i));
    RETURN_IF_ERROR(ReadResult(executable, i, arrays[i], result.bytes()));
  }
  return Outcome{.whole_mesh = executable.signature().scope == ShapeScope::kGlobal,
                 .results = std::move(results),
                 .executable = executable,
                 .arrays = arrays};
}

absl::StatusOr<std::string> CompareWithReference(const std::string& text,
                                                 const CompileOptions& options,
                                                 const std::vector<Values>& inputs,
                                                 const ResultComparer::Options& tolerances) {
  ASSIGN_OR_RETURN(const Client client, Client::Create({.backend = TestBackend()}));
  ASSIGN_OR_RETURN(const Executable executable, client.Compile(text, options));
  ASSIGN_OR_RETURN(const Executable reference, CompileReference(executable, text, options));
  ASSIGN_OR_RETURN(const Outcome actual, Execute(executable, inputs));
  ASSIGN_OR_RETURN(const Outcome expected, Execute(reference, inputs));
  ASSIGN_OR_RETURN(const ResultComparer comparer,
                   ResultComparer::Create(text, options, client.backend(), tolerances));
  return comparer.Differences(executable, actual.results, expected.results);
}

std::string Failure(const absl::Status& status) {
  return absl::StrCat("the program failed: ", status.message());
}

std::string Difference(const HostArray& actual, bool by_replica, const Values& expected,
                       Tolerance tolerance) {
  const int64_t count = actual.shape().element_count();
  const int64_t each = by_replica ? count / actual.shape().dims[0] : count;
  if (expected.size() != count && expected.size() != each) {
    return absl::StrCat(expected.size(), " value(s) were expected, but there are ", count,
                        by_replica ? absl::StrCat(", or ", each, " on each replica") : "");
  }
  const absl::StatusOr<HostArray> wanted = expected.As(actual.shape());
  if (!wanted.ok()) return absl::StrCat("in the expected values, ", wanted.status().message());
  const std::optional<Mismatch> mismatch = Compare(actual, *wanted, tolerance);
  return mismatch ? mismatch->ToString(by_replica) : "";
}

// Convert takes no u64, which is an s64 wherever it fits another type.
absl::StatusOr<HostArray> ConvertValues(const HostArray& values, ElementType type) {
  const ElementType given = values.shape().type;
  if (CanConvert(given, type)) return Convert(values, type);
  if (given != ElementType::kU64) {
    return InvalidArgument(Name(given), " values do not convert to ", Name(type));
  }
  HostArray with_sign(Shape::Array(ElementType::kS64, values.shape().dims));
  for (int64_t i = 0; i < values.shape().element_count(); ++i) {
    if (values.Get<int64_t>(i) < 0) {
      return InvalidArgument("element ", i, ", ", values.Get<uint64_t>(i), ", needs the type u64");
    }
    with_sign.Set(i, values.Get<int64_t>(i));
  }
  return Convert(with_sign, type);
}

HostArray Repeat(const HostArray& values, const Shape& shape) {
  HostArray array(shape);
  for (size_t at = 0; at < array.bytes().size(); at += values.bytes().size()) {
    std::ranges::copy(values.bytes(), array.bytes().begin() + at);
  }
  return array;
}

}  // namespace

absl::StatusOr<HostArray> Values::As(const Shape& shape) const {
  if (size() == 0 ? shape.element_count() != 0 : shape.element_count() % size() != 0) {
    return InvalidArgument(size(), " value(s) do not fill ", shape.ToString());
  }
  if (array_->shape().type == shape.type) return Repeat(*array_, shape);
  ASSIGN_OR_RETURN(const HostArray converted, ConvertValues(*array_, shape.type));
  return Repeat(converted, shape);
}

std::string Outcome::Differences(const std::vector<Values>& expected, Tolerance tolerance) const {
  if (!status.ok()) return Failure(status);
  if (expected.size() != results.size()) {
    return absl::StrCat(expected.size(), " result(s) were expected, but there are ",
                        results.size());
  }
  std::string lines;
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string difference = Difference(results[i], !whole_mesh, expected[i], tolerance);
    if (difference.empty()) continue;
    absl::StrAppend(&lines, lines.empty() ? "" : "\n", "result ", i, ", ", difference);
  }
  return lines;
}

std::string Outcome::UnequalCopies(const std::vector<int64_t>& chosen, Tolerance tolerance) const {
  if (!executable) return Failure(status);
  const absl::StatusOr<std::string> unequal =
      FindUnequalCopies(*executable, arrays, chosen, tolerance);
  return unequal.ok() ? *unequal : std::string(unequal.status().message());
}

Backend TestBackend() {
  const char* name = std::getenv("THUNKRT_TEST_BACKEND");
  return name != nullptr && absl::string_view(name) == "cuda" ? Backend::kCuda : Backend::kHost;
}

Client::Options TestClientOptions() { return {.backend = TestBackend()}; }

Outcome RunHlo(std::string text, const CompileOptions& options, const std::vector<Values>& inputs,
               const Client::Options& client) {
  const absl::StatusOr<Client> opened = Client::Create(client);
  if (!opened.ok()) return {opened.status()};
  const absl::StatusOr<Executable> executable = opened->Compile(std::move(text), options);
  return executable.ok() ? RunExecutable(*executable, inputs) : Outcome{executable.status()};
}

Outcome RunExecutable(const Executable& executable, const std::vector<Values>& inputs) {
  absl::StatusOr<Outcome> outcome = Execute(executable, inputs);
  return outcome.ok() ? *std::move(outcome) : Outcome{outcome.status()};
}

std::string DifferencesFromReference(const std::string& text, const CompileOptions& options,
                                     const std::vector<Values>& inputs,
                                     const ResultComparer::Options& tolerances) {
  const absl::StatusOr<std::string> differences =
      CompareWithReference(text, options, inputs, tolerances);
  return differences.ok() ? *differences : Failure(differences.status());
}

}  // namespace thunkrt::test
