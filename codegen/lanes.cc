#include "codegen/lanes.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "base/arithmetic.h"
#include "codegen/elements.h"
#include "codegen/elementwise.h"

namespace thunkrt::codegen {
namespace {

// Beyond this, picking lanes from whole vectors is no quicker than a gather.
constexpr int kMaxNearbyStride = 12;

Values LaneRanges(Values values, int first, int count) {
  for (Value& value : values) value = LaneRange(value, first, count);
  return values;
}

std::vector<int32_t> Counting(int count) {
  std::vector<int32_t> picks(count);
  std::iota(picks.begin(), picks.end(), 0);
  return picks;
}

}  // namespace

Value LaneRange(Value value, int first, int count) {
  if (value.lanes == 1) return value.ir->Splat(value, count);
  std::vector<int32_t> picks = Counting(count);
  for (int32_t& pick : picks) pick = (first + pick) % value.lanes;
  return value.ir->Shuffle(value, value, picks);
}

Value ByRegisters(const Target& target, Values arguments,
                  absl::FunctionRef<Value(const Values&)> function) {
  Ir& ir = *arguments[0].ir;
  const int lanes = std::ranges::max(arguments, {}, &Value::lanes).lanes;
  const int whole = target.traits().vector_lanes * 32 / BitWidth(arguments[0].type);
  const auto apply_to = [&](int first, int count) {
    Values parts = arguments;
    for (Value& part : parts) part = LaneRange(part, first, count);
    return ByRegisters(target, parts, function);
  };
  if (lanes < whole) return LaneRange(apply_to(0, whole), 0, lanes);
  if (lanes > whole) {
    const Value low = apply_to(0, lanes / 2);
    return ir.Shuffle(low, apply_to(lanes / 2, lanes / 2), Counting(lanes));
  }
  for (Value& argument : arguments) argument = ir.Splat(argument, lanes);
  return function(arguments);
}

Values CombineLanes(Values carried, absl::FunctionRef<Values(const Values&)> combine_pair) {
  for (int half = carried[0].lanes / 2; half > 0; half /= 2) {
    carried =
        combine_pair(Concatenate(LaneRanges(carried, 0, half), LaneRanges(carried, half, half)));
    for (Value& value : carried) value = value.ir->Splat(value, half);
  }
  return carried;
}

int LaneBuilder::WidthFor(int64_t size, int registers) const {
  const int lanes = target_.traits().vector_lanes;
  if (lanes == 1) return 1;
  // Several registers pay only if few of their lanes idle in the last round.
  int64_t width = int64_t{lanes} * registers;
  while (width > lanes && RoundUp(size, width) - size > size / 8) width /= 2;
  return static_cast<int>(std::min<uint64_t>(width, std::bit_ceil(static_cast<uint64_t>(size))));
}

Values LaneBuilder::Widen(Values values, int width) const {
  for (Value& value : values) value = ir_.Splat(value, width);
  return values;
}

Values LaneBuilder::ForEach(int64_t size, const Values& carried, Body body) {
  return ir_.For(ir_.Index(0), ir_.Index(size), ir_.Index(1),
                 width_ > 1 ? Widen(carried, width_) : carried,
                 [&](Value counter, const Values& values) {
                   return body(indices_.Variable(counter, size), values);
                 });
}

Values LaneBuilder::ForEachIndex(const Dims& dims, const Values& carried, IndexBody body) {
  if (dims.empty()) return body({}, carried);
  return ForEachIndex(
      {dims.begin(), dims.end() - 1}, carried, [&](Index index, const Values& outer) {
        return ForEach(dims.back(), outer, [&](const Affine& last, const Values& inner) {
          index.push_back(last);
          return body(index, inner);
        });
      });
}

Values LaneBuilder::ForLanes(Value begin, Value end, int64_t size, int width, const Values& carried,
                             Body body) {
  const Value step = ir_.Index(int64_t{width} * team_.threads);
  const int64_t looped = peels_ && size > width ? size - size % width : size;
  const Value loop_end = looped < size ? Min(end, ir_.Index(looped)) : end;
  Values results = ir_.For(begin + team_.thread, loop_end, step, Widen(carried, width),
                           [&](Value first, const Values& values) {
                             return OnLanes(first, loop_end, looped, width, values, body);
                           });
  if (looped == size) return results;
  return ir_.If(
      Less(loop_end, end),
      [&] { return OnLanes(ir_.Index(looped), ir_.Index(size), size, width, results, body); },
      [&] { return results; });
}

Values LaneBuilder::OnLanes(Value first, Value end, int64_t size, int width, const Values& carried,
                            Body body) {
  width_ = width;
  if (size % width != 0) mask_ = FirstLanes(Min(end - first, ir_.Index(width)), width);
  Values next = body(indices_.Lanes(first, width, size), carried);
  if (mask_) next = SelectEach(mask_, next, carried);
  width_ = 1;
  mask_ = {};
  return next;
}

void LaneBuilder::ForLanes(int64_t size, absl::FunctionRef<void(const Affine&)> body) {
  ForLanes(ir_.Index(0), ir_.Index(size), size, WidthFor(size), {},
           [&](const Affine& position, const Values&) {
             body(position);
             return Values{};
           });
}

Value LaneBuilder::FirstLanes(Value count, int width) {
  if (count.known == width) return {};
  return Less(ir_.Ramp(Type::kI32, width), ir_.Convert(count, Type::kI32));
}

void LaneBuilder::OnFirstLanes(Value count, int width,
                               absl::FunctionRef<void(const Affine&)> body) {
  mask_ = FirstLanes(count, width);
  OnVectors(width, [&] { body(indices_.Lanes(ir_.Index(0), width, count.known.value_or(width))); });
  mask_ = {};
}

void LaneBuilder::OnVectors(int width, absl::FunctionRef<void()> body) {
  const int outer = std::exchange(width_, width);
  body();
  width_ = outer;
}

Values LaneBuilder::Guard(Value condition, absl::FunctionRef<Values()> then,
                          const Values& otherwise) {
  const auto skip = [&] { return otherwise; };
  if (condition.lanes == 1) return ir_.If(condition, then, skip);
  const Value active = mask_ ? mask_ & condition : condition;
  // What the lanes have in common, such as the address of a scalar, is only sure to be valid if one
  // of them is active.
  return ir_.If(
      ir_.Any(active),
      [&] {
        const Value outer = std::exchange(mask_, active);
        const Values results = then();
        mask_ = outer;
        return SelectEach(condition, results, otherwise);
      },
      skip);
}

Value LaneBuilder::Pointer(Value buffer, Type type, const Address& address) {
  const Value first = ir_.Offset(buffer, type, address.base);
  Value offsets = address.scattered;
  if (!offsets && (address.lane_stride == 1 || width_ == 1)) return first;
  const bool is_far =
      std::abs(address.lane_stride) > std::numeric_limits<int32_t>::max() / 2 / width_;
  const Type offset_type = is_far ? Type::kI64 : offsets ? offsets.type : Type::kI32;
  const Value ramp = ir_.Ramp(offset_type, width_, address.lane_stride);
  return ir_.Offset(first, type, offsets ? ir_.Convert(offsets, offset_type) + ramp : ramp);
}

int LaneBuilder::Alignment(Type type, const Address& address, int64_t stride) const {
  if (!target_.is_gpu() || width_ == 1 || address.scattered || address.lane_stride != stride) {
    return 1;
  }
  return static_cast<int>(std::gcd(address.multiple * (BitWidth(type) / 8), kVectorBytes));
}

// Elements that lie close together are read with those between them, which beats a gather.
Value LaneBuilder::LoadNearby(Value buffer, Type type, const Address& address) {
  const int stride = static_cast<int>(address.lane_stride);
  const int lowest = std::min(0, (width_ - 1) * stride);
  const int span = (width_ - 1) * std::abs(stride) + 1;
  Value found;
  for (int covered = 0; covered < span; covered += width_) {
    // The last vector overlaps the one before it, so as not to pass the last element.
    const int start = lowest + std::min(covered, span - width_);
    std::vector<int32_t> picks = Counting(width_);
    std::vector<int32_t> lane_at_place(width_, width_);  // A lane of the all-false vector below.
    for (int lane = 0; lane < width_; ++lane) {
      const int place = lane * stride - start;
      if (place < 0 || place >= width_) continue;
      picks[lane] = width_ + place;
      lane_at_place[place] = lane;
    }
    const Value wanted =
        mask_ ? ir_.Shuffle(mask_, ir_.Splat(mask_.Int(0), width_), lane_at_place) : mask_;
    const Value piece =
        ir_.Load(ir_.Offset(buffer, type, address.base + ir_.Index(start)), type, width_, wanted);
    found = ir_.Shuffle(found ? found : piece, piece, picks);
  }
  return found;
}

Value LaneBuilder::LoadLanes(Value buffer, Type type, const Address& address) {
  const int64_t stride = address.lane_stride;
  if (!address.scattered && stride == 0) {
    return ir_.Load(ir_.Offset(buffer, type, address.base), type);
  }
  // AVX2 can mask loads of whole words, and AVX-512 any.
  const int lanes = target_.traits().vector_lanes;
  const bool can_mask = lanes >= (BitWidth(type) >= 32 ? 8 : 16);
  if (!target_.is_gpu() && !address.scattered && (can_mask || !mask_) && stride != 1 &&
      std::abs(stride) <= std::min(width_, kMaxNearbyStride)) {
    return LoadNearby(buffer, type, address);
  }
  // Loads at known distances are quicker than a gather, but far more code.
  if (peels_ && !address.scattered && stride != 1 && !mask_ && width_ <= lanes) {
    Values elements(width_);
    for (int lane = 0; lane < width_; ++lane) {
      elements[lane] =
          ir_.Load(ir_.Offset(buffer, type, address.base + ir_.Index(lane * stride)), type);
    }
    return ir_.Pack(elements);
  }
  return ir_.Load(Pointer(buffer, type, address), type, width_, mask_, Alignment(type, address, 1));
}

Values LaneBuilder::Load(Value buffer, ElementType type, const Affine& position) {
  const auto parts = static_cast<int64_t>(ComponentCount(type));
  Values element;
  for (int64_t part = 0; part < parts; ++part) {
    const Address address = indices_.EmitAddress(position * parts + part, target_.is_gpu());
    element.push_back(FromMemory(target_, LoadLanes(buffer, MemoryType(type), address), type));
  }
  return element;
}

Values LaneBuilder::Load(Value buffer, const Shape& array, const Affine& position) {
  // AVX-512 picks each lane from anywhere in two registers.
  const Type type = MemoryType(array.type);
  const int bits = BitWidth(type);
  const int entries = 2 * 512 / bits;
  if (!target_.traits().has_avx512() || bits < 32 || IsComplex(array.type) ||
      array.element_count() > entries || !indices_.IsScattered(position)) {
    return Load(buffer, array.type, position);
  }
  const Type word = IntegerType(bits);
  const Value table =
      ir_.Load(buffer, word, entries, FirstLanes(ir_.Index(array.element_count()), entries));
  const Value picked =
      ByRegisters(target_, {ir_.Convert(indices_.Emit(position), word)}, [&](const Values& picks) {
        const int half = entries / 2;
        return ir_.Call(
            bits == 32 ? "llvm.x86.avx512.vpermi2var.d.512" : "llvm.x86.avx512.vpermi2var.q.512",
            word, {LaneRange(table, 0, half), picks[0], LaneRange(table, half, half)}, half);
      });
  return {ir_.Bitcast(picked, type)};
}

// Lane l of part p goes to `first[l * parts.size() + p]`.
void LaneBuilder::StoreInterleaved(const Values& parts, Value first, int alignment) {
  const int count = static_cast<int>(parts.size());
  const int piece = count == 2 ? 2 * width_ : width_;
  for (int start = 0; start < count * width_; start += piece) {
    std::vector<int32_t> lanes = Counting(piece);
    for (int32_t& lane : lanes) lane = (start + lane) / count;
    Value mixed = parts[0];
    for (int part = 1; part < count; ++part) {
      std::vector<int32_t> picks = part == 1 ? lanes : Counting(piece);
      for (int i = 0; i < piece; ++i) {
        if ((start + i) % count == part) picks[i] = width_ + lanes[i];
      }
      mixed = ir_.Shuffle(mixed, parts[part], picks);
    }
    ir_.Store(mixed, ir_.Offset(first, mixed.type, ir_.Index(start)),
              mask_ ? ir_.Shuffle(mask_, mask_, lanes) : mask_, alignment);
  }
}

void LaneBuilder::Store(const Values& element, Value buffer, ElementType type,
                        const Affine& position) {
  const Type stored = MemoryType(type);
  const int64_t count = std::ssize(element);
  Values parts;
  for (Value part : element) parts.push_back(ir_.Splat(ToMemory(target_, part, type), width_));
  for (int64_t part = 0; part < count; ++part) {
    const Address address = indices_.EmitAddress(position * count + part, target_.is_gpu());
    if (count > 1 && width_ > 1 && !address.scattered && address.lane_stride == count) {
      return StoreInterleaved(parts, ir_.Offset(buffer, stored, address.base),
                              Alignment(stored, address, count));
    }
    ir_.Store(parts[part], Pointer(buffer, stored, address), mask_, Alignment(stored, address, 1));
  }
}

}  // namespace thunkrt::codegen
