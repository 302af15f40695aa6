// A reduction as a job. A sum is a scatter whose terms all go to one bin.
#include "csrc/cpu/reduce/reduce.h"
#include "csrc/cpu/scatter/scatter.h"

namespace jaxext::cpu {
namespace {

constexpr uint32_t kZeros[kTermsAtOnce] = {};

class OneBin : public TermSource {
 public:
  OneBin() : TermSource(/*index_stride=*/0) {}

  Terms Find(const ScatterArgs&, int64_t, int count, Range, TermsBuffer&) const override {
    return {kZeros, EveryRow(), count};
  }
};

}  // namespace

Job JobOf(const ReduceArgs& args, int64_t threads) {
  if (ResultExtent(args).bytes == 0) return {};
  if (args.op != Op::kAdd) return ExtremesJob(args, threads);
  static const OneBin& source = *new OneBin;  // A task may still run as the program exits.
  ScatterArgs scatter = AsScatter(args);
  scatter.indices.data = kZeros;
  return JobOf(scatter, threads, args.m <= kTermsAtOnce ? StoredTerms() : source);
}

}  // namespace jaxext::cpu
