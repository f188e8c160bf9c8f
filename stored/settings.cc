#include "stored/settings.h"

#include <algorithm>
#include <concepts>
#include <optional>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "compiler/compiler.h"

namespace thunkrt::stored {
namespace {

using Words = std::vector<std::string>;

// Files hold these names, and leave defaults out, so neither may ever change. A new option stops
// the binding from compiling: list it below, unless the compiled program does not depend on it.
template <typename Options, typename Visit>
void ForEachSetting(Options& options, Visit visit) {
  auto& [source_name, replicas, partitions, shapes, input_shapes, input_names, slices, slice_map,
         slice_devices, donate_marked, donate, keep_shards, custom_calls, data_parallel, optimize,
         fill_elided_constants, serializable, merge_kernels, on_stage, on_warning, check_nans,
         allow_nans, allow_infinite_inputs, keep_copies] = options;
  visit("source_name", source_name);
  visit("replicas", replicas);
  visit("partitions", partitions);
  visit("shapes", shapes);
  visit("input_shapes", input_shapes);
  visit("input_names", input_names);
  visit("slices", slices);
  visit("slice_map", slice_map);
  visit("donate_marked", donate_marked);
  visit("donate", donate);
  visit("keep_shards", keep_shards);
  auto& [batch, gradients, state, averaged, concatenated] = data_parallel;
  visit("data_parallel.batch", batch);
  visit("data_parallel.gradients", gradients);
  visit("data_parallel.state", state);
  visit("data_parallel.averaged", averaged);
  visit("data_parallel.concatenated", concatenated);
  visit("optimize", optimize);
  visit("fill_elided_constants", fill_elided_constants);
  visit("merge_kernels", merge_kernels);
  visit("check_nans", check_nans);
  visit("allow_nans", allow_nans);
  visit("allow_infinite_inputs", allow_infinite_inputs);
  visit("keep_copies", keep_copies);
}

// One value as a word, and back.
std::string Spell(const std::string& text) { return text; }
std::string Spell(std::integral auto number) { return absl::StrCat(int64_t{number}); }
std::string Spell(ShapeScope scope) { return scope == ShapeScope::kGlobal ? "global" : "local"; }
std::string Spell(const Shape& shape) {
  return absl::StrCat(Name(shape.type), " ", absl::StrJoin(shape.dims, " "));
}

bool Parse(const std::string& word, std::string& text) {
  text = word;
  return true;
}
bool Parse(const std::string& word, bool& flag) { return absl::SimpleAtob(word, &flag); }
bool Parse(const std::string& word, std::signed_integral auto& number) {
  return absl::SimpleAtoi(word, &number);
}
bool Parse(const std::string& word, ShapeScope& scope) {
  scope = word == "global" ? ShapeScope::kGlobal : ShapeScope::kLocal;
  return word == Spell(scope);
}
bool Parse(const std::string& word, Shape& shape) {
  const Words parts = absl::StrSplit(word, ' ', absl::SkipEmpty());
  if (parts.empty()) return false;
  // An input that is no array has no type either.
  shape.type = ElementTypeNamed(parts[0]).value_or(ElementType::kTuple);
  return std::all_of(parts.begin() + 1, parts.end(), [&](const std::string& size) {
    return Parse(size, shape.dims.emplace_back());
  });
}

// An option as words, and back.
Words SpellAll(const auto& value) { return {Spell(value)}; }
template <typename T>
Words SpellAll(const std::optional<T>& value) {
  return value ? SpellAll(*value) : Words();
}
template <typename T>
Words SpellAll(const std::vector<T>& values) {
  Words words;
  words.reserve(values.size());
  for (const T& value : values) words.push_back(Spell(value));
  return words;
}

bool ParseAll(const Words& words, auto& value) {
  return words.size() == 1 && Parse(words[0], value);
}
template <typename T>
bool ParseAll(const Words& words, std::optional<T>& value) {
  return ParseAll(words, value.emplace());
}
template <typename T>
bool ParseAll(const Words& words, std::vector<T>& values) {
  values.clear();
  return std::ranges::all_of(
      words, [&](const std::string& word) { return Parse(word, values.emplace_back()); });
}

Settings SpellOptions(const CompileOptions& options) {
  Settings all;
  ForEachSetting(options,
                 [&](const char* name, const auto& value) { all[name] = SpellAll(value); });
  return all;
}

const Settings& Defaults() {
  static const auto* const defaults = new Settings(SpellOptions({}));
  return *defaults;
}

bool HasCounts(const Program& program, const CompileOptions& options) {
  const int64_t replicas = options.replicas.value_or(1);
  const int64_t partitions = options.partitions.value_or(1);
  const Topology& topology = program.topology;
  if (replicas == topology.replica_count() && partitions == topology.partition_count()) return true;
  // Either count may give a mesh's size.
  return program.signature.scope == ShapeScope::kGlobal && replicas > 0 &&
         topology.size() % replicas == 0 && topology.size() / replicas == partitions;
}

bool HasSlices(const Topology& topology, const CompileOptions& options) {
  const absl::StatusOr<Topology> asked =
      TopologyFor(topology.replica_count(), topology.partition_count(), options);
  for (ReplicaId replica = 0; asked.ok() && replica < topology.size(); ++replica) {
    if (asked->slice_of(replica) != topology.slice_of(replica)) return false;
  }
  return asked.ok();
}

// Whether the inputs leave every size as it is. To miss one is an error of the run.
bool TakesInputs(const Program& program, const CompileOptions& options) {
  const Signature& signature = program.signature;
  const Dims positions = options.input_names.empty()
                             ? Sequence(std::ssize(signature.parameters))
                             : signature.FindParameters(options.input_names);
  for (size_t i = 0; i < positions.size(); ++i) {
    if (positions[i] < 0 || positions[i] >= std::ssize(options.input_shapes)) continue;
    const Dims& given = options.input_shapes[positions[i]].dims;
    if (given == signature.parameters[i].global.dims) continue;
    const Dims& local = program.parameters[i].dims;
    if (signature.scope == ShapeScope::kGlobal ||
        (given != local && given != Join({program.topology.size()}, local))) {
      return false;
    }
  }
  return true;
}

bool HoldsAnyway(const std::string& name, const Program& program, const CompileOptions& options) {
  if (name == "replicas" || name == "partitions") return HasCounts(program, options);
  if (name == "slices" || name == "slice_map") return HasSlices(program.topology, options);
  if (name == "input_shapes" || name == "input_names") return TakesInputs(program, options);
  if (name == "merge_kernels") return program.platform == Platform::kHost;
  if (name == "keep_copies") return program.signature.scope == ShapeScope::kLocal;
  return name == "shapes" && options.shapes == program.signature.scope;
}

}  // namespace

Settings SettingsOf(const CompileOptions& options) {
  Settings settings = SpellOptions(options);
  std::erase_if(settings, [](const auto& one) { return one.second == Defaults().at(one.first); });
  return settings;
}

absl::StatusOr<CompileOptions> WithDefaults(CompileOptions asked, Settings stored) {
  asked.source_name = CompileOptions().source_name;
  for (const auto& [name, words] : SettingsOf(asked)) stored.erase(name);
  // These pairs say one thing together.
  if (asked.slices) stored.erase("slice_map");
  if (!asked.slice_map.empty()) stored.erase("slices");
  if (!asked.input_shapes.empty()) stored.erase("input_names");

  ForEachSetting(asked, [&](const char* name, auto& value) {
    const auto found = stored.find(name);
    if (found != stored.end() && ParseAll(found->second, value)) stored.erase(found);
  });
  if (stored.empty()) return asked;
  return Unimplemented("the stored executable sets the option '",
                       absl::CEscape(stored.begin()->first),
                       "' in a way that this release does not know; use a later release");
}

std::string FindChange(const Settings& stored, const Program& program,
                       const CompileOptions& options) {
  for (const auto& [name, words] : SpellOptions(options)) {
    const auto found = stored.find(name);
    const Words& before = found != stored.end() ? found->second : Defaults().at(name);
    if (words != before && !HoldsAnyway(name, program, options)) return name;
  }
  return "";
}

}  // namespace thunkrt::stored
