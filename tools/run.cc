#include "tools/run.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <string>
#include <utility>

#include "base/status.h"
#include "base/thread_pool.h"
#include "tools/job.h"
#include "tools/launcher.h"
#include "tools/outputs.h"
#include "tools/run_job.h"
#include "tools/team.h"
#include "tools/trace_relay.h"
#include "tools/workers.h"

namespace thunkrt {
namespace {

absl::Status RunOnWorkers(const Flags& flags, Job job, int workers, ClientSource open_client) {
  ASSIGN_OR_RETURN(std::shared_ptr<KeyValueStore> traces, NewMemoryStore());
  const TraceRelay relay(flags.execute.trace, std::move(traces), workers);
  absl::Status status = RunWorkers(workers, [&](int rank, std::shared_ptr<KeyValueStore> store) {
    ClusterOptions joining = flags.cluster;
    joining.rank = rank;
    joining.size = workers;
    joining.store = std::move(store);
    absl::Status outcome = WorkInTeam(
        std::move(joining), [&](const std::shared_ptr<Cluster>& cluster) -> absl::Status {
          Client::Options options = flags.client;
          if (options.threads == 0) {
            options.threads = std::max(1, ThreadPool::DefaultSize() / workers);
          }
          options.cluster = cluster;
          options.local_rank = rank;
          ASSIGN_OR_RETURN(job.inputs, job.inputs.Reopen());
          return RunJob(flags, std::move(job), options, open_client);
        });
    outcome.Update(relay.Send(rank));
    return outcome;
  });
  status.Update(relay.Receive(0, absl::ZeroDuration()));
  return status;
}

absl::Status RunUnderLauncher(const Flags& flags, const std::string& directory,
                              ClientSource open_client) {
  ASSIGN_OR_RETURN(const std::optional<LaunchedRank> launched, RankFromLauncher());
  if (!launched) {
    return InvalidArgument(
        "--rendezvous needs a rank from mpirun, Slurm or torchrun (RANK and "
        "WORLD_SIZE), but the environment has none; --processes starts local workers");
  }
  ClusterOptions joining = flags.cluster;
  joining.rank = launched->rank;
  joining.size = launched->size;
  ASSIGN_OR_RETURN(joining.store, OpenFileStore(directory));
  // It joins first, so that the others learn of any error here.
  const auto work = [&](const std::shared_ptr<Cluster>& cluster) -> absl::Status {
    if (flags.named_slices && *flags.named_slices < cluster->size()) {
      return InvalidArgument(cluster->size(), " ranks need as many slices, but there are ",
                             *flags.named_slices);
    }
    ASSIGN_OR_RETURN(Job job, ReadJob(flags, cluster->rank() == 0));
    Client::Options options = flags.client;
    options.cluster = cluster;
    options.local_rank = launched->local_rank;
    return RunJob(flags, std::move(job), options, open_client);
  };
  const auto give_up = [](const absl::Status& failure) {
    if (HasBegunSaving()) return;  // It learns of the failure when it leaves.
    PrintError(failure);
    std::_Exit(kExitFailure);
  };
  return TraceRelay(flags.execute.trace, joining.store, joining.size)
      .WorkAndGather(
          joining.rank, joining.timeout, [&] { return WorkInTeam(joining, work, give_up); },
          [&] { return SaveTrace(flags); });
}

absl::Status RunOnThisMachine(const Flags& flags, ClientSource open_client) {
  ASSIGN_OR_RETURN(Job job, ReadJob(flags, true));
  if (flags.processes > 1) {
    ASSIGN_OR_RETURN(const Topology topology, TopologyOf(job.text, job.options));
    const int workers =
        std::min(flags.processes, flags.named_slices ? topology.slice_count() : topology.size());
    if (workers > 1) return RunOnWorkers(flags, std::move(job), workers, open_client);
  }
  return RunJob(flags, std::move(job), flags.client, open_client);
}

}  // namespace

absl::Status RunProgram(const Flags& flags, ClientSource open_client) {
  if (flags.rendezvous) return RunUnderLauncher(flags, *flags.rendezvous, open_client);
  absl::Status status = RunOnThisMachine(flags, open_client);
  status.Update(SaveTrace(flags));
  return status;
}

}  // namespace thunkrt
