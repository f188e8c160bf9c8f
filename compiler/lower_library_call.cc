#include <optional>
#include <utility>

#include "base/status.h"
#include "compiler/lower.h"
#include "passes/libraries/epilogue.h"
#include "passes/strided_view.h"

namespace thunkrt {
namespace {

GemmOp::Matrix Bind(MatrixView view, const BufferSlice& buffer, ElementType type) {
  return {buffer, view.offset, view.row_stride, view.column_stride, std::move(view.batch_strides),
          type};
}

GemmOp LowerDot(const Computation& fusion, const Instruction& dot, const CallBuffers& buffers) {
  const auto operand = [&](int which) {
    return Bind(
        *ViewAsMatrix(*dot.operands[which], *fusion.parameters()[which], DotMatrixDims(dot, which)),
        buffers.operands[which], dot.operands[which]->type());
  };
  const auto extra = [&](const Instruction* parameter) {
    return parameter ? std::optional(buffers.operands[parameter->index()]) : std::nullopt;
  };
  const Instruction& root = *fusion.root();
  const Epilogue epilogue = EpiloguesOf(dot, fusion.Users()).back();
  const bool is_transposed = root.opcode == Opcode::kTranspose;
  CHECK(epilogue.result == (is_transposed ? root.operands[0] : &root));
  const ProductSizes sizes = DotSizes(dot);
  GemmOp op{
      .m = sizes.m,
      .n = sizes.n,
      .k = sizes.k,
      .batch = Pick(dot.dims(), DotMatrixDims(dot, 2).batch),
      .lhs = operand(0),
      .rhs = operand(1),
      .out = Bind(*ViewOfResult(dot, is_transposed ? root.dimensions() : Sequence(dot.shape.rank()),
                                DotMatrixDims(dot, 2)),
                  buffers.result, root.type()),
      .highest_precision = dot.attr<DotAttr>().highest_precision,
      .epilogue = {epilogue.scale, extra(epilogue.addend), extra(epilogue.bias), epilogue.gelu}};
  if (op.out.column_stride != 1) op.Transpose();
  return op;
}

ConvolutionOp LowerConvolution(const Instruction& convolution, const CallBuffers& buffers) {
  ConvolutionOp op = DescribeConvolution(convolution);
  op.input = buffers.operands[0];
  op.kernel = buffers.operands[1];
  op.output = buffers.result;
  op.type = convolution.type();
  op.operand_type = convolution.operands[0]->type();
  return op;
}

// Restates a gradient of passes/libraries/cudnn_convolutions.h in terms of its forward convolution.
ConvolutionOp LowerForCudnn(const Computation& fusion, const CallBuffers& buffers) {
  ConvolutionOp op = LowerConvolution(*fusion.root(), buffers);
  op.kernel_dims = fusion.parameters()[1]->dims();
  ConvolutionGeometry& g = op.geometry;
  if (g.input_feature == 0) {
    op.result = ConvolutionOp::Result::kKernelGradient;
    std::swap(op.kernel, op.output);
    std::swap(op.kernel_dims, op.output_dims);
    std::swap(g.feature_group_count, g.batch_group_count);
    for (size_t s = 0; s < g.window.size(); ++s) {
      g.window[s].size = op.kernel_dims[s + 1];
      std::swap(g.window[s].stride, g.window[s].window_dilation);
    }
  } else if (g.window[0].reversed) {
    op.result = ConvolutionOp::Result::kInputGradient;
    std::swap(op.input, op.output);
    std::swap(op.input_dims, op.output_dims);
    for (WindowDim& dim : g.window) {
      dim = {.size = dim.size,
             .stride = dim.base_dilation,
             .pad_low = (dim.size - 1) * dim.window_dilation - dim.pad_low,
             .window_dilation = dim.window_dilation};
    }
  }
  for (WindowDim& dim : g.window) dim.pad_high = dim.pad_low;
  g.input_batch = g.output_batch = g.kernel_output_feature = 0;
  g.input_feature = g.output_feature = g.kernel_input_feature = std::ssize(g.window) + 1;
  return op;
}

FftOp LowerFft(const Instruction& fft, const CallBuffers& buffers) {
  const auto& [kind, lengths] = fft.attr<FftAttr>();
  return {.input_type = fft.operands[0]->type(),
          .output_type = fft.type(),
          .inverse = kind == FftKind::kIfft || kind == FftKind::kIrfft,
          .lengths = lengths,
          .batch = Product(absl::MakeSpan(fft.dims()).first(fft.dims().size() - lengths.size())),
          .input = buffers.operands[0],
          .output = buffers.result};
}

}  // namespace

ConvolutionOp DescribeConvolution(const Instruction& convolution) {
  return {convolution.attr<ConvolutionGeometry>(), convolution.operand_shape(0).dims,
          convolution.operand_shape(1).dims, convolution.dims()};
}

std::optional<GemmOp> LowerGemm(const Computation& fusion, const CallBuffers& buffers) {
  for (const Instruction* member : fusion.instructions()) {
    if (member->opcode == Opcode::kDot) return LowerDot(fusion, *member, buffers);
  }
  return std::nullopt;
}

Operation LowerLibraryCall(const Lowering& lowering, const Step& step) {
  if (std::optional<Operation> algorithm = LowerAlgorithm(lowering, step)) {
    return *std::move(algorithm);
  }
  CallBuffers buffers{.result = lowering.slice(step.results[0])};
  for (const BufferId id : step.operands) buffers.operands.push_back(lowering.slice(id));
  const Computation& fusion = *step.instruction->callees[0];
  if (std::optional<GemmOp> gemm = LowerGemm(fusion, buffers)) return *std::move(gemm);
  for (const Instruction* member : fusion.instructions()) {
    if (member->opcode == Opcode::kFft) return LowerFft(*member, buffers);
  }
  return lowering.platform == Platform::kCuda ? LowerForCudnn(fusion, buffers)
                                              : LowerConvolution(*fusion.root(), buffers);
}

}  // namespace thunkrt
