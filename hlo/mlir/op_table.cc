#include "hlo/mlir/op_table.h"

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "hlo/mlir/converters.h"

namespace thunkrt::stablehlo {
namespace {

using enum Opcode;

constexpr Opcode kNone = kTuple;
constexpr absl::string_view kAccuracy = "result_accuracy+2";

// Both kinds of convolution have these properties, with the padding between the two.
#define THUNKRT_BEFORE_PADDING                                                               \
  "batch_group_count feature_group_count input_batch_dimension input_feature_dimension "     \
  "input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension " \
  "kernel_spatial_dimensions lhs_dilation output_batch_dimension output_feature_dimension "  \
  "output_spatial_dimensions "
#define THUNKRT_AFTER_PADDING " precision_config rhs_dilation window_reversal window_strides"

// NOLINTNEXTLINE(modernize-avoid-c-arrays): the compiler counts the rows.
constexpr OpSpec kOps[] = {
    // Structure.
    {"builtin.module"},
    {"func", nullptr, kNone, 1, "arg_attrs function_type res_attrs sym_name sym_visibility"},
    {"return"},
    {"sdy.mesh", nullptr, kNone, 1, "mesh sym_name"},
    {"sdy.return"},

    // Elementwise.
    {"abs", Elementwise, kAbs},
    {"add", Elementwise, kAdd},
    {"and", Elementwise, kAnd},
    {"atan2", Elementwise, kAtan2},
    {"bitcast_convert", Plain, kBitcastConvert},
    {"cbrt", Elementwise, kCbrt, 2, kAccuracy},
    {"ceil", Elementwise, kCeil},
    {"clamp", Elementwise, kClamp},
    {"compare", Elementwise, kCompare, 1, "compare_type comparison_direction",
     "comparison_direction compare_type"},
    {"complex", Elementwise, kComplex},
    {"convert", Elementwise, kConvert},
    {"cosine", Elementwise, kCos, 2, kAccuracy},
    {"count_leading_zeros", Elementwise, kClz},
    {"divide", Elementwise, kDivide},
    {"exponential", Elementwise, kExp, 2, kAccuracy},
    {"exponential_minus_one", Elementwise, kExpm1, 2, kAccuracy},
    {"exp2", Exp2, kNone, 1, "result_accuracy"},
    {"fma", Elementwise, kFma},
    {"floor", Elementwise, kFloor},
    {"imag", Elementwise, kImag},
    {"is_finite", Elementwise, kIsFinite},
    {"log", Elementwise, kLog, 2, kAccuracy},
    {"log2", Log2, kNone, 1, "result_accuracy"},
    {"log_plus_one", Elementwise, kLog1p, 2, kAccuracy},
    {"logistic", Elementwise, kLogistic, 2, kAccuracy},
    {"maximum", Elementwise, kMaximum},
    {"minimum", Elementwise, kMinimum},
    {"multiply", Elementwise, kMultiply},
    {"negate", Elementwise, kNegate},
    {"not", Elementwise, kNot},
    {"or", Elementwise, kOr},
    {"popcnt", Elementwise, kPopcnt},
    {"power", Elementwise, kPower},
    {"real", Elementwise, kReal},
    {"reduce_precision", Elementwise, kReducePrecision, 1, "exponent_bits mantissa_bits"},
    {"remainder", Elementwise, kRemainder},
    {"round_nearest_afz", Elementwise, kRoundAway},
    {"round_nearest_even", Elementwise, kRoundEven},
    {"rsqrt", Elementwise, kRsqrt, 2, kAccuracy},
    {"select", Elementwise, kSelect},
    {"shift_left", Elementwise, kShiftLeft},
    {"shift_right_arithmetic", Elementwise, kShiftRightArithmetic},
    {"shift_right_logical", Elementwise, kShiftRightLogical},
    {"sign", Elementwise, kSign},
    {"sine", Elementwise, kSin, 2, kAccuracy},
    {"sqrt", Elementwise, kSqrt, 2, kAccuracy},
    {"subtract", Elementwise, kSubtract},
    {"tan", Elementwise, kTan, 2, kAccuracy},
    {"tanh", Elementwise, kTanh, 2, kAccuracy},
    {"xor", Elementwise, kXor},

    // Making and moving arrays.
    {"broadcast", BroadcastLeading, kNone, 1, "broadcast_sizes", "sizes=broadcast_sizes"},
    {"broadcast_in_dim", BroadcastInDim, kNone, 1, "broadcast_dimensions",
     "dims=broadcast_dimensions"},
    {"concatenate", Concatenate, kNone, 1, "dimension", "dim=dimension"},
    {"constant", Constant, kNone, 1, "value"},
    {"dynamic_broadcast_in_dim", BroadcastInDim, kNone, 1,
     "broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions",
     "dims=broadcast_dimensions"},
    {"dynamic_gather", Gather, kNone, 2,
     "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims "
     "operand_batching_dims+2 start_index_map start_indices_batching_dims+2"},
    {"dynamic_iota", Iota, kNone, 1, "iota_dimension", "dim=iota_dimension"},
    {"dynamic_pad", Pad},
    {"dynamic_reshape", Reshape},
    {"dynamic_slice", DynamicSlice, kNone, 1, "slice_sizes", "sizes=slice_sizes"},
    {"dynamic_update_slice", Plain, kDynamicUpdateSlice},
    {"gather", Gather, kNone, 2,
     "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims "
     "operand_batching_dims+2 slice_sizes start_index_map start_indices_batching_dims+2"},
    {"get_dimension_size", GetDimensionSize, kNone, 1, "dimension", "dim=dimension"},
    {"iota", Iota, kNone, 1, "iota_dimension", "dim=iota_dimension"},
    {"pad", Pad, kNone, 1, "edge_padding_high edge_padding_low interior_padding",
     "low=edge_padding_low high=edge_padding_high interior=interior_padding"},
    {"real_dynamic_slice", RealDynamicSlice},
    {"reshape", Reshape},
    {"reverse", Reverse, kNone, 1, "dimensions", "dims=dimensions"},
    {"set_dimension_size", SetDimensionSize, kNone, 1, "dimension", "dim=dimension"},
    {"slice", Slice, kNone, 1, "limit_indices start_indices strides"},
    {"torch_index_select", TorchIndexSelect, kNone, 1, "batch_dims dim"},
    {"transpose", Transpose, kNone, 1, "permutation", "dims=permutation"},

    // Products, transforms and random numbers.
    {"batch_norm_grad", BatchNorm, kBatchNormGrad, 1, "epsilon feature_index"},
    {"batch_norm_inference", BatchNorm, kBatchNormInference, 1, "epsilon feature_index"},
    {"batch_norm_training", BatchNorm, kBatchNormTraining, 1, "epsilon feature_index"},
    {"cholesky", Triangular, kCholesky, 1, "lower"},
    {"convolution", Convolution, kNone, 1, THUNKRT_BEFORE_PADDING "padding" THUNKRT_AFTER_PADDING,
     "stride=window_strides pad=padding lhs_dilate=lhs_dilation rhs_dilate=rhs_dilation "
     "reverse=window_reversal"},
    {"dot", Dot, kNone, 1, "precision_config", "precision=precision_config"},
    {"dot_general", DotGeneral, kNone, 3,
     "accumulation_type+2 allow_imprecise_accumulation+2 block_scaling_config+3 "
     "lhs_batching_dimensions "
     "lhs_component_count+2 lhs_contracting_dimensions lhs_precision_type+2 "
     "num_primitive_operations+2 precision_config rhs_batching_dimensions rhs_component_count+2 "
     "rhs_contracting_dimensions rhs_precision_type+2 sparsity_config+3",
     "precision=precision_config"},
    {"dynamic_conv", Convolution, kNone, 2,
     THUNKRT_BEFORE_PADDING "padding-2" THUNKRT_AFTER_PADDING},
    {"einsum", Einsum, kNone, 1, "einsum_config", "config=einsum_config"},
    {"fft", Fft, kNone, 1, "fft_length fft_type", "type=fft_type length=fft_length"},
    {"rng", Rng, kNone, 1, "rng_distribution", "distribution=rng_distribution"},
    {"rng_bit_generator", RngBitGenerator, kNone, 1, "rng_algorithm", "algorithm=rng_algorithm"},
    {"triangular_solve", Triangular, kTriangularSolve, 1,
     "left_side lower transpose_a unit_diagonal"},
    {"unary_einsum", Einsum, kNone, 1, "einsum_config", "config=einsum_config"},

    // With regions that apply to elements.
    {"map", Map, kNone, 1, "dimensions"},
    {"reduce", Reduce, kNone, 1, "dimensions"},
    {"reduce_window", ReduceWindow, kNone, 1,
     "base_dilations padding window_dilations window_dimensions window_strides"},
    {"scatter", Scatter, kNone, 2,
     "index_vector_dim indices_are_sorted input_batching_dims+2 inserted_window_dims "
     "scatter_dims_to_operand_dims scatter_indices_batching_dims+2 unique_indices "
     "update_window_dims"},
    {"select_and_scatter", SelectAndScatter, kNone, 1, "padding window_dimensions window_strides"},
    {"sort", Sort, kNone, 1, "dimension is_stable"},

    // Control flow, calls, tuples and tokens.
    {"after_all", Plain, kAfterAll},
    {"async_done", AsyncDone},
    {"async_start", AsyncStart},
    {"builtin.unrealized_conversion_cast", Identity},
    {"call", Call, kNone, 1, "callee"},
    {"case", Conditional},
    {"composite", Composite, kNone, 2, "composite_attributes decomposition name version", "name"},
    {"create_token", Plain, kAfterAll},
    {"custom_call", CustomCall, kNone, 2,
     "api_version backend_config call_target_name called_computations has_side_effect "
     "operand_layouts output_operand_aliases result_layouts result_tilings+2",
     "call_target_name"},
    {"get_tuple_element", GetTupleElement, kNone, 1, "index", "index"},
    {"if", Conditional},
    {"optimization_barrier", OptimizationBarrier},
    {"tuple", Plain, kTuple},
    {"while", While},

    // Communication.
    {"all_gather", Collective, kAllGather, 2,
     "all_gather_dim channel_id replica_groups use_global_device_ids"},
    {"all_reduce", Collective, kAllReduce, 2, "channel_id replica_groups use_global_device_ids"},
    {"all_to_all", AllToAll, kNone, 2,
     "channel_id concat_dimension replica_groups split_count split_dimension"},
    {"collective_broadcast", CollectiveBroadcast, kCollectiveBroadcast, 2,
     "channel_id has_dynamic_root+2 replica_groups"},
    {"collective_permute", Collective, kCollectivePermute, 1, "channel_id source_target_pairs"},
    {"cross-replica-sum", Collective, kAllReduce, 1, "replica_groups"},
    {"partition_id", Plain, kPartitionId},
    {"recv", Recv, kNone, 2, "channel_id channel_type is_host_transfer source_target_pairs+2"},
    {"reduce_scatter", Collective, kReduceScatter, 1,
     "channel_id replica_groups scatter_dimension use_global_device_ids"},
    {"replica_id", Plain, kReplicaId},
    {"send", Send, kNone, 2, "channel_id channel_type is_host_transfer source_target_pairs+2"},

    // Shardy.
    {"sdy.constant", Constant, kNone, 1, "value"},
    {"sdy.manual_computation", ManualComputation, kNone, 1,
     "in_shardings manual_axes out_shardings"},
    {"sdy.named_computation", InlineRegion, kNone, 1, "in_shardings? name out_shardings?"},
    {"sdy.propagation_barrier", Identity, kNone, 1, "allowed_direction"},
    {"sdy.reshard", ShardingConstraint, kNone, 1, "sharding", "sharding"},
    {"sdy.sharding_constraint", ShardingConstraint, kNone, 1, "sharding", "sharding"},
    {"sdy.sharding_group", ShardingGroup, kNone, 1, "group_id"},

    // CHLO.
    {"chlo.acos", Elementwise, kAcos},
    {"chlo.acosh", Elementwise, kAcosh},
    {"chlo.asin", Elementwise, kAsin},
    {"chlo.asinh", Elementwise, kAsinh},
    {"chlo.atan", Elementwise, kAtan},
    {"chlo.atanh", Elementwise, kAtanh},
    {"chlo.bessel_i1e", Elementwise, kBesselI1e},
    {"chlo.broadcast_add", Broadcasting, kAdd},
    {"chlo.broadcast_and", Broadcasting, kAnd},
    {"chlo.broadcast_atan2", Broadcasting, kAtan2},
    {"chlo.broadcast_compare", Broadcasting, kCompare},
    {"chlo.broadcast_complex", Broadcasting, kComplex},
    {"chlo.broadcast_divide", Broadcasting, kDivide},
    {"chlo.broadcast_maximum", Broadcasting, kMaximum},
    {"chlo.broadcast_minimum", Broadcasting, kMinimum},
    {"chlo.broadcast_multiply", Broadcasting, kMultiply},
    {"chlo.broadcast_next_after", Broadcasting, kNextAfter},
    {"chlo.broadcast_or", Broadcasting, kOr},
    {"chlo.broadcast_polygamma", Broadcasting, kPolygamma},
    {"chlo.broadcast_power", Broadcasting, kPower},
    {"chlo.broadcast_remainder", Broadcasting, kRemainder},
    {"chlo.broadcast_select", Broadcasting, kSelect},
    {"chlo.broadcast_shift_left", Broadcasting, kShiftLeft},
    {"chlo.broadcast_shift_right_arithmetic", Broadcasting, kShiftRightArithmetic},
    {"chlo.broadcast_shift_right_logical", Broadcasting, kShiftRightLogical},
    {"chlo.broadcast_subtract", Broadcasting, kSubtract},
    {"chlo.broadcast_xor", Broadcasting, kXor},
    {"chlo.broadcast_zeta", Broadcasting, kZeta},
    {"chlo.conj", Conjugate},
    {"chlo.constant", Constant},
    {"chlo.constant_like", ConstantLike},
    {"chlo.cosh", Elementwise, kCosh},
    {"chlo.digamma", Elementwise, kDigamma},
    {"chlo.erf", Elementwise, kErf},
    {"chlo.erf_inv", Elementwise, kErfInv},
    {"chlo.erfc", Elementwise, kErfc},
    {"chlo.is_inf", IsInfinite, kAbs},
    {"chlo.is_neg_inf", IsInfinite, kNegate},
    {"chlo.is_pos_inf", IsInfinite, kCopy},
    {"chlo.lgamma", Elementwise, kLgamma},
    {"chlo.mulhi", Elementwise, kMulhi},
    {"chlo.next_after", Elementwise, kNextAfter},
    {"chlo.polygamma", Elementwise, kPolygamma},
    {"chlo.ragged_dot", RaggedDot},
    {"chlo.scan", Scan},
    {"chlo.sinh", Elementwise, kSinh},
    {"chlo.square", Square},
    {"chlo.tan", Elementwise, kTan},
    {"chlo.top_k", TopK},
    {"chlo.zeta", Elementwise, kZeta},
};

#undef THUNKRT_BEFORE_PADDING
#undef THUNKRT_AFTER_PADDING

const OpSpec* Row(absl::string_view name) {
  static const auto rows = [] {
    absl::flat_hash_map<absl::string_view, const OpSpec*> by_name(std::size(kOps));
    for (const OpSpec& spec : kOps) by_name[spec.name] = &spec;
    return by_name;
  }();
  const auto found = rows.find(name);
  return found == rows.end() ? nullptr : found->second;
}

// Of "vhlo.add_v1"; 0 for any other kind of name.
int VersionOf(absl::string_view full_name) {
  const size_t suffix = full_name.rfind("_v");
  int version = 0;
  const bool is_versioned = absl::StartsWith(full_name, "vhlo.") &&
                            suffix != absl::string_view::npos &&
                            absl::SimpleAtoi(full_name.substr(suffix + 2), &version);
  return is_versioned ? version : 0;
}

}  // namespace

absl::Span<const OpSpec> OpTable() { return kOps; }

const OpSpec* FindOp(absl::string_view full_name) {
  const absl::string_view name = full_name.substr(full_name.find('.') + 1);
  if (const int version = VersionOf(full_name); version > 0) {
    const OpSpec* spec = Row(name.substr(0, name.rfind("_v")));
    return spec != nullptr && version <= spec->versions ? spec : nullptr;
  }
  if (absl::StartsWith(full_name, "stablehlo.") || absl::StartsWith(full_name, "func.")) {
    return Row(name);
  }
  return name == full_name ? nullptr : Row(full_name);
}

std::vector<std::string> BytecodeNames(const OpSpec& spec) {
  if (absl::StrContains(spec.name, '.')) return {std::string(spec.name)};
  std::vector<std::string> names;
  for (int version = 1; version <= spec.versions; ++version) {
    names.push_back(absl::StrCat("vhlo.", spec.name, "_v", version));
  }
  return names;
}

std::vector<Property> PropertiesOf(absl::string_view full_name) {
  const int version = VersionOf(full_name);
  std::vector<Property> properties;
  for (const absl::string_view word :
       absl::StrSplit(FindOp(full_name)->properties, ' ', absl::SkipEmpty())) {
    const absl::string_view name = word.substr(0, word.find_first_of("+-?"));
    const char mark = name == word ? ' ' : word[name.size()];
    const bool is_earlier = version < word.back() - '0';
    if ((mark == '+' && is_earlier) || (mark == '-' && !is_earlier)) continue;
    properties.push_back({name, mark == '?'});
  }
  return properties;
}

}  // namespace thunkrt::stablehlo
