// Updates to one place are applied in order, so that repeated indices give the same bits on every
// run. See ScatterOrder for the ways of keeping to that.
#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "codegen/array_kernel.h"
#include "codegen/elementwise.h"
#include "codegen/scatter_tiling.h"
#include "codegen/team/crew.h"
#include "passes/kernel_shape.h"
#include "passes/patterns.h"

namespace thunkrt::codegen {
namespace {

constexpr int64_t kCacheLineBytes = 64;
constexpr int64_t kMinFetchedTableBytes = 1 << 20;
constexpr int64_t kMinFetchedRowBytes = 16;
constexpr int64_t kMaxFetchedBytes = 8 * kCacheLineBytes;
constexpr int64_t kFetchDistance = 24;  // In updates.
constexpr int64_t kMaxUnrolledVectors = 4;
constexpr int64_t kManyUpdatesPerPlace = 64;

// In PTX.
std::string AtomicUpdate(Opcode opcode, ElementType type) {
  const bool compares = opcode == Opcode::kMaximum || opcode == Opcode::kMinimum;
  const char* kind = compares && IsSigned(type)           ? "s"
                     : compares || opcode == Opcode::kAdd ? "u"
                                                          : "b";
  return absl::StrCat("red.", Name(opcode).substr(0, 3), ".", kind, BitWidth(type), " [$0], $1;");
}

// Every Index in here is into the updates, unless it is a start.
class ScatterEmitter {
 public:
  explicit ScatterEmitter(const TileContext& tile)
      : tile_(tile),
        lanes_(tile.lanes),
        ir_(tile.lanes.ir()),
        scatter_(*tile.fusion.root()),
        attr_(scatter_.attr<IndexingAttr>()),
        dims_(ResultDims(scatter_)),
        starts_(*scatter_.operands[scatter_.operands.size() / 2]),
        updates_(absl::MakeConstSpan(scatter_.operands).last(scatter_.operands.size() / 2)),
        update_dims_(updates_[0]->dims()),
        roles_(RolesOfUpdateDims(scatter_)) {}

  // A tile is one index of the independent dimensions, with lanes across each update's window.
  void WindowByWindow() const {
    const Dims independent = IndependentDims(scatter_, lanes_.target().traits().platform());
    const Dims sizes = Pick(update_dims_, independent);
    const bool has_owners = Product(sizes) == 1 && tile_.tiling.outer > 1;
    Index index(update_dims_.size());
    if (!has_owners) {
      PlaceEntries(lanes_.indices().Delinearize(tile_.line, sizes), independent, index);
    }
    const Dims window_dims = OtherDims(std::ssize(index), roles_.listing, independent);
    ForEachUpdate(index, [&](const Index& update) {
      if (!has_owners) FetchAhead(update, window_dims);
      const Values values = StartValues(update);
      ir_.If(has_owners ? IsOwn(values[0]) : ir_.Int(Type::kBool, 1), [&] {
        IfItFits(values, [&](const Index& start) { UpdateWindow(update, start, window_dims); });
      });
      lanes_.team().synchronize();
    });
  }

  // A thread has one vector of the window, in all updates.
  void ElementByElement() const {
    Dims space = update_dims_;
    for (int64_t d : roles_.listing) space[d] = 1;
    OnOwnVector(space, [&](const Index& index) {
      ForEachUpdate(index, [&](const Index& update) {
        IfItFits(StartValues(update), [&](const Index& start) { Update(update, start); });
      });
    });
  }

  // A thread has one vector of one update. If that is the first of a run, it applies the whole run.
  void RunByRun() const {
    const int64_t listing = roles_.listing[0];
    OnOwnVector(update_dims_, [&](const Index& index) {
      const Run run{index, StartValues(index),
                    ir_.Convert(lanes_.indices().Emit(index[listing]), Type::kI64)};
      const Value one = ir_.Index(1);
      const Value goes_on = Includes(run, run.first + one);
      ir_.If(~Includes(run, run.first - one), [&] {
        IfItFits(run.start, [&](const Index& start) {
          const Affine position = Position(index, start);
          Values once = lanes_.Widen(Apply(Load(position), tile_.evaluator.AllAt(updates_, index)),
                                     tile_.tiling.spread.width);
          tile_.Store(scatter_,
                      ir_.If(
                          goes_on, [&] { return ApplyRest(run, once); }, [&] { return once; }),
                      position);
        });
      });
    });
  }

  // A thread has one element of one update.
  void Atomically() const {
    OnOwnVector(update_dims_, [&](const Index& index) {
      IfItFits(StartValues(index), [&](const Index& start) {
        const Value update = tile_.evaluator.AllAt(updates_, index)[0];
        const Value place = ir_.Offset(tile_.results[0], update.type,
                                       lanes_.indices().EmitAddress(Position(index, start)).base);
        ir_.Assembly(AtomicUpdate(*SimpleReducer(*scatter_.callees[0]), scatter_.type()),
                     update.type == Type::kI64 ? "l,l,~{memory}" : "l,r,~{memory}", std::nullopt,
                     {place, update});
      });
    });
  }

 private:
  // Consecutive updates with one start.
  struct Run {
    Index index;
    Values start;
    Value first;
  };

  void OnOwnVector(const Dims& space, absl::FunctionRef<void(const Index&)> body) const {
    const int threads = tile_.tiling.threads;
    const int width = tile_.tiling.spread.width;
    const Turn turn = TurnAt(lanes_, tile_.line * threads + ThreadDigit(lanes_, 1, threads),
                             Product(space), width);
    ir_.If(turn.is_real, [&] {
      lanes_.OnVectors(width, [&] { body(lanes_.indices().Delinearize(turn.place, space)); });
    });
  }

  void ForEachUpdate(Index index, absl::FunctionRef<void(const Index&)> body) const {
    lanes_.ForEachIndex(Pick(update_dims_, roles_.listing), {},
                        [&](const Index& step, const Values&) {
                          PlaceEntries(step, roles_.listing, index);
                          body(index);
                          return Values{};
                        });
  }

  Value IsOwn(Value start) const {
    const Value stretch = ShiftRight(start, std::countr_zero<uint64_t>(tile_.tiling.group));
    return Equal(stretch & ir_.Index(tile_.tiling.outer - 1),
                 ir_.Convert(lanes_.indices().Emit(tile_.line), Type::kI64));
  }

  // The processor looks too few rows ahead to hide the misses in a large table.
  void FetchAhead(Index update, const Dims& window_dims) const {
    const int64_t width = ByteWidth(updates_[0]->type());
    const int64_t row_bytes = ScatterWindow(scatter_).back() * width;
    if (lanes_.target().is_gpu() || !lanes_.peels() || roles_.listing.empty() ||
        Product(dims_) / tile_.tiling.outer * width < kMinFetchedTableBytes ||
        row_bytes < kMinFetchedRowBytes ||
        Product(Pick(update_dims_, window_dims)) * width != row_bytes) {
      return;
    }
    const int64_t d = *std::ranges::max_element(roles_.listing, {},
                                                [&](int64_t each) { return update_dims_[each]; });
    const Value now = ir_.Convert(lanes_.indices().Emit(update[d]), Type::kI64);
    update[d] = lanes_.indices().Variable(
        Min(now + ir_.Index(kFetchDistance), ir_.Index(update_dims_[d] - 1)), update_dims_[d]);
    IfItFits(StartValues(update), [&](const Index& start) {
      const Value first = lanes_.indices().EmitAddress(Position(update, start)).base;
      const int64_t last = std::min(row_bytes, kMaxFetchedBytes) - 1;
      for (int64_t offset = 0; offset < last + kCacheLineBytes; offset += kCacheLineBytes) {
        const Value at = first * ir_.Index(width) + ir_.Index(std::min(offset, last));
        // For writing, into all levels of the cache for data.
        const auto number = [&](int value) { return ir_.Int(Type::kI32, value); };
        ir_.Call("llvm.prefetch", std::nullopt,
                 {ir_.Offset(tile_.results[0], Type::kI8, at), number(1), number(3), number(1)});
      }
    });
  }

  void UpdateWindow(Index update, const Index& start, const Dims& window_dims) const {
    Dims outer = Pick(update_dims_, window_dims);
    const int64_t last = outer.empty() ? 1 : std::exchange(outer.back(), 1);
    lanes_.ForEachIndex(outer, {}, [&](Index window, const Values&) {
      ForColumns(last, [&](const Affine& column) {
        if (!window.empty()) window.back() = column;
        PlaceEntries(window, window_dims, update);
        Update(update, start);
      });
      return Values{};
    });
  }

  // Among many updates, a masked access would span its neighbours' places, and wait for their
  // stores. So the end of a row goes by ever narrower whole vectors.
  void ForColumns(int64_t count, absl::FunctionRef<void(const Affine&)> body) const {
    if (!lanes_.peels()) return lanes_.ForLanes(count, body);
    const int widest = lanes_.WidthFor(count);
    int64_t done = count / widest > kMaxUnrolledVectors ? count - count % widest : 0;
    if (done > 0) lanes_.ForLanes(done, body);
    for (int width = widest; width > 0; width /= 2) {
      for (; done + width <= count; done += width) {
        lanes_.ForLanes(width, [&](const Affine& column) { body(column + done); });
      }
    }
  }

  Values StartValues(const Index& index) const {
    Values values;
    for (int64_t k = 0; k < std::ssize(attr_.index_map); ++k) {
      values.push_back(tile_.evaluator.IndexValue(
          starts_, Evaluator::StartIndexPlace(attr_, starts_.shape.rank(),
                                              Evaluator::BatchIndex(attr_, index), k)));
    }
    return values;
  }

  // As in XLA, a window that does not fit is dropped whole.
  void IfItFits(const Values& values, absl::FunctionRef<void(const Index& start)> then) const {
    const Dims window = ScatterWindow(scatter_);
    Index start(dims_.size());
    Value fits = ir_.Int(Type::kBool, 1);
    for (size_t k = 0; k < values.size(); ++k) {
      const int64_t d = attr_.index_map[k];
      const int64_t places = dims_[d] - window[d] + 1;
      fits = fits & ir_.Compare(Predicate::kULt, values[k], ir_.Index(places));
      start[d] = lanes_.indices().Variable(values[k], places);
    }
    ir_.If(fits, [&] { then(start); });
  }

  // In the results.
  Affine Position(const Index& index, const Index& start) const {
    Index target = Evaluator::WindowIndex(attr_, std::ssize(dims_), index);
    for (size_t d = 0; d < dims_.size(); ++d) target[d] = target[d] + start[d];
    return Linearize(target, dims_);
  }

  Values Load(const Affine& position) const {
    Values old;
    for (size_t i = 0; i < updates_.size(); ++i) {
      old = Concatenate(old, lanes_.Load(tile_.results[i], scatter_.operands[i]->type(), position));
    }
    return old;
  }

  Values Apply(const Values& old, const Values& update) const {
    return ApplyScalarComputation(lanes_.target(), *scatter_.callees[0], Concatenate(old, update));
  }

  void Update(const Index& index, const Index& start) const {
    const Affine position = Position(index, start);
    const Values old = Load(position);
    const Values update = tile_.evaluator.AllAt(updates_, index);
    const auto store = [&] { tile_.Store(scatter_, Apply(old, update), position); };
    if (!RarelyChanges()) return store();
    const bool is_maximum = SimpleReducer(*scatter_.callees[0]) == Opcode::kMaximum;
    ir_.If(~(is_maximum ? Less(update[0], old[0]) : Less(old[0], update[0])), store);
  }

  // Of many numbers for one place, few are a new extreme, and a plain comparison rules out the
  // rest.
  bool RarelyChanges() const {
    const std::optional<Opcode> simple = SimpleReducer(*scatter_.callees[0]);
    return !lanes_.target().is_gpu() &&
           (simple == Opcode::kMaximum || simple == Opcode::kMinimum) && IsFloat(scatter_.type()) &&
           Product(Pick(update_dims_, attr_.window_dims)) == 1 &&
           Product(update_dims_) >= kManyUpdatesPerPlace * Product(dims_);
  }

  Index IndexOf(const Run& run, Value number) const {
    const int64_t listing = roles_.listing[0];
    Index index = run.index;
    index[listing] = lanes_.indices().Variable(number, update_dims_[listing]);
    return index;
  }

  Value Includes(const Run& run, Value number) const {
    Value same = ir_.Compare(Predicate::kULt, number, ir_.Index(update_dims_[roles_.listing[0]]));
    const Values start = StartValues(IndexOf(run, Select(same, number, run.first)));
    for (size_t k = 0; k < start.size(); ++k) same = same & Equal(start[k], run.start[k]);
    return same;
  }

  // Several updates are fetched at a time. Those beyond the run's end are its first again.
  Values ApplyRest(const Run& run, const Values& once) const {
    const int batch = tile_.tiling.spread.unroll;
    Values state = ir_.Repeat(Concatenate(once, {run.first + ir_.Index(1)}), [&](Values folded) {
      const Value next = folded.back();
      folded.pop_back();
      Values included;
      std::vector<Values> fetched;
      fetched.reserve(batch);
      for (int i = 0; i < batch; ++i) included.push_back(Includes(run, next + ir_.Index(i)));
      for (int i = 0; i < batch; ++i) {
        fetched.push_back(tile_.evaluator.AllAt(
            updates_, IndexOf(run, Select(included[i], next + ir_.Index(i), run.first))));
      }
      for (int i = 0; i < batch; ++i) {
        folded = SelectEach(included[i], Apply(folded, fetched[i]), folded);
      }
      return Concatenate(folded, {next + ir_.Index(batch), included.back()});
    });
    state.pop_back();
    return state;
  }

  const TileContext& tile_;
  LaneBuilder& lanes_;
  Ir& ir_;
  const Instruction& scatter_;
  const IndexingAttr& attr_;
  const Dims& dims_;
  const Instruction& starts_;
  const absl::Span<Instruction* const> updates_;
  const Dims& update_dims_;
  const UpdateDimRoles roles_;
};

}  // namespace

void EmitScatterTile(const TileContext& tile) {
  const ScatterEmitter emitter(tile);
  switch (OrderOf(*tile.fusion.root(), tile.lanes.target().traits().platform())) {
    case ScatterOrder::kWindowByWindow:
      return emitter.WindowByWindow();
    case ScatterOrder::kElementByElement:
      return emitter.ElementByElement();
    case ScatterOrder::kRunByRun:
      return emitter.RunByRun();
    case ScatterOrder::kAtomic:
      return emitter.Atomically();
  }
}

}  // namespace thunkrt::codegen
