// Random calls, with buffers of exactly the right size.
#pragma once

#include <random>
#include <string>
#include <vector>

#include "jaxext/types.h"

namespace jaxext::test {

using Bytes = std::vector<unsigned char>;

enum class Spread { kUniform, kZipf, kOneBin, kSorted, kUnique, kPermutations, kHostile };

struct Case {
  Op op = Op::kAdd;
  DType dtype = DType::kFloat32;
  Shape shape;
  Spread spread = Spread::kUniform;
  Indices rule;
  bool has_operand = true, in_place = false;
  Bytes indices, operand, updates;

  // Makes the three arrays, and sets the hints that are true of the indices.
  void Fill(std::mt19937_64& seeds);
  std::string Describe() const;

  // These size and prepare `result`.
  ScatterArgs Scatter(Bytes& result) const;
  ReduceArgs Reduce(Bytes& result) const;
  GatherArgs Gather(Bytes& result) const;
};

// Has about `elements` values at most.
Case RandomCase(std::mt19937_64& random, int64_t elements);
// A scatter into one bin that has the result of its Reduce.
Case RandomReduction(std::mt19937_64& random, int64_t elements);

// Sums in which one bin has a size at each edge of a run or a level.
std::vector<Case> BoundaryCases(std::mt19937_64& random);

// Sums for a GPU's buckets, and whether any of those is heavy.
std::vector<std::pair<Case, bool>> BucketCases(std::mt19937_64& random);

}  // namespace jaxext::test
