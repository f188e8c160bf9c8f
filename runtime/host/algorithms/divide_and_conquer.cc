// Cuppen's method for eigenvalues, and Gu and Eisenstat's for singular values. In the vectors of
// its two halves, a matrix is diagonal but for one row or one term of rank one, z. What z leaves
// alone is *deflated*: it is done already. The secular equation gives the rest.
#include "runtime/host/algorithms/divide_and_conquer.h"

#include <cmath>
#include <numeric>
#include <vector>

#include "runtime/host/algorithms/multiply.h"
#include "runtime/host/algorithms/secular.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {
namespace {

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  int64_t middle() const { return begin + size() / 2; }
};

// The halves in which a vector has elements.
enum Support : uint8_t { kFirstHalf, kBothHalves, kSecondHalf };

// Joins two halves. Rows and columns count from the start of the first.
template <typename R>
class Merge {
 public:
  // For eigenvalues, `left` is empty. A bidiagonal block may have one column more than rows, and
  // `right` then ends in a null vector.
  Merge(double* values, int64_t count, int64_t split, const Matrix<R>& left, const Matrix<R>& right)
      : values_(values),
        count_(count),
        split_(split),
        singular_(left.rows > 0),
        left_(left),
        right_(right),
        numbers_(7, count + 1),
        z_(numbers_.Row(0)),
        rows_(count),
        supports_(count) {
    for (int64_t i = 0; i < count; ++i) supports_[i] = i < split ? kFirstHalf : kSecondHalf;
  }

  // The halves' diagonal elements next to `coupling` must have been lessened by its magnitude.
  void JoinTridiagonal(double coupling, ThreadPool& pool) {
    if (!Normalize(2 * std::abs(coupling))) return;
    const double root = std::sqrt(std::abs(coupling) / scale_);
    for (int64_t i = 0; i < count_; ++i) {
      z_[i] = i < split_ ? root * right_.Row(i)[split_ - 1]
                         : std::copysign(root, coupling) * right_.Row(i)[split_];
    }
    // An element of z changes the matrix by its product with the norm of z.
    Deflate(kTolerance / (std::numbers::sqrt2 * root), -1);
    Finish(pool);
  }

  // The row between the halves, which is the last before `split`, holds these two.
  void JoinBidiagonal(double alpha, double beta, ThreadPool& pool) {
    const int64_t middle = split_ - 1;
    values_[middle] = 0;
    if (!Normalize(std::max(std::abs(alpha), std::abs(beta)))) return;
    for (int64_t i = 0; i < right_.rows; ++i) {
      z_[i] = i < split_ ? alpha / scale_ * right_.Row(i)[middle]
                         : beta / scale_ * right_.Row(i)[split_];
    }
    if (right_.rows > count_ && z_[count_] != 0) Gather(count_, middle, {right_});
    supports_[middle] = kBothHalves;
    if (std::abs(z_[middle]) < kTolerance) z_[middle] = kTolerance;
    Deflate(kTolerance, middle);
    Finish(pool);
  }

 private:
  static constexpr double kTolerance = 2 * std::numeric_limits<R>::epsilon();
  static constexpr double kRootTolerance = sizeof(R) == 4 ? 1e-10 : 2 * kTolerance;

  // Returns false if there is nothing to join.
  bool Normalize(double coupling) {
    scale_ = PowerOfTwoNear<double>(std::max(coupling, LargestPart(values_, count_)));
    return coupling >= std::numeric_limits<double>::min();
  }

  // Rotates two vectors, so that one has all of their z.
  void Gather(int64_t from, int64_t to, std::initializer_list<Matrix<R>> bases) {
    const double length = std::hypot(z_[from], z_[to]);
    const auto c = static_cast<R>(z_[to] / length);
    const auto s = static_cast<R>(z_[from] / length);
    z_[to] = length;
    for (const Matrix<R>& basis : bases) {
      R* const x = basis.Row(to);
      R* const y = basis.Row(from);
      ForVectors<R>(0, basis.columns, [&](int64_t j, const auto& memory) {
        const Vector<R> old = memory.Load(x + j);
        memory.Store(x + j, c * old + s * memory.Load(y + j));
        memory.Store(y + j, c * memory.Load(y + j) - s * old);
      });
    }
  }

  // Lists the rows that stay, by increasing value. `pinned` comes first, unless it is -1.
  void Deflate(double least_z, int64_t pinned) {
    int64_t candidates = 0;
    if (pinned >= 0) rows_[candidates++] = pinned;
    const int64_t first = kept_ = candidates;
    for (int64_t i = 0; i < count_; ++i) {
      if (i != pinned && std::abs(z_[i]) > least_z) rows_[candidates++] = i;
    }
    std::sort(&rows_[first], &rows_[candidates],
              [&](int64_t a, int64_t b) { return values_[a] < values_[b]; });
    for (int64_t i = first; i < candidates; ++i) {
      const int64_t row = rows_[i];
      if (kept_ > first && values_[row] - values_[rows_[kept_ - 1]] <= kTolerance * scale_) {
        const int64_t previous = rows_[--kept_];
        Gather(previous, row, {left_, right_});
        if (supports_[previous] != supports_[row]) supports_[row] = kBothHalves;
      }
      rows_[kept_++] = row;
    }
  }

  void Finish(ThreadPool& pool) {
    if (kept_ == 0) return;
    const SecularEquation equation{kept_,           singular_,       numbers_.Row(1),
                                   numbers_.Row(2), numbers_.Row(3), numbers_.Row(4)};
    for (int64_t i = 0; i < kept_; ++i) {
      equation.d[i] = values_[rows_[i]] / scale_;
      equation.z[i] = z_[rows_[i]];
    }
    if (singular_ && kept_ > 1) equation.d[1] = std::max(equation.d[1], kTolerance / 2);
    SolveSecular(equation, kRootTolerance, pool);

    // In order of their support, the old vectors have two blocks of zeros that products can skip.
    SecularEquation grouped = equation;
    grouped.d = numbers_.Row(5);
    grouped.z = numbers_.Row(6);
    const Scratch<int64_t> order(kept_);
    std::array<int64_t, 3> ends;
    int64_t next = 0;
    for (const Support support : {kFirstHalf, kBothHalves, kSecondHalf}) {
      for (int64_t i = 0; i < kept_; ++i) {
        if (supports_[rows_[i]] != support) continue;
        grouped.d[next] = equation.d[i];
        grouped.z[next] = equation.z[i];
        order[next++] = rows_[i];
      }
      ends[support] = next;
    }
    const Scratch<Range> moves(kept_);
    const int64_t move_count = PlanMoves(moves.get());
    for (const bool is_left : {false, true}) {
      const Matrix<R>& basis = is_left ? left_ : right_;
      if (basis.rows == 0) continue;
      const auto copy_row = [&](int64_t row, R* to) {
        std::copy_n(basis.Row(row), basis.columns, to);
      };
      const WorkMatrix<R> old(kept_, basis.columns);
      const WorkMatrix<R> mixture(kept_, kept_);
      Share(pool, kept_, PassNanoseconds<double>(kept_ * count_), [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          copy_row(order[i], old.Row(i));
          FindVector(grouped, i, is_left, mixture.Row(i));
        }
      });
      for (int64_t i = 0; i < move_count; ++i) copy_row(moves[i].begin, basis.Row(moves[i].end));
      const auto combine = [&](Range sources, Range columns) {
        Multiply(mixture.Block(0, sources.begin, kept_, sources.size()),
                 old.From(sources.begin, columns.begin),
                 basis.Block(0, columns.begin, kept_, columns.size()), Update::kSet, pool);
      };
      if (basis.columns <= kLanes<R>) {
        combine({0, kept_}, {0, basis.columns});
      } else {
        combine({0, ends[kBothHalves]}, {0, split_});
        combine({ends[kFirstHalf], kept_}, {split_, basis.columns});
      }
    }
    for (int64_t i = 0; i < move_count; ++i) values_[moves[i].end] = values_[moves[i].begin];
    for (int64_t i = 0; i < kept_; ++i) {
      const double origin = equation.origins[i];
      const double offset = equation.offsets[i];
      values_[i] = scale_ * (singular_ ? std::sqrt(origin * origin + offset) : origin + offset);
    }
  }

  // The new vectors take the first rows. Lists where the deflated ones among those go instead.
  int64_t PlanMoves(Range* moves) const {
    const Scratch<bool> stays(count_);
    std::fill_n(stays.get(), count_, false);
    for (int64_t i = 0; i < kept_; ++i) stays[rows_[i]] = true;
    int64_t count = 0;
    for (int64_t from = 0, to = kept_; from < kept_; ++from) {
      if (stays[from]) continue;
      while (!stays[to]) ++to;
      moves[count++] = {from, to++};
    }
    return count;
  }

  // In terms of the old vectors.
  static void FindVector(const SecularEquation equation, int64_t root, bool is_left, R* out) {
    using V = Vector<double>;
    const double origin = equation.origins[root];
    const double offset = equation.offsets[root];
    const auto elements = [&](int64_t j, const auto& memory) {
      const V d = memory.Load(equation.d + j);
      const V z = memory.Load(equation.z + j);
      const V right = z / (equation.Gap(d, origin) - offset);
      const V x = !is_left ? right : d == 0 ? -1 : d * right;
      return Iota<V>() < static_cast<double>(equation.count - j) ? x : 0;
    };
    V squares{};
    ForVectors<double>(0, equation.count, [&](int64_t j, const auto& memory) {
      const V x = elements(j, memory);
      squares += x * x;
    });
    const double factor = 1 / Sqrt(SumOfLanes(squares));
    ForVectors<double>(0, equation.count, [&](int64_t j, const auto& memory) {
      const auto x = __builtin_convertvector(elements(j, memory) * factor, Lanes<R, kWidth<V>>);
      std::memcpy(out + j, &x, sizeof(x));
    });
  }

  double* const values_;
  const int64_t count_;
  const int64_t split_;
  const bool singular_;
  const Matrix<R> left_;
  const Matrix<R> right_;
  const WorkMatrix<double> numbers_;
  double* const z_;  // By row, like `supports_`.
  const Scratch<int64_t> rows_;
  const Scratch<Support> supports_;
  int64_t kept_ = 0;
  double scale_ = 1;  // Of the values, against z and the secular equation.
};

// Halves [0, n) until the parts are no longer than `atom`, leaving out `gap` rows in each middle.
// Then calls `merge` on each range that it has halved, after its parts.
void MergeUpwards(int64_t n, int64_t atom, int64_t gap, ThreadPool& pool,
                  absl::FunctionRef<void(Range)> merge) {
  std::vector<std::vector<Range>> levels;
  for (std::vector<Range> level = {{0, n}}; n > atom && !level.empty();) {
    levels.push_back(std::exchange(level, {}));
    for (const Range& range : levels.back()) {
      for (const Range part :
           {Range{range.begin, range.middle()}, {range.middle() + gap, range.end}}) {
        if (part.size() > atom) level.push_back(part);
      }
    }
  }
  for (; !levels.empty(); levels.pop_back()) {
    const std::vector<Range>& level = levels.back();
    const auto size = static_cast<double>(level[0].size());
    ShareDivisible(pool, std::ssize(level),
                   static_cast<double>(n) * (100 + size * (3 + size / 200)),
                   [&](int64_t begin, int64_t end) {
                     for (int64_t i = begin; i < end; ++i) merge(level[i]);
                   });
  }
}

}  // namespace

template <typename R>
void DecomposeTridiagonal(const Diagonals& diagonals, const Matrix<R>& vectors, ThreadPool& pool) {
  const auto [d, e] = diagonals;
  SetToIdentity(vectors);
  for (int64_t i = 0; i + 1 < vectors.rows; ++i) {
    d[i] -= std::abs(e[i]);
    d[i + 1] -= std::abs(e[i]);
  }
  MergeUpwards(vectors.rows, 1, 0, pool, [&](Range range) {
    const int64_t size = range.size();
    Merge<R>(d + range.begin, size, size / 2, {},
             vectors.Block(range.begin, range.begin, size, size))
        .JoinTridiagonal(e[range.middle() - 1], pool);
  });
}

template <typename R>
void DecomposeBidiagonal(const Diagonals& diagonals, const Matrix<R>& left, const Matrix<R>& right,
                         ThreadPool& pool) {
  const auto [d, e] = diagonals;
  SetToIdentity(left);
  SetToIdentity(right);
  MergeUpwards(left.rows, 0, 1, pool, [&](Range range) {
    const int64_t first = range.begin;
    const int64_t size = range.size();
    const int64_t columns = range.end < left.rows ? size + 1 : size;
    Merge<R>(d + first, size, size / 2 + 1, left.Block(first, first, size, size),
             right.Block(first, first, columns, columns))
        .JoinBidiagonal(d[range.middle()], e[range.middle()], pool);
  });
}

#define THUNKRT_INSTANTIATE(R)                                                            \
  template void DecomposeTridiagonal(const Diagonals&, const Matrix<R>&, ThreadPool&);    \
  template void DecomposeBidiagonal(const Diagonals&, const Matrix<R>&, const Matrix<R>&, \
                                    ThreadPool&);
THUNKRT_INSTANTIATE(float)
THUNKRT_INSTANTIATE(double)

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
