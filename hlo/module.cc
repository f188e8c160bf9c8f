#include "hlo/module.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "base/status.h"

namespace thunkrt {
namespace {

// Lines can be megabytes long, so an error shows this much on each side of its column.
constexpr size_t kContextBytes = 100;

absl::string_view LineOf(absl::string_view text, int line) {
  for (; line > 1; --line) {
    const size_t end = text.find('\n');
    if (end == absl::string_view::npos) return {};
    text.remove_prefix(end + 1);
  }
  return absl::StripTrailingAsciiWhitespace(text.substr(0, text.find('\n')));
}

void Visit(Computation* computation, absl::flat_hash_set<Computation*>& seen,
           std::vector<Computation*>& order) {
  if (!seen.insert(computation).second) return;
  for (const Instruction* instruction : computation->instructions()) {
    for (Computation* callee : instruction->callees) Visit(callee, seen, order);
  }
  order.push_back(computation);
}

}  // namespace

Instruction* Computation::Add(Instruction instruction) {
  instruction.id = size();
  Instruction* added =
      storage_.emplace_back(std::make_unique<Instruction>(std::move(instruction))).get();
  instructions_.push_back(added);
  if (added->opcode == Opcode::kParameter) {
    if (added->index() >= std::ssize(parameters_)) parameters_.resize(added->index() + 1);
    parameters_[added->index()] = added;
  }
  return added;
}

void Computation::Reorder(const std::vector<Instruction*>& order) {
  instructions_ = order;
  for (int id = 0; id < size(); ++id) instructions_[id]->id = id;
  if (order.size() == storage_.size()) return;
  std::erase_if(storage_, [&](const std::unique_ptr<Instruction>& stored) {
    return stored->id >= size() || instructions_[stored->id] != stored.get();
  });
}

std::vector<Instruction*> Computation::Results() const {
  return root_->opcode == Opcode::kTuple ? root_->operands : std::vector{root_};
}

std::vector<std::vector<Instruction*>> Computation::Users() const {
  std::vector<std::vector<Instruction*>> users(size());
  for (Instruction* user : instructions_) {
    for (const Instruction* operand : user->operands) users[operand->id].push_back(user);
  }
  return users;
}

std::string Source::Where(Location location) const {
  if (location.line == 0) return name;
  return absl::StrCat(name, ":", location.line, ":", location.column);
}

std::string Source::Where(const Instruction& instruction) const {
  const absl::string_view user_source = instruction.user_source();
  if (user_source.empty()) return Where(instruction.location);
  if (text.empty()) return std::string(user_source);
  return absl::StrCat(Where(instruction.location), ", from ", user_source);
}

absl::Status Source::Error(Location location, absl::string_view message) const {
  const absl::string_view line = location.line == 0 ? "" : LineOf(text, location.line);
  if (line.empty()) return InvalidArgument(Where(location), ": ", message);
  const size_t column = std::min<size_t>(std::max(location.column - 1, 0), line.size());
  const size_t first = column - std::min(column, kContextBytes);
  std::string shown(line.substr(first, column - first + kContextBytes));
  std::ranges::replace_if(shown, [](char c) { return absl::ascii_iscntrl(c); }, ' ');
  return InvalidArgument(Where(location), ": ", message, "\n", shown, "\n",
                         std::string(column - first, ' '), "^");
}

absl::Status Source::Error(const Instruction& instruction, absl::string_view message) const {
  if (text.empty()) {
    return InvalidArgument(Where(instruction), ": in '", instruction.name, "': ", message);
  }
  const absl::string_view user_source = instruction.user_source();
  const std::string from = user_source.empty() ? "" : absl::StrCat(" (from ", user_source, ")");
  return Error(instruction.location,
               absl::StrCat("in '", instruction.name, "'", from, ": ", message));
}

Computation* Module::AddComputation(std::string computation_name) {
  return computations.emplace_back(std::make_unique<Computation>(std::move(computation_name)))
      .get();
}

std::vector<Computation*> ReachableComputations(Computation* root) {
  absl::flat_hash_set<Computation*> seen;
  std::vector<Computation*> order;
  Visit(root, seen, order);
  return order;
}

}  // namespace thunkrt
