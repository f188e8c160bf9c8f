#include "check/report_text.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/wording.h"
#include "runtime/deadlock.h"
#include "runtime/memory_pool.h"

namespace thunkrt::check {
namespace {

constexpr size_t kMaxListed = 8;

std::string Bytes(int64_t bytes) { return SpellBytes(static_cast<double>(bytes)); }

std::string SpellGroup(const std::vector<ReplicaId>& group, bool is_pair) {
  if (is_pair) return absl::StrJoin(group, "->");
  return absl::StrCat("{",
                      group.size() <= kMaxListed ? absl::StrJoin(group, ",")
                                                 : SpellReplicas({group.begin(), group.end()}),
                      "}");
}

std::string SpellCommunication(const CheckReport::Communication& entry, int slices) {
  const bool has_pairs =
      entry.kind == "collective-permute" || entry.kind == "send" || entry.kind == "recv";
  const size_t count = entry.groups.size();
  std::string text = absl::StrCat("  '", entry.instruction.name, "' (", entry.instruction.where,
                                  "): ", entry.kind, " of ", Bytes(entry.bytes),
                                  entry.channel ? absl::StrCat(" on channel ", *entry.channel) : "",
                                  "\n    ", Counted(count, has_pairs ? "pair" : "group"));
  if (slices > 1) absl::StrAppend(&text, ", ", entry.crossing_groups, " across slices");
  for (size_t i = 0; i < std::min(count, kMaxListed); ++i) {
    absl::StrAppend(&text, i == 0 ? ": " : " ", SpellGroup(entry.groups[i], has_pairs));
  }
  return absl::StrCat(text, count > kMaxListed ? " ...\n" : "\n");
}

}  // namespace

std::string ReportText(const CheckReport& report) {
  const int slices = report.topology.slice_count();
  std::string text =
      absl::StrCat("program '", report.program, "': ", Counted(report.topology.size(), "replica"),
                   " on ", Counted(slices, "slice"), "\n");
  for (const CheckReport::Communication& entry : report.communications) {
    text += SpellCommunication(entry, slices);
  }
  const CheckReport::Memory& memory = report.memory;
  absl::StrAppend(&text, "peak memory per replica: ", Bytes(memory.total()), " (arguments ",
                  Bytes(memory.arguments), ", results ", Bytes(memory.results), ", temporaries ",
                  Bytes(memory.temporaries), ", constants ", Bytes(memory.constants), ")\n",
                  "verdict: ", report.reason, "\n");
  if (report.verdict == Verdict::kDependsOnData && !report.failure.empty()) {
    absl::StrAppend(&text, "  a run might end in:\n    ",
                    absl::StrReplaceAll(report.failure, {{"\n", "\n    "}}), "\n");
  }
  return text;
}

}  // namespace thunkrt::check
