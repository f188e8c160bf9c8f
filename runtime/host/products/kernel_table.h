// Which templates serve which element types, on any instruction set.
#pragma once

#include "runtime/host/products/dot_kernel.h"
#include "runtime/host/products/multiply_kernel.h"
#include "runtime/host/products/repack_kernel.h"

namespace thunkrt {
namespace {  // NOLINT(google-build-namespaces)

template <typename Isa, typename Format>
ProductKernels::Repacker Packer() {
  return {Repacker<Isa, Format>::Pack, Format::kConverts};
}

template <typename Isa, typename Format>
ProductKernels::Repacker Unpacker() {
  return {Repacker<Isa, Format>::Unpack, Format::kConverts};
}

// For operands in `Format`, and a result of words.
template <typename Isa, typename Arithmetic, typename Format>
ProductKernels KernelsOf() {
  constexpr int64_t kWordBytes = sizeof(typename Format::Word);
  return {.word_bytes = kWordBytes,
          .group = Format::kGroup,
          .lanes = Isa::kVectorBytes / kWordBytes,
          .panel_vectors = Isa::kStripRows.size(),
          .masks_rhs = Isa::kMasksLoads,
          .multiply = MultiplyPanel<Isa, Arithmetic>,
          .pack_lhs = Packer<Isa, Format>(),
          .pack_rhs = Packer<Isa, Format>(),
          .unpack_out = Unpacker<Isa, PlainFormat<typename Format::Word>>()};
}

template <typename Isa, typename Float, typename Bits>
ProductKernels FloatKernels() {
  ProductKernels kernels = KernelsOf<Isa, PlainArithmetic<Float>, PlainFormat<Bits>>();
  kernels.multiply_lanewise = MultiplyPanel<Isa, PlainArithmetic<Float>, true>;
  kernels.multiply_dots = MultiplyDots<Isa, Float>;
  return kernels;
}

template <typename Isa>
std::optional<ProductKernels> KernelsThatSumInF32(const ProductTypes& types) {
  using enum ElementType;
  ProductKernels kernels = FloatKernels<Isa, float, uint32_t>();
  const auto adapt = [](ElementType type, ProductKernels::Repacker& repacker, bool packs) {
    if (type == kBF16) repacker = packs ? Packer<Isa, Bf16Format>() : Unpacker<Isa, Bf16Format>();
    if (type == kF16) repacker = packs ? Packer<Isa, F16Format>() : Unpacker<Isa, F16Format>();
    return type == kF32 || repacker.converts;
  };
  if (!adapt(types.lhs, kernels.pack_lhs, true) || !adapt(types.rhs, kernels.pack_rhs, true) ||
      !adapt(types.out, kernels.unpack_out, false)) {
    return std::nullopt;
  }
  return kernels;
}

template <typename Isa>
std::optional<ProductKernels> FindKernels(const ProductTypes& types) {
  using enum ElementType;
  const auto are = [&](ElementType operands, ElementType out) {
    return types.lhs == operands && types.rhs == operands && types.out == out;
  };
  if (are(kF64, kF64)) return FloatKernels<Isa, double, uint64_t>();
  if (are(kS8, kS32)) {
    return KernelsOf<Isa, PlainArithmetic<uint32_t>, PlainFormat<int8_t, uint32_t>>();
  }
  if (are(kS32, kS32) || are(kU32, kU32)) {
    return KernelsOf<Isa, PlainArithmetic<uint32_t>, PlainFormat<uint32_t>>();
  }
  if (are(kS64, kS64) || are(kU64, kU64)) {
    return KernelsOf<Isa, PlainArithmetic<uint64_t>, PlainFormat<uint64_t>>();
  }
  return KernelsThatSumInF32<Isa>(types);
}

}  // namespace
}  // namespace thunkrt
