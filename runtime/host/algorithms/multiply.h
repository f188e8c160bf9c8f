// The products inside factorisations: of views, of any size, and with nothing to prepare.
//
// The kernel of runtime/host/products is much like the one here, but finds its operands through
// tables of offsets. With it, factorisations take 3 to 30% longer, by the instruction set.
#pragma once

#include "runtime/host/algorithms/matrix.h"

THUNKRT_BEGIN_VECTOR_CODE
namespace thunkrt::THUNKRT_ISA {

enum class Update : uint8_t {
  kSet,
  kAdd,
  kSubtract,
  kSubtractFromUpper,  // What is below the diagonal becomes undefined.
};

// Updates c with a b.
template <typename T>
void Multiply(const Matrix<T>& a, const Matrix<T>& b, const Matrix<T>& c, Update update,
              ThreadPool& pool);

// The registers hold a tile of the result: this many rows of a panel.
inline constexpr int64_t kTileRows = 6;
template <typename T>
inline constexpr int64_t kPanelColumns = kVectorRegisters / 8 * kLanes<T>;

// Some columns of b, ready to be multiplied. A complex row is followed by its product with i, or
// with -i if `a` is conjugated. The product is then a real one, of twice the depth.
template <typename T>
struct Panel : Matrix<T> {
  static constexpr int64_t kRowStride = kParts<T> * kPanelColumns<T>;

  Panel(T* memory, int64_t height, int64_t width) : Matrix<T>{memory, height, width, kRowStride} {}

  // Sets the first half of each row, with zeros up to the end of a vector.
  void Fill(const Matrix<T>& b) const;
  // Sets the second half of one.
  void Finish(int64_t row, bool a_is_conjugated) const {
    if constexpr (kIsComplex<T>) {
      for (int64_t j = 0; j < this->columns; j += kLanes<T>) {
        const Vector<T> x = TimesI(Load(this->Row(row) + j));
        Store(this->Row(row) + kPanelColumns<T> + j, a_is_conjugated ? -x : x);
      }
    }
  }
};

// `panel` is the start of one of its rows.
template <typename T>
void MultiplyPanel(const Matrix<T>& a, const T* panel, const Matrix<T>& c, Update update);

}  // namespace thunkrt::THUNKRT_ISA
THUNKRT_END_VECTOR_CODE
