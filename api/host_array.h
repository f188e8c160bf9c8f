#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>

#include "absl/types/span.h"
#include "base/shape.h"

namespace thunkrt {

// A row-major array in the host's memory. Its elements start uninitialised.
class HostArray {
 public:
  explicit HostArray(Shape shape)
      : shape_(std::move(shape)), data_(std::make_unique_for_overwrite<Bytes>(size())) {}

  const Shape& shape() const { return shape_; }
  absl::Span<std::byte> bytes() { return {data_.get(), size()}; }
  absl::Span<const std::byte> bytes() const { return {data_.get(), size()}; }

  // Element `index`, with the data seen as an array of T.
  template <typename T>
  T Get(int64_t index) const {
    T value;
    std::memcpy(&value, data_.get() + index * sizeof(T), sizeof(T));
    return value;
  }
  template <typename T>
  void Set(int64_t index, T value) {
    std::memcpy(data_.get() + index * sizeof(T), &value, sizeof(T));
  }

 private:
  using Bytes = std::byte[];  // NOLINT(modernize-avoid-c-arrays): a vector would fill with zeros.

  size_t size() const { return shape_.byte_size(); }

  Shape shape_;
  std::unique_ptr<Bytes> data_;
};

// `shape` with a leading axis of replicas.
inline Shape Stacked(const Shape& shape, int64_t replicas) {
  return Shape::Array(shape.type, Join({replicas}, shape.dims));
}

// Of an array of floats, or of complex numbers, which count as two.
inline double FloatAt(const HostArray& array, int64_t index) {
  const ElementType part = RealType(array.shape().type);
  uint64_t bits = 0;
  std::memcpy(&bits, &array.bytes()[index * ByteWidth(part)], ByteWidth(part));
  return DecodeFloat(part, bits);
}
inline int64_t FloatCount(const HostArray& array) {
  return std::ssize(array.bytes()) / ByteWidth(RealType(array.shape().type));
}

// Calls `visit` with a zero of the unsigned type that is `bytes` wide.
template <typename Visitor>
auto WithUnsignedType(int bytes, Visitor visit) {
  if (bytes == 1) return visit(uint8_t{});
  if (bytes == 2) return visit(uint16_t{});
  if (bytes == 4) return visit(uint32_t{});
  return visit(uint64_t{});
}

}  // namespace thunkrt
