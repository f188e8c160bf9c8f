#include "thunks/describe.h"

#include <array>
#include <variant>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/wording.h"
#include "thunks/collective_jobs.h"

namespace thunkrt {
namespace {

// Longer lists, which grow with the replicas or slices, are cut short.
constexpr size_t kMaxListed = 16;

// "{a,b,... 5 more}".
template <typename List, typename Spell>
std::string SpellList(const List& list, Spell spell) {
  std::vector<std::string> parts;
  for (size_t i = 0; i < list.size() && i < kMaxListed; ++i) parts.push_back(spell(list[i]));
  if (list.size() > kMaxListed) {
    parts.push_back(absl::StrCat("... ", list.size() - kMaxListed, " more"));
  }
  return absl::StrCat("{", absl::StrJoin(parts, ","), "}");
}

std::string SpellGroup(const ReplicaGroup& group) {
  return SpellList(group, [](ReplicaId replica) { return absl::StrCat(replica); });
}

std::string SpellGroups(const GroupAssignment& groups, std::optional<int64_t> channel) {
  return absl::StrCat(SpellList(groups.groups, SpellGroup),
                      channel ? absl::StrCat(" on channel ", *channel) : "");
}

class Lister {
 public:
  explicit Lister(const Program& program) : program_(program) {}

  std::string List() && {
    const Topology& topology = program_.topology;
    Line("program ", program_.name, ": ", Counted(topology.size(), "replica"), " on ",
         Counted(topology.slice_count(), "slice"), ", ", program_.lockstep ? "" : "not ",
         "in lockstep");
    Line("bytes: constants ", program_.constants.size(), ", temp ", program_.temp_bytes,
         ", shared ", program_.shared_bytes, ", scratch ", program_.scratch_bytes);
    Nested(program_.thunks);
    return std::move(text_);
  }

 private:
  template <typename... Parts>
  void Line(const Parts&... parts) {
    text_.append(2 * depth_, ' ');
    absl::StrAppend(&text_, parts..., "\n");
  }

  // A line for each of the first items, one level deeper.
  template <typename List, typename Spell>
  void Lines(const List& list, Spell spell) {
    for (size_t i = 0; i < list.size() && i < kMaxListed; ++i) Line("  ", spell(list[i]));
    if (list.size() > kMaxListed) Line("  ... ", list.size() - kMaxListed, " more");
  }

  void Nested(const ThunkSpecs& specs) {
    ++depth_;
    for (const ThunkSpec& spec : specs) {
      std::visit([&](const auto& what) { this->Add(spec.name, what); }, spec.what);
    }
    --depth_;
  }

  std::string Spell(const BufferSlice& buffer) const { return DescribeSlice(program_, buffer); }

  // "(a, b) -> c".
  std::string Flow(const std::vector<BufferSlice>& from, const std::vector<BufferSlice>& to) const {
    const auto append = [&](std::string* out, const BufferSlice& buffer) { *out += Spell(buffer); };
    return absl::StrCat("(", absl::StrJoin(from, ", ", append), ") -> ",
                        absl::StrJoin(to, ", ", append));
  }

  std::string Spell(const KernelOp& op) const {
    const auto& kernels = program_.library.kernels;
    const std::string kernel =
        op.kernel < std::ssize(kernels) ? kernels[op.kernel].name : absl::StrCat("#", op.kernel);
    return absl::StrCat("kernel ", kernel, Flow(op.operands, op.results), ", ",
                        op.is_loop ? "a whole loop" : Counted(op.tiles, "tile"));
  }
  std::string Spell(const CopyOp& op) const { return "copy" + Flow({op.source}, {op.destination}); }
  std::string Flow(const OperationUses& uses) const { return Flow(uses.reads, uses.writes); }
  std::string Spell(const GemmOp& op) const {
    std::string text = absl::StrCat("gemm", Flow(UsesOf(op)), ", m=", op.m, " n=", op.n,
                                    " k=", op.k, " batch=", Product(op.batch));
    if (op.lhs.type != ElementType::kF32) {
      absl::StrAppend(&text, ", ", Name(op.lhs.type), " x ", Name(op.rhs.type), " -> ",
                      Name(op.out.type));
    }
    const GemmOp::Epilogue& epilogue = op.epilogue;
    if (epilogue.scale != 1) absl::StrAppend(&text, ", times ", epilogue.scale);
    return absl::StrCat(text, epilogue.addend ? ", plus a matrix" : "",
                        epilogue.bias ? ", plus a bias" : "", epilogue.gelu ? ", gelu" : "");
  }
  std::string Spell(const ConvolutionOp& op) const {
    constexpr std::array kResults = {"", ", gradient of the input", ", gradient of the kernel"};
    return "convolution" + Flow(UsesOf(op)) + kResults[static_cast<size_t>(op.result)];
  }
  std::string Spell(const FftOp& op) const {
    return absl::StrCat(op.inverse ? "inverse fft" : "fft", Flow(UsesOf(op)),
                        ", lengths=", absl::StrJoin(op.lengths, "x"), " batch=", op.batch);
  }
  std::string Spell(const SortOp& op) const {
    return absl::StrCat("sort", Flow(UsesOf(op)), ", length=", op.length, " kept=", op.kept,
                        " lines=", op.outer * op.inner);
  }
  std::string Spell(const ChainOp& op) const {
    const auto append = [](std::string* out, const std::variant<KernelOp, GemmOp>& step) {
      const auto* kernel = std::get_if<KernelOp>(&step);
      *out += kernel != nullptr ? absl::StrCat("kernel #", kernel->kernel) : "gemm";
    };
    return absl::StrCat("chain", Flow(UsesOf(op)), ", ", Counted(op.slabs(), "slab"), " of ",
                        absl::StrJoin(op.steps, ", then ", append));
  }
  std::string Spell(const MatrixOp& op) const {
    return absl::StrCat(KindOf(op), Flow(UsesOf(op)), ", ", Name(op.type), " ", op.rows, "x",
                        op.columns, " batch=", op.batch);
  }

  void Add(const std::string& name, const ComputeSpec& spec) {
    Line(name, ": ", std::visit([&](const auto& op) { return this->Spell(op); }, spec.operation),
         spec.once ? ", once for each slice" : "");
  }

  void Add(const std::string& name, const PrintSpec& spec) {
    Line(name, ": print ",
         SpellList(spec.operands, [&](const auto& operand) { return this->Spell(operand.buffer); }),
         spec.only_replica ? absl::StrCat(" on replica ", *spec.only_replica) : "");
  }

  void Add(const std::string& name, const HostCallSpec& spec) {
    const auto spell = [&](const ShapedBuffer& array) { return this->Spell(array.buffer); };
    Line(name, ": call ", absl::CHexEscape(spec.target), "(", SpellList(spec.operands, spell),
         ") -> (", SpellList(spec.results, spell), ")",
         spec.only_partition ? absl::StrCat(" on partition ", *spec.only_partition) : "");
  }

  void Add(const std::string& name, const WhileSpec& spec) {
    Line(name, ": while ", Spell(spec.predicate), spec.uniform ? ", uniform" : "");
    Section("condition", spec.condition);
    Section("body", spec.body);
  }

  void Add(const std::string& name, const ConditionalSpec& spec) {
    Line(name, ": conditional on ", Spell(spec.selector), spec.uniform ? ", uniform" : "");
    for (size_t i = 0; i < spec.branches.size(); ++i) {
      Section(absl::StrCat("branch ", i), spec.branches[i]);
    }
  }

  void Add(const std::string& name, const MergedSpec& spec) {
    Line(name, ": merged kernel #", spec.kernel, " on ", Counted(spec.blocks, "block"));
    Nested(spec.parts);
  }

  void Section(const std::string& title, const ThunkSpecs& specs) {
    ++depth_;
    Line(title, ":");
    Nested(specs);
    --depth_;
  }

  void Add(const std::string& name, const RaggedAllToAllSpec& spec) {
    Line(name, ": ragged-all-to-all",
         Flow({spec.input, spec.input_offsets, spec.send_sizes, spec.output_offsets,
               spec.receive_sizes},
              {spec.output}),
         " among ", SpellGroups(spec.groups, spec.channel));
  }

  void Add(const std::string& name, const MessageSpec& spec) {
    Line(name, spec.is_send ? ": send " : ": recv ", Spell(spec.buffer), " among ",
         SpellGroups(spec.pairs, spec.channel));
  }

  std::string Spell(const CollectiveSpec& spec) const {
    return absl::StrCat(Name(spec.kind), Flow({spec.operand}, {spec.result}), " among ",
                        SpellGroups(spec.groups, spec.channel),
                        spec.shared_result ? ", shared result" : "");
  }

  void Add(const std::string& name, const CollectiveSpec& spec) {
    Line(name, ": ", Spell(spec));
    if (!spec.fused.empty()) {
      ++depth_;
      Line("in one fusion buffer with ", Counted(spec.fused.size(), "other"), ":");
      Lines(spec.fused, [&](const ThunkSpec& other) {
        return absl::StrCat(other.name, ": ", Spell(std::get<CollectiveSpec>(other.what)));
      });
      --depth_;
    }
    if (program_.lockstep) return AddPlan(spec, WholeParty(spec.groups, program_.topology));
    const std::vector<Party> parties = SmallestParties(spec, program_.topology);
    ++depth_;
    for (size_t i = 0; i < parties.size() && i < kMaxListed; ++i) {
      Line("meeting of ", SpellGroup(parties[i].members), ":");
      AddPlan(spec, parties[i]);
    }
    if (parties.size() > kMaxListed) Line("... ", parties.size() - kMaxListed, " more");
    --depth_;
  }

  // Which plan runs on CUDA is known only when the program is loaded.
  void AddPlan(const CollectiveSpec& spec, const Party& party) {
    const auto make_plan = [&](bool direct) {
      return PlanCollective(spec, party, program_.topology, spec.operand, spec.result, direct);
    };
    const absl::StatusOr<CollectivePlan> plan = make_plan(false);
    if (!plan.ok()) return Line("  cannot run: ", plan.status().message());
    AddRounds(*plan);
    if (program_.platform != Platform::kCuda || spec.groups.stays_inside_slices) return;
    const CollectivePlan direct = make_plan(true).value();
    if (direct.rounds.empty() || direct.rounds[0].exchange.collectives.empty()) return;
    ++depth_;
    Line("or, over NCCL with a GPU for each slice:");
    AddRounds(direct);
    --depth_;
  }

  void AddRounds(const CollectivePlan& plan) {
    ++depth_;
    for (const CollectivePlan::Round& round : plan.rounds) {
      if (!round.stage.empty()) Line("stage:");
      Lines(round.stage, SpellLaunch);
      if (round.exchange.empty()) continue;
      Line("exchange:");
      Lines(round.exchange.collectives, SpellDirect);
      Lines(round.exchange.transfers, [](const StagedTransfer& transfer) {
        return absl::StrCat("slice ", transfer.source, " -> slice ", transfer.target, ": ",
                            Counted(transfer.bytes, "byte"));
      });
    }
    --depth_;
  }

  static std::string SpellDirect(const DirectCollective& collective) {
    constexpr std::array kCalls = {"ncclAllReduce", "ncclReduceScatter", "ncclAllGather",
                                   "ncclBroadcast"};
    return absl::StrCat(kCalls[static_cast<int>(collective.kind)], " of ", Name(collective.type),
                        "[", collective.count, "] among slices ",
                        SpellList(collective.members,
                                  [](const auto& member) { return absl::StrCat(member.slice); }));
  }

  static std::string SpellLaunch(const CollectivePlan::Launch& launch) {
    constexpr std::array kRoles = {"copy", "reduce", "reduce to partials", "reduce partials"};
    size_t jobs = 0;
    size_t sources = 0;
    size_t destinations = 0;
    for (const Fold::Job& job : launch.fold.jobs) {
      // A pattern counts as the plain jobs that it stands for.
      using enum Fold::Pattern;
      const size_t to = job.destinations.size();
      const size_t from = job.sources.size();
      const bool splits = job.pattern == kScatter || job.pattern == kTranspose;
      const bool joins = job.pattern == kGather || job.pattern == kTranspose;
      jobs += (splits ? to : 1) * (joins ? from : 1);
      sources += splits ? to * from : from;
      destinations += joins ? to * from : to;
    }
    return absl::StrCat("slice ", launch.slice, ": ", kRoles[static_cast<int>(launch.role)], ", ",
                        Counted(jobs, "job"), ", ", Counted(sources, "source"), " -> ",
                        Counted(destinations, "destination"), " of ",
                        Counted(launch.fold.rows * launch.fold.row_length, "element"));
  }

  const Program& program_;
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace

std::string DescribeSlice(const Program& program, const BufferSlice& buffer) {
  constexpr std::array<const char*, kFirstParameterAllocation> kFixed = {
      "constants", "ids", "temp", "shared", "scratch", "staging"};
  const int32_t index = buffer.allocation;
  const int32_t first_result = program.result_allocation(0);
  const std::string allocation = index < kFirstParameterAllocation ? kFixed[index]
                                 : index < first_result
                                     ? absl::StrCat("parameter", index - kFirstParameterAllocation)
                                     : absl::StrCat("result", index - first_result);
  return absl::StrCat(allocation, "[", buffer.offset, ":", buffer.offset + buffer.size, "]");
}

std::string DescribeThunks(const Program& program) { return Lister(program).List(); }

}  // namespace thunkrt
