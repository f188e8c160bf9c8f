// Which arrays a parameter takes from a user; see "Inputs" in docs/command.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "api/host_array.h"
#include "base/signature.h"

namespace thunkrt {

// The shapes that are accepted for one array.
class AcceptedShapes {
 public:
  struct Choice {
    Shape shape;
    const char* meaning = "";  // Follows the shape in a message.
  };

  static AcceptedShapes OfParameter(const Signature& signature, size_t parameter,
                                    int64_t replicas) {
    return Of(signature.parameters[parameter], signature.scope, replicas);
  }
  static AcceptedShapes Of(const Signature::Array& array, ShapeScope scope, int64_t replicas);

  const std::vector<Choice>& choices() const { return choices_; }
  // With any type that converts to theirs.
  bool Includes(const Shape& given) const;
  // "f32[2], or f32[4,2] with one for each replica".
  std::string ToString() const;

 private:
  std::vector<Choice> choices_;
};

// Accepts the shapes above, with any type that converts to the parameter's.
absl::Status CheckArgument(const Signature& signature, size_t parameter, int64_t replicas,
                           const Shape& given);

// Gives an array that CheckArgument accepts the parameter's type.
absl::StatusOr<HostArray> ConvertArgument(const Signature& signature, size_t parameter,
                                          HostArray array);

}  // namespace thunkrt
