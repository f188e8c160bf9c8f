#include "tools/run_job.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "api/data_parallel.h"
#include "api/transfer.h"
#include "base/status.h"
#include "tools/files.h"
#include "tools/npz.h"
#include "tools/outputs.h"
#include "tools/progress.h"
#include "tools/summary.h"
#include "tools/team.h"
#include "tools/verification.h"

namespace thunkrt {
namespace {

using Clock = Job::Clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Under a launcher, each rank has read files of its own. `replicated` gets a hash of the arguments
// that the program takes to be equal everywhere.
absl::StatusOr<std::vector<DeviceArray>> UploadArguments(const Flags& flags,
                                                         const InputFiles& inputs,
                                                         const Executable& executable,
                                                         std::vector<std::string>& unused_keys,
                                                         size_t& replicated) {
  const Signature& signature = executable.signature();
  std::vector<DeviceArray> arguments;
  const auto upload = [&](size_t parameter, const HostArray& array) -> absl::Status {
    if (IsDataParallel(executable)) {
      ASSIGN_OR_RETURN(DeviceArray argument, DealOrBroadcast(executable, parameter, array.bytes()));
      arguments.push_back(std::move(argument));
      return absl::OkStatus();
    }
    if (flags.rendezvous && signature.scope == ShapeScope::kGlobal &&
        signature.parameters[parameter].sharding.is_replicated()) {
      const std::string_view bytes(reinterpret_cast<const char*>(array.bytes().data()),
                                   array.bytes().size());
      replicated = 31 * replicated + std::hash<std::string_view>()(bytes);
    }
    ASSIGN_OR_RETURN(DeviceArray argument,
                     UploadArgument(executable, parameter, array.shape(), array.bytes()));
    arguments.push_back(std::move(argument));
    return absl::OkStatus();
  };
  const int replicas = executable.topology().size();
  if (flags.inputs.empty()) {
    RETURN_IF_ERROR(MakeRandomInputs(flags.seed, signature, replicas, upload));
  } else {
    ASSIGN_OR_RETURN(unused_keys, inputs.Read(signature, replicas, upload));
  }
  return arguments;
}

// Returns the last execution's results.
absl::StatusOr<std::vector<DeviceArray>> Execute(const Flags& flags, const InputFiles& inputs,
                                                 const Executable& executable, Cluster* cluster,
                                                 RunRecord& record) {
  size_t replicated = 0;
  ASSIGN_OR_RETURN(std::vector<DeviceArray> arguments,
                   UploadArguments(flags, inputs, executable, record.unused_keys, replicated));
  // This also lets all ranks start their clocks together.
  if (cluster != nullptr) {
    RETURN_IF_ERROR(cluster->Agree(
        "run", absl::StrCat("--repeat ", flags.repeat, " --seed ", flags.seed,
                            flags.output ? " --output" : "", flags.execute.trace ? " traced" : "",
                            flags.verification.Fingerprint(), ", replicated inputs #",
                            absl::Hex(replicated))));
    if (flags.execute.trace) RETURN_IF_ERROR(flags.execute.trace->JoinCluster(*cluster));
  }
  std::vector<DeviceArray> results;
  ExecutionProgress progress(cluster == nullptr || cluster->rank() == 0, flags.execute,
                             flags.repeat);
  for (int64_t i = 0; i < flags.repeat; ++i) {
    if (i > 0) RETURN_IF_ERROR(CarryState(executable, results, absl::MakeSpan(arguments)));
    const ExecuteOptions& options = progress.Next(record.run_seconds);
    results.clear();  // So that this execution can reuse their memory.
    const Clock::time_point start = Clock::now();
    ASSIGN_OR_RETURN(results, executable.Execute(arguments, options));
    record.run_seconds.push_back(SecondsSince(start));
  }
  if (cluster != nullptr) {
    ASSIGN_OR_RETURN(record.run_seconds, TimesOfSlowestRank(*cluster, record.run_seconds));
  }
  return results;
}

// `results` are the first ones. A rank that does not `take` them only gives its part.
absl::StatusOr<std::vector<HostArray>> Download(const Executable& executable,
                                                absl::Span<const DeviceArray> results, bool take) {
  std::vector<HostArray> copies;
  for (size_t i = 0; i < results.size(); ++i) {
    const absl::Span<std::byte> out =
        take ? copies.emplace_back(ResultShape(executable, i)).bytes() : absl::Span<std::byte>();
    RETURN_IF_ERROR(ReadResult(executable, i, results[i], out));
  }
  return copies;
}

// Runs another form of the program on the same inputs, in this process alone.
absl::StatusOr<std::vector<HostArray>> RunReference(const Flags& flags, const InputFiles& inputs,
                                                    const Executable& reference) {
  std::vector<std::string> unused_keys;
  size_t replicated = 0;
  ASSIGN_OR_RETURN(std::vector<DeviceArray> arguments,
                   UploadArguments(flags, inputs, reference, unused_keys, replicated));
  const bool has_state = std::ranges::any_of(
      reference.signature().parameters, [](const auto& array) { return array.fed_by.has_value(); });
  std::vector<DeviceArray> results;
  for (int64_t step = 0; step < (has_state ? flags.repeat : 1); ++step) {
    if (step > 0) RETURN_IF_ERROR(CarryState(reference, results, absl::MakeSpan(arguments)));
    ASSIGN_OR_RETURN(results, reference.Execute(arguments));
  }
  return Download(reference, results, true);
}

absl::Status Publish(const Flags& flags, const RunRecord& record,
                     const std::vector<HostArray>& results, bool standard_output_taken) {
  const auto write_output = [&](const std::string& path) { return WriteNpz(path, results); };
  const auto write_report = [&](const std::string& path) {
    return WriteFile(path, JsonReport(record));
  };
  RETURN_IF_ERROR(SaveFiles({{flags.output, write_output}, {flags.report, write_report}}));
  return Print(Summary(record, results), standard_output_taken);
}

}  // namespace

absl::Status RunJob(const Flags& flags, Job job, const Client::Options& options,
                    ClientSource open_client) {
  Cluster* const cluster = options.cluster.get();
  const bool writes = cluster == nullptr || cluster->rank() == 0;
  ASSIGN_OR_RETURN(Verification verification,
                   Verification::Open(flags.verification, job.text, writes));
  ASSIGN_OR_RETURN(const Client client, open_client(options));
  ASSIGN_OR_RETURN(const Executable executable,
                   client.Compile(std::move(job.text), CompileProgress(writes).Watch(job.options)));
  RunRecord record = {.program = executable.name(),
                      .device = client.description(),
                      .topology = executable.topology(),
                      .processes = cluster == nullptr ? 1 : cluster->size(),
                      .scope = executable.signature().scope,
                      .unpartitioned = executable.signature().unpartitioned,
                      .result_count = std::ssize(executable.results()),
                      .loaded = executable.was_loaded(),
                      .why_recompiled = executable.why_recompiled(),
                      .compile_seconds = SecondsSince(job.start)};
  RETURN_IF_ERROR(verification.Prepare(executable, job.options, client.backend()));

  ASSIGN_OR_RETURN(const std::vector<DeviceArray> on_device,
                   Execute(flags, job.inputs, executable, cluster, record));
  RETURN_IF_ERROR(verification.CompareCopies(executable, on_device));
  const int64_t needed = flags.output || flags.verification.needs_all_results()
                             ? record.result_count
                             : kSummarizedResults;
  ASSIGN_OR_RETURN(const std::vector<HostArray> results,
                   Download(executable, absl::MakeSpan(on_device).subspan(0, needed), writes));
  // Nothing is written unless all ranks have succeeded, and none leaves before it is written.
  if (cluster != nullptr) RETURN_IF_ERROR(cluster->AllGather("", "the end of the run").status());
  if (writes) RETURN_IF_ERROR(Publish(flags, record, results, job.standard_output_taken));
  if (cluster != nullptr) RETURN_IF_ERROR(cluster->Leave());
  if (!writes) return absl::OkStatus();

  const auto run_reference = [&](const Executable& reference) {
    return RunReference(flags, job.inputs, reference);
  };
  ASSIGN_OR_RETURN(const std::string passes,
                   verification.Conclude(executable, results, flags.client.threads, run_reference));
  return passes.empty() ? absl::OkStatus() : Print(passes, job.standard_output_taken);
}

}  // namespace thunkrt
