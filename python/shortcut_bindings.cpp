// python/shortcut_bindings.cpp: what compiled code on the CPU calls in the place of torch's
// operators, where making tensors and dispatching would take longer than the work.
//
// An address is a tensor, a capsule of scratch memory, or a pair of an address and an offset in
// elements. vartrack._backends.shortcuts writes the calls, with numbers that it has from Inductor.
#include "python/bindings.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <vector>

namespace nb = nanobind;

namespace vartrack {
namespace {

using Index = std::int64_t;
template <std::size_t N> using Indices = std::array<Index, N>;

// Larger memory comes from torch, so that its profiler sees it.
constexpr Index kLargestScratch = 1 << 18;
constexpr Index kAlignment = 64;
constexpr Index kMostWorkWithGil = 1 << 18;

void *(*dataOf)(PyObject *) = nullptr;
PyObject *allocateTensor = nullptr;
// BLAS's, which torch calls too.
void (*gemm)(const char *, const char *, const int *, const int *, const int *, const float *,
             const float *, const int *, const float *, const int *, const float *, float *,
             const int *) = nullptr;

float *addressOf(PyObject *object) {
  if (PyTuple_CheckExact(object))
    return addressOf(PyTuple_GET_ITEM(object, 0)) + PyLong_AsLongLong(PyTuple_GET_ITEM(object, 1));
  return static_cast<float *>(PyCapsule_CheckExact(object) ? PyCapsule_GetPointer(object, nullptr)
                                                           : dataOf(object));
}

template <std::size_t N> Indices<N> indicesIn(nb::handle tuple) {
  if (!PyTuple_CheckExact(tuple.ptr()) || PyTuple_GET_SIZE(tuple.ptr()) != N)
    throw nb::type_error("the wrong number of sizes or strides");
  Indices<N> indices;
  for (std::size_t i = 0; i < N; ++i)
    indices[i] = nb::cast<Index>(nb::handle(PyTuple_GET_ITEM(tuple.ptr(), i)));
  return indices;
}

nb::object scratch(const nb::tuple &sizes, const nb::tuple &strides, Index itemSize) {
  Index bytes = itemSize;
  for (std::size_t dim = 0; dim < sizes.size(); ++dim)
    bytes += std::max<Index>(nb::cast<Index>(sizes[dim]) - 1, 0) * nb::cast<Index>(strides[dim]) *
             itemSize;
  if (bytes > kLargestScratch)
    return nb::handle(allocateTensor)(bytes);
  void *block = std::malloc(bytes + kAlignment);
  char *aligned =
      static_cast<char *>(block) + (-reinterpret_cast<std::uintptr_t>(block) & (kAlignment - 1));
  PyObject *capsule =
      block ? PyCapsule_New(aligned, nullptr,
                            [](PyObject *dying) { std::free(PyCapsule_GetContext(dying)); })
            : nullptr;
  if (!capsule) {
    std::free(block);
    throw std::bad_alloc();
  }
  PyCapsule_SetContext(capsule, block);
  return nb::steal(capsule);
}

struct Matrix {
  float *data;
  Index rows, columns, rowStride, columnStride;

  float &at(Index row, Index column) const { return data[row * rowStride + column * columnStride]; }
  Matrix transposed() const { return {data, columns, rows, columnStride, rowStride}; }
  // The distance between rows, if BLAS can take it by rows.
  std::optional<int> leading() const {
    const Index distance = rows == 1 ? columns : rowStride;
    const bool fits =
        (columns == 1 || columnStride == 1) && distance >= columns && distance <= INT32_MAX;
    return fits ? std::optional(static_cast<int>(distance)) : std::nullopt;
  }
  void fillFrom(const Matrix &source) const {
    for (Index row = 0; row < rows; ++row)
      if (columnStride == 1 && source.columnStride == 1)
        std::copy_n(&source.at(row, 0), columns, &at(row, 0));
      else
        for (Index column = 0; column < columns; ++column)
          at(row, column) = source.at(row, column);
  }
};

Matrix denseLike(const Matrix &matrix, std::vector<float> &memory) {
  memory.resize(matrix.rows * matrix.columns);
  const Matrix dense{memory.data(), matrix.rows, matrix.columns, matrix.columns, 1};
  dense.fillFrom(matrix);
  return dense;
}

// out = left @ right + beta * out. None of them is empty.
void multiply(const Matrix &out, Matrix left, Matrix right, float beta) {
  std::vector<float> memory[2];
  if (!out.leading()) {
    const Matrix dense = denseLike(out, memory[0]);
    multiply(dense, left, right, beta);
    return out.fillFrom(dense);
  }
  // BLAS goes by columns, so it computes the transposed product.
  char forms[2];
  int leading[2];
  for (const int place : {0, 1}) {
    Matrix &operand = place == 0 ? right : left;
    if (!operand.leading() && !operand.transposed().leading())
      operand = denseLike(operand, memory[place]);
    forms[place] = operand.leading() ? 'n' : 't';
    leading[place] = operand.leading().value_or(operand.transposed().leading().value_or(0));
  }
  const int sizes[] = {static_cast<int>(out.columns), static_cast<int>(out.rows),
                       static_cast<int>(left.columns), out.leading().value_or(0)};
  const float alpha = 1;
  std::optional<nb::gil_scoped_release> released;
  if (out.rows * out.columns * left.columns > kMostWorkWithGil)
    released.emplace();
  gemm(&forms[0], &forms[1], &sizes[0], &sizes[1], &sizes[2], &alpha, right.data, &leading[0],
       left.data, &leading[1], &beta, out.data, &sizes[3]);
}

// `numbers` are the sizes (batch, rows, columns, depth), and then three strides for each operand.
void product(nb::handle out, nb::handle left, nb::handle right, nb::handle bias,
             nb::handle numbers) {
  const Indices<16> all = indicesIn<16>(numbers);
  const Index batches = all[0], rows = all[1], columns = all[2], depth = all[3];
  if (std::max({rows, columns, depth}) > INT32_MAX)
    throw nb::value_error("a matrix is too large for BLAS");
  for (Index batch = 0; batch < batches && rows > 0 && columns > 0; ++batch) {
    const auto operand = [&](nb::handle address, std::size_t place, Index height, Index width) {
      const Index *strides = &all[4 + 3 * place];
      return Matrix{addressOf(address.ptr()) + batch * strides[0], height, width, strides[1],
                    strides[2]};
    };
    const Matrix result = operand(out, 0, rows, columns);
    float zero = 0;
    if (!bias.is_none() || depth == 0)
      result.fillFrom(bias.is_none() ? Matrix{&zero, rows, columns, 0, 0}
                                     : operand(bias, 3, rows, columns));
    if (depth > 0)
      multiply(result, operand(left, 1, rows, depth), operand(right, 2, depth, columns),
               bias.is_none() ? 0 : 1);
  }
}

// In two dimensions and one group, as a product with the patches of the input. The result and the
// weight are dense, with the channels last. No size is zero.
void convolve(nb::handle out, nb::handle input, nb::handle weight, nb::handle numbers) {
  const auto [batches, channels, height, width, batchStride, channelStride, rowStride, columnStride,
              filters, kernelHeight, kernelWidth, outHeight, outWidth, stepDown, stepAcross, padTop,
              padLeft, gapDown, gapAcross] = indicesIn<19>(numbers);
  const Index depth = kernelHeight * kernelWidth * channels,
              places = batches * outHeight * outWidth;
  std::vector<float> patches(places * depth);
  float *source = addressOf(input.ptr()), *next = patches.data();
  for (Index batch = 0; batch < batches; ++batch)
    for (Index top = -padTop; top < outHeight * stepDown - padTop; top += stepDown)
      for (Index left = -padLeft; left < outWidth * stepAcross - padLeft; left += stepAcross)
        for (Index row = top; row < top + kernelHeight * gapDown; row += gapDown)
          for (Index column = left; column < left + kernelWidth * gapAcross;
               column += gapAcross, next += channels)
            if (0 <= row && row < height && 0 <= column && column < width)
              Matrix{next, 1, channels, 0, 1}.fillFrom(
                  {source + batch * batchStride + row * rowStride + column * columnStride, 1,
                   channels, 0, channelStride});
  multiply({addressOf(out.ptr()), places, filters, filters, 1},
           {patches.data(), places, depth, depth, 1},
           {addressOf(weight.ptr()), depth, filters, 1, depth}, 0);
}

void connect(std::uintptr_t getData, std::uintptr_t blasProduct, nb::handle allocate) {
  // NOLINTBEGIN(performance-no-int-to-ptr): Python has only the addresses.
  dataOf = reinterpret_cast<decltype(dataOf)>(getData);
  gemm = reinterpret_cast<decltype(gemm)>(blasProduct);
  // NOLINTEND(performance-no-int-to-ptr)
  allocateTensor = allocate.inc_ref().ptr();
}

} // namespace

void bindShortcuts(nb::module_ &module) {
  module.def("connect_shortcuts", connect);
  module.def("scratch", scratch);
  module.def("product", product, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  module.def("convolve", convolve);
}

} // namespace vartrack
