#include "api/collectives.h"

#include <mutex>
#include <utility>

#include "api/impl.h"
#include "base/status.h"
#include "base/warning.h"
#include "collectives/session.h"

namespace thunkrt {
namespace {

using collectives::Session;

int ProcessCount(const CollectiveManager::Options& options) {
  return options.cluster ? options.cluster->size : 1;
}

Patience PatienceOf(const CollectiveManager::Options& options) {
  const ClusterOptions cluster = options.cluster.value_or(ClusterOptions());
  return {cluster.warn_after, options.join_timeout.value_or(cluster.timeout),
          cluster.warn ? cluster.warn : PrintWarning};
}

absl::Status CheckOptions(const CollectiveManager::Options& options) {
  if (options.backend == Backend::kAuto) {
    return InvalidArgument("the back end must be named, since it says where the buffers are");
  }
  if (options.local_ranks < 1 || options.cached_plans < 1) {
    return InvalidArgument("local_ranks and cached_plans must be at least 1");
  }
  if (PatienceOf(options).timeout <= absl::ZeroDuration()) {
    return InvalidArgument("the timeout must be positive");
  }
  if (options.gpus < 1 || options.local_ranks % options.gpus != 0) {
    return InvalidArgument(options.local_ranks, " ranks cannot be dealt evenly to ", options.gpus,
                           " GPUs");
  }
  if (options.gpus > 1 && (options.backend != Backend::kCuda || ProcessCount(options) > 1)) {
    return InvalidArgument("only CUDA in a single process can have several GPUs");
  }
  if (options.first_gpu != 0 && ProcessCount(options) == 1) {
    return InvalidArgument("a single process starts from GPU 0");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Session>> StartSession(const CollectiveManager::Options& options,
                                                      std::shared_ptr<Cluster> cluster) {
  if (cluster != nullptr) {
    RETURN_IF_ERROR(cluster->Agree("number of ranks", absl::StrCat(options.local_ranks)));
  }
  const int64_t processes = ProcessCount(options);
  ASSIGN_OR_RETURN(const Topology topology,
                   Topology::Blocks(processes * options.local_ranks, 1, processes * options.gpus));
  ASSIGN_OR_RETURN(const auto client, OpenClient({options.backend, options.threads,
                                                  std::move(cluster), options.first_gpu}));
  Machine& machine = *client->machine;
  if (options.gpus > machine.devices().device_count()) {
    return InvalidArgument("there are only ", machine.devices().device_count(), " GPUs, not ",
                           options.gpus);
  }
  ASSIGN_OR_RETURN(std::shared_ptr<const Placement> placement, machine.Place(topology));
  return std::make_shared<Session>(std::move(placement), client->pool, options.cached_plans,
                                   PatienceOf(options));
}

absl::StatusOr<std::shared_ptr<Session>> Connect(const CollectiveManager::Options& options) {
  if (ProcessCount(options) == 1) return StartSession(options, nullptr);
  ASSIGN_OR_RETURN(const std::shared_ptr<Cluster> cluster, Cluster::Join(*options.cluster));
  absl::StatusOr<std::shared_ptr<Session>> session = StartSession(options, cluster);
  if (!session.ok()) cluster->Abort(session.status());
  return session;
}

}  // namespace

struct CollectiveManager::Impl {
  std::shared_ptr<Session> Current() {
    const std::scoped_lock lock(mutex);
    return session;
  }

  const Options options;
  std::shared_ptr<Session> session;
  std::mutex mutex;  // For the pointer.
  std::mutex reset_mutex;
};

CollectiveManager::CollectiveManager(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

// Callbacks may still use the manager while the session closes.
CollectiveManager::~CollectiveManager() { impl_->Current()->Close(); }

absl::StatusOr<std::unique_ptr<CollectiveManager>> CollectiveManager::Create(Options options) {
  RETURN_IF_ERROR(CheckOptions(options));
  ASSIGN_OR_RETURN(std::shared_ptr<Session> session, Connect(options));
  return std::unique_ptr<CollectiveManager>(
      new CollectiveManager(std::make_unique<Impl>(std::move(options), std::move(session))));
}

int CollectiveManager::ranks() const {
  return ProcessCount(impl_->options) * impl_->options.local_ranks;
}

int CollectiveManager::first_local_rank() const {
  return impl_->options.cluster ? impl_->options.cluster->rank * impl_->options.local_ranks : 0;
}

int CollectiveManager::gpu_of(int rank) const {
  const Options& options = impl_->options;
  return options.first_gpu + rank % options.local_ranks / (options.local_ranks / options.gpus);
}

int64_t CollectiveManager::plans_made() const { return impl_->Current()->plans_made(); }

void CollectiveManager::Join(const std::string& key, int rank, Collective collective, void* stream,
                             Done done) {
  if (!done) done = [](const absl::Status&) {};
  impl_->Current()->Join({key, rank, std::move(collective), stream, std::move(done)});
}

void CollectiveManager::Abort(const absl::Status& error) {
  impl_->Current()->Abort(error.ok() ? absl::AbortedError("the collectives were aborted") : error);
}

absl::Status CollectiveManager::Reset() {
  if (impl_->Current()->is_own_thread()) {
    return absl::FailedPreconditionError("a callback cannot reset its manager");
  }
  const std::scoped_lock resetting(impl_->reset_mutex);
  impl_->Current()->Close();
  ASSIGN_OR_RETURN(std::shared_ptr<Session> session, Connect(impl_->options));
  const std::scoped_lock lock(impl_->mutex);
  impl_->session.swap(session);
  return absl::OkStatus();
}

}  // namespace thunkrt
