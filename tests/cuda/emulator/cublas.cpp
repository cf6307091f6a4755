// cuBLAS's products. The arithmetic is the system's BLAS, whose conventions cuBLAS follows, so that a
// misreading of those cannot be shared with the back end.
#include <cublas_v2.h>

#include <algorithm>
#include <vector>

#include "cuda/emulator/device.hpp"

template <class T>
using Gemm = void(const char* op_a, const char* op_b, const int* m, const int* n, const int* k,
                  const T* alpha, const T* a, const int* lda, const T* b, const int* ldb, const T* beta, T* c,
                  const int* ldc, std::size_t op_a_length, std::size_t op_b_length);

// NOLINTBEGIN(readability-identifier-naming): these names are BLAS's and cuBLAS's
extern "C" Gemm<float> sgemm_;
extern "C" Gemm<double> dgemm_;

struct cublasContext {
  cudaStream_t stream = nullptr;
  bool has_workspace = false;
};
// NOLINTEND(readability-identifier-naming)

namespace {

using namespace emulator;

/// Stored by columns.
struct Matrix {
  const void* data;
  cublasOperation_t operation;
  int rows;
  int columns;
  int leading;

  int stored_rows() const { return operation == CUBLAS_OP_N ? rows : columns; }
  std::size_t span() const {
    return (std::size_t{1} * leading * ((operation == CUBLAS_OP_N ? columns : rows) - 1)) + stored_rows();
  }
  const char* letter() const { return operation == CUBLAS_OP_N ? "N" : "T"; }

  template <class T>
  std::vector<T> read(bool tf32) const {
    std::vector<T> values(static_cast<const T*>(data), static_cast<const T*>(data) + span());
    if (tf32) std::ranges::transform(values, values.begin(), to_tf32);
    return values;
  }
};

template <class T>
void multiply(Gemm<T>& gemm, cublasHandle_t handle, const void* alpha, Matrix a, Matrix b, const void* beta,
              Matrix c, bool tf32) {
  for (const Matrix& matrix : {a, b, c}) {
    require(matrix.leading >= std::max(matrix.stored_rows(), 1), "a leading dimension must cover a column");
    require_device_memory(matrix.data, matrix.span() * sizeof(T), sizeof(T));
  }
  queue(handle->stream,
        [=, &gemm, scale = *static_cast<const T*>(alpha), kept = *static_cast<const T*>(beta)] {
          gemm(a.letter(), b.letter(), &c.rows, &c.columns, &a.columns, &scale, a.read<T>(tf32).data(),
               &a.leading, b.read<T>(tf32).data(), &b.leading, &kept,
               static_cast<T*>(const_cast<void*>(c.data)), &c.leading, 1, 1);
        });
}

cublasStatus_t call(const char* name, const std::function<void()>& body) {
  const Call current(name);
  if (current.is_to_fail()) return CUBLAS_STATUS_INTERNAL_ERROR;
  body();
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "an emulated error"; }

cublasStatus_t cublasGetProperty(libraryPropertyType type, int* value) {
  *value = type == MAJOR_VERSION ? CUBLAS_VER_MAJOR : 0;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  return call("cublasCreate", [&] { *handle = new cublasContext; });
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return call("cublasSetStream", [&] { *handle = {.stream = stream}; });
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, std::size_t bytes) {
  return call("cublasSetWorkspace", [&] {
    require_device_memory(workspace, bytes, 256);
    handle->has_workspace = true;
  });
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m,
                            int n, int k, const void* alpha, const void* a, cudaDataType a_type, int lda,
                            const void* b, cudaDataType b_type, int ldb, const void* beta, void* c,
                            cudaDataType c_type, int ldc, cublasComputeType_t precision,
                            cublasGemmAlgo_t /*algorithm*/) {
  return call(__func__, [&] {
    require(handle->has_workspace, "cuBLAS needs a workspace, set after its stream");
    ++counts.launches;
    require(m > 0 && n > 0 && k > 0, "an empty product should not reach cuBLAS");
    const cudaDataType type = precision == CUBLAS_COMPUTE_64F ? CUDA_R_64F : CUDA_R_32F;
    require(a_type == type && b_type == type && c_type == type, "the types must suit the precision");
    const Matrix left{a, op_a, m, k, lda};
    const Matrix right{b, op_b, k, n, ldb};
    const Matrix product{c, CUBLAS_OP_N, m, n, ldc};
    if (type == CUDA_R_64F) return multiply(dgemm_, handle, alpha, left, right, beta, product, false);
    multiply(sgemm_, handle, alpha, left, right, beta, product, precision != CUBLAS_COMPUTE_32F);
  });
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t op_a,
                                          cublasOperation_t op_b, int m, int n, int k, const void* alpha,
                                          const void* a, cudaDataType a_type, int lda, long long a_stride,
                                          const void* b, cudaDataType b_type, int ldb, long long b_stride,
                                          const void* beta, void* c, cudaDataType c_type, int ldc,
                                          long long c_stride, int batches, cublasComputeType_t precision,
                                          cublasGemmAlgo_t algorithm) {
  return call(__func__, [&] {
    counts.launches -= batches - 1;
    for (int batch = 0; batch < batches; ++batch) {
      const long long step = batch * (c_type == CUDA_R_64F ? 8LL : 4LL);
      cublasGemmEx(handle, op_a, op_b, m, n, k, alpha, static_cast<const char*>(a) + (step * a_stride),
                   a_type, lda, static_cast<const char*>(b) + (step * b_stride), b_type, ldb, beta,
                   static_cast<char*>(c) + (step * c_stride), c_type, ldc, precision, algorithm);
    }
  });
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
