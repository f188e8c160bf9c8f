// Spreads the work of any collective over slices. It knows nothing of their kinds.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "base/topology.h"
#include "runtime/communicator.h"
#include "runtime/device.h"

namespace thunkrt {

// Stages inside the slices, each followed by an exchange among them. Either may be empty.
struct CollectivePlan {
  // Which of the collective's kernels a fold uses.
  enum class Role : uint8_t { kCopy, kReduce, kToPartial, kFromPartial };
  struct Launch {
    int slice = 0;
    Role role = Role::kCopy;
    Fold fold;
  };
  struct Round {
    std::vector<Launch> stage;  // By increasing slice, and independent of each other.
    Exchange exchange;
  };

  // Moves all that it keeps in the staging buffers by a multiple of kBufferAlignment.
  void MoveStaging(int64_t offset);

  std::vector<Round> rounds;
  std::map<int, int64_t> staging_bytes;  // By slice, for those that need any.
};

class CollectivePlanner {
 public:
  // An array of [rows, blocks, row_length] that every replica has at the same buffer.
  struct Array {
    BufferSlice buffer;
    int64_t blocks = 1;
  };
  struct Options {
    Array operand;
    Array result;
    int64_t rows = 0;  // At least 1, like `row_length`.
    int64_t row_length = 0;
    int element_width = 0;
    ElementType partial_type = ElementType::kF32;
    KernelId copy = kNoKernel;
    KernelId reduce = kNoKernel;
    KernelId to_partial = kNoKernel;  // Without it, every fold keeps the order of its sources.
    KernelId from_partial = kNoKernel;
    bool direct = false;                 // Exchanges may hold direct collectives.
    std::optional<Reduction> reduction;  // What the reducer does to partial results, if known.
    // The reducing kernels also scale what they read or write, so none may be left out.
    bool scales = false;
  };
  // One block of a replica's operand or result.
  struct Block {
    ReplicaId replica = 0;
    int64_t index = 0;
  };

  explicit CollectivePlanner(const Topology& topology) : topology_(topology) {}

  // Starts the jobs of another array. All arrays share the exchanges, with one transfer for each
  // pair of slices, so no result may overlap any operand.
  void BeginArray(const Options& options);

  // Folds blocks of operands, in order, into one or more blocks of results. No sources give zeros.
  void AddJob(absl::Span<const Block> destinations, absl::Span<const Block> sources);

  // Adds the jobs that `pattern` stands for as one, if the device takes that and all the replicas
  // are on one slice. Says whether it did.
  bool AddPattern(Fold::Pattern pattern, absl::Span<const ReplicaId> destinations,
                  absl::Span<const ReplicaId> sources);

  CollectivePlan Finish() &&;

 private:
  using Role = CollectivePlan::Role;
  using Places = std::vector<Fold::Place>;
  using PlacesBySlice = std::map<int, Places>;

  // A stretch of one slice's staging buffer, whose start is known only when all jobs are in.
  struct Region {
    int slice = 0;
    int64_t bytes = 0;
    int64_t start = 0;
  };
  // The regions that one transfer connects. From a slice to itself they are the same.
  struct Route {
    int outbox = 0;
    int inbox = 0;
  };
  // The same data, before and after a transfer.
  struct Parcel {
    Fold::Place sent;
    Fold::Place received;
  };

  struct Job {
    std::vector<Block> destinations;
    std::vector<Block> sources;
  };
  // The jobs that one direct collective could carry, by their owner: the slice that they come from
  // in an all-gather, that they go to in a reduce-scatter, and the first in an all-reduce.
  using Bundle = std::map<int, std::vector<Job>>;
  // One slice's places for each job of a bundle that it reads for, or for each that it writes.
  using Side = std::vector<Places>;

  // Jobs that agree in all of this are one launch.
  struct LaunchKey {
    int round = 0;
    int slice = 0;
    Role role = Role::kCopy;
    KernelId kernel = kNoKernel;
    int source_width = 0;
    int destination_width = 0;
    int64_t rows = 0;
    int64_t row_length = 0;

    auto operator<=>(const LaunchKey&) const = default;
  };

  int partial_width() const { return ByteWidth(options_.partial_type); }

  // A GPU's kernels are made for one shape of job.
  bool is_for_host() const { return options_.copy == kNoKernel; }
  Role RoleFor(size_t sources) const {
    return sources == 1 && !options_.scales ? Role::kCopy : Role::kReduce;
  }

  Fold::Place Locate(const Array& array, const Block& block) const;
  PlacesBySlice LocateBySlice(const Array& array, absl::Span<const Block> blocks) const;
  Parcel Reserve(int round, int source, int target, int width);
  void Emit(int round, int slice, Role role, Places destinations, Places sources,
            Fold::Pattern pattern = Fold::Pattern::kPlain);

  void AddStagedJob(absl::Span<const Block> destinations, absl::Span<const Block> sources);
  int64_t CountParts(int64_t slices) const;
  void FoldOn(absl::Span<const int> folders, absl::Span<const Block> destinations,
              absl::Span<const Block> sources);
  void Spread(int round, int slice, Role role, Places sources, PlacesBySlice destinations);
  PlacesBySlice CollectPartials(absl::Span<const Block> sources, absl::Span<const int> folders);
  PlacesBySlice CollectMembers(absl::Span<const Block> sources, absl::Span<const int> folders);

  // These say whether they took what they were given.
  bool AddToBundle(absl::Span<const Block> destinations, absl::Span<const Block> sources);
  bool AddDirect(DirectCollective::Kind kind, const std::vector<int>& slices, const Bundle& bundle);
  bool IsDense(const Side& side, Role role, int width) const;
  Fold::Place StageSide(int slice, Side side, bool is_sent, Role role, int width);

  void EndArray();
  void Resolve(Fold::Place& place) const;

  const Topology& topology_;
  Options options_;
  // The stretch of each row that jobs are being made for: all of it, unless slices share the work.
  int64_t part_start_ = 0;
  int64_t part_length_ = 0;
  std::vector<Region> regions_;
  std::map<std::tuple<int, int, int>, Route> routes_;  // By round, source, target.
  std::map<LaunchKey, std::vector<Fold::Job>> jobs_;
  std::map<std::pair<DirectCollective::Kind, std::vector<int>>, Bundle> bundles_;  // With slices.
  std::vector<DirectCollective> direct_;  // All are in the first round.
};

}  // namespace thunkrt
