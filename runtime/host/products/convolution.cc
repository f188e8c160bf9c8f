// A convolution is a contraction whose rows are the output's positions, whose columns are its
// features, and whose depth is the window and the input's features.
//
// With a dilated input, each tap meets an element at only some of the positions. These fall into
// *phases*, each a smaller convolution of the input as it is, so that no hole is multiplied.
#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "base/status.h"
#include "runtime/host/library_call.h"
#include "runtime/host/products/blocked_contraction.h"
#include "runtime/host/products/blocking.h"
#include "runtime/host/products/padded_input.h"

namespace thunkrt {
namespace {

using enum Contraction::Array;
using enum Contraction::Role;

// Evenly spaced positions, or taps, along one dimension.
struct Progression {
  int64_t first = 0;
  int64_t step = 1;
  int64_t count = 0;
  int64_t input_step = 0;
};

struct Phase {
  Progression positions;
  Progression taps;
  int64_t first_input = 0;
};

std::vector<Phase> PhasesOf(const WindowDim& window, int64_t outputs) {
  const int64_t dilation = window.base_dilation;
  // Those from `first` to `end` that are a whole number of the input's elements apart.
  const auto progression = [&](int64_t first, int64_t end, int64_t distance) {
    const int64_t common = std::gcd(distance, dilation);
    return Progression{first, dilation / common, CeilDiv(end - first, dilation / common),
                       distance / common};
  };
  std::vector<Phase> phases;
  for (int64_t position = 0; position < PhaseCount(window, outputs); ++position) {
    const auto place = [&](int64_t tap) {
      return position * window.stride + tap * window.window_dilation - window.pad_low;
    };
    int64_t tap = 0;
    while (tap < window.size && place(tap) % dilation != 0) ++tap;
    phases.push_back({progression(position, outputs, window.stride),
                      progression(tap, window.size, window.window_dilation),
                      place(tap) / dilation});
  }
  return phases;
}

// `phases` has one for each spatial dimension.
std::unique_ptr<LibraryCall> PreparePhase(const ConvolutionOp& op, const std::vector<Phase>& phases,
                                          int workers) {
  const ConvolutionGeometry& g = op.geometry;
  const Dims kernel = RowMajorStrides(op.kernel_dims);
  const Dims output = RowMajorStrides(op.output_dims);
  const int64_t groups = g.feature_group_count * g.batch_group_count;  // One of them is 1.
  const int64_t batch = op.output_dims[g.output_batch];
  const int64_t inputs = op.kernel_dims[g.kernel_input_feature];
  const int64_t outputs = op.kernel_dims[g.kernel_output_feature] / groups;
  const int64_t kernel_feature = kernel[g.kernel_output_feature];
  const int64_t output_feature = output[g.output_feature];

  Contraction contraction{.types = {op.operand_type, op.operand_type, op.type}};
  InputWalk walk{op.input_dims, Dims(op.input_dims.size())};
  std::vector<std::pair<Contraction::Loop, InputWalk::Step>> loops = {
      {{kBatch, groups, {0, outputs * kernel_feature, outputs * output_feature}},
       g.batch_group_count > 1 ? InputWalk::Step{g.input_batch, batch}
                               : InputWalk::Step{g.input_feature, inputs}},
      {{kRow, batch, {0, 0, output[g.output_batch]}}, {g.input_batch, 1}},
      {{kColumn, outputs, {0, kernel_feature, output_feature}}, {}},
      {{kDepth, inputs, {0, kernel[g.kernel_input_feature], 0}}, {g.input_feature, 1}}};
  for (size_t i = 0; i < phases.size(); ++i) {
    const auto& [positions, taps, first_input] = phases[i];
    const int64_t position = output[g.output_spatial[i]];
    int64_t tap = kernel[g.kernel_spatial[i]];
    if (g.window[i].reversed) {
      contraction.offsets[kRhs] += (g.window[i].size - 1) * tap;
      tap = -tap;
    }
    contraction.offsets[kRhs] += taps.first * tap;
    contraction.offsets[kOut] += positions.first * position;
    walk.origin[g.input_spatial[i]] = first_input;
    loops.push_back({{kRow, positions.count, {0, 0, positions.step * position}},
                     {g.input_spatial[i], positions.input_step}});
    loops.push_back(
        {{kDepth, taps.count, {0, taps.step * tap, 0}}, {g.input_spatial[i], taps.input_step}});
  }
  // Following the input's order of dimensions makes the patches' contiguous runs long.
  std::ranges::sort(loops, {}, [](const auto& l) { return std::pair(l.second.dim, l.first.role); });
  for (const auto& [loop, step] : loops) {
    contraction.loops.push_back(loop);
    walk.steps.push_back(step);
  }

  const bool is_padded = contraction.Extent(kDepth) > 0 && !walk.StaysInside(contraction);
  Dims extents = op.input_dims;
  if (is_padded) {
    // So that the blocks are chosen for rows that do not follow one another.
    for (const int64_t d : g.input_spatial) ++extents[d];
  } else {
    contraction.offsets[kLhs] = std::inner_product(walk.origin.begin(), walk.origin.end(),
                                                   RowMajorStrides(extents).begin(), int64_t{0});
  }
  walk.SetStrides(extents, contraction);
  ChooseBlocks(contraction, workers, is_padded);
  if (is_padded) ReadWithPadding(walk, contraction);
  return PrepareContraction(std::move(contraction));
}

// Each tile is the same share of every phase, so the workers' loads are even, and they seldom write
// to one line of the cache.
class PhasedConvolution final : public LibraryCall {
 public:
  void Add(std::unique_ptr<LibraryCall> phase) {
    tiles_ = std::max(tiles_, phase->tiles());
    nanoseconds_ += phase->nanoseconds();
    phases_.push_back(std::move(phase));
  }

  int64_t tiles() const override { return tiles_; }
  int64_t nanoseconds() const override { return nanoseconds_; }

  void Run(void* const* buffers, int64_t begin, int64_t end) const override {
    for (const std::unique_ptr<LibraryCall>& phase : phases_) {
      const auto share = [&](int64_t tile) {
        return static_cast<int64_t>(static_cast<__int128>(tile) * phase->tiles() / tiles_);
      };
      phase->Run(buffers, share(begin), share(end));
    }
  }

 private:
  std::vector<std::unique_ptr<LibraryCall>> phases_;
  int64_t tiles_ = 0;
  int64_t nanoseconds_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<LibraryCall>> PrepareConvolution(const ConvolutionOp& op,
                                                                int workers) {
  if (!LibraryCanConvolve(op) || !FindProductKernels({op.operand_type, op.operand_type, op.type})) {
    return Unimplemented("the host's library does not take this convolution");
  }
  const ConvolutionGeometry& g = op.geometry;
  std::vector<std::vector<Phase>> combinations(1);
  for (size_t i = 0; i < g.window.size(); ++i) {
    const std::vector<Phase> phases = PhasesOf(g.window[i], op.output_dims[g.output_spatial[i]]);
    for (const std::vector<Phase>& start : std::exchange(combinations, {})) {
      for (const Phase& phase : phases) combinations.emplace_back(start).push_back(phase);
    }
  }
  auto call = std::make_unique<PhasedConvolution>();
  for (const std::vector<Phase>& phases : combinations) {
    call->Add(PreparePhase(op, phases, workers));
  }
  return call;
}

}  // namespace thunkrt
