#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <thread>
#include <vector>

#include "base/arithmetic.h"
#include "runtime/host/library_call.h"
#include "runtime/host/products/kernels.h"

namespace thunkrt {
namespace {

using enum ElementType;
using Floats = std::vector<float>;
using Bytes = std::vector<uint8_t>;
constexpr float kUntouched = 12345.0F;

constexpr std::array<ProductTypes, 10> kOtherTypes = {{{kF64, kF64, kF64},
                                                       {kBF16, kBF16, kF32},
                                                       {kBF16, kBF16, kBF16},
                                                       {kF16, kF16, kF16},
                                                       {kS8, kS8, kS32},
                                                       {kS32, kS32, kS32},
                                                       {kS64, kS64, kS64},
                                                       {kU32, kU32, kU32},
                                                       {kF32, kBF16, kF32},
                                                       {kF16, kF32, kBF16}}};

Bytes Encode(const Floats& values, ElementType type) {
  const size_t width = ByteWidth(type);
  Bytes bytes(values.size() * width);
  if (type == kF32) {
    std::memcpy(bytes.data(), values.data(), bytes.size());
    return bytes;
  }
  for (size_t i = 0; i < values.size(); ++i) {
    const uint64_t bits =
        IsFloat(type) ? EncodeFloat(type, values[i]) : static_cast<int64_t>(values[i]);
    std::memcpy(&bytes[i * width], &bits, width);
  }
  return bytes;
}

class ProductsTest : public testing::Test {
 protected:
  int64_t Between(int64_t low, int64_t high) {
    return std::uniform_int_distribution<int64_t>(low, high)(random_);
  }

  // Small whole numbers, whose sums are exact in any order.
  Floats WholeNumbers(int64_t count) {
    Floats values(count);
    for (float& value : values) value = static_cast<float>(Between(-3, 3));
    return values;
  }

  // Lays out a batch of matrices with random gaps, and returns the buffer's length.
  int64_t LayOut(GemmOp::Matrix& matrix, int64_t rows, int64_t columns, const Dims& batch,
                 bool column_major) {
    const int64_t leading = (column_major ? rows : columns) + Between(0, 1) * Between(1, 9);
    matrix.offset = Between(0, 5);
    matrix.row_stride = column_major ? 1 : leading;
    matrix.column_stride = column_major ? leading : 1;
    int64_t length = leading * (column_major ? columns : rows);
    for (const int64_t size : batch) {
      matrix.batch_strides.push_back(length);
      length *= size;
    }
    return matrix.offset + length;
  }

  // Half the time f32.
  ProductTypes RandomTypes() {
    return Between(0, 1) == 0 ? ProductTypes{} : kOtherTypes[Between(0, kOtherTypes.size() - 1)];
  }
  int RandomWorkers() { return 1 << Between(0, 1) * Between(1, 6); }

  void CheckGemm(int64_t m, int64_t n, int64_t k, const Dims& batch);
  void CheckConvolution(ConvolutionOp op);
  ConvolutionOp RandomConvolution(int64_t max_side, int64_t max_features);

  std::mt19937_64 random_{1};
};

// A copy that ends where memory does, so that any access beyond it is a crash.
class Fenced {
 public:
  explicit Fenced(const Bytes& bytes)
      : length_(RoundUp(std::ssize(bytes), kPage) + kPage),
        pages_(static_cast<uint8_t*>(
            mmap(nullptr, length_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))),
        data_(pages_ + length_ - kPage - bytes.size()) {
    EXPECT_EQ(mprotect(pages_ + length_ - kPage, kPage, PROT_NONE), 0);
    std::ranges::copy(bytes, data_);
  }
  Fenced(const Fenced&) = delete;
  ~Fenced() { munmap(pages_, length_); }

  uint8_t* data() const { return data_; }

 private:
  static constexpr int64_t kPage = 1 << 16;
  const int64_t length_;
  uint8_t* const pages_;
  uint8_t* const data_;
};

bool Gives(const LibraryCall& call, const ProductTypes& types, const Floats& lhs, const Floats& rhs,
           const Floats& expected) {
  const Fenced a(Encode(lhs, types.lhs));
  const Fenced b(Encode(rhs, types.rhs));
  const Fenced out(Encode(Floats(expected.size(), kUntouched), types.out));
  const std::array<void*, 3> buffers = {a.data(), b.data(), out.data()};
  call.Run(buffers.data(), call.tiles() / 3, call.tiles());
  call.Run(buffers.data(), 0, call.tiles() / 3);
  const Bytes wanted = Encode(expected, types.out);
  return std::equal(wanted.begin(), wanted.end(), out.data());
}

// Steps `index` through a box in row-major order; false after the last one.
bool Advance(Dims& index, const Dims& sizes) {
  for (size_t d = index.size(); d-- > 0;) {
    if (++index[d] < sizes[d]) return true;
    index[d] = 0;
  }
  return false;
}

int64_t Dot(const Dims& a, const Dims& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), int64_t{0});
}

void ProductsTest::CheckGemm(int64_t m, int64_t n, int64_t k, const Dims& batch) {
  GemmOp op{.m = m, .n = n, .k = k, .batch = batch};
  const ProductTypes types = RandomTypes();
  op.lhs.type = types.lhs;
  op.rhs.type = types.rhs;
  op.out.type = types.out;
  Floats lhs = WholeNumbers(LayOut(op.lhs, m, k, batch, Between(0, 1) == 1));
  Floats rhs = WholeNumbers(LayOut(op.rhs, k, n, batch, Between(0, 1) == 1));
  Floats expected(LayOut(op.out, m, n, batch, false), kUntouched);
  Dims index(batch.size());
  do {
    const float* a = &lhs[op.lhs.offset + Dot(index, op.lhs.batch_strides)];
    const float* b = &rhs[op.rhs.offset + Dot(index, op.rhs.batch_strides)];
    float* c = &expected[op.out.offset + Dot(index, op.out.batch_strides)];
    for (int64_t i = 0; i < m; ++i) {
      for (int64_t j = 0; j < n; ++j) {
        float sum = 0;
        for (int64_t l = 0; l < k; ++l) {
          sum += a[i * op.lhs.row_stride + l * op.lhs.column_stride] *
                 b[l * op.rhs.row_stride + j * op.rhs.column_stride];
        }
        c[i * op.out.row_stride + j] = sum;
      }
    }
  } while (Advance(index, batch));
  const auto call = PrepareGemm(op, RandomWorkers());
  ASSERT_TRUE(call.ok()) << call.status();
  ASSERT_TRUE(Gives(**call, types, lhs, rhs, expected))
      << m << "x" << n << "x" << k << " of " << Name(types.lhs) << " into " << Name(types.out);
}

TEST_F(ProductsTest, SmallGemmsMatchPlainLoops) {
  for (int i = 0; i < 1000; ++i) {
    Dims batch(Between(0, 2));
    for (int64_t& size : batch) size = Between(1, 3);
    const int64_t side = i % 2 == 0 ? 4 : 70;
    CheckGemm(Between(1, side), Between(1, side), Between(1, side), batch);
  }
}

TEST_F(ProductsTest, ManyTinyGemmsMatchPlainLoops) {
  for (int i = 0; i < 200; ++i) {
    const int64_t side = i % 4 == 0 ? 12 : 4;
    CheckGemm(Between(1, side), Between(1, side), Between(1, side),
              {Between(1, 3), Between(5, 150)});
  }
}

TEST_F(ProductsTest, DeepGemmsOfFewColumnsMatchPlainLoops) {
  for (int i = 0; i < 150; ++i) CheckGemm(Between(1, 30), Between(1, 9), Between(100, 5000), {});
}

TEST_F(ProductsTest, GemmsOfManyBlocksMatchPlainLoops) {
  for (int i = 0; i < 6; ++i) {
    CheckGemm(Between(1100, 1300), Between(1, 20), Between(1600, 1900), {});
    CheckGemm(Between(50, 120), 256, 256, {});
    CheckGemm(Between(1100, 1300), Between(100, 140), Between(130, 150), {});
    CheckGemm(Between(1, 20), Between(1030, 1300), Between(520, 600), {2});
    CheckGemm(Between(1, 20), Between(1, 70), Between(4100, 9000), {2});
    CheckGemm(Between(1, 20), Between(4100, 9000), Between(1, 20), {});
  }
  for (int i = 0; i < 6; ++i) CheckGemm(Between(20, 40), Between(1000, 1100), 1700, {});
}

TEST_F(ProductsTest, BitsDoNotDependOnTheWorkers) {
  for (const auto [m, n, k] :
       {std::array<int64_t, 3>{300, 500, 1700}, {3, 2000, 900}, {40, 9, 9000}}) {
    const GemmOp op{.m = m,
                    .n = n,
                    .k = k,
                    .lhs = {.row_stride = k, .column_stride = 1},
                    .rhs = {.row_stride = n, .column_stride = 1},
                    .out = {.row_stride = n, .column_stride = 1}};
    Floats operand(std::max(m, n) * k);
    for (float& value : operand) value = std::uniform_real_distribution<float>(-1, 1)(random_);
    Floats alone(m * n);
    const auto whole = *PrepareGemm(op, 1);
    whole->Run(std::array<void*, 3>{operand.data(), operand.data(), alone.data()}.data(), 0,
               whole->tiles());

    const auto shared = *PrepareGemm(op, 16);
    EXPECT_GT(shared->tiles(), whole->tiles());
    Floats out(m * n);
    const std::array<void*, 3> buffers = {operand.data(), operand.data(), out.data()};
    std::vector<std::jthread> threads;
    threads.reserve(shared->tiles());
    for (int64_t tile = 0; tile < shared->tiles(); ++tile) {
      threads.emplace_back([&, tile] { shared->Run(buffers.data(), tile, tile + 1); });
    }
    threads.clear();
    EXPECT_TRUE(out == alone);
  }
}

TEST_F(ProductsTest, KeepsTheExtremesOfEachType) {
  const auto gives = [](ProductTypes types, const Floats& lhs, const Floats& rhs, float sum) {
    const int64_t k = std::ssize(lhs);
    const GemmOp op{.m = 1,
                    .n = 1,
                    .k = k,
                    .lhs = {.row_stride = k, .column_stride = 1, .type = types.lhs},
                    .rhs = {.row_stride = 1, .column_stride = 1, .type = types.rhs},
                    .out = {.row_stride = 1, .column_stride = 1, .type = types.out}};
    return Gives(**PrepareGemm(op), types, lhs, rhs, {sum});
  };
  EXPECT_TRUE(gives({kS8, kS8, kS32}, {-128, 127, -128, 127, 1}, {-128, 127, 127, -128, 9}, 10));
  EXPECT_TRUE(gives({kS32, kS32, kS32}, {65536, 2}, {65536, 3}, 6));
  for (const ElementType type : {kBF16, kF16}) {
    EXPECT_TRUE(gives({type, type, type}, {1, INFINITY, 1}, {1, 1, 1}, INFINITY));
    EXPECT_TRUE(gives({type, type, type}, {1, NAN, 1}, {1, 1, 1}, NAN));
  }
}

TEST_F(ProductsTest, RefusesOtherTypes) {
  EXPECT_EQ(
      PrepareGemm({.m = 1, .n = 1, .k = 1, .out = {.type = ElementType::kF64}}).status().code(),
      absl::StatusCode::kUnimplemented);
}

// The element of the input that a tap reads, or false where it meets padding or a hole.
bool PlaceTap(const ConvolutionOp& op, const Dims& out, const Dims& tap, Dims& in, Dims& kernel) {
  const ConvolutionGeometry& g = op.geometry;
  for (size_t i = 0; i < tap.size(); ++i) {
    const WindowDim& w = g.window[i];
    const int64_t place =
        out[g.output_spatial[i]] * w.stride + tap[i] * w.window_dilation - w.pad_low;
    if (place < 0 || place % w.base_dilation != 0) return false;
    in[g.input_spatial[i]] = place / w.base_dilation;
    if (in[g.input_spatial[i]] >= op.input_dims[g.input_spatial[i]]) return false;
    kernel[g.kernel_spatial[i]] = w.reversed ? w.size - 1 - tap[i] : tap[i];
  }
  return true;
}

Floats Convolve(const ConvolutionOp& op, const Floats& input, const Floats& weights) {
  const ConvolutionGeometry& g = op.geometry;
  const Dims input_strides = RowMajorStrides(op.input_dims);
  const Dims kernel_strides = RowMajorStrides(op.kernel_dims);
  const Dims taps = Pick(op.kernel_dims, g.kernel_spatial);
  const int64_t inputs = op.kernel_dims[g.kernel_input_feature];
  const int64_t outputs = op.output_dims[g.output_feature];
  Dims out(op.output_dims.size()), in = out, kernel = out, tap(taps.size());
  Floats result;
  do {
    const int64_t feature = kernel[g.kernel_output_feature] = out[g.output_feature];
    in[g.input_feature] = feature / (outputs / g.feature_group_count) * inputs;
    in[g.input_batch] = feature / (outputs / g.batch_group_count) * op.output_dims[g.output_batch] +
                        out[g.output_batch];
    float sum = 0;
    do {
      if (!PlaceTap(op, out, tap, in, kernel)) continue;
      const float* x = &input[Dot(in, input_strides)];
      const float* w = &weights[Dot(kernel, kernel_strides)];
      for (int64_t i = 0; i < inputs; ++i) {
        sum +=
            x[i * input_strides[g.input_feature]] * w[i * kernel_strides[g.kernel_input_feature]];
      }
    } while (Advance(tap, taps));
    result.push_back(sum);
  } while (Advance(out, op.output_dims));
  return result;
}

void ProductsTest::CheckConvolution(ConvolutionOp op) {
  ProductTypes types = RandomTypes();
  types.rhs = op.operand_type = types.lhs;
  op.type = types.out;
  const Floats input = WholeNumbers(Product(op.input_dims));
  const Floats kernel = WholeNumbers(Product(op.kernel_dims));
  const auto call = PrepareConvolution(op, RandomWorkers());
  ASSERT_TRUE(call.ok()) << call.status();
  ASSERT_TRUE(Gives(**call, types, input, kernel, Convolve(op, input, kernel)))
      << Name(types.lhs) << " "
      << testing::PrintToString(std::vector{op.input_dims, op.kernel_dims, op.output_dims});
}

ConvolutionOp ProductsTest::RandomConvolution(int64_t max_side, int64_t max_features) {
  const int64_t rank = 2 + Between(0, 3);
  ConvolutionOp op{.input_dims = Dims(rank), .kernel_dims = Dims(rank), .output_dims = Dims(rank)};
  ConvolutionGeometry& g = op.geometry;
  const auto shuffle = [&](int64_t& first, int64_t& second, Dims& spatial) {
    Dims order = Sequence(rank);
    std::ranges::shuffle(order, random_);
    first = order[0];
    second = order[1];
    spatial.assign(order.begin() + 2, order.end());
  };
  shuffle(g.input_batch, g.input_feature, g.input_spatial);
  shuffle(g.kernel_input_feature, g.kernel_output_feature, g.kernel_spatial);
  shuffle(g.output_batch, g.output_feature, g.output_spatial);
  const int64_t groups = Between(0, 4) == 0 ? Between(4, 70) : std::max<int64_t>(1, Between(-1, 3));
  (Between(0, 1) == 0 ? g.feature_group_count : g.batch_group_count) = groups;
  op.output_dims[g.output_batch] = Between(1, 3);
  op.input_dims[g.input_batch] = op.output_dims[g.output_batch] * g.batch_group_count;
  op.kernel_dims[g.kernel_input_feature] = Between(1, groups > 3 ? 2 : max_features);
  op.input_dims[g.input_feature] = op.kernel_dims[g.kernel_input_feature] * g.feature_group_count;
  op.output_dims[g.output_feature] = op.kernel_dims[g.kernel_output_feature] =
      Between(1, Between(0, 2) == 0 ? 40 : 2) * groups;
  const bool padded = Between(0, 3) > 0;
  for (int64_t i = 0; i < rank - 2; ++i) {
    WindowDim w{.size = Between(1, 3), .stride = Between(1, 3), .window_dilation = Between(1, 2)};
    w.reversed = Between(0, 1) == 1;
    if (padded) {
      w.pad_low = Between(-2, 3);
      w.pad_high = Between(-2, 3);
      w.base_dilation = Between(1, 3);
    }
    const int64_t side = Between(1, i == 0 ? max_side : 8);
    const int64_t slack =
        (side - 1) * w.base_dilation + w.pad_low + w.pad_high - (w.size - 1) * w.window_dilation;
    op.input_dims[g.input_spatial[i]] = side;
    op.kernel_dims[g.kernel_spatial[i]] = w.size;
    op.output_dims[g.output_spatial[i]] = slack < 0 ? 0 : slack / w.stride + 1;
    g.window.push_back(w);
  }
  return op;
}

TEST_F(ProductsTest, RandomConvolutionsMatchPlainLoops) {
  for (int checked = 0; checked < 900;) {
    // The later ones are large enough for several blocks.
    const ConvolutionOp op = checked < 800 ? RandomConvolution(9, 5) : RandomConvolution(150, 300);
    const int64_t outputs = Product(op.output_dims);
    const int64_t depth =
        Product(op.kernel_dims) / op.kernel_dims[op.geometry.kernel_output_feature];
    if (outputs == 0 || outputs * depth > 10'000'000 || Product(op.input_dims) > 500'000) continue;
    CheckConvolution(op);
    ++checked;
  }
}

// Stretches a window or its steps, and the input with it, so that a block reads distant pieces.
void Stretch(ConvolutionOp& op, size_t dim, int64_t WindowDim::* spacing, int64_t factor) {
  const ConvolutionGeometry& g = op.geometry;
  WindowDim& w = op.geometry.window[dim];
  w.*spacing *= factor;
  w.pad_low *= factor;
  const int64_t reach =
      (op.output_dims[g.output_spatial[dim]] - 1) * w.stride + (w.size - 1) * w.window_dilation;
  const int64_t side = op.input_dims[g.input_spatial[dim]] *= factor;
  w.pad_high = reach - (side - 1) * w.base_dilation - w.pad_low;
}

TEST_F(ProductsTest, SparseConvolutionsMatchPlainLoops) {
  for (int checked = 0; checked < 300;) {
    ConvolutionOp op = RandomConvolution(20, 40);
    for (size_t dim = 0; dim < op.geometry.window.size(); ++dim) {
      Stretch(op, dim, Between(0, 1) == 0 ? &WindowDim::stride : &WindowDim::window_dilation,
              Between(1, 40));
    }
    if (op.geometry.window.empty() || !LibraryCanConvolve(op) || Product(op.input_dims) > 200'000 ||
        Product(op.output_dims) > 5000) {
      continue;
    }
    CheckConvolution(op);
    ++checked;
  }
}

// It would take minutes if each block copied all that lies between the taps.
TEST_F(ProductsTest, WideDilationCostsNothing) {
  constexpr int64_t kLength = 1 << 20;
  const WindowDim window{.size = 2, .pad_low = 50 * kLength, .window_dilation = 50 * kLength};
  CheckConvolution({.geometry = {{window}, 0, 2, {1}, 1, 2, {0}, 0, 2, {1}},
                    .input_dims = {1, kLength, 1},
                    .kernel_dims = {2, 1, 1},
                    .output_dims = {1, kLength, 1}});
}

TEST_F(ProductsTest, BitsOfConvolutionsDoNotDependOnTheWorkers) {
  const auto fractions = [&](const Dims& dims) {
    Floats values(Product(dims));
    for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random_);
    return values;
  };
  for (int checked = 0; checked < 300;) {
    ConvolutionOp op = RandomConvolution(100, 60);
    if (op.geometry.window.empty()) continue;
    Stretch(op, op.geometry.window.size() - 1, &WindowDim::stride, checked % 2 == 0 ? 1 : 20);
    if (!LibraryCanConvolve(op) || Product(op.input_dims) > 300'000) continue;
    Floats input = fractions(op.input_dims);
    Floats kernel = fractions(op.kernel_dims);
    const auto convolve = [&](int workers) {
      Floats out(Product(op.output_dims));
      const auto call = *PrepareConvolution(op, workers);
      call->Run(std::array<void*, 3>{input.data(), kernel.data(), out.data()}.data(), 0,
                call->tiles());
      return out;
    };
    ASSERT_TRUE(convolve(1) == convolve(checked % 3 == 0 ? 3 : 64)) << checked;
    ++checked;
  }
}

TEST_F(ProductsTest, WeightGradientSumsOverManyBlocks) {
  const WindowDim window{.size = 30, .pad_low = 1, .pad_high = 1};
  // f01b_i01o->01bf
  CheckConvolution({.geometry = {{window, window}, 3, 0, {1, 2}, 0, 3, {1, 2}, 2, 3, {0, 1}},
                    .input_dims = {7, 30, 30, 3},
                    .kernel_dims = {7, 30, 30, 16},
                    .output_dims = {3, 3, 3, 16}});
}

TEST_F(ProductsTest, DeclinesEmptyAndVerySparseConvolutions) {
  ConvolutionOp op{.geometry = {{{.size = 2}}, 0, 2, {1}, 1, 2, {0}, 0, 2, {1}},
                   .input_dims = {1, 2, 1},
                   .kernel_dims = {2, 1, 1},
                   .output_dims = {1, 1, 1}};
  EXPECT_TRUE(LibraryCanConvolve(op));
  ConvolutionOp empty = op;
  empty.input_dims[0] = empty.output_dims[0] = 0;
  EXPECT_FALSE(LibraryCanConvolve(empty));
  op.geometry.window[0].base_dilation = op.geometry.window[0].window_dilation = 1'000'000'000;
  EXPECT_FALSE(LibraryCanConvolve(op));
  EXPECT_FALSE(PrepareConvolution(op).ok());
}

}  // namespace
}  // namespace thunkrt
