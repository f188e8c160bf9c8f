// A tile is one row, or a band of short ones. Each reduction is a pass over the tile, while it is
// in cache, and a last pass writes the results that have a value for each element. The rows of one
// pass do not wait for one another, and what has one value for each row is computed with a lane for
// each.
#include <algorithm>
#include <bit>

#include "codegen/array_kernel.h"
#include "codegen/elements.h"
#include "codegen/elementwise.h"
#include "codegen/reordered_fold.h"
#include "passes/kernel_shape.h"
#include "passes/patterns.h"

namespace thunkrt::codegen {
namespace {

// A value that several passes need is kept on the stack if it costs this much to compute again.
constexpr int64_t kMinKeptCost = 10;
constexpr int64_t kMaxKeptElements = 16384;

class RowEmitter {
 public:
  explicit RowEmitter(const TileContext& tile)
      : tile_(tile),
        lanes_(tile.lanes),
        ir_(tile.lanes.ir()),
        shape_(tile.fusion),
        count_(shape_.rows()->count),
        length_(tile.tiling.inner),
        band_(tile.tiling.group),
        first_row_(tile.line * band_),
        rows_(count_ % band_ == 0
                  ? ir_.Index(band_)
                  : Min(ir_.Index(band_),
                        ir_.Index(count_) -
                            ir_.Convert(lanes_.indices().Emit(first_row_), Type::kI64))) {}

  void Emit() {
    KeepCostlyValues();
    if (band_ == 1) {
      tile_.FixRowValues(
          first_row_, [&](const Instruction& reduce) { return FoldByLanes(reduce, first_row_); });
    } else {
      KeepRowValues();
    }
    std::vector<Instruction*> whole = tile_.fusion.Results();
    const size_t per_row = std::erase_if(whole, [&](auto* result) { return IsPerRow(*result); });
    if (!whole.empty()) {
      ForEachRow([&](const Affine& row) {
        Pass(whole, row, 1, {}, [&](const Affine& position, const Values&) {
          tile_.StoreResults(tile_.ResultsAt(count_ * length_, position), position);
          return Values{};
        });
      });
    }
    if (per_row > 0) {
      AcrossRows([&](const Affine& row) { tile_.StoreResults(tile_.ResultsAt(count_, row), row); });
    }
  }

 private:
  bool IsPerRow(const Instruction& member) const { return Product(ResultDims(member)) == count_; }

  void ForEachRow(absl::FunctionRef<void(const Affine&)> body) {
    ir_.For(ir_.Index(0), rows_, ir_.Index(1),
            [&](Value row) { body(first_row_ + lanes_.indices().Variable(row, band_)); });
  }

  // With a lane for each row of the tile.
  void AcrossRows(absl::FunctionRef<void(const Affine&)> body) {
    lanes_.OnFirstLanes(rows_, static_cast<int>(band_),
                        [&](const Affine& row) { body(first_row_ + row); });
  }

  // Room on the stack for `count` elements of one of a member's results.
  struct Slot {
    Value memory;
    ElementType type;
  };
  Slot Allocate(ElementType result, int64_t count) {
    const ElementType type = HeldType(result);
    return {ir_.Allocate(MemoryType(type), count * static_cast<int64_t>(ComponentCount(type))),
            type};
  }

  void KeepCostlyValues() {
    // For each member, a bit for each pass that computes it. The last pass has the lowest.
    std::vector<uint64_t> passes(tile_.fusion.size());
    for (const Instruction* result : tile_.fusion.Results()) passes[result->id] = 1;
    uint64_t next_pass = 1;
    int64_t kept_elements = 0;
    for (int id = tile_.fusion.size() - 1; id >= 0; --id) {
      const Instruction& member = *tile_.fusion.instructions()[id];
      uint64_t computing = passes[id];
      if (ReducedRows(member)) {
        computing = next_pass = std::rotl(next_pass, 1);
      } else if (member.opcode == Opcode::kTuple || IsPerRow(member) || !shape_.IsAligned(member)) {
        continue;
      } else if (std::popcount(computing) > 1 && ExpressionCost(member) >= kMinKeptCost &&
                 kept_elements + band_ * length_ <= kMaxKeptElements) {
        kept_elements += band_ * length_;
        Keep(member);
        computing = std::bit_floor(computing);
      }
      for (const Instruction* operand : member.operands) passes[operand->id] |= computing;
    }
  }

  void Keep(const Instruction& member) {
    const Slot slot = Allocate(member.type(), band_ * length_);
    tile_.evaluator.SetOverride(
        member, [=, this, filled_in = std::optional<int>()](
                    const Affine& position, absl::FunctionRef<Values()> compute) mutable {
          const Affine place = position - first_row_ * length_;
          if (filled_in && filled_in != pass_) return lanes_.Load(slot.memory, slot.type, place);
          filled_in = pass_;
          Values value = compute();
          lanes_.Store(value, slot.memory, slot.type, place);
          return value;
        });
  }

  // Computes, in order, what has one value for each row, and leaves it on the stack.
  void KeepRowValues() {
    for (const Instruction* member : tile_.fusion.instructions()) {
      if (member->opcode == Opcode::kTuple || !shape_.IsAligned(*member) || !IsPerRow(*member) ||
          (ElementCost(*member) == 0 && member->opcode != Opcode::kReduce)) {
        continue;
      }
      std::vector<Slot> slots;
      for (const Shape& result : member->shape.Leaves())
        slots.push_back(Allocate(result.type, band_));
      const auto keep = [&](const Affine& row, const Values& components) {
        auto next = components.begin();
        for (const Slot& slot : slots) {
          const auto after = next + static_cast<int64_t>(ComponentCount(slot.type));
          lanes_.Store({next, after}, slot.memory, slot.type, row - first_row_);
          next = after;
        }
      };
      if (ReducedRows(*member) && CanReorder(*member) && !IsBetterAcrossRows(*member)) {
        ForEachRow([&](const Affine& row) { keep(row, FoldByLanes(*member, row)); });
      } else {
        AcrossRows([&](const Affine& row) { keep(row, tile_.evaluator.AtPosition(*member, row)); });
      }
      tile_.evaluator.SetOverride(*member, [=, this](const Affine& row, auto) {
        Values components;
        for (const Slot& slot : slots) {
          components =
              Concatenate(components, lanes_.Load(slot.memory, slot.type, row - first_row_));
        }
        return components;
      });
    }
  }

  // Merging the lanes of an argmax costs more than gathering a short row. It picks among its
  // inputs, so the order does not show.
  bool IsBetterAcrossRows(const Instruction& reduce) const {
    return reduce.shape.is_tuple() && length_ <= 32;
  }

  // Deals a row out to lanes, in runs that `values` reads contiguously.
  Values Pass(absl::Span<Instruction* const> values, const Affine& row, int registers,
              const Values& carried, LaneBuilder::Body body) {
    const int64_t run = ContiguousRun(values, length_);
    const int width = lanes_.WidthFor(run, registers);
    ++pass_;
    Values results = lanes_.ForEach(
        length_ / run, lanes_.Widen(carried, width), [&](const Affine& part, const Values& outer) {
          return lanes_.ForLanes(ir_.Index(0), ir_.Index(run), run, width, outer,
                                 [&](const Affine& column, const Values& inner) {
                                   return body(row * length_ + part * run + column, inner);
                                 });
        });
    ++pass_;
    return results;
  }

  Values FoldByLanes(const Instruction& reduce, const Affine& row) {
    const ReorderedFold fold(lanes_, tile_.evaluator, reduce);
    // A cheap body would wait for its own last result, unless there are several to work on.
    const int64_t cost = ExpressionCost(*fold.inputs()[0]);
    const int registers = length_ < 256 || cost > 6 ? 1 : cost > 3 || !fold.commutes() ? 2 : 4;
    const Values carried =
        Pass(fold.inputs(), row, registers, fold.start(),
             [&](const Affine& position, const Values& folded) {
               return fold.Step(folded, tile_.evaluator.AllAtPosition(fold.inputs(), position));
             });
    return fold.Finish(CombineLanes(carried, [&](const Values& pair) { return fold.Merge(pair); }));
  }

  const TileContext& tile_;
  LaneBuilder& lanes_;
  Ir& ir_;
  const KernelShape shape_;
  const int64_t count_;
  const int64_t length_;
  const int64_t band_;
  const Affine first_row_;
  const Value rows_;  // In this tile.
  int pass_ = 0;      // Changes as each Pass() begins and ends.
};

}  // namespace

void EmitRowTile(const TileContext& tile) { RowEmitter(tile).Emit(); }

}  // namespace thunkrt::codegen
