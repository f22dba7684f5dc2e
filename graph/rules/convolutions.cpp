// graph/rules/convolutions.cpp: operators that slide a window: convolution and pooling.
#include "graph/rules/geometry.h"
#include "graph/rules/rule.h"

namespace vartrack::rules {

namespace {

// One number for each spatial dimension, none of them below `least`.
std::optional<Sizes> perDim(const Value &value, std::size_t count, std::int64_t least) {
  Sizes numbers = value ? value.ints() : Sizes{least};
  if (numbers.size() == 1)
    numbers.resize(count, Sym(numbers[0]));
  const auto isValid = [&](Sym number) { return settle(number.ge(least)).value_or(false); };
  if (numbers.size() != count || !llvm::all_of(numbers, isValid))
    return std::nullopt;
  return numbers;
}

struct Window {
  Sizes kernel, stride, padding, dilation;

  Sym extent(std::size_t dim) const { return dilation[dim] * (kernel[dim] - 1) + 1; }
  // How far the window can move.
  Sym slack(std::size_t dim, Sym size) const { return size + padding[dim] * 2 - extent(dim); }
  // Empty if it does not fit.
  std::optional<Sym> positions(std::size_t dim, Sym size) const {
    const Sym room = slack(dim, size);
    return expected(room.ge(0)) ? std::optional(floorDiv(room, stride[dim]) + 1) : std::nullopt;
  }
};

bool isBatch(const TensorMeta &input, std::size_t spatial) {
  return input.dim() == spatial + 2 && isFloating(input.dtype) && !isEmpty(input.sizes);
}

// One-dimensional kernels run on images of height 1.
TensorMeta asImage(TensorMeta sequence) {
  insertDim(sequence, 2);
  return sequence;
}

bool staysContiguous(const TensorMeta &sequence) {
  return suggestedFormat(asImage(sequence)) == MemoryFormat::Contiguous;
}

// Gives a tensor in the memory format that the input suggests.
bool givesInFormat(Call &call, Sizes sizes) {
  const TensorMeta &input = call.self();
  if (input.dim() != 3)
    return call.gives(call.fresh(sizes, input.dtype, suggestedFormat(input)));
  sizes.insert(sizes.begin() + 2, 1);
  TensorMeta result = call.fresh(sizes, input.dtype, suggestedFormat(asImage(input)));
  removeDim(result, 2);
  return call.gives(std::move(result));
}

bool givesConvolved(Call &call, const Sizes &sizes) {
  const TensorMeta &input = call.self(), &weight = *call[1].tensor, *bias = call[2].tensor;
  VT_NEED(!bias || (bias->dtype == input.dtype && expectSameSizes(bias->sizes, sizes[1])));
  MemoryFormat format = suggestedFormat(input);
  if (format == MemoryFormat::Contiguous)
    format = suggestedFormat(weight);
  // In one and in three dimensions, the layout for such operands depends on the kernel chosen.
  VT_NEED(format != MemoryFormat::ChannelsLast3d);
  VT_NEED(input.dim() != 3 ||
          ((!isContiguous(input) || staysContiguous(input)) && staysContiguous(weight)));
  return call.gives(call.fresh(sizes, input.dtype, format));
}

bool hasFilters(const Call &call, std::size_t spatial, Sym groups) {
  const TensorMeta &weight = *call[1].tensor;
  return isBatch(call.self(), spatial) && isBatch(weight, spatial) &&
         weight.dtype == call.self().dtype && groups.value() > 0 &&
         expected(floorMod(weight.sizes[0], groups).eq(0));
}

Sizes kernelOf(const TensorMeta &weight) { return {weight.sizes.begin() + 2, weight.sizes.end()}; }

template <std::size_t Spatial> bool convolution(Call &call) {
  const TensorMeta &input = call.self(), &weight = *call[1].tensor;
  const Sym groups = call[6].intOr(1);
  VT_NEED(hasFilters(call, Spatial, groups));
  VT_NEED(expectSameSizes(input.sizes[1], weight.sizes[1] * groups));
  const bool isNamed = call[4].kind == Value::Kind::Object;
  VT_NEED(!isNamed || call[4].text() == "valid" || call[4].text() == "same");
  const Window window{kernelOf(weight), VT_GET(perDim(call[3], Spatial, 1)),
                      VT_GET(perDim(isNamed ? Value{} : call[4], Spatial, 0)),
                      VT_GET(perDim(call[5], Spatial, 1))};
  Sizes sizes{input.sizes[0], weight.sizes[0]};
  for (std::size_t dim = 0; dim < Spatial; ++dim) {
    if (isNamed && call[4].text() == "same") {
      // An even extent makes torch pad a copy, and warn.
      VT_NEED(window.stride[dim].is(1) && floorMod(window.extent(dim), 2).is(1));
      sizes.push_back(input.sizes[dim + 2]);
      continue;
    }
    sizes.push_back(VT_GET(window.positions(dim, input.sizes[dim + 2])));
  }
  return givesConvolved(call, sizes);
}

template <std::size_t Spatial> bool transposedConvolution(Call &call) {
  const TensorMeta &input = call.self(), &weight = *call[1].tensor;
  const Sym groups = call[6].intOr(1);
  VT_NEED(hasFilters(call, Spatial, groups) && expectSameSizes(input.sizes[1], weight.sizes[0]));
  const Window window{kernelOf(weight), VT_GET(perDim(call[3], Spatial, 1)),
                      VT_GET(perDim(call[4], Spatial, 0)), VT_GET(perDim(call[7], Spatial, 1))};
  const Sizes extra = VT_GET(perDim(call[5], Spatial, 0));
  Sizes sizes{input.sizes[0], weight.sizes[1] * groups};
  for (std::size_t dim = 0; dim < Spatial; ++dim) {
    sizes.push_back((input.sizes[dim + 2] - 1) * window.stride[dim] - window.padding[dim] * 2 +
                    window.extent(dim) + extra[dim]);
    VT_NEED(holds(extra[dim].lt(window.stride[dim])) && expected(sizes.back().gt(0)));
  }
  return givesConvolved(call, sizes);
}

std::optional<Sym> pooledSize(const Window &window, std::size_t dim, Sym size, bool roundsUp) {
  const Sym stride = window.stride[dim], slack = window.slack(dim, size);
  if (!holds((window.padding[dim] * 2).le(window.kernel[dim])) || !expected(slack.ge(0)))
    return std::nullopt;
  if (!roundsUp)
    return floorDiv(slack, stride) + 1;
  // The last window must start inside the input or its left padding.
  return symMin(floorDiv(slack + stride - 1, stride),
                floorDiv(size + window.padding[dim] - 1, stride)) +
         1;
}

bool givesPooled(Call &call, std::size_t spatial, const Value &dilation, const Value &roundsUp) {
  const TensorMeta &input = call.self();
  VT_NEED(isBatch(input, spatial));
  const bool hasStride = call[2] && !call[2].ints().empty();
  const Window window{VT_GET(perDim(call[1], spatial, 1)),
                      VT_GET(perDim(call[hasStride ? 2 : 1], spatial, 1)),
                      VT_GET(perDim(call[3], spatial, 0)), VT_GET(perDim(dilation, spatial, 1))};
  Sizes sizes = input.sizes;
  for (std::size_t dim = 0; dim < spatial; ++dim)
    sizes[dim + 2] = VT_GET(pooledSize(window, dim, sizes[dim + 2], roundsUp.flag()));
  return givesInFormat(call, sizes);
}

template <std::size_t Spatial> bool maxPool(Call &call) {
  // A sequence has a kernel of its own, except under autograd, and the two differ on layout.
  VT_NEED(Spatial == 2 || (call.self().dim() == 3 && staysContiguous(call.self())));
  return givesPooled(call, Spatial, call[4], call[5]);
}

template <std::size_t Spatial> bool averagePool(Call &call) {
  return givesPooled(call, Spatial, Value{}, call[4]);
}

template <std::size_t Spatial> bool adaptivePool(Call &call) {
  const TensorMeta &input = call.self();
  VT_NEED(isBatch(input, Spatial) && (call[1].isInt() || call[1].arguments.size() == Spatial));
  Sizes sizes{input.sizes[0], input.sizes[1]};
  sizes.append(VT_GET(perDim(call[1], Spatial, 1)));
  return givesInFormat(call, sizes);
}

// Each position of the window becomes a column.
bool imageToColumns(Call &call) {
  const TensorMeta &input = call.self();
  VT_NEED(isBatch(input, 2));
  const Window window{VT_GET(perDim(call[1], 2, 1)), VT_GET(perDim(call[4], 2, 1)),
                      VT_GET(perDim(call[3], 2, 0)), VT_GET(perDim(call[2], 2, 1))};
  Sizes sizes{input.sizes[0], input.sizes[1] * product(window.kernel), 1};
  for (std::size_t dim = 0; dim < 2; ++dim)
    sizes[2] *= VT_GET(window.positions(dim, input.sizes[dim + 2]));
  return call.gives(call.fresh(sizes, input.dtype));
}

constexpr std::string_view kConvolution =
    "input:Tensor weight:Tensor bias:Tensor? stride:Ints= padding:Ints= dilation:Ints= groups:Dim=";
constexpr std::string_view kNamedPadding =
    "input:Tensor weight:Tensor bias:Tensor? stride:Ints= padding:Text= dilation:Ints= groups:Dim=";
constexpr std::string_view kTransposed =
    "input:Tensor weight:Tensor bias:Tensor? stride:Ints= padding:Ints= output_padding:Ints= "
    "groups:Dim= dilation:Ints=";
constexpr std::string_view kMaxPool =
    "input:Tensor kernel_size:Dims stride:Dims? padding:Dims= dilation:Dims= ceil_mode:Flag=";

constexpr Rule kRules[] = {
    {"adaptive_avg_pool1d", "input:Tensor output_size:Ints", adaptivePool<1>, CpuOnly},
    {"adaptive_avg_pool2d", "input:Tensor output_size:Ints", adaptivePool<2>, CpuOnly},
    {"avg_pool1d",
     "input:Tensor kernel_size:Dims stride:Dims? padding:Dims= ceil_mode:Flag= "
     "count_include_pad:Flag=",
     averagePool<1>, CpuOnly},
    {"avg_pool2d",
     "input:Tensor kernel_size:Dims stride:Dims? padding:Dims= ceil_mode:Flag= "
     "count_include_pad:Flag= divisor_override:None?",
     averagePool<2>, CpuOnly},
    {"conv1d", kConvolution, convolution<1>, CpuOnly},
    {"conv1d", kNamedPadding, convolution<1>, CpuOnly},
    {"conv2d", kConvolution, convolution<2>, CpuOnly},
    {"conv2d", kNamedPadding, convolution<2>, CpuOnly},
    {"conv3d", kConvolution, convolution<3>, CpuOnly},
    {"conv_transpose1d", kTransposed, transposedConvolution<1>, CpuOnly},
    {"conv_transpose2d", kTransposed, transposedConvolution<2>, CpuOnly},
    {"im2col", "input:Tensor kernel_size:Dims dilation:Dims padding:Dims stride:Dims",
     imageToColumns},
    {"max_pool1d", kMaxPool, maxPool<1>, CpuOnly},
    {"max_pool2d", kMaxPool, maxPool<2>, CpuOnly},
};
static_assert(isSortedByName(kRules));

} // namespace

llvm::ArrayRef<Rule> convolutionRules() { return kRules; }

} // namespace vartrack::rules
