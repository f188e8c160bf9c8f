#include "passes/libraries/convolutions.h"

#include "passes/libraries/call_builder.h"
#include "passes/libraries/cudnn_convolutions.h"
#include "passes/libraries/gpu_costs.h"
#include "passes/libraries/host_types.h"
#include "passes/libraries/patches.h"

namespace thunkrt {
namespace {

// Writing and reading a replica's patches takes about as long as a short call of cuDNN.
constexpr int64_t kMaxPatchBytes = int64_t{16} << 20;
constexpr int64_t kMaxPatchBytesOfASlice = int64_t{2} << 30;
constexpr int64_t kMinGroupFeatures = 4;

Instruction* CallOnHost(Module& module, Builder& builder, const Instruction& convolution,
                        const Instructions& operands) {
  if (!HostLibraryHasTypes(convolution)) return nullptr;
  const auto& geometry = convolution.attr<ConvolutionGeometry>();
  ElementType type = HostResultType(convolution);
  // The kernel that takes a depthwise convolution's groups side by side converts nothing.
  const bool widens =
      IsNarrowFloat(operands[0]->type()) && type != ElementType::kF64 &&
      convolution.dims()[geometry.output_feature] <
          kMinGroupFeatures * geometry.feature_group_count * geometry.batch_group_count;
  if (widens) type = ElementType::kF32;
  Instructions inputs =
      widens ? Instructions{builder.Convert(operands[0], type), builder.Convert(operands[1], type)}
             : HostOperands(builder, convolution, operands, /*alike=*/true);
  CallBuilder call(module, builder, Opcode::kConvolution);
  for (Instruction*& input : inputs) input = call.Take(input);
  return builder.Convert(
      call.Finish(call.inner().Add(Opcode::kConvolution, Shape::Array(type, convolution.dims()),
                                   inputs, convolution.attributes)),
      convolution.type());
}

// cuDNN's arrays have no axis for replicas that each have a kernel, so it takes a call for each.
// A product of patches takes all replicas at once, which is better while they are small.
Instruction* CallOnCuda(Module& module, Builder& builder, const Instruction& convolution,
                        const Instructions& operands, const LibraryTarget& target) {
  const auto& geometry = convolution.attr<ConvolutionGeometry>();
  const Shape& kernel = convolution.operand_shape(1);
  if (convolution.shape.element_count() == 0 || kernel.element_count() == 0 ||
      convolution.operand_shape(0).element_count() == 0) {
    return nullptr;
  }
  const int64_t features = kernel.dims[geometry.kernel_output_feature];
  const MultiplyAdds work = {convolution.shape.element_count(), kernel.element_count() / features};
  if (work.FitsAKernel()) return nullptr;

  const std::optional<int64_t> bytes = PatchBytes(convolution);
  const bool has_small_patches =
      bytes && *bytes <= std::min(kMaxPatchBytes, kMaxPatchBytesOfASlice / target.replicas);
  const bool prefers_patches = has_small_patches && (target.replicas > 1 || *bytes == 0);
  if (!prefers_patches && CudnnTakes(convolution) && target.can_convolve(convolution)) {
    return CallCudnn(module, builder, convolution, operands,
                     geometry.highest_precision || !work.GainsFromLessPrecision());
  }
  // Nothing reads the patches of a depthwise convolution twice.
  const bool is_depthwise = features == geometry.feature_group_count && work.depth <= 64;
  return has_small_patches && !is_depthwise ? MultiplyPatches(builder, convolution, operands)
                                            : nullptr;
}

}  // namespace

bool IsKernelGradient(const Instruction& convolution) {
  const auto& geometry = convolution.attr<ConvolutionGeometry>();
  const int64_t taps = Product(Pick(convolution.operand_shape(1).dims, geometry.kernel_spatial));
  const int64_t places = Product(Pick(convolution.dims(), geometry.output_spatial));
  return geometry.batch_group_count > 1 || (geometry.feature_group_count == 1 && taps > places);
}

Instruction* CallConvolution(Module& module, Builder& builder, const Instruction& convolution,
                             const Instructions& operands, const LibraryTarget& target) {
  if (target.platform == Platform::kCuda) {
    return IsFloat(convolution.type()) ? CallOnCuda(module, builder, convolution, operands, target)
                                       : nullptr;
  }
  return target.can_convolve(convolution) ? CallOnHost(module, builder, convolution, operands)
                                          : nullptr;
}

}  // namespace thunkrt
