#include "api/thunkrt.h"

#include <utility>

#include "api/fingerprint.h"
#include "api/impl.h"
#include "api/platform.h"
#include "base/status.h"
#include "base/thread_pool.h"
#include "base/warning.h"
#include "compiler/compiler.h"
#include "runtime/cuda/cuda_backend.h"
#include "runtime/cuda/libraries/availability.h"
#include "runtime/host/host_backend.h"
#include "runtime/placement.h"
#include "stored/request.h"
#include "thunks/loaded_program.h"

namespace thunkrt {

namespace {

constexpr int kMaxThreads = 4096;

absl::StatusOr<std::unique_ptr<DeviceSet>> OpenDevices(const Client::Options& options,
                                                       const Client::Impl& client) {
  if (options.backend != Backend::kHost) {
    absl::StatusOr<std::unique_ptr<DeviceSet>> gpus =
        NewCudaDevices(client.pool, client.cluster, options.local_rank);
    if (gpus.ok() || options.backend == Backend::kCuda) return gpus;
  }
  return NewHostDevices(client.pool);
}

const char* BackendName(const DeviceSet& devices) {
  return devices.platform() == Platform::kHost ? "host" : "cuda";
}

absl::Status OpenMachine(const Client::Options& options, Client::Impl& client) {
  if (options.local_rank < 0) return InvalidArgument("the local rank must not be negative");
  ASSIGN_OR_RETURN(std::unique_ptr<DeviceSet> devices, OpenDevices(options, client));
  if (client.cluster) RETURN_IF_ERROR(client.cluster->Agree("back end", BackendName(*devices)));
  client.machine = std::make_unique<Machine>(std::move(devices), client.cluster);
  return absl::OkStatus();
}

absl::Status SetUp(const Client::Options& options, Client::Impl& client) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    return InvalidArgument("the thread count must be from 1 to ", kMaxThreads,
                           ", or 0 for one on each core, but is ", options.threads);
  }
  if (options.timeout <= absl::ZeroDuration()) {
    return InvalidArgument("the timeout must be positive");
  }
  client.pool = std::make_shared<ThreadPool>(options.threads > 0 ? options.threads
                                                                 : ThreadPool::DefaultSize());
  client.patience = {options.warn_after, options.timeout,
                     options.warn ? options.warn : PrintWarning};
  client.launches = std::make_shared<LaunchQueue>();
  return OpenMachine(options, client);
}

absl::Status Load(std::string text, const CompileOptions& asked, const Client::Impl& client,
                  Executable::Impl& executable) {
  Cluster* const cluster = client.cluster.get();
  ASSIGN_OR_RETURN(stored::Request request,
                   stored::Request::Open(std::move(text), asked, cluster ? cluster->size() : 1));
  const CompileOptions& options = request.options();
  if (cluster) RETURN_IF_ERROR(AgreeOnProgram(*cluster, request.source(), options));
  executable.keeps_copies = options.keep_copies;
  executable.is_data_parallel = options.data_parallel.is_on();
  std::unique_ptr<LoadedProgram>& loaded = executable.loaded->program;
  const auto prepare = [&](const Program& program) -> absl::Status {
    if (cluster) RETURN_IF_ERROR(cluster->Agree("topology", Fingerprint(program.topology)));
    ASSIGN_OR_RETURN(loaded, LoadedProgram::Prepare(program, *client.machine, options.slice_devices,
                                                    options.custom_calls));
    return absl::OkStatus();
  };
  const DeviceSet& devices = client.machine->devices();
  const CompileTarget target = {devices.platform(),
                                devices.compute_capability(),
                                devices.multiprocessors(),
                                cuda::HasCudnn,
                                cuda::HasCufft,
                                cluster != nullptr};
  ASSIGN_OR_RETURN(stored::Outcome outcome,
                   std::move(request).LoadOrCompile(target, *client.pool, prepare));
  const Program& program = outcome.program;
  RETURN_IF_ERROR(loaded->LoadKernels(program.library));
  executable.signature = program.signature;
  executable.was_loaded = outcome.loaded;
  executable.why_recompiled = std::move(outcome.why_recompiled);
  executable.record = std::move(outcome.record);
  executable.arrivals.emplace(program.name, loaded->placement()->LocalReplicas(), client.patience);
  executable.launches = client.launches;
  if (cluster == nullptr) return absl::OkStatus();
  return cluster->Agree("compiled program", Fingerprint(program, loaded->step_count()));
}

}  // namespace

absl::StatusOr<std::shared_ptr<Client::Impl>> OpenClient(const Client::Options& options) {
  auto impl = std::make_shared<Client::Impl>();
  if (options.cluster != nullptr && options.cluster->size() > 1) impl->cluster = options.cluster;
  RETURN_IF_ERROR(TellPeers(impl->cluster.get(), SetUp(options, *impl)));
  return impl;
}

absl::StatusOr<Client> Client::Create(const Options& options) {
  ASSIGN_OR_RETURN(std::shared_ptr<Impl> impl, OpenClient(options));
  return Client(std::move(impl));
}

absl::StatusOr<Client> Client::Join(std::shared_ptr<Cluster> cluster, int local_rank) const {
  if (impl_->cluster != nullptr) return InvalidArgument("the client is in a cluster already");
  if (cluster == nullptr || cluster->size() == 1) return *this;
  auto joined = std::make_shared<Impl>(impl_->pool, nullptr, std::move(cluster), impl_->patience,
                                       impl_->launches);
  RETURN_IF_ERROR(
      TellPeers(joined->cluster.get(),
                OpenMachine({.backend = backend(), .local_rank = local_rank}, *joined)));
  return Client(std::move(joined));
}

Backend Client::backend() const {
  return impl_->machine->devices().platform() == Platform::kHost ? Backend::kHost : Backend::kCuda;
}

int Client::device_count() const { return impl_->machine->devices().device_count(); }

std::string Client::description() const {
  const DeviceSet& devices = impl_->machine->devices();
  return absl::StrCat(BackendName(devices), " (", devices.name(), ")");
}

absl::StatusOr<Executable> Client::Compile(std::string text, const CompileOptions& options) const {
  auto executable = std::make_shared<Executable::Impl>();
  RETURN_IF_ERROR(
      TellPeers(impl_->cluster.get(), Load(std::move(text), options, *impl_, *executable)));
  return Executable(std::move(executable));
}

absl::StatusOr<Topology> TopologyOf(std::string text, const CompileOptions& options) {
  ASSIGN_OR_RETURN(stored::Request request, stored::Request::Open(std::move(text), options));
  return std::move(request).FindTopology();
}

absl::StatusOr<std::string> DescribeStage(std::string text, const CompileOptions& options,
                                          Backend backend, Stage stage, int compute_capability) {
  ASSIGN_OR_RETURN(stored::Request request, stored::Request::Open(std::move(text), options));
  return std::move(request).Describe({.platform = PlatformOf(backend),
                                      .compute_capability = compute_capability,
                                      .has_cudnn = cuda::HasCudnn,
                                      .has_cufft = cuda::HasCufft},
                                     stage);
}

}  // namespace thunkrt
