#include "runtime/host/host_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/arithmetic.h"
#include "base/buffer_slice.h"

namespace thunkrt {
namespace {

constexpr int64_t kHugePageBytes = int64_t{2} << 20;

bool IsLarge(int64_t bytes) { return bytes >= kHugePageBytes / 2; }

// A last huge page is taken only if it is nearly filled. Otherwise small ones end the block.
int64_t MappedBytes(int64_t bytes) {
  const int64_t whole = RoundUp(bytes, kHugePageBytes);
  return whole - bytes <= kHugePageBytes / 8 ? whole : RoundUp(bytes, sysconf(_SC_PAGESIZE));
}

// The lowest limit that `file` gives in the group at `path` and in those above it.
int64_t GroupLimit(const char* mount, std::string path, const char* file) {
  int64_t lowest = std::numeric_limits<int64_t>::max();
  while (true) {
    int64_t limit = 0;
    if (std::ifstream in(absl::StrCat(mount, path, "/", file)); in >> limit) {
      lowest = std::min(lowest, limit);
    }
    const size_t slash = path.rfind('/');
    if (slash == std::string::npos) return lowest;
    path.resize(slash);
  }
}

}  // namespace

int64_t HostMemoryCapacity() {
  int64_t capacity = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  // Each line is "id:controllers:path"; version 2 of control groups names no controllers.
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() < 3) continue;
    if (fields[1].empty()) {
      capacity = std::min(capacity, GroupLimit("/sys/fs/cgroup", fields[2], "memory.max"));
    } else if (fields[1] == "memory") {
      capacity = std::min(capacity,
                          GroupLimit("/sys/fs/cgroup/memory", fields[2], "memory.limit_in_bytes"));
    }
  }
  return capacity;
}

std::byte* AllocateHostMemory(int64_t bytes) {
  if (!IsLarge(bytes)) {
    return static_cast<std::byte*>(
        std::aligned_alloc(kBufferAlignment, RoundUp(bytes, kBufferAlignment)));
  }
  // Huge pages need their own alignment, so map one too many and trim both ends.
  const int64_t size = MappedBytes(bytes);
  void* mapping = mmap(nullptr, size + kHugePageBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const auto address = reinterpret_cast<intptr_t>(mapping);
  const int64_t lead = RoundUp(address, kHugePageBytes) - address;
  std::byte* block = static_cast<std::byte*>(mapping) + lead;
  if (lead > 0) munmap(mapping, lead);
  munmap(block + size, kHugePageBytes - lead);
  madvise(block, size, MADV_HUGEPAGE);
  return block;
}

void FreeHostMemory(std::byte* block, int64_t bytes) {
  if (IsLarge(bytes)) {
    munmap(block, MappedBytes(bytes));
  } else {
    std::free(block);
  }
}

}  // namespace thunkrt
