#include "base/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <exception>

namespace thunkrt {
namespace {

// About what a sleep and a wake-up cost.
constexpr std::chrono::microseconds kSpinTime(100);

template <typename Condition>
bool SpinUntil(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 32; ++i) {
      if (condition()) return true;
#ifdef __x86_64__
      __builtin_ia32_pause();
#endif
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

// Linux often wakes a thread on its waker's core, and may take a tenth of a second to part them.
void LeaveCore(int core) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof(others), &others) == 0) {
    sched_setaffinity(0, sizeof(allowed), &allowed);
  }
}

// Where the latest call to any pool came from.
std::atomic<int> callers_core = -1;

}  // namespace

int ThreadPool::DefaultSize() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0) return CPU_COUNT(&cores);
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

ThreadPool::ThreadPool(int size) : size_(size), shares_(size) {
  for (int worker = 1; worker < size; ++worker) threads_.emplace_back([=, this] { Work(worker); });
}

ThreadPool::~ThreadPool() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::ParallelFor(int64_t count, Body body) {
  if (count <= 1 || size_ == 1 || busy_.exchange(true)) {
    for (int64_t task = 0; task < count; ++task) body(task, 0);
    return;
  }
  // A task that finds no memory throws. The first exception goes on from the calling thread, once
  // no worker uses its stack any more.
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  const auto attempt = [&failed, &failure, body](int64_t task, int worker) {
    try {
      body(task, worker);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  };
  const Body guarded = attempt;
  body_ = &guarded;
  for (int worker = 0; worker < size_; ++worker) {
    shares_[worker].next.store(count * worker / size_, std::memory_order_relaxed);
    shares_[worker].end = count * (worker + 1) / size_;
  }
  if (const int core = sched_getcpu(); core != callers_core) callers_core = core;
  ++epoch_;
  if (sleepers_ > 0) {
    const std::scoped_lock lock(mutex_);
    wake_.notify_all();
  }
  TakeTasks(0);
  ++epoch_;
  if (!SpinUntil([&] { return helpers_ == 0; })) {
    for (int helpers = helpers_; helpers != 0; helpers = helpers_) helpers_.wait(helpers);
  }
  busy_ = false;
  if (failure) std::rethrow_exception(failure);
}

void ThreadPool::TakeTasks(int worker) {
  for (int i = 0; i < size_; ++i) {
    Share& share = shares_[(worker + i) % size_];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const int64_t task = share.next.fetch_add(1, std::memory_order_relaxed);
      if (task < share.end) (*body_)(task, worker);
    }
  }
}

void ThreadPool::Work(int worker) {
  const bool has_own_core = worker < DefaultSize();
  uint64_t seen = 0;
  const auto has_news = [&] { return epoch_ != seen || stopping_; };
  while (true) {
    if (!SpinUntil(has_news)) {
      std::unique_lock lock(mutex_);
      ++sleepers_;
      wake_.wait(lock, has_news);
      --sleepers_;
    }
    if (stopping_) return;
    if (has_own_core && sched_getcpu() == callers_core) LeaveCore(callers_core);
    // The caller closes the epoch before it counts helpers, so either it waits for us or we see
    // that the call is over.
    ++helpers_;
    seen = epoch_;
    if (seen % 2 == 1) TakeTasks(worker);
    if (--helpers_ == 0) helpers_.notify_one();
  }
}

}  // namespace thunkrt
