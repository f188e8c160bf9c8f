#include "tests/collectives/rig.h"

#include <cstdlib>
#include <thread>
#include <utility>

#include "base/status.h"
#include "gtest/gtest.h"
#include "runtime/cuda/cuda_backend.h"
#include "runtime/host/host_backend.h"

namespace thunkrt::test {

bool OnCuda() {
  const char* const name = std::getenv("THUNKRT_TEST_BACKEND");
  return name != nullptr && name == std::string("cuda");
}

Rig::Rig(const Layout& layout) : layout_(layout), managers_(layout.processes) {
  const auto pool = std::make_shared<ThreadPool>(1);
  devices_ = OnCuda() ? NewCudaDevices(pool).value() : NewHostDevices(pool);
  const std::shared_ptr<KeyValueStore> store = NewMemoryStore().value();
  OnEachProcess([&](int process) {
    CollectiveManager::Options options{.backend = OnCuda() ? Backend::kCuda : Backend::kHost,
                                       .local_ranks = layout.local_ranks,
                                       .gpus = OnCuda() ? layout.gpus : 1,
                                       .first_gpu = OnCuda() ? process : 0,
                                       .threads = 2,
                                       .cached_plans = layout.cached_plans};
    if (layout.processes > 1) {
      options.cluster = {.rank = process, .size = layout.processes, .store = store};
    }
    managers_[process] = CollectiveManager::Create(options).value();
    EXPECT_EQ(managers_[process]->first_local_rank(), process * layout.local_ranks);
  });
}

void Rig::OnEachProcess(absl::FunctionRef<void(int process)> body) const {
  std::vector<std::jthread> threads;
  threads.reserve(layout_.processes);
  for (int process = 0; process < layout_.processes; ++process) threads.emplace_back(body, process);
}

Device& Rig::device_of(int rank) {
  return *devices_->device(manager_of(rank).gpu_of(rank)).value();
}

std::byte* Rig::Upload(int rank, const std::string& bytes) {
  if (bytes.empty()) return nullptr;
  Device& device = device_of(rank);
  const int64_t size = std::ssize(bytes);
  std::byte* const block = device.Allocate(size).value();
  memory_.emplace_back(block, [&device, size](std::byte* freed) { device.Free(freed, size); });
  CHECK(
      device.Upload(block, {reinterpret_cast<const std::byte*>(bytes.data()), bytes.size()}).ok());
  return block;
}

std::string Rig::Download(int rank, const void* memory, size_t bytes) {
  std::string out(bytes, 0);
  auto* const source = static_cast<std::byte*>(const_cast<void*>(memory));
  CHECK(device_of(rank).Download({reinterpret_cast<std::byte*>(out.data()), bytes}, source).ok());
  return out;
}

std::future<absl::Status> Rig::Join(const std::string& key, int rank, Collective collective,
                                    void* stream) {
  const auto promise = std::make_shared<std::promise<absl::Status>>();
  std::future<absl::Status> future = promise->get_future();
  manager_of(rank).Join(key, rank, std::move(collective), stream,
                        [promise](const absl::Status& status) { promise->set_value(status); });
  return future;
}

std::vector<absl::Status> Rig::Run(const std::vector<Collective>& by_rank) {
  std::vector<std::future<absl::Status>> futures(ranks());
  for (int rank = 0; rank < ranks(); ++rank) futures[rank] = Join("k", rank, by_rank[rank]);
  std::vector<absl::Status> statuses(ranks());
  for (int rank = 0; rank < ranks(); ++rank) statuses[rank] = futures[rank].get();
  return statuses;
}

void Rig::Reset() {
  OnEachProcess([&](int process) { EXPECT_EQ(managers_[process]->Reset(), absl::OkStatus()); });
}

}  // namespace thunkrt::test
