// Random sparse products, and what they must compute.
#pragma once

#include <functional>

#include "tests/cpp/cases.h"

namespace jaxext::test {

enum class Weights { kNone, kSame, kReal };
enum class Storage { kTriplets, kPairs, kCompressed, kPermuted };

struct ProductCase {
  ProductShape shape;
  Weights weighting = Weights::kSame;
  Storage storage = Storage::kTriplets;
  bool reads_zeros = false;
  Case rows, cols;  // Their operands are the dense arrays.
  Bytes weights;
  // The entries as `storage` holds them.
  Bytes pairs, sorted_weights;
  std::vector<uint32_t> starts, partners, positions;

  std::string Describe() const;
  // Makes the starts, the positions and the hint false.
  void Spoil(std::mt19937_64& random);

  // These size and prepare `result`.
  SparseMatmulArgs Matmul(Bytes& result) const;
  SampledDotArgs Dot(Bytes& result) const;

  Bytes ExpectedMatmul() const;
  Bytes ExpectedDot() const;
  DType DotDtype() const;
};

// Its products have about `elements` values at most.
ProductCase RandomProduct(std::mt19937_64& random, int64_t elements);

// One row has a length at each edge of a run or a level. Then unsorted rows, narrow and wide, so
// that no path is left to chance.
std::vector<ProductCase> BoundaryProducts(std::mt19937_64& random);

void TestProductRefusals(std::mt19937_64& random,
                         std::function<Status(const SparseMatmulArgs&)> matmul,
                         std::function<Status(const SampledDotArgs&)> dot);

}  // namespace jaxext::test
