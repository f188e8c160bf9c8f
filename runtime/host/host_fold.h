#pragma once

#include <cstdint>
#include <vector>

#include "base/thread_pool.h"
#include "runtime/device.h"

namespace thunkrt {

// A fold, ready to run on the host. Each job is cut into pieces that fit the cache, which are some
// whole rows or a part of one; a large fold deals its pieces out among the workers.
class HostFold {
 public:
  explicit HostFold(const Fold& fold);
  void Bind(const KernelLibrary& library);

  // One that is too large for the cache turns `backward` round, and goes that way: so it starts
  // with what the last such fold has left there.
  void Run(const AddressTable& addresses, ThreadPool& pool, bool& backward) const;

 private:
  // Neighbours in `places_`, each moved on by `shift` bytes.
  struct Places {
    int64_t first = 0;
    int64_t count = 0;
    int64_t shift = 0;
  };
  struct Job {
    Places destinations;
    Places sources;
    bool joins = false;  // The sources are copied to successive blocks of the one destination.
  };
  // Some elements of some rows.
  struct Piece {
    int64_t first_row = 0;
    int64_t rows = 0;
    int64_t begin = 0;
    int64_t end = 0;
  };

  void AddJobs(Fold::Pattern pattern, Places destinations, Places sources, int64_t source_block);
  void CutIntoPieces(int64_t rows, int64_t row_length, int64_t places_per_job);
  void Join(const AddressTable& addresses, const Job& job, const Piece& piece) const;
  void RunKernel(const AddressTable& addresses, const Job& job, const Piece& piece) const;
  void CopyOrZero(const AddressTable& addresses, const Job& job, const Piece& piece) const;

  KernelId kernel_;
  HostFoldKernel function_ = nullptr;
  int destination_width_;
  int64_t block_bytes_;  // Of a destination's row.
  std::vector<Fold::Place> places_;
  std::vector<Job> jobs_;
  std::vector<Piece> pieces_;  // Of each job.
  int64_t nanoseconds_ = 0;
};

}  // namespace thunkrt
