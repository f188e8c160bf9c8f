#include "api/argument_rules.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "api/convert.h"
#include "base/status.h"

namespace thunkrt {

AcceptedShapes AcceptedShapes::Of(const Signature::Array& array, ShapeScope scope,
                                  int64_t replicas) {
  AcceptedShapes accepted;
  if (scope == ShapeScope::kGlobal) {
    accepted.choices_ = {{array.global, " for the whole mesh"}};
    return accepted;
  }
  accepted.choices_ = {{array.local()},
                       {Stacked(array.local(), replicas), " with one for each replica"}};
  if (!array.sharding.is_replicated()) {
    accepted.choices_.push_back({array.global, " to be cut by its sharding"});
  }
  return accepted;
}

bool AcceptedShapes::Includes(const Shape& given) const {
  return std::ranges::any_of(choices_, [&](const Choice& choice) {
    return choice.shape.dims == given.dims &&
           (given.type == choice.shape.type || CanConvert(given.type, choice.shape.type));
  });
}

std::string AcceptedShapes::ToString() const {
  return absl::StrJoin(choices_, ", or ", [](std::string* out, const Choice& choice) {
    absl::StrAppend(out, choice.shape.ToString(), choice.meaning);
  });
}

absl::Status CheckArgument(const Signature& signature, size_t parameter, int64_t replicas,
                           const Shape& given) {
  const auto accepted = AcceptedShapes::OfParameter(signature, parameter, replicas);
  if (accepted.Includes(given)) return absl::OkStatus();
  return InvalidArgument("the array is ", given.ToString(), ", but ",
                         signature.SpellParameter(parameter), " takes ", accepted.ToString());
}

absl::StatusOr<HostArray> ConvertArgument(const Signature& signature, size_t parameter,
                                          HostArray array) {
  const ElementType type = signature.parameters[parameter].global.type;
  if (array.shape().type == type) return array;
  absl::StatusOr<HostArray> converted = Convert(array, type);
  if (converted.ok()) return converted;
  return InvalidArgument(signature.SpellParameter(parameter), ": ", converted.status().message());
}

}  // namespace thunkrt
