#include "thunks/dot.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/wording.h"
#include "runtime/deadlock.h"
#include "runtime/memory_pool.h"
#include "thunks/collective_jobs.h"
#include "thunks/describe.h"
#include "thunks/dot_label.h"
#include "thunks/last_writers.h"

namespace thunkrt {
namespace {

// An exchange among more has too many arrows to read, and its plan may be large.
constexpr int kMaxDrawnSlices = 4;
constexpr int kMaxPlannedReplicas = 256;
constexpr int kMaxListedSlices = 16;

constexpr const char* kComputeStyle = "fillcolor=white";
constexpr const char* kCommunicationStyle = "fillcolor=lightskyblue";
constexpr const char* kControlStyle = "fillcolor=khaki, shape=hexagon, margin=0.02";
constexpr const char* kHostStyle = "fillcolor=thistle";
constexpr const char* kArrayStyle = "fillcolor=gray92, shape=note";

using Node = int;
using Lines = std::vector<std::string>;

std::string Bytes(int64_t bytes) { return SpellBytes(static_cast<double>(bytes)); }

std::vector<BufferSlice> BuffersOf(const std::vector<ShapedBuffer>& arrays) {
  std::vector<BufferSlice> buffers(arrays.size());
  std::ranges::transform(arrays, buffers.begin(), &ShapedBuffer::buffer);
  return buffers;
}

std::string SpellGroups(const GroupAssignment& assignment, const char* noun) {
  const std::vector<ReplicaGroup>& groups = assignment.groups;
  size_t members = 0;
  for (const ReplicaGroup& group : groups) members += group.size();
  if (members > 16) return Counted(groups.size(), noun);
  return absl::StrJoin(groups, " ", [](std::string* out, const ReplicaGroup& group) {
    absl::StrAppend(out, "{", absl::StrJoin(group, ","), "}");
  });
}

class Drawing {
 public:
  explicit Drawing(const Program& program) : program_(program) {}

  std::string Draw() && {
    Lines title = {program_.name};
    const int slices = program_.topology.slice_count();
    for (int slice = 0; slice < std::min(slices, kMaxListedSlices); ++slice) {
      const std::vector<ReplicaId>& members = program_.topology.members(slice);
      title.push_back(
          absl::StrCat("slice ", slice, ": ", SpellReplicas({members.begin(), members.end()})));
    }
    if (slices > kMaxListedSlices) {
      title.push_back("and " + Counted(slices - kMaxListedSlices, "more slice"));
    }
    AddParameters();
    AddAll(program_.thunks);
    AddResults();
    return absl::StrCat("digraph {\nlabel=", DotLabel(title),
                        "\nlabelloc=t\nfontname=sans\nfontsize=12\nranksep=0.3\n"
                        "node [shape=box, style=filled, fontname=sans, fontsize=10]\n"
                        "edge [fontname=sans, fontsize=9, arrowsize=0.7]\n",
                        nodes_, edges_, "}\n");
  }

 private:
  struct Read {
    BufferSlice buffer;
    Node reader = 0;
  };

  Node next_node() const { return static_cast<Node>(is_read_.size()); }

  Node AddNode(const Lines& label, const char* style) {
    absl::StrAppend(&nodes_, "n", next_node(), " [label=", DotLabel(label), ", ", style, "]\n");
    is_read_.push_back(false);
    return next_node() - 1;
  }

  // Edges come after all nodes: one that is written inside a cluster would draw its ends into it.
  void AddEdge(Node from, Node to, const std::string& style = "") {
    if (!drawn_.emplace(from, to).second) return;
    is_read_[from] = true;
    absl::StrAppend(&edges_, "n", from, " -> n", to, style.empty() ? "" : " [" + style + "]", "\n");
  }

  void OpenCluster(const Lines& label, const char* color) {
    absl::StrAppend(&nodes_, "subgraph cluster_", clusters_++, " {\nlabel=", DotLabel(label),
                    "\nlabeljust=l\nstyle=rounded\ncolor=", color, "\n");
  }
  void CloseCluster() { nodes_ += "}\n"; }

  void NoteReads(const std::vector<BufferSlice>& buffers, Node reader) {
    for (const BufferSlice& buffer : buffers) {
      for (const LastWriters::Piece& piece : writers_.Find(buffer)) {
        if (piece.writer != LastWriters::kNobody) AddEdge(piece.writer, reader);
        if (piece.writer < loop_start_) reads_from_before_.push_back({piece.buffer, reader});
      }
    }
  }

  void NoteWrites(const std::vector<BufferSlice>& buffers, Node writer) {
    for (const BufferSlice& buffer : buffers) {
      std::ranges::copy(writers_.Find(buffer), std::back_inserter(overwritten_));
      writers_.Write(buffer, writer);
    }
  }

  void AddThunk(const ThunkSpec& thunk, Lines label, const char* style, const OperationUses& uses) {
    label.insert(label.begin(), {thunk.name, thunk.op_name});
    const Node node = AddNode(label, style);
    NoteReads(uses.reads, node);
    NoteWrites(uses.writes, node);
  }

  void AddParameters() {
    for (int32_t i = 0; i < std::ssize(program_.parameters); ++i) {
      const Signature::Array& named = program_.signature.parameters[i];
      const Shape& shape = program_.parameters[i];
      NoteWrites({{kFirstParameterAllocation + i, 0, shape.byte_size()}},
                 AddNode({named.jax_name.empty() ? named.name : named.jax_name, shape.ToString()},
                         kArrayStyle));
    }
  }

  void AddResults() {
    for (size_t i = 0; i < program_.results.size(); ++i) {
      const Program::Result& result = program_.results[i];
      const auto allocation = static_cast<int32_t>(
          result.in_parameter ? kFirstParameterAllocation + *result.in_parameter
                              : program_.result_allocation(i));
      NoteReads({{allocation, 0, result.shape.byte_size()}},
                AddNode({absl::StrCat("result ", i), result.shape.ToString()}, kArrayStyle));
    }
  }

  void AddAll(const ThunkSpecs& thunks) {
    for (const ThunkSpec& thunk : thunks) {
      std::visit([&](const auto& spec) { this->Add(thunk, spec); }, thunk.what);
    }
  }

  void Add(const ThunkSpec& thunk, const ComputeSpec& spec) {
    AddThunk(thunk, {absl::StrCat(KindOf(spec.operation), spec.once ? ", once a slice" : "")},
             kComputeStyle, UsesOf(spec.operation));
  }

  void Add(const ThunkSpec& thunk, const PrintSpec& spec) {
    AddThunk(thunk, {"print"}, kHostStyle, {BuffersOf(spec.operands)});
  }

  void Add(const ThunkSpec& thunk, const HostCallSpec& spec) {
    AddThunk(thunk, {"call " + spec.target}, kHostStyle,
             {BuffersOf(spec.operands), BuffersOf(spec.results)});
  }

  void Add(const ThunkSpec& /*thunk*/, const MergedSpec& spec) {
    OpenCluster({"one kernel"}, "gray");
    AddAll(spec.parts);
    CloseCluster();
  }

  void Add(const ThunkSpec& thunk, const MessageSpec& spec) {
    OperationUses uses;
    (spec.is_send ? uses.reads : uses.writes).push_back(spec.buffer);
    AddThunk(thunk,
             {absl::StrCat(spec.is_send ? "send " : "recv ", spec.shape.ToString()),
              SpellGroups(spec.pairs, "pair"), Crossing(spec.pairs)},
             kCommunicationStyle, uses);
  }

  void Add(const ThunkSpec& thunk, const RaggedAllToAllSpec& spec) {
    AddThunk(thunk, {"ragged-all-to-all", SpellGroups(spec.groups, "group"), Crossing(spec.groups)},
             kCommunicationStyle,
             {{spec.input, spec.output, spec.input_offsets, spec.send_sizes, spec.output_offsets,
               spec.receive_sizes},
              {spec.output}});
  }

  static std::string Crossing(const GroupAssignment& groups) {
    return groups.stays_inside_slices ? "" : "crosses slices";
  }

  void AddCollective(const ThunkSpec& thunk, const CollectiveSpec& spec) {
    AddThunk(thunk,
             {absl::StrCat(Name(spec.kind), " ", spec.operand_shape.ToString()),
              SpellGroups(spec.groups, spec.kind == CollectiveKind::kPermute ? "pair" : "group")},
             kCommunicationStyle, {{spec.operand}, {spec.result}});
  }

  void Add(const ThunkSpec& thunk, const CollectiveSpec& spec) {
    const bool crosses = !spec.groups.stays_inside_slices;
    if (crosses) {
      OpenCluster({spec.fused.empty() ? "exchange between slices" : "one exchange between slices"},
                  "steelblue");
    }
    AddCollective(thunk, spec);
    for (const ThunkSpec& other : spec.fused) {
      AddCollective(other, std::get<CollectiveSpec>(other.what));
    }
    if (!crosses) return;
    AddTransfers(spec);
    CloseCluster();
  }

  void AddTransfers(const CollectiveSpec& spec) {
    const Topology& topology = program_.topology;
    if (topology.slice_count() > kMaxDrawnSlices || topology.size() > kMaxPlannedReplicas) return;
    std::map<std::pair<int, int>, int64_t> bytes;  // By source and target.
    for (const Party& party : program_.lockstep ? std::vector{WholeParty(spec.groups, topology)}
                                                : SmallestParties(spec, topology)) {
      const auto plan = PlanCollective(spec, party, topology, spec.operand, spec.result);
      for (const CollectivePlan::Round& round : plan.value().rounds) {
        for (const StagedTransfer& transfer : round.exchange.transfers) {
          bytes[{transfer.source, transfer.target}] += transfer.bytes;
        }
      }
    }
    std::map<int, Node> nodes;  // By slice.
    const auto node_of = [&](int slice) {
      const auto [entry, is_new] = nodes.try_emplace(slice, next_node());
      if (is_new) AddNode({absl::StrCat("slice ", slice)}, "fillcolor=aliceblue, shape=ellipse");
      return entry->second;
    };
    for (const auto& [route, count] : bytes) {
      const Node source = node_of(route.first);
      AddEdge(source, node_of(route.second),
              "color=steelblue, label=" + DotLabel({" " + Bytes(count)}));
    }
    for (const auto& [slice, node] : nodes) is_read_[node] = true;
  }

  void Add(const ThunkSpec& thunk, const WhileSpec& spec) {
    OpenCluster({"while " + thunk.name, thunk.op_name}, "darkgoldenrod");
    const Node outer_start = std::exchange(loop_start_, next_node());
    std::vector<Read> outer_reads = std::exchange(reads_from_before_, {});
    AddAll(spec.condition);
    NoteReads({spec.predicate}, AddNode({"another trip?", Agreement(spec.uniform)}, kControlStyle));
    AddAll(spec.body);
    CloseCluster();
    for (const Read& read : reads_from_before_) {
      for (const LastWriters::Piece& piece : writers_.Find(read.buffer)) {
        if (piece.writer >= loop_start_) {
          AddEdge(piece.writer, read.reader, "style=dashed, color=darkgoldenrod, constraint=false");
        } else if (piece.writer < outer_start) {
          outer_reads.push_back({piece.buffer, read.reader});
        }
      }
    }
    loop_start_ = outer_start;
    reads_from_before_ = std::move(outer_reads);
  }

  // What the branches write is read from the node in which they end.
  void Add(const ThunkSpec& thunk, const ConditionalSpec& spec) {
    OpenCluster({"conditional " + thunk.name, thunk.op_name}, "darkgoldenrod");
    const Node choice = AddNode({"which branch?", Agreement(spec.uniform)}, kControlStyle);
    NoteReads({spec.selector}, choice);
    std::vector<BufferSlice> written;
    for (size_t i = 0; i < spec.branches.size(); ++i) {
      const bool is_pred = spec.selector_type == ElementType::kPred;
      OpenCluster({is_pred ? i == 0 ? "true" : "false" : absl::StrCat("branch ", i)}, "gray");
      const Node first = next_node();
      const size_t writes_before = overwritten_.size();
      AddAll(spec.branches[i]);
      CloseCluster();
      if (next_node() > first) AddEdge(choice, first, "style=dotted");
      for (; overwritten_.size() > writes_before; overwritten_.pop_back()) {
        writers_.Write(overwritten_.back().buffer, overwritten_.back().writer);
        written.push_back(overwritten_.back().buffer);
      }
    }
    const Node end = AddNode({}, "shape=point, width=0.1");
    CloseCluster();
    for (Node node = choice; node < end; ++node) {
      if (!is_read_[node]) AddEdge(node, end);
    }
    NoteWrites(written, end);
  }

  static std::string Agreement(bool uniform) { return uniform ? "same on all replicas" : ""; }

  const Program& program_;
  std::string nodes_;
  std::string edges_;
  int clusters_ = 0;
  std::vector<bool> is_read_;  // By node: an edge leaves it.
  std::set<std::pair<Node, Node>> drawn_;
  LastWriters writers_;
  std::vector<LastWriters::Piece> overwritten_;  // In order, so that a branch can be undone.
  // Of the innermost loop: its first node, and the reads that may get what an earlier trip wrote.
  Node loop_start_ = LastWriters::kNobody;
  std::vector<Read> reads_from_before_;
};

}  // namespace

std::string DrawThunks(const Program& program) { return Drawing(program).Draw(); }

}  // namespace thunkrt
