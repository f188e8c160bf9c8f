#include "thunks/ragged_thunk.h"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <map>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/status.h"
#include "thunks/meeting_thunk.h"

namespace thunkrt {
namespace {

// The order in which a member's notes hold its four arrays.
enum IndexArray : uint8_t {
  kInputOffsets,
  kSendSizes,
  kOutputOffsets,
  kReceiveSizes,
  kIndexArrays
};

// The rows of one entry.
struct Move {
  ReplicaId sender = 0;
  ReplicaId receiver = 0;
  BufferSlice from;
  BufferSlice to;
};
using MoveVisitor = absl::FunctionRef<absl::Status(const Move&)>;

// All the rows that go from a slice to one of another process, in the order of their moves.
struct Crate {
  DevicePointer Take(int64_t size) { return memory.get() + std::exchange(taken, taken + size); }

  DeviceMemory memory;
  int64_t bytes = 0;
  int64_t taken = 0;
};
using Crates = std::map<std::pair<int, int>, Crate>;  // By source and target slice.

// A u64 too large for the result comes out negative, and so out of range.
int64_t DecodeIndex(const std::byte* bytes, ElementType type) {
  const int width = ByteWidth(type);
  uint64_t bits = 0;
  std::memcpy(&bits, bytes, width);
  const int spare = IsSigned(type) ? 64 - 8 * width : 0;
  return static_cast<int64_t>(bits << spare) >> spare;
}

class RaggedThunk final : public MeetingThunk {
 public:
  RaggedThunk(const RaggedAllToAllSpec& spec, std::string origin, std::vector<Party> parties,
              SequenceBuilder& builder)
      : MeetingThunk(std::move(origin), TermsOf(spec), OtherMeeting::kRaggedAllToAll, spec.channel,
                     parties, builder),
        spec_(spec),
        entries_(EntryCount(spec)),
        parties_(std::move(parties)) {
    for (const Party& party : parties_) {
      std::vector<int>& slices = slices_.emplace_back();
      for (ReplicaId member : party.members) slices.push_back(builder.topology().slice_of(member));
      std::erase_if(slices, [&](int slice) { return !builder.placement().is_local(slice); });
      std::ranges::sort(slices);
      slices.erase(std::ranges::unique(slices).begin(), slices.end());
    }
  }

 private:
  absl::Status Bring(Executor& executor) const override {
    if (entries_ == 0) return absl::OkStatus();
    Run& run = executor.run();
    const Positions positions = executor.positions();
    for (int32_t position : positions) run.notes(executor.replica(position)).clear();

    std::vector<std::byte>& bytes = run.workspace();
    for (const BufferSlice& array :
         {spec_.input_offsets, spec_.send_sizes, spec_.output_offsets, spec_.receive_sizes}) {
      bytes.resize(positions.size() * array.size);
      RETURN_IF_ERROR(executor.stream().Read(array, positions, bytes.data()));
      const std::byte* next = bytes.data();
      for (int32_t position : positions) {
        std::vector<int64_t>& notes = run.notes(executor.replica(position));
        for (int64_t i = 0; i < entries_; ++i, next += ByteWidth(spec_.index_type)) {
          notes.push_back(DecodeIndex(next, spec_.index_type));
        }
      }
    }
    return absl::OkStatus();
  }

  // Each receiver fetches its rows in the order of their senders, in case they overlap.
  absl::Status CarryOut(Run& run, int party) const override {
    if (entries_ == 0 || spec_.row_bytes == 0) return absl::OkStatus();
    const Placement& placement = run.placement();
    Crates crates;
    if (placement.spans_processes()) {
      RETURN_IF_ERROR(ShareNotes(run, party));
      RETURN_IF_ERROR(ShipCrates(run, party, crates));
    }
    RETURN_IF_ERROR(WaitForEachOther(run, party));
    absl::Status status = ForEachMove(run, party, [&](const Move& move) {
      if (!placement.is_local_replica(move.receiver)) return absl::OkStatus();
      DevicePointer from = placement.is_local_replica(move.sender)
                               ? run.Find(move.sender, move.from)
                               : CrateOf(run, move, crates).Take(move.from.size);
      return run.stream_of(move.receiver)
          .Copy({{run.Find(move.receiver, move.to), from, move.to.size}});
    });
    if (!crates.empty()) status.Update(Synchronize(run, party));
    RETURN_IF_ERROR(std::move(status));
    return WaitForEachOther(run, party);
  }

  absl::Status WaitForEachOther(Run& run, int party) const {
    for (int slice : slices_[party]) {
      for (int other : slices_[party]) {
        if (other != slice) RETURN_IF_ERROR(run.stream(slice).WaitFor(run.stream(other)));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Synchronize(Run& run, int party) const {
    absl::Status status;
    for (int slice : slices_[party]) status.Update(run.stream(slice).Synchronize());
    return status;
  }

  // Afterwards each process of the party has all its members' notes.
  absl::Status ShareNotes(Run& run, int party) const {
    const Placement& placement = run.placement();
    const int64_t count = kIndexArrays * entries_;
    Membership::Numbers numbers;
    for (ReplicaId member : parties_[party].members) {
      run.notes(member).resize(count);
      std::ranges::copy(run.notes(member), std::back_inserter(numbers[placement.rank_of(member)]));
    }
    RETURN_IF_ERROR(placement.membership->Share(numbers, what_));
    std::map<int, int64_t> taken;
    for (ReplicaId member : parties_[party].members) {
      const int rank = placement.rank_of(member);
      std::copy_n(numbers[rank].begin() + count * taken[rank]++, count, run.notes(member).begin());
    }
    return absl::OkStatus();
  }

  // Leaves in `crates` the rows that other processes have for this one.
  absl::Status ShipCrates(Run& run, int party, Crates& crates) const {
    const Placement& placement = run.placement();
    RETURN_IF_ERROR(ForEachMove(run, party, [&](const Move& move) {
      if (placement.is_local_replica(move.sender) != placement.is_local_replica(move.receiver)) {
        CrateOf(run, move, crates).bytes += move.from.size;
      }
      return absl::OkStatus();
    }));
    std::vector<Shipment> shipments;
    for (auto& [route, crate] : crates) {
      const auto [source, target] = route;
      MemoryPool& pool = placement.pool_of(placement.is_local(source) ? source : target);
      ASSIGN_OR_RETURN(crate.memory, pool.Allocate(crate.bytes));
      shipments.push_back({source, target, crate.memory.get(), crate.bytes});
    }
    absl::Status status = ForEachMove(run, party, [&](const Move& move) {
      if (!placement.is_local_replica(move.sender) || placement.is_local_replica(move.receiver)) {
        return absl::OkStatus();
      }
      return run.stream_of(move.sender)
          .Copy({{CrateOf(run, move, crates).Take(move.from.size), run.Find(move.sender, move.from),
                  move.from.size}});
    });
    if (status.ok()) status = run.communicator().Ship(shipments, what_);
    if (!status.ok()) status.Update(Synchronize(run, party));
    return status;
  }

  static Crate& CrateOf(const Run& run, const Move& move, Crates& crates) {
    return crates[{run.topology().slice_of(move.sender), run.topology().slice_of(move.receiver)}];
  }

  // Receiver by receiver. It checks each before it visits it.
  absl::Status ForEachMove(Run& run, int party, MoveVisitor visit) const {
    for (const ReplicaGroup& group : parties_[party].groups) {
      for (int64_t target = 0; target < std::ssize(group); ++target) {
        RETURN_IF_ERROR(ForEachMoveTo(run, group, target, visit));
      }
    }
    return absl::OkStatus();
  }

  absl::Status ForEachMoveTo(Run& run, const ReplicaGroup& group, int64_t target,
                             MoveVisitor visit) const {
    const int64_t per_peer = entries_ / std::ssize(group);
    const ReplicaId receiver = group[target];
    for (int64_t source = 0; source < std::ssize(group); ++source) {
      const ReplicaId sender = group[source];
      for (int64_t i = 0; i < per_peer; ++i) {
        const int64_t entry = target * per_peer + i;
        const int64_t rows = Index(run, sender, kSendSizes, entry);
        const int64_t expected = Index(run, receiver, kReceiveSizes, source * per_peer + i);
        if (rows != expected) {
          return InvalidArgument(ThunkOf(run, sender).origin(), ": entry ", entry, " of replica ",
                                 sender, " sends ", rows, " rows, but replica ", receiver,
                                 " expects ", expected);
        }
        if (rows == 0) continue;
        ASSIGN_OR_RETURN(const BufferSlice from, Locate(run, sender, entry, kInputOffsets, sender));
        ASSIGN_OR_RETURN(const BufferSlice to,
                         Locate(run, sender, entry, kOutputOffsets, receiver));
        RETURN_IF_ERROR(visit({sender, receiver, from, to}));
      }
    }
    return absl::OkStatus();
  }

  // Where the rows of the sender's entry are in the input or output of `owner`.
  absl::StatusOr<BufferSlice> Locate(Run& run, ReplicaId sender, int64_t entry, IndexArray offsets,
                                     ReplicaId owner) const {
    const bool in_input = offsets == kInputOffsets;
    const RaggedAllToAllSpec& spec = ThunkOf(run, owner).spec_;
    const BufferSlice& buffer = in_input ? spec.input : spec.output;
    const int64_t limit = buffer.size / spec.row_bytes;
    const int64_t first = Index(run, sender, offsets, entry);
    const int64_t rows = Index(run, sender, kSendSizes, entry);
    if (first < 0 || rows < 0 || rows > limit - first) {
      return InvalidArgument(ThunkOf(run, sender).origin(), ": entry ", entry, " of replica ",
                             sender, " has ", rows, " rows at offset ", first, ", but the ",
                             in_input ? "input" : "output", " of replica ", owner, " has ", limit,
                             " rows");
    }
    return BufferSlice{buffer.allocation, buffer.offset + first * spec.row_bytes,
                       rows * spec.row_bytes};
  }

  int64_t Index(Run& run, ReplicaId member, IndexArray array, int64_t entry) const {
    return run.notes(member)[array * entries_ + entry];
  }

  static const RaggedThunk& ThunkOf(const Run& run, ReplicaId member) {
    return static_cast<const RaggedThunk&>(run.parked_in(member));
  }

  RaggedAllToAllSpec spec_;
  int64_t entries_;
  const std::string what_ = "ragged-all-to-all " + origin();  // Where other processes are awaited.
  std::vector<Party> parties_;
  std::vector<std::vector<int>> slices_;  // By party: those of this process that it touches.
};

}  // namespace

void AppendRaggedAllToAll(const RaggedAllToAllSpec& spec, const std::string& origin,
                          SequenceBuilder& builder) {
  // In lockstep the thunks that follow need whole slices, so no group may leave before another.
  std::vector<Party> parties;
  for (const ReplicaGroup& group : spec.groups.groups) {
    if (parties.empty() || !builder.lockstep()) parties.emplace_back();
    parties.back().members.insert(parties.back().members.end(), group.begin(), group.end());
    parties.back().groups.push_back(group);
  }
  builder.Append<RaggedThunk>(spec, origin, std::move(parties), builder);
}

}  // namespace thunkrt
