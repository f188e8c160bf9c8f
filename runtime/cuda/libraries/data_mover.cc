#include "runtime/cuda/libraries/data_mover.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/substitute.h"
#include "base/arithmetic.h"

namespace thunkrt::cuda {
namespace {

constexpr int64_t kBlockThreads = 256;
constexpr int64_t kMaxGridRows = 65535;

// Both kernels have a thread for each column of a row, and a row of blocks that strides over rows.
constexpr absl::string_view kKernel = R"(
.visible .entry $0(.param .u64 rows, .param .u64 columns, $1) {
  .reg .pred %done;
  .reg .b32 %block, %threads, %word;
  .reg .b64 %row, %rows, %step, %column, %columns, %to, %from, %stride, %value;
  mov.u32 %block, %ctaid.x;
  mov.u32 %threads, %ntid.x;
  mov.u32 %word, %tid.x;
  cvt.u64.u32 %column, %word;
  mad.wide.u32 %column, %block, %threads, %column;
  ld.param.u64 %columns, [columns];
  setp.ge.u64 %done, %column, %columns;
  @%done bra END;
  mov.u32 %word, %ctaid.y;
  cvt.u64.u32 %row, %word;
  mov.u32 %word, %nctaid.y;
  cvt.u64.u32 %step, %word;
  ld.param.u64 %rows, [rows];
ROW:
$2
  add.u64 %row, %row, %step;
  setp.ge.u64 %done, %row, %rows;
  @!%done bra ROW;
END:
  ret;
}
)";

// Sets the register $0 to the row's place in the Spaced parameter $1.
constexpr absl::string_view kRowOf = R"(
  ld.param.u64 %$0, [$1];
  ld.param.u64 %stride, [$1_stride];
  mad.lo.u64 %$0, %row, %stride, %$0;)";

constexpr absl::string_view kCopyWord = R"(
  mad.lo.u64 %from, %column, 4, %from;
  mad.lo.u64 %to, %column, 4, %to;
  ld.global.b32 %word, [%from];
  st.global.b32 [%to], %word;)";

// For the list $0, whose base is in %value.
constexpr absl::string_view kWriteAddress = R"(
  mad.lo.u64 %stride, %columns, $0, %column;
  ld.param.u64 %from, [offsets];
  mad.lo.u64 %from, %stride, 8, %from;
  ld.global.u64 %from, [%from];
  add.u64 %value, %value, %from;
  ld.param.u64 %to, [lists];
  ld.param.u64 %stride, [lists_stride];
  mad.lo.u64 %to, %stride, $0, %to;
  mad.lo.u64 %stride, %row, %columns, %column;
  mad.lo.u64 %to, %stride, 8, %to;
  st.global.u64 [%to], %value;)";

std::string SpacedParameter(absl::string_view name) {
  return absl::Substitute(".param .u64 $0, .param .u64 $0_stride", name);
}

std::string Ptx() {
  std::string parameters = ".param .u64 offsets, " + SpacedParameter("lists");
  std::string body;
  for (int list = 0; list < DataMover::kLists; ++list) {
    const std::string base = absl::StrCat("base", list);
    absl::StrAppend(&parameters, ", ", SpacedParameter(base));
    absl::StrAppend(&body, absl::Substitute(kRowOf, "value", base),
                    absl::Substitute(kWriteAddress, list));
  }
  return absl::StrCat(
      ".version 7.0\n.target sm_75\n.address_size 64\n",
      absl::Substitute(kKernel, "list_addresses", parameters, body),
      absl::Substitute(kKernel, "copy_rows",
                       SpacedParameter("target") + ", " + SpacedParameter("source"),
                       absl::StrCat(absl::Substitute(kRowOf, "to", "target"),
                                    absl::Substitute(kRowOf, "from", "source"), kCopyWord)));
}

absl::Status Launch(CUfunction kernel, int64_t rows, int64_t columns, std::vector<void*> parameters,
                    CUstream stream) {
  parameters.insert(parameters.begin(), {&rows, &columns});
  return CUDA_CALL(LaunchKernel, kernel, CeilDiv(columns, kBlockThreads),
                   std::min(rows, kMaxGridRows), 1, kBlockThreads, 1, 1, 0, stream,
                   parameters.data(), nullptr);
}

void Append(Spaced& places, std::vector<void*>& parameters) {
  parameters.insert(parameters.end(), {static_cast<void*>(&places.first), &places.stride});
}

}  // namespace

absl::Status DataMover::Load() {
  if (list_addresses_ != nullptr) return absl::OkStatus();
  RETURN_IF_ERROR(CUDA_CALL(ModuleLoadDataEx, module_.out(), Ptx().c_str(), 0, nullptr, nullptr));
  RETURN_IF_ERROR(CUDA_CALL(ModuleGetFunction, &copy_rows_, module_.get(), "copy_rows"));
  return CUDA_CALL(ModuleGetFunction, &list_addresses_, module_.get(), "list_addresses");
}

absl::Status DataMover::CopyRows(Spaced to, Spaced from, int64_t rows, int64_t bytes,
                                 CUstream stream) const {
  if (rows == 1) {
    return CUDA_CALL(MemcpyAsync, ToAddress(to.first), ToAddress(from.first), bytes, stream);
  }
  std::vector<void*> parameters;
  Append(to, parameters);
  Append(from, parameters);
  return Launch(copy_rows_, rows, bytes / 4, parameters, stream);
}

absl::Status DataMover::ListAddresses(Spaced lists, const std::array<Spaced, kLists>& bases,
                                      int64_t rows, CUdeviceptr offsets, int64_t count,
                                      CUstream stream) const {
  std::vector<void*> parameters = {&offsets};
  Append(lists, parameters);
  std::array<Spaced, kLists> arguments = bases;
  for (Spaced& base : arguments) Append(base, parameters);
  return Launch(list_addresses_, rows, count, parameters, stream);
}

}  // namespace thunkrt::cuda
