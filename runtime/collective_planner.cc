#include "runtime/collective_planner.h"

#include <algorithm>
#include <set>

#include "base/arithmetic.h"
#include "base/status.h"
#include "runtime/memory_pool.h"

namespace thunkrt {
namespace {

// Up to this many slices each fold a result for themselves, which takes one exchange of S (S - 1)
// arrays. With more, one folds it for all, which takes two exchanges of S - 1 arrays.
constexpr size_t kMaxFoldingSlices = 3;

// A smaller part is not worth its own messages.
constexpr int64_t kMinPartBytes = 32 << 10;

// The widest access of a fold kernel, and a multiple of every element's width.
constexpr int64_t kParcelAlignment = 16;

// Until Finish, a place in a staging buffer has its region here instead of an allocation.
int32_t RegionAsAllocation(int region) { return -1 - region; }
int AllocationAsRegion(int32_t allocation) { return -1 - allocation; }

std::vector<int> SlicesOf(const Topology& topology,
                          absl::Span<const CollectivePlanner::Block> blocks) {
  std::set<int> slices;
  for (const auto& block : blocks) slices.insert(topology.slice_of(block.replica));
  return {slices.begin(), slices.end()};
}

std::vector<int> SlicesOf(const Exchange& exchange) {
  std::set<int> slices;
  for (const StagedTransfer& transfer : exchange.transfers) {
    slices.insert({transfer.source, transfer.target});
  }
  for (const DirectCollective& collective : exchange.collectives) {
    for (const DirectCollective::Member& member : collective.members) slices.insert(member.slice);
  }
  return {slices.begin(), slices.end()};
}

template <typename Visit>
void ForEachPlace(CollectivePlan& plan, Visit visit) {
  for (CollectivePlan::Round& round : plan.rounds) {
    for (CollectivePlan::Launch& launch : round.stage) {
      for (Fold::Job& job : launch.fold.jobs) {
        std::ranges::for_each(job.destinations, visit);
        std::ranges::for_each(job.sources, visit);
      }
    }
    for (DirectCollective& collective : round.exchange.collectives) {
      for (DirectCollective::Member& member : collective.members) {
        visit(member.sent);
        visit(member.received);
      }
    }
  }
}

}  // namespace

void CollectivePlan::MoveStaging(int64_t offset) {
  for (auto& [slice, bytes] : staging_bytes) bytes += offset;
  ForEachPlace(*this, [&](Fold::Place& place) {
    if (place.allocation == kStagingAllocation) place.offset += offset;
  });
  for (Round& round : rounds) {
    for (StagedTransfer& transfer : round.exchange.transfers) {
      transfer.source_offset += offset;
      transfer.target_offset += offset;
    }
  }
}

void CollectivePlanner::BeginArray(const Options& options) {
  EndArray();
  options_ = options;
  part_length_ = options.row_length;
}

void CollectivePlanner::AddJob(absl::Span<const Block> destinations,
                               absl::Span<const Block> sources) {
  if (!options_.direct || !AddToBundle(destinations, sources)) AddStagedJob(destinations, sources);
}

bool CollectivePlanner::AddPattern(Fold::Pattern pattern, absl::Span<const ReplicaId> destinations,
                                   absl::Span<const ReplicaId> sources) {
  const int slice = topology_.slice_of(sources[0]);
  const auto are_here = [&](absl::Span<const ReplicaId> replicas) {
    return std::ranges::all_of(replicas,
                               [&](auto one) { return topology_.slice_of(one) == slice; });
  };
  if (!is_for_host() || !are_here(destinations) || !are_here(sources)) return false;
  const auto locate = [&](const Array& array, absl::Span<const ReplicaId> replicas) {
    Places places;
    places.reserve(replicas.size());
    for (const ReplicaId replica : replicas) places.push_back(Locate(array, {replica}));
    return places;
  };
  Emit(0, slice, pattern == Fold::Pattern::kScatter ? RoleFor(sources.size()) : Role::kCopy,
       locate(options_.result, destinations), locate(options_.operand, sources), pattern);
  return true;
}

void CollectivePlanner::AddStagedJob(absl::Span<const Block> destinations,
                                     absl::Span<const Block> sources) {
  PlacesBySlice results = LocateBySlice(options_.result, destinations);
  if (sources.empty()) {
    for (auto& [slice, places] : results) Emit(0, slice, Role::kCopy, std::move(places), {});
    return;
  }
  if (PlacesBySlice operands = LocateBySlice(options_.operand, sources); operands.size() == 1) {
    auto& [slice, places] = *operands.begin();
    Spread(0, slice, RoleFor(sources.size()), std::move(places), std::move(results));
    return;
  }

  std::vector<int> folders = SlicesOf(topology_, destinations);
  const int64_t parts = CountParts(std::ssize(folders));
  if (parts == 1) {
    if (folders.size() > kMaxFoldingSlices) folders.resize(1);
    return FoldOn(folders, destinations, sources);
  }
  const int64_t share = RoundUp(CeilDiv(options_.row_length, parts), kHostFoldStep);
  for (auto folder = folders.begin(); part_start_ < options_.row_length; part_start_ += share) {
    part_length_ = std::min(share, options_.row_length - part_start_);
    FoldOn({*folder++}, destinations, sources);
  }
  part_start_ = 0;
  part_length_ = options_.row_length;
}

// How many of the slices that want a result should each fold a part of it for the others. With a
// part for each, none sends or receives more than an array of partial results and one of results.
int64_t CollectivePlanner::CountParts(int64_t slices) const {
  const int64_t parts =
      std::min(slices, options_.row_length * options_.element_width / kMinPartBytes);
  // Between two slices it only helps where results are narrower than partial results.
  const bool widens = options_.to_partial != kNoKernel && partial_width() > options_.element_width;
  const bool saves =
      (slices > 2 || widens) && (parts == slices || std::cmp_greater(slices, kMaxFoldingSlices));
  return is_for_host() && saves ? std::max<int64_t>(parts, 1) : 1;
}

// The folders are all the destinations' slices, or else one of them, which serves the others.
void CollectivePlanner::FoldOn(absl::Span<const int> folders, absl::Span<const Block> destinations,
                               absl::Span<const Block> sources) {
  PlacesBySlice results = LocateBySlice(options_.result, destinations);
  const bool by_partials = options_.to_partial != kNoKernel;
  const Role role = by_partials ? Role::kFromPartial : Role::kReduce;
  PlacesBySlice inputs =
      by_partials ? CollectPartials(sources, folders) : CollectMembers(sources, folders);
  if (folders.size() < results.size()) {
    return Spread(1, folders[0], role, std::move(inputs[folders[0]]), std::move(results));
  }
  for (int slice : folders) {
    Emit(1, slice, role, std::move(results[slice]), std::move(inputs[slice]));
  }
}

// Folds `sources` on `slice`, and takes the result to destinations on any slice.
void CollectivePlanner::Spread(int round, int slice, Role role, Places sources,
                               PlacesBySlice destinations) {
  Places here = std::move(destinations[slice]);
  destinations.erase(slice);
  for (auto& [target, places] : destinations) {
    const Parcel parcel = Reserve(round, slice, target, options_.element_width);
    here.push_back(parcel.sent);
    Emit(round + 1, target, Role::kCopy, std::move(places), {parcel.received});
  }
  Emit(round, slice, role, std::move(here), std::move(sources));
}

// Each slice folds its own sources. Returns where each folder finds those partial results: in the
// same order for all, so that all get the same bits.
CollectivePlanner::PlacesBySlice CollectivePlanner::CollectPartials(absl::Span<const Block> sources,
                                                                    absl::Span<const int> folders) {
  PlacesBySlice inputs;
  for (auto& [slice, places] : LocateBySlice(options_.operand, sources)) {
    Places sent;
    for (int folder : folders) {
      if (folder == slice && folders.size() > 1) continue;
      const Parcel parcel = Reserve(0, slice, folder, partial_width());
      sent.push_back(parcel.sent);
      inputs[folder].push_back(parcel.received);
    }
    // A slice that sends its partial result anyway reads it from there.
    if (sent.size() < folders.size()) inputs[slice].push_back(sent.front());
    Emit(0, slice, Role::kToPartial, std::move(sent), std::move(places));
  }
  return inputs;
}

// Each source goes to every folder as it is. Returns where they find them, in order.
CollectivePlanner::PlacesBySlice CollectivePlanner::CollectMembers(absl::Span<const Block> sources,
                                                                   absl::Span<const int> folders) {
  PlacesBySlice inputs;
  for (const Block& source : sources) {
    const int slice = topology_.slice_of(source.replica);
    const Fold::Place place = Locate(options_.operand, source);
    Places sent;
    for (int folder : folders) {
      if (folder == slice) {
        inputs[folder].push_back(place);
        continue;
      }
      const Parcel parcel = Reserve(0, slice, folder, options_.element_width);
      sent.push_back(parcel.sent);
      inputs[folder].push_back(parcel.received);
    }
    if (!sent.empty()) Emit(0, slice, Role::kCopy, std::move(sent), {place});
  }
  return inputs;
}

// The slices that a job reads and writes show which direct collective it could be a part of. So all
// groups that span the same slices share one call.
bool CollectivePlanner::AddToBundle(absl::Span<const Block> destinations,
                                    absl::Span<const Block> sources) {
  using enum DirectCollective::Kind;
  const auto add = [&](DirectCollective::Kind kind, const std::vector<int>& slices, int owner) {
    if (slices.size() < 2 || !std::ranges::binary_search(slices, owner)) return false;
    bundles_[{kind, slices}][owner].push_back(
        {{destinations.begin(), destinations.end()}, {sources.begin(), sources.end()}});
    return true;
  };
  if (sources.empty()) return false;
  const std::vector<int> from = SlicesOf(topology_, sources);
  const std::vector<int> to = SlicesOf(topology_, destinations);
  if (sources.size() == 1) return add(kAllGather, to, from[0]);
  if (options_.to_partial == kNoKernel || !options_.reduction ||
      !CanReduceDirectly(options_.partial_type, *options_.reduction)) {
    return false;
  }
  if (to.size() == 1) return add(kReduceScatter, from, to[0]);
  return from == to && add(kAllReduce, from, from[0]);
}

// The library's arrays hold the bundle's jobs one after the other. Where a slice's operand or
// result is not such an array already, a stage packs or unpacks one.
bool CollectivePlanner::AddDirect(DirectCollective::Kind kind, const std::vector<int>& slices,
                                  const Bundle& bundle) {
  using enum DirectCollective::Kind;
  const auto& [first_owner, first_jobs] = *bundle.begin();
  const size_t share = first_jobs.size();
  if (kind == kAllGather && bundle.size() == 1) kind = kBroadcast;
  if ((kind == kAllGather || kind == kReduceScatter) && bundle.size() != slices.size()) {
    return false;
  }

  std::map<int, Side> sent;
  std::map<int, Side> received;
  for (const auto& [owner, jobs] : bundle) {
    if (jobs.size() != share) return false;
    for (const Job& job : jobs) {
      for (auto& [slice, places] : LocateBySlice(options_.operand, job.sources)) {
        sent[slice].push_back(std::move(places));
      }
      for (auto& [slice, places] : LocateBySlice(options_.result, job.destinations)) {
        received[slice].push_back(std::move(places));
      }
    }
  }
  const bool reduces = kind == kAllReduce || kind == kReduceScatter;
  const int width = reduces ? partial_width() : options_.element_width;
  const int64_t elements = options_.rows * options_.row_length;
  const Role pack = reduces ? Role::kToPartial : Role::kCopy;
  const Role unpack = reduces ? Role::kFromPartial : Role::kCopy;
  const auto packs_unaligned = [&](const auto& entry) {
    return elements * width % kParcelAlignment != 0 && entry.second.size() > 1 &&
           !IsDense(entry.second, pack, width);
  };
  if (std::ranges::any_of(sent, packs_unaligned) ||
      std::ranges::any_of(received, packs_unaligned)) {
    return false;
  }

  DirectCollective collective{
      .kind = kind,
      .type = reduces ? options_.partial_type : ElementType::kU8,
      .reduction = options_.reduction.value_or(Reduction::kSum),
      .count = static_cast<int64_t>(share) * elements * (reduces ? 1 : width),
      .root = static_cast<int>(std::ranges::find(slices, first_owner) - slices.begin())};
  for (int slice : slices) {
    const Fold::Place to = StageSide(slice, std::move(received[slice]), false, unpack, width);
    const Fold::Place from =
        sent.contains(slice) ? StageSide(slice, std::move(sent[slice]), true, pack, width) : to;
    collective.members.push_back({slice, from, to});
  }
  direct_.push_back(std::move(collective));
  return true;
}

// Whether the side is one array as it lies, of elements that are `width` wide, so that a fold in
// this role would change nothing.
bool CollectivePlanner::IsDense(const Side& side, Role role, int width) const {
  if (options_.scales && role != Role::kCopy) return false;
  const int64_t row_bytes = options_.row_length * width;
  const Fold::Place& first = side[0][0];
  if (width != options_.element_width || (options_.rows > 1 && first.row_stride != row_bytes)) {
    return false;
  }
  int64_t offset = first.offset;
  for (const Places& places : side) {
    if (places.size() != 1 || places[0].position != first.position || places[0].offset != offset) {
      return false;
    }
    offset += options_.rows * row_bytes;
  }
  return true;
}

// Returns the array for the library, and adds the jobs that pack or unpack it if it needs any.
Fold::Place CollectivePlanner::StageSide(int slice, Side side, bool is_sent, Role role, int width) {
  if (IsDense(side, role, width)) return side[0][0];
  const int64_t row_bytes = options_.row_length * width;
  const Fold::Place start{0, RegionAsAllocation(static_cast<int>(regions_.size())), 0, row_bytes};
  Fold::Place next = start;
  for (Places& places : side) {
    if (is_sent) {
      Emit(0, slice, role, {next}, std::move(places));
    } else {
      Emit(1, slice, role, std::move(places), {next});
    }
    next.offset += options_.rows * row_bytes;
  }
  regions_.push_back({slice, next.offset});
  return start;
}

Fold::Place CollectivePlanner::Locate(const Array& array, const Block& block) const {
  const int64_t row_bytes = options_.row_length * options_.element_width;
  return {topology_.position_of(block.replica), array.buffer.allocation,
          array.buffer.offset + block.index * row_bytes + part_start_ * options_.element_width,
          array.blocks * row_bytes};
}

CollectivePlanner::PlacesBySlice CollectivePlanner::LocateBySlice(
    const Array& array, absl::Span<const Block> blocks) const {
  PlacesBySlice places;
  for (const Block& block : blocks) {
    places[topology_.slice_of(block.replica)].push_back(Locate(array, block));
  }
  return places;
}

CollectivePlanner::Parcel CollectivePlanner::Reserve(int round, int source, int target, int width) {
  const auto [entry, is_new] = routes_.try_emplace({round, source, target});
  Route& route = entry->second;
  if (is_new) {
    route.outbox = static_cast<int>(regions_.size());
    regions_.push_back({source});
    if (target != source) regions_.push_back({target});
    route.inbox = static_cast<int>(regions_.size()) - 1;
  }
  const int64_t row_bytes = part_length_ * width;
  const int64_t offset = RoundUp(regions_[route.outbox].bytes, kParcelAlignment);
  regions_[route.outbox].bytes = regions_[route.inbox].bytes = offset + options_.rows * row_bytes;
  return {{0, RegionAsAllocation(route.outbox), offset, row_bytes},
          {0, RegionAsAllocation(route.inbox), offset, row_bytes}};
}

void CollectivePlanner::Emit(int round, int slice, Role role, Places destinations, Places sources,
                             Fold::Pattern pattern) {
  const KernelId kernel = role == Role::kCopy        ? options_.copy
                          : role == Role::kReduce    ? options_.reduce
                          : role == Role::kToPartial ? options_.to_partial
                                                     : options_.from_partial;
  CHECK(role == Role::kCopy || kernel != kNoKernel);
  const LaunchKey key{round,
                      slice,
                      role,
                      kernel,
                      role == Role::kFromPartial ? partial_width() : options_.element_width,
                      role == Role::kToPartial ? partial_width() : options_.element_width,
                      options_.rows,
                      part_length_};
  jobs_[key].push_back({std::move(destinations), std::move(sources), pattern});
}

void CollectivePlanner::Resolve(Fold::Place& place) const {
  if (place.allocation >= 0) return;
  place.offset += regions_[AllocationAsRegion(place.allocation)].start;
  place.allocation = kStagingAllocation;
}

void CollectivePlanner::EndArray() {
  for (const auto& [key, bundle] : std::exchange(bundles_, {})) {
    if (AddDirect(key.first, key.second, bundle)) continue;
    for (const auto& [owner, jobs] : bundle) {
      for (const Job& job : jobs) AddStagedJob(job.destinations, job.sources);
    }
  }
}

CollectivePlan CollectivePlanner::Finish() && {
  EndArray();
  CollectivePlan plan;
  for (Region& region : regions_) {
    int64_t& used = plan.staging_bytes[region.slice];
    region.start = used;
    used += ReplicaStride(region.bytes);
  }
  for (auto& [key, jobs] : jobs_) {
    plan.rounds.resize(key.round + 1);
    Fold fold{key.kernel, key.source_width, key.destination_width,
              key.rows,   key.row_length,   std::move(jobs)};
    plan.rounds[key.round].stage.push_back({key.slice, key.role, std::move(fold)});
  }
  for (const auto& [key, route] : routes_) {
    const auto [round, source, target] = key;
    if (source == target) continue;
    const Region& outbox = regions_[route.outbox];
    plan.rounds[round].exchange.transfers.push_back(
        {source, target, outbox.start, regions_[route.inbox].start, outbox.bytes});
  }
  if (!direct_.empty()) {
    if (plan.rounds.empty()) plan.rounds.emplace_back();
    plan.rounds[0].exchange.collectives = std::move(direct_);
  }
  for (CollectivePlan::Round& round : plan.rounds) round.exchange.slices = SlicesOf(round.exchange);
  ForEachPlace(plan, [&](Fold::Place& place) { Resolve(place); });
  return plan;
}

}  // namespace thunkrt
