// A call's family is the kernels that it can launch. A program loads only its calls' families.
#pragma once

#include <string_view>

#include "jaxext/types.h"

namespace jaxext::cuda {

// A set of calls has a bit for each.
inline constexpr unsigned kGather = 1, kScatter = 2, kReduce = 4, kFirstPositions = 8,
                          kSparseMatmul = 16, kSampledDot = 32, kBilinearForms = 64,
                          kReadWindows = 128, kAddWindows = 256, kWeightGradient = 512,
                          kSplineFilter = 1024, kEveryCall = ~0u;

// Those that can launch the kernels of a source file.
constexpr unsigned CallsThatUse(std::string_view path) {
  auto has = [&](std::string_view part) { return path.find(part) != path.npos; };
  if (has("cuda/gather/")) return kGather;
  if (has("cuda/reduce/")) return kReduce | kBilinearForms;
  if (has("/counting_sort.cu") || has("/order.cu")) return kScatter | kSparseMatmul | kAddWindows;
  if (has("/upper_levels.cu")) return kScatter | kSparseMatmul;
  if (has("/claims.cu")) return kScatter | kFirstPositions;
  if (has("cuda/scatter/")) return kScatter;
  if (has("/sampled_dot.cu")) return kSampledDot;
  if (has("/bilinear_forms.cu")) return kBilinearForms;
  if (has("cuda/product/")) return kSparseMatmul;
  if (has("/add_windows.cu")) return kAddWindows;
  if (has("/spline_filter.cu")) return kSplineFilter;
  if (has("cuda/window/")) return kReadWindows | kWeightGradient;
  return kEveryCall;
}

// As LoadKernels, for the families of those calls.
Status LoadFamilies(unsigned calls);

}  // namespace jaxext::cuda
