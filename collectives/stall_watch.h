#pragma once

#include <functional>
#include <optional>
#include <string>
#include <thread>

#include "absl/status/status.h"
#include "base/patience.h"
#include "collectives/gathering.h"

namespace thunkrt::collectives {

// "collective 'key'".
std::string Spell(const std::string& key);

// Watches a gathering from a thread of its own. Only the oldest open set is timed, from when it
// became the oldest, so that a member may run any way ahead of others that keep up their pace.
struct StallWatch {
  std::string member;   // What the members are called, such as "rank"...
  std::string members;  // ...and "ranks".
  int first_member = 0;
  Patience patience;
  std::function<std::optional<OpenSet>()> oldest;
  std::function<void(const absl::Status&)> fail;

  std::jthread Start() &&;
};

}  // namespace thunkrt::collectives
