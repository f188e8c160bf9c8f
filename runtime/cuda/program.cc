#include "runtime/cuda/program.h"

#include <array>
#include <string>
#include <utility>

#include "runtime/cuda/set_condition.h"
#include "runtime/cuda/stream.h"

namespace thunkrt::cuda {
namespace {

absl::Status LoadModule(const std::string& ptx, OwnedModule& module) {
  constexpr size_t kLogBytes = 4096;
  std::array<char, kLogBytes + 1> log = {};
  std::array options = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes numbers in place of pointers.
  std::array<void*, 2> values = {log.data(), reinterpret_cast<void*>(kLogBytes)};
  const absl::Status status = CUDA_CALL(ModuleLoadDataEx, module.out(), ptx.c_str(), options.size(),
                                        options.data(), values.data());
  if (status.ok()) return absl::OkStatus();
  return {status.code(), absl::StrCat("the CUDA driver refused the program's kernels: ",
                                      status.message(), "\n", log.data())};
}

void Pack(const std::vector<BufferSlice>& buffers, std::vector<uint64_t>& packed) {
  for (const BufferSlice& buffer : buffers) {
    packed.push_back(PackCudaBuffer(buffer.allocation, buffer.offset));
  }
}

}  // namespace

absl::StatusOr<BatchId> CudaProgram::AddBatch(std::vector<Operation> operations) {
  Steps steps;
  for (Operation& operation : operations) {
    ASSIGN_OR_RETURN(steps.emplace_back(), Prepare(std::move(operation)));
    steps.back().part = static_cast<int32_t>(steps.size() - 1);
  }
  batches_.push_back(std::move(steps));
  return static_cast<BatchId>(batches_.size() - 1);
}

absl::StatusOr<Step> CudaProgram::Prepare(Operation operation) {
  OperationUses uses = UsesOf(operation);
  if (const auto* op = std::get_if<KernelOp>(&operation)) {
    ArrayStep step{op->kernel, op->tiles};
    Pack(op->operands, step.buffers);
    Pack(op->results, step.buffers);
    return Step{std::move(step), std::move(uses)};
  }
  const ContextScope scope(device_.context());
  RETURN_IF_ERROR(device_.libraries().Prepare(operation));
  library_calls_.push_back(std::move(operation));
  return Step{CallStep{library_calls_.size() - 1}, std::move(uses)};
}

absl::StatusOr<FoldId> CudaProgram::AddFold(Fold fold) {
  CHECK(fold.kernel != kNoKernel);
  folds_.push_back({fold.kernel, NewFoldTables()});
  AddJobs(fold.jobs, folds_.back().tables);
  return static_cast<FoldId>(folds_.size() - 1);
}

void CudaProgram::AddJobs(const std::vector<Fold::Job>& jobs, FoldTables& tables) {
  for (const Fold::Job& job : jobs) {
    jobs_.push_back({tables.places, std::ssize(job.destinations), std::ssize(job.sources)});
    places_.insert(places_.end(), job.destinations.begin(), job.destinations.end());
    places_.insert(places_.end(), job.sources.begin(), job.sources.end());
    tables.places = std::ssize(places_) - tables.first_place;
  }
  tables.jobs += std::ssize(jobs);
}

absl::StatusOr<RoutineId> CudaProgram::AddRoutine(const Routine& routine) {
  routines_.push_back(Prepare(routine.steps));
  if (has_control_flow_ && set_condition_ == nullptr) {
    const ContextScope scope(device_.context());
    RETURN_IF_ERROR(LoadModule(kSetConditionPtx, condition_module_));
    RETURN_IF_ERROR(
        CUDA_CALL(ModuleGetFunction, &set_condition_, condition_module_.get(), kSetConditionName));
  }
  return static_cast<RoutineId>(routines_.size() - 1);
}

Steps CudaProgram::Prepare(const Routine::Steps& routine) {
  Steps steps;
  for (const Routine::Step& step : routine) {
    if (const auto* batch = std::get_if<Routine::Batch>(&step)) {
      for (const Step& operation : batches_[batch->id]) {
        steps.push_back(
            {operation.what, operation.uses, batch->once, batch->part + operation.part});
      }
    } else if (const auto* collective = std::get_if<Routine::Collective>(&step)) {
      steps.push_back({folds_[collective->id], collective->uses, false, collective->part});
    } else if (const auto* merged = std::get_if<Routine::Merged>(&step)) {
      steps.push_back(Prepare(*merged));
    } else if (const auto* loop = std::get_if<Routine::Loop>(&step)) {
      has_control_flow_ = true;
      steps.push_back({LoopStep{Prepare(loop->condition), loop->predicate, Prepare(loop->body)}});
    } else {
      has_control_flow_ = true;
      const auto& choice = std::get<Routine::Choice>(step);
      ChoiceStep prepared{choice.selector, choice.selector_type == ElementType::kPred};
      for (const Routine::Steps& branch : choice.branches) {
        prepared.branches.push_back(Prepare(branch));
      }
      steps.push_back({std::move(prepared)});
    }
  }
  return steps;
}

Step CudaProgram::Prepare(const Routine::Merged& merged) {
  MergedStep step{merged.kernel, NewFoldTables(), merged_steps_++};
  Pack(merged.buffers, step.arguments);
  for (const std::vector<Fold::Job>& jobs : merged.folds) {
    step.arguments.push_back(step.tables.jobs);
    step.arguments.push_back(jobs.size());
    AddJobs(jobs, step.tables);
  }
  return {std::move(step), merged.uses, false, merged.part};
}

// Loading a module compiles its PTX, which takes longer than all that came before.
absl::Status CudaProgram::LoadKernels(const KernelLibrary& library) {
  for (size_t i = 0; i < library.modules.size(); ++i) modules_.emplace_back(device_.context());
  kernels_.resize(library.kernels.size());
  const auto load = [&](int64_t module) -> absl::Status {
    const ContextScope scope(device_.context());
    RETURN_IF_ERROR(LoadModule(library.modules[module], modules_[module]));
    for (size_t i = 0; i < kernels_.size(); ++i) {
      const KernelLibrary::Kernel& kernel = library.kernels[i];
      if (kernel.name.empty() || kernel.module != module) continue;
      kernels_[i].shape = kernel.cuda;
      RETURN_IF_ERROR(CUDA_CALL(ModuleGetFunction, &kernels_[i].function, modules_[module].get(),
                                kernel.name.c_str()));
    }
    return absl::OkStatus();
  };
  std::vector<absl::Status> loaded(modules_.size());
  device_.threads().ParallelFor(std::ssize(modules_),
                                [&](int64_t module, int) { loaded[module] = load(module); });
  for (const absl::Status& status : loaded) RETURN_IF_ERROR(status);
  return absl::OkStatus();
}

absl::Status CudaProgram::UploadFolds(const AddressTable& addresses) const {
  const std::scoped_lock lock(folds_mutex_);
  if (folds_uploaded_ || jobs_.empty()) return absl::OkStatus();
  std::vector<CudaFoldPlace> places;
  places.reserve(places_.size());
  for (const Fold::Place& place : places_) {
    places.push_back(
        {addresses.slot(place.position, place.allocation), place.offset, place.row_stride});
  }
  RETURN_IF_ERROR(device_jobs_.Upload(jobs_));
  RETURN_IF_ERROR(device_places_.Upload(places));
  folds_uploaded_ = true;
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Stream>> CudaProgram::NewStream(AddressTable addresses) const {
  const ContextScope scope(device_.context());
  RETURN_IF_ERROR(UploadFolds(addresses));
  return NewCudaStream(*this, std::move(addresses));
}

}  // namespace thunkrt::cuda
