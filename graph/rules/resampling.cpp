// graph/rules/resampling.cpp: padding and interpolation.
#include "graph/rules/rule.h"

#include <cmath>

namespace vartrack::rules {

namespace {

bool canMirror(const Call &call, SizesRef amounts, bool reflects) {
  const TensorMeta &input = call.self();
  const std::size_t spatial = amounts.size() / 2;
  VT_NEED(call.onCpu() && !call[3] && (spatial == 1 || spatial == 2) && input.dim() == spatial + 2);
  VT_NEED(isFloating(input.dtype) && !isEmpty(input.sizes));
  // Autocast runs these in float32.
  VT_NEED(!call.autocast().enabled || !isHalf(input.dtype));
  for (std::size_t i = 0; i < amounts.size(); ++i) {
    VT_NEED(holds(amounts[i].ge(0)));
    VT_NEED(!reflects || expected(amounts[i].lt(input.sizes[input.dim() - 1 - i / 2])));
  }
  return true;
}

bool pad(Call &call) {
  const TensorMeta &input = call.self();
  const Sizes amounts = call[1].ints();
  VT_NEED(amounts.size() % 2 == 0 && amounts.size() <= input.dim() * 2);
  const std::string_view mode = call[2].text("constant");
  VT_NEED(mode == "constant" ? fitsIn(call[3], input.dtype)
                             : (mode == "reflect" || mode == "replicate") &&
                                   canMirror(call, amounts, mode == "reflect"));
  TensorMeta cropped = input;
  Sizes sizes = input.sizes;
  Sym grows = 0;
  for (std::size_t i = 0; i < amounts.size(); ++i) {
    const std::size_t dim = input.dim() - 1 - i / 2;
    sizes[dim] += amounts[i];
    cropped.sizes[dim] += symMin(amounts[i], 0);
    grows = symOr(grows, amounts[i].gt(0));
  }
  VT_NEED(expectValidSizes(cropped.sizes));
  // With nothing to add, the result is a clone of what is left.
  if (mode == "constant" && !(isPlain(input) && !grows.isStatic()) && !VT_GET(settle(grows)))
    return call.gives(call.like(cropped, input.dtype));
  return call.gives(call.fresh(sizes, input.dtype, suggestedFormat(input)));
}

std::optional<Sym> scaledSize(Sym size, const Value &factor) {
  const std::optional<double> scale = factor.real();
  if (!scale || !(*scale > 0 && *scale < 1 << 20))
    return std::nullopt;
  if (*scale == std::floor(*scale))
    return size * static_cast<std::int64_t>(*scale);
  if (!size.isStatic())
    return std::nullopt;
  return static_cast<std::int64_t>(static_cast<double>(size.value()) * *scale);
}

// The sizes are the second argument, and the scale factors the last.
template <std::size_t Spatial> bool upsample(Call &call) {
  const TensorMeta &input = call.self();
  const Value &wanted = call[1], &factors = call.values().back();
  VT_NEED(input.dim() == Spatial + 2 && isFloating(input.dtype) && !isEmpty(input.sizes));
  VT_NEED(!wanted != !factors && (wanted ? wanted : factors).arguments.size() == Spatial);
  Sizes sizes = input.sizes;
  for (std::size_t dim = 0; dim < Spatial; ++dim) {
    Sym &size = sizes[dim + 2];
    size = wanted ? wanted.ints()[dim] : VT_GET(scaledSize(size, factors.items()[dim]));
    VT_NEED(expected(size.gt(0)));
  }
  return call.gives(call.fresh(sizes, input.dtype, suggestedFormat(input)));
}

// Trades channels for squares of pixels, or the other way round.
template <bool Enlarges> bool shufflePixels(Call &call) {
  const Sym factor = call[1].number;
  Sizes sizes = call.self().sizes;
  VT_NEED(sizes.size() >= 3 && VT_GET(settle(product(sizes).gt(0))) && factor.value() > 0);
  for (std::size_t dim = sizes.size() - 3; dim < sizes.size(); ++dim) {
    const bool isChannels = dim == sizes.size() - 3;
    const Sym ratio = isChannels ? factor * factor : factor;
    VT_NEED(isChannels != Enlarges || expected(floorMod(sizes[dim], ratio).eq(0)));
    sizes[dim] = isChannels == Enlarges ? floorDiv(sizes[dim], ratio) : sizes[dim] * ratio;
  }
  VT_NEED(suggestedFormat(call.self()) != MemoryFormat::ChannelsLast3d);
  return call.gives(call.fresh(sizes, call.self().dtype, suggestedFormat(call.self())));
}

constexpr std::string_view kNearest = "input:Tensor output_size:Shape? scale_factors:Numbers?";
constexpr std::string_view kSmooth =
    "input:Tensor output_size:Shape? align_corners:Flag scale_factors:Numbers?";

constexpr Rule kRules[] = {
    {"pad", "input:Tensor pad:Shape mode:Text= value:Number?", pad},
    {"pixel_shuffle", "input:Tensor upscale_factor:Dim", shufflePixels<true>, CpuOnly},
    {"pixel_unshuffle", "input:Tensor downscale_factor:Dim", shufflePixels<false>, CpuOnly},
    {"upsample_bicubic2d", kSmooth, upsample<2>, CpuOnly},
    {"upsample_bilinear2d", kSmooth, upsample<2>, CpuOnly},
    {"upsample_linear1d", kSmooth, upsample<1>, CpuOnly},
    {"upsample_nearest1d", kNearest, upsample<1>, CpuOnly},
    {"upsample_nearest2d", kNearest, upsample<2>, CpuOnly},
};
static_assert(isSortedByName(kRules));

} // namespace

llvm::ArrayRef<Rule> resamplingRules() { return kRules; }

} // namespace vartrack::rules
