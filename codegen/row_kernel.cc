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
      tile_.FixRowValues(first_row_, [&](const Instruction& reduce) {
        const ReorderedFold fold(lanes_, tile_.evaluator, reduce);
        return fold.Finish(CombineLanes(FoldIntoLanes(fold, first_row_),
                                        [&](const Values& pair) { return fold.Merge(pair); }));
      });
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

  // Room on the stack for `count` elements of each of a member's results.
  using Store = std::vector<std::pair<Value, ElementType>>;
  Store Allocate(const Instruction& member, int64_t count) {
    Store store;
    for (const Shape& result : member.shape.Leaves()) {
      const ElementType type = HeldType(result.type);
      store.emplace_back(
          ir_.Allocate(MemoryType(type), count * static_cast<int64_t>(ComponentCount(type))), type);
    }
    return store;
  }

  Values Read(const Store& store, const Affine& place) {
    Values components;
    for (const auto& [memory, type] : store) {
      components = Concatenate(components, lanes_.Load(memory, type, place));
    }
    return components;
  }

  void Write(const Values& components, const Store& store, const Affine& place) {
    auto next = components.begin();
    for (const auto& [memory, type] : store) {
      const auto after = next + static_cast<int64_t>(ComponentCount(type));
      lanes_.Store({next, after}, memory, type, place);
      next = after;
    }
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
    const Store store = Allocate(member, band_ * length_);
    tile_.evaluator.SetOverride(
        member, [=, this, filled_in = std::optional<int>()](
                    const Affine& position, absl::FunctionRef<Values()> compute) mutable {
          const Affine place = position - first_row_ * length_;
          if (filled_in && filled_in != pass_) return Read(store, place);
          filled_in = pass_;
          Values value = compute();
          Write(value, store, place);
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
      // Merging the lanes of an argmax costs more than reading a short row across them.
      const bool goes_along =
          ReducedRows(*member) && CanReorder(*member) && (member->shape.is_array() || length_ > 16);
      const Store store = goes_along ? FoldRows(*member) : ComputeRows(*member);
      tile_.evaluator.SetOverride(
          *member, [=, this](const Affine& row, auto) { return Read(store, row - first_row_); });
    }
  }

  Store ComputeRows(const Instruction& member) {
    Store store = Allocate(member, band_);
    AcrossRows([&](const Affine& row) {
      Write(tile_.evaluator.AtPosition(member, row), store, row - first_row_);
    });
    return store;
  }

  // Merges the lanes of all rows at once, in the order of CombineLanes().
  Store FoldRows(const Instruction& reduce) {
    const ReorderedFold fold(lanes_, tile_.evaluator, reduce);
    const int band = static_cast<int>(band_);
    Store store = Allocate(reduce, band_ * band_);
    int width = 0;
    ForEachRow([&](const Affine& row) {
      const Values parts = FoldIntoLanes(fold, row);
      width = parts[0].lanes;
      lanes_.OnFirstLanes(ir_.Index(width), width, [&](const Affine& lane) {
        Write(parts, store, (row - first_row_) * width + lane);
      });
    });
    for (int half = width / 2; half > 0; half /= 2) {
      lanes_.ForEach(half, {}, [&](const Affine& vector, const Values&) {
        lanes_.OnFirstLanes(ir_.Index(band), band, [&](const Affine& lane) {
          const Values first = Read(store, vector * 2 * band + lane);
          const Values second = Read(store, (vector * 2 + 1) * band + lane);
          Values pair;
          for (const int start : {0, half}) {
            std::vector<int32_t> picks(band);
            for (int i = 0; i < band; ++i) picks[i] = start + i + i / half * half;
            for (size_t c = 0; c < first.size(); ++c) {
              pair.push_back(ir_.Shuffle(first[c], second[c], picks));
            }
          }
          Write(fold.Merge(pair), store, vector * band + lane);
        });
        return Values{};
      });
    }
    AcrossRows([&](const Affine& row) {
      Write(fold.Finish(Read(store, row - first_row_)), store, row - first_row_);
    });
    return store;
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

  // Leaves a part of the row's fold in each lane: in one register, if the row is in a band.
  Values FoldIntoLanes(const ReorderedFold& fold, const Affine& row) {
    // A cheap body would wait for its own last result, unless there are several to work on.
    const int64_t cost = ExpressionCost(*fold.inputs()[0]);
    const bool is_short = band_ > 1 || length_ < 256;
    const int cheap = cost > 6 ? 1 : cost > 3 || !fold.commutes() ? 2 : 4;
    const int registers = is_short ? 1 : tile_.Interleaves(cost) ? 4 : cheap;
    return Pass(fold.inputs(), row, registers, fold.start(),
                [&](const Affine& position, const Values& folded) {
                  return fold.Step(folded, tile_.evaluator.AllAtPosition(fold.inputs(), position));
                });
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
