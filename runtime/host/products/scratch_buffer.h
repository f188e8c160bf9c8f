#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

#include "base/buffer_slice.h"

namespace thunkrt {

// Aligned memory that only grows, for one thread to use again and again.
class ScratchBuffer {
 public:
  // The contents are undefined.
  std::byte* Reserve(int64_t bytes) {
    if (bytes > capacity_) {
      data_.reset(static_cast<std::byte*>(::operator new(bytes, kAlignment)));
      capacity_ = bytes;
    }
    return data_.get();
  }

 private:
  static constexpr std::align_val_t kAlignment{kBufferAlignment};
  struct Delete {
    void operator()(std::byte* data) const { ::operator delete(data, kAlignment); }
  };

  std::unique_ptr<std::byte, Delete> data_;
  int64_t capacity_ = 0;
};

}  // namespace thunkrt
