#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/wording.h"
#include "runtime/trace/timeline.h"

namespace thunkrt {
namespace {

constexpr absl::string_view kLine = "%7s %10s %9s %17s  %-18s %s\n";

struct Row {
  const Label* label = nullptr;
  Cost cost;
};

// One for each instruction, whatever thunks and processes it took, with the costliest first.
std::vector<Row> RowsOf(const Timeline& timeline) {
  std::vector<Row> rows;
  std::map<std::tuple<absl::string_view, absl::string_view, absl::string_view>, size_t> row_of;
  for (size_t i = 0; i < timeline.labels.size(); ++i) {
    const Label& label = timeline.labels[i];
    if (timeline.costs[i].nanoseconds == 0 && timeline.costs[i].calls == 0) continue;
    const auto [entry, is_new] =
        row_of.try_emplace({label.name, label.where, label.kind}, rows.size());
    if (is_new) rows.push_back({&label});
    rows[entry->second].cost += timeline.costs[i];
  }
  std::erase_if(rows, [](const Row& row) { return row.cost.nanoseconds == 0; });
  std::ranges::sort(rows, {},
                    [](const Row& row) { return std::pair(-row.cost.nanoseconds, row.label); });
  return rows;
}

std::string SpellTime(double nanoseconds) { return SpellSeconds(nanoseconds / 1e9); }

std::string SpellRate(const Cost& cost) {
  if (cost.flops > 0) return absl::StrFormat("%.2f GFLOP/s", cost.flops / cost.nanoseconds);
  if (cost.bytes > 0) return absl::StrFormat("%.2f GB/s   ", cost.bytes / cost.nanoseconds);
  return "";
}

}  // namespace

std::string ToProfile(const Timeline& timeline, int rows) {
  const std::vector<Row> all = RowsOf(timeline);
  double total = 0;
  for (const Row& row : all) total += row.cost.nanoseconds;
  std::string text =
      absl::StrCat("profile: ", SpellTime(total),
                   timeline.has_gpu ? " on the GPU's streams, without graphs\n" : " in thunks\n");
  absl::StrAppendFormat(&text, kLine, "share", "time", "calls", "rate   ", "kind", "instruction");
  const auto add = [&](const Cost& cost, absl::string_view kind, const std::string& what) {
    absl::StrAppendFormat(&text, kLine, absl::StrFormat("%.1f%%", 100 * cost.nanoseconds / total),
                          SpellTime(cost.nanoseconds), absl::StrFormat("%.0f", cost.calls),
                          SpellRate(cost), kind, what);
  };
  Cost rest;
  for (int i = 0; i < std::ssize(all); ++i) {
    const auto& [label, cost] = all[i];
    if (i >= rows) {
      rest += {cost.nanoseconds, cost.calls};
      continue;
    }
    const std::string place = label->where.empty() ? "" : absl::StrCat(" (", label->where, ")");
    add(cost, label->kind, absl::Utf8SafeCEscape(label->name + place));
  }
  if (rest.nanoseconds > 0) {
    add(rest, "", absl::StrCat(std::ssize(all) - std::max(rows, 0), " others"));
  }
  return text;
}

}  // namespace thunkrt
