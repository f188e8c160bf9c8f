#include "passes/data_parallel/roles.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace thunkrt {
namespace {

bool IsRange(absl::string_view entry) {
  return !entry.empty() && entry.find_first_not_of("0123456789- ") == absl::string_view::npos;
}

absl::StatusOr<Dims> ParseRange(absl::string_view entry, size_t count, const char* noun) {
  const std::vector<absl::string_view> ends = absl::StrSplit(entry, absl::MaxSplits('-', 1));
  uint64_t first = 0;
  uint64_t last = 0;
  if (!absl::SimpleAtoi(ends.front(), &first) || !absl::SimpleAtoi(ends.back(), &last) ||
      first > last) {
    return InvalidArgument("'", entry, "' is not a number or range of ", noun, "s, such as 0-3");
  }
  if (last >= count) {
    return InvalidArgument("there is no ", noun, " ", last, ": the step has ", count);
  }
  Dims numbers = Sequence(static_cast<int64_t>(last + 1));
  numbers.erase(numbers.begin(), numbers.begin() + static_cast<int64_t>(first));
  return numbers;
}

bool IsOrIsInside(absl::string_view full, absl::string_view name) {
  return absl::ConsumePrefix(&full, name) && (full.empty() || full[0] == '[' || full[0] == '.');
}

absl::StatusOr<Dims> FindParameters(absl::string_view entry, const Signature& signature) {
  if (IsRange(entry)) return ParseRange(entry, signature.parameters.size(), "parameter");
  const absl::string_view name = absl::StripPrefix(absl::StripAsciiWhitespace(entry), "%");
  Dims found;
  for (int64_t i = 0; i < std::ssize(signature.parameters) && !name.empty(); ++i) {
    const Signature::Array& parameter = signature.parameters[i];
    if (IsOrIsInside(parameter.jax_name, name) || IsOrIsInside(parameter.name, name)) {
      found.push_back(i);
    }
  }
  if (!found.empty()) return found;
  return InvalidArgument("no parameter is named '", name,
                         "'; `thunkrt compile --emit signature` lists them");
}

absl::StatusOr<Dims> FindResults(absl::string_view entry, const Signature& signature) {
  return ParseRange(entry, signature.results.size(), "result");
}

absl::Status AddState(absl::string_view entry, const Signature& signature, StepRoles& roles) {
  const std::vector<absl::string_view> sides = absl::StrSplit(entry, absl::MaxSplits('=', 1));
  ASSIGN_OR_RETURN(const Dims results, FindResults(sides.front(), signature));
  ASSIGN_OR_RETURN(const Dims parameters, FindParameters(sides.back(), signature));
  if (results.size() != parameters.size()) {
    return InvalidArgument("the state '", entry, "' pairs ", results.size(), " result(s) with ",
                           parameters.size(), " parameter(s)");
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const Shape& given = signature.results[results[i]].global;
    const Shape& taken = signature.parameters[parameters[i]].global;
    StepRoles::Parameter& role = roles.parameters[parameters[i]];
    const auto refuse = [&](const auto&... reason) {
      return InvalidArgument("result ", results[i], " cannot become ",
                             signature.SpellParameter(parameters[i]), ": ", reason...);
    };
    if (given != taken) return refuse("it is ", given.ToString(), ", not ", taken.ToString());
    if (role.is_batch) return refuse("that is part of the batch");
    if (role.fed_by) return refuse("result ", *role.fed_by, " already does");
    role.fed_by = results[i];
  }
  return absl::OkStatus();
}

absl::Status SetMerge(const std::vector<std::string>& entries, StepRoles::Merge merge,
                      const Signature& signature, StepRoles& roles) {
  for (const std::string& entry : entries) {
    ASSIGN_OR_RETURN(const Dims results, FindResults(entry, signature));
    for (const int64_t i : results) {
      const StepRoles::Merge before = std::exchange(roles.results[i].merge, merge);
      if (before == StepRoles::Merge::kDefault || before == merge) continue;
      return InvalidArgument("result ", i, " cannot be both averaged and concatenated");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<StepRoles> FindRoles(const DataParallelOptions& options,
                                    const Signature& signature) {
  StepRoles roles;
  roles.parameters.resize(signature.parameters.size());
  roles.results.resize(signature.results.size());
  if (options.batch.empty()) return InvalidArgument("no parameter is named as the batch");
  for (const std::string& entry : options.batch) {
    ASSIGN_OR_RETURN(const Dims parameters, FindParameters(entry, signature));
    for (const int64_t i : parameters) {
      if (signature.parameters[i].global.rank() == 0) {
        return InvalidArgument(signature.SpellParameter(i),
                               " is a scalar, so it cannot be dealt out as a batch");
      }
      roles.parameters[i].is_batch = true;
    }
  }
  for (const std::string& entry : options.gradients) {
    if (!IsRange(entry)) {
      roles.gradient_names.emplace_back(absl::StripAsciiWhitespace(entry));
      continue;
    }
    ASSIGN_OR_RETURN(const Dims results, FindResults(entry, signature));
    for (const int64_t i : results) roles.results[i].is_gradient = true;
  }
  for (const std::string& entry : options.state) RETURN_IF_ERROR(AddState(entry, signature, roles));
  RETURN_IF_ERROR(SetMerge(options.averaged, StepRoles::Merge::kAverage, signature, roles));
  RETURN_IF_ERROR(SetMerge(options.concatenated, StepRoles::Merge::kConcatenate, signature, roles));
  return roles;
}

}  // namespace thunkrt
