// A sort never calls a comparator. Each element becomes a word with the leading bits of its keys
// above its position. Words are distinct, so any sort of them is stable. Where the bits that fit
// are equal, the next ones decide.
#include <vector>

#include "base/arithmetic.h"
#include "runtime/host/algorithms/entry_points.h"
#include "runtime/host/algorithms/resources.h"
#include "runtime/host/algorithms/sort_words.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {
namespace {

// Short lines go through each step together, in chunks of about this many elements.
constexpr int64_t kChunkElements = 1024;

constexpr uint64_t Ones(int bits) { return bits == 0 ? 0 : ~uint64_t{0} >> (64 - bits); }

// Calls `body` with an unsigned integer of that size.
void WithUnsigned(int bytes, const auto& body) {
  if (bytes == 1) return body(uint8_t{});
  if (bytes == 2) return body(uint16_t{});
  if (bytes == 4) return body(uint32_t{});
  body(uint64_t{});
}

void WithElement(int bytes, const auto& body) {
  if (bytes == 16) return body(Complex<double>{});
  WithUnsigned(bytes, body);
}

// Turns a key into its rank: an unsigned integer that sorts in the same way.
struct Key {
  Key(const SortOp::Key& key, ElementType type)
      : operand(key.operand), bytes(ByteWidth(type)), bits(BitWidth(type)) {
    if (IsFloat(type) || IsSigned(type)) sign = uint64_t{1} << (bits - 1);
    if (IsFloat(type)) magnitude = sign - 1;
    if (IsFloat(type) && !key.total_order) infinity = FormatOf(type).overflow();
    if (key.descending) inversion = Ones(bits);
  }

  // X is U or a vector of it.
  template <typename U, typename X>
  X Rank(X x) const {
    if (infinity != 0) {
      x = x == X(U(sign)) ? X{} : x;
      x = X(x & U(magnitude)) > X(U(infinity)) ? X(U(magnitude)) : x;
    }
    return x ^ (X(x & U(sign)) != X{} ? X(U(magnitude)) : X{}) ^ U(sign ^ inversion);
  }
  template <typename U>
  U Value(U rank) const {
    const U x = rank ^ U(sign ^ inversion);
    return (x & sign) != 0 ? x ^ U(magnitude) : x;
  }
  // Whether Value() cannot bring it back.
  template <typename U>
  bool IsLost(U x) const {
    return (x == U(sign)) | (U(x & magnitude) > U(infinity));
  }

  int32_t operand;
  int bytes;
  int bits;
  uint64_t sign = 0;
  uint64_t magnitude = 0;  // The bits that a negative float has inverted.
  uint64_t infinity = 0;   // Set if the zeros have one rank, and all NaNs another.
  uint64_t inversion = 0;
};

// Some bits of a key's rank, and where in a word they go.
struct Field {
  Key key;
  int from = 0;
  int bits = 0;
  int to = 0;
};
// The bits of the keys that fit in one word. Later digits are only sorted within ties.
using Digit = std::vector<Field>;

// The operands and the results of some lines that lie one after the other.
struct Chunk {
  void* const* operands;
  void* const* results;
  int64_t lines;
  ThreadPool& pool;
};

template <typename Word>
class Sorter {
 public:
  Sorter(const SortOp& op, int64_t chunk_lines, int position_bits)
      : op_(op),
        chunk_lines_(chunk_lines),
        position_bits_(position_bits),
        first_key_(op.keys[0], op.types[op.keys[0].operand]) {
    int room = 0;
    for (const SortOp::Key& each : op.keys) {
      const Key key(each, op.types[each.operand]);
      for (int left = key.bits; left > 0;) {
        if (room == 0) {
          digits_.emplace_back();
          room = 8 * sizeof(Word) - position_bits;
        }
        const int bits = std::min(left, room);
        left -= bits;
        room -= bits;
        digits_.back().push_back({key, left, bits, position_bits + room});
      }
    }
    for (const ElementType type : op.types) widths_.push_back(ByteWidth(type));
    for (const std::optional<int32_t>& source : op.sources) {
      widths_.push_back(source ? widths_[*source] : 4);
    }
  }

  void Run(void* const* buffers, int64_t begin, int64_t end, ThreadPool& pool) const {
    const size_t count = widths_.size();
    const size_t operands = op_.types.size();
    const auto length_of = [&](size_t i) { return i < operands ? op_.length : op_.kept; };
    // Lines that are not contiguous go through a copy.
    const bool copies = op_.inner > 1;
    const auto room_for = [&](size_t i) {
      return copies ? RoundUp(chunk_lines_ * length_of(i) * widths_[i], kVectorBytes) : 0;
    };
    int64_t room = 0;
    for (size_t i = 0; i < count; ++i) room += room_for(i);
    const Scratch<std::byte> copy(room);
    const Scratch<void*> places(static_cast<int64_t>(count));
    for (int64_t line = begin; line < end; line += chunk_lines_) {
      const int64_t lines = std::min(chunk_lines_, end - line);
      std::byte* next = copy.get();
      for (size_t i = 0; i < count; ++i) {
        places[i] =
            copies ? next : static_cast<std::byte*>(buffers[i]) + line * length_of(i) * widths_[i];
        next += room_for(i);
      }
      const auto move = [&](size_t i) {
        MoveLines(buffers[i], places[i], widths_[i], length_of(i), line, lines, i < operands);
      };
      for (size_t i = 0; copies && i < operands; ++i) move(i);
      Sort({places.get(), places.get() + operands, lines, chunk_lines_ == 1 ? pool : NoWorkers()});
      for (size_t i = operands; copies && i < count; ++i) move(i);
    }
  }

 private:
  void MoveLines(void* array, void* copy, int width, int64_t length, int64_t first, int64_t lines,
                 bool to_copy) const {
    const int64_t inner = op_.inner;
    WithElement(width, [&]<typename E>(E) {
      for (int64_t line = first; line < first + lines; ++line) {
        E* const strided = static_cast<E*>(array) + line / inner * length * inner + line % inner;
        E* const dense = static_cast<E*>(copy) + (line - first) * length;
        for (int64_t i = 0; to_copy && i < length; ++i) dense[i] = strided[i * inner];
        for (int64_t i = 0; !to_copy && i < length; ++i) strided[i * inner] = dense[i];
      }
    });
  }

  void Sort(const Chunk& chunk) const {
    const int64_t length = op_.length;
    const int64_t count = chunk.lines * length;
    const Scratch<Word> words(count);
    if (SelectsCandidates()) {
      for (int64_t line = 0; line < chunk.lines; ++line) {
        Word* const best = words.get() + line * op_.kept;
        SortFrom(0, chunk, best, FindCandidates(chunk, line * length, best));
      }
      return Deliver(chunk, words.get(), op_.kept);
    }

    const auto positions = static_cast<Word>(Ones(position_bits_));
    Share(chunk.pool, count, static_cast<double>(count) / 4, [&](int64_t begin, int64_t end) {
      Word* const part = words.get() + begin;
      for (int64_t i = 0; i < end - begin; ++i) part[i] = (begin + i) & positions;
      AddDigit(0, chunk, part, end - begin, [=](int64_t i) { return begin + i; });
    });
    // A vector that holds the end of one line would wait for the store of the line before.
    const bool is_short = length <= kMaxNetworkWords;
    const Scratch<Word> apart(is_short ? count : 0);
    Word* const sorted = is_short ? apart.get() : words.get();
    for (int64_t first = 0; first < count; first += length) {
      if (is_short) {
        SortByNetwork(words.get() + first, sorted + first, length);
      } else {
        SortWords(sorted + first, length, chunk.pool);
      }
      BreakTies(0, chunk, sorted + first, length);
    }
    if (position_bits_ == 0) return DeliverKeys(chunk, sorted);
    Deliver(chunk, sorted, length);
  }

  // Sets those bits of each word i, from the element at position(i).
  void AddDigit(size_t digit, const Chunk& chunk, Word* words, int64_t count,
                const auto& position) const {
    for (const Field field : digits_[digit]) {
      WithUnsigned(field.key.bytes, [&]<typename U>(U) {
        const U* const keys = static_cast<const U*>(chunk.operands[field.key.operand]);
        const auto mask = static_cast<U>(Ones(field.bits));
        const Field f = field;
        for (int64_t i = 0; i < count; ++i) {
          words[i] |= static_cast<Word>(f.key.Rank<U>(keys[position(i)]) >> f.from & mask) << f.to;
        }
      });
    }
  }

  // Of the words, only the positions are read.
  void SortFrom(size_t digit, const Chunk& chunk, Word* words, int64_t count) const {
    const auto positions = static_cast<Word>(Ones(position_bits_));
    for (int64_t i = 0; i < count; ++i) words[i] &= positions;
    AddDigit(digit, chunk, words, count, [=](int64_t i) { return words[i] & positions; });
    SortWords(words, count, chunk.pool);
    BreakTies(digit, chunk, words, count);
  }

  void BreakTies(size_t digit, const Chunk& chunk, Word* words, int64_t count) const {
    if (digit + 1 == digits_.size()) return;
    for (int64_t begin = 0, end = 1; end < count; begin = end++) {
      while (end < count && (words[begin] ^ words[end]) >> position_bits_ == 0) ++end;
      if (end - begin > 1) SortFrom(digit + 1, chunk, words + begin, end - begin);
    }
  }

  // For a top-k, a line is dealt into this many groups.
  int64_t GroupCount() const {
    const int64_t lanes = kVectorBytes / first_key_.bytes;
    // Several vectors of them do not wait for one another.
    return RoundUp(std::max(op_.kept + op_.kept / 2, std::min(op_.length / 256, 8 * lanes)), lanes);
  }
  bool SelectsCandidates() const { return op_.keys.size() == 1 && op_.length >= 4 * GroupCount(); }

  // The best of the groups are different elements, so the k-th best of them is a bar that all the
  // top k reach, and few others. Gives the positions of those that do, and returns their number.
  int64_t FindCandidates(const Chunk& chunk, int64_t first, Word* found) const {
    const Key key = first_key_;
    const int64_t length = op_.length;
    const int64_t groups = GroupCount();
    int64_t count = 0;
    WithUnsigned(key.bytes, [&]<typename U>(U) {
      const U* const keys = static_cast<const U*>(chunk.operands[key.operand]) + first;
      const Scratch<U> best(groups);
      for (int64_t g = 0; g < groups; g += kLanes<U>) Store(&best[g], ~Vector<U>{});
      for (int64_t i = 0, g = 0; i + kLanes<U> <= length; i += kLanes<U>) {
        Store(&best[g], Min(Load(&best[g]), key.Rank<U>(Load(keys + i))));
        g = g + kLanes<U> == groups ? 0 : g + kLanes<U>;
      }
      const Scratch<std::common_type_t<U, uint32_t>> order(groups);
      for (int64_t g = 0; g < groups; ++g) order[g] = best[g];
      SortWords(order.get(), groups, chunk.pool);
      const auto bar = static_cast<U>(order[op_.kept - 1]);

      int64_t ties = 0;  // Only the first k of those that equal the bar can matter.
      ForVectors<U>(0, length, [&](int64_t i, const auto& memory) {
        const Vector<U> ranks = key.Rank<U>(memory.Load(keys + i));
        uint64_t passed = Bits(ranks <= bar);
        if (passed == 0) return;
        if (length - i < kLanes<U>) passed &= Ones(static_cast<int>(length - i));
        const uint64_t tied = passed & Bits(ranks == bar);
        if (ties >= op_.kept) passed &= ~tied;
        ties += std::popcount(tied);
        for (; passed != 0; passed &= passed - 1) {
          found[count++] = first + i + std::countr_zero(passed);
        }
      });
    });
    return count;
  }

  // `stride` is from one line's words to the next one's.
  void Deliver(const Chunk& chunk, const Word* words, int64_t stride) const {
    const auto positions = static_cast<Word>(Ones(position_bits_));
    const int64_t lines = chunk.lines;
    const int64_t kept = op_.kept;
    const int64_t length = op_.length;
    for (size_t r = 0; r < op_.sources.size(); ++r) {
      const auto fill = [&]<typename E>(E* out, const auto& element) {
        Share(chunk.pool, kept, static_cast<double>(kept) / 2, [=](int64_t begin, int64_t end) {
          for (int64_t line = 0; line < lines; ++line) {
            for (int64_t i = begin; i < end; ++i) {
              out[line * kept + i] = element(words[line * stride + i] & positions, line);
            }
          }
        });
      };
      const std::optional<int32_t>& source = op_.sources[r];
      if (!source) {
        fill(static_cast<int32_t*>(chunk.results[r]), [=](int64_t position, int64_t line) {
          return static_cast<int32_t>(position - line * length);
        });
        continue;
      }
      WithElement(widths_[*source], [&]<typename E>(E) {
        const E* const in = static_cast<const E*>(chunk.operands[*source]);
        fill(static_cast<E*>(chunk.results[r]),
             [=](int64_t position, int64_t /*line*/) { return in[position]; });
      });
    }
  }

  // Where the keys are all that is wanted, the words are just their ranks.
  void DeliverKeys(const Chunk& chunk, const Word* words) const {
    const Key key = first_key_;
    const int shift = digits_[0][0].to;
    const int64_t length = op_.length;
    const int64_t count = chunk.lines * length;
    WithUnsigned(key.bytes, [&]<typename U>(U) {
      const U* const in = static_cast<const U*>(chunk.operands[key.operand]);
      U* const out = static_cast<U*>(chunk.results[0]);
      U lost = 0;
      for (int64_t i = 0; i < count; ++i) out[i] = key.Value(static_cast<U>(words[i] >> shift));
      for (int64_t i = 0; key.infinity != 0 && i < count; ++i) lost |= key.IsLost(in[i]);
      // The zeros, and the NaNs, keep their bits and their order.
      for (int64_t first = 0; lost != 0 && first < count; first += length) {
        for (const U special : {U{0}, static_cast<U>(key.magnitude)}) {
          const U rank = key.Rank<U>(special);
          int64_t next = std::lower_bound(words + first, words + first + length,
                                          static_cast<Word>(rank) << shift) -
                         words;
          for (int64_t i = first; i < first + length; ++i) {
            if (key.Rank<U>(in[i]) == rank) out[next++] = in[i];
          }
        }
      }
    });
  }

  SortOp op_;
  int64_t chunk_lines_;
  int position_bits_;  // Positions count from the start of the chunk.
  Key first_key_;
  std::vector<Digit> digits_;
  std::vector<int> widths_;  // Of the operands, then of the results.
};

template <typename Word>
Algorithm PrepareSorter(const SortOp& op, int64_t chunk_lines, int position_bits) {
  const int64_t lines = op.outer * op.inner;
  const int64_t nanoseconds = lines * (op.length / 4 + 4 * op.kept + 10);
  const auto run = [=, sorter = Sorter<Word>(op, chunk_lines, position_bits)](void* const* buffers,
                                                                              ThreadPool& pool) {
    ShareDivisible(pool, lines, static_cast<double>(nanoseconds),
                   [&](int64_t begin, int64_t end) { sorter.Run(buffers, begin, end, pool); });
  };
  return {run, nanoseconds};
}

}  // namespace
}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE

thunkrt::Algorithm thunkrt::THUNKRT_ISA::Prepare(const SortOp& op) {
  const int64_t chunk_lines = std::max<int64_t>(kChunkElements / op.length, 1);
  const bool wants_only_keys = op.keys.size() == 1 && op.sources.size() == 1 &&
                               op.sources[0] == op.keys[0].operand && op.kept == op.length;
  const int position_bits =
      wants_only_keys ? 0 : std::bit_width(static_cast<uint64_t>(chunk_lines * op.length - 1));
  int64_t bits = position_bits;
  for (const SortOp::Key& key : op.keys) bits += BitWidth(op.types[key.operand]);
  return bits <= 32 ? PrepareSorter<uint32_t>(op, chunk_lines, position_bits)
                    : PrepareSorter<uint64_t>(op, chunk_lines, position_bits);
}
