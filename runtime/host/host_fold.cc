#include "runtime/host/host_fold.h"

#include <algorithm>
#include <cstring>
#include <tuple>
#include <type_traits>
#include <utility>

#include "base/arithmetic.h"
#include "base/status.h"
#include "runtime/host/parallel.h"

namespace thunkrt {
namespace {

// A source this large stays in the first-level cache while it is copied to many destinations.
constexpr int64_t kPieceBytes = 16 << 10;
// Where a job has so many places that a piece of each outweighs this, pieces shrink, down to a
// page, so that there are enough to share.
constexpr int64_t kPieceBytesOfAllPlaces = 256 << 10;
constexpr int64_t kMinPieceBytes = 4 << 10;
// Roughly, of the last level.
constexpr int64_t kCacheBytes = 24 << 20;
// What a place costs apart from its bytes.
constexpr int64_t kPlaceNanoseconds = 2;

struct Rows {
  DevicePointer start;
  int64_t stride;
};

Rows RowsAt(const AddressTable& addresses, const Fold::Place& place, int64_t row, int64_t byte) {
  const int64_t offset = place.offset + row * place.row_stride + byte;
  return {addresses.Find(place.position, {place.allocation, offset}), place.row_stride};
}

void CopyRows(Rows destination, Rows source, int64_t rows, auto bytes) {
  for (int64_t row = 0; row < rows; ++row) {
    std::memcpy(destination.start + row * destination.stride, source.start + row * source.stride,
                bytes);
  }
}

// Passes the commonest small sizes as constants, which turn a call of memcpy into a move.
void WithSize(int64_t bytes, const auto& copy) {
  switch (bytes) {
    case 4:
      return copy(std::integral_constant<int64_t, 4>());
    case 8:
      return copy(std::integral_constant<int64_t, 8>());
    case 16:
      return copy(std::integral_constant<int64_t, 16>());
    default:
      return copy(bytes);
  }
}

}  // namespace

HostFold::HostFold(const Fold& fold)
    : kernel_(fold.kernel),
      destination_width_(fold.destination_width),
      block_bytes_(fold.row_length * fold.destination_width) {
  bool contiguous = true;
  const auto add = [&](const std::vector<Fold::Place>& places, int width) {
    for (const Fold::Place& place : places) {
      contiguous &= place.row_stride == fold.row_length * width;
    }
    places_.insert(places_.end(), places.begin(), places.end());
    return Places{std::ssize(places_) - std::ssize(places), std::ssize(places)};
  };
  for (const Fold::Job& job : fold.jobs) {
    const Places destinations = add(job.destinations, fold.destination_width);
    AddJobs(job.pattern, destinations, add(job.sources, fold.source_width),
            fold.row_length * fold.source_width);
  }
  const auto cost = [&](int width) {
    return kPlaceNanoseconds + MemoryNanoseconds(fold.rows * fold.row_length * width);
  };
  int64_t at_once = 0;
  for (const Job& job : jobs_) {
    nanoseconds_ += job.sources.count * cost(fold.source_width) +
                    (job.joins ? job.sources : job.destinations).count * cost(destination_width_);
    at_once += job.destinations.count + (job.joins ? 1 : job.sources.count);
  }
  CutIntoPieces(contiguous ? 1 : fold.rows, (contiguous ? fold.rows : 1) * fold.row_length,
                CeilDiv(at_once, std::ssize(jobs_)));
}

void HostFold::AddJobs(Fold::Pattern pattern, Places destinations, Places sources,
                       int64_t source_block) {
  using enum Fold::Pattern;
  if (pattern == kPlain) return jobs_.push_back({destinations, sources});
  // Each long block is read once for all. Short ones would have the workers write the same lines.
  if (pattern == kGather && (block_bytes_ >= kMinPieceBytes || destinations.count == 1)) {
    for (int64_t j = 0; j < sources.count; ++j) {
      jobs_.push_back(
          {{destinations.first, destinations.count, j * block_bytes_}, {sources.first + j, 1}});
    }
    return;
  }
  // Target by target, so that a worker fills the results that it goes on to use.
  for (int64_t i = 0; i < destinations.count; ++i) {
    sources.shift = pattern == kGather ? 0 : i * source_block;
    jobs_.push_back({{destinations.first + i, 1}, sources, pattern != kScatter});
  }
}

void HostFold::CutIntoPieces(int64_t rows, int64_t row_length, int64_t places_per_job) {
  const int64_t bytes =
      std::clamp(kPieceBytesOfAllPlaces / places_per_job, kMinPieceBytes, kPieceBytes);
  const int64_t length = RoundUp(bytes / destination_width_, kHostFoldStep);
  const int64_t height = std::max<int64_t>(1, length / row_length);
  for (int64_t row = 0; row < rows; row += height) {
    for (int64_t begin = 0; begin < row_length; begin += length) {
      pieces_.push_back(
          {row, std::min(height, rows - row), begin, std::min(begin + length, row_length)});
    }
  }
}

void HostFold::Bind(const KernelLibrary& library) {
  if (kernel_ == kNoKernel) return;
  function_ = reinterpret_cast<HostFoldKernel>(library.kernels[kernel_].host_function);
  CHECK(function_ != nullptr);
}

void HostFold::Run(const AddressTable& addresses, ThreadPool& pool, bool& backward) const {
  const int64_t pieces = std::ssize(pieces_);
  const int64_t items = std::ssize(jobs_) * pieces;
  const bool is_large = nanoseconds_ > MemoryNanoseconds(kCacheBytes);
  if (is_large) backward = !backward;
  const auto run_range = [&](int64_t begin, int64_t end, int /*worker*/) {
    if (is_large && backward) std::tie(begin, end) = std::pair(items - end, items - begin);
    const Job* job = &jobs_[begin / pieces];
    int64_t piece = begin % pieces;
    for (int64_t item = begin; item < end; ++item) {
      if (job->joins) {
        Join(addresses, *job, pieces_[piece]);
      } else if (function_ != nullptr && job->sources.count > 0) {
        RunKernel(addresses, *job, pieces_[piece]);
      } else {
        CopyOrZero(addresses, *job, pieces_[piece]);
      }
      if (++piece == pieces) {
        piece = 0;
        ++job;
      }
    }
  };
  ForRanges(pool, items, nanoseconds_, run_range);
}

void HostFold::RunKernel(const AddressTable& addresses, const Job& job, const Piece& piece) const {
  void** arguments = ArgumentSpace(job.destinations.count + job.sources.count);
  for (int64_t row = piece.first_row; row < piece.first_row + piece.rows; ++row) {
    void** next = arguments;
    for (const auto& [first, count, shift] : {job.destinations, job.sources}) {
      for (int64_t i = first; i < first + count; ++i) {
        *next++ = RowsAt(addresses, places_[i], row, shift).start;
      }
    }
    function_(arguments, job.destinations.count, job.sources.count, piece.begin, piece.end);
  }
}

void HostFold::Join(const AddressTable& addresses, const Job& job, const Piece& piece) const {
  const int64_t start = piece.begin * destination_width_;
  Rows destination = RowsAt(addresses, places_[job.destinations.first], piece.first_row, start);
  WithSize((piece.end - piece.begin) * destination_width_, [&](auto bytes) {
    for (const Fold::Place& place :
         absl::MakeSpan(places_).subspan(job.sources.first, job.sources.count)) {
      CopyRows(destination, RowsAt(addresses, place, piece.first_row, job.sources.shift + start),
               piece.rows, bytes);
      destination.start += block_bytes_;
    }
  });
}

void HostFold::CopyOrZero(const AddressTable& addresses, const Job& job, const Piece& piece) const {
  const auto rows_at = [&](const Places& places, int64_t i) {
    return RowsAt(addresses, places_[places.first + i], piece.first_row,
                  places.shift + piece.begin * destination_width_);
  };
  const int64_t bytes = (piece.end - piece.begin) * destination_width_;
  if (job.sources.count > 0) {
    const Rows source = rows_at(job.sources, 0);
    return WithSize(bytes, [&](auto size) {
      for (int64_t i = 0; i < job.destinations.count; ++i) {
        CopyRows(rows_at(job.destinations, i), source, piece.rows, size);
      }
    });
  }
  for (int64_t i = 0; i < job.destinations.count; ++i) {
    const Rows destination = rows_at(job.destinations, i);
    for (int64_t row = 0; row < piece.rows; ++row) {
      std::memset(destination.start + row * destination.stride, 0, bytes);
    }
  }
}

}  // namespace thunkrt
