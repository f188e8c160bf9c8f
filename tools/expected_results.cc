#include "tools/expected_results.h"

#include <algorithm>
#include <utility>

#include "api/argument_rules.h"
#include "api/convert.h"
#include "base/status.h"
#include "base/wording.h"

namespace thunkrt {
namespace {

absl::Status CheckCount(const InputFiles& files, size_t results) {
  // An archive's order is no evidence of which array is which.
  if (files.names().size() > 1) {
    return InvalidArgument("results have no names, but the keys are ", SpellKeys(files.names()),
                           ". Use arr_0, arr_1, ... as numpy.savez(file, *arrays) does");
  }
  if (files.shapes().size() == results) return absl::OkStatus();
  return InvalidArgument("the program has ", results, " result(s), but ", files.shapes().size(),
                         " array(s) are expected. `thunkrt compile --emit signature` lists them");
}

HostArray ForEachReplica(const HostArray& array, int64_t replicas) {
  HostArray stacked(Stacked(array.shape(), replicas));
  std::byte* next = stacked.bytes().data();
  for (int64_t i = 0; i < replicas; ++i) next = std::ranges::copy(array.bytes(), next).out;
  return stacked;
}

absl::StatusOr<HostArray> ReadExpected(ByteReader read, const Signature& signature, size_t index,
                                       int64_t replicas) {
  const Signature::Array& result = signature.results[index];
  const ElementType type = result.global.type;
  ASSIGN_OR_RETURN(const NpyHeader header, ReadNpyHeader(read, type));
  const auto accepted = AcceptedShapes::Of(result, signature.scope, replicas);
  if (!accepted.Includes(header.shape)) {
    return InvalidArgument("the array is ", header.shape.ToString(), ", but result ", index, " is ",
                           accepted.ToString());
  }
  ASSIGN_OR_RETURN(HostArray array, ReadNpyData(read, header));
  if (array.shape().type != type) {
    ASSIGN_OR_RETURN(array, Convert(array, type));
  }
  if (signature.scope == ShapeScope::kGlobal || array.shape() != result.global) return array;
  return ForEachReplica(array, replicas);
}

}  // namespace

absl::StatusOr<std::vector<HostArray>> ReadExpectedResults(const InputFiles& files,
                                                           const Signature& signature,
                                                           int64_t replicas) {
  RETURN_IF_ERROR(WithPlace(files.place(), CheckCount(files, signature.results.size())));
  std::vector<HostArray> arrays;
  for (size_t i = 0; i < signature.results.size(); ++i) {
    RETURN_IF_ERROR(files.Visit(i, [&](ByteReader read) -> absl::Status {
      ASSIGN_OR_RETURN(HostArray array, ReadExpected(read, signature, i, replicas));
      arrays.push_back(std::move(array));
      return absl::OkStatus();
    }));
  }
  return arrays;
}

}  // namespace thunkrt
