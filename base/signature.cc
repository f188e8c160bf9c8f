#include "base/signature.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace thunkrt {
namespace {

using Array = Signature::Array;
using Spelling = absl::FunctionRef<std::string(const std::string&)>;

// XLA names the parameter for the argument `p['w']` "p__w__.1".
std::string AsIdentifier(const std::string& name) {
  std::string identifier = name;
  std::ranges::replace_if(identifier, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  return identifier;
}

std::string WithoutNumber(const std::string& name) {
  const size_t dot = name.find_last_not_of("0123456789");
  return AsIdentifier(dot != std::string::npos && name[dot] == '.' ? name.substr(0, dot) : name);
}

// Pairs each parameter and name that are still single, and are the only two to be spelled so.
void PairUp(absl::Span<const Array> parameters, std::string Array::* field, Spelling of_parameter,
            absl::Span<const std::string> names, Spelling of_name, std::vector<int64_t>& found) {
  absl::flat_hash_map<std::string, std::pair<Dims, Dims>> by_spelling;
  std::vector<bool> taken(names.size());
  for (int64_t i = 0; i < std::ssize(parameters); ++i) {
    if (found[i] >= 0) taken[found[i]] = true;
    by_spelling[of_parameter(parameters[i].*field)].first.push_back(i);
  }
  for (int64_t i = 0; i < std::ssize(names); ++i) {
    if (!taken[i] && !names[i].empty()) by_spelling[of_name(names[i])].second.push_back(i);
  }
  for (const auto& [spelling, pair] : by_spelling) {
    if (pair.first.size() != 1 || pair.second.size() != 1 || found[pair.first[0]] >= 0) continue;
    found[pair.first[0]] = pair.second[0];
  }
}

std::string Describe(const Array& array, ShapeScope scope) {
  std::string global = array.global.ToString();
  if (array.sharding.is_replicated()) return global;
  const std::string local = array.local().ToString();
  return scope == ShapeScope::kGlobal
             ? absl::StrCat(global, " in ", array.sharding.ToString(), " of ", local)
             : absl::StrCat(local, ", one of ", array.sharding.ToString(), " of ", global);
}

}  // namespace

std::vector<bool> Signature::EqualParameters() const {
  std::vector<bool> equal;
  equal.reserve(parameters.size());
  for (const Array& parameter : parameters) {
    equal.push_back(scope == ShapeScope::kGlobal && parameter.sharding.is_replicated());
  }
  return equal;
}

std::vector<int64_t> Signature::FindParameters(absl::Span<const std::string> names) const {
  const auto verbatim = [](const std::string& name) { return name; };
  std::vector<int64_t> found(parameters.size(), -1);
  PairUp(parameters, &Array::jax_name, verbatim, names, verbatim, found);
  PairUp(parameters, &Array::name, verbatim, names, verbatim, found);
  PairUp(parameters, &Array::name, WithoutNumber, names, AsIdentifier, found);
  return found;
}

std::string Signature::SpellParameter(size_t parameter) const {
  const Array& array = parameters[parameter];
  return absl::StrCat("parameter ", parameter, " (",
                      array.jax_name.empty() ? array.name : array.jax_name, ")");
}

std::string Signature::ToString() const {
  std::string text = scope == ShapeScope::kGlobal ? "whole-mesh program\n" : "per-device program\n";
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Array& parameter = parameters[i];
    absl::StrAppend(&text, "parameter ", i, "  ", parameter.name);
    if (!parameter.jax_name.empty()) absl::StrAppend(&text, " (", parameter.jax_name, ")");
    absl::StrAppend(&text, "  ", Describe(parameter, scope), "\n");
  }
  for (size_t i = 0; i < results.size(); ++i) {
    absl::StrAppend(&text, "result ", i, "  ", Describe(results[i], scope), "\n");
  }
  return text;
}

}  // namespace thunkrt
