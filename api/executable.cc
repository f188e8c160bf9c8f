// The three ways to run an executable.
#include <algorithm>
#include <chrono>
#include <set>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "api/impl.h"
#include "api/thunkrt.h"
#include "base/status.h"

namespace thunkrt {
namespace {

using Loaded = Executable::Impl::Loaded;
using Clock = std::chrono::steady_clock;

// A few times what it costs to wake another thread and be woken in turn.
constexpr auto kShortRun = std::chrono::microseconds(500);

RunControl ControlOf(const ExecuteOptions& options, const std::atomic<bool>* cancelled = nullptr) {
  return {cancelled, options.trace ? options.trace->impl().get() : nullptr,
          options.progress ? options.progress->impl().get() : nullptr, options.shuffle,
          options.faults};
}

// With `donates`, the arguments that have no other handle are the run's to overwrite.
absl::StatusOr<std::vector<ShardedArray>> RunProgram(Loaded& loaded,
                                                     absl::Span<const DeviceArray> arrays,
                                                     bool donates, const RunControl& control) {
  Cluster* const cluster = loaded.program->placement()->cluster();
  absl::InlinedVector<LoadedProgram::Argument, 16> arguments;
  arguments.reserve(arrays.size());
  for (const DeviceArray& array : arrays) {
    RETURN_IF_ERROR(TellPeers(cluster, array.impl()->ready.Wait()));
    arguments.push_back({&array.impl()->array, donates && array.impl().use_count() == 1});
  }
  const Clock::time_point start = Clock::now();
  absl::StatusOr<std::vector<ShardedArray>> results = loaded.program->Execute(arguments, control);
  if (!results.ok()) return TellPeers(cluster, results.status());
  loaded.last_run.store(Clock::now() - start, std::memory_order_relaxed);
  return results;
}

absl::StatusOr<std::vector<DeviceArray>> RunHere(Loaded& loaded,
                                                 absl::Span<const DeviceArray> arguments,
                                                 bool donates, const ExecuteOptions& options) {
  ASSIGN_OR_RETURN(std::vector<ShardedArray> outputs,
                   RunProgram(loaded, arguments, donates, ControlOf(options)));
  std::vector<DeviceArray> results;
  results.reserve(outputs.size());
  for (ShardedArray& output : outputs) results.push_back(Wrap(std::move(output)));
  return results;
}

Launched PendingResults(const LoadedProgram& program, std::shared_ptr<Event::Impl> event) {
  Launched launched{.done = Event(std::move(event))};
  launched.results.reserve(program.results().size());
  for (const Shape& shape : program.results()) {
    launched.results.emplace_back(
        std::make_shared<DeviceArray::Impl>(ShardedArray{program.placement(), shape}, launched.done,
                                            program.is_one_for_all(launched.results.size())));
  }
  return launched;
}

absl::Status CheckArguments(const LoadedProgram& program, absl::Span<const DeviceArray> arguments) {
  RETURN_IF_ERROR(program.CheckCount(arguments.size()));
  for (size_t i = 0; i < arguments.size(); ++i) {
    const DeviceArray::Impl& argument = *arguments[i].impl();
    RETURN_IF_ERROR(program.CheckArgument(i, argument.array, argument.one_for_all));
  }
  return absl::OkStatus();
}

bool RunsInTheCall(const Executable::Impl& executable, absl::Span<const DeviceArray> arguments,
                   const ExecuteOptions& options) {
  // Behind the launch that makes it, it could never be waited for.
  if (executable.launches->is_own_thread()) return true;
  return executable.program().has_fixed_work() && options.faults.empty() &&
         executable.launches->is_idle() &&
         executable.loaded->last_run.load(std::memory_order_relaxed) < kShortRun &&
         std::ranges::all_of(arguments, [](const auto& a) { return a.impl()->ready.done(); });
}

absl::StatusOr<std::vector<DeviceArray>> AssembleAll(const Executable& executable,
                                                     const LoadedProgram& program,
                                                     const Arrivals::Arguments& brought) {
  for (size_t i = 0; i < brought.size(); ++i) {
    if (const absl::Status count = program.CheckCount(brought[i].size()); !count.ok()) {
      return InvalidArgument(count.message(), " from replica ", executable.local_replicas()[i]);
    }
  }
  std::vector<DeviceArray> arguments;
  std::vector<const DeviceBuffer*> buffers(brought.size());
  for (size_t parameter = 0; parameter < executable.parameters().size(); ++parameter) {
    for (size_t i = 0; i < brought.size(); ++i) buffers[i] = &brought[i][parameter];
    ASSIGN_OR_RETURN(DeviceArray argument, executable.Assemble(parameter, buffers));
    arguments.push_back(std::move(argument));
  }
  return arguments;
}

}  // namespace

const std::string& Executable::name() const { return impl_->program().name(); }
const Topology& Executable::topology() const { return impl_->program().placement()->topology; }
const std::vector<ReplicaId>& Executable::local_replicas() const {
  return impl_->arrivals->replicas();
}
const std::vector<Shape>& Executable::parameters() const { return impl_->program().parameters(); }
const std::vector<Shape>& Executable::results() const { return impl_->program().results(); }
const Signature& Executable::signature() const { return impl_->signature; }
const MemoryUse& Executable::memory_use() const { return impl_->program().memory_use(); }

std::vector<std::string> Executable::collectives() const {
  std::set<std::string> names;
  for (const Label& label : impl_->program().outline().labels) {
    for (const Label::Site& site : label.sites) names.insert(site.name);
  }
  return {names.begin(), names.end()};
}

absl::StatusOr<std::vector<DeviceArray>> Executable::Execute(
    absl::Span<const DeviceArray> arguments, const ExecuteOptions& options) const {
  return RunHere(*impl_->loaded, arguments, false, options);
}

absl::StatusOr<Launched> Executable::Launch(std::vector<DeviceArray> arguments,
                                            const ExecuteOptions& options) const {
  const LoadedProgram& program = impl_->program();
  absl::Status failure;
  if (RunsInTheCall(*impl_, arguments, options)) {
    absl::StatusOr<std::vector<DeviceArray>> results =
        RunHere(*impl_->loaded, arguments, true, options);
    if (results.ok()) return Launched{*std::move(results)};
    failure = results.status();
  }
  // A run checks them too, but it is the call that must fail.
  RETURN_IF_ERROR(TellPeers(program.placement()->cluster(), CheckArguments(program, arguments)));
  const auto event = std::make_shared<Event::Impl>();
  Launched launched = PendingResults(program, event);
  if (!failure.ok()) {
    event->Finish(failure);
    return launched;
  }
  std::shared_ptr<LaunchQueue> queue = impl_->launches;
  if (options.own_thread && program.placement()->cluster() == nullptr) {
    queue = std::make_shared<LaunchQueue>();
    launched.done.OnDone([queue](const absl::Status&) {});  // Keeps it until then.
  }
  queue->Push(
      [loaded = impl_->loaded, arguments = std::move(arguments), results = launched.results,
       options, cancelled = &event->cancelled()]() -> absl::Status {
        ASSIGN_OR_RETURN(std::vector<ShardedArray> outputs,
                         RunProgram(*loaded, arguments, true, ControlOf(options, cancelled)));
        for (size_t i = 0; i < outputs.size(); ++i) {
          results[i].impl()->array.shards = std::move(outputs[i].shards);
        }
        return absl::OkStatus();
      },
      event);
  return launched;
}

absl::StatusOr<std::vector<DeviceBuffer>> Executable::ExecuteReplica(
    int64_t run_id, ReplicaId replica, std::vector<DeviceBuffer> arguments,
    const ExecuteOptions& options) const {
  const auto run = [&](Arrivals::Arguments brought) -> Arrivals::Outcome {
    ASSIGN_OR_RETURN(const std::vector<DeviceArray> arrays,
                     AssembleAll(*this, impl_->program(), brought));
    brought.clear();
    return RunHere(*impl_->loaded, arrays, true, options);
  };
  Arrivals::Outcome outcome = impl_->arrivals->Arrive(run_id, replica, std::move(arguments), run);
  if (!outcome.ok()) return TellPeers(impl_->program().placement()->cluster(), outcome.status());
  std::vector<DeviceBuffer> results;
  results.reserve(outcome->size());
  for (DeviceArray& array : *outcome) results.emplace_back(std::move(array), replica);
  return results;
}

}  // namespace thunkrt
