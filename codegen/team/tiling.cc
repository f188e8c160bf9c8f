#include "codegen/team/tiling.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/kernel_abi.h"
#include "codegen/elements.h"
#include "codegen/team/crew.h"
#include "codegen/team/sort_record.h"
#include "passes/kernel_shape.h"
#include "passes/patterns.h"

namespace thunkrt::codegen::team {
namespace {

using enum Opcode;

// Up to kFewThreads, more threads with less work each only shorten the wait. The card holds
// kResidentThreads at once.
constexpr int64_t kFewThreads = 1 << 15;
constexpr int64_t kResidentThreads = 1 << 18;
constexpr int kUsualTeam = 256;
constexpr int kMaxWidth = 8;
constexpr int kLoadsInFlight = 8;
// Of the copies of a body that lanes and unrolling make, in ElementCost's units. It bounds the
// assembler's time; a body that reaches it is not waiting for memory anyway.
constexpr int64_t kMaxCodeCost = 512;
// The words of a row that a thread can hold without spilling in a block of 1024.
constexpr int64_t kMaxHeldWords = 32;
constexpr int64_t kMaxSharedBytes = 32 << 10;

constexpr int64_t kLoadNanoseconds = 400;
constexpr int64_t kBarrierNanoseconds = 100;
constexpr int64_t kCostNanoseconds = 5;

// The powers of two beside `value`, brought into [low, high].
int FloorWithin(int64_t value, int64_t low, int64_t high) {
  return static_cast<int>(std::bit_floor<uint64_t>(std::max(std::min(value, high), low)));
}
int CeilWithin(int64_t value, int64_t low, int64_t high) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::max(std::min(value, high), low)));
}

int CostOnGpu(const Instruction& member) {
  int cost = ElementCost(member);
  switch (member.opcode) {
    case kCos:
    case kPower:
    case kSin:
      return std::max(cost, 100);
    case kParameter:
      return 1;
    case kConcatenate:
    case kGather:
    case kPad:
      return 2 * static_cast<int>(member.operands.size());
    default:
      for (const Computation* callee : member.callees) {
        for (const Instruction* inner : callee->instructions()) cost += ElementCost(*inner);
      }
      return cost;
  }
}

// In registers, where nothing is narrower than a word.
int64_t HeldBytes(const Shape& shape) {
  int64_t bytes = 0;
  for (const Shape& leaf : shape.Leaves()) bytes += std::max(ByteWidth(leaf.type), 4);
  return bytes;
}

class Planner {
 public:
  Planner(const Computation& fusion, int64_t replicas)
      : fusion_(fusion),
        root_(*fusion.root()),
        shape_(fusion),
        dims_(ResultDims(*fusion.Results()[0])),
        replicas_(replicas) {
    for (const Instruction* member : fusion.instructions()) {
      if (Product(ResultDims(*member)) > 1 || member->opcode == kReduce) {
        cost_ += CostOnGpu(*member);
      }
      trips_ = std::max(trips_, Trips(*member));
    }
  }

  std::vector<Tiling> Plan() const {
    if (root_.opcode == kSort) return PlanSort();
    if (root_.opcode == kScatter) return {PlanScatter()};
    if (shape_.rows()) return {PlanRows()};
    if (AsScan(root_)) return {PlanScan()};
    if (const Instruction* transpose = FindTiledTranspose(fusion_, Platform::kCuda)) {
      return {PlanTranspose(*transpose)};
    }
    return {ReorderedReductions(fusion_).empty() ? PlanLoop() : PlanColumns()};
  }

 private:
  // How many copies of the body the code may hold.
  int64_t Copies() const { return std::max<int64_t>(kMaxCodeCost / cost_, 1); }

  // The lanes that make one full access of the widest of the large arrays.
  int FullWidth(int64_t large) const {
    int bytes = 1;
    for (const std::vector<Instruction*>& arrays : {fusion_.parameters(), fusion_.Results()}) {
      for (const Instruction* array : arrays) {
        for (const Shape& leaf : array->shape.Leaves()) {
          if (leaf.element_count() >= large) bytes = std::max<int>(bytes, ByteWidth(leaf.type));
        }
      }
    }
    return FloorWithin(std::min<int64_t>(kVectorBytes / bytes, Copies()), 1, kMaxWidth);
  }

  // That, or fewer if they would leave under `wanted` threads for `count` elements.
  int WidthFor(int64_t count, int64_t wanted = kFewThreads) const {
    return FloorWithin(std::min(count * replicas_ / wanted, count), 1, FullWidth(count / 2));
  }

  // The registers, at least 1, that one element's loads from arrays of about `count` elements fill.
  int64_t WordsRead(int64_t count) const {
    const std::vector<std::vector<Instruction*>> users = fusion_.Users();
    int64_t words = 0;
    for (const Instruction* parameter : fusion_.parameters()) {
      if (parameter->shape.element_count() < count / 2) continue;
      // The users that keep the position share a load.
      const std::vector<Instruction*>& all = users[parameter->id];
      const int64_t moving = std::ranges::count_if(
          all, [&](const Instruction* user) { return !KeepsPosition(*user, shape_.rows()); });
      words += std::min(moving + 1, std::ssize(all)) * HeldBytes(parameter->shape) / 4;
    }
    return std::max<int64_t>(words, 1);
  }

  // For `count` threads in all, `together` of which must be in one team.
  int TeamFor(int64_t count, int together = 1) const {
    if (together <= kCudaWarpSize && count <= 2 * kCudaWarpSize) return kCudaWarpSize;
    return std::max(together, count * replicas_ < 2 * kFewThreads ? kCudaMinBlockSize : kUsualTeam);
  }

  // Of `rounds` in turn, each of which waits for memory and then computes `elements`.
  int64_t Latency(int64_t rounds, int64_t elements) const {
    return rounds * (kLoadNanoseconds + elements * cost_ * kCostNanoseconds);
  }

  // With a crew for each of `lines`.
  Tiling WithCrews(KernelKind kind, const Spread& spread, int64_t lines, int64_t crew_bytes) const {
    const int threads = TeamFor(lines * spread.crew, spread.across * spread.crew);
    return {.kind = kind,
            .outer = CeilDiv(lines, threads / spread.crew),
            .threads = threads,
            .shared_bytes = Crew::SharedBytes(spread, threads, crew_bytes),
            .spread = spread};
  }

  // The bytes that a crew combines at a time, for each lane.
  int64_t CombinedBytes() const {
    int64_t bytes = 0;
    for (const Instruction* reduce : ReorderedReductions(fusion_)) {
      bytes = std::max(bytes, HeldBytes(reduce->shape));
    }
    return bytes;
  }

  // The elements of the trailing dimensions that `part` takes whole from `whole`. Wherever the part
  // is put, it starts at a multiple of that.
  static int64_t WholeRun(const Dims& part, const Dims& whole) {
    int64_t run = 1;
    for (int64_t d = std::ssize(part) - 1; d >= 0 && part[d] == whole[d]; --d) run *= part[d];
    return run;
  }

  Tiling PlanLoop() const {
    const bool updates = root_.opcode == kDynamicUpdateSlice;
    const Dims& dims = updates ? root_.operands[1]->dims() : dims_;
    const int64_t count = Product(dims);
    const int64_t total = count * replicas_;
    const int full = WidthFor(count);
    int64_t width = full;
    if (updates) {
      width = std::gcd(width, WholeRun(dims, dims_));
    } else if (trips_ > 1) {
      width = std::gcd(width, dims.back());
    } else if (total < 4 * kResidentThreads) {
      width = std::gcd(width, count);  // The code for a remainder would not pay.
    }
    // With one or two arrays to read, one load of each is too few to keep memory busy.
    const bool doubles = total >= 2 * kResidentThreads * full && 2 * full <= Copies() &&
                         trips_ == 1 && shape_.AlignedParameters(count).size() <= 2;
    const int64_t unroll = (updates ? full / width : 1) * (doubles ? 2 : 1);
    const int threads = TeamFor(CeilDiv(count / width, unroll));
    return {.outer = CeilDiv(count / width, threads * unroll),
            .threads = threads,
            .latency = Latency(trips_, width * unroll),
            .spread = {static_cast<int>(width), static_cast<int>(unroll)}};
  }

  Tiling PlanRows() const {
    const auto [count, length] = *shape_.rows();
    int64_t written_words = 0;
    for (const Instruction* result : fusion_.Results()) {
      if (Product(ResultDims(*result)) > count) written_words += HeldBytes(result->shape) / 4;
    }
    const int64_t reductions = std::ssize(ReorderedReductions(fusion_));
    const int64_t passes = reductions + (written_words > 0 ? 1 : 0);
    // How many elements a thread can hold, and how many it had best take.
    const int64_t most = std::clamp<int64_t>(
        kMaxHeldWords / std::max(WordsRead(count * length), written_words), 1, 2 * Copies());
    const int64_t wanted =
        std::min<int64_t>(most, FloorWithin(count * length * replicas_ / (2 * kFewThreads), 4, 16));

    Spread spread;
    const int full = FullWidth(count * length / 2);
    spread.width = std::gcd<int64_t>(FloorWithin(wanted, 1, full), length);
    const int64_t vectors = length / spread.width;
    // A crew covers a few sectors at a time. With nothing to hold, several small teams overlap
    // their waits better than one large one.
    const int least = FloorWithin(vectors, 1, 4 * full / spread.width);
    const int largest = passes > 1 ? kCudaMaxBlockSize
                                   : FloorWithin(kResidentThreads / (count * replicas_), kUsualTeam,
                                                 kCudaMaxBlockSize);
    if (reductions > 0) {
      spread.crew = CeilWithin(CeilDiv(vectors, wanted / spread.width), least, largest);
    }
    const int64_t turns = CeilDiv(vectors, spread.crew);
    const bool holds_row = turns * spread.width <= (passes > 1 ? most : wanted);
    spread.unroll =
        holds_row ? static_cast<int>(turns)
                  : FloorWithin(std::min<int64_t>(most, 16) / spread.width, 1, kLoadsInFlight);

    Tiling tiling = WithCrews(KernelKind::kRows, spread, count, CombinedBytes());
    tiling.latency = Latency(holds_row ? 1 : passes * CeilDiv(turns, spread.unroll),
                             spread.width * spread.unroll) +
                     reductions * 2 * kBarrierNanoseconds + SerialLatency();
    return tiling;
  }

  // Of the folds that one thread does alone.
  int64_t SerialLatency() const {
    int64_t trips = 0;
    for (const Instruction* member : fusion_.instructions()) {
      if (Trips(*member) > 1 && !(member->opcode == kReduce && CanReorder(*member))) {
        trips += Trips(*member);
      }
    }
    return Latency(trips, 1);
  }

  Tiling PlanColumns() const {
    const int64_t count = Product(dims_);
    int64_t trips = 1;
    int64_t run = count;  // Of results whose inputs are neighbours too.
    for (const Instruction* reduce : ReorderedReductions(fusion_)) {
      trips = std::max(trips, Trips(*reduce));
      const Dims& input = reduce->operand_shape(0).dims;
      const Dims reduced = WithoutUnitDims(reduce->dimensions(), input);
      if (!reduced.empty()) run = std::gcd(run, RowMajorStrides(input)[std::ranges::max(reduced)]);
    }
    constexpr int kLeastAcross = 8;
    const int useful = CeilWithin(CeilDiv(trips, kLoadsInFlight), 1, kCudaMaxBlockSize);
    const int64_t most_threads =
        count * replicas_ * std::min(useful, kCudaMaxBlockSize / kLeastAcross);

    Spread spread;
    spread.width =
        std::gcd<int64_t>(FloorWithin(most_threads / (2 * kFewThreads), 1, FullWidth(count)), run);
    const int64_t vectors = count / spread.width;
    // A long sum in one thread would also pile up rounding errors.
    spread.crew = FloorWithin(std::max(kResidentThreads / 2 / (vectors * replicas_), trips / 1024),
                              1, useful);
    spread.across =
        CeilWithin(vectors, 1, std::clamp(kUsualTeam / spread.crew, kLeastAcross, kCudaWarpSize));
    spread.crew = std::min(spread.crew, kCudaMaxBlockSize / spread.across);
    const int64_t bytes = CombinedBytes() * spread.width;
    while (WithCrews(KernelKind::kColumns, spread, vectors, bytes).shared_bytes > kMaxSharedBytes) {
      spread.crew /= 2;
    }
    const int64_t held = kMaxHeldWords / spread.width /
                         std::max(WordsRead(count * trips),
                                  std::ssize(ReorderedReductions(fusion_)) * CombinedBytes() / 4);
    spread.unroll = FloorWithin(std::min(held, Copies() / spread.width), 1, kLoadsInFlight);

    Tiling tiling = WithCrews(KernelKind::kColumns, spread, vectors, bytes);
    tiling.latency = Latency(CeilDiv(trips, int64_t{spread.crew} * spread.unroll),
                             spread.width * std::min<int64_t>(spread.unroll, trips)) +
                     2 * kBarrierNanoseconds + SerialLatency();
    return tiling;
  }

  Tiling PlanTranspose(const Instruction& transpose) const {
    const auto [dims, to_result] = Simplified(transpose);
    const int64_t depth = dims[to_result.back()];
    const int64_t count = Product(dims);
    const int64_t bytes = ByteWidth(HeldType(transpose.type()));
    const bool is_large = count * replicas_ >= 8 * kResidentThreads &&
                          depth * dims.back() >= 4096 && Copies() >= 16 && bytes <= 4 &&
                          WordsRead(count) <= 2;
    const int side = is_large ? 64 : 32;
    Rectangle rectangle;
    rectangle.length = CeilWithin(dims.back(), 1, side * side / CeilWithin(depth, 1, side));
    rectangle.depth = side * side / rectangle.length;
    const int each = side * side / kUsualTeam;
    const int full = std::min(FullWidth(count / 2), each);
    rectangle.read_width = std::gcd<int64_t>(full, depth);
    return {.kind = KernelKind::kTranspose,
            .outer = count / depth / dims.back() * CeilDiv(depth, rectangle.depth) *
                     CeilDiv(dims.back(), rectangle.length),
            .threads = kUsualTeam,
            .shared_bytes = bytes * rectangle.length * (rectangle.depth + 1),
            .latency = Latency(1, each) + kBarrierNanoseconds,
            .spread = {static_cast<int>(std::gcd<int64_t>(full, dims.back()))},
            .rectangle = rectangle};
  }

  Tiling PlanScan() const {
    const int64_t dimension = AsScan(root_)->dimension;
    const int64_t length = dims_[dimension];
    const int64_t lines = Product(dims_) / length;
    const int64_t stride = RowMajorStrides(dims_)[dimension];
    Spread spread;
    if (stride == 1) spread.width = std::gcd<int64_t>(FullWidth(1), length);
    const int64_t vectors = length / spread.width;
    const int64_t elements = spread.width > 1 ? 16 : kLoadsInFlight;
    spread.unroll = FloorWithin(
        std::min({elements, Copies(), length, kMaxHeldWords / WordsRead(lines * length)}) /
            spread.width,
        1, kLoadsInFlight);
    if (CanScanInParts(root_)) {
      constexpr int kLargestCrew = 512;
      const int64_t room = kResidentThreads / 2 / (lines * replicas_);
      spread.across = CeilWithin(stride, 1, FloorWithin(lines * replicas_ / 32, 1, kCudaWarpSize));
      spread.crew = CeilWithin(
          CeilDiv(vectors, spread.unroll), 1,
          FloorWithin(room, kCudaWarpSize / spread.across, kLargestCrew / spread.across));
    }
    Tiling tiling = WithCrews(KernelKind::kScan, spread, lines, HeldBytes(root_.shape));
    tiling.latency = CeilDiv(vectors, int64_t{spread.crew} * spread.unroll) *
                     (Latency(1, spread.width * spread.unroll) + 2 * kBarrierNanoseconds);
    return tiling;
  }

  Tiling PlanScatter() const {
    const Dims& update_dims = root_.operands.back()->dims();
    const auto& attr = root_.attr<IndexingAttr>();
    const UpdateDimRoles roles = RolesOfUpdateDims(root_);
    const int64_t batches = Product(Pick(update_dims, roles.batching));
    const int64_t updates = Product(Pick(update_dims, roles.listing));
    const int64_t window = Product(Pick(update_dims, attr.window_dims));
    const ScatterOrder order = OrderOf(root_, Platform::kCuda);
    if (order == ScatterOrder::kWindowByWindow) {
      const int64_t last = update_dims[attr.window_dims.back()];
      const int threads = last <= kCudaWarpSize
                              ? kCudaWarpSize
                              : CeilWithin(last, kCudaMinBlockSize, kCudaMaxBlockSize);
      return {.kind = KernelKind::kScatter,
              .outer = batches,
              .threads = threads,
              .latency = Latency(updates * (1 + window / last * CeilDiv(last, threads)), 1)};
    }
    const bool is_serial = order == ScatterOrder::kElementByElement;
    const int64_t count = batches * window * (is_serial ? 1 : updates);
    Spread spread;
    if (order != ScatterOrder::kAtomic && !attr.window_dims.empty() &&
        attr.window_dims.back() + 1 == std::ssize(update_dims)) {
      spread.width = std::gcd(std::gcd<int64_t>(WidthFor(count), update_dims.back()),
                              WholeRun(ScatterWindow(root_), dims_));
    }
    spread.unroll = FloorWithin(
        std::min(2 * Copies(), kMaxHeldWords / WordsRead(count)) / spread.width, 1, kLoadsInFlight);
    Tiling tiling = WithCrews(KernelKind::kScatter, spread, count / spread.width, 0);
    // Runs are taken to be short.
    tiling.latency = Latency(is_serial                        ? 2 * updates
                             : order == ScatterOrder::kAtomic ? 2
                                                              : 6,
                             spread.width);
    return tiling;
  }

  // The first phase sorts each tile. Each later stage doubles the sorted stretches: by steps
  // between tiles, several to a phase, and then by those within them.
  std::vector<Tiling> PlanSort() const {
    const int64_t length = dims_[root_.dimensions()[0]];
    const int line_bits = std::bit_width<uint64_t>(length - 1);
    const int64_t padded = Product(dims_) / length << line_bits;
    const std::vector<ElementType> types = SortRecord(root_).types();
    int64_t slot_bytes = 0;
    for (ElementType type : types) slot_bytes += ByteWidth(type);
    // Smaller tiles bring more of the card to bear on a few long lines.
    const int64_t largest = padded * replicas_ < kResidentThreads ? 2048 : 4096;
    // Each step that a thread takes in registers more than doubles the comparators in the code.
    const int thread_bits = types.size() == 1 ? 3 : slot_bytes <= 16 && cost_ <= 16 ? 2 : 1;
    const int64_t wanted = std::max<int64_t>(int64_t{1} << line_bits, kCudaWarpSize << thread_bits);
    const int64_t slots = FloorWithin(wanted, 2, std::min(largest, kMaxSharedBytes / slot_bytes));
    const int64_t groups = slots >> thread_bits;
    const int tile_bits = std::countr_zero<uint64_t>(slots);
    Tiling tiling{.kind = KernelKind::kSort, .outer = CeilDiv(padded, slots)};
    for (ElementType type : types) {
      tiling.shared_bytes += RoundUp(slots * ByteWidth(type), kVectorBytes);
    }
    tiling.threads = groups <= kCudaWarpSize && tiling.shared_bytes <= kMaxSharedBytes / 4
                         ? kCudaWarpSize
                         : CeilWithin(groups, kCudaMinBlockSize, kCudaMaxBlockSize);

    std::vector<Tiling> phases;
    const auto add = [&](SortPhase phase) {
      phase.tile_bits = tile_bits;
      phase.thread_bits = thread_bits;
      tiling.phase = phase;
      const int64_t steps = phase.is_first ? phase.bits * (phase.bits + 1) / 2 : phase.bits;
      tiling.latency =
          4 * kLoadNanoseconds + steps * CeilDiv(groups, tiling.threads) * kBarrierNanoseconds;
      phases.push_back(tiling);
    };
    add({.bits = std::min(tile_bits, line_bits), .flips = true, .is_first = true});
    const int most_far_bits = tile_bits - std::min(4, tile_bits / 2);
    for (int stage = tile_bits + 1; stage <= line_bits; ++stage) {
      for (int top = stage; top > tile_bits; top -= most_far_bits) {
        const int low_bit = std::max(top - most_far_bits, tile_bits);
        add({.low_bit = low_bit, .bits = top - low_bit, .flips = top == stage});
      }
      add({.bits = tile_bits});
    }
    phases.back().phase.is_last = true;
    return phases;
  }

  const Computation& fusion_;
  const Instruction& root_;
  const KernelShape shape_;
  const Dims& dims_;
  const int64_t replicas_;
  int64_t cost_ = 1;   // Of the body, for one element.
  int64_t trips_ = 1;  // Of the longest loop inside it.
};

}  // namespace

std::vector<Tiling> ChooseTilings(const Computation& fusion, int64_t replicas) {
  return Planner(fusion, replicas).Plan();
}

}  // namespace thunkrt::codegen::team
