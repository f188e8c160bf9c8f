// Dense linear algebra under the names of LAPACK, cuSOLVER and XLA. The targets for one job differ
// in how they spell their settings and order their results.
#include <algorithm>
#include <limits>

#include "absl/strings/match.h"
#include "passes/custom_calls/call.h"
#include "passes/custom_calls/factorizations.h"
#include "passes/custom_calls/jacobi.h"
#include "passes/custom_calls/matrices.h"
#include "passes/expansions/triangular.h"
#include "passes/libraries/lapack.h"

namespace thunkrt::custom_calls {
namespace {

using enum ElementType;

// Positions within a matrix are s32, as in LAPACK.
constexpr int64_t kMaxMatrixElements = std::numeric_limits<int32_t>::max();

bool IsLapack(const Call& call) { return absl::StartsWith(call.attr().target, "lapack_"); }

// Otherwise it is spelt out in HLO.
bool StaysWhole(const Call& call) {
  return call.keeps_solvers && std::ranges::all_of(call.operands, [](const Array& operand) {
           return operand.shape().element_count() > 0;
         });
}

absl::Status CheckMatrices(const Array& a) {
  const ElementType part = RealType(a.type());
  if (a.rank() < 2 || (part != kF32 && part != kF64)) {
    return InvalidArgument("it takes matrices of f32, f64, c64 or c128, not ",
                           a.shape().ToString());
  }
  if (std::max<int64_t>(a.dim(-2), 1) > kMaxMatrixElements / std::max<int64_t>(a.dim(-1), 1)) {
    return Unimplemented("a matrix may have at most ", kMaxMatrixElements, " elements");
  }
  return absl::OkStatus();
}

absl::StatusOr<Array> OnlyMatrix(const Call& call, size_t result_count) {
  RETURN_IF_ERROR(call.Expect(1, result_count));
  RETURN_IF_ERROR(CheckMatrices(call.operands[0]));
  return call.operands[0];
}

absl::StatusOr<Array> OnlySquareMatrix(const Call& call, size_t result_count) {
  ASSIGN_OR_RETURN(const Array a, OnlyMatrix(call, result_count));
  RETURN_IF_ERROR(CheckDims(a, WithBatch(a, {a.dim(-1), a.dim(-1)}), "the matrix"));
  return a;
}

// From and to the matrices of one column that the algorithms use.
Array AsVector(const Array& column) { return Reshape(column, WithBatch(column, {column.dim(-2)})); }
Array AsColumn(const Array& vector) { return Reshape(vector, Join(vector.dims(), {1})); }

// LAPACK's status: the first position at which `failed` holds, counting from 1, or else 0.
Array Info(const Array& failed) {
  const Array first = FirstTrue(failed);
  return Reshape(Select(first < failed.dim(-2), first + 1, 0), WithBatch(failed, {}));
}

absl::StatusOr<bool> ReadLower(const Call& call) {
  ASSIGN_OR_RETURN(const Config config, call.config());
  if (!IsLapack(call)) return config.Flag("lower", false);
  ASSIGN_OR_RETURN(const char uplo, config.Letter("uplo", "LU"));
  return uplo == 'L';
}

// The factor, with the operand's other triangle, and the status.
absl::StatusOr<Arrays> Potrf(const Call& call) {
  ASSIGN_OR_RETURN(const Array a, OnlySquareMatrix(call, 2));
  ASSIGN_OR_RETURN(const bool lower, ReadLower(call));
  if (StaysWhole(call)) return lapack::Potrf(a, lower);
  const Array u = a.dim(-1) == 0 ? a : UpperFactor(lower ? Adjoint(a) : a);
  const Array written = lower ? RowIndex(a) >= ColumnIndex(a) : RowIndex(a) <= ColumnIndex(a);
  return Arrays{Select(written, lower ? Adjoint(u) : u, a), Info(~(Real(Diagonal(u)) > 0))};
}

absl::StatusOr<Arrays> CholeskyWithWorkspace(const Call& call) {
  RETURN_IF_ERROR(call.Expect(1, 3));
  ASSIGN_OR_RETURN(const Arrays results, Potrf(call));
  return Arrays{results[0], call.Unspecified(1), results[1]};
}

// Older versions of JAX pass a factor for the right-hand side.
absl::StatusOr<Arrays> Trsm(const Call& call) {
  const Arrays& x = call.operands;
  RETURN_IF_ERROR(call.Expect(x.size() > 2 ? 3 : 2));
  ASSIGN_OR_RETURN(const Config config, call.config());
  ASSIGN_OR_RETURN(const bool lower, ReadLower(call));
  ASSIGN_OR_RETURN(const char side, config.Letter("side", "LR"));
  ASSIGN_OR_RETURN(const char diagonal, config.Letter("diag", "UN"));
  ASSIGN_OR_RETURN(const char transpose, config.Letter("trans_x", "NTC"));
  if (x.size() == 3 && x[2].shape() != Shape::Array(x[1].type())) {
    return InvalidArgument("alpha must be a scalar of ", Name(x[1].type()));
  }
  return call.Emit(Opcode::kTriangularSolve, {x[0], x.size() == 3 ? x[1] * x[2] : x[1]},
                   TriangularAttr{lower, side == 'L', diagonal == 'U',
                                  transpose == 'N'   ? MatrixTranspose::kNone
                                  : transpose == 'T' ? MatrixTranspose::kTranspose
                                                     : MatrixTranspose::kAdjoint});
}

absl::StatusOr<Arrays> TriangularSolve(const Call& call) {
  RETURN_IF_ERROR(call.Expect(2));
  ASSIGN_OR_RETURN(const Config config, call.config());
  TriangularAttr attr;
  ASSIGN_OR_RETURN(attr.lower, ReadLower(call));
  ASSIGN_OR_RETURN(attr.left_side, config.Flag("left_side", false));
  ASSIGN_OR_RETURN(attr.unit_diagonal, config.Flag("unit_diagonal", false));
  ASSIGN_OR_RETURN(const std::string transpose, config.Text("transpose_a"));
  if (transpose == "TRANSPOSE") {
    attr.transpose = MatrixTranspose::kTranspose;
  } else if (transpose == "ADJOINT") {
    attr.transpose = MatrixTranspose::kAdjoint;
  } else if (transpose != "NO_TRANSPOSE") {
    return InvalidArgument("transpose_a cannot be ", transpose);
  }
  return call.Emit(Opcode::kTriangularSolve, call.operands, attr);
}

absl::StatusOr<Arrays> Getrf(const Call& call) {
  ASSIGN_OR_RETURN(const Array a, OnlyMatrix(call, 3));
  if (StaysWhole(call)) return lapack::Getrf(a);
  const Lu lu = FactorLu(a);
  return Arrays{lu.factors, AsVector(lu.pivots + 1), Info(Equal(Diagonal(lu.factors), 0))};
}

absl::StatusOr<Arrays> LuDecomposition(const Call& call) {
  ASSIGN_OR_RETURN(const Arrays lu, Getrf(call));
  const Array pivots = lu[1] - 1;
  return Arrays{lu[0], pivots, AsVector(PivotsToPermutation(AsColumn(pivots), lu[0].dim(-2)))};
}

absl::StatusOr<Arrays> LuPivotsToPermutation(const Call& call) {
  RETURN_IF_ERROR(call.Expect(1));
  const Array& pivots = call.operands[0];
  const Shape& result = call.results()[0];
  if (pivots.type() != kS32 || pivots.rank() == 0 || result.rank() == 0 ||
      pivots.dim(-1) > result.dims.back() || result.dims.back() > kMaxMatrixElements) {
    return InvalidArgument("it cannot make ", result.ToString(), " of ", pivots.shape().ToString());
  }
  return Arrays{AsVector(PivotsToPermutation(AsColumn(pivots), result.dims.back()))};
}

absl::StatusOr<Arrays> Geqrf(const Call& call) {
  ASSIGN_OR_RETURN(const Array a, OnlyMatrix(call, 2));
  if (StaysWhole(call)) return lapack::Geqrf(a);
  const Qr qr = FactorQr(a);
  return Arrays{qr.factors, AsVector(qr.taus)};
}

// From the first two operands.
absl::StatusOr<Qr> ReadReflectors(const Call& call) {
  const Array& a = call.operands[0];
  const Array& taus = call.operands[1];
  RETURN_IF_ERROR(CheckMatrices(a));
  if (taus.rank() == 0 || taus.dim(-1) > std::min(a.dim(-2), a.dim(-1)) ||
      taus.shape() != Shape::Array(a.type(), WithBatch(a, {taus.dim(-1)}))) {
    return InvalidArgument("the taus ", taus.shape().ToString(), " do not fit the reflectors ",
                           a.shape().ToString());
  }
  return Qr{a, AsColumn(taus)};
}

absl::StatusOr<Arrays> Orgqr(const Call& call) {
  RETURN_IF_ERROR(call.Expect(2));
  ASSIGN_OR_RETURN(const Qr qr, ReadReflectors(call));
  const Array& a = qr.factors;
  if (StaysWhole(call)) return Arrays{lapack::Orgqr(a, call.operands[1])};
  return Arrays{MultiplyByQ(qr, IdentityMatrix(a, a.dim(-2), a.dim(-1)))};
}

absl::StatusOr<Arrays> Ormqr(const Call& call) {
  RETURN_IF_ERROR(call.Expect(3));
  ASSIGN_OR_RETURN(const Qr qr, ReadReflectors(call));
  ASSIGN_OR_RETURN(const Config config, call.config());
  ASSIGN_OR_RETURN(const bool left, config.Flag("left"));
  ASSIGN_OR_RETURN(const bool adjoint, config.Flag("transpose"));
  RETURN_IF_ERROR(CheckMatrices(call.operands[2]));
  const Array c = left ? call.operands[2] : Adjoint(call.operands[2]);
  const Array& a = qr.factors;
  if (c.shape() != Shape::Array(a.type(), WithBatch(a, {a.dim(-2), c.dim(-1)}))) {
    return InvalidArgument("the matrix ", call.operands[2].shape().ToString(),
                           " does not fit the reflectors ", a.shape().ToString());
  }
  const Array product = StaysWhole(call) ? lapack::Ormqr(a, call.operands[1], c, adjoint == left)
                                         : MultiplyByQ(qr, c, adjoint == left);
  return Arrays{left ? product : Adjoint(product)};
}

// The vectors, the values and the status.
Arrays DecomposeHermitian(const Call& call, bool lower) {
  if (StaysWhole(call)) return lapack::Syevd(call.operands[0], lower);
  const Eigensystem eigen = SolveHermitian(call.operands[0], lower);
  return {eigen.vectors, AsVector(eigen.values), Info(eigen.failed)};
}

absl::StatusOr<Arrays> Syevd(const Call& call) {
  RETURN_IF_ERROR(OnlySquareMatrix(call, 3).status());
  ASSIGN_OR_RETURN(const bool lower, ReadLower(call));
  return DecomposeHermitian(call, lower);
}

// The settings are "lower,sort,iterations,tolerance". Sorted and accurate results suit them all.
absl::StatusOr<Arrays> Eigh(const Call& call) {
  RETURN_IF_ERROR(OnlySquareMatrix(call, 2).status());
  const bool lower = absl::StartsWith(call.attr().backend_config, "1,");
  if (!lower && !absl::StartsWith(call.attr().backend_config, "0,")) {
    return InvalidArgument("the backend_config must start with '0,' or '1,'");
  }
  const Arrays results = DecomposeHermitian(call, lower);
  return Arrays{results[0], results[1]};
}

absl::StatusOr<SingularVectors> ReadSingularVectors(const Call& call, const Config& config) {
  using enum SingularVectors;
  if (IsLapack(call)) {
    ASSIGN_OR_RETURN(const char mode, config.Letter("mode", "NSA"));
    return mode == 'N' ? kNone : mode == 'S' ? kThin : kFull;
  }
  ASSIGN_OR_RETURN(const bool wanted, config.Flag("compute_uv"));
  ASSIGN_OR_RETURN(const bool full, config.Flag("full_matrices"));
  return !wanted ? kNone : full ? kFull : kThin;
}

// Gives the overwritten operand, the values, u, then v or its adjoint, and the status. The setting
// `transposed` swaps the two matrices.
absl::StatusOr<Arrays> Gesvd(const Call& call, bool gives_adjoint) {
  ASSIGN_OR_RETURN(const Array a, OnlyMatrix(call, 5));
  ASSIGN_OR_RETURN(const Config config, call.config());
  ASSIGN_OR_RETURN(const SingularVectors vectors, ReadSingularVectors(call, config));
  ASSIGN_OR_RETURN(const bool transposed, config.Flag("transposed", false));
  const bool has_vectors = vectors != SingularVectors::kNone;
  Arrays results;
  if (StaysWhole(call)) {
    results = lapack::Gesdd(a, !has_vectors ? 'N' : vectors == SingularVectors::kThin ? 'S' : 'A');
    if (!gives_adjoint) results[3] = Adjoint(results[3]);
  } else {
    const Svd svd = DecomposeSingular(a, vectors);
    results = {a, AsVector(svd.values), svd.u,
               has_vectors && gives_adjoint ? Adjoint(svd.v) : svd.v, Info(svd.failed)};
  }
  results[0] = a;
  if (transposed) std::swap(results[2], results[3]);
  for (size_t i = 2; i < 4 && !has_vectors; ++i) results[i] = call.Unspecified(i);
  return results;
}

}  // namespace

void AddSolvers(TargetTable& table) {
  const Lowering svd_with_adjoint = [](const Call& call) { return Gesvd(call, true); };
  const Lowering svd_with_v = [](const Call& call) { return Gesvd(call, false); };
  // The arrays say what the letter for the type says.
  const auto add_lapack = [&](const char* real, const char* complex, const Lowering& lowering) {
    for (const char* type : {"s", "d"}) {
      table[absl::StrCat("lapack_", type, real, "_ffi")] = lowering;
    }
    for (const char* type : {"c", "z"}) {
      table[absl::StrCat("lapack_", type, complex, "_ffi")] = lowering;
    }
  };
  add_lapack("potrf", "potrf", Potrf);
  add_lapack("trsm", "trsm", Trsm);
  add_lapack("getrf", "getrf", Getrf);
  add_lapack("geqrf", "geqrf", Geqrf);
  add_lapack("orgqr", "ungqr", Orgqr);
  add_lapack("ormqr", "unmqr", Ormqr);
  add_lapack("syevd", "heevd", Syevd);
  add_lapack("gesdd", "gesdd", svd_with_adjoint);
  add_lapack("gesvd", "gesvd", svd_with_adjoint);

  for (const std::string vendor : {"cu", "hip"}) {
    table[vendor + "solver_potrf_ffi"] = Potrf;
    table[vendor + "solver_getrf_ffi"] = Getrf;
    table[vendor + "_lu_pivots_to_permutation"] = LuPivotsToPermutation;
    table[vendor + "solver_geqrf_ffi"] = Geqrf;
    table[vendor + "solver_orgqr_ffi"] = Orgqr;
    table[vendor + "solver_ormqr_ffi"] = Ormqr;
    table[vendor + "solver_syevd_ffi"] = Syevd;
    table[vendor + "solver_gesvd_ffi"] = svd_with_adjoint;
    table[vendor + "solver_gesvdj_ffi"] = svd_with_v;
  }
  table["cusolver_gesvdp_ffi"] = svd_with_v;
  table["hipsolver_gesdd_ffi"] = svd_with_adjoint;

  table["__cusolver$cholesky"] = CholeskyWithWorkspace;
  table["__cublas$triangularSolve"] = TriangularSolve;
  table["LuDecomposition"] = LuDecomposition;
  table["Qr"] = Geqrf;
  table["ProductOfElementaryHouseholderReflectors"] = Orgqr;
  table["Eigh"] = Eigh;
}

}  // namespace thunkrt::custom_calls
